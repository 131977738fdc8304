package gcpapi

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	metadataHost = "169.254.169.254"
	accountPath  = "instance/service-accounts/default/"

	// A new GKE pod's server refuses connections for up to about 2 seconds. Where
	// there may be no server at all, it gets this long and not the usual retries.
	metadataStartupTime = 2300 * time.Millisecond
	pollInterval        = 200 * time.Millisecond
)

// A MetadataServer is the address of a possible metadata server. The zero value is none.
//
// Google's own package for it reads the process's environment, caches its first
// result for the life of the process, and takes seconds to give up on a laptop.
type MetadataServer struct {
	Host string

	// Certain means that this is a Google machine, so a failure to connect is an error.
	Certain bool
}

// FindMetadata checks the variables and the firmware for a metadata server. It uses no network.
func FindMetadata(env environ.Env) MetadataServer { return findMetadata(env, productName) }

func findMetadata(env environ.Env, productName func() string) MetadataServer {
	if host := env.Get("GCE_METADATA_HOST", "GCE_METADATA_ROOT"); host != "" {
		return MetadataServer{Host: host}
	}
	if strings.HasPrefix(productName(), "Google") {
		return MetadataServer{Host: metadataHost, Certain: true}
	}
	// Sandboxes hide the hardware: Cloud Run, App Engine, Cloud Build, GKE Sandbox.
	if env.Get("K_SERVICE", "CLOUD_RUN_JOB", "CLOUD_RUN_WORKER_POOL", "FUNCTION_TARGET", "GAE_SERVICE",
		"BUILDER_OUTPUT", "CLOUD_SHELL", "KUBERNETES_SERVICE_HOST") != "" {
		return MetadataServer{Host: metadataHost}
	}
	return MetadataServer{}
}

// Account returns the email address of the machine's service account, or "" if no
// server answers or it has none. The client should be [Client.Local].
func (s MetadataServer) Account(ctx context.Context, c *Client) (string, error) {
	return s.value(ctx, c, accountPath+"email")
}

// Project returns the ID of the machine's project, or "" if there is no server.
func (s MetadataServer) Project(ctx context.Context, c *Client) (string, error) {
	return s.value(ctx, c, "project/project-id")
}

func (s MetadataServer) value(ctx context.Context, c *Client, path string) (string, error) {
	if s.Host == "" {
		return "", nil
	}
	parse := func(header http.Header, body []byte) (string, bool) {
		if header.Get("Metadata-Flavor") != "Google" { // other clouds use the same address
			return "", true
		}
		value, ok := Word(header, body)
		return value, ok && len(value) <= 320
	}

	probe := *c
	probe.optional = !s.Certain
	value, err := Do(ctx, &probe, s.request(path), parse)
	defer wait.Announce(ctx, c.Logger, "a metadata server at "+s.Host)()
	absent := func() bool { return probe.optional && cannotConnect(err) && ctx.Err() == nil }
	for end := time.Now().Add(metadataStartupTime); absent() && time.Now().Before(end); {
		time.Sleep(pollInterval)
		value, err = Do(ctx, &probe, s.request(path), parse)
	}
	if absent() || AsDenied(err) != nil {
		return "", nil
	}
	return value, err
}

// Token returns a token for the machine's service account.
func (s MetadataServer) Token(ctx context.Context, c *Client, scopes []string) (*oauth2.Token, error) {
	sent := httpx.BeforeSending()
	valid := func(t oauth2.Token) bool {
		return t.ExpiresIn > 0 && IsWord(t.AccessToken) && len(t.AccessToken) <= MaxToken
	}
	t, err := Do(ctx, c, s.request(accountPath+"token?scopes="+url.QueryEscape(strings.Join(scopes, ","))), JSON(valid))
	if denial := AsDenied(err); denial != nil {
		return nil, token.ErrDenied.Errorf("the metadata server gave no token: %w", denial).
			WithRemedy("check the machine's service account, or the pod's Workload Identity binding")
	}
	t.Expiry = sent.ExpiresIn(t.ExpiresIn)
	return &t, err
}

func (s MetadataServer) request(path string) httpx.Request {
	return httpx.Request{
		URL:    "http://" + s.Host + "/computeMetadata/v1/" + path,
		Header: http.Header{"Metadata-Flavor": {"Google"}},
	}
}
