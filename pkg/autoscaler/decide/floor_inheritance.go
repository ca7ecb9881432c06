package decide

import (
	"math"
	"strings"

	"github.com/headroom/headroom/internal/base/round"
)

// inheritanceFloor sizes a Revision for the traffic that it takes over.
type inheritanceFloor struct {
	// peak is the most replicas that the load has needed since the traffic arrived. As in panic mode, it only rises.
	peak int32
}

func (m inheritanceFloor) apply(f *facts, s size) ([]Limit, rule) {
	plan := &f.move.plan
	if !plan.Active() {
		return nil, nil
	}
	if !plan.ArrivedAt.IsZero() && s.load.Known() && !s.auto {
		m.peak = max(m.peak, round.Up(s.panicLoad/s.target))
	}
	floor := func(count int32, reason string) Limit {
		return Limit{Effect: Raises, Count: count, Rank: Promised, Kind: "inheritance", Reason: reason, Until: plan.Deadline, Arrivals: plan.Expected().Arrivals}
	}
	floors := []Limit{floor(f.inherited(s.replicas), "inherited from "+strings.Join(plan.From(), ", "))}
	if plan.WentBack {
		return append(floors, Limit{Effect: Caps, Count: max(floors[0].Count, 1), Kind: "rollout", Reason: "it has gone back, and more pods would answer no request"}), nil
	}
	if f.paced() && f.Revision.Concurrency > 0 && f.Revision.Settings.Inherit.Surge == nil && !s.areFibers {
		// The ingress picks its share at random, so even a steady load comes in bunches.
		bunches := floors[0]
		bunches.Count, bunches.Rank = min(bunches.Count+round.Up(math.Sqrt(plan.Expected().InFlight)/s.capacity), s.countFor(plan.Final(f.Traffic))), Spare
		floors = append(floors, bunches)
	}
	// Knative waits for initial-scale, but asks for neither that nor min-scale once a newer Revision has been made.
	if !s.areFibers && !f.Revision.Initialized {
		floors = append(floors, floor(f.startSize(), "the size that it started with"))
	}
	return append(floors, floor(m.peak, "the peak since its traffic arrived")), m
}

// inherited is the plan's size before buffer and bounds.
func (f *facts) inherited(r *replicas) int32 {
	plan := &f.move.plan
	count := r.countFor(plan.Expected())
	if surge := f.Revision.Settings.Inherit.Surge; surge != nil && !r.areFibers && plan.Duration(f.Traffic) > 0 {
		count = min(count, max(r.countFor(plan.Present(f.Traffic))+surge.Of(r.countFor(plan.Final(f.Traffic))), f.move.pace.nextPods, 1))
	}
	return count
}
