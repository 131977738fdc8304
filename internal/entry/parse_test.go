package entry_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// parse reads "NAME=value... command args...".
func parse(line string) (cloud.Invocation, error) {
	words := strings.Fields(line)
	n := 0
	for strings.Contains(words[n], "=") {
		n++
	}
	e, err := entry.Read(&clientcmdapi.ExecConfig{Command: words[n], Args: words[n+1:]}, words[:n])
	return e.Invocation, err
}

var spellings = map[string]string{
	"aws --region R eks get-token --cluster-name N --output json --role A":             "eks --cluster-name N --region R --role-arn A",
	"/opt/aws eks get-token --output json --cluster-id N --reg=R --profile=":           "eks --cluster-name N --region R",
	"aws --no-cli-pager --debug --profile eks eks --color off get-token --cluster-n N": "eks --cluster-name N --profile eks --verbose",
	"kube-cloud-auth -v eks --cluster-name N --role-arn A --role-arn B --duration 900": "eks --cluster-name N --role-arn A --role-arn B --duration 15m0s --verbose",
	"kube-cloud-auth eks --cluster-name N --external-id=-x --cache none":               "eks --cluster-name N --external-id=-x --cache none",

	"aws-iam-authenticator token -i N -r A -e X -s S --region R --token-only":                                                          "eks --cluster-name N --region R --go-sdk-chain --role-arn A --external-id X --session-name S --token-only",
	"aws-iam-authenticator token -i N N --role= -l json":                                                                               "eks --cluster-name N --go-sdk-chain",
	"heptio-authenticator-aws -i N -v debug -l text token --cache -s S":                                                                "eks --cluster-name N --go-sdk-chain --cache-opaque --verbose",
	"DEFAULT_ROLE=A KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID=N KUBE_CLOUD_AUTH_CACHE=file kube-cloud-auth token --forward-session-name": "eks --cluster-name N --go-sdk-chain --role-arn A --forward-session-name --cache file",

	`C:\sdk\gke-gcloud-auth-plugin.exe`:                                                                     "gke --source gcloud",
	"gke-gcloud-auth-plugin --use_application_default_credentials -v 4":                                     "gke --source adc --verbose",
	"kube-cloud-auth gke get-token --impersonate_service_account=A,B --account U --project P --logtostderr": "gke --account U --project P --impersonate-service-account A,B",

	"KUBE_CLOUD_AUTH_TIMEOUT=5s KUBE_CLOUD_AUTH_BASTION=B KUBE_CLOUD_AUTH_SSH_ACCEPT_NEW=1 kube-cloud-auth gke --timeout 7s": "gke --timeout 7s --bastion B --ssh-accept-new",
	"KUBE_CLOUD_AUTH_REFRESH=true KUBE_CLOUD_AUTH_CACHE_DIR=D kube-cloud-auth token -i N --refresh=false":                    "eks --cluster-name N --go-sdk-chain --cache-dir D",
}

func TestEverySpellingMeansTheSame(t *testing.T) {
	for line, want := range spellings {
		inv, err := parse(line)
		if got := strings.Join(inv.Args(), " "); got != want || err != nil {
			t.Errorf("%s\n got %s, %v\nwant %s", line, got, err, want)
		}
	}
}

func TestTheCABundleIsKept(t *testing.T) {
	inv, err := parse("aws --ca-bundle F eks get-token --cluster-name N")
	if err != nil || !slices.Equal(inv.Args(), []string{"eks", "--cluster-name", "N", "--ca-bundle", "F"}) {
		t.Errorf("got %v, %v", inv.Args(), err)
	}
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	const aws = "aws eks get-token --cluster-name N "
	for line, named := range map[string]string{
		aws + "--query status.token":                 "--query",
		aws + "--output text":                        "--output text",
		aws + "--no-verify-ssl":                      "--no-verify-ssl",
		aws + "--cluster M":                          "--cluster",
		aws + "--role A --role B":                    "--role-arn",
		aws + "extra":                                "aws",
		"aws sts get-caller-identity":                "aws",
		"ssh jump aws eks get-token":                 "ssh",
		"kube-cloud-auth token -i N --cache none":    `"none"`,
		"aws-iam-authenticator token -c F":           "--config",
		"gke-gcloud-auth-plugin --use_edge_cloud":    "--use_edge_cloud",
		"gke-gcloud-auth-plugin --log_file=F":        "--log_file",
		"gke-gcloud-auth-plugin --logtostderr=false": "--logtostderr false",
		"kube-cloud-auth eks list-clusters":          "list-clusters",
	} {
		_, err := parse(line)
		if !errors.Is(err, errors.ErrUnsupported) || !errors.Is(err, token.ErrConfig) || !strings.Contains(err.Error(), named) || token.Remedy(err) == "" {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestMistakesNameTheirCause(t *testing.T) {
	for line, named := range map[string]string{
		"kube-cloud-auth eks":                                  "no cluster",
		"kube-cloud-auth token -r A":                           "no cluster",
		"kube-cloud-auth eks --cluster-name N --cluster-id M":  "--cluster-id",
		"kube-cloud-auth gke --cache disk":                     "--cache",
		"kube-cloud-auth gke --timeout 0":                      "--timeout",
		"kube-cloud-auth gke --impersonate-service-account A,": "empty item",
		"KUBE_CLOUD_AUTH_TIMEOUT=soon kube-cloud-auth gke":     "KUBE_CLOUD_AUTH_TIMEOUT",
	} {
		_, err := parse(line)
		if !errors.Is(err, token.ErrConfig) || errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), named) || token.Remedy(err) == "" {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestOtherRequests(t *testing.T) {
	for line, want := range map[string]error{
		"kube-cloud-auth":                  execentry.ErrOtherCommand,
		"kube-cloud-auth doctor eks":       execentry.ErrOtherCommand,
		"kube-cloud-auth --help eks":       execentry.ErrHelp,
		"kube-cloud-auth gke -h":           execentry.ErrHelp,
		"gke-gcloud-auth-plugin --version": execentry.ErrVersion,
	} {
		if _, err := parse(line); !errors.Is(err, want) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func FuzzArgsRoundTrip(f *testing.F) {
	for line, canonical := range spellings {
		f.Add(line[strings.IndexByte(line, ' ')+1:])
		f.Add(canonical)
	}
	f.Fuzz(func(t *testing.T, line string) {
		first, err := entry.Parse(execentry.Self, strings.Split(line, " "), nil)
		if err != nil {
			return
		}
		second, err := entry.Parse(execentry.Self, first.Args(), nil)
		if err != nil || !reflect.DeepEqual(second.Args(), first.Args()) {
			t.Errorf("%q became %q, %v", first.Args(), second.Args(), err)
		}
	})
}

func TestArgumentsWrittenIntoTheCommandAreNotQuoted(t *testing.T) {
	_, err := entry.Read(&clientcmdapi.ExecConfig{Command: "login --password SECRET"}, nil)
	if err == nil || !strings.Contains(err.Error(), "login") || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("got %v", err)
	}
}
