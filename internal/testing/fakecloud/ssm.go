package fakecloud

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The operations of Systems Manager.
const (
	SSMStartSession     Op = "ssm:StartSession"
	SSMTerminateSession Op = "ssm:TerminateSession"
	SSMOpenDataChannel  Op = "ssmmessages:OpenDataChannel"
)

// An SSMInstance is an instance that Systems Manager knows.
type SSMInstance struct {
	ID, Region string
	// Allowed lists the ARNs of the principals that may start a session.
	Allowed []string
	Offline bool
	// Documents maps the name of a team's own document, which takes no
	// parameters, to the host and port that it leads to.
	Documents map[string]string
	// Agent serves a session's data channel, once its signature has been checked.
	// With none, the channel is refused.
	Agent func(http.ResponseWriter, *http.Request, SSMSession)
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

// pickSSM has no ResumeSession, so a plugin that loses its channel stays silent.
func (c *Cloud) pickSSM(r *request) operation {
	switch op := Op(strings.Replace(r.Header.Get("X-Amz-Target"), "AmazonSSM.", "ssm:", 1)); op {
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
	if i < 0 || c.ssm.instances[i].Offline {
		return ssmError("TargetNotConnected", input.Target+" is not connected.")
	}
	instance := c.ssm.instances[i]
	if !slices.Contains(instance.Allowed, key.ARN) {
		return ssmError("AccessDeniedException", fmt.Sprintf("User: %s is not authorized to perform: ssm:StartSession on resource: %s", key.ARN, instance.ID))
	}

	address, ownDocument := instance.Documents[input.DocumentName]
	host, port := input.Parameters["host"], input.Parameters["portNumber"]
	switch {
	case !ownDocument && input.DocumentName != "AWS-StartPortForwardingSessionToRemoteHost":
		return ssmError("InvalidDocument", "Document with name "+input.DocumentName+" does not exist.")
	case ownDocument && len(input.Parameters) > 0, !ownDocument && (len(host) != 1 || len(port) != 1):
		return ssmError("InvalidParameters", "")
	case !ownDocument:
		address = host[0] + ":" + port[0]
	}
	s := ssmSession{instance: instance, owner: key.ARN, ended: make(chan struct{})}
	s.SSMSession = SSMSession{ID: "session-" + strings.ToLower(rand.Text()), Token: c.newSecret("ssm-"), Address: address, Ended: s.ended}
	c.ssm.sessions = append(c.ssm.sessions, s)
	stream := "ws" + strings.TrimPrefix(c.URL, "http") + "/v1/data-channel/" + url.PathEscape(s.ID) + "?role=publish_subscribe"
	return jsonReply(http.StatusOK, object{"SessionId": s.ID, "StreamUrl": stream, "TokenValue": s.Token})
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
