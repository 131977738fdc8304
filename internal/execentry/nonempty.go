package execentry

import (
	"errors"
	"strings"
)

// An empty value, as from an unset variable in a template, would sign in as
// another identity than the one that the flag was meant to select.
var errEmptyValue = errors.New("the value is empty; to do without it, leave the flag out")

// A nonEmpty is a string flag that refuses an empty value.
type nonEmpty string

func (s *nonEmpty) Type() string   { return "string" }
func (s *nonEmpty) String() string { return string(*s) }

func (s *nonEmpty) Set(text string) error {
	if *s = nonEmpty(text); text == "" {
		return errEmptyValue
	}
	return nil
}

// A nonEmptyList is a [nonEmpty] that may be repeated.
type nonEmptyList []string

func (l *nonEmptyList) Type() string   { return "stringArray" }
func (l *nonEmptyList) String() string { return strings.Join(*l, ",") }

func (l *nonEmptyList) Set(text string) error {
	*l = append(*l, text)
	return new(nonEmpty).Set(text)
}

// These make it a [pflag.SliceValue].
func (l *nonEmptyList) Append(text string) error     { return l.Set(text) }
func (l *nonEmptyList) Replace(texts []string) error { *l = texts; return nil }
func (l *nonEmptyList) GetSlice() []string           { return *l }
