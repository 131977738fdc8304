// Package ssmlab is the far end of a Systems Manager port session: AWS's relay
// and the agent on an instance, for the real session-manager-plugin to talk to.
//
//	agent := &ssmlab.Agent{Hosts: []string{sshlab.PrivateHost}}
//	l.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: "i-01", Agent: agent.Serve, ...})
package ssmlab

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"github.com/xtaci/smux"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// An Agent forwards to ports on loopback.
type Agent struct {
	// Hosts are the names that it resolves to 127.0.0.1. It reaches no others.
	Hosts []string
	// Silent makes an ended session drop its channel without a channel_closed.
	Silent bool
	// ResumeDelay is how long a dropped channel takes to open again.
	ResumeDelay time.Duration

	channels sync.Map // by session ID
	streams  atomic.Int64
	resumed  atomic.Bool
}

// Quiet reports whether exactly that many streams are open, and the plugin has acknowledged
// every frame. A session survives a drop for certain only then: once one write to its
// socket has failed, the plugin never sends data again.
func (a *Agent) Quiet(streams int64) bool {
	quiet := a.streams.Load() == streams
	for _, c := range a.channels.Range {
		quiet = quiet && c.(*channel).allAcknowledged()
	}
	return quiet
}

// Resumed reports whether the plugin has opened a dropped channel again.
func (a *Agent) Resumed() bool { return a.resumed.Load() }

// Drop closes the sockets but keeps the sessions, as AWS does about hourly.
func (a *Agent) Drop() {
	for _, c := range a.channels.Range {
		_ = c.(*channel).socket.Load().Close()
	}
}

// Serve runs one data channel. It drops one that does not open with the
// session's token.
func (a *Agent) Serve(w http.ResponseWriter, r *http.Request, session fakecloud.SSMSession) {
	if _, resuming := a.channels.Load(session.ID); resuming {
		time.Sleep(a.ResumeDelay)
	}
	socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer socket.Close()
	var open struct{ TokenValue string }
	if socket.ReadJSON(&open) != nil || open.TokenValue != session.Token {
		return
	}

	incoming, received := io.Pipe()
	known, resumed := a.channels.LoadOrStore(session.ID, &channel{received: received})
	c := known.(*channel)
	c.socket.Store(socket)

	done := make(chan struct{})
	defer close(done)
	go func() {
		select {
		case <-done:
		case <-session.Ended:
			if !a.Silent {
				c.write(frame{kind: channelClosed, payload: []byte(`{"Output": "The session was ended."}`)})
			}
			_ = socket.Close()
		}
	}()

	if resumed { // it keeps its streams and sequence numbers
		c.resend()
		a.resumed.Store(true)
	} else {
		go func() {
			<-session.Ended
			_ = received.Close()
		}()
		go a.forward(c, incoming, session.Address)
		c.send(payloadHandshakeRequest, []byte(`{"AgentVersion": "3.3.987.0", "RequestedClientActions": [{"ActionType": "SessionType",
		"ActionParameters": {"SessionType": "Port", "Properties": {"type": "LocalPortForwarding"}}}]}`))
	}
	for f := range c.receive {
		switch {
		case f.payloadType == payloadHandshakeResponse:
			c.send(payloadHandshakeComplete, []byte("{}"))
		case f.payloadType == payloadData:
			_, _ = c.received.Write(f.payload)
		case f.payloadType == payloadFlag && binary.BigEndian.Uint32(f.payload) == flagEndSession:
			return
		}
	}
}

// forward dials address for each stream that the plugin opens.
func (a *Agent) forward(c *channel, incoming io.ReadCloser, address string) {
	config := smux.DefaultConfig()
	config.KeepAliveDisabled = true // as both ends agree from these versions on
	mux, err := smux.Server(struct {
		io.ReadCloser
		io.Writer
	}{incoming, c}, config)
	if err != nil {
		return
	}
	defer mux.Close()
	for {
		stream, err := mux.AcceptStream()
		if err != nil {
			return
		}
		conn := a.dial(address)
		if conn == nil {
			c.send(payloadFlag, binary.BigEndian.AppendUint32(nil, flagCannotConnect))
			_ = stream.Close()
			continue
		}
		a.streams.Add(1)
		go func() {
			defer a.streams.Add(-1)
			var both sync.WaitGroup
			both.Go(func() { relay(conn, stream) })
			both.Go(func() { relay(stream, conn) })
			both.Wait()
		}()
	}
}

func (a *Agent) dial(address string) net.Conn {
	host, port, _ := net.SplitHostPort(address)
	if !slices.Contains(a.Hosts, host) {
		return nil
	}
	conn, _ := net.Dial("tcp", "127.0.0.1:"+port)
	return conn
}

func relay(to io.WriteCloser, from io.Reader) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}

// A channel numbers and acknowledges frames.
type channel struct {
	socket   atomic.Pointer[websocket.Conn]
	received io.Writer
	expected atomic.Int64

	mu      sync.Mutex // for writing, and for the fields below
	next    int64
	pending []frame // sent, and not yet acknowledged
}

// Write sends data in pieces of the real agent's size.
func (c *channel) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, 1024) {
		c.send(payloadData, piece)
	}
	return len(data), nil
}

func (c *channel) send(payloadType uint32, payload []byte) {
	c.write(frame{kind: fromAgent, payloadType: payloadType, payload: payload})
}

func (c *channel) write(f frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.kind == fromAgent {
		f.sequence, f.payload = c.next, slices.Clone(f.payload)
		c.next++
		c.pending = append(c.pending, f)
	}
	_ = c.socket.Load().WriteMessage(websocket.BinaryMessage, f.encode()) // the reader notices a failure
}

// resend makes up for frames that were lost with the old socket, since the plugin waits
// for each in turn.
func (c *channel) resend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.pending {
		_ = c.socket.Load().WriteMessage(websocket.BinaryMessage, f.encode()) // the reader notices a failure
	}
}

func (c *channel) allAcknowledged() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.pending) == 0
}

func (c *channel) acknowledged(sequence int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = slices.DeleteFunc(c.pending, func(f frame) bool { return f.sequence == sequence })
}

type acknowledgement struct {
	Kind     string `json:"AcknowledgedMessageType"`
	ID       string `json:"AcknowledgedMessageId"`
	Sequence int64  `json:"AcknowledgedMessageSequenceNumber"`
	InOrder  bool   `json:"IsSequentialMessage"`
}

// receive yields the plugin's frames in order, each once.
func (c *channel) receive(yield func(frame) bool) {
	for socket := c.socket.Load(); ; {
		_, data, err := socket.ReadMessage()
		if err != nil {
			return
		}
		f, err := decodeFrame(data)
		if ack := new(acknowledgement); f.kind == acknowledge && json.Unmarshal(f.payload, ack) == nil {
			c.acknowledged(ack.Sequence)
		}
		if err != nil || f.kind != fromClient || f.sequence > c.expected.Load() {
			continue
		}
		ack, _ := json.Marshal(acknowledgement{f.kind, f.uuid(), f.sequence, true})
		c.write(frame{kind: acknowledge, payload: ack})
		if c.expected.CompareAndSwap(f.sequence, f.sequence+1) && !yield(f) {
			return
		}
	}
}
