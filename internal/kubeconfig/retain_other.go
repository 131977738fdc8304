//go:build !linux

package kubeconfig

// retain does nothing here, where holding a file open could make its rename fail.
func retain(string) (release func()) { return func() {} }
