package scaling

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/base/queueing"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// shadowStats turns the real stats into those that a shadow's pods would have led to. A queue
// that only the real pods' lateness caused is taken out, and one that the shadow's would cause is put in.
type shadowStats struct {
	*signals.Windows
	queues map[string]*shadowQueue
}

// shadowQueue is the requests of one activator, or of the queue-proxies.
type shadowQueue struct {
	actual, shadow queueing.Fluid
	// at is when it last reported, and inFlight what the shadow had then.
	at       time.Time
	inFlight float64
}

// slots returns how many requests a Revision can serve at once.
func slots(rev *decide.Revision) float64 {
	switch {
	case rev.Pods.Ready == 0:
		return 0
	case rev.Pool != nil:
		return float64(rev.Pool.Status.ReadyFibers) * float64(rev.Settings.Fibers.RequestsPerFiber)
	case rev.Concurrency == 0:
		return math.Inf(1)
	}
	return float64(rev.Pods.Ready) * float64(rev.Concurrency)
}

// convert also records its result in the windows. The activators divide the slots between them, unless the shadow has one queue.
func (s *shadowStats) convert(now time.Time, stat asmetrics.Stat, realSlots, shadowSlots, duration float64, activators int32, oneQueue bool) asmetrics.Stat {
	inFlight, arrivals := stat.AverageConcurrentRequests-stat.AverageProxiedConcurrentRequests, stat.RequestCount-stat.ProxiedRequestCount
	maps.DeleteFunc(s.queues, func(_ string, q *shadowQueue) bool { return now.Sub(q.at) > signals.LostAfter })
	free := shadowSlots
	if stat.PodName != signals.Scraper {
		realSlots, shadowSlots = realSlots/float64(max(activators, 1)), shadowSlots/float64(max(activators, 1))
	}
	if oneQueue {
		for _, name := range slices.Sorted(maps.Keys(s.queues)) {
			if name != stat.PodName {
				free -= s.queues[name].inFlight
			}
		}
		shadowSlots = max(shadowSlots, free)
	}
	if q := s.queues[stat.PodName]; q != nil || inFlight > 0 && len(s.queues) < signals.MostReporters {
		q = cmp.Or(q, &shadowQueue{})
		if q.at, s.queues[stat.PodName] = now, q; inFlight > 0 {
			inFlight = min(q.shadow.InFlight(q.actual.Offered(inFlight, realSlots, duration), shadowSlots, duration), plausible.LargestLoad)
			q.inFlight = inFlight
		} else {
			delete(s.queues, stat.PodName) // An activator's zero is its last word, so the shadow's must be zero too.
		}
	}
	s.Record(now, inFlight, arrivals)
	return asmetrics.Stat{PodName: stat.PodName, AverageConcurrentRequests: max(inFlight, 0), RequestCount: max(arrivals, 0)}
}
