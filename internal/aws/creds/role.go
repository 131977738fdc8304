package creds

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// ErrMFANeeded is the cause when a role needs a code and nobody can be asked.
var ErrMFANeeded = errors.New("an MFA code is needed")

// assumedRole is a role that is assumed with the credentials of its parent.
type assumedRole struct {
	*Snapshot
	parent step
	role   awsconfig.Role
}

func (a assumedRole) key() (token.Key, error) {
	parent, err := a.parent.key()
	return a.roleKey("aws/role", parent, a.role), err
}

// roleKey has no region: a session is good throughout the partition in the ARN.
func (s *Snapshot) roleKey(kind string, parent token.Key, r awsconfig.Role) token.Key {
	parts := []string{
		kind, parent.String(), s.API.Network.Endpoints["sts"], r.ARN, r.ExternalID, r.SessionName, r.MFASerial,
		strconv.Itoa(int(seconds(r.Duration))), strconv.FormatBool(r.ForwardSessionName),
		r.SourceIdentity, r.Policy, strconv.Itoa(len(r.PolicyARNs)), strconv.Itoa(len(r.TransitiveTagKeys)),
	}
	parts = slices.Concat(parts, r.PolicyARNs, r.TransitiveTagKeys)
	for _, tag := range sessionTags(r) {
		parts = append(parts, *tag.Key, *tag.Value)
	}
	return token.NewKey(parts...)
}

func (a assumedRole) get(ctx context.Context, opts fetchOptions) (Session, error) {
	if a.role.MFASerial != "" && a.Config.MFA == nil {
		return Session{}, token.ErrLogin.Errorf("%w to assume role %s", ErrMFANeeded, a.role.ARN).
			WithRemedy("set Config.MFA to a function that asks for it")
	}
	parent, err := a.parent.get(ctx, opts)
	if err != nil {
		return Session{}, err
	}
	if a.role.MFASerial != "" {
		defer wait.Suspend(ctx)() // for the prompt, and for the call that uses up the code
	}
	input, err := a.input(ctx, parent.Keys)
	if err != nil {
		return Session{}, err
	}
	call := awsapi.Call{
		Action:    "assume role " + a.role.ARN,
		Denied:    a.deniedRemedy(parent),
		Login:     "get new credentials for " + parent.Subject,
		Keys:      parent.Keys,
		Secrets:   []string{aws.ToString(input.TokenCode), a.role.ExternalID},
		SingleUse: input.TokenCode != nil,
	}
	keys, err := awsapi.Do(ctx, a.API, call, func(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
		sent := httpx.BeforeSending()
		out, err := sts.NewFromConfig(cfg).AssumeRole(ctx, input)
		if err != nil {
			return aws.Credentials{}, err
		}
		return keysFromSTS(out.Credentials, sent, out.ResultMetadata)
	})
	return Session{Keys: keys, Key: a.roleKey("aws/role", parent.Key, a.role), Subject: a.subject("role " + a.role.ARN)}, err
}

func (a assumedRole) input(ctx context.Context, parent aws.Credentials) (*sts.AssumeRoleInput, error) {
	input := &sts.AssumeRoleInput{
		RoleArn:           &a.role.ARN,
		RoleSessionName:   &a.role.SessionName,
		DurationSeconds:   new(seconds(a.role.Duration)),
		ExternalId:        awsapi.Optional(a.role.ExternalID),
		Tags:              sessionTags(a.role),
		TransitiveTagKeys: a.role.TransitiveTagKeys,
		SourceIdentity:    awsapi.Optional(a.role.SourceIdentity),
		Policy:            awsapi.Optional(a.role.Policy),
		PolicyArns:        sessionPolicies(a.role),
	}
	if a.role.ForwardSessionName {
		caller, err := a.API.CallerIdentity(ctx, parent)
		if err != nil {
			return nil, err
		}
		if _, name, ok := strings.Cut(caller.ID, ":"); ok {
			input.RoleSessionName = &name
		}
	}
	if a.role.MFASerial != "" {
		code, err := a.askForCode(ctx)
		if err != nil {
			return nil, err
		}
		input.SerialNumber, input.TokenCode = &a.role.MFASerial, &code
	}
	return input, nil
}

func (a assumedRole) askForCode(ctx context.Context) (string, error) {
	typed, err := a.Config.MFA(ctx, a.role.MFASerial)
	if err != nil {
		return "", source.CallbackError(ctx, "the MFA prompt", err)
	}
	code := strings.Join(strings.Fields(typed), "") // apps show it as 123 456
	if len(code) != 6 || strings.Trim(code, "0123456789") != "" {
		return "", token.ErrLogin.Errorf("the MFA code for %s is not six digits", a.role.MFASerial).
			WithRemedy("try again with the code that the device shows")
	}
	return code, nil
}

func (a assumedRole) deniedRemedy(parent Session) string {
	advice := "check that the role exists, and that its trust policy admits " + parent.Subject
	if a.role.MFASerial != "" {
		return "try again with the device's next MFA code; if that fails too, " + advice
	}
	if len(a.role.Tags) > 0 || a.role.SourceIdentity != "" {
		advice += " for sts:TagSession and sts:SetSourceIdentity too"
	}
	return advice + ", with any external ID or MFA that it requires"
}

// fromWebIdentity exchanges jwt, or else the token that the root's callback gives.
func (s *Snapshot) fromWebIdentity(ctx context.Context, root awsconfig.WebIdentity, jwt string) (_ aws.Credentials, err error) {
	if root.Callback != nil {
		callback := source.Callback{Name: "the web identity callback", Timeout: s.API.Timeout, Logger: s.API.Logger}
		if jwt, err = callback.Token(ctx, root.Callback); err != nil {
			return aws.Credentials{}, err
		}
	}
	role := root.Role
	call := awsapi.Call{
		Action:  "assume role " + role.ARN + " by web identity",
		Denied:  "check that the role's trust policy admits the token's issuer, audience and subject",
		Login:   "get a new web identity token",
		Secrets: []string{jwt},
		// STS also says this when it briefly cannot get the issuer's keys.
		Retryable: retry.RetryableErrorCode{Codes: map[string]struct{}{"InvalidIdentityToken": {}}}.IsErrorRetryable,
	}
	keys, err := awsapi.Do(ctx, s.API, call, func(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
		sent := httpx.BeforeSending()
		out, err := sts.NewFromConfig(cfg).AssumeRoleWithWebIdentity(ctx, &sts.AssumeRoleWithWebIdentityInput{
			RoleArn:          &role.ARN,
			RoleSessionName:  &role.SessionName,
			DurationSeconds:  new(seconds(role.Duration)),
			WebIdentityToken: &jwt,
			Policy:           awsapi.Optional(role.Policy),
			PolicyArns:       sessionPolicies(role),
		})
		if err != nil {
			return aws.Credentials{}, err
		}
		return keysFromSTS(out.Credentials, sent, out.ResultMetadata)
	})
	return keys, oidc.WithClaims(err, jwt)
}

func keysFromSTS(c *types.Credentials, sent httpx.SendTime, reply middleware.Metadata) (aws.Credentials, error) {
	if c == nil {
		return aws.Credentials{}, awsapi.ErrBadReply
	}
	return temporaryKeys(c.AccessKeyId, c.SecretAccessKey, c.SessionToken, sent.ExpiresAt(aws.ToTime(c.Expiration), awsapi.Date(reply)))
}

func seconds(d time.Duration) int32 { return int32(d / time.Second) }

func sessionTags(r awsconfig.Role) (tags []types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(r.Tags)) {
		tags = append(tags, types.Tag{Key: &key, Value: new(r.Tags[key])})
	}
	return tags
}

func sessionPolicies(r awsconfig.Role) (policies []types.PolicyDescriptorType) {
	for _, arn := range r.PolicyARNs {
		policies = append(policies, types.PolicyDescriptorType{Arn: &arn})
	}
	return policies
}
