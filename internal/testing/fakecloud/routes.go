package fakecloud

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const maxRequestBody = 1 << 20

// A request is an HTTP request with its body read, and its record.
type request struct {
	*http.Request
	body []byte
	form url.Values // from the query and from a form body
	call *Call
}

// A reply is a whole HTTP response.
type reply struct {
	status int
	header http.Header
	body   []byte
}

// An operation handles requests. It runs with the cloud's lock held.
type operation struct {
	op     Op
	handle func(*request) reply
}

// newRoutes tells the services apart by path and content, because on the plain
// URL they share one host.
func (c *Cloud) newRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	choose := func(pattern string, pick func(*request) operation) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.dispatch(w, r, pick) })
	}
	route := func(op Op, handle func(*request) reply, patterns ...string) {
		for _, pattern := range patterns {
			choose(pattern, func(*request) operation { return operation{op, handle} })
		}
	}
	jsonOrForm := func(pattern string, forJSON, forForm operation) {
		choose(pattern, func(r *request) operation {
			if strings.Contains(r.Header.Get("Content-Type"), "json") {
				return forJSON
			}
			return forForm
		})
	}

	route(Unknown, c.redirectOrNotFound, "/")
	choose("/{$}", c.pickAtRoot)
	jsonOrForm("POST /token", operation{SSOCreateToken, c.withSSOClient(c.ssoCreateToken)}, operation{GoogleToken, c.googleToken})
	jsonOrForm("POST /v1/token", operation{SigninCreateToken, c.signinCreateToken}, operation{GoogleExchange, c.exchangeToken})

	route(SSORegisterClient, c.ssoRegisterClient, "POST /client/register")
	route(SSOAuthorize, c.ssoAuthorize, "GET /authorize")
	route(SSOStartDeviceAuthorization, c.withSSOClient(c.ssoStartDeviceAuthorization), "POST /device_authorization")
	route(SSOVerifyDevice, c.ssoVerifyDevice, "GET /device")
	route(SSOGetRoleCredentials, c.withSSOSession(c.ssoGetRoleCredentials), "GET /federation/credentials")
	route(SSOListAccounts, c.withSSOSession(ssoListAccounts), "GET /assignment/accounts")
	route(SSOListAccountRoles, c.withSSOSession(ssoListAccountRoles), "GET /assignment/roles")
	route(SSOLogout, c.withSSOSession(ssoLogout), "POST /logout")
	route(GitHubIDToken, c.githubIDToken, "GET /idtoken/{job}")

	route(ContainerCredentials, c.containerCredentials, "GET /container-credentials")
	route(IMDSToken, c.imdsToken, "PUT /latest/api/token")
	route(IMDSCredentials, c.imdsCredentials, "GET /latest/meta-data/iam/security-credentials/{role}")
	route(IMDSMetadata, c.imdsMetadata, "GET /latest/{path...}")
	mux.HandleFunc("GET /v1/data-channel/{id}", c.ssmDataChannel)
	route(EKSDescribeCluster, c.eksDescribeCluster, "GET /clusters/{name}")
	route(EKSListClusters, c.eksListClusters, "GET /clusters")

	route(GoogleToken, c.googleToken, "POST /o/oauth2/token", "POST /oauth2/v4/token")
	route(GoogleTokenInfo, c.tokenInfo, "/tokeninfo", "/oauth2/v3/tokeninfo")
	route(GoogleWorkforce, c.workforceToken, "POST /v1/oauthtoken")
	route(GenerateAccessToken, c.generateAccessToken, "POST /v1/projects/{project}/serviceAccounts/{method}")
	route(GCEToken, c.gceToken, "GET /computeMetadata/v1/instance/service-accounts/{account}/token")
	route(GCEMetadata, c.gceMetadata, "GET /computeMetadata/v1/{path...}")
	route(ListProjects, c.listProjects, "GET /v1/projects")
	route(GatewayCredentials, c.gatewayCredentials, "GET /v1/projects/{project}/locations/{location}/memberships/{method}")
	route(GKEGetCluster, c.gkeGetCluster, "GET /v1/projects/{project}/locations/{location}/clusters/{name}")
	route(GKEListClusters, c.gkeListClusters, "GET /v1/projects/{project}/locations/{location}/clusters")
	return mux
}

func (c *Cloud) pickAtRoot(r *request) operation {
	switch op := Op("sts:" + r.form.Get("Action")); {
	case strings.HasPrefix(r.Header.Get("X-Amz-Target"), "AmazonSSM."):
		return c.pickSSM(r)
	case op == GetCallerIdentity:
		return operation{op, c.getCallerIdentity}
	case op == AssumeRole:
		return operation{op, c.assumeRole}
	case op == AssumeRoleWithWebIdentity:
		return operation{op, c.assumeRoleWithWebIdentity}
	case r.Method == http.MethodGet && len(r.form) == 0:
		return operation{GCEMetadata, gcePing}
	}
	return operation{Unknown, notFound}
}

func (c *Cloud) dispatch(w http.ResponseWriter, raw *http.Request, pick func(*request) operation) {
	r, err := readRequest(raw)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	chosen := pick(r)
	if !hostServes(r.Host, chosen.op) {
		chosen = operation{Unknown, notFound}
	}
	r.call = &Call{Op: chosen.op, Host: r.Host, Path: r.URL.Path, Header: r.Header.Clone()}

	c.mu.Lock()
	c.calls = append(c.calls, r.call)
	fault := c.takeFault(chosen.op)
	c.mu.Unlock()
	if fault != nil && fault.inject(c, w, r, fault.restored) {
		return
	}

	c.mu.Lock()
	resp := chosen.handle(r)
	r.call.Status = resp.status
	c.mu.Unlock()
	c.send(w, resp)
}

func readRequest(raw *http.Request) (*request, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, raw.Body, maxRequestBody))
	if err != nil {
		return nil, err
	}
	encoded := raw.URL.RawQuery
	if strings.HasPrefix(raw.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		encoded += "&" + string(body)
	}
	form, err := url.ParseQuery(encoded)
	return &request{Request: raw, body: body, form: form}, err
}

// hostServes refuses a request that went to another service's public host.
// Any other host is an endpoint override, and serves every operation.
func hostServes(host string, op Op) bool {
	host = strings.TrimSuffix(host, ":443")
	if !strings.HasSuffix(host, ".amazonaws.com") && !strings.HasSuffix(host, ".googleapis.com") {
		return true
	}
	labels := strings.Split(strings.Replace(host, "-fips.", ".", 1), ".")
	labels[0] = labels[0][strings.LastIndex(labels[0], "-")+1:] // Connect Gateway's starts with a location
	return slices.Contains(labels, op.service()) || op.service() == "oauth2" && host == "www.googleapis.com"
}

func (c *Cloud) send(w http.ResponseWriter, resp reply) {
	for name, values := range resp.header {
		w.Header()[name] = values
	}
	w.Header().Set("Date", c.Now().Format(http.TimeFormat))
	w.WriteHeader(resp.status)
	_, _ = w.Write(resp.body)
}

func notFound(*request) reply { return textReply(http.StatusNotFound, "Not Found") }

// An object is a JSON object that is only ever written.
type object = map[string]any

func (r reply) with(name, value string) reply {
	r.header.Set(name, value)
	return r
}

func textReply(status int, text string) reply {
	return reply{status, http.Header{"Content-Type": {"text/plain"}}, []byte(text)}
}

func jsonReply(status int, body object) reply {
	return reply{status, http.Header{"Content-Type": {"application/json"}}, marshal(body)}
}

func marshal(body object) []byte { return append(must(json.MarshalIndent(body, "", "  ")), '\n') }

// must is for calls that fail only on a mistake in this package.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
