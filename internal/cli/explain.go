package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/headroom/headroom/internal/cli/explain"
)

// watchPeriod is the autoscaler's tick.
const watchPeriod = 2 * time.Second

type explaining struct {
	explain.Gatherer
	namespace, service, output string
	out, messages              io.Writer
}

func newExplain(connector connector) *cobra.Command {
	e, watch, everywhere := &explaining{}, false, false
	command := &cobra.Command{
		Use:   "explain [SERVICE]",
		Short: "Show the sum behind the size of each of a Service's Revisions",
		Long: `Show the sum behind the size of each of a Service's Revisions, and what it is waiting for.
Without a name, show a row for each Service of the namespace. -A ends with the cluster's GPUs.

This asks the autoscaler through the API server, and changes nothing.`,
		Args: func(command *cobra.Command, args []string) error {
			if everywhere && len(args) > 0 {
				return errors.New("-A takes no name: give the Service's namespace with -n")
			} else if len(args) == 0 && !watch && !e.All {
				return nil
			}
			return oneService(command, args)
		},
	}
	connect := connector(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := checkOutput(e.output); err != nil {
			return err
		}
		c, err := connect()
		if err != nil {
			return err
		}
		e.Clients, e.namespace = c.Clients, c.namespace
		e.out, e.messages = command.OutOrStdout(), command.ErrOrStderr()
		if everywhere {
			e.namespace = ""
		}
		if len(args) == 0 {
			overview, err := e.Survey(command.Context(), e.namespace)
			if overview == nil {
				return err
			}
			return errors.Join(e.print(overview), err)
		}
		if e.service = args[0]; watch {
			return e.watch(command.Context())
		}
		service, err := e.Gather(command.Context(), e.namespace, e.service)
		if service == nil {
			return err
		}
		return errors.Join(e.print(service), err)
	}
	f := command.Flags()
	f.StringVarP(&e.output, "output", "o", "text", "the `FORMAT`: text or json")
	f.BoolVarP(&watch, "watch", "w", false, "print again whenever more than the load has changed")
	f.BoolVarP(&everywhere, "all-namespaces", "A", false, "show a row for each Service of every namespace, and the cluster's GPUs")
	f.BoolVar(&e.All, "all", false, "include older Revisions without traffic or pods")
	f.StringVar(&e.SystemNamespace, "system-namespace", "knative-serving", "the `NAMESPACE` of Knative Serving")
	return command
}

func (e *explaining) print(result fmt.Stringer) error { return printAs(e.output, e.out, result) }

// watch outlasts a restart of the autoscaler or the API server. Only a failure at the very start ends it.
func (e *explaining) watch(ctx context.Context) error {
	var shown *explain.Service
	for told := ""; ; {
		service, err := e.Gather(ctx, e.namespace, e.service)
		if service == nil && shown == nil {
			return err
		}
		if service != nil && (shown == nil || service.Gist() != shown.Gist()) {
			if shown = service; e.output == "text" {
				say(e.out, "--- %s", time.Now().Format(time.TimeOnly))
			}
			if err := e.print(service); err != nil {
				return err
			}
		}
		if err != nil && err.Error() != told {
			say(e.messages, "Error: %v", err)
		}
		told = fmt.Sprint(err)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchPeriod):
		}
	}
}
