package creds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An SSOLogin is a login to IAM Identity Center, as the AWS CLI saves it.
type SSOLogin struct {
	StartURL              string `json:"startUrl,omitempty"`
	Region                string `json:"region,omitempty"`
	AccessToken           string `json:"accessToken"`
	ExpiresAt             string `json:"expiresAt"`
	RefreshToken          string `json:"refreshToken,omitempty"`
	ClientID              string `json:"clientId"`
	ClientSecret          string `json:"clientSecret"`
	RegistrationExpiresAt string `json:"registrationExpiresAt,omitempty"`
}

func (l SSOLogin) expiry() (at time.Time) {
	if l.AccessToken != "" {
		at, _ = awsconfig.ParseTime(l.ExpiresAt)
	}
	return at
}

func (l SSOLogin) renewable() bool {
	end, known := awsconfig.ParseTime(l.RegistrationExpiresAt)
	return l.RefreshToken != "" && l.ClientID != "" && l.ClientSecret != "" && (!known || time.Now().Before(end))
}

// isFor is needed because a session's file has the same name whatever its start URL.
func (l SSOLogin) isFor(root awsconfig.SSO) bool {
	return l.StartURL == "" || root.IsPortal(l.StartURL)
}

// Redeem returns l with the tokens that its client gets for a grant.
func (l SSOLogin) Redeem(ctx context.Context, api *awsapi.Client, call awsapi.Call, grant ssooidc.CreateTokenInput) (SSOLogin, error) {
	grant.ClientId, grant.ClientSecret = &l.ClientID, &l.ClientSecret
	call.Secrets = []string{l.ClientSecret, l.RefreshToken, aws.ToString(grant.Code), aws.ToString(grant.CodeVerifier), aws.ToString(grant.DeviceCode)}
	call.SingleUse = true
	return awsapi.Do(ctx, api, call, func(ctx context.Context, cfg aws.Config) (SSOLogin, error) {
		sent := httpx.BeforeSending()
		out, err := ssooidc.NewFromConfig(cfg).CreateToken(ctx, &grant)
		if err != nil {
			return SSOLogin{}, err
		}
		if aws.ToString(out.AccessToken) == "" || out.ExpiresIn <= 0 {
			return SSOLogin{}, awsapi.ErrBadReply
		}
		l.AccessToken = *out.AccessToken
		l.ExpiresAt = formatTime(sent.ExpiresIn(int64(out.ExpiresIn)))
		l.RefreshToken = cmp.Or(aws.ToString(out.RefreshToken), l.RefreshToken)
		return l, nil
	})
}

func (l SSOLogin) refresh(ctx context.Context, api *awsapi.Client, root awsconfig.SSO) (SSOLogin, error) {
	call := awsapi.Call{Action: "renew the SSO login", Region: root.Region, Denied: root.LoginRemedy(), Login: root.LoginRemedy()}
	return l.Redeem(ctx, api, call, ssooidc.CreateTokenInput{GrantType: new("refresh_token"), RefreshToken: &l.RefreshToken})
}

func ssoFile(root awsconfig.SSO) *loginFile[SSOLogin] {
	name := fmt.Sprintf("the SSO login for profile %q", root.Profile)
	if root.Profile == "" {
		name = "the login of " + root.LoginName()
	}
	return &loginFile[SSOLogin]{path: root.TokenFile, name: name, remedy: root.LoginRemedy()}
}

// subject ends a session's subject with the SSO login that it comes from, if any.
func (s *Snapshot) subject(session string) string {
	if root, ok := s.Root.(awsconfig.SSO); ok {
		return session + " from " + root.LoginName()
	}
	return session
}

// needsLogin marks an error that a new login would fix.
func needsLogin(err error, root awsconfig.SSO) error {
	if errors.Is(err, errCannotSave) {
		return err
	}
	return remedy.NeedsLogin(err, root.TokenFile)
}

// fromSSO also returns the text of the login that it has used.
func (s *Snapshot) fromSSO(ctx context.Context, root awsconfig.SSO) (_ aws.Credentials, proof string, _ error) {
	file, err := validSSOLogin(ctx, s.API, root, s.Config.SaveLogins)
	if err != nil {
		return aws.Credentials{}, "", err
	}
	call := awsapi.Call{
		Action:  "get " + root.String(),
		Region:  root.Region,
		Denied:  "check the account's ID and the role's name, and that the role is assigned to you",
		Login:   file.remedy,
		Secrets: []string{file.login.AccessToken},
	}
	keys, err := awsapi.Do(ctx, s.API, call, func(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
		sent := httpx.BeforeSending()
		out, err := sso.NewFromConfig(cfg).GetRoleCredentials(ctx, &sso.GetRoleCredentialsInput{
			AccessToken: &file.login.AccessToken,
			AccountId:   &root.AccountID,
			RoleName:    &root.RoleName,
		})
		if err != nil {
			return aws.Credentials{}, err
		}
		c := out.RoleCredentials
		if c == nil || c.Expiration == 0 {
			return aws.Credentials{}, awsapi.ErrBadReply
		}
		expiry := sent.ExpiresAt(time.UnixMilli(c.Expiration), awsapi.Date(out.ResultMetadata))
		return temporaryKeys(c.AccessKeyId, c.SecretAccessKey, c.SessionToken, expiry)
	})
	return keys, file.text, needsLogin(err, root)
}

// validSSOLogin loads a login that has not expired, and renews it if that is near.
func validSSOLogin(ctx context.Context, api *awsapi.Client, root awsconfig.SSO, mayRenew bool) (*loginFile[SSOLogin], error) {
	file := ssoFile(root)
	due := func(l SSOLogin) bool {
		return time.Until(l.expiry()) < loginMargin && root.Session != "" && l.renewable() && l.isFor(root)
	}
	refresh := func(ctx context.Context, l SSOLogin) (SSOLogin, error) { return l.refresh(ctx, api, root) }
	err := file.loadValid(ctx, api, mayRenew, due, refresh)
	if err == nil && !file.login.isFor(root) {
		err = file.errorf("is for %s, but the start URL is now %s", file.login.StartURL, root.StartURL)
	}
	return file, needsLogin(err, root)
}

// SSOAccessToken returns the access token of root's login, which it renews and
// saves if that is due. The account and the role in root are not used.
func SSOAccessToken(ctx context.Context, api *awsapi.Client, root awsconfig.SSO) (string, error) {
	file, err := validSSOLogin(ctx, api, root, true)
	return file.login.AccessToken, err
}

// SavedSSOLogin describes the login in a file of the SSO cache, which holds other things too.
func SavedSSOLogin(path string) (_ awsconfig.SSO, ok bool) {
	file := loginFile[SSOLogin]{path: path}
	err := file.load()
	root := awsconfig.SSO{StartURL: file.login.StartURL, Region: file.login.Region, TokenFile: path}
	return root, err == nil && root.StartURL != "" && awsconfig.IsRegion(root.Region)
}

// EndSSOLogin removes root's login and ends its session at AWS, each even if the other
// fails. It reports whether there was a login.
func EndSSOLogin(ctx context.Context, api *awsapi.Client, root awsconfig.SSO) (found bool, _ error) {
	unlock, err := lockLogin(ctx, api, root.TokenFile) // so that a renewal finishes first
	if err != nil {
		return false, err
	}
	_, statErr := os.Stat(root.TokenFile)
	file := ssoFile(root)
	_ = file.load() // a damaged one is removed all the same
	unlock()        // first, as Windows cannot remove an open file
	removal := safefile.RemoveWithCopies(root.TokenFile)

	if awsconfig.IsRegion(file.login.Region) { // the config file may have changed since
		root.Region = file.login.Region
	}
	err = file.login.endSession(ctx, api, root)
	switch {
	case removal != nil:
		return true, token.ErrConfig.Errorf("cannot remove the login: %w", removal).WithRemedy("check the permissions of its directory")
	case err == nil, token.KindOf(err) == token.ErrLogin: // it had ended already
		return statErr == nil, nil
	}
	return true, cmp.Or(token.KindOf(err), token.ErrUnreachable).Errorf("the login is removed, but AWS may still accept a copy of it: %w", err).
		WithRemedy("sign out at %s", cmp.Or(file.login.StartURL, root.StartURL))
}

// endSession needs a valid access token, so it renews an old one, in memory.
func (l SSOLogin) endSession(ctx context.Context, api *awsapi.Client, root awsconfig.SSO) (err error) {
	if time.Until(l.expiry()) < minFallbackLife && l.renewable() {
		if l, err = l.refresh(ctx, api, root); err != nil {
			return err
		}
	} else if !time.Now().Before(l.expiry()) {
		return nil
	}
	call := awsapi.Call{Action: "end the session", Region: root.Region, Secrets: []string{l.AccessToken}}
	_, err = awsapi.Do(ctx, api, call, func(ctx context.Context, cfg aws.Config) (*sso.LogoutOutput, error) {
		return sso.NewFromConfig(cfg).Logout(ctx, &sso.LogoutInput{AccessToken: &l.AccessToken})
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
