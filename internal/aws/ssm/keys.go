package ssm

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"net"
	"net/http"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
)

// KeysCommand is the hidden subcommand of "tunnel" that reads [Session.Args] as JSON,
// signs in with them, and prints the [aws.Credentials] as JSON.
const KeysCommand = "keys"

// A keyServer gives the plugin its keys, as a container's credentials endpoint does.
// AWS drops a data channel about hourly, and the plugin then loads keys again to
// resume the session, when the first ones may have expired.
type keyServer struct {
	Session
	password string
	keys     atomic.Pointer[aws.Credentials] // the latest that are the owner's
	owner    func() (string, error)
	opened   atomic.Bool // the data channel has been open, so a request is for resuming
	resumes  atomic.Int64
	onResume func() // called once the plugin has had time to resume
}

// serveKeys returns the variables that lead the plugin to k. It serves until the process exits.
func (k *keyServer) serveKeys() ([]string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	k.password = rand.Text()
	k.keys.Store(&k.Keys)
	k.owner = sync.OnceValues(func() (string, error) { return k.identify(k.Keys) })
	go func() { _, _ = k.owner() }() // while the first keys still work
	go func() { _ = connectproxy.NewServer(context.Background(), k).Serve(listener) }()
	return []string{"AWS_CONTAINER_CREDENTIALS_FULL_URI=http://" + listener.Addr().String(), "AWS_CONTAINER_AUTHORIZATION_TOKEN=" + k.password}, nil
}

func (k *keyServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(k.password)) != 1 {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	if k.opened.Load() {
		attempt := k.resumes.Add(1)
		k.renew()
		time.AfterFunc(resumeTimeout, func() {
			if k.resumes.Load() == attempt { // or the plugin is still trying
				k.onResume()
			}
		})
	}
	keys := k.keys.Load()
	_ = json.NewEncoder(w).Encode(map[string]string{"AccessKeyId": keys.AccessKeyID, "SecretAccessKey": keys.SecretAccessKey, "Token": keys.SessionToken})
}

// renew signs in again as the client did, but with no terminal. The files that decide
// the identity may have changed since, so it keeps the old keys unless STS says that
// the new ones are the owner's. If those have expired, the session ends.
func (k *keyServer) renew() {
	ctx, cancel := context.WithTimeout(context.Background(), httpx.DefaultTimeout)
	defer cancel()
	args, _ := json.Marshal(k.Args) // strings cannot fail
	cmd := child.Self(ctx, k.Env, "tunnel", KeysCommand)
	cmd.Dir, cmd.Stdin = k.Dir, bytes.NewReader(args)
	output, _ := cmd.Output()
	var keys aws.Credentials
	if json.Unmarshal(output, &keys) != nil || keys.AccessKeyID == k.keys.Load().AccessKeyID {
		return
	}
	owner, ownerErr := k.owner()
	if who, err := k.identify(keys); err == nil && ownerErr == nil && who == owner {
		k.keys.Store(&keys)
	}
}

// identify returns the ARN that keys belong to. A role's session name is part of it, as
// it tells people apart, unless it is the time that an SDK or aws-vault puts there.
func (s Session) identify(keys aws.Credentials) (string, error) {
	identity, err := s.api(httpx.DefaultTimeout).CallerIdentity(context.Background(), keys)
	return regexp.MustCompile(`(:assumed-role/.*/)(botocore-session-\d+|aws-go-sdk-\d+|\d{19})$`).ReplaceAllString(identity.Name, "$1"), err
}
