package fakecloud

import (
	"net/http"
	"net/url"
	"strings"
	"time"
)

// An Op is an operation of the cloud: its service, a colon, and its name.
type Op string

// Any stands for every operation.
const Any Op = ""

// The operations of AWS.
const (
	GetCallerIdentity         Op = "sts:GetCallerIdentity"
	AssumeRole                Op = "sts:AssumeRole"
	AssumeRoleWithWebIdentity Op = "sts:AssumeRoleWithWebIdentity"
	SigninCreateToken         Op = "signin:CreateOAuth2Token"
	ContainerCredentials      Op = "ecs:GetCredentials"
	IMDSToken                 Op = "imds:PutToken"
	IMDSCredentials           Op = "imds:GetCredentials"
	IMDSMetadata              Op = "imds:GetMetadata" // the role's name, and the region
	EKSDescribeCluster        Op = "eks:DescribeCluster"
	EKSListClusters           Op = "eks:ListClusters"
)

// The operations of IAM Identity Center.
const (
	SSOGetRoleCredentials       Op = "sso:GetRoleCredentials"
	SSOCreateToken              Op = "oidc:CreateToken"
	SSORegisterClient           Op = "oidc:RegisterClient"
	SSOAuthorize                Op = "oidc:Authorize" // a browser's request
	SSOStartDeviceAuthorization Op = "oidc:StartDeviceAuthorization"
	SSOVerifyDevice             Op = "sso:VerifyDevice" // a browser's request
	SSOListAccounts             Op = "sso:ListAccounts"
	SSOListAccountRoles         Op = "sso:ListAccountRoles"
	SSOLogout                   Op = "sso:Logout"
)

// GitHubIDToken is a job's request for an OIDC token.
const GitHubIDToken Op = "github:GetIDToken"

// The operations of Google Cloud.
const (
	GoogleToken         Op = "oauth2:Token" // for a key or a refresh token
	GoogleTokenInfo     Op = "oauth2:TokenInfo"
	GoogleExchange      Op = "sts:ExchangeToken"
	GoogleWorkforce     Op = "sts:OAuthToken" // for a workforce user's refresh token
	GenerateAccessToken Op = "iamcredentials:GenerateAccessToken"
	GCEToken            Op = "metadata:Token"
	GCEMetadata         Op = "metadata:Get" // all but the token
	GKEGetCluster       Op = "container:GetCluster"
	GKEListClusters     Op = "container:ListClusters"
)

// Unknown is a request that the fake does not serve.
const Unknown Op = "unknown:Unknown"

func (op Op) service() string {
	service, _, _ := strings.Cut(string(op), ":")
	return service
}

// A Call is the record of one request. It is listed from the moment that the
// request arrives. The fields after Header are set as the request is handled,
// so a rejected request may lack some, and an injected fault sets none.
type Call struct {
	Op     Op
	Host   string
	Path   string
	Header http.Header

	Status      int    // of the reply
	Caller      string // an ARN, an email address or a federated principal
	Target      string // the role, service account, audience or cluster asked for
	Region      string // of the signature
	SessionName string
	ExternalID  string
	MFASerial   string
	Duration    time.Duration // zero if the caller left it to the service
	Scopes      []string
	Delegates   []string   // email addresses
	Form        url.Values // all parameters of a request for a role
}

// Calls returns the requests for op so far, oldest first.
func (c *Cloud) Calls(op Op) []Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	var calls []Call
	for _, call := range c.calls {
		if op == Any || call.Op == op {
			calls = append(calls, *call)
		}
	}
	return calls
}

// Count returns how many requests for op have arrived, refused and broken ones
// included. Verifying a token is not a request.
func (c *Cloud) Count(op Op) int { return len(c.Calls(op)) }

// ResetCalls clears the recorded requests.
func (c *Cloud) ResetCalls() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = nil
}
