package setup

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

func TestConvertChangesOnlyWhatItMust(t *testing.T) {
	e := editorOf(t, fixture(t, "peers.yaml"))
	report := convert(t, e)
	if len(report.Changed) != 4 || len(report.Skipped) != 1 || !strings.Contains(report.Skipped[0].Reason, "team-login") {
		t.Errorf("got %+v", report)
	}
	check.File(t, e.Path, fixture(t, "converted.yaml"))
	check.File(t, report.Files[0].Backup, fixture(t, "peers.yaml"))

	if again := convert(t, e); len(again.Changed)+len(again.Files) != 0 {
		t.Errorf("a second run changed %+v", again)
	}
}

// The files under format1 are never to be written again.
func TestRecordsOfFormat1StillRevert(t *testing.T) {
	e := editorOf(t, fixture(t, "format1/converted.yaml"))
	revert(t, e)
	check.File(t, e.Path, fixture(t, "format1/original.yaml"))
}

func TestReportsHoldNoSecret(t *testing.T) {
	e := editorOf(t, fixture(t, "peers.yaml"))
	shown, err := json.Marshal([]Conversion{convert(t, e), revert(t, e)})
	check.NoError(t, err)
	if strings.Contains(string(shown), "planted") || !strings.Contains(string(shown), "get-token") {
		t.Errorf("got %s", shown)
	}
}

func TestAReportHoldsValuesAsJSONNotAsStringsOfIt(t *testing.T) {
	report := convert(t, editorOf(t, userFile(execUser("gke-gcloud-auth-plugin", `"--account=\e\U0001F600"`))))
	got, err := json.Marshal(report.Changed[0].Diff)
	const want = `[{"field":"exec.command","before":"gke-gcloud-auth-plugin","after":"kube-cloud-auth"},` +
		`{"field":"exec.args","before":["--account=\u001b😀"],"after":["gke","--source","gcloud","--account","\u001b😀"]},` +
		`{"field":"exec.installHint","after":"` + execentry.InstallHint + `"}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestADryRunTouchesNothing(t *testing.T) {
	e := editorOf(t, fixture(t, "peers.yaml"))
	e.DryRun = true
	if report := convert(t, e); len(report.Changed) != 4 || len(report.Files) != 1 {
		t.Errorf("got %+v", report)
	}
	add(t, e, newEntry("new"))
	check.File(t, e.Path, fixture(t, "peers.yaml"))
	if entries, _ := os.ReadDir(strings.TrimSuffix(e.Path, "config")); len(entries) != 1 {
		t.Errorf("the directory holds %v", entries)
	}
}

func userFile(user string) string { return "users:\n- name: u\n  user: " + user + "\n" }

func execUser(command, args string) string {
	return "{exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: " + command + ", args: [" + args + "]}}"
}

func gcpUser(config string) string { return "{auth-provider: {name: gcp, config: {" + config + "}}}" }

const gcloudToken = "cmd-path: gcloud, token-key: '{.credential.access_token}', cmd-args: config config-helper --format=json"

func TestConvertKeepsTheIdentity(t *testing.T) {
	for user, want := range map[string]string{
		execUser("aws", "--profile, dev, eks, get-token, --cluster-id, c1"):               "eks --cluster-name c1 --profile dev",
		execUser("aws", "eks, get-token, --cluster-name, c, --ca-bundle, /ca.pem"):        "eks --cluster-name c --ca-bundle /ca.pem",
		execUser("aws-iam-authenticator", "token, -i, c, -r, role, -s, me, --cache"):      "eks --cluster-name c --go-sdk-chain --role-arn role --session-name me --cache-opaque",
		execUser(`'C:\bin\gke-gcloud-auth-plugin.exe'`, ""):                               "gke --source gcloud",
		execUser("gke-gcloud-auth-plugin", "--use_application_default_credentials"):       "gke --source adc",
		execUser("gke-gcloud-auth-plugin", "--impersonate_service_account=s@example.com"): "gke --source gcloud --impersonate-service-account s@example.com",
		"{auth-provider: {name: gcp}}":                                                    "gke --source adc",
		gcpUser(gcloudToken + " --account=dev@example.com"):                               "gke --source gcloud --account dev@example.com",
	} {
		e := editorOf(t, userFile(user))
		report := convert(t, e)
		if exec := orZero(load(t, e).AuthInfos["u"].Exec); exec.Command != self || strings.Join(exec.Args, " ") != want {
			t.Errorf("%s gave %q (%+v), want %q", user, exec.Args, report.Skipped, want)
		}
	}
}

func TestConvertLeavesWhatItDoesNotUnderstand(t *testing.T) {
	const awsExec = "{apiVersion: client.authentication.k8s.io/v1beta1, command: aws, args: [eks, get-token, --cluster-name, c]}"
	for text, reason := range map[string]string{
		userFile(execUser("sh", "-c, aws eks get-token | cat")):                                            `"sh" is not a plugin`,
		userFile(execUser("aws", "eks, get-token, --cluster-name, c, --query, x")):                         "--query",
		userFile(execUser("aws-iam-authenticator", "token, -i, c")):                                        "DEFAULT_ROLE",
		userFile(execUser("gke-gcloud-auth-plugin", "--use_edge_cloud")):                                   "use_edge_cloud",
		userFile(execUser("gke-gcloud-auth-plugin", "--use_application_default_credentials, --account=a")): "ignores the account",
		userFile(strings.Replace("{exec: "+awsExec+"}", "v1beta1", "v9", 1)):                               "apiVersion",
		userFile(strings.Replace("{exec: "+awsExec+"}", "]", "], interactiveMode: Maybe", 1)):              "invalid interactiveMode",
		"x: &u {auth-provider: {name: gcp}}\n" + userFile("*u"):                                            "anchor",
		userFile("{auth-provider: {name: oidc}}"):                                                          `"oidc"`,
		userFile("{auth-provider: {name: gcp}, exec: " + awsExec + "}"):                                    "both",
		userFile(gcpUser("scopes: x")):                                                                     `"scopes"`,
		userFile(gcpUser("cmd-path: /bin/helper")):                                                         "gcloud's access token",
		userFile(gcpUser(gcloudToken + " --configuration=work")):                                           "no counterpart",
		"x: &e " + awsExec + "\n" + userFile("{exec: *e}"):                                                 "anchor",
		userFile("{exec: &e "+awsExec+"}") + "x: *e\n":                                                     "anchor",
		"x: &u {exec: " + awsExec + "}\n" + userFile("*u"):                                                 "anchor",
		"x: &u {exec: " + awsExec + "}\n" + userFile("{<<: *u}"):                                           "anchor",
	} {
		e := editorOf(t, text)
		e.Env = environ.Env{"DEFAULT_ROLE=arn:aws:iam::111122223333:role/shell"}
		if report := convert(t, e); len(report.Skipped) != 1 || !strings.Contains(report.Skipped[0].Reason, reason) {
			t.Errorf("%s gave %+v, want a reason with %q", text, report, reason)
		}
		check.File(t, e.Path, text)
	}
}

func TestConvertRepairsWhatClientGoRefuses(t *testing.T) {
	for _, tt := range []struct{ command, version, more, wantVersion, wantMode string }{
		{"aws", execcred.V1, "", execcred.V1, "IfAvailable"},
		{"aws", execcred.V1, ", interactiveMode: never", execcred.V1, "Never"},
		{self, execcred.V1, "", execcred.V1, "IfAvailable"},
		{self, execcred.V1alpha1, "", execcred.V1beta1, "IfAvailable"},
	} {
		text := userFile("{exec: {apiVersion: " + tt.version + ", command: " + tt.command + ", args: [eks, get-token, --cluster-name, c]" + tt.more + "}}")
		e := editorOf(t, text)
		convert(t, e)
		exec := load(t, e).AuthInfos["u"].Exec
		if exec.Command != self || exec.APIVersion != tt.wantVersion || string(exec.InteractiveMode) != tt.wantMode ||
			(tt.command == self && exec.Args[1] != "get-token") {
			t.Errorf("%s gave %+v", text, exec)
		}
		if again := convert(t, e); len(again.Changed)+len(again.Skipped) != 0 {
			t.Errorf("%s: a second run gave %+v", text, again)
		}
		revert(t, e)
		check.File(t, e.Path, text)
	}
}

func TestConvertSkipsAValidEntryOfOurs(t *testing.T) {
	e := editorOf(t, "x: &u "+execUser("/opt/"+self, "gke")+"\n"+userFile("*u"))
	if report := convert(t, e); len(report.Changed)+len(report.Skipped)+len(report.Files) != 0 {
		t.Errorf("got %+v", report)
	}
}

func TestASharedEnvDoesNotStopAConversion(t *testing.T) {
	text := "x: &env [{name: AWS_PROFILE, value: dev}]\n" +
		userFile(strings.Replace(execUser("aws", "eks, get-token, --cluster-name, c"), "]}}", "], env: *env}}", 1))
	e := editorOf(t, text)
	convert(t, e)
	if exec := load(t, e).AuthInfos["u"].Exec; exec.Command != self || len(exec.Env) != 1 {
		t.Errorf("got %+v", exec)
	}
}

func TestConvertOnlyTheNamedUsers(t *testing.T) {
	e := editorOf(t, fixture(t, "peers.yaml"))
	report, err := Convert(t.Context(), e, convertOptions("gke"))
	if err != nil || len(report.Changed) != 1 || report.Changed[0].User != "gke" {
		t.Errorf("got %+v, %v", report, err)
	}
	_, err = Convert(t.Context(), e, convertOptions("nobody"))
	check.Error(t, err, `no user "nobody"`)
}

func TestEachFileOfAListIsConvertedInPlace(t *testing.T) {
	texts := []string{userFile(gcpUser("")), "# nothing here\n", userFile(execUser("gke-gcloud-auth-plugin", ""))}
	var paths []string
	for _, text := range texts {
		paths = append(paths, editorOf(t, text).Path)
	}
	e := kubeconfig.Editor{Env: listOf(paths...)}
	if report := convert(t, e); len(report.Changed) != 2 || len(report.Files) != 2 {
		t.Errorf("got %+v", report)
	}
	revert(t, e)
	for i, path := range paths {
		check.File(t, path, texts[i])
	}
}

func TestRevertKeepsLaterEdits(t *testing.T) {
	edits := strings.NewReplacer("value: dev", "value: prod", "as: auditor", "as: root # for now", "# The end.", "- name: later\n")
	e := editorOf(t, fixture(t, "peers.yaml"))
	convert(t, e)
	check.WriteFile(t, e.Path, edits.Replace(check.ReadFile(t, e.Path)))
	revert(t, e)
	check.File(t, e.Path, edits.Replace(fixture(t, "peers.yaml")))
}

func TestRevertWorksAfterClientGoRewritesTheFile(t *testing.T) {
	rewrite := func(e kubeconfig.Editor) {
		config, err := clientcmd.LoadFromFile(e.Path)
		check.NoError(t, err)
		check.NoError(t, clientcmd.WriteToFile(*config, e.Path))
	}
	for name, save := range savedAs {
		original := save(t, fixture(t, "peers.yaml"))
		e, untouched := editorOf(t, original), editorOf(t, original)
		convert(t, e)
		rewrite(e)
		if report := revert(t, e); len(report.Changed) != 4 {
			t.Errorf("%s: got %+v", name, report)
		}
		rewrite(e)
		rewrite(untouched)
		check.File(t, e.Path, check.ReadFile(t, untouched.Path))
	}
}

func TestRevertLeavesWhatItWouldDamage(t *testing.T) {
	for _, tt := range []struct{ old, new, reason string }{
		{"- eu-west-1\n", "- us-east-1\n", "edited after the conversion"},
		{"version: 1", "version: 2", "needs a newer"},
		{`"      command: aws"`, `"      token: aws"`, "damaged"},
		{"original:", "lost:", "damaged"},
	} {
		e := editorOf(t, strings.Replace(fixture(t, "converted.yaml"), tt.old, tt.new, 1))
		before := load(t, e).AuthInfos["aws-cli"]
		report := revert(t, e)
		if len(report.Changed) != 3 || len(report.Skipped) != 1 || !strings.Contains(report.Skipped[0].Reason, tt.reason) {
			t.Errorf("with %q: got %+v", tt.new, report.Skipped)
		}
		if after := load(t, e).AuthInfos["aws-cli"]; !reflect.DeepEqual(before, after) {
			t.Errorf("with %q: the user became %+v", tt.new, after)
		}
	}
}

func TestAnEntryThatWasChangedBackByHandConvertsAgain(t *testing.T) {
	e := editorOf(t, userFile(execUser("gke-gcloud-auth-plugin", "")))
	convert(t, e)
	check.WriteFile(t, e.Path, strings.NewReplacer(`"command": "kube-cloud-auth"`, "command: gke-gcloud-auth-plugin", `"gke", "--source", "gcloud"`, "--account=a").Replace(check.ReadFile(t, e.Path)))
	convert(t, e)
	revert(t, e)
	if user := load(t, e).AuthInfos["u"]; !reflect.DeepEqual(user.Exec.Args, []string{"--account=a"}) || len(user.Extensions) != 0 {
		t.Errorf("got %s", check.ReadFile(t, e.Path))
	}
}
