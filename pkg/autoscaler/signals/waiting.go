package signals

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/headroom/headroom/internal/base/queueing"
)

const (
	// An activator that has had none of so many requests is no longer in the path. Chance does that to one of four once in 5,000 times.
	passedOver = 30
	// stayMemory is the number of requests that their stay is an average of.
	stayMemory = 200
	// recentWaits is how far back the share that waited looks. Older requests count for less and less.
	recentWaits = time.Hour
)

// Waits estimates how many requests found no free replica within the WaitTime. Its JSON is a format to keep.
type Waits struct {
	// Requests and Waited count from when this autoscaler took the Revision up, or its mode last changed.
	Requests float64 `json:"requests"`
	Waited   float64 `json:"waited"`
	// Seconds is how long requests have waited in sum, short waits too.
	Seconds float64 `json:"seconds,omitempty"`
	// Percent is for about the last hour.
	Percent float64 `json:"percent"`
	// Recent is the requests that Percent stands for.
	Recent float64 `json:"recent,omitempty"`
}

// waits estimates how many of a Revision's requests find no free replica. No stat says so. The gap between an activator's
// count and the queue-proxies' does not tell either, since those are sampled, and over other seconds.
type waits struct {
	total Waits
	// recentRequests and recentWaited are decaying sums, as of recentAt.
	recentRequests, recentWaited float64
	recentAt                     time.Time

	// queues are the activators in the path. Each has its own share of the pods.
	queues []queue
	// busy and served are decaying sums, whose quotient is how long a request stays in flight, its wait included.
	busy, served float64
	irregularity queueing.Irregularity
	strays       strays
	// podlessSince is when requests began to find no pod, or zero.
	podlessSince time.Time
}

// queue is an activator, with the time and the total of requests when it last had one.
type queue struct {
	name     string
	at       time.Time
	requests float64
}

// observe returns how many of a report's arrivals waited. Before is the same reporter's last, and all the requests in flight with every reporter.
func (w *waits) observe(r, before report, all float64, rev *Revision, usual time.Duration) float64 {
	if r.inFlight <= 0 && r.arrivals <= 0 {
		return 0
	}
	w.total.Requests += max(r.arrivals, 0)
	if r.name != Scraper {
		w.noteQueue(r)
	}
	if rev.ReadyPods > 0 {
		w.podlessSince = time.Time{}
	} else if w.podlessSince.IsZero() {
		w.podlessSince = r.at
	}
	keep := max(1-r.arrivals/stayMemory, 0.5)
	w.busy, w.served = w.busy*keep+r.inFlight, w.served*keep+r.arrivals
	second := queueing.Second{InFlight: r.inFlight, Before: before.inFlight, Arrivals: r.arrivals, Duration: (w.busy + 1) / (w.served + 1)}
	w.irregularity.Observe(second)
	second.Irregularity = w.irregularity.Value()
	duration := cmp.Or(usual.Seconds(), second.Duration)
	patience := rev.WaitTime.Seconds() / duration
	waited, seconds := w.estimate(second, r, all-r.inFlight, patience, rev)
	seconds += w.strays.follow(r.at, rev, float64(len(w.queues)), all, duration)
	if r.name != Scraper && r.arrivals > 0 {
		met := w.strays.meet(r.arrivals, float64(rev.ReadyPods)*float64(rev.Concurrency)-all+r.arrivals/2, duration)
		waited += (1 - waited/r.arrivals) * met * math.Exp(-patience/Residual)
	}
	if seconds > 0 {
		w.total.Seconds += seconds
	}
	if r.arrivals <= 0 {
		return 0
	}

	fade := w.fade(r.at)
	w.recentRequests, w.recentWaited, w.recentAt = w.recentRequests*fade+r.arrivals, w.recentWaited*fade+waited, r.at
	w.total.Waited, w.total.Percent = w.total.Waited+waited, 100*w.recentWaited/w.recentRequests
	return waited
}

// fade returns how much is left of the recent sums at a time.
func (w *waits) fade(at time.Time) float64 {
	return math.Exp(-max(at.Sub(w.recentAt).Seconds(), 0) / recentWaits.Seconds())
}

func (w *waits) noteQueue(r report) {
	if r.arrivals <= 0 {
		return
	}
	w.queues = slices.DeleteFunc(w.queues, func(q queue) bool {
		return q.name == r.name || w.total.Requests-q.requests > passedOver && r.at.Sub(q.at) > LostAfter
	})
	if len(w.queues) < MostReporters {
		w.queues = append(w.queues, queue{r.name, r.at, w.total.Requests})
	}
}

// estimate returns how many of a second's arrivals waited, and the seconds that its requests did. It knows how
// requests reach the replicas. Others is the requests in flight with the other reporters, and patience the WaitTime in durations of a request.
func (w *waits) estimate(s queueing.Second, r report, others, patience float64, rev *Revision) (waited, seconds float64) {
	pods, limit, queues := float64(rev.ReadyPods), float64(rev.Concurrency), float64(len(w.queues))
	// A part of the others compete for the same slots.
	at := func(slots, part float64) (waited, seconds float64) {
		shared := s
		shared.InFlight, shared.Before = s.InFlight+part*others, s.Before+part*others
		return shared.WaitedLonger(slots, patience), shared.Waiting(slots) * s.InFlight / max(shared.InFlight, s.InFlight, 1e-9)
	}
	switch {
	case pods == 0 && r.name != Scraper && rev.Startup > 0 && max(rev.Startup, r.at.Sub(w.podlessSince)) < rev.WaitTime:
		return 0, s.InFlight
	case pods == 0 && r.name != Scraper:
		return s.Arrivals, s.InFlight
	case rev.HasFibers:
		return at(rev.Capacity, 1)
	case limit == 0 || pods == 0:
		return 0, 0
	case pods == 1 || rev.OneQueue:
		return at(pods*limit, 1)
	case r.name == Scraper || rev.Blind:
		each := max(s.InFlight+others, s.InFlight, 1e-9) / pods
		return s.Arrivals * queueing.Blind(each, limit, patience), queueing.BlindWaiting(each, limit) * s.InFlight / each
	case pods < queues:
		return at(limit, (queues/pods-1)/(queues-1))
	}
	// Some have one pod more than the rest, and the stats do not tell which.
	queues = max(queues, 1)
	each := math.Floor(pods / queues)
	waited, seconds = at(each*limit, 0)
	if larger := pods/queues - each; larger > 0 && waited+seconds > 0 {
		fewer, shorter := at((each+1)*limit, 0)
		waited, seconds = waited+larger*(fewer-waited), seconds+larger*(shorter-seconds)
	}
	return waited, seconds
}

func (w *waits) forgetTotals() {
	for i := range w.queues {
		w.queues[i].requests -= w.total.Requests
	}
	w.total, w.recentRequests, w.recentWaited = Waits{}, 0, 0
}

func (w *waits) asOf(now time.Time) Waits {
	if w.total.Requests > 0 {
		w.total.Recent = w.recentRequests * w.fade(now)
	}
	return w.total
}
