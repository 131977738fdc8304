package fakecloud

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A Fault is a delay or failure to inject into an operation. See [Cloud.Break].
type Fault struct {
	times int

	// inject reports whether it has handled the request.
	inject func(c *Cloud, w http.ResponseWriter, r *request, restored <-chan struct{}) bool
}

type activeFault struct {
	Fault
	used     int
	restored chan struct{}
}

// Times limits the fault to the next n requests.
func (f Fault) Times(n int) Fault {
	f.times = n
	return f
}

// In limits the fault to the requests that are signed for one of the AWS regions,
// or that are about one of the Google projects.
func (f Fault) In(places ...string) Fault {
	inject := f.inject
	f.inject = func(c *Cloud, w http.ResponseWriter, r *request, restored <-chan struct{}) bool {
		sig, _ := parseSignature(r)
		return slices.Contains(places, cmp.Or(r.PathValue("project"), sig.region)) && inject(c, w, r, restored)
	}
	return f
}

// Quota throttles the requests beyond perSecond in any one second.
func Quota(perSecond int) Fault {
	var recent []time.Time
	return Fault{inject: func(c *Cloud, w http.ResponseWriter, r *request, restored <-chan struct{}) bool {
		c.mu.Lock()
		recent = slices.DeleteFunc(recent, func(t time.Time) bool { return time.Since(t) >= time.Second })
		over := len(recent) >= perSecond
		if !over {
			recent = append(recent, time.Now())
		}
		c.mu.Unlock()
		return over && Throttle().inject(c, w, r, restored)
	}}
}

// Break applies a fault to op, in place of any earlier one. A fault on [Any]
// applies to the operations that have none of their own.
func (c *Cloud) Break(op Op, f Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restore(op)
	c.faults[op] = &activeFault{Fault: f, restored: make(chan struct{})}
}

// Restore undoes [Cloud.Break], and releases the delayed requests.
func (c *Cloud) Restore(op Op) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restore(op)
}

func (c *Cloud) restore(op Op) {
	if f := c.faults[op]; f != nil {
		close(f.restored)
		delete(c.faults, op)
	}
}

func (c *Cloud) takeFault(op Op) *activeFault {
	for _, f := range []*activeFault{c.faults[op], c.faults[Any]} {
		if f != nil && (f.times == 0 || f.used < f.times) {
			f.used++
			return f
		}
	}
	return nil
}

// Delay responds normally after d.
func Delay(d time.Duration) Fault {
	return Fault{inject: func(_ *Cloud, _ http.ResponseWriter, r *request, restored <-chan struct{}) bool {
		select {
		case <-time.After(d):
		case <-restored:
		case <-r.Context().Done():
			return true
		}
		return false
	}}
}

// Hang blocks requests until [Cloud.Restore], or until the client gives up.
func Hang() Fault { return Delay(24 * time.Hour) }

// Status answers with an HTTP status, and an error in the service's format.
func Status(code int) Fault {
	return replyFault(func(_ *Cloud, r *request) reply { return statusReply(r, code, http.StatusText(code)) })
}

// Echo is [Status] with a message that quotes the request, secrets and all, as
// proxies and signature errors do.
func Echo(code int) Fault {
	return replyFault(func(_ *Cloud, r *request) reply {
		// The shortest come first, for clients that show only the start.
		quoted := []string{string(r.body), r.URL.RawQuery}
		for _, values := range r.Header {
			quoted = append(quoted, values...)
		}
		slices.SortFunc(quoted, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
		return statusReply(r, code, strings.Join(strings.Fields(strings.Join(quoted, " ")), " "))
	})
}

// Throttle answers as the service does when it is called too often.
func Throttle() Fault {
	return replyFault(func(_ *Cloud, r *request) reply {
		if r.form.Has("Action") {
			return stsError(r, &awsError{http.StatusBadRequest, "Throttling", "Rate exceeded"})
		}
		return statusReply(r, http.StatusTooManyRequests, "Rate exceeded")
	})
}

// Reply answers with exactly this status and body.
func Reply(status int, contentType, body string) Fault {
	return replyFault(func(*Cloud, *request) reply {
		return textReply(status, body).with("Content-Type", contentType)
	})
}

// Garbage answers 200 with a body that is neither JSON nor XML. It holds one of
// [Cloud.Secrets], so that an error which quotes the reply shows up as a leak.
func Garbage() Fault {
	return replyFault(func(c *Cloud, _ *request) reply {
		body := fmt.Sprintf("%s <<{\"\x00\xff", c.newSecret("garbage"))
		return textReply(http.StatusOK, body).with("Content-Type", "application/json")
	})
}

// NotHTTP answers with one of [Cloud.Secrets] in place of a status line.
func NotHTTP() Fault {
	return connFault(func(c *Cloud, conn net.Conn) {
		c.mu.Lock()
		secret := c.newSecret("garbage")
		c.mu.Unlock()
		_, _ = fmt.Fprintf(conn, "%s\r\n\r\n", secret)
	})
}

// Reset drops the connection with a TCP reset.
func Reset() Fault {
	return connFault(func(_ *Cloud, conn net.Conn) {
		if secure, ok := conn.(*tls.Conn); ok {
			conn = secure.NetConn()
		}
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0)
		}
		_ = conn.Close()
	})
}

func connFault(use func(*Cloud, net.Conn)) Fault {
	return Fault{inject: func(c *Cloud, w http.ResponseWriter, _ *request, _ <-chan struct{}) bool {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			use(c, conn)
		}
		return true
	}}
}

// Endless answers 200 with white space, as fast as the client reads, for ever.
// No parser can tell from the content that it should stop.
func Endless() Fault { return stream(64<<10, 0) }

// Trickle is [Endless] at a byte every 50 ms, which only a deadline ends.
func Trickle() Fault { return stream(1, 50*time.Millisecond) }

func stream(size int, pause time.Duration) Fault {
	return Fault{inject: func(_ *Cloud, w http.ResponseWriter, _ *request, _ <-chan struct{}) bool {
		w.Header().Set("Content-Type", "application/json")
		chunk := bytes.Repeat([]byte{' '}, size)
		for {
			if _, err := w.Write(chunk); err != nil || http.NewResponseController(w).Flush() != nil {
				return true
			}
			time.Sleep(pause)
		}
	}}
}

func replyFault(handle func(*Cloud, *request) reply) Fault {
	return Fault{inject: func(c *Cloud, w http.ResponseWriter, r *request, _ <-chan struct{}) bool {
		c.mu.Lock()
		resp := handle(c, r)
		c.mu.Unlock()
		c.send(w, resp)
		return true
	}}
}

func statusReply(r *request, status int, text string) reply {
	// Each format has its own code for denied access, throttling and a server error.
	code := func(denied, throttled, failed string) string {
		switch {
		case status == http.StatusTooManyRequests:
			return throttled
		case status < http.StatusInternalServerError:
			return denied
		}
		return failed
	}
	switch r.call.Op {
	case GetCallerIdentity, AssumeRole, AssumeRoleWithWebIdentity:
		return stsError(r, &awsError{status, code("AccessDenied", "Throttling", "InternalFailure"), text})
	case SSOGetRoleCredentials, SSOListAccounts, SSOListAccountRoles, SSOLogout,
		SSORegisterClient, SSOStartDeviceAuthorization, SSOCreateToken,
		SigninCreateToken, EKSDescribeCluster, EKSListClusters:
		return restError(&awsError{status, code("AccessDeniedException", "TooManyRequestsException", "InternalServerException"), text})
	case GoogleToken, GoogleTokenInfo, GoogleExchange, GoogleWorkforce:
		return oauthError(status, code("access_denied", "rate_limit_exceeded", "internal_failure"), text)
	case GenerateAccessToken, GKEGetCluster, GKEListClusters:
		return apiError(status, text)
	}
	return textReply(status, text)
}
