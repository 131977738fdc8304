package fakecloud

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The operations of Systems Manager.
const (
	SSMDescribeInstances Op = "ssm:DescribeInstanceInformation"
	SSMResumeSession     Op = "ssm:ResumeSession"
	SSMStartSession      Op = "ssm:StartSession"
	SSMTerminateSession  Op = "ssm:TerminateSession"
	SSMOpenDataChannel   Op = "ssmmessages:OpenDataChannel"
)

// An SSMInstance is an instance that Systems Manager knows.
type SSMInstance struct {
	ID, Region string
	// Allowed lists the ARNs of the principals that may start a session.
	Allowed []string
	Offline bool
	// Gone is an instance that has just been terminated, and is still listed as online.
	Gone bool
	Tags map[string]string
	// Documents are a team's own documents, by name.
	Documents map[string]SSMDocument
	// Agent serves a session's data channel, once its signature has been checked.
	// With none, the channel is refused.
	Agent func(http.ResponseWriter, *http.Request, SSMSession)
}

// An SSMDocument leads to Address, unless it is given parameters.
type SSMDocument struct {
	Address string
	// Patterns has the allowed pattern of each parameter that it defines.
	Patterns map[string]string
}

// An SSMSession is the result of StartSession.
type SSMSession struct {
	ID, Token string
	Address   string          // the host and port to forward to
	Ended     <-chan struct{} // closed by TerminateSession and [Cloud.EndSSMSessions]
}

type ssmSession struct {
	SSMSession
	instance SSMInstance
	owner    string
	ended    chan struct{}
}

type ssmState struct {
	instances []SSMInstance
	sessions  []ssmSession // those that have not ended
}

// AddSSMInstance adds an instance.
func (c *Cloud) AddSSMInstance(instance SSMInstance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ssm.instances = append(c.ssm.instances, instance)
}

// SSMSessions returns an instance's sessions that have not ended.
func (c *Cloud) SSMSessions(instance string) (open []SSMSession) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.ssm.sessions {
		if s.instance.ID == instance {
			open = append(open, s.SSMSession)
		}
	}
	return open
}

// EndSSMSessions ends an instance's sessions, as a timeout or an administrator does.
func (c *Cloud) EndSSMSessions(instance string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endSSMSessions(func(s ssmSession) bool { return s.instance.ID == instance })
}

func (c *Cloud) endSSMSessions(match func(ssmSession) bool) {
	c.ssm.sessions = slices.DeleteFunc(c.ssm.sessions, func(s ssmSession) bool {
		if match(s) {
			close(s.ended)
		}
		return match(s)
	})
}

func (c *Cloud) pickSSM(r *request) operation {
	switch op := Op(strings.Replace(r.Header.Get("X-Amz-Target"), "AmazonSSM.", "ssm:", 1)); op {
	case SSMDescribeInstances:
		return operation{op, c.ssmDescribeInstances}
	case SSMResumeSession:
		return operation{op, c.ssmResumeSession}
	case SSMStartSession:
		return operation{op, c.ssmStartSession}
	case SSMTerminateSession:
		return operation{op, c.ssmTerminateSession}
	}
	return operation{Unknown, notFound}
}

func ssmError(code, message string) reply {
	return jsonReply(http.StatusBadRequest, object{"__type": code, "Message": message})
}

func (c *Cloud) ssmStartSession(r *request) reply {
	key, authErr := c.authenticate(r, "ssm")
	if authErr != nil {
		return ssmError(authErr.code, authErr.message)
	}
	var input struct {
		Target, DocumentName string
		Parameters           map[string][]string
	}
	if json.Unmarshal(r.body, &input) != nil || r.Header.Get("Content-Type") != "application/x-amz-json-1.1" {
		return ssmError("SerializationException", "")
	}
	r.call.Target = input.Target
	i := slices.IndexFunc(c.ssm.instances, func(in SSMInstance) bool { return in.ID == input.Target && in.Region == r.call.Region })
	if i < 0 || c.ssm.instances[i].Offline || c.ssm.instances[i].Gone {
		return ssmError("TargetNotConnected", input.Target+" is not connected.")
	}
	instance := c.ssm.instances[i]
	if !slices.Contains(instance.Allowed, key.ARN) {
		return ssmError("AccessDeniedException", fmt.Sprintf("User: %s is not authorized to perform: ssm:StartSession on resource: %s", key.ARN, instance.ID))
	}

	document, exists := instance.Documents[input.DocumentName]
	if input.DocumentName == "AWS-StartPortForwardingSessionToRemoteHost" {
		document, exists = SSMDocument{Address: ":80", Patterns: map[string]string{"host": ".{3,}", "portNumber": `\d+`}}, true
	}
	if !exists {
		return ssmError("InvalidDocument", "Document with name "+input.DocumentName+" does not exist.")
	}
	// The model has no messages. These are as users have quoted them.
	for _, name := range slices.Sorted(maps.Keys(input.Parameters)) {
		value := strings.Join(input.Parameters[name], ",")
		if pattern, defined := document.Patterns[name]; !defined {
			return ssmError("InvalidParameters", fmt.Sprintf("Parameter %q is not defined in the document.", name))
		} else if !regexp.MustCompile("^(" + pattern + ")$").MatchString(value) {
			return ssmError("InvalidParameters", fmt.Sprintf("Parameter %q has value %q not matching %q.", name, value, pattern))
		}
	}
	host, port, _ := net.SplitHostPort(document.Address)
	address := append(input.Parameters["host"], host)[0] + ":" + append(input.Parameters["portNumber"], port)[0]
	s := ssmSession{instance: instance, owner: key.ARN, ended: make(chan struct{})}
	s.SSMSession = SSMSession{ID: "session-" + strings.ToLower(rand.Text()), Token: c.newSecret("ssm-"), Address: address, Ended: s.ended}
	c.ssm.sessions = append(c.ssm.sessions, s)
	return c.ssmChannelReply(s)
}

func (c *Cloud) ssmChannelReply(s ssmSession) reply {
	stream := "ws" + strings.TrimPrefix(c.URL, "http") + "/v1/data-channel/" + url.PathEscape(s.ID) + "?role=publish_subscribe"
	return jsonReply(http.StatusOK, object{"SessionId": s.ID, "StreamUrl": stream, "TokenValue": s.Token})
}

// ssmDescribeInstances takes only one tag filter, since the model allows no other kind beside it.
func (c *Cloud) ssmDescribeInstances(r *request) reply {
	if _, authErr := c.authenticate(r, "ssm"); authErr != nil {
		return ssmError(authErr.code, authErr.message)
	}
	input := struct {
		Filters []struct {
			Key    string
			Values []string
		}
		MaxResults int
		NextToken  int `json:",string"`
	}{MaxResults: 10}
	if json.Unmarshal(r.body, &input) != nil || input.MaxResults < 5 || input.MaxResults > 50 {
		return ssmError("ValidationException", "")
	}
	if len(input.Filters) != 1 || !strings.HasPrefix(input.Filters[0].Key, "tag:") {
		return ssmError("InvalidFilterKey", "")
	}
	list := []object{}
	for _, in := range c.ssm.instances {
		value, tagged := in.Tags[strings.TrimPrefix(input.Filters[0].Key, "tag:")]
		if tagged && in.Region == r.call.Region && slices.Contains(input.Filters[0].Values, value) {
			list = append(list, object{"InstanceId": in.ID, "PingStatus": map[bool]string{false: "Online", true: "ConnectionLost"}[in.Offline]})
		}
	}
	end, next := len(list), ""
	if input.NextToken+input.MaxResults < end {
		end = input.NextToken + input.MaxResults
		next = strconv.Itoa(end)
	}
	return jsonReply(http.StatusOK, object{"InstanceInformationList": list[input.NextToken:end], "NextToken": next})
}

// ssmResumeSession lets only the principal that started a session resume it.
func (c *Cloud) ssmResumeSession(r *request) reply {
	key, authErr := c.authenticate(r, "ssm")
	if authErr != nil {
		return ssmError(authErr.code, authErr.message)
	}
	var input struct{ SessionID string }
	_ = json.Unmarshal(r.body, &input)
	i := slices.IndexFunc(c.ssm.sessions, func(s ssmSession) bool { return s.ID == input.SessionID })
	if i < 0 {
		return ssmError("DoesNotExistException", "")
	}
	s := &c.ssm.sessions[i]
	if r.call.Target = s.instance.ID; s.owner != key.ARN {
		return ssmError("AccessDeniedException", "User: "+key.ARN+" is not authorized to perform: ssm:ResumeSession")
	}
	s.Token = c.newSecret("ssm-")
	return c.ssmChannelReply(*s)
}

func (c *Cloud) ssmTerminateSession(r *request) reply {
	key, authErr := c.authenticate(r, "ssm")
	if authErr != nil {
		return ssmError(authErr.code, authErr.message)
	}
	var input struct {
		ID string `json:"SessionId"`
	}
	if json.Unmarshal(r.body, &input) != nil {
		return ssmError("SerializationException", "")
	}
	c.endSSMSessions(func(s ssmSession) bool { return s.ID == input.ID && s.owner == key.ARN })
	return jsonReply(http.StatusOK, object{"SessionId": input.ID})
}

// ssmDataChannel admits only the principal that started the session. It is not
// an operation, since the agent takes the connection over.
func (c *Cloud) ssmDataChannel(w http.ResponseWriter, raw *http.Request) {
	r := &request{Request: raw, call: &Call{Op: SSMOpenDataChannel, Host: raw.Host, Path: raw.URL.Path, Header: raw.Header.Clone()}}
	var session ssmSession
	c.mu.Lock()
	c.calls = append(c.calls, r.call)
	if key, err := c.authenticate(r, "ssmmessages"); err == nil {
		if i := slices.IndexFunc(c.ssm.sessions, func(s ssmSession) bool { return s.ID == raw.PathValue("id") && s.owner == key.ARN }); i >= 0 {
			session = c.ssm.sessions[i]
		}
	}
	c.mu.Unlock()
	if session.instance.Agent == nil {
		http.Error(w, "Forbidden", http.StatusForbidden)
		return
	}
	session.instance.Agent(w, raw, session.SSMSession)
}
