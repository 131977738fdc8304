//go:build unix && !linux

package safefile

// keepAccessList does nothing. On macOS, such a list is apart from the mode.
func keepAccessList(_, _ string) error { return nil }
