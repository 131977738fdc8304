package shellword

import (
	"slices"
	"strings"
	"testing"
)

func TestPosix(t *testing.T) {
	for line, want := range map[string][]string{
		"":                       nil,
		" a\tb\n c ":             {"a", "b", "c"},
		`"a b"'c d'e`:            {"a bc de"},
		`a "" ''`:                {"a", "", ""},
		`a\ b \"c`:               {"a b", `"c`},
		`"a\"b\\c\d" 'e\'`:       {`a"b\c\d`, `e\`},
		"$HOME ~ * | $(id) #a;b": {"$HOME", "~", "*", "|", "$(id)", "#a;b"},
	} {
		if got, _, err := SplitPOSIX(line); err != nil || !slices.Equal(got, want) {
			t.Errorf("SplitPOSIX(%q) = %q, %v; want %q", line, got, err, want)
		}
	}
	for _, line := range []string{`a "b`, `a 'b`, `a b\`} {
		if got, _, err := SplitPOSIX(line); err == nil || !slices.Equal(got, []string{"a"}) {
			t.Errorf("SplitPOSIX(%q) = %q, %v; want the first word and an error", line, got, err)
		}
	}
}

func TestWindows(t *testing.T) {
	for line, want := range map[string][]string{
		`"C:\Program Files\helper.exe" --for dev`: {`C:\Program Files\helper.exe`, "--for", "dev"},
		`\\server\share\ 'a b'`:                   {`\\server\share\`, "'a", "b'"},
		`a\"b "c\\" d\\\"e ""`:                    {`a"b`, `c\`, `d\"e`, ""},
	} {
		if got, _, err := SplitWindows(line); err != nil || !slices.Equal(got, want) {
			t.Errorf("SplitWindows(%q) = %q, %v; want %q", line, got, err, want)
		}
	}
	if _, _, err := SplitWindows(`"open`); err == nil {
		t.Error("an open quote passed")
	}
}

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{`helper --for "a b"`, `a\`, `'`, `\\\"`, "a\x00b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		for _, split := range []func(string) ([]string, []int, error){SplitPOSIX, SplitWindows} {
			_, starts, _ := split(line)
			last := -1
			for _, start := range starts {
				if start <= last || start >= len(line) {
					t.Fatalf("a word starts at %d, after one at %d", start, last)
				}
				last = start
			}
		}
		quoted := "'" + strings.ReplaceAll(line, "'", `'\''`) + "'"
		if got, _, err := SplitPOSIX(quoted); err != nil || !slices.Equal(got, []string{line}) {
			t.Fatalf("SplitPOSIX(%q) = %q, %v", quoted, got, err)
		}
	})
}
