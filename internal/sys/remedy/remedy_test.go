package remedy_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestEachAudienceGetsItsRemedy(t *testing.T) {
	const field, flag = "set Config.Profile to dev", "set --profile to dev"
	both := token.ErrConfig.Errorf("cause: %w", io.EOF).WithRemedy(field)
	for name, tc := range map[string]struct {
		err           error
		forGo, forCLI string
	}{
		"as it is":               {both, field, flag},
		"wrapped":                {fmt.Errorf("step: %w", both), field, flag},
		"wrapped with no remedy": {token.ErrTunnel.Errorf("step: %w", both), field, flag},
		"wrapped with a remedy":  {token.ErrTunnel.Errorf("step: %w", both).WithRemedy("wait"), "wait", "wait"},
		"with a value":           {both.WithRemedy("use Config.OIDC=github"), "use Config.OIDC=github", "use --oidc github"},
		"a user's path":          {both.WithRemedy("edit /a/Config.Profile"), "edit /a/Config.Profile", "edit /a/Config.Profile"},
		"no remedy":              {io.EOF, "", ""},
	} {
		if forGo, forCLI := token.Remedy(tc.err), remedy.ForCLI(tc.err); forGo != tc.forGo || forCLI != tc.forCLI {
			t.Errorf("%s: got %q and %q", name, forGo, forCLI)
		}
	}
}

func TestOnlyAMissingLoginNamesTheLogin(t *testing.T) {
	expired := remedy.NeedsLogin(token.ErrLogin.Errorf("expired").WithRemedy("log in"), "acme")
	if got := fmt.Errorf("step: %w", expired); remedy.LoginID(got) != "acme" || token.KindOf(got) != token.ErrLogin || token.Remedy(got) != "log in" {
		t.Errorf("got %v", got)
	}
	if outage := remedy.NeedsLogin(token.ErrUnreachable.Errorf("down"), "acme"); remedy.LoginID(outage) != "" {
		t.Error("a login would not fix an outage")
	}
}
