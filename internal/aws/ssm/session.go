// Package ssm forwards connections through an instance with AWS Systems Manager.
// It starts and ends the session, and AWS's session-manager-plugin carries the data.
package ssm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// DefaultDocument is AWS's document for forwarding to another host.
const DefaultDocument = "AWS-StartPortForwardingSessionToRemoteHost"

// A Target says what a session leads to.
type Target struct {
	Bastion  string // an instance's ID, or tag:KEY=VALUE
	Document string
	Address  string // host and port, as the instance sees them
}

// Tag returns the filter's name and value, if the bastion is named by a tag.
func (t Target) Tag() (filter, value string, ok bool) {
	filter, value, _ = strings.Cut(t.Bastion, "=")
	return filter, value, strings.HasPrefix(filter, "tag:")
}

// A Session has been started, and has no data channel yet. It holds secrets.
type Session struct {
	Target
	Network          awsconfig.Network
	Endpoint, Plugin string
	Keys             aws.Credentials
	Request          startRequest
	Response         startResponse
	Refusal          string // why the document was not given all parameters

	// The client's arguments, environment and directory, for signing in again.
	Args []string
	Env  environ.Env
	Dir  string
}

type startRequest struct {
	Target       string
	DocumentName string
	Parameters   map[string][]string `json:",omitempty"`
}

type startResponse struct {
	ID         string `json:"SessionId"`
	StreamURL  string `json:"StreamUrl"`
	TokenValue string
}

// Start calls StartSession with keys, which this binary gets again when it is run
// with args. Its errors are of kind [token.ErrTunnel], except that expired keys stay
// a [token.ErrLogin].
func Start(ctx context.Context, api *awsapi.Client, keys aws.Credentials, args []string, target Target) (s Session, err error) {
	s = Session{Target: target, Network: api.Network, Keys: keys, Args: args, Env: api.Env.ForChild()}
	s.Dir, _ = os.Getwd()
	s.Network.Region = awsapi.RegionalName(s.Network.Region)
	s.Network.CABundle = s.Env.Abs(s.Network.CABundle) // the tunnel runs in another directory
	if s.Plugin, err = findPlugin(ctx, s.Env); err != nil {
		return s, err
	}
	if s.Endpoint, err = endpoint(s.Network); err != nil {
		return s, err
	}
	instances, err := s.instances(ctx, api)
	for _, instance := range instances {
		// An instance that has just been replaced is listed as online for some minutes.
		if err = s.startOn(ctx, api, instance); awsapi.Code(err) != "TargetNotConnected" {
			break
		}
	}
	return s, s.explain(err)
}

// instances returns the IDs that the bastion may have: at least one, or an error.
func (s Session) instances(ctx context.Context, api *awsapi.Client) (ids []string, err error) {
	filter, value, isTag := s.Tag()
	if !isTag {
		return []string{s.Bastion}, nil
	}
	call := awsapi.Call{Action: "find an instance with " + s.Bastion, Denied: "allow this identity ssm:DescribeInstanceInformation"}
	type tagFilter struct {
		Key    string
		Values []string
	}
	ids, err = httpx.Pages("instances", func(page string) (online []string, next string, err error) {
		input := struct {
			Filters    []tagFilter // a tag cannot be combined with a filter on PingStatus
			MaxResults int
			NextToken  string `json:",omitempty"`
		}{[]tagFilter{{filter, []string{value}}}, 50, page}
		var output struct {
			InstanceInformationList []struct{ InstanceID, PingStatus string }
			NextToken               string
		}
		err = s.call(ctx, api, call, "DescribeInstanceInformation", input, &output)
		for _, instance := range output.InstanceInformationList {
			if instance.PingStatus == "Online" {
				online = append(online, instance.InstanceID)
			}
		}
		return online, output.NextToken, err
	})
	if err == nil && len(ids) == 0 {
		return nil, token.ErrTunnel.Errorf("no instance with %s is connected to Systems Manager in %s", s.Bastion, s.Network.Region).
			WithRemedy("check the tag, whose case matters, and that the instance is in this identity's account with its agent online; the search needs ssm:DescribeInstanceInformation")
	}
	return ids, err
}

func (s *Session) startOn(ctx context.Context, api *awsapi.Client, instance string) error {
	host, port, _ := net.SplitHostPort(s.Address)
	s.Request = startRequest{instance, s.Document, map[string][]string{"host": {host}, "portNumber": {port}}}
	call := awsapi.Call{
		Action:    "start a session on " + instance,
		Denied:    "allow this identity ssm:StartSession on the instance and on the document " + s.Document,
		SingleUse: true, // an abandoned attempt leaves a session open
	}
	for {
		err := s.call(ctx, api, call, "StartSession", s.Request, &s.Response)
		if r := s.Response; err == nil && (r.ID == "" || r.StreamURL == "" || r.TokenValue == "") {
			return fmt.Errorf("cannot %s: %w", call.Action, awsapi.ErrBadReply)
		}
		if s.Document == DefaultDocument || !dropUndefined(s.Request.Parameters, err) {
			return err
		}
		s.Refusal = oneline.Of(err.Error())
	}
}

// dropUndefined removes the parameters that err says a team's own document does not
// take, and reports whether there were any. A refused value has the same error code,
// but without that parameter the session would go to the document's default.
func dropUndefined(parameters map[string][]string, err error) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok || len(parameters) == 0 || !slices.Contains([]string{"InvalidParameters", "ValidationException"}, refusal.ErrorCode()) ||
		regexp.MustCompile(`(?i)\bvalue\b|match|pattern|allowed ?values`).MatchString(refusal.ErrorMessage()) {
		return false
	}
	for name := range parameters {
		if strings.Contains(refusal.ErrorMessage(), strconv.Quote(name)) {
			delete(parameters, name)
			return true
		}
	}
	clear(parameters)
	return true
}

func (s Session) explain(err error) error {
	if err == nil || errors.Is(err, token.ErrLogin) || errors.Is(err, context.Canceled) {
		return err
	}
	failed := token.ErrTunnel.Errorf("%w", err)
	switch awsapi.Code(err) {
	case "TargetNotConnected":
		return failed.WithRemedy("check that %s is running in %s, in this identity's account, and that Systems Manager lists its agent as online", s.Bastion, s.Network.Region)
	case "InvalidDocument", "InvalidParameters":
		return failed.WithRemedy("check --ssm-document: it must exist in %s, and either allow %s as its host and portNumber or take no parameters", s.Network.Region, s.Address)
	case "ValidationException", "InvalidTarget":
		return failed.WithRemedy("check that %s is an instance's ID or tag:KEY=VALUE, and any --ssm-document", s.Bastion)
	}
	return failed
}

// Terminate ends the session. If that fails, AWS ends it at its idle timeout.
func (s Session) Terminate() {
	_ = s.call(context.Background(), s.api(shutdownGrace), awsapi.Call{}, "TerminateSession", map[string]string{"SessionId": s.Response.ID}, &struct{}{})
}

func (s Session) api(timeout time.Duration) *awsapi.Client {
	return &awsapi.Client{Network: s.Network, Env: s.Env, Timeout: timeout, Logger: slog.New(slog.DiscardHandler)}
}

// call makes one call of the API, with its input and output in JSON. The SDK's own ssm
// client would add 0.7 MB to the binary.
func (s Session) call(ctx context.Context, api *awsapi.Client, call awsapi.Call, operation string, input, output any) error {
	body, _ := json.Marshal(input) // plain fields cannot fail
	call.Keys = s.Keys
	_, err := awsapi.Do(ctx, api, call, func(ctx context.Context, cfg aws.Config) (struct{}, error) {
		return struct{}{}, s.post(ctx, cfg, operation, body, output)
	})
	return err
}

// post fails with the error types of the SDK's clients.
func (s Session) post(ctx context.Context, cfg aws.Config, operation string, body []byte, output any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.Endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.1")
	req.Header.Set("X-Amz-Target", "AmazonSSM."+operation)
	digest := sha256.Sum256(body)
	if err := v4.NewSigner().SignHTTP(ctx, s.Keys, req, hex.EncodeToString(digest[:]), "ssm", s.Network.Region, time.Now()); err != nil {
		return err
	}
	resp, err := cfg.HTTPClient.Do(req)
	if err != nil {
		return &smithyhttp.RequestSendError{Err: err}
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return json.NewDecoder(resp.Body).Decode(output)
	}
	var failure struct {
		Type    string `json:"__type"` // [NAMESPACE#]CODE[:URL]
		Message string
	}
	_ = json.NewDecoder(resp.Body).Decode(&failure) // without a code, the status is reported
	code, _, _ := strings.Cut(cmp.Or(resp.Header.Get("X-Amzn-Errortype"), failure.Type), ":")
	return &smithyhttp.ResponseError{
		Response: &smithyhttp.Response{Response: resp},
		Err:      &smithy.GenericAPIError{Code: code[strings.IndexByte(code, '#')+1:], Message: failure.Message},
	}
}

// endpoint takes the partition's domain from STS's resolver. The two services
// name their hosts alike, FIPS and dual-stack ones included.
func endpoint(n awsconfig.Network) (string, error) {
	if n.Endpoints["ssm"] != "" {
		return n.Endpoints["ssm"], nil
	}
	host, err := awsapi.STSHost(n)
	if err != nil {
		return "", token.ErrConfig.Errorf("region %s has no such endpoint: %w", n.Region, err).WithRemedy("set AWS_ENDPOINT_URL_SSM")
	}
	return "https://ssm" + strings.TrimPrefix(host, "sts"), nil
}
