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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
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
	return newKeys(reply.AccessKeyID, reply.SecretAccessKey, reply.SessionToken, expiry), notText || (date != "" && !known), nil
}

// For this long after it has succeeded, a helper is taken to need no prompt.
const signedInFor = 5 * time.Second

// lockUserFile locks one of the user's own files, which commands share whatever
// their caches. Such a lock does not show that its holder has stalled, so after
// the timeout of one call the caller goes on without it.
func lockUserFile(ctx context.Context, api *awsapi.Client, path, awaited string) (unlock func(), waited bool, err error) {
	timeout := api.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer wait.Announce(ctx, api.Logger, awaited)()
	if unlock, waited, err = safefile.LockExisting(bounded, path); err == nil {
		return unlock, waited, nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, waited, ctx.Err()
	}
	api.Logger.DebugContext(ctx, "going on without a lock", "file", path, "error", err)
	return func() {}, waited, nil
}

func lockLogin(ctx context.Context, api *awsapi.Client, path string) (unlock func(), err error) {
	unlock, _, err = lockUserFile(ctx, api, path, "another command that is renewing the login in "+path)
	return unlock, err
}

// waitForFirstRun lets one of the callers that need the same helper run it alone,
// so that the user sees one prompt or browser tab. The others then run together.
// The caller reports the end of its own run to finish.
func (p process) waitForFirstRun(ctx context.Context) (finish func(ok bool), err error) {
	awaited := "another command that is running " + p.root.String()
	if store := wait.NotesOf(p.Config.Store); store != nil && p.Config.Store != p.Source.private {
		switch finish, err := p.lockInCache(ctx, store, awaited); {
		case err == nil:
			return finish, nil
		case errors.Is(ctx.Err(), context.Canceled):
			return nil, ctx.Err()
		case ctx.Err() != nil:
			return nil, token.ErrUnreachable.Errorf("timed out while another caller was using %s: %w", p.root, ctx.Err()).
				WithRemedy("answer its prompt if it has one, or allow a longer timeout")
		}
	}

	// With no cache, nothing tells how the first run ended, so all that waited go on.
	unlock, waited, err := lockUserFile(ctx, p.API, p.root.File, awaited)
	if err != nil {
		return nil, err
	}
	if waited {
		unlock()
		return func(bool) {}, nil
	}
	return func(bool) { unlock() }, nil
}

// lockInCache has a lock for each command line. If the first run fails, the next
// caller runs alone too.
func (p process) lockInCache(ctx context.Context, successes wait.Notes, awaited string) (finish func(ok bool), err error) {
	ctx, cancel := context.WithTimeout(ctx, wait.LockTimeout)
	defer cancel()
	defer wait.Announce(ctx, p.API.Logger, awaited)()
	key := token.NewKey(append([]string{"aws/process-lock"}, p.root.Argv...)...)
	unlock, err := p.Config.Store.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	if time.Since(successes.Load(key).At).Abs() < signedInFor {
		unlock()
		return func(bool) {}, nil
	}
	return func(ok bool) {
		if ok {
			successes.Save(key, wait.Note{At: time.Now()})
		}
		unlock()
	}, nil
}
