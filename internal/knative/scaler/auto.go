package scaler

import (
	"math"
	"time"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/policy/auto"
	"github.com/headroom/headroom/pkg/policy/buffer"
	"github.com/headroom/headroom/pkg/policy/inherit"
)

// learning is the state of scale-buffer: auto.
type learning struct {
	*auto.Learner
	// arrivals counts the requests since the last sample.
	arrivals float64
	sampleAt time.Time
	// found is the size at the start, which is kept until foundUntil.
	found      int32
	foundUntil time.Time
}

// replicas describes what the buffer counts: pods or fibers.
func (s *Scaler) replicas() (asked, ready int32, requestsEach float64, startup time.Duration) {
	rev := s.revision
	if rev.hasFibers() && rev.Pool != nil {
		return rev.Pool.Spec.Fibers, rev.Pool.Status.ReadyFibers, float64(rev.Settings.Fibers.RequestsPerFiber),
			time.Duration(rev.Pool.Status.HomeStartupSeconds) * time.Second
	}
	return rev.Replicas, rev.Pods.Ready, s.spec.TotalValue, rev.Pods.Startup
}

// learn starts or ends the learning as the settings say, and brings it up to date.
func (d *decision) learn() {
	rev := d.revision
	if !rev.Settings.Buffer.Auto {
		d.learning = nil
		return
	}
	asked, _, _, startup := d.replicas()
	if d.learning == nil {
		d.learning = &learning{Learner: auto.New(rev.Stored.Learned, d.now), sampleAt: d.now.Add(time.Second)}
		if rev.Initialized {
			d.learning.found, d.learning.foundUntil = asked, d.now.Add(max(d.spec.StableWindow, reconnectTime))
		}
	}
	d.learning.SetStartup(startup)
	d.sample(d.now)
}

// inheritLearning takes over what the predecessor has learned. Until pods are asked for, it follows that.
func (d *decision) inheritLearning() {
	plan := d.move.plan
	if d.learning == nil || d.move.taught || !plan.ArrivedAt.IsZero() {
		return
	}
	if learned, known := plan.Learned(d.traffic); known {
		d.learning.Learner, d.move.taught = auto.New(learned, d.now), plan.Phase != inherit.Proving
	}
}

// sample feeds the Learner each second up to a time. Seconds without metrics teach nothing, nor do those before a move's traffic.
func (s *Scaler) sample(until time.Time) {
	l, plan := s.learning, s.move.plan
	if until.Sub(l.sampleAt) > time.Minute {
		l.sampleAt = until
	}
	for ; !l.sampleAt.After(until); l.sampleAt = l.sampleAt.Add(time.Second) {
		_, ready, each, _ := s.replicas()
		sample := auto.Sample{Arrivals: max(l.arrivals, 0), Capacity: float64(ready) * each}
		sample.InFlight, l.arrivals = max(s.latest.inFlight(l.sampleAt)-s.revision.Pods.DrainingLoad, 0), 0
		if s.spec.ScalingMetric == autoscaling.RPS && !s.revision.hasFibers() {
			sample.InFlight, sample.Capacity = sample.Arrivals, math.Inf(1)
		}
		blind := s.concurrency.err != nil && s.revision.Pods.Ready > 0 || l.sampleAt.Before(s.deafUntil)
		if (sample.InFlight > 0 || !blind) && (!plan.Active() || !plan.ArrivedAt.IsZero()) {
			l.Observe(sample)
		}
	}
}

// autoDemand replaces the KPA's demand, which counts a backlog, with the Learner's.
func (d *decision) autoDemand(sum *Sum) {
	l := d.learning
	_, _, each, _ := d.replicas()
	demand := round.Up(l.Load() / each)
	switch {
	case d.idle():
		demand = 0
	case !d.expectsTraffic():
		demand = min(max(demand, 1), sum.Demand)
	case d.move.plan.Active() && d.move.plan.ArrivedAt.IsZero():
		demand = sum.Demand // The Learner is paused, and the plan keeps a backlog from the KPA.
	default:
		demand = max(demand, 1, d.spec.ActivationScale)
	}
	sum.Demand, sum.DemandReason, sum.Target = demand, "without any backlog", each
}

// idle means that no request has come in a whole stable window.
func (d *decision) idle() bool {
	return d.concurrency.stable <= 0 && d.rps.stable <= 0 && (d.concurrency.err == nil || d.revision.Pods.Ready == 0) && !d.now.Before(d.deafUntil)
}

func (d *decision) need() auto.Need {
	if d.cachedNeed.Reason == "" {
		d.cachedNeed = d.learning.Need(d.revision.Settings.Buffer.WaitPercent/100, d.now)
	}
	return d.cachedNeed
}

// spare returns the buffer above so many replicas.
func (d *decision) spare(base int32) buffer.Spare {
	b, l := d.revision.Settings.Buffer, d.learning
	if l == nil || base == 0 && b.ReleaseWhenIdle {
		return buffer.For(b, base)
	}
	_, _, each, _ := d.replicas()
	need := d.need()
	total, reason := max(round.Up(need.Total/each), 1), need.Reason
	if plan := d.move.plan; plan.Active() && plan.ArrivedAt.IsZero() {
		// The Learner knows the final load. In a gradual rollout, a part of that needs a part of its buffer.
		if final := plan.Final(d.traffic).InFlight; final > float64(base)*each {
			total = base + round.Up(max(need.Total-final, 0)*math.Sqrt(float64(base)*each/final)/each)
		}
	}
	if d.now.Before(l.foundUntil) && l.found > total {
		total, reason = l.found, "auto: its size before, kept for a stable window"
	}
	return buffer.Bounded(b, buffer.Spare{Count: max(total-base, 0), Reason: reason})
}
