package cli

import (
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/inspect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect [FILE|-]",
		Short: "Explain a token, offline",
		Long: `Explain a token or an ExecCredential, ours or another plugin's, offline.

It reads FILE or standard input, up to 1 MiB, and prints no secret. The exit
code is 4 if the token breaks a rule, and 2 if the input is not a token.`,
		Example: `  kube-cloud-auth eks --cluster-name prod | kube-cloud-auth inspect
  aws eks get-token --cluster-name prod | kube-cloud-auth inspect -o json`,
		Args: cobra.MaximumNArgs(1),
	}
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := "-"
		if len(args) > 0 {
			path = args[0]
		} else if term.IsTerminal(int(a.stdin.Fd())) {
			return token.ErrConfig.Errorf("there is no token to inspect").
				WithRemedy(`pipe one in, name a file, or give "-" to paste one`)
		}
		data, err := inspect.Read(cmd.Context(), path, a.stdin)
		if err != nil {
			return err
		}
		return a.explainToken(data, *format == "json")
	}
	return cmd
}

func (a *app) explainToken(data []byte, asJSON bool) error {
	now := time.Now()
	report, err := inspect.Explain(data, now)
	if err != nil {
		return err
	}
	if asJSON {
		err = writeJSON(a.stdout, report)
	} else {
		err = report.WriteText(a.stdout, now)
	}
	if broken := report.Err(); err == nil && broken != nil {
		return alreadyShown{broken}
	}
	return err
}
