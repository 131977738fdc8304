package execcred_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestParseRequest(t *testing.T) {
	for info, want := range map[string]execcred.Request{
		"":   {},
		"\n": {},
		`{"apiVersion":"` + execcred.V1 + `","spec":{"interactive":true}}` + "\n":     {APIVersion: execcred.V1},
		`{"apiVersion":"` + execcred.V1alpha1 + `","spec":{"response":{"code":401}}}`: {APIVersion: execcred.V1alpha1, NoStdin: true},
		`{"apiVersion":"` + execcred.V1beta1 + `","spec":{"cluster":{"server":"https://a","proxy-url":"http://b","config":null}}}`: {
			APIVersion: execcred.V1beta1, NoStdin: true, Server: "https://a", ProxyURL: "http://b",
		},
	} {
		if got, err := execcred.ParseRequest(info); got != want || err != nil {
			t.Errorf("%q: got %+v, %v", info, got, err)
		}
	}
}

func TestParseRequestErrors(t *testing.T) {
	for info, want := range map[string]error{
		"nonsense":                   execcred.ErrMalformed,
		"[]":                         execcred.ErrMalformed,
		"{}":                         execcred.ErrMalformed,
		"null":                       execcred.ErrMalformed,
		`{"apiVersion":"v9"}`:        token.ErrConfig,
		strings.Repeat(" ", 1<<20+1): token.ErrConfig,
	} {
		if _, err := execcred.ParseRequest(info); !errors.Is(err, want) || !strings.Contains(err.Error(), execcred.EnvVar) {
			t.Errorf("%.20q: got %v", info, err)
		}
	}
}

func TestAskAgainIsAfterNowAndBeforeExpiry(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		now := time.Unix(1_900_000_000, random.Int64N(1e9))
		left := time.Second + time.Duration(random.Int64N(1<<random.IntN(44)))
		at := execcred.AskAgain(token.Token{Expiry: now.Add(left)}, now)
		if !at.After(now) || at.After(now.Add(left)) || at.Nanosecond() != 0 {
			t.Fatalf("with %v left at %v: %v", left, now, at)
		}
		if margin := now.Add(left).Sub(at); left > 4*time.Minute && (margin < time.Minute || margin > time.Minute+time.Second) {
			t.Fatalf("with %v left, the margin is %v", left, margin)
		}
	}
}

func TestTokenWithoutExpiryGetsOneMinute(t *testing.T) {
	now := time.Unix(1_900_000_000, 0)
	if got := execcred.AskAgain(token.Token{}, now).Sub(now); got != time.Minute {
		t.Errorf("after %v", got)
	}
}

func FuzzParseRequest(f *testing.F) {
	f.Add(`{"apiVersion":"` + execcred.V1 + `","spec":{"cluster":{"server":"https://a","config":{}}}}`)
	f.Add(`{"apiVersion":7}`)
	f.Fuzz(func(t *testing.T, info string) {
		req, _ := execcred.ParseRequest(info)
		var answer strings.Builder
		if err := req.Answer(&answer, token.Token{Value: "t"}, time.Unix(0, 0)); err != nil {
			t.Fatal(err)
		}
		if _, err := execcred.ParseRequest(answer.String()); err != nil {
			t.Errorf("answered in an unknown version: %s", &answer)
		}
	})
}
