// Package execentry reads a command line that asks for a token: ours, or that of
// a plugin which we replace. The plugin itself, the library, convert and doctor
// all use it, so they cannot disagree on what an exec entry means.
//
// It links neither cloud.
package execentry

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// A Cloud is the name of our subcommand for it.
type Cloud string

// The clouds.
const (
	CloudEKS Cloud = "eks"
	CloudGKE Cloud = "gke"
)

// A Program is a command whose arguments we understand.
type Program string

// The programs.
const (
	Self             Program = "kube-cloud-auth"
	AWSCLI           Program = "aws"
	IAMAuthenticator Program = "aws-iam-authenticator"
	GKEPlugin        Program = "gke-gcloud-auth-plugin"
)

// ProgramOf names the program that command runs, or returns "". The command may
// be a path in the form of any system, since kubeconfigs are copied between them.
func ProgramOf(command string) Program {
	switch program := Program(baseName(command)); program {
	case Self, AWSCLI, IAMAuthenticator, GKEPlugin:
		return program
	case "heptio-authenticator-aws":
		return IAMAuthenticator
	}
	return ""
}

func baseName(command string) string {
	name := strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:])
	return strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd")
}

// An Invocation is a request for a token, whichever way it was spelled.
type Invocation struct {
	Program Program
	Cloud   Cloud
	EKS     EKS // zero unless Cloud is CloudEKS
	GKE     GKE // zero unless Cloud is CloudGKE
	Common  Common

	// AuthenticatorForm says that the arguments were aws-iam-authenticator's, so a
	// hint has to name its flags.
	AuthenticatorForm bool

	// Env holds NAME=value for each peer flag that we express as a variable.
	Env environ.Env
}

// Args returns the arguments that ask this binary for the same, given Env.
func (inv Invocation) Args() []string {
	// Binding resets the fields, so they are filled in afterwards.
	var bound Invocation
	fs := newFlagSet()
	switch inv.Cloud { // they have flags of the same name
	case CloudEKS:
		bound.EKS.Bind(fs)
	case CloudGKE:
		bound.GKE.Bind(fs)
	}
	bound.Common.Bind(fs)
	bound = inv

	args := []string{string(inv.Cloud)}
	fs.VisitAll(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if values[0] == f.DefValue || f.Name == "cluster-id" {
			return
		} else if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch {
			case f.NoOptDefVal != "":
				args = append(args, "--"+f.Name)
			case strings.HasPrefix(value, "-"):
				args = append(args, "--"+f.Name+"="+value)
			default:
				args = append(args, "--"+f.Name, value)
			}
		}
	})
	return args
}

// Cluster returns the cluster that the flags name. Not every cloud's do.
func (inv Invocation) Cluster() string { return inv.EKS.Cluster }

// WithoutCluster returns inv without the flags that say where the cluster is.
func (inv Invocation) WithoutCluster() Invocation {
	inv.EKS.Cluster, inv.EKS.Region = "", ""
	return inv
}

// Subject says what the token is for, as in "EKS cluster prod".
func (inv Invocation) Subject() string {
	name := strings.ToUpper(string(inv.Cloud))
	if inv.Cluster() == "" {
		return name
	}
	return name + " cluster " + inv.Cluster()
}

// Secrets returns the values of the flags that some people treat as secret.
func (inv Invocation) Secrets() []string { return []string{inv.EKS.ExternalID} }
