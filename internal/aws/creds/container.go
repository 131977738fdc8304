package creds

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type container struct {
	*Snapshot
	root awsconfig.Container
}

func (c container) authorization() (string, error) {
	if c.root.TokenFile.Path != "" {
		return readTokenFile(c.root.TokenFile)
	}
	return c.root.Token, nil
}

func (c container) key() (token.Key, error) {
	authorization, err := c.authorization()
	if err != nil {
		return token.Key{}, err
	}
	return c.keyFor(authorization), nil
}

func (c container) keyFor(authorization string) token.Key {
	return token.NewKey("aws/container", c.root.URL, authorization)
}

func (c container) get(ctx context.Context, _ fetchOptions) (Session, error) {
	authorization, err := c.authorization()
	if err != nil {
		return Session{}, err
	}
	if strings.ContainsAny(authorization, "\r\n") {
		return Session{}, token.ErrConfig.Errorf("the container's authorization token has more than one line").
			WithRemedy("check AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE and AWS_CONTAINER_AUTHORIZATION_TOKEN")
	}
	call := awsapi.Call{
		Action:      "get credentials from " + c.root.String(),
		Denied:      "check that the task has a role, or the pod's service account a Pod Identity association, and that the authorization token is current",
		Unreachable: "check that the ECS or EKS Pod Identity agent is running, then try again",
		Secrets:     []string{authorization},
	}
	keys, err := awsapi.Do(ctx, c.API, call, func(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
		return c.fetch(ctx, cfg.HTTPClient, authorization)
	})
	if err != nil {
		return Session{}, err
	}
	return checkExpiry(Session{Keys: keys, Key: c.keyFor(authorization), Subject: c.root.String()}, "check the agent that serves them")
}

// fetch avoids the SDK's endpointcreds, which panics on a reply of "null"
// and hides the HTTP response behind its errors.
func (c container) fetch(ctx context.Context, client aws.HTTPClient, authorization string) (aws.Credentials, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.root.URL, nil)
	if err != nil {
		return aws.Credentials{}, err
	}
	if authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	if req.URL.Scheme == "http" {
		client = directClient(0)
	}
	resp, err := client.Do(req)
	if err != nil {
		return aws.Credentials{}, &smithyhttp.RequestSendError{Err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return aws.Credentials{}, err
	}
	if resp.StatusCode != http.StatusOK {
		return aws.Credentials{}, &smithyhttp.ResponseError{Response: &smithyhttp.Response{Response: resp}, Err: parseContainerError(resp.StatusCode, body)}
	}
	return parseContainerReply(body)
}

// parseContainerError reads the ECS agent's JSON, or the Pod Identity agent's one line of text.
func parseContainerError(status int, body []byte) error {
	reason := &smithy.GenericAPIError{}
	if json.Unmarshal(body, reason) != nil && !bytes.ContainsAny(body, "<{") {
		reason.Message = string(body)
	}
	reason.Code = cmp.Or(reason.Code, fmt.Sprintf("HTTP %d", status))
	return reason
}

func parseContainerReply(body []byte) (aws.Credentials, error) {
	var reply struct{ AccessKeyID, SecretAccessKey, Token, Expiration string }
	if json.Unmarshal(body, &reply) != nil {
		return aws.Credentials{}, awsapi.ErrBadReply
	}
	expiry, _ := awsconfig.ParseTime(reply.Expiration)
	return checkTemporary(newKeys(reply.AccessKeyID, reply.SecretAccessKey, reply.Token, expiry))
}
