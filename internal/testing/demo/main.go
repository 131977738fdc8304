// Demo shows kube-cloud-auth at work without a cloud account. It logs in and syncs
// a team's clusters, and then real client-go signs in to each cloud, against a
// fake of both on loopback.
//
// Usage:
//
//	go run ./internal/testing/demo PATH-TO-BINARY
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"
)

const timeout = 2 * time.Minute

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == clientFlag:
		err = runClient(args[1], os.Stdin, os.Stdout)
	case len(args) == 1:
		err = run(args[0], os.Stdout)
	default:
		err = errors.New("usage: go run ./internal/testing/demo PATH-TO-BINARY")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(binary string, out io.Writer) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	d, err := newDemo(binary)
	if err != nil {
		return err
	}
	defer d.close()

	fmt.Fprintf(out, "The cloud and the cluster here are fakes on 127.0.0.1. They check signatures and\n"+
		"tokens, and answer each cloud call after %v. The plugin and client-go are real.\n", cloudLatency)
	if err := d.showFirstUse(ctx, out); err != nil {
		return err
	}
	for _, scenario := range d.scenarios {
		if err := d.showSignIn(ctx, scenario, out); err != nil {
			return err
		}
	}
	if err := d.showRefresh(ctx, out); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nNo request got a 401. Nothing was read from or written to your home directory.")
	return nil
}
