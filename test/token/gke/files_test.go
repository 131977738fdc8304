package gke_test

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
)

func encodings() map[string]func(string) string {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	return map[string]func(string) string{
		"BOM":             func(text string) string { return "\uFEFF" + text },
		"CRLF":            crlf,
		"trailing spaces": func(text string) string { return strings.ReplaceAll(text, "\n", " \t\n") },
		"UTF-16": func(text string) string {
			var data []byte
			for _, unit := range utf16.Encode([]rune("\uFEFF" + crlf(text))) {
				data = binary.LittleEndian.AppendUint16(data, unit)
			}
			return string(data)
		},
	}
}

// newUserWithManyLogins has several identities, so that a misread file selects a wrong one.
func newUserWithManyLogins(t *testing.T) user {
	u := newUser(t)
	u.SetGCEAccount(relay)
	u.writeADC(u.AddGoogleUser(ops).JSON())
	u.login(dev, "prod")
	u.login(ops, "default")
	u.AllowImpersonation(deploy, dev)
	return u
}

func TestFilesReadTheSameHoweverTheyAreEncoded(t *testing.T) {
	for name, encode := range encodings() {
		t.Run(name, func(t *testing.T) {
			u := newUserWithManyLogins(t)
			u.Write(gcloudDir+"/active_config", encode("prod\n"))
			u.Write(gcloudDir+"/configurations/config_prod", encode("[auth]\nimpersonate_service_account = "+deploy+"\n[core]\naccount = "+dev+"\n"))
			u.wantToken(deploy)

			u.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + u.Write("key.json", encode(string(u.AddServiceAccountKey(ci).JSON())+"\n")))
			u.wantToken(ci, "--source", "adc")
		})
	}
}

func TestAConfigurationMayHaveCommentsQuotesAndAnyCase(t *testing.T) {
	u := newUserWithManyLogins(t)
	u.Write("login.json", string(u.AddGoogleUser(dev).JSON()))
	for _, text := range []string{
		"[core]\naccount = " + dev + "  # work",
		"[core] ; main\naccount: \"" + dev + "\"",
		"[Core]\nAccount='" + dev + "'",
		"[auth]\ncredential_file_override = ~/login.json",
	} {
		u.Write(defaultConfig, text)
		u.wantToken(dev)
	}
}

func TestAnUnclearConfigurationIsRefusedByLine(t *testing.T) {
	u := newUserWithManyLogins(t)
	for text, line := range map[string]string{
		"account = " + dev:                                  "line 1",
		"[core]\naccount " + dev:                            "line 2",
		"[core]\naccount = \u201c" + dev + "\u201d":         "line 2",
		"[core]\naccount = " + dev + "\naccount = " + ops:   "line 3",
		"[core]\nproject = shop\n  account = " + dev:        "line 3",
		"[auth]\nimpersonate_service_account = " + ci + ",": "line 2",
	} {
		path := u.Write(defaultConfig, text)
		u.WantFailure(u.Run("gke"), plugin.ExitConfig, path+", "+line)
	}
}

func TestAKeyThatIsCutShortOrTooLargeIsRefusedByName(t *testing.T) {
	u := newUserWithManyLogins(t)
	key := strings.TrimSpace(string(u.AddServiceAccountKey(ci).JSON()))
	for _, text := range []string{"", key[:len(key)/2], key[:len(key)-1], key + strings.Repeat(" ", 1<<20)} {
		path := u.Write("key.json", text)
		u.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + path)
		u.WantFailure(u.Run("gke", "--source", "adc"), plugin.ExitConfig, path)
	}
}
