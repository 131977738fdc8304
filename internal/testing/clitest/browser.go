package clitest

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// With this variable set, the test binary is a browser. It appends the URL to the
// named file, and the test decides what to do with the page.
const tabsVariable = "CLITEST_TABS"

func recordTab(path string) {
	if tabs, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintln(tabs, os.Args[len(os.Args)-1])
	}
}

// A Browser records the pages that the binary opens.
type Browser struct {
	user    *User
	visited int // tabs
}

// InstallBrowser gives the user a browser.
func (u *User) InstallBrowser() *Browser {
	self, err := os.Executable()
	check.NoError(u.T, err)
	u.Setenv("BROWSER="+self, tabsVariable+"="+u.Write("tabs", ""))
	return &Browser{user: u}
}

// Tabs returns the URLs that have been opened.
func (b *Browser) Tabs() []string {
	return strings.Fields(check.ReadFile(b.user.T, b.user.Path("tabs")))
}

// WantTabs requires that exactly want pages have been opened.
func (b *Browser) WantTabs(want int) {
	b.user.T.Helper()
	if got := len(b.Tabs()); got != want {
		b.user.T.Errorf("%d tabs were opened, want %d", got, want)
	}
}

// NextTab waits for another page to be opened.
func (b *Browser) NextTab() *url.URL {
	b.user.T.Helper()
	b.user.WaitFor("a browser tab", func() bool { return len(b.Tabs()) > b.visited })
	page, err := url.Parse(b.Tabs()[b.visited])
	check.NoError(b.user.T, err)
	b.visited++
	return page
}

// Visit loads a page and follows its redirects, which approves a login.
func (b *Browser) Visit(page string) (status int) {
	b.user.T.Helper()
	resp, err := b.user.Client().Get(page)
	check.NoError(b.user.T, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

// WaitFor polls until done reports true, and stops the test if it never does.
func (u *User) WaitFor(what string, done func() bool) {
	u.T.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.T.Fatalf("timed out waiting for %s", what)
		}
	}
}
