// Package simulator replays a trace of requests through the Scaler that runs
// in the cluster, with Knative's own KPA and metric windows. It is deterministic.
package simulator

import (
	"errors"
	"fmt"
	"time"

	"github.com/headroom/headroom/internal/knative/annotations"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// LongestReplay is a limit, since a replay's time grows with its length as well as with its requests.
const LongestReplay = 100 * 24 * time.Hour

const longestStartup = 24 * time.Hour

// These bound a replay's memory, whatever the settings ask for.
const mostPods, mostActivators = 1_000_000, 64

var (
	errTooManyPods = errors.New("the replay asks for more than the limit of a million pods: set a lower min-scale or max-scale, or a higher target")
	errTooLong     = fmt.Errorf("the trace is longer than the limit of %.0f days", LongestReplay.Hours()/24)
	errNoRequests  = errors.New("the trace has no requests")
)

// Request is one request, in seconds.
type Request struct{ Arrival, Duration float64 }

// Options describe the Revision. Times count from the first arrival.
type Options struct {
	// Startup is how long a pod, or a fiber home, takes to get ready.
	Startup time.Duration
	// SlowestStartup, if not 0, has each take a time from Startup to this, with a fixed seed.
	SlowestStartup time.Duration
	// Activators is how many the cluster has. 0 is one.
	Activators int
	// Timeout is the Revision's timeoutSeconds, which counts from a request's arrival. 0 is none.
	Timeout time.Duration
	// Concurrency is the containerConcurrency. 0 is no limit.
	Concurrency int
	// Settings are autoscaling annotations, Knative's or Headroom's, without their prefix.
	Settings map[string]string
	// Stock runs Knative's KPA without Headroom.
	Stock bool
	// Warmup is left out of the figures.
	Warmup time.Duration
	// RolloutAt, if not 0, is when a new Revision with the same settings is made.
	RolloutAt time.Duration
	// Points is the most points in the Result's Timeline.
	Points int
	// Start is the date of the first arrival. Only scale-schedule needs it.
	Start time.Time
}

// Result is the outcome of a replay. Its figures leave out the warm-up, and end at the last arrival.
type Result struct {
	Requests int `json:"requests"`
	// Waited counts the requests that waited for longer than scale-buffer-wait-time, or never began.
	Waited int `json:"waited"`
	// Refused are those among them that got 503, at max-fibers or from a pod whose own queue was full.
	Refused int `json:"refused"`
	// TimedOut counts those that reached the Timeout, waiting or running.
	TimedOut int `json:"timed_out"`
	// WaitedPercent is Waited as a percentage of Requests.
	WaitedPercent float64 `json:"waited_percent"`
	// WaitedSeconds is the sum of all waits, short ones too.
	WaitedSeconds  float64 `json:"waited_seconds"`
	WaitP99Seconds float64 `json:"wait_p99_seconds"`
	// A pod counts while it holds its room: from its start to the end of its drain. With fibers, the pods are the homes.
	MeanPods float64 `json:"mean_pods"`
	PeakPods int     `json:"peak_pods"`
	// FinalPods is the number wanted at the last arrival, and FinalReason the sum behind it.
	FinalPods   int    `json:"final_pods"`
	FinalReason string `json:"final_reason,omitempty"`

	// Starts holds when each request began to be served, or NaN if it never did.
	Starts   []float64 `json:"-"`
	Timeline []Point   `json:"-"`
}

// Point is the worst of a stretch of time that begins At.
type Point struct {
	At float64
	// Demand is the most requests that would have run at once without waiting, and Capacity the least that could.
	Demand, Capacity float64
	// Wait is the longest wait of a request that arrived then.
	Wait float64
}

// Run replays the requests, which must be in order of arrival. The Service begins with one ready pod.
func Run(requests []Request, o Options) (*Result, error) {
	pool, err := runPool([]Member{{Requests: requests, Options: o}}, 0, 0, 1)
	if err != nil {
		return nil, err
	}
	return &pool.Services[0].Result, nil
}

func (o Options) annotations() (map[string]string, error) {
	prefixed := annotations.Prefixed(o.Settings)
	var errs []error
	for _, problem := range annotations.AnyCluster().Check(settings.Annotations{Revision: prefixed}) {
		errs = append(errs, errors.New(problem.Message))
	}
	return prefixed, errors.Join(errs...)
}

func checkRequests(requests []Request) error {
	for i, r := range requests {
		if !(r.Duration >= 0 && r.Arrival >= requests[max(i-1, 0)].Arrival) {
			return fmt.Errorf("request %d has a negative duration or is out of order", i+1)
		}
		if !(r.Arrival-requests[0].Arrival+r.Duration <= LongestReplay.Seconds()) {
			return errTooLong
		}
	}
	return nil
}

// check takes the seconds from the first arrival to the last.
func (o Options) check(span float64) error {
	switch length := time.Duration(span * float64(time.Second)); {
	case o.Startup < 0 || o.slowestStartup() > longestStartup:
		return fmt.Errorf("the start-up time must be from 0s to %v", longestStartup)
	case o.SlowestStartup != 0 && o.SlowestStartup < o.Startup:
		return fmt.Errorf("the slowest start-up of %v must be no shorter than the start-up of %v", o.SlowestStartup, o.Startup)
	case o.Concurrency < 0 || o.Concurrency > 1000:
		return errors.New("the concurrency must be from 0 (no limit) to 1000, as in Knative")
	case o.Activators < 0 || o.Activators > mostActivators:
		return fmt.Errorf("the number of activators must be from 1 to %d", mostActivators)
	case o.Timeout < 0:
		return errors.New("the timeout must be 0s (none) or more")
	case o.Warmup < 0 || o.Warmup > length:
		return fmt.Errorf("the warm-up of %v must be within the trace, whose arrivals span %v", o.Warmup, length.Round(time.Millisecond))
	case o.RolloutAt < 0 || o.RolloutAt > length:
		return fmt.Errorf("the rollout at %v must be within the trace, whose arrivals span %v", o.RolloutAt, length.Round(time.Millisecond))
	}
	return nil
}

func (o *Options) slowestStartup() time.Duration { return max(o.SlowestStartup, o.Startup) }
