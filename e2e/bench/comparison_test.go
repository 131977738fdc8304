package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// A command is one row of a comparison.
type command struct {
	name   string
	user   *lab.User
	argv   []string
	before func() // untimed
	every  int    // a slow command runs only in every nth round
	copies int    // how many run at once
	times  []time.Duration
}

type comparison struct {
	b        *testing.B
	programs map[string][]string // the copies of each Go program, by name
	commands []*command
	runs     int
}

// How a file lies in the page cache changes its start-up time by several percent,
// so each program has many copies, which are run in rotation.
const programCopies = 16

// newComparison copies the Go programs, as unpacking an archive would. A file fresh
// from the linker is in the page cache in smaller pieces, and starts more slowly.
func newComparison(b *testing.B) *comparison {
	r := &comparison{b: b, programs: map[string][]string{}}
	contents := map[string][]byte{}
	for name, path := range map[string]string{
		lab.Plugin:               lab.Binary(b),
		"gke-gcloud-auth-plugin": lab.Binary(b),
		"aws-iam-authenticator":  lab.Tool(b, "aws-iam-authenticator"),
		"empty":                  lab.Build(b, "e2e/bench/empty", "empty"),
	} {
		program, err := os.ReadFile(path)
		check.NoError(b, err)
		contents[name] = program
	}
	for range programCopies {
		dir := lab.TempDir(b)
		for name, program := range contents {
			path := filepath.Join(dir, name)
			check.NoError(b, os.WriteFile(path, program, 0o755))
			r.programs[name] = append(r.programs[name], path)
		}
	}
	syscall.Sync() // so that no run competes with writing them to disk
	return r
}

func (r *comparison) add(name string, user *lab.User, argv ...string) *command {
	r.commands = append(r.commands, &command{name: name, user: user, argv: argv, before: func() {}, every: 1, copies: 1})
	return r.commands[len(r.commands)-1]
}

// run takes the commands in a new order each round, so that whatever else the
// machine does affects all of them equally. A first round warms the caches.
func (r *comparison) run() {
	for _, c := range r.commands {
		r.time(c)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := 0; r.b.Loop(); round++ {
		for _, i := range random.Perm(len(r.commands)) {
			if c := r.commands[i]; round%c.every == 0 {
				c.times = append(c.times, r.time(c))
			}
		}
	}
	r.b.ReportMetric(0, "ns/op")
	fmt.Println()
	for _, c := range r.commands {
		fmt.Printf("  %-58s %8.2f ms, median of %d\n", c.name, c.median().Seconds()*1000, len(c.times))
	}
}

func (r *comparison) time(c *command) time.Duration {
	for name, paths := range r.programs {
		c.user.Install(name, paths[len(c.times)%len(paths)])
	}
	c.before()
	cmds, stderr := make([]*exec.Cmd, c.copies), make([]strings.Builder, c.copies)
	for i := range cmds {
		cmd := c.user.Command(c.argv[0], c.argv[1:]...)
		// Each run stands for a new client. One that asked twice would be taken to
		// have had a 401.
		r.runs++
		cmd.Env = append(cmd.Env, fmt.Sprintf(
			`KUBERNETES_EXEC_INFO={"kind":"ExecCredential","apiVersion":%q,"spec":{"cluster":{"server":"https://run-%d.test"},"interactive":false}}`,
			lab.V1, r.runs))
		cmd.Stdout, cmd.Stderr, cmds[i] = new(strings.Builder), &stderr[i], cmd
	}

	start := time.Now()
	for _, cmd := range cmds {
		if err := cmd.Start(); err != nil {
			r.b.Fatalf("%s: %v", c.name, err)
		}
	}
	for i, cmd := range cmds {
		if err := cmd.Wait(); err != nil {
			r.b.Fatalf("%s: %v\n%s", c.name, err, &stderr[i])
		}
	}
	return time.Since(start)
}

func (c *command) median() time.Duration {
	return slices.Sorted(slices.Values(c.times))[len(c.times)/2]
}

func ratio(a, b *command) float64 { return float64(a.median()) / float64(b.median()) }

func atMost(what string, got, target float64) { verdict(what, got, "at most", target, got <= target) }

func atLeast(what string, got, target float64) { verdict(what, got, "at least", target, got >= target) }

func verdict(what string, got float64, bound string, target float64, met bool) {
	word := "met"
	if !met {
		word = "MISSED"
	}
	fmt.Printf("  %-58s %8.2f  %s %g: %s\n", what, got, bound, target, word)
}
