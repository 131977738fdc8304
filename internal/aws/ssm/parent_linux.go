package ssm

import (
	"os/exec"
	"syscall"
)

// endWithParent keeps the plugin, with its keys, from outliving a killed tunnel.
func endWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
