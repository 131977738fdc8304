package ssm

import "syscall"

// endWithParent keeps the plugin, with its keys, from outliving a killed tunnel.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
