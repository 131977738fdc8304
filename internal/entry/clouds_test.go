package entry_test

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
)

// Code that names one cloud would treat a third as one of the first two.
func TestOnlyTheTableTellsTheCloudsApart(t *testing.T) {
	namesOneCloud := regexp.MustCompile(`[=!]= "(eks|gke)"|kube-cloud-auth/(pkg/(eks|gke)|internal/(aws/ekscmd|google/gkecmd|\w+/creds))"`)
	allowed := []string{"internal/aws", "internal/google", "internal/entry", "internal/testing", "pkg/connect", "pkg/eks", "pkg/gke"}

	root, checked := os.DirFS("../.."), 0
	for _, top := range []string{"cmd", "internal", "pkg"} {
		err := fs.WalkDir(root, top, func(name string, _ fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case slices.Contains(allowed, name):
				return fs.SkipDir
			case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
				return nil
			}
			source, err := fs.ReadFile(root, name)
			if match := namesOneCloud.Find(source); match != nil {
				t.Errorf("%s has %s; ask a cloud.Cloud instead", name, match)
			}
			checked++
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if checked == 0 {
		t.Error("found no source")
	}
}

func TestEveryCloudHasAParser(t *testing.T) {
	for _, provider := range entry.Clouds() {
		inv, _ := entry.Parse(execentry.Self, []string{provider.Name}, nil)
		if inv.CloudName() != provider.Name || inv.Config.Cloud() != provider {
			t.Errorf("%s is parsed as %q", provider.Name, inv.CloudName())
		}
	}
}

func TestEveryCloudHasWhatTheCommandsCall(t *testing.T) {
	for _, c := range entry.Clouds() {
		if c.BindFlags == nil || c.BindFinder == nil || c.BindLogin == nil || c.Logins == nil || c.Complete == nil {
			t.Errorf("%s lacks a function", c.Name)
		}
		for _, program := range c.Replaces {
			if _, err := c.Parse(program, []string{"version"}, nil); errors.Is(err, execentry.ErrOtherCommand) && c.Emulate == nil {
				t.Errorf("nothing answers the other commands of %s", program)
			}
		}
	}
}

func TestAnUnlistedVariableOfACloudMaySelectTheIdentity(t *testing.T) {
	vars := entry.Variables()
	for name, want := range map[string]cloud.Trait{
		"AWS_NEW_SETTING":      cloud.Identity,
		"GOOGLE_NEW_SETTING":   cloud.Identity,
		"CLOUDSDK_NEW_SETTING": cloud.Identity,
		"AWS_ENDPOINT_URL_STS": cloud.Kept,
		"LD_PRELOAD":           0,
	} {
		if got, _ := vars.Lookup(name); got != want {
			t.Errorf("%s has traits %b, want %b", name, got, want)
		}
	}
}
