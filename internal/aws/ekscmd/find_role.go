package ekscmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"golang.org/x/time/rate"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func openPortal(ctx context.Context, c config, opts cloud.Options, limiter *rate.Limiter) (awsapi.Portal, error) {
	l, err := config{Config: awsconfig.Config{SSOSession: c.SSOSession}}.login(opts)
	if err != nil {
		return awsapi.Portal{}, err
	}
	accessToken, err := creds.SSOAccessToken(ctx, l.API, l.SSO)
	return awsapi.Portal{API: l.API, SSO: l.SSO, AccessToken: accessToken, Limiter: limiter}, err
}

var errNoRole = errors.New("no role was chosen")

// chooseRole never guesses, since any role could be the most powerful one.
func chooseRole(roles, wanted []string) (string, error) {
	for _, role := range wanted {
		if slices.Contains(roles, role) {
			return role, nil
		}
	}
	switch {
	case len(roles) == 0:
		return "", token.ErrDenied.Errorf("you have no role in it").WithRemedy("ask your administrator for access")
	case len(roles) == 1 && len(wanted) == 0:
		return roles[0], nil
	case len(wanted) > 0:
		return "", token.ErrConfig.Errorf("%w among %s, since --sso-role names none of them", errNoRole, strings.Join(roles, ", ")).
			WithRemedy("add one to the list, as in: %s", shellword.Join("--sso-role", strings.Join(wanted, ",")+",ROLE"))
	}
	return "", token.ErrConfig.Errorf("%w among %s", errNoRole, strings.Join(roles, ", ")).
		WithRemedy("name one with --sso-role, which with --all takes a list in order of preference")
}

// completeRole fills in the account and the role of an sso-session, where the
// cluster's ARN or the portal leaves only one choice.
func completeRole(ctx context.Context, flags *config, opts cloud.Options) error {
	portal, err := openPortal(ctx, *flags, opts, awsapi.NewPortalLimiter())
	if err != nil {
		return err
	}
	if cluster, err := arn.Parse(flags.Cluster); err == nil && flags.SSOAccount == "" {
		flags.SSOAccount = cluster.AccountID
	}
	if flags.SSOAccount == "" {
		if flags.SSOAccount, err = onlyAccount(ctx, portal); err != nil {
			return err
		}
	}
	if flags.SSORole != "" {
		return nil
	}
	roles, err := portal.Roles(ctx, flags.SSOAccount)
	if err == nil {
		flags.SSORole, err = chooseRole(roles, nil)
	}
	if err != nil {
		return fmt.Errorf("account %.100s: %w", flags.SSOAccount, err)
	}
	return nil
}

func onlyAccount(ctx context.Context, portal awsapi.Portal) (id string, err error) {
	accounts, err := portal.Accounts(ctx)
	switch {
	case err != nil:
		return "", err
	case len(accounts) == 0:
		return "", token.ErrDenied.Errorf("the SSO session has no account").WithRemedy("ask your administrator for access")
	case len(accounts) == 1:
		return accounts[0].ID, nil
	}
	const maxListed = 10
	var names []string
	for _, a := range accounts[:min(len(accounts), maxListed)] {
		names = append(names, a.ID+" ("+a.Name+")")
	}
	return "", token.ErrConfig.Errorf("the SSO session has %d accounts", len(accounts)).
		WithRemedy("give the cluster's ARN, or pass --sso-account with an ID such as %s", strings.Join(names, ", "))
}
