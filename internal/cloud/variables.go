package cloud

import (
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// Variables is a cloud's one list of environment variables. It decides which
// are pinned in a new kubeconfig entry, which are removed from an entry that is
// rewritten, and which may be shown. The first match counts.
type Variables []Variable

// A Variable is a name, or a prefix that ends in "*".
type Variable struct {
	Name   string
	Traits Trait
}

// A Trait is a set of facts about a variable.
type Trait uint8

const (
	// Identity marks a variable that can change who signs in.
	Identity Trait = 1 << iota
	// Path marks a file or directory that a new entry pins.
	Path
	// Kept marks a user's own setting, which stays when an entry is rewritten.
	Kept
	// Harmless marks a variable that holds no secret.
	Harmless

	// Flag marks a variable that only a plugin which we replace reads, in place of a flag.
	Flag
)

// Lookup returns the traits of a variable, and whether the list has it.
func (vars Variables) Lookup(name string) (Trait, bool) {
	for _, v := range vars {
		if prefix, isPrefix := strings.CutSuffix(v.Name, "*"); name == v.Name || isPrefix && strings.HasPrefix(name, prefix) {
			return v.Traits, true
		}
	}
	return 0, false
}

// Has reports whether the list gives trait to a variable.
func (vars Variables) Has(name string, trait Trait) bool {
	traits, _ := vars.Lookup(name)
	return traits&trait != 0
}

// Pin returns the [Path] variables that env sets, made absolute.
func (vars Variables) Pin(env environ.Env) (pinned environ.Env) {
	for _, v := range vars {
		switch path := env.Get(v.Name); {
		case v.Traits&Path == 0 || path == "":
		case strings.IndexAny(path, "$%") == 0: // AWS expands a variable here, so it is not relative
			pinned = append(pinned, v.Name+"="+path)
		default:
			pinned = append(pinned, v.Name+"="+env.Abs(path))
		}
	}
	return pinned
}
