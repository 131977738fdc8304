package creds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sso"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// SavedSSOLogin describes the login in a file of the SSO cache, which holds other things too.
func SavedSSOLogin(file string) (_ awsconfig.SSO, ok bool) {
	login, err := loadLogin(loginFile{path: file}, parseSSOLogin)
	return awsconfig.SSO{StartURL: login.StartURL, Region: login.Region, TokenFile: file}, err == nil && login.StartURL != "" && awsconfig.IsRegion(login.Region)
}

// EndSSOLogin removes root's login and ends its session at AWS, each even if the other
// fails. It reports whether there was a login.
func EndSSOLogin(ctx context.Context, api *awsapi.Client, root awsconfig.SSO) (found bool, _ error) {
	unlock, err := lockLogin(ctx, api, root.TokenFile) // so that a renewal finishes first
	if err != nil {
		return false, err
	}
	_, statErr := os.Stat(root.TokenFile)
	login, _ := loadLogin(loginFile{path: root.TokenFile}, parseSSOLogin)
	unlock() // first, as Windows cannot remove an open file
	removal := safefile.RemoveWithCopies(root.TokenFile)

	if awsconfig.IsRegion(login.Region) { // the config file may have changed since
		root.Region = login.Region
	}
	err = ssoRole{&Snapshot{API: api}, root}.endSession(ctx, login)
	switch {
	case removal != nil:
		return true, token.ErrConfig.Errorf("cannot remove the login: %w", removal).WithRemedy("check the permissions of its directory")
	case err == nil, token.KindOf(err) == token.ErrLogin: // it had ended already
		return statErr == nil, nil
	}
	return true, cmp.Or(token.KindOf(err), token.ErrUnreachable).Errorf("the login is removed, but AWS may still accept a copy of it: %w", err).
		WithRemedy("sign out at %s", cmp.Or(login.StartURL, root.StartURL))
}

// endSession needs a valid access token, so it renews an old one, in memory.
func (s ssoRole) endSession(ctx context.Context, login ssoLogin) error {
	if time.Until(login.expiry) < minFallbackLife && login.renewable() {
		grant, err := s.refresh(ctx, login)
		if err != nil {
			return err
		}
		login.ssoGrant = grant
	} else if !time.Now().Before(login.expiry) {
		return nil
	}
	call := awsapi.Call{Action: "end the session", Secrets: []string{login.AccessToken}}
	_, err := awsapi.Do(ctx, s.API, call, func(ctx context.Context, cfg aws.Config) (*sso.LogoutOutput, error) {
		return s.API.SSO(cfg, s.root.Region).Logout(ctx, &sso.LogoutInput{AccessToken: &login.AccessToken})
	})
	return err
}

// RemoveCLICredentials removes the role credentials that the AWS CLI has cached from
// root's login, which outlive it. Those of every SSO role go, as in `aws sso logout`:
// they do not name their login, and another login replaces its own unasked.
func RemoveCLICredentials(env environ.Env, root awsconfig.SSO) (failure error) {
	roles := awsconfig.RolesFromLogin(env, root)
	for _, file := range awsconfig.CacheFiles(env, "cli") {
		var cached struct {
			ProviderType    string
			AssumedRoleUser struct{ Arn string }
		}
		data, _ := safefile.Read(file, maxTokenFile)
		_ = json.Unmarshal(data, &cached)
		isSessionOf := func(roleARN string) bool {
			role, _ := arn.Parse(roleARN)
			return strings.Contains(cached.AssumedRoleUser.Arn, ":"+role.AccountID+":assumed-role/"+path.Base(role.Resource)+"/")
		}
		if cached.ProviderType != "sso" && !slices.ContainsFunc(roles, isSessionOf) {
			continue
		}
		if err := safefile.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = token.ErrConfig.Errorf("the AWS CLI still has credentials from the login: %w", err).WithRemedy("remove that file")
		}
	}
	return failure
}
