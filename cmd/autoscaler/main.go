// Command autoscaler is a drop-in replacement for Knative Serving's autoscaler.
package main

import (
	"log"

	"knative.dev/pkg/injection"
	"knative.dev/pkg/signals"

	"github.com/headroom/headroom/internal/knative/autoscaler"
)

func main() {
	if err := autoscaler.Run(signals.NewContext(), injection.ParseAndGetRESTConfigOrDie()); err != nil {
		log.Fatal(err)
	}
}
