package plugin

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// client-go runs the plugin again straight after a 401, without saying why.
// Otherwise it waits for the expiry that it was given. So a client that comes
// back early for the token that it already has, has had that token rejected.
//
// This file records the expiry that each client was given. It has a fixed size,
// so that a hit needs no lock and leaves nothing to delete. A slot is half a
// digest of the client and token, and then the expiry in Unix seconds. A slot
// that is half written or overwritten costs one missed or one needless mint.
const (
	issuedFileName = "kube-cloud-auth-answers"
	slots          = 512
	idSize         = 16
	slotSize       = idSize + 8

	// Asking less than this ahead of time is a client's own margin, not a 401.
	earlyBy = time.Second
)

// issuedTokens is the open file. A nil one records nothing.
type issuedTokens struct {
	file   *os.File
	client token.Key
}

// openIssuedTokens returns nil unless a client is asking, for a token that is cached.
func (s *Session) openIssuedTokens(t token.Token) *issuedTokens {
	if s.inv.Common.Refresh || t.Key.IsZero() || t.Expiry.IsZero() {
		return nil
	}
	client := s.clientID()
	if client.IsZero() || safefile.CheckPrivateDir(s.dir) != nil {
		return nil
	}
	file, err := os.OpenFile(filepath.Join(s.dir, issuedFileName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil
	}
	return &issuedTokens{file: file, client: client}
}

func (it *issuedTokens) askedEarly(t token.Token, now time.Time) bool {
	if it == nil {
		return false
	}
	id, offset := it.locate(t)
	var slot [slotSize]byte
	if _, err := it.file.ReadAt(slot[:], offset); err != nil || !bytes.Equal(slot[:idSize], id) {
		return false
	}
	expiry := time.Unix(int64(binary.BigEndian.Uint64(slot[idSize:])), 0)
	return expiry.Sub(now) > earlyBy
}

func (it *issuedTokens) record(t token.Token, expiry time.Time) {
	if it != nil {
		id, offset := it.locate(t)
		_, _ = it.file.WriteAt(binary.BigEndian.AppendUint64(id, uint64(expiry.Unix())), offset)
	}
}

func (it *issuedTokens) locate(t token.Token) (id []byte, offset int64) {
	digest := token.NewKey(string(it.client[:]), t.Value)
	return digest[:idSize:idSize], int64(binary.BigEndian.Uint16(digest[idSize:])) % slots * slotSize
}

func (it *issuedTokens) close() {
	if it != nil {
		_ = it.file.Close()
	}
}
