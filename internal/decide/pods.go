package decide

import (
	"fmt"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/policy/inherit"
)

// starting reports whether the Revision has yet to show that its pods work, or is on standby.
func (d *pass) starting() bool {
	phase := d.move.plan.Phase
	return phase == inherit.Proving || phase == inherit.Standby || !d.Revision.Initialized && d.Revision.Pods.Ready == 0
}

// startAsStock asks for no more than stock Knative would, so that a broken image costs no fleet.
func (d *pass) startAsStock(sum *Sum) {
	rev, plan := d.Revision, d.move.plan
	start := rev.bound(max(rev.MinScale, d.Spec.InitialScale, 1))
	sum.Total = sum.Demand
	switch {
	case plan.Phase == inherit.Standby:
		sum.set(1, boundStarting, "a newer Revision is starting")
		d.Steering = true
	case plan.Active() && rev.Replicas != start, d.Stock.Overruled && rev.Replicas > start:
		sum.set(start, boundStarting, "proving the first pod")
		d.Steering = true
	case d.Stock.Overruled:
		// To a Revision that is activating, 0 means no change until its progress
		// deadline, and then the end: just what stock would do.
		sum.Demand, sum.Total = 0, 0
	}
}

// giveWay lowers the demand of a Revision whose traffic is leaving. Its
// stable window and its panic still describe load that has gone elsewhere.
func (d *pass) giveWay(sum *Sum) {
	load, known := d.load().Value()
	if !d.Revision.Settings.Inherit.Enabled || !known || d.move.plan.Active() || d.Deaf {
		return
	}
	most, why := sum.Demand, ""
	if remaining, known := d.Traffic.Remaining(); known {
		most = max(remaining.PodsAt(d.Spec.ScalingMetric, d.Spec.TargetValue), round.Up(load.Panic/d.Spec.TotalValue))
		why = "its traffic is moving to a newer Revision"
	} else if !d.Spec.Reachable && d.Revision.Initialized && d.busy() <= 0 {
		most, why = 1, "superseded, and its requests have ended"
	}
	if most < sum.Demand {
		sum.Demand, sum.DemandReason, d.leaving = most, why, true
	}
}

// fitPods keeps what Headroom adds within the room that there is.
func (d *pass) fitPods(sum *Sum) {
	certain := max(d.Revision.bound(sum.Demand), d.Revision.MinScale)
	moving := d.move.plan.Active() || d.leaving
	if sum.Total <= certain && !moving {
		return
	}
	limit := d.limit()
	if moving {
		// In a move the quota is full by design, and one refused pod would make the Revision unready.
		certain = min(certain, max(limit.Quota, 1))
	}
	wanted := sum.Total
	sum.lower(max(certain, min(sum.base(), limit.Needed), limit.Spare), boundRoom, limit.Cause)
	if sum.Total < wanted && sum.Buffer > 0 && !moving {
		d.notice(Notice{Warning: true, Reason: "BufferLimited", Message: fmt.Sprintf(
			"Asking for %d pods in place of %d with the whole buffer: %s", sum.Total, wanted, limit.Cause)})
	}
}
