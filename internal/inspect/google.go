package inspect

import (
	"strings"
	"unicode"
)

const googlePrefix = "ya29."

func (r *Report) readGoogle(value string) {
	r.Kind = KindGoogle
	if strings.ContainsFunc(value, unicode.IsSpace) || strings.Count(value, googlePrefix) > 1 {
		r.breaks("encoding", "there is more here than one token")
	}
	r.note("only Google can say whose it is, its scopes and when it expires; doctor asks for a login's account")
}
