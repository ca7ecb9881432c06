// Command headroom simulates autoscaling settings on a trace, and sets a Service's limit on fibers.
package main

import (
	"os"

	"github.com/headroom/headroom/internal/cli"
)

func main() {
	if cli.New().Execute() != nil {
		os.Exit(1)
	}
}
