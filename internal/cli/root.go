// Package cli is the headroom command.
package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// New returns the root command.
func New() *cobra.Command {
	root := &cobra.Command{
		Use: "headroom", Short: "Tools for Headroom, the autoscaler that has capacity ready before the traffic", SilenceUsage: true,
	}
	root.AddCommand(newSimulate(), newScale(connect))
	return root
}

// say writes a line for a person, who has no use for an error about that.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }
