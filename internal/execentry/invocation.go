// Package execentry reads a command line that asks for a token: ours, or that of
// a plugin which we replace. The plugin itself, the library, convert and doctor
// all use it, so they cannot disagree on what an exec entry means.
//
// It links neither cloud. Packages ekscmd and gkecmd turn its result into a
// source's configuration.
package execentry

import (
	"slices"
	"strings"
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
// be a path in the form of any system, since kubeconfigs travel.
func ProgramOf(command string) Program {
	name := strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:])
	for _, extension := range []string{".exe", ".cmd"} {
		name = strings.TrimSuffix(name, extension)
	}
	switch program := Program(name); program {
	case Self, AWSCLI, IAMAuthenticator, GKEPlugin:
		return program
	case "heptio-authenticator-aws":
		return IAMAuthenticator
	}
	return ""
}

// An Invocation is a request for a token, whichever way it was spelled.
type Invocation struct {
	Program Program
	Cloud   Cloud
	EKS     EKS // if Cloud is CloudEKS
	GKE     GKE // if Cloud is CloudGKE
	Common  Common

	// Env holds NAME=value for each peer flag that we express as a variable.
	Env []string
}

// Args returns the arguments that ask this binary for the same, given Env.
func (inv Invocation) Args() []string {
	identity := inv.EKS.args()
	if inv.Cloud == CloudGKE {
		identity = inv.GKE.args()
	}
	return slices.Concat([]string{string(inv.Cloud)}, identity, inv.Common.args())
}

// An argList renders flags, leaving out those that have their default.
type argList []string

func (a *argList) text(name, value string) {
	switch {
	case strings.HasPrefix(value, "-"):
		*a = append(*a, "--"+name+"="+value)
	case value != "":
		*a = append(*a, "--"+name, value)
	}
}

func (a *argList) on(name string, set bool) {
	if set {
		*a = append(*a, "--"+name)
	}
}
