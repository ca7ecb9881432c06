// Package simulator replays a trace of requests through the Scaler that runs
// in the cluster, with Knative's own KPA and metric windows. It is deterministic.
package simulator

import "github.com/headroom/headroom/internal/sim/simulator"

type (
	// Request is one request, in seconds.
	Request = simulator.Request
	// Options describe the Revision. Times count from the first arrival.
	Options = simulator.Options
	// Result is the outcome of a replay. Its figures leave out the warm-up, and end at the last arrival.
	Result = simulator.Result
	// Point is the worst of a stretch of time in a Result's Timeline.
	Point = simulator.Point
	// LampyrResult is the outcome of a replay on Lampyr, without the warm-up.
	LampyrResult = simulator.LampyrResult
)

// Run replays the requests, which must be in order of arrival.
func Run(requests []Request, o Options) (*Result, error) { return simulator.Run(requests, o) }

// RunLampyr replays the requests on one Lampyr Revision. With the setting
// max-fibers and without Stock it is autoscaled; otherwise max-scale is a fixed limit.
func RunLampyr(requests []Request, o Options) (*LampyrResult, error) {
	return simulator.RunLampyr(requests, o)
}
