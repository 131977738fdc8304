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
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// processKey covers the command and the variables that most likely affect it. A helper
// can read anything, which is why it counts as opaque.
func processKey(root awsconfig.Process, env environ.Env) token.Key {
	var variables []string
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "AWS_") && name != "AWS_REGION" && name != "AWS_DEFAULT_REGION" || slices.Contains(root.Expanded, name) {
			variables = append(variables, name+"="+env.Get(name))
		}
	}
	slices.Sort(variables)
	head := []string{"aws/process", root.Profile, env.Home(), env.Get("PATH"), strconv.Itoa(len(root.Argv))}
	return token.NewKey(slices.Concat(head, root.Argv, slices.Compact(variables))...)
}

func (s *Snapshot) fromProcess(ctx context.Context, root awsconfig.Process) (aws.Credentials, error) {
	if s.Config.Helpers == nil {
		return aws.Credentials{}, token.ErrConfig.Errorf("%s is needed, but starting programs is not allowed here: %w", root, errors.ErrUnsupported).
			WithRemedy("set Config.Helpers, or use another profile")
	}

	finish, err := s.waitForFirstRun(ctx, root)
	if err != nil {
		return aws.Credentials{}, err
	}
	start, done := time.Now(), wait.Announce(ctx, s.API.Logger, root.String())
	output, err := child.Output(ctx, *s.Config.Helpers, s.Env, root.Argv)
	done()
	finish(err == nil)
	s.API.Logger.DebugContext(ctx, "ran credential_process", "profile", root.Profile, "took", time.Since(start), "ok", err == nil)
	if err != nil {
		return aws.Credentials{}, fmt.Errorf("%s (%s): %w", root, root.Where, err)
	}

	keys, badExpiry, err := parseProcessOutput(output)
	if err != nil {
		return aws.Credentials{}, token.ErrConfig.Errorf("%s (%s) %w", root, root.Where, err).
			WithRemedy(`make it print only JSON with "Version": 1, "AccessKeyId" and "SecretAccessKey"`)
	}
	if badExpiry {
		s.API.Logger.WarnContext(ctx, "cannot read the Expiration from "+root.String()+", so the token may stop working early; it should be like 2030-01-31T12:00:00Z")
	}
	return s.checkExpiry(keys, "sign in to that helper again")
}

// parseProcessOutput never quotes the output, nor the decoder's errors, which do.
func parseProcessOutput(output []byte) (keys aws.Credentials, badExpiry bool, err error) {
	var reply struct {
		storedKeys
		Version    int
		Expiration json.RawMessage
	}
	switch {
	case json.Unmarshal([]byte(safefile.DecodeText(output)), &reply) != nil:
		return keys, false, errors.New("printed something other than credentials in JSON")
	case reply.Version != 1:
		return keys, false, errors.New("printed a Version other than 1")
	case reply.AccessKeyID == "" || reply.SecretAccessKey == "":
		return keys, false, errors.New("printed no AccessKeyId or no SecretAccessKey")
	}
	var date string
	notText := len(reply.Expiration) > 0 && json.Unmarshal(reply.Expiration, &date) != nil
	expiry, known := awsconfig.ParseTime(date)
	return reply.until(expiry), notText || (date != "" && !known), nil
}

// For this long after it has succeeded, a helper is taken to need no prompt.
const signedInFor = 5 * time.Second

// waitForFirstRun lets one of the callers that need the same helper run it alone,
// so that the user sees one prompt or browser tab. The others then run together.
// The caller reports the end of its own run to finish.
func (s *Snapshot) waitForFirstRun(ctx context.Context, root awsconfig.Process) (finish func(ok bool), err error) {
	awaited := "another command that is running " + root.String()
	if successes := wait.NotesOf(s.Config.Store); successes != nil && s.Config.Store != s.Source.private {
		// There is a lock for each command line. If the first run fails, the next caller runs alone too.
		key := token.NewKey(append([]string{"aws/process-lock"}, root.Argv...)...)
		bounded, cancel := context.WithTimeout(ctx, wait.LockTimeout)
		defer cancel()
		done := wait.Announce(ctx, s.API.Logger, awaited)
		unlock, err := s.Config.Store.Lock(bounded, key)
		done()

		switch last, _, _ := successes.Load(ctx, key); {
		case err == nil && time.Since(last.Minted).Abs() < signedInFor:
			unlock()
			return func(bool) {}, nil
		case err == nil:
			return func(ok bool) {
				if ok {
					_ = successes.Save(ctx, cache.Entry{Token: token.Token{Key: key}, Minted: time.Now()})
				}
				unlock()
			}, nil
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return nil, token.ErrUnreachable.Errorf("timed out while another caller was using %s: %w", root, ctx.Err()).
				WithRemedy("answer its prompt if it has one, or allow a longer timeout")
		case ctx.Err() != nil:
			return nil, ctx.Err()
		}
	}

	// With no cache, nothing tells how the first run ended, so all that waited go on.
	unlock, waited, err := lockUserFile(ctx, s.API, root.File, awaited)
	if err == nil && waited {
		unlock()
		return func(bool) {}, nil
	}
	return func(bool) { unlock() }, err
}
