package inspect

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"k8s.io/client-go/util/cert"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	eksPrefix    = "k8s-aws-v1."
	signature    = "5eca5eca5eca5eca5eca5eca5eca5eca5eca5eca5eca5eca5eca5eca5eca5eca"
	sessionToken = "SessionSecretSessionSecretSessionSecretSession"
	secretKey    = "SecretKey/SecretKey/SecretKeySecretKey00"

	goodURL = "https://sts.eu-west-1.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15" +
		"&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=ASIAEXAMPLEEXAMPLE00%2F20300101%2Feu-west-1%2Fsts%2Faws4_request" +
		"&X-Amz-Date=20300101T120000Z&X-Amz-Expires=60&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id" +
		"&X-Amz-Security-Token=" + sessionToken + "&X-Amz-Signature=" + signature
)

var now = time.Date(2030, 1, 1, 12, 5, 0, 0, time.UTC)

func encode(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }

// eksToken is a good token with the given pairs of replacements in its URL.
func eksToken(edits ...string) string {
	return eksPrefix + encode(strings.NewReplacer(edits...).Replace(goodURL))
}

func jwt(claims string) string {
	return encode(`{"alg":"RS256"}`) + "." + encode(claims) + "." + signature
}

func execCredential(version, value, expires string) string {
	return fmt.Sprintf(`{"kind":"ExecCredential","apiVersion":%q,"status":{"token":%q,"expirationTimestamp":%q}}`,
		"client.authentication.k8s.io/"+version, value, expires)
}

// explain also checks that neither form of the report holds a secret.
func explain(t *testing.T, input string) (*Report, string) {
	t.Helper()
	report, err := Explain([]byte(input), now)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(report)
	if err != nil {
		t.Fatal(err)
	}
	for _, secret := range []string{signature[:12], "SessionSecret", "SecretKey"} {
		if both := report.String() + string(encoded); strings.Contains(both, secret) {
			t.Errorf("%q is in:\n%s", secret, both)
		}
	}
	return report, report.String()
}

func rules(r *Report) string {
	var broken []string
	for _, problem := range r.Problems {
		broken = append(broken, problem.Rule)
	}
	return strings.Join(broken, " ")
}

func TestGoodEKSToken(t *testing.T) {
	report, text := explain(t, eksToken())
	for _, want := range []string{
		"Region:         eu-west-1\n",
		"Access key ID:  ASIAEXAMPLEEXAMPLE00\n",
		"Signed:         2030-01-01T12:00:00Z (5m0s ago)\n",
		"Expires:        2030-01-01T12:15:00Z (10m0s left)\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	if len(report.Problems) > 0 {
		t.Error(report.Problems)
	}
}

func TestJSONFormatIsStable(t *testing.T) {
	report, _ := explain(t, execCredential("v1", eksToken("=60", "=901"), "2030-01-01T12:14:00Z"))
	report.Notes, report.Problems[0].Detail = []string{"N"}, "D"
	got, _ := json.Marshal(report)
	const want = `{"kind":"eks","bytes":585,"expires":"2030-01-01T12:15:00Z","secondsLeft":600,` +
		`"eks":{"region":"eu-west-1","host":"sts.eu-west-1.amazonaws.com","accessKeyId":"ASIAEXAMPLEEXAMPLE00","hasSessionToken":true,"signed":"2030-01-01T12:00:00Z"},` +
		`"execCredential":{"apiVersion":"client.authentication.k8s.io/v1","expires":"2030-01-01T12:14:00Z"},` +
		`"problems":[{"rule":"expires-parameter","detail":"D"}],"notes":["N"]}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEachBrokenRuleIsNamed(t *testing.T) {
	for _, tt := range []struct{ name, input, want string }{
		{"too large", eksToken(sessionToken, strings.Repeat(sessionToken, 70)), "size"},
		{"another version", strings.Replace(eksToken(), "v1", "v2", 1), "prefix"},
		{"padded", eksToken() + "==", "encoding"},
		{"damaged", eksToken() + "!", "encoding"},
		{"cut short", eksToken()[:len(eksPrefix)+420], "signature"},
		{"no URL", eksToken("https://", "://"), "url"},
		{"http", eksToken("https:", "http:"), "scheme"},
		{"VPC endpoint", eksToken("sts.eu-west-1.", "vpce-1.sts.eu-west-1.vpce."), "host"},
		{"port", eksToken(".com/", ".com:443/"), "host"},
		{"path", eksToken("/?", "/x?"), "path"},
		{"bad escape", eksToken("2011-06-15", "%zz"), "query"},
		{"extra parameter", eksToken("Version=", "X-Amz-User-Agent="), "unknown-parameter"},
		{"secret as a parameter", eksToken("Token=", "Token=x&"), "unknown-parameter"},
		{"repeat in another case", eksToken("&Version", "&version=1&Version"), "repeated-parameter"},
		{"another action", eksToken("GetCallerIdentity", "AssumeRole"), "action"},
		{"no lifetime", eksToken("&X-Amz-Expires=60", ""), "expires-parameter"},
		{"cluster not signed", eksToken("%3Bx-k8s-aws-id", ""), "cluster-header"},
		{"more signed", eksToken("=host", "=amz-sdk-request%3Bhost"), "extra-header"},
		{"no date", eksToken("T120000Z", ""), "date"},
		{"year 0", eksToken("20300101T", "00000101T"), "date"},
		{"expiry that JSON cannot hold", eksToken("20300101T120000Z", "99991231T235959Z"), "not-yet-valid"},
		{"last second", eksToken("T120000Z", "T115000Z"), ""},
		{"expired", eksToken("T120000Z", "T114959Z"), "expired"},
		{"from the future", eksToken("T120000Z", "T122500Z"), "not-yet-valid"},
		{"keys swapped", eksToken("ASIAEXAMPLEEXAMPLE00", secretKey), "credential"},
		{"several", eksToken("https:", "http:", "=60", "=-1", "T12", "T10"), "scheme expires-parameter expired"},

		{"Google", "ya29." + sessionToken, ""},
		{"Google twice", strings.Repeat("ya29."+sessionToken+"\n", 2), "encoding"},
		{"expired JWT", jwt(`{"exp":1000}`), "expired"},
		{"early JWT", jwt(`{"nbf":4000000000,"exp":1e300}`), "not-yet-valid"},
		{"unsigned JWT", strings.TrimSuffix(jwt(`{}`), signature), "signature"},

		{"opaque answer", execCredential("v1beta1", sessionToken, ""), ""},
		{"old protocol", execCredential("v1alpha1", eksToken(), ""), "api-version"},
		{"secret as the protocol", execCredential(secretKey, eksToken(), ""), "api-version"},
		{"newline in the answer", execCredential("v1", eksToken()+"\n", ""), "encoding"},
		{"kept too long", execCredential("v1", eksToken(), "2030-01-01T13:00:00Z"), "expiration-timestamp"},
		{"bad timestamp", execCredential("v1", eksToken(), "soon"), "expiration-timestamp"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			report, text := explain(t, tt.input)
			if got := rules(report); got != tt.want {
				t.Errorf("broken rules: %q, want %q\n%s", got, tt.want, text)
			}
		})
	}
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestInputAsPeopleSaveItReadsTheSame(t *testing.T) {
	bare, answer := eksToken(), execCredential("v1", eksToken(), "2030-01-01T12:14:00Z")
	for clean, variants := range map[string][]string{
		bare: {
			bare + "\n", "  " + bare + " \r\n\r\n", "\uFEFF" + bare, `"` + bare + "\"\n",
			"Bearer " + bare, "authorization: bearer  " + bare, "    token: '" + bare + "'",
			bare[:80] + "\r\n  " + bare[80:], inUTF16(bare+"\r\n", binary.LittleEndian),
		},
		answer: {"\uFEFF" + answer + "\r\n", inUTF16(answer, binary.BigEndian)},
	} {
		_, want := explain(t, clean)
		for i, variant := range variants {
			if _, got := explain(t, variant); got != want {
				t.Errorf("variant %d:\n%s\nwant:\n%s", i, got, want)
			}
		}
	}
}

func TestJWTShowsOnlyIdentityClaims(t *testing.T) {
	for _, aud := range []string{`"sts"`, `["sts"]`} {
		report, text := explain(t, jwt(`{"iss":"https://accounts.google.com","sub":"ci\u001b[2J","aud":`+aud+
			`,"exp":1893499560,"private":"`+sessionToken+`"}`))
		if !slices.Equal(report.JWT.Audience, []string{"sts"}) || *report.SecondsLeft != 60 ||
			!strings.Contains(text, "Google ID token") || strings.Contains(text, "\x1b") {
			t.Errorf("audience %s:\n%q", aud, text)
		}
	}
}

func TestClientCertificateIsDescribedWithoutItsKey(t *testing.T) {
	chain, _, err := cert.GenerateSelfSignedCertKey("dev", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	report, text := explain(t, fmt.Sprintf(`{"kind":"ExecCredential","apiVersion":%q,"status":{"clientCertificateData":%q,"clientKeyData":%q}}`,
		"client.authentication.k8s.io/"+"v1", chain, secretKey))
	if report.Kind != "certificate" || report.Expires.IsZero() || !strings.Contains(text, "CN=dev") {
		t.Error(text)
	}
}

func TestOtherInputIsRefusedUnquoted(t *testing.T) {
	for _, input := range []string{
		"", " \n", secretKey, "a.b.c", "\x00" + secretKey, `{"token": ` + secretKey, `["` + secretKey + `"]`,
		`{"private_key":"` + secretKey + `"}`, `{"kind":"ExecCredential"}`, `{"kind":"ExecCredential","status":"` + secretKey + `"}`,
	} {
		_, err := Explain([]byte(input), now)
		if !errors.Is(err, token.ErrConfig) || token.Remedy(err) == "" || strings.Contains(err.Error(), "SecretKey") {
			t.Errorf("%q: %v", input, err)
		}
	}
}

func TestReadIsBounded(t *testing.T) {
	if _, err := Read(t.Context(), "-", bytes.NewReader(make([]byte, maxInput+1))); !errors.Is(err, token.ErrConfig) {
		t.Errorf("too much input: %v", err)
	}
	silent, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Read(ctx, "-", silent); !errors.Is(err, token.ErrUnreachable) {
		t.Errorf("input that never ends: %v", err)
	}
}

func TestTokenGivenAsAFileNameIsNotRepeated(t *testing.T) {
	for _, value := range []string{eksToken(), "Bearer ya29." + sessionToken, jwt(`{}`)} {
		if _, err := Read(t.Context(), value, nil); !errors.Is(err, token.ErrConfig) || strings.Contains(err.Error(), value) {
			t.Error(err)
		}
	}
}

func FuzzExplain(f *testing.F) {
	for _, seed := range []string{
		goodURL, eksToken(), "Bearer ya29.x", jwt(`{"aud":["a"],"exp":1}`),
		execCredential("v1", eksToken(), "2030-01-01T12:14:00+01:00"), inUTF16(eksToken(), binary.LittleEndian),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		// Encoding the input takes the fuzzer past base64, to the rules.
		for _, data := range []string{input, eksPrefix + encode(input), jwt(input)} {
			report, err := Explain([]byte(data), now)
			if err != nil {
				if !errors.Is(err, token.ErrConfig) {
					t.Fatal(err)
				}
				continue
			}
			if _, err := json.Marshal(report); err != nil || strings.Contains(report.String(), "\x1b") {
				t.Fatalf("%v: %q", err, report)
			}
		}
	})
}
