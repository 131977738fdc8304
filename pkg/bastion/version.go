package bastion

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
)

const (
	clientVersion = "SSH-2.0-Go"

	// maxPreamble limits the text that may come before a server's version line.
	maxPreamble = 256 << 10
)

// A noVersionError means that a connection ended before the server's version line.
type noVersionError struct {
	cause    error
	lastLine string // from the server, or from a proxy command
}

func (e *noVersionError) Error() string {
	if e.lastLine == "" {
		return excerpt(e.cause.Error())
	}
	return "the last line received was: " + excerpt(e.lastLine)
}

// isBusy reports whether the line is what sshd sends when it is over MaxStartups.
func (e *noVersionError) isBusy() bool {
	return slices.Contains([]string{"Exceeded MaxStartups", "Not allowed at this time"}, e.lastLine)
}

// exchangeVersions returns once the server has sent its version line. Package ssh
// does this too, but it drops the text before that line, and needs the known
// hosts first, which a proxy command may still be writing. It repeats the exchange
// on the returned connection, without the server seeing that.
func exchangeVersions(conn net.Conn) (net.Conn, error) {
	sent, _ := io.WriteString(conn, clientVersion+"\r\n") // if this fails, so does a read
	in := bufio.NewReader(conn)
	failure := &noVersionError{cause: errors.New("no version line")}
	for total := 0; total < maxPreamble; {
		line, err := in.ReadSlice('\n')
		if err == nil && bytes.HasPrefix(line, []byte("SSH-")) {
			return &replayConn{Conn: conn, in: io.MultiReader(strings.NewReader(string(line)), in), skip: sent}, nil
		}
		if text := bytes.TrimSpace(line); len(text) > 0 {
			failure.lastLine = string(text)
		}
		if err != nil {
			failure.cause = err
			break
		}
		total += len(line)
	}
	return nil, failure
}

// A replayConn reads from in, and drops the first skip bytes that are written.
type replayConn struct {
	net.Conn
	in   io.Reader
	skip int
}

func (c *replayConn) Read(p []byte) (int, error) { return c.in.Read(p) }

func (c *replayConn) Write(p []byte) (int, error) {
	skipped := min(c.skip, len(p))
	c.skip -= skipped
	if skipped == len(p) {
		return skipped, nil
	}
	n, err := c.Conn.Write(p[skipped:])
	return skipped + n, err
}
