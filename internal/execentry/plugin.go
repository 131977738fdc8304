// Package execentry has the parts of an exec entry that are the same for every cloud:
// its command and wrappers, the common flags, and the kinds of flag. Package entry
// reads a whole entry.
package execentry

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// A Program is a command, by the name of its file.
type Program string

// Self is this program.
const Self Program = "kube-cloud-auth"

// InstallHint is in each entry that we write, and so marks one whatever its command.
const InstallHint = "Install kube-cloud-auth, or correct its path in the kubeconfig."

// ProgramOf names the program that command runs. The command may be a path in the
// form of any system, since kubeconfigs are copied between them.
func ProgramOf(command string) Program {
	name := strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:])
	return Program(strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd"))
}

// A Plugin is what an exec entry runs in the end.
type Plugin struct {
	// Exec is the entry inside any wrapper, with the variables that the wrapper sets.
	Exec    *clientcmdapi.ExecConfig
	Program Program
	Wrapper *Wrapper // nil if there is none

	// MayBeScript says that the command is not known to be Program itself.
	MayBeScript bool
}

// PluginOf looks through the wrappers that it knows. It runs nothing. A command that
// is none of others, and has our [InstallHint], is this program under another name.
func PluginOf(exec *clientcmdapi.ExecConfig, others []Program) Plugin {
	inner, wrapper := unwrap(exec)
	p := Plugin{Exec: inner, Program: ProgramOf(inner.Command), Wrapper: wrapper}
	if wrapper == nil && p.Program != Self && !slices.Contains(others, p.Program) && exec.InstallHint == InstallHint {
		self, _ := os.Executable()
		p.Program, p.MayBeScript = Self, filepath.Base(exec.Command) != filepath.Base(self)
	}
	return p
}

// IsDirect reports whether the plugin's arguments and variables are all that
// decides who it signs in as. Only then may we do its work in place of running it.
func (p Plugin) IsDirect() bool { return p.Wrapper == nil && !p.MayBeScript }

// Env returns the environment in which client-go would run exec from base.
func Env(base environ.Env, exec *clientcmdapi.ExecConfig) environ.Env {
	env := base.With()
	for _, variable := range exec.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}
