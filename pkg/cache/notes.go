package cache

import (
	"encoding/json"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// noteHolder makes the embedded field unexported.
type noteHolder = wait.NoteHolder

// dirNotes keeps each note in a file of its own.
type dirNotes struct{ dir *Dir }

func (n dirNotes) Load(key token.Key) (note wait.Note) {
	if exists, _ := n.dir.check(); exists {
		data, _ := safefile.Read(n.dir.file(key, noteSuffix), maxEntrySize)
		_ = json.Unmarshal(data, &note)
	}
	return note
}

func (n dirNotes) Save(key token.Key, note wait.Note) {
	if data, err := json.Marshal(note); err == nil {
		_ = n.dir.write(n.dir.file(key, noteSuffix), data)
	}
}

// memoryNotes drops all its notes when it has too many: each matters only briefly.
type memoryNotes struct{ *Memory }

func (m memoryNotes) Load(key token.Key) wait.Note {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.notesByKey[key]
}

func (m memoryNotes) Save(key token.Key, note wait.Note) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.notesByKey[key]; m.notesByKey == nil || !known && len(m.notesByKey) >= m.maxEntries {
		m.notesByKey = map[token.Key]wait.Note{}
	}
	m.notesByKey[key] = note
}
