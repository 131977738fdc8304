package execentry

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

type choice[T ~string] struct {
	value   *T
	allowed []string
}

// OneOf returns a flag that sets value to one of the allowed words.
func OneOf[T ~string](value *T, allowed ...string) pflag.Value { return choice[T]{value, allowed} }

func (c choice[T]) Type() string   { return "string" }
func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) choices() []string { return c.allowed }

// Choices returns the words that a [OneOf] flag takes, or nil.
func Choices(value pflag.Value) []string {
	switch v := value.(type) {
	case *strict:
		return Choices(v.Value)
	case interface{ choices() []string }:
		return v.choices()
	}
	return nil
}

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.allowed, text) {
		last := len(c.allowed) - 1
		return fmt.Errorf("want %s or %s", strings.Join(c.allowed[:last], ", "), c.allowed[last])
	}
	*c.value = T(text)
	return nil
}

// PositiveDuration returns a flag that also takes a bare number of seconds, as cloud CLIs do.
func PositiveDuration(value *time.Duration) pflag.Value { return (*positiveDuration)(value) }

type positiveDuration time.Duration

func (d *positiveDuration) Type() string { return "duration" }

func (d *positiveDuration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *positiveDuration) Set(text string) error {
	if IsNumber(text) {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 {
		return errors.New("want a length of time such as 45s or 2h")
	}
	*d = positiveDuration(parsed)
	return nil
}

// Verbosity returns a switch that also takes the numeric levels of klog's -v.
func Verbosity(value *bool) pflag.Value { return (*verbosity)(value) }

type verbosity bool

func (v *verbosity) Type() string   { return "bool" }
func (v *verbosity) String() string { return strconv.FormatBool(bool(*v)) }

func (v *verbosity) Set(text string) error {
	on, err := strconv.ParseBool(text)
	if IsNumber(text) {
		on, err = strings.Trim(text, "0") != "", nil
	}
	*v = verbosity(on)
	return err
}

// CommaList returns a flag that replaces its list each time it is set, as gcloud's flags do.
func CommaList(value *[]string) pflag.Value { return (*commaList)(value) }

type commaList []string

func (l *commaList) Type() string   { return "list" }
func (l *commaList) String() string { return strings.Join(*l, ",") }

func (l *commaList) Set(text string) error {
	*l = nil
	if text == "" {
		return nil
	}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item == "" {
			return errors.New("the list has an empty item")
		}
		*l = append(*l, item)
	}
	return nil
}

// IsNumber reports whether text is one or more digits.
func IsNumber(text string) bool {
	return text != "" && strings.Trim(text, "0123456789") == ""
}

// ErrEmptyValue refuses a value such as an unset variable leaves in a template. It would
// sign in as another identity than the one that the flag was meant to select.
var ErrEmptyValue = errors.New("the value is empty; to do without it, leave the flag out")

// Strict makes the named flags of fs refuse an empty value, and a second one that differs.
func Strict(fs *pflag.FlagSet, names ...string) {
	for _, name := range names {
		f := fs.Lookup(name)
		f.Value = &strict{Value: f.Value}
	}
}

// Lenient undoes [Strict], for the flags of a program that lets the last value win.
func Lenient(fs *pflag.FlagSet, names ...string) {
	for _, name := range names {
		f := fs.Lookup(name)
		f.Value = f.Value.(*strict).Value
	}
}

type strict struct {
	pflag.Value
	given string
}

func (s *strict) Set(text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return ErrEmptyValue
	case s.given != "" && s.given != text:
		return errors.New("the flag is given twice; keep the one that you mean")
	}
	s.given = text
	return s.Value.Set(text)
}

// NonEmptyList returns a flag that may be repeated, and refuses an empty value.
func NonEmptyList(value *[]string) pflag.Value { return (*nonEmptyList)(value) }

type nonEmptyList []string

func (l *nonEmptyList) Type() string   { return "stringArray" }
func (l *nonEmptyList) String() string { return strings.Join(*l, ",") }

func (l *nonEmptyList) Set(text string) error {
	if text == "" {
		return ErrEmptyValue
	}
	*l = append(*l, text)
	return nil
}

// These make it a [pflag.SliceValue].
func (l *nonEmptyList) Append(text string) error     { return l.Set(text) }
func (l *nonEmptyList) Replace(texts []string) error { *l = texts; return nil }
func (l *nonEmptyList) GetSlice() []string           { return *l }
