package bastion

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

func TestKnownHosts(t *testing.T) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check.NoError(t, err)
	second, err := ssh.NewSignerFromKey(private)
	check.NoError(t, err)
	server, host := start(t, sshtest.Options{HostKeys: []ssh.Signer{sshtest.NewKey(t), second}})
	name, key, other := knownhosts.Normalize(server.Addr), line(server.HostKey), line(sshtest.NewKey(t).PublicKey())
	good := name + " " + key

	for _, tt := range []struct{ name, file, want string }{
		{"plain", good, ""},
		{"only a key of a less preferred type", name + " " + line(second.PublicKey()), ""},
		{"hashed", knownhosts.HashHostname(name) + " " + key, ""},
		{"wildcard", "other,[127.0.0.?]:* " + key, ""},
		{"no port", "127.0.0.1 " + key, ""},
		{"old and new key", name + " " + other + good, ""},
		{"byte order mark, CRLF and a comment", "\uFEFF" + strings.TrimSpace(good) + " added by a script\r\n", ""},
		{"UTF-16", utf16(good), ""},
		{"among junk", "junk\n# note\n@future x y\n\n" + good, ""},
		{"empty", "", "is unknown: ssh-ed25519 " + ssh.FingerprintSHA256(server.HostKey)},
		{"another host", "[127.0.0.2]:22 " + key, "is unknown"},
		{"negated", "*,!" + name + ",!127.0.0.1 " + key, "is unknown"},
		{"another key on port 22", "127.0.0.1 " + other, "is unknown"},
		{"changed", "\n" + name + " " + other, "has changed"},
		{"changed, whatever port 22 has", name + " " + other + "127.0.0.1 " + key, "has changed"},
		{"damaged", good[:len(good)-20], "is damaged"},
		{"revoked", good + "@revoked * " + key, "is revoked"},
		{"revoked as a certificate", good + "@revoked * " + line(certify(t, second, server.HostKey, ssh.HostCert, "x", time.Now())), "is revoked"},
		{"a marker in the wrong place", name + " @revoked " + key, "is damaged"},
		{"under another type's name", name + " ssh-rsa" + strings.TrimPrefix(key, "ssh-ed25519"), "is damaged"},
		{"an authority's key is no host key", "@cert-authority * " + key, "is not certified"},
		{"binary", "\x00\x01", "not text"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			host.HostKey, host.KnownHosts = "", []string{sshtest.File(t, tt.file), filepath.Join(t.TempDir(), "missing")}
			host.AcceptNew = !strings.Contains(tt.want, "is unknown") // it must not hide any other error
			expect(t, Config{Bastion: host}, tt.want)
			if after, _ := os.ReadFile(host.KnownHosts[0]); string(after) != tt.file {
				t.Errorf("the file became %q", after)
			}
		})
	}
	for _, tt := range []struct{ name, pin, want string }{
		{"pinned fingerprint", ssh.FingerprintSHA256(server.HostKey), ""},
		{"pinned key of a less preferred type", line(second.PublicKey()), ""},
		{"pinned line of ssh-keyscan", good, ""},
		{"pin wins over the file", other, "not the pinned"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			host.HostKey, host.KnownHosts, host.AcceptNew = tt.pin, []string{sshtest.File(t, good)}, true
			expect(t, Config{Bastion: host}, tt.want)
		})
	}
}

func TestRevokedHostKeys(t *testing.T) {
	server, pinned := start(t, sshtest.Options{})
	known := pinned
	known.HostKey, known.KnownHosts = "", []string{sshtest.File(t, server.KnownHostsLine(server.HostKey))}
	others := "# retired\r\n\r\n" + line(sshtest.NewKey(t).PublicKey())
	for file, want := range map[string]string{
		sshtest.File(t, ""):                          "",
		sshtest.File(t, others):                      "",
		sshtest.File(t, others+line(server.HostKey)): "is revoked by",
		sshtest.File(t, others+"ssh-ed25519 AAAA"):   ":4 is not a public key",
		sshtest.File(t, "SSHKRL\n\x00"):              "binary key revocation list",
		filepath.Join(t.TempDir(), "missing"):        "cannot read",
	} {
		for _, host := range []Host{pinned, known} {
			host.RevokedHostKeys = file
			expect(t, Config{Bastion: host}, want)
		}
	}
}

func TestAcceptNewTrustsOnlyTheFirstKey(t *testing.T) {
	_, host := start(t, sshtest.Options{})
	file := filepath.Join(t.TempDir(), ".ssh", "known_hosts")
	host.HostKey, host.HostKeyAlias, host.KnownHosts, host.AcceptNew = "", "Jump.Example.com", []string{file}, true
	expect(t, Config{Bastion: host}, "")

	recorded := host
	recorded.AcceptNew = false
	expect(t, Config{Bastion: recorded}, "")

	rebuilt, _ := start(t, sshtest.Options{})
	host.Addr, host.Signers = rebuilt.Addr, []ssh.Signer{rebuilt.Key}
	expect(t, Config{Bastion: host}, "has changed")
}

func TestAcceptNewNeverDamagesTheFile(t *testing.T) {
	server, host := start(t, sshtest.Options{})
	host.HostKey, host.AcceptNew = "", true

	host.KnownHosts = []string{sshtest.File(t, "# no final newline")}
	expect(t, Config{Bastion: host}, "")
	if got, _ := os.ReadFile(host.KnownHosts[0]); string(got) != "# no final newline\n"+server.KnownHostsLine(server.HostKey) {
		t.Errorf("the file became %q", got)
	}
	for _, file := range []string{sshtest.File(t, utf16("# note\n")), os.DevNull} {
		host.KnownHosts = []string{file}
		expect(t, Config{Bastion: host}, "cannot record the new host key")
	}
}

func TestHostCertificates(t *testing.T) {
	ca, key := sshtest.NewKey(t), sshtest.NewKey(t)
	authority, tomorrow := "@cert-authority 127.0.0.* "+line(ca.PublicKey()), time.Now().Add(24*time.Hour)
	for _, tt := range []struct {
		name, principal string
		until           time.Time
		file, want      string
	}{
		{"valid", "127.0.0.1", tomorrow, authority, ""},
		{"no authority, but the key is known", "127.0.0.1", tomorrow, "* " + line(key.PublicKey()), ""},
		{"for a wildcard", "127.0.*", tomorrow, authority, ""},
		{"for another wildcard", "*.example.com", tomorrow, authority, "is not valid"},
		{"for another host", "elsewhere", tomorrow, authority, "is not valid"},
		{"expired", "127.0.0.1", time.Now().Add(-time.Hour), authority, "is not valid"},
		{"another authority", "127.0.0.1", tomorrow, "@cert-authority * " + line(sshtest.NewKey(t).PublicKey()), "is not certified"},
		{"revoked authority", "127.0.0.1", tomorrow, authority + "@revoked * " + line(ca.PublicKey()), "is revoked"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			certified, err := ssh.NewCertSigner(certify(t, ca, key.PublicKey(), ssh.HostCert, tt.principal, tt.until), key)
			check.NoError(t, err)
			_, host := start(t, sshtest.Options{HostKeys: []ssh.Signer{key, certified}})
			host.HostKey, host.KnownHosts = "", []string{sshtest.File(t, tt.file)}
			expect(t, Config{Bastion: host}, tt.want)
		})
	}
}

func TestAHostCertificateSignedWithSHA1IsRefused(t *testing.T) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	check.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	check.NoError(t, err)
	for algorithm, want := range map[string]string{ssh.KeyAlgoRSA: "signed with SHA-1", ssh.KeyAlgoRSASHA256: ""} {
		ca, err := ssh.NewSignerWithAlgorithms(signer.(ssh.AlgorithmSigner), []string{algorithm})
		check.NoError(t, err)
		key := sshtest.NewKey(t)
		certified, err := ssh.NewCertSigner(certify(t, ca, key.PublicKey(), ssh.HostCert, "127.0.0.1", time.Now().Add(time.Hour)), key)
		check.NoError(t, err)
		_, host := start(t, sshtest.Options{HostKeys: []ssh.Signer{certified}})
		host.HostKey, host.KnownHosts = "", []string{sshtest.File(t, "@cert-authority * "+line(ca.PublicKey()))}
		expect(t, Config{Bastion: host}, want)
	}
}

func TestAWildcardRevokesAKeyUnderAnAliasWithASlash(t *testing.T) {
	server, host := start(t, sshtest.Options{})
	key := line(server.HostKey)
	host.HostKey, host.HostKeyAlias = "", "prod/bastion"
	for file, want := range map[string]string{"prod/bastion " + key: "", "prod/bastion " + key + "@revoked * " + key: "is revoked"} {
		host.KnownHosts = []string{sshtest.File(t, file)}
		expect(t, Config{Bastion: host}, want)
	}
}

func utf16(ascii string) string {
	data := []byte{0xff, 0xfe}
	for _, r := range ascii {
		data = binary.LittleEndian.AppendUint16(data, uint16(r))
	}
	return string(data)
}

const seedKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"

func FuzzKnownHosts(f *testing.F) {
	for _, seed := range []string{"host " + seedKey, "@revoked * " + seedKey, "|1|AAAA|BBBB " + seedKey, "[h*]:2?,!x\\", "@cert-authority"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Nothing that comes before a good line can hide it.
		found := findKnown(text+"\nhost "+seedKey, "file", "host")
		if last := found[len(found)-1]; last.key == nil || last.marker != "" || last.line != strings.Count(text, "\n")+2 {
			t.Errorf("the last line was read as %+v", last)
		}
	})
}

func FuzzRevoked(f *testing.F) {
	for _, seed := range []string{seedKey, "# note", "SSHKRL\n\x00", "ssh-rsa"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Nothing that comes before a key can hide it, short of failing the file.
		revoked, err := parseRevoked("\n"+text+"\n"+seedKey, "file")
		if key := parseKey(strings.Fields(seedKey)); err == nil && !revoked[len(revoked)-1].revokes(key) {
			t.Errorf("%q hides the next line", text)
		}
	})
}

func FuzzPin(f *testing.F) {
	for _, seed := range []string{seedKey, "SHA256:" + strings.Repeat("A", 43), "SHA256:", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := parsePin(text); err == nil && text != "" && !strings.HasPrefix(p.fingerprint, "SHA256:") {
			t.Errorf("%q gave the fingerprint %q", text, p.fingerprint)
		}
	})
}

func FuzzExchangeVersions(f *testing.F) {
	for _, seed := range []string{"SSH-2.0-x\r\nrest", "banner\n\nSSH-2.0-x\n", "SSH-", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		conn := &wire{Conn: &commandConn{Reader: strings.NewReader(text), Writer: io.Discard}}
		if conn.exchangeVersions() != nil {
			return
		}
		if rest, _ := io.ReadAll(conn); !strings.HasPrefix(string(rest), "SSH-") || !strings.HasSuffix(text, string(rest)) {
			t.Errorf("%q was replayed as %q", text, rest)
		}
	})
}
