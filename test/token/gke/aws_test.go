package gke_test

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// federateFromAWS writes credentials for a token service that, as Google's does,
// replays the signed request to AWS. Its tokens are for the ARN that AWS names.
func federateFromAWS(u user) {
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arn, err := askAWS(u.Cloud, r)
		if err != nil {
			u.T.Errorf("AWS rejected the subject token: %v", err)
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, `{"access_token": %q, "expires_in": 1800}`, u.AddAccessToken(arn))
	}))
	u.T.Cleanup(sts.Close)
	u.writeADC(u.with([]byte(`{"type": "external_account"}`), object{
		"audience":           fakecloud.WorkloadAudience,
		"subject_token_type": "urn:ietf:params:aws:token-type:aws4_request",
		"token_url":          sts.URL,
		"credential_source": object{
			"environment_id":           "aws1",
			"imdsv2_session_token_url": u.URL + "/latest/api/token",
			"region_url":               u.URL + "/latest/meta-data/placement/availability-zone",
			"url":                      u.URL + "/latest/meta-data/iam/security-credentials",
		},
	}))
}

func askAWS(cloud *fakecloud.Cloud, exchange *http.Request) (arn string, err error) {
	var signed struct {
		URL, Method string
		Headers     []struct{ Key, Value string }
	}
	text, err := url.QueryUnescape(exchange.FormValue("subject_token"))
	if err := errors.Join(err, json.Unmarshal([]byte(text), &signed)); err != nil {
		return "", err
	}
	req, err := http.NewRequestWithContext(exchange.Context(), signed.Method, signed.URL, nil)
	if err != nil {
		return "", err
	}
	for _, header := range signed.Headers {
		req.Header.Set(header.Key, header.Value)
	}
	if req.Header.Get("X-Goog-Cloud-Target-Resource") != exchange.FormValue("audience") {
		return "", errors.New("it is not bound to the audience")
	}
	resp, err := cloud.Client().Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var identity struct {
		ARN string `xml:"GetCallerIdentityResult>Arn"`
	}
	if err := xml.NewDecoder(resp.Body).Decode(&identity); err != nil || identity.ARN == "" {
		return "", errors.New(resp.Status)
	}
	return identity.ARN, nil
}
