package scaling

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/base/queueing"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// A shadow gets the stats that its pods would have led to. A queue that only the real pods' lateness caused is taken out,
// and one that the shadow's would cause is put in. With the same pods and the same activators, that changes nothing.

// source is a real reporter: an activator, or the queue-proxies.
type source struct {
	name string
	// at is when it last reported.
	at time.Time
	// signedOff means that it has no load, and may say no more.
	signedOff bool
	actual    queueing.Fluid
	split     queueing.Split
	// queues are the shadow's reporters for its requests. The first has its name, and the others stand for activators that divide them.
	queues []shadowQueue
}

type shadowQueue struct {
	queueing.Fluid
	name     string
	inFlight float64
}

func (r *source) inFlight() (sum float64) {
	for i := range r.queues {
		sum += r.queues[i].inFlight
	}
	return sum
}

func (s *shadow) inFlight() (sum float64) {
	for _, r := range s.sources {
		sum += r.inFlight()
	}
	return sum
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

// record takes a stat of the real Scaler's.
func (s *shadow) record(now time.Time, stat asmetrics.Stat) {
	s.catchUp(now)
	inFlight, arrivals := stat.AverageConcurrentRequests-stat.AverageProxiedConcurrentRequests, stat.RequestCount-stat.ProxiedRequestCount
	i := slices.IndexFunc(s.sources, func(r *source) bool { return r.name == stat.PodName })
	if i < 0 && inFlight > 0 && len(s.sources) < signals.MostReporters {
		i, s.sources = len(s.sources), append(s.sources, &source{name: stat.PodName})
	}
	if i < 0 {
		s.report(now, stat.PodName, inFlight, arrivals)
	} else {
		s.convert(now, s.sources[i], max(inFlight, 0), max(arrivals, 0))
	}
}

// catchUp goes on reporting for those that have signed off while the shadow still has their requests, and forgets the silent.
func (s *shadow) catchUp(now time.Time) {
	s.sources = slices.DeleteFunc(s.sources, func(r *source) bool {
		for r.signedOff && r.inFlight() > 0 && now.Sub(r.at) > signals.Life && now.Sub(r.at) < time.Minute {
			s.convert(r.at.Add(time.Second), r, 0, 0)
		}
		return now.Sub(r.at) > signals.LostAfter
	})
}

func (s *shadow) convert(now time.Time, r *source, inFlight, arrivals float64) {
	// faded is where the last of a queue's requests counts as ended.
	const faded = 0.2
	actual, sharers := s.owner, 1.0
	if r.name != signals.Scraper {
		sharers = float64(max(actual.meter.Activators(), 1))
	}
	guess := time.Second
	if s.mode == settings.Stock && s.actual.Revision.Pods.Ready > 0 {
		guess = time.Minute // Short requests would have been seen to end.
	}
	s.duration = cmp.Or(actual.report.Source.Profile.Usual, s.duration)
	second := queueing.Second{InFlight: inFlight, Arrivals: arrivals, Duration: cmp.Or(s.duration, guess).Seconds(), Irregularity: actual.meter.Irregularity()}
	second.InFlight = r.actual.Offered(second, slots(&s.actual.Revision)/sharers)
	r.at, r.signedOff = now, inFlight <= 0

	first, queues := 0, 1
	if activators := s.dividers(r); activators > 0 {
		first, queues = 1, activators
	}
	for i, part := range r.split.Divide(second, first, queues) {
		if i == len(r.queues) {
			r.queues = append(r.queues, shadowQueue{name: r.name + "/" + strconv.Itoa(i)})
			r.queues[0].name = r.name
		}
		q := &r.queues[i]
		before := q.inFlight
		if q.inFlight = min(q.InFlight(part, s.slotsOf(r, i, queues, sharers), actual.meter.Timed()), plausible.LargestLoad); part.InFlight <= 0 && q.inFlight < faded {
			q.inFlight = 0
		}
		if before > 0 || q.inFlight > 0 || part.Arrivals > 0 || i == 0 && (first == 0 || r.name == signals.Scraper) {
			s.report(now, q.name, q.inFlight, part.Arrivals)
		}
	}
	if first > 0 && r.inFlight() > 0 {
		s.windows.Record(now, min(s.scaler.meter.Behind()/sharers, r.inFlight()), 0) // The KPA counts them as load.
	}
}

// dividers returns how many of the shadow's activators would share a source's requests, or 0 if they would take the same way.
func (s *shadow) dividers(r *source) int {
	wanted := float64(s.scaler.activators())
	if r.name == signals.Scraper {
		return int(wanted)
	}
	if actual := float64(s.owner.report.Path.Activators); actual > 0 && wanted >= 1.5*actual {
		return int(math.Round(wanted / actual))
	}
	return 0
}

// slotsOf returns those of a source's ith queue. The source has a part of the pods as one of so many sharers, and so many queues divide that.
func (s *shadow) slotsOf(r *source, i, queues int, sharers float64) float64 {
	rev := &s.scaler.around.Revision
	all, pods := slots(rev), int(rev.Pods.Ready)
	if all == 0 || math.IsInf(all, 1) {
		return all
	}
	own, free := all/sharers/float64(queues), 0.0
	switch {
	case s.scaler.hasOneQueue() || s.scaler.isBlind() || pods == 1:
		free = all - s.inFlight() + r.queues[i].inFlight
	case i == 0 || sharers > 1:
	case pods >= queues:
		own = float64((pods+queues-1-(i-1)%queues)/queues) * float64(rev.Concurrency) // The first have one pod more.
	default:
		// Several activators have the same pod.
		free = all / float64(pods)
		rivals := 0.0
		for j := (i-1)%pods + 1; j < len(r.queues); j += pods {
			if rivals++; j != i {
				free -= r.queues[j].inFlight
			}
		}
		own = all / float64(pods) / rivals
	}
	return max(own, free)
}

func (s *shadow) report(now time.Time, name string, inFlight, arrivals float64) {
	if s.mode == settings.Stock {
		s.windows.RecordOnly(s.owner.spec.ScalingMetric, now, inFlight, arrivals)
	} else {
		s.windows.Record(now, inFlight, arrivals)
	}
	s.scaler.Record(now, asmetrics.Stat{PodName: name, AverageConcurrentRequests: max(inFlight, 0), RequestCount: max(arrivals, 0)})
}
