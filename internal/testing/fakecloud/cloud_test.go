package fakecloud_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func start(t *testing.T) *fakecloud.Cloud {
	t.Helper()
	t.Parallel()
	cloud, err := fakecloud.Start()
	check.NoError(t, err)
	t.Cleanup(cloud.Close)
	return cloud
}

// expect requires an error that contains wantErr, or no error if that is empty.
func expect(t *testing.T, what string, err error, wantErr string) {
	t.Helper()
	if (err == nil) != (wantErr == "") || err != nil && !strings.Contains(err.Error(), wantErr) {
		t.Errorf("%s: got %v, want %q", what, err, wantErr)
	}
}

// fetch returns the body of a reply, and an error unless its status is 2xx.
// Headers come as names and values alternately.
func fetch(ctx context.Context, cloud *fakecloud.Cloud, method, url, body string, headers ...string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := cloud.Client().Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	if err == nil && resp.StatusCode >= 300 {
		err = errors.New(resp.Status + " " + string(data))
	}
	return string(data), err
}

func TestEveryEndpointAndProxiedHostIsServed(t *testing.T) {
	cloud := start(t)
	path := "/tokeninfo?access_token=" + cloud.AddAccessToken("dev@example.com")
	for base, wantErr := range map[string]string{
		cloud.URL:                             "",
		cloud.TLSURL:                          "",
		"https://oauth2.googleapis.com":       "",
		"https://override.example":            "",
		"http://override.example":             "",
		"https://container.googleapis.com":    "404",
		"https://sts.eu-west-1.amazonaws.com": "404",
	} {
		_, err := fetch(t.Context(), cloud, "GET", base+path, "")
		expect(t, base, err, wantErr)
	}
	if served, unknown := cloud.Count(fakecloud.GoogleTokenInfo), cloud.Count(fakecloud.Unknown); served != 5 || unknown != 2 {
		t.Errorf("counted %d served and %d unknown, want 5 and 2", served, unknown)
	}
}

func TestDateHeaderFollowsTheClockOffset(t *testing.T) {
	cloud := start(t)
	cloud.SetClockOffset(-48 * time.Hour)
	resp, err := cloud.Client().Get(cloud.URL)
	check.NoError(t, err)
	defer resp.Body.Close()
	date, err := http.ParseTime(resp.Header.Get("Date"))
	check.NoError(t, err)
	if age := time.Since(date).Round(time.Hour); age != 48*time.Hour {
		t.Errorf("the Date header is %v old, want 48h", age)
	}
}

func TestFaults(t *testing.T) {
	cloud := start(t)
	url := "https://oauth2.googleapis.com/tokeninfo?access_token=" + cloud.AddAccessToken("dev@example.com")
	get := func() (string, error) { return fetch(t.Context(), cloud, "POST", url, "") }

	cloud.Break(fakecloud.GoogleTokenInfo, fakecloud.Status(503).Times(2))
	for _, wantErr := range []string{"503", "503", ""} {
		_, err := get()
		expect(t, "status twice", err, wantErr)
	}

	cloud.Break(fakecloud.Any, fakecloud.Throttle())
	_, err := get()
	expect(t, "throttle", err, "429")

	cloud.Break(fakecloud.Any, fakecloud.Echo(400))
	_, err = get()
	expect(t, "echo", err, cloud.Secrets()[0])

	cloud.Break(fakecloud.Any, fakecloud.NotHTTP())
	_, err = get()
	expect(t, "not HTTP", err, "malformed")

	cloud.Break(fakecloud.Any, fakecloud.Reset())
	if _, err := get(); err == nil {
		t.Error("reset: got a reply")
	}

	cloud.Break(fakecloud.Any, fakecloud.Endless())
	if body, err := get(); err != nil || len(body) != 1<<20 {
		t.Errorf("endless: got %d bytes, %v", len(body), err)
	}

	cloud.Break(fakecloud.Any, fakecloud.Garbage())
	body, err := get()
	if secrets := cloud.Secrets(); err != nil || !strings.Contains(body, secrets[len(secrets)-1]) {
		t.Errorf("garbage: got %q, %v; want a secret in it", body, err)
	}
}

func TestRestoreReleasesDelayedRequests(t *testing.T) {
	cloud := start(t)
	cloud.Break(fakecloud.Any, fakecloud.Hang())
	done := make(chan error, 1)
	go func() {
		_, err := fetch(t.Context(), cloud, "GET", cloud.URL, "")
		done <- err
	}()
	for cloud.Count(fakecloud.Any) == 0 {
		time.Sleep(time.Millisecond)
	}
	select {
	case err := <-done:
		t.Fatalf("answered while hanging: %v", err)
	case <-time.After(50 * time.Millisecond):
	}
	cloud.Restore(fakecloud.Any)
	check.NoError(t, <-done)
}

func TestAPIServerTakesOnlyGoodTokens(t *testing.T) {
	cloud := start(t)
	server, err := cloud.StartAPIServer("prod")
	check.NoError(t, err)
	dev := cloud.AddUser(devARN)
	whoami := func(token string) (string, error) {
		url := server.URL + "/apis/authentication.k8s.io/v1/selfsubjectreviews"
		return fetch(t.Context(), cloud, "POST", url, "{}", "Authorization", "Bearer "+token)
	}
	for name, token := range map[string]string{
		devARN:            presign(t, dev, nil),
		"dev@example.com": cloud.AddAccessToken("dev@example.com"),
	} {
		if body, err := whoami(token); err != nil || !strings.Contains(body, name) {
			t.Errorf("got %s, %v; want %s", body, err, name)
		}
		cloud.Revoke(token)
		_, err := whoami(token)
		expect(t, "revoked", err, "401")
	}
	_, err = whoami("")
	expect(t, "no token", err, "401")
	if accepted, rejected := len(server.Accepted()), server.Rejected(); accepted != 2 || rejected != 3 {
		t.Errorf("accepted %d and rejected %d, want 2 and 3", accepted, rejected)
	}
}
