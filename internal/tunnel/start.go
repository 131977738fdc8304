package tunnel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// ServeCommand is the hidden subcommand of "tunnel" that must call [Serve].
const ServeCommand = "serve"

const defaultIdleTimeout = 15 * time.Minute

// A spec is what the plugin sends to a new tunnel process, on its standard input,
// so it may hold secrets. The process prints a [failure], or null once it listens.
type spec struct {
	Listen, Target   string
	Cluster, Bastion string // as the user wrote them
	Settings         string // their digest
	Dir              stateDir
	Idle             time.Duration

	// One of these is set. Clients of any identity share a session, since each has
	// its own TLS connection and token.
	SSH *sshRoute
	SSM *ssm.Session // only its Target until it has been started
}

// resolve describes the tunnel that c would start. It contacts no server.
func (c *client) resolve(ctx context.Context) (s spec, err error) {
	s = spec{
		Listen: listenAddr(c.control.addr), Target: c.settings.target, Cluster: c.Cluster, Bastion: c.Flags.Bastion,
		Settings: c.settings.digest(), Dir: c.dir, Idle: cmp.Or(c.Flags.IdleTimeout, defaultIdleTimeout),
	}
	if IsSSM(s.Bastion) {
		s.SSM = &ssm.Session{Target: c.settings.ssmTarget()}
	} else {
		s.SSH, err = resolveSSH(ctx, c.settings, c.Env)
	}
	return s, err
}

// digests covers what must be equal for two clients to share a tunnel, by the names
// that an error shows. Files count by their contents, so a copy of a key is the same key.
func (s spec) digests() map[string]string {
	byName := map[string]string{}
	add := func(name, value string) { byName[name] = token.NewKey(byName[name], value).String() }
	add("API server", s.Target)
	if s.SSM != nil {
		add("bastion", s.Bastion)
		add("SSM document", s.SSM.Document)
		return byName
	}
	add("ProxyCommand", token.NewKey(s.SSH.ProxyCommand...).String())
	for i, h := range append(slices.Clip(s.SSH.Jumps), s.SSH.Bastion) {
		for _, setting := range [][2]string{
			{"SSH user", h.User},
			{"bastion address", strings.ToLower(h.Addr)},
			{"SSH key", contentsDigest(s.SSH.KeyData, h.KeyFiles...)},
			{"SSH certificate", contentsDigest("", h.CertificateFiles...)},
			{"trusted host keys", cmp.Or(fingerprint(h.HostKey), contentsDigest("", h.KnownHosts...))},
			{"HostKeyAlias", h.HostKeyAlias},
			{"RevokedHostKeys", contentsDigest("", h.RevokedHostKeys)},
		} {
			if i < len(s.SSH.Jumps) {
				setting[0] = "jump hosts"
			}
			add(setting[0], setting[1])
		}
	}
	return byName
}

// fingerprint takes a key or its fingerprint.
func fingerprint(pin string) string {
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(pin)); err == nil {
		return ssh.FingerprintSHA256(key)
	}
	return strings.TrimSpace(pin)
}

// contentsDigest covers text and the files' contents. It ignores order, repeats,
// and what is empty or missing.
func contentsDigest(text string, files ...string) string {
	contents := []string{"", text}
	for _, file := range files {
		data, _ := safefile.Read(file, maxSSHFile)
		contents = append(contents, string(data))
	}
	slices.Sort(contents)
	return token.NewKey(slices.Compact(contents)...).String()
}

// start returns once a new tunnel listens.
func (c *client) start(ctx context.Context) error {
	s, err := c.resolve(ctx)
	if err != nil {
		return err
	}
	env := c.Env.Only("SystemRoot", "LOCALDOMAIN", "RES_OPTIONS", "GODEBUG")
	c.Logger.DebugContext(ctx, "starting a tunnel through "+s.Bastion)
	if s.SSM != nil {
		env = env.With(ssm.InheritedEnv(c.Env)...)
		if *s.SSM, err = c.SSM.StartSSM(ctx, s.SSM.Target); err != nil {
			return err
		}
	} else {
		c.Logger.DebugContext(ctx, "resolved the bastion", "to", s.SSH.Bastion, "jumps", len(s.SSH.Jumps), "proxyCommand", s.SSH.ProxyCommand != nil)
		if s.SSH.ProxyCommand != nil { // which may need the cloud's credentials
			env = c.Env.With("KUBERNETES_EXEC_INFO=")
		}
		s.SSH.Timeout = max(c.Timeout, httpx.DefaultTimeout)
	}
	failed, err := spawn(ctx, env, s)
	if err == nil && failed == nil {
		return nil
	}
	if s.SSM != nil {
		s.SSM.Terminate()
	}
	if err != nil {
		return token.ErrTunnel.Errorf("cannot start the tunnel's process: %w", cmp.Or(ctx.Err(), err)).
			WithRemedy("check that this binary may run itself in the background, or allow a longer --timeout")
	}
	return failed.err()
}

// spawn detaches the new process: a client waits for its plugin's output to
// close, and Ctrl-C goes to the whole process group.
func spawn(ctx context.Context, env environ.Env, s spec) (failed *failure, err error) {
	input, _ := json.Marshal(s) // plain fields cannot fail
	output, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()

	cmd, err := child.StartDetached(func() *exec.Cmd {
		cmd := child.Self(context.WithoutCancel(ctx), env, "tunnel", ServeCommand)
		cmd.Stdin, cmd.Stdout = bytes.NewReader(input), writeEnd
		cmd.Dir = filepath.VolumeName(cmd.Path) + string(filepath.Separator) // so that it keeps no directory busy
		return cmd
	})
	_ = writeEnd.Close()
	if err != nil {
		return nil, err
	}
	go func() { _ = cmd.Wait() }()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()

	err = json.NewDecoder(io.LimitReader(output, maxMessage)).Decode(&failed)
	return failed, err
}
