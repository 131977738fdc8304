package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The exit codes. Terraform shows a plugin's code and hides its stderr, so each has
// one meaning, which never changes.
const (
	ExitOK          = 0
	ExitOther       = 1
	ExitConfig      = 2
	ExitLogin       = 3
	ExitDenied      = 4
	ExitUnreachable = 5
	ExitTunnel      = 6
)

// ExitCode returns the code for the outermost [token.Error] in err.
func ExitCode(err error) int {
	if err == nil {
		return ExitOK
	}
	if e, ok := errors.AsType[*token.Error](err); ok {
		switch e.Kind {
		case token.ErrConfig:
			return ExitConfig
		case token.ErrLogin:
			return ExitLogin
		case token.ErrDenied:
			return ExitDenied
		case token.ErrUnreachable:
			return ExitUnreachable
		case token.ErrTunnel:
			return ExitTunnel
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return ExitUnreachable
	}
	return ExitOther
}

const (
	// failuresFileName is the log's name in the cache directory.
	failuresFileName = "kube-cloud-auth-failures.jsonl"
	maxFailures      = 10
	maxFailureText   = 1000
	maxFailuresFile  = 256 << 10
)

// A Failure is one run that gave no token. The last few are kept for doctor to show,
// since Terraform hides the plugin's stderr. It holds only what stderr was told.
type Failure struct {
	Time     time.Time `json:"time"`
	Target   string    `json:"target"` // such as "eks prod"
	ExitCode int       `json:"exitCode"`
	Cause    string    `json:"cause"`
	Remedy   string    `json:"remedy,omitempty"`
}

// RecordFailure records f in the private directory dir. Of two runs that fail at the same
// moment, one may go unrecorded.
func RecordFailure(dir string, f Failure) error {
	if err := safefile.MakePrivateDir(dir); err != nil {
		return err
	}
	f.Target, f.Cause, f.Remedy = oneline.Clip(f.Target, maxFailureText), oneline.Clip(f.Cause, maxFailureText), oneline.Clip(f.Remedy, maxFailureText)
	failures := append(RecentFailures(dir), f)

	var lines bytes.Buffer
	for _, failure := range failures[max(0, len(failures)-maxFailures):] {
		if err := json.NewEncoder(&lines).Encode(failure); err != nil {
			return err
		}
	}
	return safefile.Write(filepath.Join(dir, failuresFileName), lines.Bytes(), 0o600)
}

// RecentFailures returns what can be read of the log in dir, the oldest first.
func RecentFailures(dir string) []Failure {
	if safefile.CheckPrivateDir(dir) != nil {
		return nil
	}
	data, _ := safefile.Read(filepath.Join(dir, failuresFileName), maxFailuresFile)
	var failures []Failure
	for line := range bytes.Lines(data) {
		var f Failure
		if json.Unmarshal(line, &f) == nil {
			failures = append(failures, f)
		}
	}
	return failures
}
