package plugin

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// client-go runs the plugin again straight after a 401, without saying why.
// Otherwise it waits for the expiry that it was told. So a client that comes
// back early for the token that it already has, has had that token rejected.
//
// The ledger remembers what each client was told. It is a table of fixed size,
// so that a hit needs no lock and leaves nothing to sweep. A slot is half a
// digest of the client and token, and then the expiry in Unix seconds. A slot
// that is torn or taken over costs one missed or one needless mint.
const (
	ledgerName = "kube-cloud-auth-answers"
	slots      = 512
	idSize     = 16
	slotSize   = idSize + 8

	// Asking less than this ahead of time is a client's own margin, not a sign.
	earlyBy = time.Second
)

// A ledger that is nil remembers nothing.
type ledger struct {
	file   *os.File
	client token.Key
}

// openLedger returns nil unless a client is asking, for a token that is cached.
func (s *Session) openLedger(t token.Token) *ledger {
	if s.host.Request.APIVersion == "" || s.inv.Common.Refresh || t.Key.IsZero() || t.Expiry.IsZero() ||
		safefile.CheckPrivateDir(s.dir) != nil {
		return nil
	}
	file, err := os.OpenFile(filepath.Join(s.dir, ledgerName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil
	}
	// One process may hold several clients, for clusters that share a token.
	who := []string{strconv.Itoa(os.Getppid()), s.host.Env.Get(execcred.EnvVar)}
	return &ledger{file: file, client: token.NewKey(append(who, s.inv.Args()...)...)}
}

func (l *ledger) askedEarly(t token.Token, now time.Time) bool {
	if l == nil {
		return false
	}
	id, offset := l.locate(t)
	var slot [slotSize]byte
	if _, err := l.file.ReadAt(slot[:], offset); err != nil || !bytes.Equal(slot[:idSize], id) {
		return false
	}
	told := time.Unix(int64(binary.BigEndian.Uint64(slot[idSize:])), 0)
	return told.Sub(now) > earlyBy
}

func (l *ledger) record(t token.Token, told time.Time) {
	if l != nil {
		id, offset := l.locate(t)
		_, _ = l.file.WriteAt(binary.BigEndian.AppendUint64(id, uint64(told.Unix())), offset)
	}
}

func (l *ledger) locate(t token.Token) (id []byte, offset int64) {
	digest := token.NewKey(string(l.client[:]), t.Value)
	return digest[:idSize:idSize], int64(binary.BigEndian.Uint16(digest[idSize:])) % slots * slotSize
}

func (l *ledger) close() {
	if l != nil {
		_ = l.file.Close()
	}
}

func clearLedger(dir string) error {
	if err := os.Remove(filepath.Join(dir, ledgerName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
