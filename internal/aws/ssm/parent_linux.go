package ssm

import "syscall"

// endWithParent makes the plugin end its session if the tunnel is killed.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGINT} }
