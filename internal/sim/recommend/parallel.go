package recommend

import (
	"cmp"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// RunEach replays the requests with each of the options, side by side.
func RunEach(requests []simulator.Request, options []simulator.Options) ([]*simulator.Result, error) {
	return inParallel(options, workers(len(requests)), func(o simulator.Options) (*simulator.Result, error) { return simulator.Run(requests, o) })
}

// workers is how many replays of so many requests to run at once: one on each core, within about 2 GiB.
func workers(requests int) int {
	const mostAtOnce = 100_000_000
	return max(1, min(runtime.GOMAXPROCS(0), mostAtOnce/max(requests, 1)))
}

// inParallel returns the outputs in the order of the inputs, and the first of the errors in that order.
func inParallel[In, Out any](inputs []In, workers int, call func(In) (Out, error)) ([]Out, error) {
	outputs, errs := make([]Out, len(inputs)), make([]error, len(inputs))
	var group errgroup.Group
	group.SetLimit(workers)
	for i, input := range inputs {
		group.Go(func() error {
			outputs[i], errs[i] = call(input)
			return nil
		})
	}
	_ = group.Wait()
	return outputs, cmp.Or(errs...)
}
