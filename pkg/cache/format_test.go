package cache

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A fixture is never regenerated: it stands for what users have on disk.
func TestOpensFormat1(t *testing.T) { testFixture(t, "format1") }
func TestOpensFormat2(t *testing.T) { testFixture(t, "format2") }

func testFixture(t *testing.T, format string) {
	directory := filepath.Join(t.TempDir(), "cache")
	if err := os.Mkdir(directory, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(directory, os.DirFS("../../testdata/"+format+"/cache")); err != nil {
		t.Fatal(err)
	}
	want := Entry{
		Token: token.Token{
			Value:   "made-up-token",
			Expiry:  time.Date(2099, 1, 1, 0, 15, 0, 0, time.UTC),
			Key:     token.NewKey("fixture", "plain"),
			Subject: "a plain token",
		},
		Minted:  time.Date(2099, 1, 1, 0, 0, 0, 500, time.UTC),
		Renewed: time.Date(2099, 1, 1, 0, 0, 1, 0, time.UTC),
	}
	got, found, err := NewDir(directory).Load(t.Context(), want.Token.Key)
	if !found || err != nil || got != want {
		t.Errorf("Load = %v with value %q, %v, %v; want %v", got, got.Token.Value, found, err, want)
	}

	if err := NewDir(directory).Save(t.Context(), want); err != nil {
		t.Fatal(err)
	}
	if left, _ := filepath.Glob(filepath.Join(directory, want.Token.Key.String()+"*")); len(left) > 0 {
		t.Errorf("the key of the new entry is in the name of %s", left)
	}
}

func FuzzEntry(f *testing.F) {
	f.Add([]byte("value"), "subject")
	f.Add([]byte("two\nlines\xff"), "quotes \" and\nlines")
	f.Add([]byte(format1+checksum([]byte("{}\n"))+"\n{}\n"), "")
	key := token.NewKey("fuzz")
	f.Fuzz(func(t *testing.T, data []byte, subject string) {
		var got Entry
		if got.UnmarshalBinary(data) == nil {
			t.Errorf("accepted %q", data)
		}
		stored, err := Entry{Token: token.Token{Value: string(data), Key: key, Subject: subject}}.MarshalBinary()
		if err := errors.Join(err, got.UnmarshalBinary(stored)); err != nil || got.Token.Value != string(data) || got.Token.Key != key {
			t.Errorf("%q came back as %q, %v", data, got.Token.Value, err)
		}
	})
}
