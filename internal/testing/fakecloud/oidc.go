package fakecloud

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"time"
)

// An oidcToken is the claims of a token that a CI system has issued.
type oidcToken struct {
	subject, audience string
	expiry            time.Time
}

// AddOIDCToken issues a CI job's OIDC token, which lasts 5 minutes. See
// [Role.OIDCSubjects].
func (c *Cloud) AddOIDCToken(subject, audience string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.issueOIDCToken(subject, audience)
}

func (c *Cloud) issueOIDCToken(subject, audience string) string {
	t := oidcToken{subject, audience, c.Now().Add(5 * time.Minute)}
	encode := func(part object) string { return base64.RawURLEncoding.EncodeToString(marshal(part)) + "." }
	value := encode(object{"alg": "RS256", "typ": "JWT"}) +
		encode(object{"iss": "https://ci.example.com", "sub": subject, "aud": audience, "exp": t.expiry.Unix()}) +
		c.newSecret("signature-")
	c.oidcTokens[value] = t
	return value
}

// validOIDCToken returns the claims of a token that has not expired or been revoked.
func (c *Cloud) validOIDCToken(value string) (oidcToken, bool) {
	t, known := c.oidcTokens[value]
	return t, known && !c.revoked[value] && c.Now().Before(t.expiry)
}

// A GitHubJob is a GitHub Actions job that has the permission id-token: write.
type GitHubJob struct {
	Subject      string
	RequestURL   string
	RequestToken string // [Cloud.Revoke] it to end the job
}

// AddGitHubJob starts a job whose OIDC tokens have the given subject, such as
// repo:acme/app:ref:refs/heads/main.
func (c *Cloud) AddGitHubJob(subject string) GitHubJob {
	c.mu.Lock()
	defer c.mu.Unlock()
	job := GitHubJob{subject, c.URL + "/idtoken/" + rand.Text() + "?api-version=2.0", c.newSecret("job-")}
	c.githubJobs[job.RequestToken] = job
	return job
}

// Env returns the variables that the runner sets for the job.
func (j GitHubJob) Env() []string {
	return []string{"ACTIONS_ID_TOKEN_REQUEST_URL=" + j.RequestURL, "ACTIONS_ID_TOKEN_REQUEST_TOKEN=" + j.RequestToken}
}

func (c *Cloud) githubIDToken(r *request) reply {
	bearer := bearerToken(r.Request)
	job, known := c.githubJobs[bearer]
	switch {
	case !known || c.revoked[bearer]:
		return jsonReply(http.StatusUnauthorized, object{"message": "Unauthorized"})
	case r.form.Get("api-version") != "2.0":
		return jsonReply(http.StatusBadRequest, object{"message": "No api-version was supplied"})
	}
	r.call.Caller, r.call.Target = job.Subject, cmp.Or(r.form.Get("audience"), "https://github.com/acme")
	return jsonReply(http.StatusOK, object{"value": c.issueOIDCToken(job.Subject, r.call.Target)})
}
