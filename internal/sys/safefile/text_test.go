package safefile_test

import (
	"encoding/binary"
	"testing"
	"unicode/utf16"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
)

func TestLegacyEncodingPassesThrough(t *testing.T) {
	for _, text := range []string{"", "a", "# caf\xe9\n"} {
		if got, err := safefile.DecodeText([]byte(text)); got != text || err != nil {
			t.Errorf("%q was read as %q, %v", text, got, err)
		}
	}
}

func FuzzEveryEncodingReadsTheSame(f *testing.F) {
	f.Add("[profile é]\r\n# 🔑")
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		marked := "\uFEFF" + string([]rune(text))
		want, wantErr := safefile.DecodeText([]byte(marked))
		if wantErr == nil && "\uFEFF"+want != marked {
			t.Errorf("UTF-8: got %q", want)
		}
		for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
			var data []byte
			for _, unit := range utf16.Encode([]rune(marked)) {
				data = order.AppendUint16(data, unit)
			}
			if got, err := safefile.DecodeText(data); got != want || (err == nil) != (wantErr == nil) {
				t.Errorf("%v: got %q, %v", order, got, err)
			}
		}
	})
}
