package remedy_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestEachAudienceGetsItsRemedy(t *testing.T) {
	both := remedy.WithCLI(token.ErrConfig.Errorf("cause: %w", io.EOF).WithRemedy("set Field"), "pass --%s", "flag")
	if both.Error() != "cause: EOF" || !errors.Is(both, io.EOF) || !errors.Is(both, token.ErrConfig) {
		t.Errorf("the cause or the kind changed: %v", both)
	}
	for name, tc := range map[string]struct {
		err           error
		forGo, forCLI string
	}{
		"as it is":               {both, "set Field", "pass --flag"},
		"wrapped":                {fmt.Errorf("step: %w", both), "set Field", "pass --flag"},
		"wrapped with no remedy": {token.ErrTunnel.Errorf("step: %w", both), "set Field", "pass --flag"},
		"wrapped with a remedy":  {token.ErrTunnel.Errorf("step: %w", both).WithRemedy("wait"), "wait", "wait"},
		"remedy replaced":        {both.WithRemedy("wait"), "wait", "wait"},
		"one remedy":             {token.ErrLogin.Errorf("cause").WithRemedy("wait"), "wait", "wait"},
		"no remedy":              {io.EOF, "", ""},
	} {
		if forGo, forCLI := token.Remedy(tc.err), remedy.ForCLI(tc.err); forGo != tc.forGo || forCLI != tc.forCLI {
			t.Errorf("%s: got %q and %q", name, forGo, forCLI)
		}
	}
}
