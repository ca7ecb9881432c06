// Command headroom explains, checks and simulates autoscaling, moves traffic, and sets a Service's limit on fibers.
// Under the name kubectl-headroom or kn-headroom it is a plugin.
package main

import (
	"os"

	"github.com/headroom/headroom/internal/cli"
)

func main() {
	if cli.New(os.Args[0]).Execute() != nil {
		os.Exit(1)
	}
}
