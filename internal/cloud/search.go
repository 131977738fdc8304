package cloud

// A Run holds what the searches of one command share. The zero value is ready to use.
type Run struct{}
