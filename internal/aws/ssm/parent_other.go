//go:build !linux

package ssm

import "os/exec"

// endWithParent does nothing here. The plugin of a killed tunnel exits when AWS
// ends the idle session.
func endWithParent(*exec.Cmd) {}
