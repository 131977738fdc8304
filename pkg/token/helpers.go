package token

import (
	"io"
	"os"
	"time"
)

// Helpers permits a source to start the programs that the user's configuration
// calls for, such as a credential_process or gcloud. A source that is given no
// Helpers starts no process.
type Helpers struct {
	// Stdin is the terminal on which a helper may prompt. Nil gives it no input.
	Stdin *os.File

	// Stderr receives a helper's messages as it writes them. Nil drops them.
	Stderr io.Writer

	// Timeout bounds one run, after which the helper is killed together with its
	// children. Zero means 2 minutes.
	Timeout time.Duration
}
