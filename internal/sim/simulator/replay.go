package simulator

import (
	"errors"
	"math"
	"time"

	"go.uber.org/zap"

	"github.com/headroom/headroom/internal/base/minheap"
)

// patience is how long requests wait for a GPU once the trace is over and nothing runs or starts.
// It outlasts Knative's longest window, scale-down-delay and retention together, of an hour each.
const patience = 4 * time.Hour

// epoch is later than any wall clock. The KPA's constructor reads that, and so cannot affect a replay.
var epoch = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

var quiet = zap.NewNop().Sugar()

// replay is the event loop. Its times are seconds from the first arrival, which is at origin in the trace.
type replay struct {
	origin, warmup, end, now float64
	services                 []*service
	gpus                     gpus
	usage                    usage

	// The events to come: ends of requests, timers, each Service's next arrival, and the next second that matters.
	running  minheap.Heap[flight]
	timers   minheap.Heap[func()]
	arrivals minheap.Heap[*service]
	second   float64

	// waiting counts the requests that have come and not begun.
	waiting int
	// progressAt is when a request last ended, or the last pod gets ready.
	progressAt float64
	// err ends the replay.
	err error
}

func timeAt(seconds float64) time.Time {
	return epoch.Add(time.Duration(seconds * float64(time.Second)))
}

func (r *replay) clock() time.Time { return timeAt(r.now) }

// run takes events that fall together in this order: an end, a timer, an arrival, the reports and ticks.
func (r *replay) run() error {
	for r.second = 1; r.err == nil && (r.arrivals.Len() > 0 || r.waiting > 0); {
		switch r.now = min(r.running.Least(), r.timers.Least(), r.arrivals.Least(), r.second); r.now {
		case r.running.Least():
			f := r.running.Pop()
			f.pod.revision.finish(f)
			r.progressAt = max(r.progressAt, r.now)
		case r.timers.Least():
			r.timers.Pop()()
		case r.arrivals.Least():
			if r.arrivals.Pop().arrive(); r.arrivals.Len() == 0 {
				for _, s := range r.services {
					s.noteFinal()
				}
			}
		default:
			r.everySecond()
		}
	}
	return r.err
}

func (r *replay) everySecond() {
	next := math.Inf(1)
	if r.shareGPUs() {
		next = 0
	}
	for _, s := range r.services {
		if s.restsUntil <= r.now {
			s.everySecond()
		}
		next = min(next, s.restsUntil)
	}
	r.second = max(r.now+1, math.Ceil(next))

	switch {
	case r.now > 2*LongestReplay.Seconds():
		r.err = errors.New("the queue does not drain within the limit on a replay's length: is max-scale too low?")
	case r.gpus.limit > 0 && r.running.Len() == 0 && r.now > max(r.end, r.progressAt)+patience.Seconds():
		for _, s := range r.services {
			for _, a := range s.serving.activators {
				s.serving.expire(a, math.Inf(1))
			}
		}
	}
}

// usage is the pods that hold their room, with the figures of those from the warm-up to the last arrival.
type usage struct {
	pods, peak     int
	at, podSeconds float64
}

func (u *usage) add(pods int, r *replay) {
	if r.now >= r.warmup && u.at <= r.end {
		u.podSeconds += float64(u.pods) * (min(r.now, r.end) - max(u.at, r.warmup))
		u.peak = max(u.peak, u.pods)
	}
	u.pods, u.at = u.pods+pods, r.now
}
