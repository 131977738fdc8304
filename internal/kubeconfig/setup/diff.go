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
			args := make([]string, len(v))
			for i, arg := range v {
				word, _ := arg.(yamledit.Text)
				args[i] = string(word)
			}
			return yamledit.Texts(maskArgs(args))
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

// maskArgs hides an external ID, which some people treat as a secret, and the
// values of the variables that a wrapper sets.
func maskArgs(args []string) []string {
	const hidden = string(masked)
	shown := slices.Clone(args)
	for i, word := range args {
		name, _, assigns := strings.Cut(word, "=")
		switch {
		case i > 0 && (args[i-1] == "-e" || args[i-1] == "--external-id"):
			shown[i] = hidden
		case assigns && !strings.ContainsAny(name, "- :/") || name == "--external-id" && assigns:
			shown[i] = name + "=" + hidden
		case strings.HasPrefix(word, "-e") && word != "-e":
			shown[i] = "-e" + hidden
		case strings.Contains(word, " "): // a wrapper's command line
			shown[i] = strings.Join(maskArgs(strings.Fields(word)), " ")
		}
	}
	return shown
}
