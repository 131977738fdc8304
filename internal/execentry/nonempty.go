package execentry

import (
	"errors"
	"strings"
)

// An empty value, as from an unset variable in a template, would sign in as
// another identity than the one that the flag was meant to select.
var errEmptyValue = errors.New("the value is empty; to do without it, leave the flag out")

// A NonEmpty is a string flag that refuses an empty value.
type NonEmpty string

func (s *NonEmpty) Type() string   { return "string" }
func (s *NonEmpty) String() string { return string(*s) }

func (s *NonEmpty) Set(text string) error {
	if *s = NonEmpty(text); text == "" {
		return errEmptyValue
	}
	return nil
}

// A NonEmptyList is a [NonEmpty] that may be repeated.
type NonEmptyList []string

func (l *NonEmptyList) Type() string   { return "stringArray" }
func (l *NonEmptyList) String() string { return strings.Join(*l, ",") }

func (l *NonEmptyList) Set(text string) error {
	*l = append(*l, text)
	return new(NonEmpty).Set(text)
}

// These make it a [pflag.SliceValue].
func (l *NonEmptyList) Append(text string) error     { return l.Set(text) }
func (l *NonEmptyList) Replace(texts []string) error { *l = texts; return nil }
func (l *NonEmptyList) GetSlice() []string           { return *l }
