package setup

import (
	"os"
	"path/filepath"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// A Command says how exec entries should name the plugin.
type Command struct {
	Name     string
	FullPath string // empty if the user chose Name
}

// FindCommand returns the program that the user chose, or else this one: by its
// bare name if that is on PATH, which survives upgrades, and otherwise by its path.
func FindCommand(chosen string, env environ.Env) Command {
	if chosen != "" {
		if filepath.Base(chosen) != chosen {
			chosen = env.Abs(chosen) // client-go would start from the kubeconfig's directory
		}
		return Command{Name: chosen}
	}
	name := string(execentry.Self)
	if path, err := child.LookPath(env, name); err == nil {
		return Command{name, env.Abs(path)}
	}
	if path, err := os.Executable(); err == nil {
		name = path
	}
	return Command{name, name}
}

// inPlaceOf returns the full path if old is one. People give it for desktop
// programs, whose PATH is not their shell's.
func (c Command) inPlaceOf(old string) string {
	if c.FullPath != "" && strings.ContainsAny(old, `/\`) {
		return c.FullPath
	}
	return c.Name
}

// runsUs reports whether exec runs this plugin with no wrapper, under any name.
func runsUs(exec *clientcmdapi.ExecConfig) bool {
	if exec == nil {
		return false
	}
	plugin := entry.PluginOf(exec)
	return plugin.Program == execentry.Self && plugin.Wrapper == nil
}

// isPlugin reports whether command has the name of this plugin, or of one that it replaces.
func isPlugin(command string) bool {
	program := execentry.ProgramOf(command)
	return program == execentry.Self || entry.Replacing(program) != nil
}
