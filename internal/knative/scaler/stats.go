package scaler

import (
	"slices"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/internal/base/plausible"
)

// statLife is how long a reporter's concurrency stands. They report every second.
const statLife = 1500 * time.Millisecond

// latest holds the last word of each activator and of the scraper. Summing by
// reporter, not by the second, keeps two reports in one second from looking like a burst.
type latest []reported

type reported struct {
	reporter    string
	concurrency float64
	at          time.Time
}

func (l latest) inFlight(now time.Time) (requests float64) {
	for _, r := range l {
		if now.Sub(r.at) <= statLife {
			requests += r.concurrency
		}
	}
	return requests
}

// Record takes a stat as the collector does. The collector's windows average
// away the bursts that auto has to see, and a window of 1 s is empty half the time.
func (s *Scaler) Record(now time.Time, stat asmetrics.Stat) {
	if plausible.Stat(stat) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heardAt, s.restingTicks = now, 0
	if s.learning != nil {
		s.guard(func() { s.sample(now.Add(-1)) })
		s.learning.arrivals += stat.RequestCount - stat.ProxiedRequestCount
	}
	s.latest = slices.DeleteFunc(s.latest, func(r reported) bool { return r.reporter == stat.PodName || now.Sub(r.at) > statLife })
	s.latest = append(s.latest, reported{stat.PodName, stat.AverageConcurrentRequests - stat.AverageProxiedConcurrentRequests, now})
}

// inFlight returns how many requests run or wait now, erring towards more.
func (s *Scaler) inFlight(now time.Time) float64 {
	return max(s.concurrency.panic, s.latest.inFlight(now))
}
