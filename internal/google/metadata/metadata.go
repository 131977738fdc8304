// Package metadata gets tokens from the metadata server of a Google Cloud
// machine.
//
// Google's own package for it reads the process's environment, caches its
// first result for the life of the process, and takes seconds to give up on a laptop.
package metadata

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	defaultHost = "169.254.169.254"
	accountPath = "instance/service-accounts/default/"

	// A new GKE pod's server refuses connections for up to about 2 seconds. Where
	// there may be no server at all, it gets this long and not the usual retries.
	startupTime  = 2300 * time.Millisecond
	pollInterval = 200 * time.Millisecond
)

// ErrAbsent means that no metadata server answered, or that it has no account.
var ErrAbsent = errors.New("no metadata server offers a service account")

// A Server is the address of a possible metadata server. The zero Server is none.
type Server struct {
	Host string

	// Certain means that this is a Google machine, so a failure to connect is an error.
	Certain bool
}

// Find checks the variables and the firmware for a metadata server. It uses no network.
func Find(env environ.Env) Server { return find(env, productName) }

func find(env environ.Env, productName func() string) Server {
	if host := env.Get("GCE_METADATA_HOST", "GCE_METADATA_ROOT"); host != "" {
		return Server{Host: host}
	}
	if strings.HasPrefix(productName(), "Google") {
		return Server{Host: defaultHost, Certain: true}
	}
	// Sandboxes hide the hardware: Cloud Run, App Engine, Cloud Build, GKE Sandbox.
	if env.Get("K_SERVICE", "CLOUD_RUN_JOB", "CLOUD_RUN_WORKER_POOL", "FUNCTION_TARGET", "GAE_SERVICE",
		"BUILDER_OUTPUT", "CLOUD_SHELL", "KUBERNETES_SERVICE_HOST") != "" {
		return Server{Host: defaultHost}
	}
	return Server{}
}

// Account returns the email address of the machine's service account, or
// [ErrAbsent]. The client should be [gcpapi.Client.Local].
func (s Server) Account(ctx context.Context, c *gcpapi.Client) (string, error) {
	return s.value(ctx, c, accountPath+"email")
}

// Project returns the ID of the machine's project, or "" if there is no server.
func (s Server) Project(ctx context.Context, c *gcpapi.Client) (string, error) {
	project, err := s.value(ctx, c, "project/project-id")
	if errors.Is(err, ErrAbsent) {
		return "", nil
	}
	return project, err
}

func (s Server) value(ctx context.Context, c *gcpapi.Client, path string) (string, error) {
	if s.Host == "" {
		return "", ErrAbsent
	}
	c.Optional = !s.Certain
	response, err := c.Do(ctx, s.request(path))
	for end := time.Now().Add(startupTime); c.Optional && gcpapi.CannotConnect(err) && time.Now().Before(end) && ctx.Err() == nil; {
		time.Sleep(pollInterval)
		response, err = c.Do(ctx, s.request(path))
	}
	c.Optional = false
	switch {
	case gcpapi.AsDenied(err) != nil, gcpapi.CannotConnect(err) && !s.Certain && ctx.Err() == nil:
		return "", ErrAbsent
	case err != nil:
		return "", err
	case response.Header.Get("Metadata-Flavor") != "Google": // other clouds use the same address
		return "", ErrAbsent
	}
	value := strings.TrimSpace(string(response.Body))
	if !gcpapi.IsWord(value) || len(value) > 320 {
		return "", gcpapi.BadResponse(s.Host)
	}
	return value, nil
}

// Token returns a token for the machine's service account.
func (s Server) Token(ctx context.Context, c *gcpapi.Client, scopes []string) (*oauth2.Token, error) {
	sent := httpx.BeforeSending()
	t, err := gcpapi.JSON[oauth2.Token](ctx, c, s.request(accountPath+"token?scopes="+url.QueryEscape(strings.Join(scopes, ","))))
	if denial := gcpapi.AsDenied(err); denial != nil {
		return nil, token.ErrDenied.Errorf("the metadata server gave no token: %w", denial).
			WithRemedy("check the machine's service account, or the pod's Workload Identity binding")
	}
	if err != nil {
		return nil, err
	}
	t.Expiry = sent.ExpiresIn(t.ExpiresIn)
	if t.ExpiresIn <= 0 || !gcpapi.IsValidToken(&t) {
		return nil, gcpapi.BadResponse(s.Host)
	}
	return &t, nil
}

func (s Server) request(path string) gcpapi.Request {
	return gcpapi.Request{
		URL:    "http://" + s.Host + "/computeMetadata/v1/" + path,
		Header: http.Header{"Metadata-Flavor": {"Google"}},
	}
}
