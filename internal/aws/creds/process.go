package creds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type process struct {
	*Snapshot
	root awsconfig.Process
}

// key covers the command and the variables that most likely affect it. A helper
// can read anything, which is why it counts as opaque.
func (p process) key() (token.Key, error) {
	env := p.API.Env
	var variables []string
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "AWS_") && name != "AWS_REGION" && name != "AWS_DEFAULT_REGION" || slices.Contains(p.root.Expanded, name) {
			variables = append(variables, name+"="+env.Get(name))
		}
	}
	slices.Sort(variables)
	head := []string{"aws/process", p.root.Profile, env.Home(), env.Get("PATH"), strconv.Itoa(len(p.root.Argv))}
	return token.NewKey(slices.Concat(head, p.root.Argv, slices.Compact(variables))...), nil
}

func (p process) get(ctx context.Context, _ fetchOptions) (Session, error) {
	if p.Config.Helpers == nil {
		return Session{}, token.ErrConfig.Errorf("%s is needed, but starting programs is not allowed here: %w", p.root, errors.ErrUnsupported).
			WithRemedy("set Config.Helpers, or use another profile")
	}
	output, err := p.run(ctx)
	if err != nil {
		return Session{}, err
	}
	keys, badExpiry, err := parseProcessOutput(output)
	if err != nil {
		return Session{}, token.ErrConfig.Errorf("%s (%s) %w", p.root, p.root.Where, err).
			WithRemedy(`make it print only JSON with "Version": 1, "AccessKeyId" and "SecretAccessKey"`)
	}
	if badExpiry {
		p.API.Logger.WarnContext(ctx, "cannot read the Expiration from "+p.root.String()+", so the token may stop working early; it should be like 2030-01-31T12:00:00Z")
	}
	key, _ := p.key()
	return checkExpiry(Session{Keys: keys, Key: key, Subject: p.root.String()}, "sign in to that helper again")
}

func (p process) run(ctx context.Context) ([]byte, error) {
	finish, err := p.waitForFirstRun(ctx)
	if err != nil {
		return nil, err
	}
	start, done := time.Now(), wait.Announce(ctx, p.API.Logger, p.root.String())
	output, err := child.Output(ctx, *p.Config.Helpers, p.API.Env, p.root.Argv)
	done()
	finish(err == nil)
	p.API.Logger.DebugContext(ctx, "ran credential_process", "profile", p.root.Profile, "took", time.Since(start), "ok", err == nil)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("%s (%s): %w", p.root, p.root.Where, err)
	}
	return output, nil
}

// parseProcessOutput never quotes the output, nor the decoder's errors, which do.
func parseProcessOutput(output []byte) (keys aws.Credentials, badExpiry bool, err error) {
	var reply struct {
		Version                                    int
		AccessKeyID, SecretAccessKey, SessionToken string
		Expiration                                 json.RawMessage
	}
	text, err := safefile.DecodeText(output)
	switch {
	case err != nil || json.Unmarshal([]byte(text), &reply) != nil:
		return keys, false, errors.New("printed something other than credentials in JSON")
	case reply.Version != 1:
		return keys, false, errors.New("printed a Version other than 1")
	case reply.AccessKeyID == "" || reply.SecretAccessKey == "":
		return keys, false, errors.New("printed no AccessKeyId or no SecretAccessKey")
	}
	var date string
	notText := len(reply.Expiration) > 0 && json.Unmarshal(reply.Expiration, &date) != nil
	expiry, known := awsconfig.ParseTime(date)
	return newKeys(reply.AccessKeyID, reply.SecretAccessKey, reply.SessionToken, expiry), notText || (date != "" && !known), nil
}
