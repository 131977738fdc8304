package gcpconfig

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const loginsDir = "legacy_credentials"

// IsAccount reports whether name could be one of gcloud's accounts: an email
// address, or a federated principal's URL. The path of its login is then inside
// gcloud's directory.
func IsAccount(name string) bool {
	parts := strings.FieldsFunc(directoryName(name), func(r rune) bool { return r == '/' || r == '\\' })
	isParent := func(part string) bool { return strings.TrimRight(part, " ") == ".." } // Windows ignores the spaces
	return IsAccountName(name) && name[0] != '-' && !slices.ContainsFunc(parts, isParent)
}

// LoginFile returns the path of the copy of an account's login that gcloud keeps
// beside its database, or "" if it has no directory.
func (c *Gcloud) LoginFile(account string) string {
	if c.Dir == "" {
		return ""
	}
	return filepath.Join(c.Dir, loginsDir, directoryName(account), "adc.json")
}

func directoryName(account string) string { return strings.ReplaceAll(account, ":", "") }

// HasDatabase reports whether gcloud could hold a login that has no file.
func (c *Gcloud) HasDatabase() bool {
	return c.Dir != "" && exists(filepath.Join(c.Dir, "credentials.db"))
}

// ADCFile returns the path that `gcloud auth application-default login` writes,
// or "" if gcloud has no directory.
func (c *Gcloud) ADCFile() string {
	if c.Dir == "" {
		return ""
	}
	return filepath.Join(c.Dir, "application_default_credentials.json")
}

// Accounts returns the email addresses that gcloud has a login file for.
func (c *Gcloud) Accounts() (accounts []string) {
	if c.Dir == "" {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(c.Dir, loginsDir)) // it is missing before the first login
	for _, entry := range entries {
		if strings.Contains(entry.Name(), "@") {
			accounts = append(accounts, entry.Name())
		}
	}
	return accounts
}
