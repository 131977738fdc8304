package doctor

import (
	"fmt"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
)

// A Report is the outcome of [Run]. Its JSON form is a promise: fields may be
// added, and none is renamed or removed. Its sentences may change.
type Report struct {
	ExitCode       int              `json:"exitCode"`
	Steps          []Step           `json:"steps"`
	Principal      string           `json:"principal,omitempty"`
	User           *User            `json:"user,omitempty"`
	RecentFailures []plugin.Failure `json:"recentFailures"`
}

// A User is who the cluster takes the caller to be.
type User struct {
	Name   string   `json:"username"`
	Groups []string `json:"groups"`
}

// A Status is how a step went.
type Status string

// The statuses. Only StatusFailed ends a run.
const (
	StatusOK      Status = "ok"
	StatusWarning Status = "warning"
	StatusSkipped Status = "skipped"
	StatusFailed  Status = "failed"
)

// A Step is one check on the way from a kubeconfig to a Kubernetes user.
type Step struct {
	Name         string   `json:"name"`
	Status       Status   `json:"status"`
	Milliseconds float64  `json:"milliseconds"`
	Summary      string   `json:"summary"`
	Notes        []string `json:"notes,omitempty"`
	Remedy       string   `json:"remedy,omitempty"`
}

func (s *Step) summarize(format string, args ...any) { s.Summary = fmt.Sprintf(format, args...) }

func (s *Step) skip(why string) { s.Status, s.Summary = StatusSkipped, why }

func (s *Step) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Notes, text) {
		s.Notes = append(s.Notes, text)
	}
}

func (s *Step) warn(format string, args ...any) {
	s.Status = StatusWarning
	s.note(format, args...)
}
