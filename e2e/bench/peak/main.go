//go:build linux

// Command peak runs a program and prints its peak resident memory in KiB. Linux
// counts the parent's memory at the fork in that figure, so the parent has to be
// a small one.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
)

func main() {
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
}
