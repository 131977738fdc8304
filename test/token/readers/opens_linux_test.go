package readers

import (
	"encoding/binary"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// opens returns how often a command opens each file that is under the home directory now.
func (u user) opens(line string) map[string]int {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	check.NoError(u.T, err)
	defer unix.Close(fd)
	watched := map[uint32]string{}
	check.NoError(u.T, filepath.WalkDir(u.Home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		// The kernel merges equal events in a row, so closing has to be reported too.
		watch, err := unix.InotifyAddWatch(fd, path, unix.IN_OPEN|unix.IN_CLOSE)
		watched[uint32(watch)] = strings.TrimPrefix(path, u.Home+"/")
		return err
	}))
	if r := u.Run(strings.Fields(line)...); r.Code != 0 {
		u.T.Fatalf("%+v", r)
	}

	counts, events := map[string]int{}, make([]byte, 1<<20)
	n, err := unix.Read(fd, events)
	check.NoError(u.T, err)
	for event := events[:n]; len(event) > 0; event = event[unix.SizeofInotifyEvent:] { // a watch on a file gives no names
		if binary.NativeEndian.Uint32(event[4:])&unix.IN_OPEN != 0 {
			counts[watched[binary.NativeEndian.Uint32(event)]]++
		}
	}
	return counts
}

func TestAMissAndAnAddOpenEachConfigurationFileOnce(t *testing.T) {
	t.Parallel()
	for line, needed := range map[string]string{
		"eks --cluster-name prod --profile role":                            ".aws/credentials",
		"eks --cluster-name prod --profile sso":                             ".aws/config",
		"kubeconfig add eks prod --profile role":                            ".aws/credentials",
		"kubeconfig add eks prod --profile sso":                             ".aws/config",
		"kubeconfig add eks --all --profile role,read --alias {{.Profile}}": ".aws/config",
		"gke":              "gcloud/configurations/config_default",
		"gke --source adc": "gcloud/application_default_credentials.json",
		"kubeconfig add gke prod --project example-project --location europe-west1": "gcloud/configurations/config_default",
		"kubeconfig add gke --all --project example-project --source adc":           "gcloud/application_default_credentials.json",
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.Setenv("KUBE_CLOUD_AUTH_CACHE=file")
			u.gcloudLogin(ann)
			login := u.AddSSOLogin(fakecloud.SSOLogin{Session: "team"})
			check.NoError(t, login.WriteCache(u.Home))
			role := u.AddRole(fakecloud.Role{ARN: iam + "role/view", Trust: []string{admin}})
			u.Write(".aws/config", login.Config("sso")+"\n[profile role]\nsource_profile = default\nrole_arn = "+role.ARN)

			counts := u.opens(line)
			for name, count := range counts {
				// A login is no configuration: whoever held a lock may have renewed it.
				if count > 1 && !strings.HasPrefix(name, ".aws/sso/cache/") {
					t.Errorf("%s was opened %d times", name, count)
				}
			}
			if t.Log(counts); counts[needed] == 0 {
				t.Errorf("%s was not seen to be opened", needed)
			}
		})
	}
}
