package tunnel

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// These messages were recorded from the first release, with the key, flags and
// files of releasedRequest. Never regenerate them: its tunnels may still be running.
const (
	releasedAddr  = "127.0.0.1:22023"
	releasedKey   = "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk"
	releasedQuery = "POST /kube-cloud-auth/tunnel HTTP/1.1\r\nHost: 127.0.0.1:22023\r\nContent-Length: 130\r\n" +
		"Tunnel-Signature: 6c6a294011e61ac796be5813d208ab108f3e191e0e4a88c982c2d30fe2919f98\r\n\r\n" +
		`{"op":"status","nonce":"EHHXJBIM45EXMK4YMVYYPS6M7J","settings":"8fd0e8b918c13620714d60f8dcd058a36f4a4209f6c507a08356b30570ea1b84"}`
	releasedReply = `{"protocol":1,"instance":"CXI7NNTRIZAFQ7JK3GBOSNURJI","settings":"8fd0e8b918c13620714d60f8dcd058a36f4a4209f6c507a08356b30570ea1b84",` +
		`"route":"a6059cbbf53ae3031a3d61ae89f52caf4df7d960b35c90c126d5f0bbbfc9c395","bastion":"dev@127.0.0.1:22022","target":"api.private.test:443",` +
		`"pid":289,"started":1798217123,"streams":0,"ready":true,"worked":true,"closing":false}`

	// The signatures of releasedReply, and of the query that it answered.
	releasedReplySignature = "7db497c6a99391d7e66dec65679b6da8e729adb6d75a1c9aa84c3eec463ff5f0"
	answeredQuerySignature = "322f58385c8042f84a312222f2d237a4ed2cf97acd8013e3d9989454f3a0d0a7"
)

func releasedRequest(t *testing.T, addr string) Request {
	if _, err := os.Stat(systemKnownHosts(nil)); err == nil {
		t.Skip("the recorded route has no system-wide known hosts")
	}
	home := t.TempDir()
	for name, text := range map[string]string{
		"cache/tunnels/key": releasedKey,
		"cache/tunnels/" + strings.ReplaceAll(addr, ":", "_") + ".tunnel": "",
		".ssh/id_ed25519":  "a key\n",
		".ssh/known_hosts": "* ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDtqJ7zOtqQtYqOo0CpvDXNlMhV3HeJDpjrASKGLWdop\n",
	} {
		path := filepath.Join(home, name)
		check.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return Request{
		Flags: Options{Bastion: "dev@127.0.0.1:22022", SSHConfig: "none", Server: "https://" + target, ProxyURL: "http://" + addr},
		Dir:   filepath.Join(home, "cache"), Env: homeEnv(home).With("TMPDIR="+home, "TMP="+home),
	}
}

func TestATunnelOfTheFirstReleaseIsSharedListedAndStopped(t *testing.T) {
	if got := signReply([]byte(releasedKey), answeredQuerySignature, []byte(releasedReply)); got != releasedReplySignature {
		t.Fatal("replies are signed in another way")
	}
	var stopped atomic.Bool
	released := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), `"op":"stop"`) && strings.Contains(string(body), `"instance":"CXI7NNTRIZAFQ7JK3GBOSNURJI"`) {
			stopped.Store(true)
		}
		w.Header().Set("Tunnel-Signature", signReply([]byte(releasedKey), r.Header.Get("Tunnel-Signature"), []byte(releasedReply)))
		_, _ = io.WriteString(w, releasedReply)
	}))
	defer released.Close()
	req := releasedRequest(t, released.Listener.Addr().String())

	check.NoError(t, Ensure(t.Context(), req))
	req.Flags.SSHConfig = "" // other flags, and the same route
	check.NoError(t, Ensure(t.Context(), req))

	listed := List(t.Context(), req.Dir, req.Env)
	if len(listed) != 1 || stopped.Load() {
		t.Fatalf("listed %+v, stopped = %v", listed, stopped.Load())
	}
	want := Info{
		Port: listed[0].Port, ProxyURL: released.URL, State: "connected", Server: "https://" + target,
		Bastion: "dev@127.0.0.1:22022", PID: 289, Started: time.Unix(1798217123, 0),
	}
	if listed[0] != want {
		t.Errorf("listed %+v", listed[0])
	}
	if infos, err := Stop(t.Context(), req.Dir, req.Env, want.Port); err != nil || len(infos) != 1 || !stopped.Load() {
		t.Errorf("stopped %+v, %v", infos, err)
	}
}

func TestAPluginOfTheFirstReleaseGetsTheReplyThatItExpects(t *testing.T) {
	c, err := newClient(t.Context(), releasedRequest(t, releasedAddr))
	check.NoError(t, err)
	r, err := resolveRoute(t.Context(), c.settings, c.Env)
	check.NoError(t, err)
	s := &server{spec: spec{Listen: releasedAddr, Target: target, Settings: c.digest, Dir: c.dir, Route: r}}
	request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(releasedQuery)))
	check.NoError(t, err)
	response := httptest.NewRecorder()
	s.ServeHTTP(response, request)

	var got, want map[string]json.RawMessage
	check.NoError(t, json.Unmarshal(response.Body.Bytes(), &got))
	check.NoError(t, json.Unmarshal([]byte(releasedReply), &want))
	for field, value := range want {
		mustMatch := field == "protocol" || field == "settings" || field == "target"
		if field != "route" && got[field] == nil || mustMatch && string(got[field]) != string(value) {
			t.Errorf("%s is %s, and was %s", field, got[field], value)
		}
	}
}
