package cloud

// IsGuess reports whether only the cluster's name is wanted, and no entry is written.
func (q Query) IsGuess() bool { return q.Offline && q.Tunnel.Server == "" }
