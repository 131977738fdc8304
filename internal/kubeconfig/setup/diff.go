package setup

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
)

// A Difference is one changed field of a user. Its values are JSON on one line,
// with secrets masked, and nil for a field that is missing.
type Difference struct {
	Field  string          `json:"field"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
}

const masked = yamledit.Text("REDACTED")

func differ(field string, before, after yamledit.Value) Difference {
	show := func(v yamledit.Value) json.RawMessage {
		if v == nil {
			return nil
		}
		return json.RawMessage(yamledit.Inline(mask(strings.TrimPrefix(field, execPrefix), v)))
	}
	return Difference{field, show(before), show(after)}
}

// mask hides all text but that of the fields which are known to hold no secret.
func mask(key string, v yamledit.Value) yamledit.Value {
	switch v := v.(type) {
	case yamledit.Map:
		fields := make(yamledit.Map, len(v))
		for i, field := range v {
			fields[i] = yamledit.Field{Key: field.Key, Value: mask(field.Key, field.Value)}
		}
		return fields
	case yamledit.List:
		if key == "args" {
			return maskExternalID(v)
		}
		items := make(yamledit.List, len(v))
		for i, item := range v {
			items[i] = mask(key, item)
		}
		return items
	case yamledit.Text:
		if !slices.Contains([]string{
			"apiVersion", "command", "installHint", "interactiveMode", "name",
			"cmd-args", "cmd-path", "expiry", "expiry-key", "token-key",
		}, key) {
			return masked
		}
	}
	return v
}

// maskExternalID hides the one argument that some people treat as a secret.
func maskExternalID(args yamledit.List) yamledit.List {
	shown := slices.Clone(args)
	for i, arg := range args {
		word, _ := arg.(yamledit.Text)
		switch {
		case (word == "-e" || word == "--external-id") && i+1 < len(args):
			shown[i+1] = masked
		case strings.HasPrefix(string(word), "--external-id="):
			shown[i] = "--external-id=" + masked
		case strings.HasPrefix(string(word), "-e") && shown[i] != masked:
			shown[i] = "-e" + masked
		}
	}
	return shown
}
