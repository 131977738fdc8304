package connect

import (
	"bytes"
	"cmp"
	"crypto/subtle"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// requirePassword keeps out the machine's other users, who share its loopback.
func requirePassword(password string, next http.Handler) http.Handler {
	want := []byte("Bearer " + password)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			writeStatus(w, http.StatusUnauthorized, "this proxy needs the token in its own kubeconfig")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// confine refuses a request that would get more than the connection has. client-go
// lets a request's own impersonation replace the configured one, and a gateway
// tells its clusters apart by the start of the path.
func confine(as rest.ImpersonationConfig, next http.Handler) http.Handler {
	impersonating := as.UserName != "" || as.UID != "" || len(as.Groups) > 0 || len(as.Extra) > 0
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case impersonating && hasImpersonation(r.Header):
			writeStatus(w, http.StatusForbidden, "this kubeconfig already impersonates a user, and allows no other")
		case !strings.HasPrefix(r.URL.Path, "/") || slices.Contains(strings.Split(r.URL.Path, "/"), ".."):
			writeStatus(w, http.StatusBadRequest, `the path must start with "/", and have no ".." in it`)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func hasImpersonation(header http.Header) bool {
	for name := range header {
		if strings.HasPrefix(name, "Impersonate-") {
			return true
		}
	}
	return false
}

// The API server's own limit for an object.
const maxBufferedBody = 3 << 20

// bufferBody lets the transport send req again with a new token after a 401.
func bufferBody(req *http.Request) {
	if req.ContentLength <= 0 || req.ContentLength > maxBufferedBody {
		return
	}
	body, _ := io.ReadAll(req.Body) // the transport refuses one that is cut short
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, _ = req.GetBody()
}

func reportFailure(w http.ResponseWriter, _ *http.Request, err error) {
	remedy := cmp.Or(token.Remedy(err), "check that the parent process can reach the cluster")
	writeStatus(w, http.StatusBadGateway, err.Error()+" (hint: "+remedy+")")
}

// writeStatus answers in the form whose message Kubernetes clients show.
func writeStatus(w http.ResponseWriter, code int32, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Message: message,
	})
}
