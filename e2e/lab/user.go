package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// Plugin is the name under which every [User] has the binary on PATH.
const Plugin = "kube-cloud-auth"

// The two versions of the exec protocol.
const (
	V1      = "client.authentication.k8s.io/v1"
	V1beta1 = "client.authentication.k8s.io/v1beta1"
)

// Exec returns a kubeconfig's exec entry that runs the plugin with args.
func Exec(args ...string) *clientcmdapi.ExecConfig {
	return &clientcmdapi.ExecConfig{
		APIVersion:      V1,
		Command:         Plugin,
		Args:            args,
		InteractiveMode: clientcmdapi.IfAvailableExecInteractiveMode,
	}
}

// A User is someone at a shell: an empty home, which is also the working
// directory, and an environment with every endpoint set to the fake cloud. It belongs to
// the test or subtest that made it.
type User struct {
	Home string
	Bin  string // the only directory on PATH

	t         testing.TB
	env       []string
	providers []string
}

// NewUser returns a user with no credentials, whose PATH holds the plugin and
// the named [Tool] programs.
func (l *Lab) NewUser(t testing.TB, tools ...string) *User {
	t.Helper()
	u := &User{Home: TempDir(t), Bin: TempDir(t), t: t}
	u.Setenv(l.Cloud.Env()...)
	u.Setenv("HOME="+u.Home, "PATH="+u.Bin, "TMPDIR="+TempDir(t))
	u.Install(Plugin, Binary(t))
	for _, name := range tools {
		u.Install(name, Tool(t, name))
	}
	if slices.Contains(tools, "terraform") || slices.Contains(tools, "tofu") {
		u.setUpTerraform()
	}
	if slices.Contains(tools, "gcloud") {
		// Its launcher is a shell script that needs these.
		for _, name := range []string{"dirname", "readlink", "uname", "which"} {
			u.Install(name, Tool(t, name))
		}
	}
	return u
}

// Install puts the program at path on the user's PATH, in place of any other of
// that name.
func (u *User) Install(name, path string) {
	u.t.Helper()
	link := filepath.Join(u.Bin, name)
	check.NoError(u.t, os.RemoveAll(link))
	check.NoError(u.t, os.Symlink(path, link))
}

// Setenv sets variables, each given as NAME=VALUE.
func (u *User) Setenv(variables ...string) {
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		u.Unsetenv(name)
		u.env = append(u.env, variable)
	}
}

// Unsetenv removes variables.
func (u *User) Unsetenv(names ...string) {
	u.env = slices.DeleteFunc(u.env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(names, name)
	})
}

// Environ returns a copy of the user's environment.
func (u *User) Environ() []string {
	return slices.Clone(u.env)
}

// WriteFile writes a private file below Home, and returns its full path.
func (u *User) WriteFile(name, content string) string {
	u.t.Helper()
	return writeFile(u.t, filepath.Join(u.Home, name), content)
}

// WriteKubeconfig writes ~/.kube/config, and returns its full path.
func (u *User) WriteKubeconfig(config *clientcmdapi.Config) string {
	u.t.Helper()
	data, err := clientcmd.Write(*config)
	check.NoError(u.t, err)
	return u.WriteFile(".kube/config", string(data))
}

// RESTConfig loads ~/.kube/config for a client inside the test process, so that
// its exec entry runs as it would for the user.
func (u *User) RESTConfig() *rest.Config {
	u.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(u.Home, ".kube/config"))
	check.NoError(u.t, err)
	if entry := config.ExecProvider; entry != nil {
		entry.Command = u.lookPath(entry.Command)
		var inherited []clientcmdapi.ExecEnvVar
		for _, variable := range u.env {
			name, value, _ := strings.Cut(variable, "=")
			inherited = append(inherited, clientcmdapi.ExecEnvVar{Name: name, Value: value})
		}
		entry.Env = append(inherited, entry.Env...)
	}
	return config
}

// A Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// String formats the result for a test's failure message.
func (r Result) String() string {
	return fmt.Sprintf("exit code %d\nstdout: %s\nstderr: %s", r.Code, r.Stdout, r.Stderr)
}

// Command is [Command] as the user, for a test that sets its own input or output.
func (u *User) Command(name string, args ...string) *exec.Cmd {
	return u.command(u.t.Context(), name, args)
}

// Run runs a program on the user's PATH, or at an absolute path, to its end.
// Goroutines may call it: a program that cannot start, or outlasts [Timeout],
// marks the test as failed and has code -1.
func (u *User) Run(name string, args ...string) Result {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := u.command(ctx, name, args)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr

	var exit *exec.ExitError
	if err := cmd.Run(); ctx.Err() != nil || err != nil && !errors.As(err, &exit) {
		u.t.Errorf("%s did not finish: %v", cmd, errors.Join(ctx.Err(), err))
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// MustRun is [User.Run] for a command that has to succeed. It returns stdout,
// without the white space around it.
func (u *User) MustRun(name string, args ...string) string {
	u.t.Helper()
	result := u.Run(name, args...)
	if result.Code != 0 {
		u.t.Fatalf("%s %s: %v", name, strings.Join(args, " "), result)
	}
	return strings.TrimSpace(result.Stdout)
}

// WhoAmI returns the user name that the cluster gives to the user's kubectl.
func (u *User) WhoAmI(kubectlFlags ...string) string {
	u.t.Helper()
	args := []string{"auth", "whoami", "--output=jsonpath={.status.userInfo.username}"}
	return u.MustRun("kubectl", append(args, kubectlFlags...)...)
}

func (u *User) command(ctx context.Context, name string, args []string) *exec.Cmd {
	cmd := command(ctx, u.lookPath(name), args)
	cmd.Dir, cmd.Env = u.Home, u.Environ()
	return cmd
}

func (u *User) lookPath(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(u.Bin, name)
}

func writeFile(t testing.TB, path, content string) string {
	t.Helper()
	check.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
