// Package cloud defines what the commands need from a cloud. Packages eks and
// gke implement it, and package clouds has the table of them.
package cloud

import (
	"context"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Provider is all that the commands know about one cloud. Its errors are
// [*token.Error] values with a remedy.
type Provider interface {
	// Name is the cloud's subcommand.
	Name() execentry.Cloud
	// Help has the texts of the commands that exist once for each cloud.
	Help() Help
	// Variables lists the environment variables that the cloud's source reads.
	Variables() Variables

	// BindFlags adds the cloud's flags of a token request to fs.
	BindFlags(fs *pflag.FlagSet, inv *execentry.Invocation)
	// Source returns the source of req's tokens. It uses no network.
	Source(req Request) (token.Renewer, error)

	// BindFinder adds the cloud's flags of "kubeconfig add" to fs. Those that
	// belong in an entry go to inv, and the rest to the Finder.
	BindFinder(fs *pflag.FlagSet, inv *execentry.Invocation) Finder
	// CacheOpaqueHelps reports whether req's tokens are slow to get, and are
	// cached only with --cache-opaque. It uses no network and runs no helper.
	CacheOpaqueHelps(req Request) bool
	// Complete returns the values that this machine suggests for one of the cloud's flags.
	Complete(flag string, env environ.Env) []string

	// Diagnose returns req's source, with the checks that doctor runs on it.
	Diagnose(req Request) (Diagnosis, error)
}

// A PromptExplainer is a [Provider] whose sources may need a terminal.
type PromptExplainer interface {
	// ExplainPrompt adds the command to run in a terminal to an error that came
	// from having none. It returns any other error of src unchanged.
	ExplainPrompt(req Request, src token.Source, err error) error
}

// A Request is an invocation, and what its source is allowed to do. With only
// Invocation and Env set, it starts no process and writes no file.
type Request struct {
	Invocation execentry.Invocation
	Env        environ.Env
	Logger     *slog.Logger
	// Helpers allows the user's credential helpers to run.
	Helpers *token.Helpers
	// Store keeps the credentials that tokens are made from.
	Store cache.Store
	// MFA asks the user for a code.
	MFA func(ctx context.Context, serial string) (string, error)
	// SaveLogins allows a login to be renewed in its file.
	SaveLogins bool
	// Unattended rules out whatever could prompt the user or open a window.
	Unattended bool
}

// Help describes a cloud's commands.
type Help struct {
	Token, Add, Doctor Usage
}

// A Usage is the help text of one command. Use follows the command's name.
type Usage struct {
	Use, Short, Long, Example string
}
