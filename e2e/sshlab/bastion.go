package sshlab

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// Options says how to start a bastion. The zero value is usable.
type Options struct {
	// Delay is how long each connection waits for the server's version line.
	Delay time.Duration

	// Config is more lines of sshd_config, which win over the usual ones.
	Config []string
}

// A Bastion is OpenSSH's sshd, started for each connection as inetd would. That
// lets a test count, delay and freeze connections with no relay in their way.
type Bastion struct {
	User    string
	Port    string
	Address string // 127.0.0.1:PORT

	KeyFile        string // a private key that may log in
	AuthorizedKeys string // the file that says so
	HostKeyFile    string // the server's private key
	HostKey        string // its public key: "ssh-ed25519 AAAA..."
	KnownHosts     string // a file that holds it

	t     testing.TB
	dir   string
	delay time.Duration
	argv  []string

	mu       sync.Mutex
	listener net.Listener
	sessions map[*os.Process]bool
	accepted int
}

// Start starts a bastion that lasts until the test ends.
func Start(t testing.TB, options Options) *Bastion {
	t.Helper()
	account, err := user.Current()
	check.NoError(t, err)
	b := &Bastion{
		User: account.Username, Port: strconv.Itoa(lab.FreePort()),
		t: t, dir: lab.TempDir(t), delay: options.Delay, sessions: map[*os.Process]bool{},
	}
	b.Address = "127.0.0.1:" + b.Port
	b.KeyFile, b.HostKeyFile = NewKey(t, "ed25519", ""), NewKey(t, "ed25519", "")
	b.HostKey = PublicKey(t, b.HostKeyFile)
	b.AuthorizedKeys = b.write("authorized_keys", PublicKey(t, b.KeyFile))
	b.KnownHosts = b.write("known_hosts", "[127.0.0.1]:"+b.Port+" "+b.HostKey)

	config := b.write("sshd_config", append(options.Config,
		"HostKey "+b.HostKeyFile,
		"AuthorizedKeysFile "+b.AuthorizedKeys,
		"StrictModes no", // the files are in a temporary directory
		"PasswordAuthentication no",
		"KbdInteractiveAuthentication no",
	)...)
	// The hosts file, and the directory that sshd insists on, are in a mount
	// namespace of the server's own.
	b.argv = []string{
		lab.Tool(t, "unshare"), "--mount", "sh", "-ec",
		`mount -n --bind "$0" /etc/hosts; mount -n -t tmpfs -o mode=755 tmpfs /run; mkdir -m 755 /run/sshd; exec "$@"`,
		b.write("hosts", "127.0.0.1 localhost "+PrivateHost+" "+OtherHost),
		lab.Tool(t, "sshd"), "-i", "-f", config, "-E", b.write("log"),
	}
	b.Resume()
	t.Cleanup(func() {
		b.Stop()
		if t.Failed() {
			t.Logf("the log of sshd on port %s:\n%s", b.Port, b.Log())
		}
	})
	return b
}

// StartListening starts a second sshd with the same keys, which accepts its own
// connections, so that options such as MaxStartups apply. It returns the address.
func (b *Bastion) StartListening(options ...string) string {
	b.t.Helper()
	address := "127.0.0.1:" + strconv.Itoa(lab.FreePort())
	args := slices.Concat(b.argv[1:], []string{"-D", "-o", "PidFile=none", "-o", "ListenAddress=" + address}, options)
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "-i" })
	daemon := lab.StartDaemon(b.t, lab.Command(b.t, b.argv[0], args...))
	daemon.WaitUntil(b.t, func() bool { return strings.Contains(b.Log(), "Server listening") })
	return address
}

// Destination is the value of --bastion.
func (b *Bastion) Destination() string { return b.User + "@" + b.Address }

// Flags are the plugin's flags for this bastion. They keep it out of the real
// ~/.ssh, which ssh finds whatever HOME says.
func (b *Bastion) Flags() []string {
	return []string{"--bastion", b.Destination(), "--ssh-key", b.KeyFile, "--ssh-known-hosts", b.KnownHosts, "--ssh-config", "none"}
}

// Connections returns how many connections have been accepted so far.
func (b *Bastion) Connections() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accepted
}

// Log returns what sshd has logged so far.
func (b *Bastion) Log() string {
	data, _ := os.ReadFile(filepath.Join(b.dir, "log"))
	return string(data)
}

// Stop closes the port and kills every session, as a reboot does.
func (b *Bastion) Stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listener != nil {
		_ = b.listener.Close()
		b.listener = nil
	}
	b.signal(syscall.SIGKILL)
}

// Resume opens the port again after [Bastion.Stop].
func (b *Bastion) Resume() {
	b.t.Helper()
	listener, err := net.Listen("tcp", b.Address)
	check.NoError(b.t, err)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listener = listener
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.serve(listener, conn.(*net.TCPConn))
		}
	}()
}

// Freeze suspends the present sessions for good. Their connections stay open,
// and new ones work.
func (b *Bastion) Freeze() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.signal(syscall.SIGSTOP)
}

func (b *Bastion) serve(listener net.Listener, conn *net.TCPConn) {
	_ = conn.SetNoDelay(false) // as on a socket that sshd has accepted itself
	socket, err := conn.File()
	_ = conn.Close()
	if err != nil {
		return
	}
	b.mu.Lock()
	b.accepted++
	b.mu.Unlock()
	time.Sleep(b.delay)

	cmd := exec.Command(b.argv[0], b.argv[1:]...)
	cmd.Stdin, cmd.Stdout = socket, socket
	b.mu.Lock()
	if b.listener == listener && cmd.Start() == nil {
		b.sessions[cmd.Process] = true
	}
	b.mu.Unlock()
	_ = socket.Close()

	_ = cmd.Wait()
	b.mu.Lock()
	delete(b.sessions, cmd.Process)
	b.mu.Unlock()
}

// signal reaches each session's children too, which hold its connection.
func (b *Bastion) signal(sig syscall.Signal) {
	for session := range b.sessions {
		for _, pid := range processTree(session.Pid) {
			_ = syscall.Kill(pid, sig)
		}
	}
}

func processTree(pid int) []int {
	pids := []int{pid}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for child := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(child); err == nil {
			pids = append(pids, processTree(pid)...)
		}
	}
	return pids
}

func (b *Bastion) write(name string, lines ...string) string {
	b.t.Helper()
	path := filepath.Join(b.dir, name)
	check.NoError(b.t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	return path
}
