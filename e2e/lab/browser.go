package lab

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// AddBrowser gives the user a browser in which they approve every page, and
// returns the function that counts its tabs.
func (l *Lab) AddBrowser(t *testing.T, user *User) (tabs func() int) {
	log := user.WriteFile("tabs", "")
	script := user.WriteFile("browser", "#!/bin/sh\necho \"$1\" >>\"$HOME/tabs\"\n")
	check.NoError(t, os.Chmod(script, 0o700))
	user.Setenv("BROWSER=" + script)
	pages := func() []string {
		data, _ := os.ReadFile(log)
		return strings.Fields(string(data))
	}

	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for visited := 0; t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
			for _, page := range pages()[visited:] {
				visited++
				if resp, err := l.Cloud.Client().Get(page); err != nil {
					t.Errorf("the browser: %v", err)
				} else {
					_ = resp.Body.Close()
				}
			}
		}
	})
	return func() int { return len(pages()) }
}
