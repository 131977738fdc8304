package safefile_test

import (
	"encoding/binary"
	"testing"
	"unicode/utf16"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
)

func TestLegacyEncodingPassesThrough(t *testing.T) {
	for _, text := range []string{"", "a", "# caf\xe9\n"} {
		if got := safefile.DecodeText([]byte(text)); got != text {
			t.Errorf("%q was read as %q", text, got)
		}
	}
}

func TestDamagedUTF16IsMarkedAndNotCutShort(t *testing.T) {
	for data, want := range map[string]string{"\xff\xfea\x00b": "a\uFFFD", "\xff\xfe\x00\xd8a\x00": "\uFFFDa"} {
		if got := safefile.DecodeText([]byte(data)); got != want {
			t.Errorf("%q was read as %q", data, got)
		}
	}
}

func FuzzEveryEncodingReadsTheSame(f *testing.F) {
	f.Add("[profile é]\r\n# 🔑")
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		marked := "\uFEFF" + string([]rune(text))
		want := safefile.DecodeText([]byte(marked))
		if "\uFEFF"+want != marked {
			t.Errorf("UTF-8: got %q", want)
		}
		for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
			var data []byte
			for _, unit := range utf16.Encode([]rune(marked)) {
				data = order.AppendUint16(data, unit)
			}
			if got := safefile.DecodeText(data); got != want {
				t.Errorf("%v: got %q", order, got)
			}
		}
	})
}
