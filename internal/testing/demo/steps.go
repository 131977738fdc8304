package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const shortLife = 4 * time.Second

// A result is an answer, and what it took to get it.
type result struct {
	answer
	cloudCalls int
	token      string
	expiry     time.Time
}

func (r result) String() string {
	return fmt.Sprintf("%4d ms, cloud calls: %d", r.Took.Milliseconds(), r.cloudCalls)
}

func row(out io.Writer, label, text string) { fmt.Fprintf(out, "  %-15s %s\n", label, text) }

// showSignIn runs two commands, and fails unless the cache serves the second.
func (s *stage) showSignIn(ctx context.Context, scene scene, out io.Writer) error {
	fmt.Fprintf(out, "\n%s, from %s\n", scene.cloud, scene.login)
	cold, err := s.command(ctx, scene)
	if err != nil {
		return err
	}
	row(out, "signed in as", cold.Username)
	row(out, "first command", cold.String())

	cached, err := s.command(ctx, scene)
	if err != nil {
		return err
	}
	if cached.cloudCalls != 0 || cached.token != cold.token {
		return fmt.Errorf("%s: the second command did not use the cached token", scene.cloud)
	}
	row(out, "next command", cached.String()+" (cached)")
	return nil
}

// command is one short-lived client, like one run of kubectl.
func (s *stage) command(ctx context.Context, scene scene) (result, error) {
	client, err := startClient(ctx, scene.cloud, s.env("cache"))
	if err != nil {
		return result{}, err
	}
	defer client.stop()
	return s.request(client, scene)
}

// showRefresh keeps a client of each cloud running until its token is dead, and
// fails unless its next request succeeds.
func (s *stage) showRefresh(ctx context.Context, out io.Writer) error {
	fmt.Fprintf(out, "\nRefresh: tokens now last %v, and each client asks again after its token has died\n", shortLife)
	s.cloud.SetSessionLifetime(shortLife)
	s.cloud.SetTokenLifetime(shortLife)

	clients, first := make([]*client, len(s.scenes)), make([]result, len(s.scenes))
	for i, scene := range s.scenes {
		var err error
		if clients[i], err = startClient(ctx, scene.cloud, s.env("empty-cache")); err != nil {
			return err
		}
		defer clients[i].stop()
		if first[i], err = s.request(clients[i], scene); err != nil {
			return err
		}
	}
	for i, scene := range s.scenes {
		time.Sleep(min(time.Until(first[i].expiry), shortLife))
		next, err := s.request(clients[i], scene)
		if err != nil {
			return err
		}
		if next.token == first[i].token {
			return fmt.Errorf("%s: the token was not replaced", scene.cloud)
		}
		row(out, scene.cloud, next.String()+" (new token)")
	}
	return nil
}

func (s *stage) request(client *client, scene scene) (result, error) {
	s.cloud.ResetCalls()
	a, err := client.ask()
	if err != nil {
		return result{}, fmt.Errorf("%s: %w", scene.cloud, err)
	}
	if a.Username != scene.principal {
		return result{}, fmt.Errorf("%s: signed in as %s instead of %s", scene.cloud, a.Username, scene.principal)
	}
	tokens := s.server.Accepted()
	token := tokens[len(tokens)-1]
	who, err := s.cloud.Verify(token, clusterName)
	return result{a, s.cloud.Count(fakecloud.Any), token, who.Expiry}, err
}
