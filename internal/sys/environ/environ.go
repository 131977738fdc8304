// Package environ reads an environment that need not be the process's own, so
// that a kubeconfig's env block can apply to one source and to nothing else.
package environ

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// An Env is a list of NAME=value entries, in which the last of a name wins.
type Env []string

// OrProcess returns env, or the process's environment if env is nil.
func OrProcess(env []string) Env {
	if env == nil {
		return os.Environ()
	}
	return env
}

// Lookup returns a variable's value, and whether it is set.
func (e Env) Lookup(name string) (string, bool) {
	for _, entry := range slices.Backward(e) {
		if len(entry) > len(name) && entry[len(name)] == '=' && sameName(entry[:len(name)], name) {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}

// Get returns the first of the named variables that is not empty, or "".
func (e Env) Get(names ...string) string {
	for _, name := range names {
		if value, _ := e.Lookup(name); value != "" {
			return value
		}
	}
	return ""
}

// With returns a copy of e in which entries win.
func (e Env) With(entries ...string) Env {
	return append(append(make(Env, 0, len(e)+len(entries)), e...), entries...)
}

// Only returns those of the named variables that are set.
func (e Env) Only(names ...string) (only Env) {
	for _, name := range names {
		if value, ok := e.Lookup(name); ok {
			only = append(only, name+"="+value)
		}
	}
	return only
}

// Home returns the user's home directory, or "".
func (e Env) Home() string {
	if runtime.GOOS == "windows" {
		return e.Get("USERPROFILE")
	}
	return e.Get("HOME")
}

// ExpandHome replaces a leading ~ in path, which no shell has done for a path
// that comes from a file.
func (e Env) ExpandHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~")
	if !ok || e.Home() == "" || (rest != "" && !os.IsPathSeparator(rest[0])) {
		return path
	}
	return e.Home() + rest
}

// Abs makes path absolute, after [Env.ExpandHome]. An empty path stays empty.
func (e Env) Abs(path string) string {
	if abs, err := filepath.Abs(e.ExpandHome(path)); path != "" && err == nil {
		return abs
	}
	return path
}

func sameName(a, b string) bool {
	return a == b || (runtime.GOOS == "windows" && strings.EqualFold(a, b))
}

// SSHKeyData is the variable that holds a private key for the bastion.
const SSHKeyData = "KUBE_CLOUD_AUTH_SSH_KEY_DATA"

// Require is the variable by which a kubeconfig's entry demands the kind of
// credentials that it was added with, where no flag can select those.
const Require = "KUBE_CLOUD_AUTH_REQUIRE"

// Principal is the variable that also says whose they must be, where credentials of
// that kind could be anyone's. [AnyPrincipal] turns that check off.
const (
	Principal    = "KUBE_CLOUD_AUTH_PRINCIPAL"
	AnyPrincipal = "any"
)

// FirstEmpty returns the first of the named variables that is set to nothing, as a CI
// job's is when its secret is missing, or "".
func (e Env) FirstEmpty(names ...string) string {
	for _, name := range names {
		if value, set := e.Lookup(name); set && strings.TrimSpace(value) == "" {
			return name
		}
	}
	return ""
}

// ForChild returns the environment for a child process: a copy without [SSHKeyData],
// or AWS's empty variables, which the AWS CLI does not take for unset. It is never nil,
// which os/exec would take for this process's.
func (e Env) ForChild() []string {
	return slices.DeleteFunc(e.With(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return sameName(name, SSHKeyData) || strings.HasPrefix(name, "AWS_") && e.Get(name) == ""
	})
}
