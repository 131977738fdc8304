package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const shortLifetime = 4 * time.Second

// A result is a response, with its token and the cloud calls that it needed.
type result struct {
	response
	cloudCalls int
	token      string
	expiry     time.Time
}

func (r result) String() string {
	return fmt.Sprintf("%4d ms, cloud calls: %d", r.Took.Milliseconds(), r.cloudCalls)
}

func row(out io.Writer, label, text string) { fmt.Fprintf(out, "  %-15s %s\n", label, text) }

// showSignIn runs two commands, and fails unless the cache serves the second.
func (d *demo) showSignIn(ctx context.Context, scenario scenario, out io.Writer) error {
	fmt.Fprintf(out, "\n%s, from %s\n", scenario.cloud, scenario.login)
	cold, err := d.command(ctx, scenario)
	if err != nil {
		return err
	}
	row(out, "signed in as", cold.Username)
	row(out, "first command", cold.String())

	cached, err := d.command(ctx, scenario)
	if err != nil {
		return err
	}
	if cached.cloudCalls != 0 || cached.token != cold.token {
		return fmt.Errorf("%s: the second command did not use the cached token", scenario.cloud)
	}
	row(out, "next command", cached.String()+" (cached)")
	return nil
}

// command is one short-lived client, like one run of kubectl.
func (d *demo) command(ctx context.Context, scenario scenario) (result, error) {
	client, err := startClient(ctx, scenario.context, d.clientEnv("cache"))
	if err != nil {
		return result{}, err
	}
	defer client.stop()
	return d.request(client, scenario)
}

// showRefresh keeps a client of each cloud running until its token has expired, and
// fails unless its next request succeeds.
func (d *demo) showRefresh(ctx context.Context, out io.Writer) error {
	fmt.Fprintf(out, "\nRefresh: tokens now last %v, and each client asks again after its token has expired\n", shortLifetime)
	d.cloud.SetSessionLifetime(shortLifetime)
	d.cloud.SetTokenLifetime(shortLifetime)

	clients, first := make([]*client, len(d.scenarios)), make([]result, len(d.scenarios))
	for i, scenario := range d.scenarios {
		var err error
		if clients[i], err = startClient(ctx, scenario.context, d.clientEnv("empty-cache")); err != nil {
			return err
		}
		defer clients[i].stop()
		if first[i], err = d.request(clients[i], scenario); err != nil {
			return err
		}
	}
	for i, scenario := range d.scenarios {
		time.Sleep(min(time.Until(first[i].expiry), shortLifetime))
		next, err := d.request(clients[i], scenario)
		if err != nil {
			return err
		}
		if next.token == first[i].token {
			return fmt.Errorf("%s: the token was not replaced", scenario.cloud)
		}
		row(out, scenario.cloud, next.String()+" (new token)")
	}
	return nil
}

func (d *demo) request(client *client, scenario scenario) (result, error) {
	d.cloud.ResetCalls()
	a, err := client.ask()
	if err != nil {
		return result{}, fmt.Errorf("%s: %w", scenario.cloud, err)
	}
	if a.Username != scenario.principal {
		return result{}, fmt.Errorf("%s: signed in as %s instead of %s", scenario.cloud, a.Username, scenario.principal)
	}
	tokens := d.server.Accepted()
	token := tokens[len(tokens)-1]
	who, err := d.cloud.Verify(token, clusterName)
	return result{a, d.cloud.Count(fakecloud.Any), token, who.Expiry}, err
}
