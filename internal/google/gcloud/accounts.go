package gcloud

import (
	"os"
	"path/filepath"
	"strings"
)

// Accounts returns the email addresses that gcloud has a login file for.
func (c *Config) Accounts() (accounts []string) {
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
