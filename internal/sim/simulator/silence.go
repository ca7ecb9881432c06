package simulator

import (
	"math"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// parkedFor is how long the cluster's autoscaler leaves a Revision at zero pods alone, if auto has learned of it.
const parkedFor = 15 * time.Second

// rest lets a Service skip the reports and ticks that would change nothing.
type rest struct {
	// busyAt is when a request last came or ended, or a pod came, got ready or went.
	busyAt float64
	// restsUntil is 0 unless it rests. The last second that it has reported is then restsFrom.
	restsFrom, restsUntil float64
}

func (s *service) tryToRest() {
	now, until := s.replay.now, math.Inf(1)
	for _, v := range s.revisions {
		if until = min(until, v.changesAt()); until <= now+tickSeconds {
			return
		}
	}
	s.restsFrom, s.restsUntil = now, until
}

// changesAt returns the time up to which nothing would change if no request came and no other pod wanted its room.
func (v *revision) changesAt() float64 {
	now := v.replay.now
	goesToZero := v.replicas > 0 && v.desired == 0 && v.minScale == 0
	if !v.initialized || v.inFlight > 0 || v.starting.Len() > 0 || goesToZero || now-v.service.busyAt < v.settlingTime().Seconds() {
		return 0
	}
	until := math.Inf(1)
	if v.headroom != nil {
		report := v.headroom.Report()
		if report.State.Plan.Active() {
			return 0
		}
		if changes := report.Outlook.Changes; !changes.IsZero() {
			until = changes.Sub(epoch).Seconds() - tickSeconds
		}
		if since := report.State.UnusedSince; since != 0 {
			until = min(until, float64(since-epoch.Unix())+v.settings.Buffer.KeepWarm.Seconds())
		}
		if report.Learner != nil {
			rests := report.Learner.Rests(v.replay.clock())
			if v.replicas == 0 {
				rests = max(rests, parkedFor)
			}
			until = min(until, now+rests.Seconds())
		}
	}
	return until - tickSeconds
}

// settlingTime is how long a Revision's size may follow from a load that has ended.
func (v *revision) settlingTime() time.Duration {
	if v.replicas == 0 {
		return v.spec.StableWindow
	}
	return v.spec.StableWindow + v.spec.ScaleDownDelay + time.Minute
}

// wake ends a rest, and fills the windows with the zeros that the scrapes would have found.
func (s *service) wake() {
	if s.restsUntil == 0 {
		return
	}
	r := s.replay
	next := math.Ceil(r.now)
	s.restsUntil, r.second = 0, min(r.second, next)
	for _, v := range s.revisions {
		for second := max(s.restsFrom+1, next-v.spec.StableWindow.Seconds()-tickSeconds); second < next && v.scraped(); second++ {
			v.hear(timeAt(second), asmetrics.Stat{PodName: signals.Scraper})
			v.record(timeAt(second), 0, 0)
		}
	}
}
