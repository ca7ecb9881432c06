package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/headroom/headroom/internal/cli/explain"
	"github.com/headroom/headroom/internal/cli/shift"
)

func newShift(connector connector) *cobra.Command {
	s := shift.Shift{Poll: pollPeriod}
	command := &cobra.Command{
		Use:   "shift SERVICE --to REVISION",
		Short: "Warm a Revision, and then move a Service's traffic to it",
		Long: `Warm the Revisions that will gain traffic, wait for their pods, move the traffic, and end the warming.

SERVICE is a Knative Service or KServe's InferenceService. The other Revisions share the rest of the traffic in
their present proportions, and tags stay. An interrupt, a timeout or an error leaves no warming behind.`,
		Args: oneService,
	}
	connect := connector(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case s.To == "":
			return errors.New("name a Revision with --to, or " + shift.Latest)
		case s.Percent < 0 || s.Percent > 100:
			return fmt.Errorf("--percent must be from 0 to 100, not %d", s.Percent)
		case s.Timeout <= 0:
			return errors.New("--timeout must be positive")
		}
		c, err := connect()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		// Ctrl-C also ends the reader of a pipe, and a write to that must not end this before it has cleaned up.
		signal.Ignore(syscall.SIGPIPE)
		start := time.Now()
		s.Clients, s.Namespace, s.Name = c.Clients, c.namespace, args[0]
		s.Progress = func(line string) {
			say(command.ErrOrStderr(), "%4.0fs  %s", time.Since(start).Seconds(), explain.Printable(line))
		}
		outcome, err := s.Run(ctx)
		if err == nil {
			say(command.OutOrStdout(), "%s", outcome)
		}
		return err
	}
	f := command.Flags()
	f.StringVar(&s.To, "to", "", "the `REVISION`, or "+shift.Latest+" for the latest one and those of later deploys")
	f.Int64Var(&s.Percent, "percent", 100, "the Revision's part of the traffic afterwards, a `NUMBER` from 0 to 100")
	f.DurationVar(&s.Timeout, "timeout", 20*time.Minute, "how long to wait for the pods, and then for the Route")
	f.BoolVar(&s.DryRun, "dry-run", false, "say what would be done, and change nothing")
	f.BoolVar(&s.NoWarm, "no-warm", false, "move the traffic at once, though requests will wait for pods")
	f.StringVar(&s.SystemNamespace, "system-namespace", "knative-serving", "the `NAMESPACE` of Knative Serving")
	return command
}
