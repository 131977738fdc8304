//go:build !linux

package ssm

import "syscall"

// endWithParent does nothing here. The plugin of a killed tunnel exits when AWS
// ends the idle session.
func endWithParent() *syscall.SysProcAttr { return nil }
