//go:build unix

// Package readers gives the same exec entries to everything that reads one.
package readers

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks/eksexec"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke/gkeexec"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestMain(m *testing.M) { clitest.Main(m) }

const (
	iam    = "arn:aws:iam::111122223333:"
	admin  = iam + "user/admin"
	root   = "root@example.com"
	ann    = "ann@example.com"
	deploy = "deploy@example-project.iam.gserviceaccount.com"

	nobody = "nobody: it fails"
)

// A user has a powerful default identity in each cloud, and the binary on PATH under every name.
type user struct {
	*clitest.User
	server *fakecloud.APIServer
}

func newUser(t *testing.T) user {
	u := user{User: clitest.New(t)}
	u.server = u.StartClusterInBothClouds()
	u.Setenv("AWS_REGION=eu-west-1", "CLOUDSDK_CONFIG="+u.Path("gcloud"), "KUBE_CLOUD_AUTH_CACHE=none")
	u.Write(".aws/credentials", "[default]\n"+u.AddUser(admin).INI()+"\n[read]\n"+u.AddUser(iam+"user/read").INI())
	u.Write("gcloud/application_default_credentials.json", string(u.AddGoogleUser(root).JSON()))
	for _, name := range []string{"kube-cloud-auth", "aws", "aws-iam-authenticator", "gke-gcloud-auth-plugin"} {
		check.NoError(t, os.Symlink(u.Program, filepath.Join(u.Bin, name)))
	}
	return u
}

func (u user) gcloudLogin(email string) {
	check.NoError(u.T, u.AddGoogleUser(email).WriteGcloud(u.Path("gcloud"), "default"))
}

// writeEntry makes "NAME=value... command args..." the current context. A ~ is the home directory.
func (u user) writeEntry(line string) {
	exec := &clientcmdapi.ExecConfig{APIVersion: execcred.V1beta1, InteractiveMode: clientcmdapi.NeverExecInteractiveMode}
	words := strings.Fields(strings.ReplaceAll(line, "~", u.Home))
	for ; strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		exec.Env = append(exec.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
	}
	exec.Command, exec.Args = words[0], words[1:]
	check.NoError(u.T, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "prod",
		Contexts:       map[string]*clientcmdapi.Context{"prod": {Cluster: "prod", AuthInfo: "prod"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"prod": {Server: u.server.URL, CertificateAuthority: u.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"prod": {Exec: exec}},
	}, u.Path(".kube/config")))
}

func (u user) restConfig() *rest.Config {
	cfg, err := clientcmd.BuildConfigFromFlags("", u.Path(".kube/config"))
	check.NoError(u.T, err)
	return cfg
}

func (u user) owner(tok string) string {
	who, _ := u.Verify(strings.TrimSpace(tok), clitest.Cluster)
	return cmp.Or(who.Name, nobody)
}

// request returns whom the API server takes cfg for.
func (u user) request(cfg *rest.Config) string {
	client, err := rest.HTTPClientFor(cfg)
	check.NoError(u.T, err)
	reply, err := client.Get(cfg.Host + "/version")
	if err != nil {
		return nobody
	}
	defer reply.Body.Close()
	users := u.server.Users()
	if reply.StatusCode != http.StatusOK {
		return reply.Status
	}
	return users[len(users)-1]
}

// runEntry runs the entry's command afresh, where client-go would reuse its token.
func (u user) runEntry() string {
	exec := u.restConfig().ExecProvider
	run := u.With()
	for _, variable := range exec.Env {
		run.Setenv(variable.Name + "=" + variable.Value)
	}
	run.Program = exec.Command
	var answer struct{ Status struct{ Token string } }
	_ = json.Unmarshal([]byte(run.Run(exec.Args...).Stdout), &answer)
	return u.owner(answer.Status.Token)
}

func (u user) fromRESTConfig() string {
	conn, err := connect.FromRESTConfig(u.T.Context(), u.restConfig(), connect.Options{Helpers: new(token.Helpers)})
	if err != nil {
		return nobody
	}
	defer conn.Close()
	return u.request(conn.Config)
}

func (u user) doctor() string {
	var report struct{ User struct{ Username string } }
	check.NoError(u.T, json.Unmarshal([]byte(u.Run("doctor", "-o", "json").Stdout), &report))
	return cmp.Or(report.User.Username, nobody)
}

func (u user) execPackages() string {
	exec := u.restConfig().ExecProvider
	var src token.Source
	if cfg, err := eksexec.Config(exec); err == nil {
		cfg.Helpers = new(token.Helpers)
		src, err = eks.New(cfg)
		check.NoError(u.T, err)
	} else if cfg, err := gkeexec.Config(exec); err == nil {
		src, err = gke.New(cfg)
		check.NoError(u.T, err)
	} else {
		return nobody
	}
	t, _ := src.Token(u.T.Context())
	return u.owner(t.Value)
}

// listed signs in with just the variables and flags that "kubeconfig list" shows.
func (u user) listed() string {
	var list struct {
		Contexts []struct{ Cloud, Identity string }
	}
	check.NoError(u.T, json.Unmarshal([]byte(u.Run("kubeconfig", "list", "-o", "json").Stdout), &list))
	shown := list.Contexts[0]
	if shown.Identity == "" {
		return nobody
	}
	run, args := u.With(), []string{shown.Cloud, "--token-only"}
	if shown.Cloud == "eks" {
		args = append(args, "--cluster-name", clitest.Cluster)
	}
	words, _, err := shellword.SplitPOSIX(shown.Identity)
	check.NoError(u.T, err)
	for _, word := range words {
		if strings.Contains(word, "=") {
			run.Setenv(word)
		} else {
			args = append(args, word)
		}
	}
	return u.owner(run.Run(args...).Stdout)
}

// followers sign in as an entry without running its command.
func (u user) followers() map[string]func() string {
	return map[string]func() string{
		"token --context":  func() string { return u.owner(u.Run("token", "--context", "prod", "--token-only").Stdout) },
		"token":            func() string { return u.owner(u.Run("token", "--token-only").Stdout) },
		"doctor":           u.doctor,
		"kubeconfig list":  u.listed,
		"eksexec, gkeexec": u.execPackages,
	}
}

func (u user) start(line string) {
	u.writeEntry(line)
	u.SetProcessEnv()
	u.T.Setenv("PATH", u.Bin)
}

func (u user) want(reader, got, want string) {
	u.T.Helper()
	if got != want {
		u.T.Errorf("%s: got %s, want %s", reader, got, want)
	}
}

const getToken = "aws eks get-token --cluster-name prod"

var entries = []struct {
	line  string
	setUp func(user) (who string)
}{
	{getToken + " --profile read", func(user) string { return iam + "user/read" }},
	{getToken + " --profile gone", func(user) string { return nobody }},
	{"AWS_PROFILE=read aws-iam-authenticator token -i prod", func(user) string { return iam + "user/read" }},
	{"aws-iam-authenticator token -i prod -r " + iam + "role/view -s ann", func(u user) string {
		return u.AddRole(fakecloud.Role{ARN: iam + "role/view", Trust: []string{admin}}).SessionARN("ann")
	}},
	{"AWS_CONFIG_FILE=~/team kube-cloud-auth eks --cluster-name prod --profile helper", func(u user) string {
		script := u.WriteExecutable("helper", "#!/bin/sh\nprintf %s '"+string(u.AddUser(iam+"user/helper").ProcessJSON())+"'")
		u.Write("team", "[profile helper]\ncredential_process = "+script)
		u.Write(".aws/config", "[profile helper]\n"+u.AddUser(iam+"user/other").INI())
		return iam + "user/helper"
	}},
	{"AWS_CONFIG_FILE=~/team " + getToken + " --profile sso", func(u user) string {
		login := u.AddSSOLogin(fakecloud.SSOLogin{Session: "team"})
		check.NoError(u.T, login.WriteCache(u.Home))
		u.Write("team", login.Config("sso"))
		return login.ARN
	}},
	{"kube-cloud-auth eks --cluster-name prod --profile=", func(user) string { return nobody }},

	{"gke-gcloud-auth-plugin", func(user) string { return nobody }}, // gcloud is logged out, and there is ADC
	{"gke-gcloud-auth-plugin", func(u user) string { u.gcloudLogin(ann); return ann }},
	{"gke-gcloud-auth-plugin --use_application_default_credentials", func(u user) string { u.gcloudLogin(ann); return root }},
	{"gke-gcloud-auth-plugin --use_application_default_credentials --account " + ann, func(u user) string { u.gcloudLogin(ann); return nobody }},
	{"gke-gcloud-auth-plugin --impersonate_service_account " + deploy, func(u user) string {
		u.gcloudLogin(ann)
		u.AllowImpersonation(deploy, ann)
		return deploy
	}},
	{"kube-cloud-auth gke --account " + ann, func(u user) string { u.gcloudLogin(ann); u.gcloudLogin(root); return ann }},
	{"GOOGLE_APPLICATION_CREDENTIALS=~/ann.json kube-cloud-auth gke", func(u user) string {
		u.Write("ann.json", string(u.AddGoogleUser(ann).JSON()))
		return ann
	}},
}

func TestEveryReaderAgreesOnTheIdentity(t *testing.T) {
	for _, e := range entries {
		t.Run("", func(t *testing.T) {
			t.Log(e.line)
			u := newUser(t)
			who := e.setUp(u)
			u.start(e.line)
			u.want("the entry's command", u.runEntry(), who)
			u.want("FromRESTConfig", u.fromRESTConfig(), who)
			for name, read := range u.followers() {
				u.want(name, read(), who)
			}
			u.Run("kubeconfig", "convert")
			if command := u.restConfig().ExecProvider.Command; who != nobody && filepath.Base(command) != "kube-cloud-auth" {
				t.Errorf("the converted entry runs %s", command)
			}
			u.want("the converted entry", u.runEntry(), who)

			if strings.HasSuffix(e.line, "sso") {
				u.want("logout", u.Run("logout", "--context", "prod").Stderr, "")
				u.want("the entry after logout", u.runEntry(), nobody)
				browser := u.InstallBrowser()
				loggedIn := u.Start(u.Command("login", "--context", "prod"))
				browser.Visit(browser.NextTab().String())
				loggedIn()
				u.want("the entry after login", u.runEntry(), who)
			}
		})
	}
}

func TestAScriptNamedLikeAPluginIsNeverBypassed(t *testing.T) {
	const setProfile = "export AWS_PROFILE=read CLOUDSDK_CORE_ACCOUNT=" + ann
	for _, line := range []string{
		"~/.kube/team/" + getToken,
		"./team/" + getToken, // beside the kubeconfig
		getToken,             // first on PATH
		"~/.kube/team/gke-gcloud-auth-plugin",
		"~/.kube/team/kube-cloud-auth gke",
	} {
		t.Run("", func(t *testing.T) {
			t.Log(line)
			u := newUser(t)
			u.gcloudLogin(ann)
			u.gcloudLogin(root)
			name, who := filepath.Base(strings.Fields(line)[0]), ann
			if name == "aws" {
				who = iam + "user/read"
			}
			script := u.WriteExecutable(".kube/team/"+name, "#!/bin/sh\n. "+u.Write("team.env", setProfile)+"\nexec "+filepath.Join(u.Bin, name)+` "$@"`)
			if line == getToken {
				u.Bin = filepath.Dir(script) + ":" + u.Bin
				u.Setenv("PATH=" + u.Bin)
			}
			u.start(line)
			before := u.restConfig().ExecProvider

			u.want("FromRESTConfig", u.fromRESTConfig(), who) // by leaving it to client-go
			for name, read := range u.followers() {
				u.want(name, read(), nobody)
			}
			u.WantFailure(u.Run("token"), 2, "wrapper")
			check.Contains(t, u.Run("doctor").Stdout, name+" is a script")
			u.Run("kubeconfig", "convert")
			if after := u.restConfig().ExecProvider; after.Command != before.Command || !slices.Equal(after.Args, before.Args) {
				t.Errorf("it was converted to %s %q", after.Command, after.Args)
			}
		})
	}
}

func TestAnInstallersScriptCountsAsThePlugin(t *testing.T) {
	const pip = "#!/usr/bin/python3\nimport os, sys\nimport awscli.clidriver\n"
	for script, isPlugin := range map[string]bool{
		pip: true,
		"#!/usr/bin/env bash\nprogram=\"${0##*/}\"\nexport PYENV_ROOT=\"/p\"\nexec \"/p/libexec/pyenv\" exec \"$program\" \"$@\"": true,
		"#!/usr/bin/env bash\n# asdf-plugin: awscli 2.22.0\nexec asdf exec \"aws\" \"$@\"":                                        true,
		pip + "os.environ['AWS_PROFILE'] = 'read'":                                                                                false,
	} {
		_, err := eksexec.Config(&clientcmdapi.ExecConfig{Command: clitest.New(t).WriteExecutable("aws", script), Args: strings.Fields(getToken)[1:]})
		if isPlugin && err != nil || !isPlugin && !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v for:\n%s", err, script)
		}
	}
}

func TestBareTokenNeedsACurrentContextAndNoSignOfTheAuthenticator(t *testing.T) {
	u := newUser(t)
	u.WantFailure(u.Run("token"), 2, "no current context")
	u.writeEntry(getToken + " --profile read")
	u.WantPrincipal(u.Run("token"), iam+"user/read")
	u.WantPrincipal(u.With("KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID=prod").Run("token"), admin)
	u.WantFailure(u.With(clitest.ExecInfo("v1")).Run("token"), 2, "-i NAME")
	u.WantFailure(u.Run("token", "-i", ""), 2, "-i NAME")
	u.WantFailure(u.Run("token", "-r", iam+"role/view"), 2, "-i NAME")
}
