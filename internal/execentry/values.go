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

// Choices is for shell completion.
func (c choice[T]) Choices() []string { return c.allowed }

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.allowed, text) {
		last := len(c.allowed) - 1
		return fmt.Errorf("want %s or %s", strings.Join(c.allowed[:last], ", "), c.allowed[last])
	}
	*c.value = T(text)
	return nil
}

// A positiveDuration also takes a bare number of seconds, as cloud CLIs do.
type positiveDuration time.Duration

func (d *positiveDuration) Type() string { return "duration" }

func (d *positiveDuration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *positiveDuration) Set(text string) error {
	if isNumber(text) {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 {
		return errors.New("want a length of time such as 45s or 2h")
	}
	*d = positiveDuration(parsed)
	return nil
}

// A verbosity is a switch that also takes the numeric levels of klog's -v.
type verbosity bool

func (v *verbosity) Type() string   { return "bool" }
func (v *verbosity) String() string { return strconv.FormatBool(bool(*v)) }

func (v *verbosity) Set(text string) error {
	on, err := strconv.ParseBool(text)
	if isNumber(text) {
		on, err = strings.Trim(text, "0") != "", nil
	}
	*v = verbosity(on)
	return err
}

// A commaList replaces its list each time it is set, as gcloud's flags do.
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

func isNumber(text string) bool {
	return text != "" && strings.Trim(text, "0123456789") == ""
}
