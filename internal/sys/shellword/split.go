package shellword

import (
	"errors"
	"runtime"
	"strings"
)

// A Word is one argument, as the cloud CLIs split a line. Nothing is expanded, and
// no character but a quote or a backslash is special.
type Word struct {
	Text  string
	Start int // where it starts in the line
}

var (
	errUnclosedQuote     = errors.New("a quote is not closed")
	errTrailingBackslash = errors.New("it ends with a backslash")
)

// SplitPOSIX splits line as Python's shlex does. With an error, it also returns the
// words that were complete.
func SplitPOSIX(line string) ([]Word, error) {
	var s splitter
	var quote byte
	for i := 0; i < len(line); i++ {
		c := line[i]
		if quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0 {
			s.end()
			continue
		}
		s.begin(i)
		switch {
		case c == '\\' && quote != '\'':
			if i++; i == len(line) {
				return s.words, errTrailingBackslash
			}
			if quote == '"' && line[i] != '"' && line[i] != '\\' {
				s.text.WriteByte('\\')
			}
			s.text.WriteByte(line[i])
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		default:
			s.text.WriteByte(c)
		}
	}
	return s.finish(quote != 0)
}

// SplitWindows is [SplitPOSIX] by the rules of Microsoft's C runtime, in which a
// backslash is special only before a double quote.
func SplitWindows(line string) ([]Word, error) {
	var s splitter
	quoted := false
	for i := 0; i < len(line); i++ {
		if !quoted && (line[i] == ' ' || line[i] == '\t') {
			s.end()
			continue
		}
		s.begin(i)
		rest := strings.TrimLeft(line[i:], `\`)
		backslashes := len(line) - i - len(rest)
		switch {
		case strings.HasPrefix(rest, `"`):
			s.text.WriteString(line[i : i+backslashes/2])
			if backslashes%2 == 1 {
				s.text.WriteByte('"')
			} else {
				quoted = !quoted
			}
			i += backslashes
		case backslashes > 0:
			s.text.WriteString(line[i : i+backslashes])
			i += backslashes - 1
		default:
			s.text.WriteByte(line[i])
		}
	}
	return s.finish(quoted)
}

type splitter struct {
	words  []Word
	text   strings.Builder
	start  int
	inWord bool
}

func (s *splitter) begin(at int) {
	if !s.inWord {
		s.inWord, s.start = true, at
	}
}

func (s *splitter) end() {
	if s.inWord {
		s.words = append(s.words, Word{Text: s.text.String(), Start: s.start})
		s.text.Reset()
		s.inWord = false
	}
}

func (s *splitter) finish(quoted bool) ([]Word, error) {
	if quoted {
		return s.words, errUnclosedQuote
	}
	s.end()
	return s.words, nil
}

// Split splits line by the rules of this operating system.
func Split(line string) ([]Word, error) {
	if runtime.GOOS == "windows" {
		return SplitWindows(line)
	}
	return SplitPOSIX(line)
}
