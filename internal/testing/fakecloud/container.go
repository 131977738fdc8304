package fakecloud

import (
	"net/http"
	"time"
)

// A Container is the credentials endpoint of an ECS task or an EKS pod.
type Container struct {
	ARN                string // of its role's session
	URL                string
	AuthorizationToken string
}

// Env returns the variables that the container is started with.
func (t Container) Env() []string {
	return []string{
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + t.URL,
		"AWS_CONTAINER_AUTHORIZATION_TOKEN=" + t.AuthorizationToken,
	}
}

// AddContainer serves a role's credentials to whoever has a new authorization
// token. All containers share one URL, as with EKS Pod Identity.
func (c *Cloud) AddContainer(roleARN string) Container {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := Container{mustParseARN(roleARN).session("container"), c.URL + "/container-credentials", c.newSecret("container-")}
	c.aws.containers[t.AuthorizationToken] = t.ARN
	return t
}

func (c *Cloud) containerCredentials(r *request) reply {
	token := r.Header.Get("Authorization")
	session, known := c.aws.containers[token]
	if !known || c.revoked[token] {
		return jsonReply(http.StatusUnauthorized, object{"code": "AccessDenied", "message": "The authorization token is invalid."})
	}
	return c.hostCredentials(r, session)
}

// hostCredentials answers in the format that containers and instances share.
func (c *Cloud) hostCredentials(r *request, sessionARN string) reply {
	r.call.Caller = sessionARN
	k := c.issueSession(sessionARN, 6*time.Hour)
	return jsonReply(http.StatusOK, object{
		"Code":            "Success",
		"Type":            "AWS-HMAC",
		"AccountId":       mustParseARN(sessionARN).account,
		"AccessKeyId":     k.AccessKeyID,
		"SecretAccessKey": k.SecretAccessKey,
		"Token":           k.SessionToken,
		"Expiration":      k.Expiry,
	})
}
