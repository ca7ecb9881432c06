package decide

import (
	"math"
	"time"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/decide/buffer"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// deadband is how far, in replicas, the need must fall below a count before that many are enough.
const deadband = 0.15

// learning is the Memory of scale-buffer: auto.
type learning struct {
	// learner is shared with earlier Memories, so it is copied before it is changed.
	learner *auto.Learner
	need    auto.Need
	// total is the capacity that the Revision's own load needed last.
	total float64
	// demand is the replicas for that load without a buffer.
	demand int32
	// found is the size at which auto began. It is kept until foundUntil.
	found      int32
	foundUntil time.Time
	// taught means that the Learner has been given what the predecessor in this move had learned.
	taught bool
	excuse excuse
}

func (l learning) on() bool { return l.learner != nil }

func (f *facts) goal(r *replicas) auto.Goal {
	goal := auto.Goal{Share: f.Revision.Settings.Buffer.WaitPercent / 100}
	if f.queuesAtCapacity(r) {
		goal.Time = f.Revision.Settings.Buffer.WaitTime
	}
	if f.Timeout > 0 {
		goal.Time = min(goal.Time, max(f.Timeout-f.Profile.Longest, 0)) // A longer wait would end in a failure.
	}
	return goal
}

// queuesAtCapacity is false for a soft target. That is exceeded unseen, so it is no reason to have less that none waits, or that some may.
func (f *facts) queuesAtCapacity(r *replicas) bool {
	return r.areFibers || r.metric == autoscaling.Concurrency && float64(f.Revision.Concurrency) == r.capacity
}

// follow starts or ends the learning as the settings say, and brings it up to date.
func (l learning) follow(f *facts) learning {
	rev, r := &f.Revision, f.servers()
	if !rev.Settings.Buffer.Auto {
		return learning{}
	}
	if !l.on() {
		if l.learner = auto.Resume(rev.Stored.Learned, f.now); rev.Initialized {
			l.found, l.foundUntil = r.asked, f.now.Add(max(f.Spec.StableWindow, signals.ReconnectTime))
		}
	}
	learner := *l.learner
	learner.SetGoal(f.goal(&r))
	learner.SetStartup(f.Profile.Startup)
	if f.path.Activators > 0 {
		learner.SetQueues(min(f.path.Activators, max(f.Activators, 1)))
	} else if !r.areFibers && rev.Concurrency > 0 && !f.move.plan.Active() {
		learner.SetQueues(f.Activators)
	}
	l.excuse = l.excuse.follow(f, &r, learner.Slowed())
	// The seconds before a move's traffic say nothing about the load that is coming.
	if !f.move.awaitsTraffic() && !f.blind() {
		for _, second := range f.Seconds {
			learner.Observe(l.excuse.sample(f, &r, second))
		}
	}
	l.learner, l.need = &learner, learner.Need(f.now)
	if !f.trusts(&r) {
		l.need.Total = max(l.need.Total, l.total)
		if f.now.Before(l.foundUntil) {
			l.foundUntil = f.now.Add(max(l.foundUntil.Sub(f.now), signals.LostAfter))
		}
	}
	// A need that hovers about a whole number of replicas would start and stop one without end.
	if last := round.Up(l.total / r.capacity); l.need.Total < l.total && round.Up(l.need.Total/r.capacity+deadband) == last {
		l.need.Total = max(l.need.Total, (float64(last)-1+deadband/10)*r.capacity)
	}
	// While the replicas do not come, the queue's every ripple would cost a write and change nothing.
	if demand := round.Up(learner.Load() / r.capacity); r.ready >= demand || demand >= l.demand || demand < l.demand-l.demand/4 {
		l.demand = demand
	}
	l.total, l.taught = l.need.Total, l.taught && f.move.plan.Active()
	return l
}

// inherit gives a new Revision, which has no past, what its predecessor has learned. It copies that anew until its first pod is ready.
func (l learning) inherit(f *facts) learning {
	if !l.on() || l.taught || !f.move.awaitsTraffic() {
		return l
	}
	if learned, known := f.move.plan.Learned(f.Traffic); known {
		l.learner, l.taught = auto.New(learned, f.now), f.move.plan.Phase != inherit.Proving
		r := f.servers()
		l.learner.SetGoal(f.goal(&r))
		l.need = l.learner.Need(f.now)
	}
	return l
}

// autoDemand takes the place of the KPA's, which includes a margin.
func (f *facts) autoDemand(r *replicas) int32 {
	switch {
	case f.idle():
		return 0
	case !f.expectsTraffic():
		return r.stock // Its pods are the way back, and stay as on stock.
	case f.move.awaitsTraffic() || f.blind():
		return r.stock // The Learner is paused.
	}
	// The KPA applies activation-scale only under load, and not to a Revision whose idleness is still to be seen.
	return max(f.learning.demand, min(max(f.backlog.replicas, f.Spec.ActivationScale), r.stock), 1)
}

func (f *facts) autoSpare(r *replicas, base int32) buffer.Spare {
	l := &f.learning
	total, reason := max(round.Up(l.need.Total/r.capacity), 1), l.need.Reason
	if f.move.awaitsTraffic() {
		// The Learner knows the final load. In a gradual rollout, a part of that needs a part of its buffer.
		if final, present := f.move.plan.Final(f.Traffic).InFlight, float64(base)*r.capacity; final > present {
			total = base + round.Up(max(l.need.Total-final, 0)*math.Sqrt(present/final)/r.capacity)
		}
	}
	if f.now.Before(l.foundUntil) && l.found > total {
		total, reason = l.found, "auto: its size before, kept for a stable window"
	}
	return buffer.Spare{Count: max(total-base, 0), Reason: reason}
}

// autoDelay applies scale-down-delay where auto has taken the place of the KPA, which would.
type autoDelay struct{ totals recentPeak }

func (m autoDelay) apply(f *facts, s size) ([]Limit, rule) {
	if !s.auto {
		return nil, nil
	}
	if m.totals = m.totals.follow(s.Total, f.Spec.ScaleDownDelay, f.now); !f.holdsBack() {
		return nil, m
	}
	return []Limit{{Effect: Keeps, Count: min(m.totals.count(), s.asked, s.most), Kind: boundDelay}}, m
}
