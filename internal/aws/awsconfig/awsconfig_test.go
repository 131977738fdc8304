package awsconfig

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestParseTime(t *testing.T) {
	want := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2030-01-31T12:00:00Z", "2030-01-31T12:00:00.000Z", "2030-01-31T13:00:00+01:00", "2030-01-31T07:00:00-0500",
		"2030-01-31T12:00:00UTC", "2030-01-31 12:00:00+00:00", "2030-01-31 13:00:00 +0100 CET", "2030-01-31 12:00:00 UTC",
	} {
		if got, ok := ParseTime(text); !ok || !got.Equal(want) {
			t.Errorf("ParseTime(%q) = %v, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "2030-01-31T12:00:00", "01/02/2030", "1896091200"} {
		if _, ok := ParseTime(text); ok {
			t.Errorf("ParseTime(%q) passed", text)
		}
	}
}

func TestUnsetHomeFallsBackToTheAccountsHome(t *testing.T) {
	home, original := t.TempDir(), accountHome
	accountHome = func() string { return home }
	t.Cleanup(func() { accountHome = original })
	const config = "[default]\naws_access_key_id = ID\naws_secret_access_key = SECRET\n[profile dev]\nrole_arn = arn:aws:iam::1:role/a\nsource_profile = default\n"
	write := func(text string) {
		dir := filepath.Join(home, ".aws")
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "config"), []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	try := func(profile string, env ...string) (Resolved, error) {
		return Resolve(Config{Profile: profile, Env: append(env, "BOTO_CONFIG="+os.DevNull)}, nil)
	}

	write(config)
	for _, profile := range []string{"", "dev"} {
		setup, err := try(profile)
		if keys, _ := setup.Root.(Keys); err != nil || keys.ID != "ID" {
			t.Errorf("profile %q: got %v, %v", profile, setup.Root, err)
		}
	}
	if _, err := try("", "AWS_ACCESS_KEY_ID=ID", "AWS_SECRET_ACCESS_KEY=SECRET"); err != nil {
		t.Errorf("keys in the environment: %v", err)
	}

	write("[default]\nregion = eu-west-1\n")
	setup, err := try("")
	if _, ok := setup.Root.(Instance); err != nil || !ok {
		t.Errorf("with no credentials in the home: got %v, %v", setup.Root, err)
	}
}

func TestSetSSORegionLeavesAnEmptySettingAlone(t *testing.T) {
	const config = "[sso-session corp]\nsso_region = eu-west-1\n[profile dev]\nsso_session = corp\nsso_region =\n"
	path := check.TempFile(t, "config", config)
	check.NoError(t, SetSSORegion(environ.Env{"AWS_CONFIG_FILE=" + path}, SSO{Session: "corp", Region: "us-east-2"}))
	check.File(t, path, strings.Replace(config, "eu-west-1", "us-east-2", 1))
}

// The default addresses can only be checked as text: no test may call them.
func TestLinkLocalAddresses(t *testing.T) {
	for variable, want := range map[string]string{
		"AWS_PAGER=": "http://169.254.169.254",
		"AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE=IPv6":                     "http://[fd00:ec2::254]",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/v2/credentials/task":     "http://169.254.170.2/v2/credentials/task",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=http://169.254.170.23/v1":     "http://169.254.170.23/v1",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=http://[fd00:ec2::23]/v1":     "http://[fd00:ec2::23]/v1",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=https://credentials.example/": "https://credentials.example/",
	} {
		setup, err := Resolve(Config{Env: environ.Env{variable, "HOME=" + t.TempDir(), "USERPROFILE=" + t.TempDir(), "BOTO_CONFIG=" + os.DevNull}}, nil)
		var got string
		switch root := setup.Root.(type) {
		case Instance:
			got = root.URL
		case Container:
			got = root.URL
		}
		if err != nil || got != want {
			t.Errorf("%s: got %q, %v", variable, got, err)
		}
	}
}

// Any pair of files gives a root, or one line of cause with a remedy.
func FuzzResolve(f *testing.F) {
	const keys = "aws_access_key_id = AKIDEXAMPLE\naws_secret_access_key = example\n"
	const role = "role_arn = arn:aws:iam::111122223333:role/admin\n"
	f.Add("[default]\n"+role+"source_profile = a b\n[profile \"a b\"]\n", "[a b]\n"+keys)
	f.Add("[default]\n"+role+"source_profile = default\n", "[default]\n"+keys)
	f.Add("[default]\nsso_session = s\nsso_account_id = 1\nsso_role_name = R\n[sso-session s]\nsso_region = eu-west-1\nsso_start_url = u\n", "")
	f.Add("[default]\ncredential_process = 'a b' c # it's\nservices = s\n[services s]\nsts =\n endpoint_url = http://h\n", "[\"\"]\n")
	f.Add("[default]\nlogin_session = x\nregion = \"eu-west-1\" ; y\n", "[profile default]\n"+keys)
	home := f.TempDir()
	if err := os.Mkdir(filepath.Join(home, ".aws"), 0o700); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, config, credentials string) {
		if err := errors.Join(
			os.WriteFile(filepath.Join(home, ".aws", "config"), []byte(config), 0o600),
			os.WriteFile(filepath.Join(home, ".aws", "credentials"), []byte(credentials), 0o600),
		); err != nil {
			t.Fatal(err)
		}
		for _, opts := range []Config{{}, {GoSDKChain: true}, {SSOSession: "s"}} {
			opts.Env = environ.Env{"HOME=" + home, "USERPROFILE=" + home}
			setup, err := Resolve(opts, nil)
			switch {
			case err == nil && (setup.Root == nil || setup.Reason == "" || len(setup.Roles) > MaxRoles):
				t.Fatalf("got %+v", setup)
			case err != nil && (token.Remedy(err) == "" || strings.Contains(err.Error()+token.Remedy(err), "\n")):
				t.Fatalf("got %q with the remedy %q", err, token.Remedy(err))
			}
		}
	})
}
