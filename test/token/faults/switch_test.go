package faults

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	processes  = 64
	identities = 4

	entryLife = 2 * time.Second
)

// An identitySet is one command that signs in as any of several identities.
type identitySet struct {
	args []string
	who  [identities]string

	// An identity is selected by its variables, or by its contents in the file.
	env      [identities][]string
	file     string
	contents [identities]string
}

// choose rewrites the file so that neither its size nor its time shows a change.
func (c identitySet) choose(i int) error {
	return errors.Join(safefile.Write(c.file, []byte(c.contents[i]), 0o600), os.Chtimes(c.file, time.Time{}, time.Unix(1e9, 0)))
}

// awsIdentities gives every identity the same role, so that only the keys beneath the
// cached session tell them apart.
func awsIdentities(u *clitest.User) identitySet {
	role := u.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{"arn:aws:iam::111122223333:root"}})
	c := identitySet{args: eks("--role-arn", roleARN, "--forward-session-name"), file: u.Write(".aws/credentials", "")}
	for i := range identities {
		name := fmt.Sprint("dev", i)
		keys := u.AddSession("arn:aws:sts::111122223333:assumed-role/staff/"+name, time.Hour)
		c.who[i], c.env[i], c.contents[i] = role.SessionARN(name), keys.Env(), "[default]\n"+keys.INI()
	}
	return c
}

func googleIdentities(u *clitest.User) identitySet {
	u.Setenv("CLOUDSDK_CONFIG=" + u.Path("gcloud"))
	c := identitySet{args: gke(), file: u.Path("gcloud/active_config")}
	for i := range identities {
		name := fmt.Sprint("dev", i)
		c.who[i], c.env[i], c.contents[i] = name+"@example.com", []string{"CLOUDSDK_ACTIVE_CONFIG_NAME=" + name}, name
		check.NoError(u.T, u.Cloud.AddGoogleUser(c.who[i]).WriteGcloud(u.Path("gcloud"), name))
	}
	return c
}

func TestSwitchingByVariablesNeverGivesTheWrongIdentity(t *testing.T) {
	u, random := clitest.New(t), seeded(2)
	sets := []identitySet{awsIdentities(u), googleIdentities(u)}
	runRounds(u, func() []outcome {
		picks := random.Perm(processes)
		return runConcurrently(func(n int) outcome {
			c, i := sets[n%len(sets)], picks[n]%identities
			return outcome{u.With(c.env[i]...).Run(c.args...), c.who[i : i+1]}
		})
	})
}

// A run that overlaps a switch may give either identity. What it must not do is
// store its token under the other's key, which the runs after it would show.
func TestSwitchingByFilesNeverGivesTheWrongIdentity(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a file cannot be replaced while other processes keep reading it")
	}
	u, random := clitest.New(t), seeded(3)
	sets := []identitySet{awsIdentities(u), googleIdentities(u)}
	choose := func(i int) {
		for _, c := range sets {
			if err := c.choose(i); err != nil {
				t.Error(err)
			}
		}
	}
	choose(0)
	u.Break(fakecloud.Any, fakecloud.Delay(10*time.Millisecond)) // so that switches land inside mints

	runRounds(u, func() []outcome {
		stop := repeat(func() time.Duration {
			choose(random.IntN(identities))
			return time.Duration(random.IntN(1000)) * time.Microsecond
		})
		outcomes := runConcurrently(func(n int) outcome {
			c := sets[n%len(sets)]
			return outcome{u.Run(c.args...), c.who[:]}
		})
		stop()
		for i := range identities {
			choose(i)
			for _, c := range sets {
				outcomes = append(outcomes, outcome{u.Run(c.args...), c.who[i : i+1]})
			}
		}
		return outcomes
	})
}

func TestSwitchDuringAMintDoesNotMislabelItsToken(t *testing.T) {
	t.Parallel()
	runEach(t, map[string]func(*clitest.User) identitySet{"eks": awsIdentities, "gke": googleIdentities}, func(t *testing.T, newSet func(*clitest.User) identitySet) {
		u := clitest.New(t)
		c := newSet(u)
		check.NoError(t, c.choose(0))
		u.Break(fakecloud.Any, fakecloud.Hang())
		wait := u.Start(u.Command(c.args...))
		eventually(t, "the call to the cloud", func() bool { return u.Count(fakecloud.Any) > 0 })
		check.NoError(t, c.choose(1))
		u.Restore(fakecloud.Any)

		u.WantPrincipal(wait(), c.who[0])
		u.WantPrincipal(u.Run(c.args...), c.who[1])
	})
}

type outcome struct {
	clitest.Result
	allowed []string
}

// runConcurrently runs many processes at once.
func runConcurrently(run func(n int) outcome) []outcome {
	var running sync.WaitGroup
	outcomes := make([]outcome, processes)
	for n := range processes {
		running.Go(func() { outcomes[n] = run(n) })
	}
	running.Wait()
	return outcomes
}

// runRounds runs a round with long-lived entries, so that a wrong one would stay to be
// seen; then one while the cache is cleared again and again; and then rounds for
// long enough that entries expire.
func runRounds(u *clitest.User, round func() []outcome) {
	start := time.Now()
	outcomes := round()

	u.SetSessionLifetime(entryLife)
	u.SetTokenLifetime(entryLife)
	stop := repeat(func() time.Duration {
		if r := u.Run("cache", "clear"); r.Code != 0 {
			u.T.Errorf("cache clear: %+v", r)
		}
		return 50 * time.Millisecond
	})
	outcomes = append(outcomes, round()...)
	stop()

	for expiry := time.Now().Add(entryLife); time.Now().Before(expiry); {
		outcomes = append(outcomes, round()...)
	}

	// Back at the start, every token that was issued is still good.
	u.SetClockOffset(-time.Since(start) - time.Minute)
	checkOutcomes(u, outcomes)
}

func checkOutcomes(u *clitest.User, outcomes []outcome) {
	answers, exact := 0, 0
	for _, o := range outcomes {
		// On a busy machine, so short a session can end before it is used.
		if o.Code == ExitLogin && strings.Contains(o.Stderr, "expired") {
			continue
		}
		who, err := u.Verify(u.WantCredential(o.Result).Token, clitest.Cluster)
		if err != nil || !slices.Contains(o.allowed, who.Name) {
			u.T.Fatalf("got %q, %v; want one of %q", who.Name, err, o.allowed)
		}
		answers++
		if len(o.allowed) == 1 {
			exact++
		}
	}
	u.T.Logf("%d runs, %d answers, %d with only one right identity; %d calls to the cloud",
		len(outcomes), answers, exact, u.Count(fakecloud.Any))
	if answers < len(outcomes)/2 {
		u.T.Error("too few runs gave a token")
	}
}

// repeat calls step in the background, pausing for as long as it says.
func repeat(step func() time.Duration) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-time.After(step()):
			case <-quit:
				return
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}
