package scaler

import (
	"fmt"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/policy/buffer"
	"github.com/headroom/headroom/pkg/policy/inherit"
)

// sizePods fills in the Report's sum of pods.
func (d *decision) sizePods() {
	rev := d.revision
	sum := Sum{
		Metric: d.spec.ScalingMetric, Load: d.load().stable, PanicLoad: d.load().panic, Target: d.spec.TargetValue,
		NoData: !d.pods.valid, Demand: d.pods.demand,
	}
	if d.starting() {
		d.startAsStock(&sum)
	} else {
		if d.learning != nil && !rev.hasFibers() {
			d.autoDemand(&sum)
		}
		d.giveUpPods(&sum)
		d.raisePodFloor(&sum)
		if d.expectsTraffic() {
			spare := d.sparePods(sum.base())
			sum.Buffer, sum.BufferReason = spare.Count, spare.Reason
		}
		sum.Total = sum.base() + sum.Buffer
		sum.limit(rev.bound(sum.Total), boundMaxScale, "")
		d.fitPods(&sum)
		d.report.Steering = sum.Total != rev.bound(d.pods.demand)
	}
	sum.raise(rev.MinScale, boundMinScale)
	d.pods.settle(sum, rev.MinScale)
	d.report.Pods = sum
}

func (d *decision) sparePods(base int32) buffer.Spare {
	if d.revision.hasFibers() {
		return buffer.Spare{}
	}
	// With an initial-scale of 0, a Revision is Ready although none of its pods has ever been.
	spare := d.spare(base)
	if d.podSeen = d.podSeen || d.revision.Pods.Ready > 0; !d.podSeen && d.spec.InitialScale == 0 && spare.Count > 0 {
		return buffer.Spare{Count: max(1-base, 0), Reason: "proving the first pod"}
	}
	return spare
}

// starting reports whether the Revision has yet to show that its pods work, or is on standby.
func (d *decision) starting() bool {
	phase := d.move.plan.Phase
	return phase == inherit.Proving || phase == inherit.Standby || !d.revision.Initialized && d.revision.Pods.Ready == 0
}

// expectsTraffic is reachability, except that a Revision in mid-move may flicker to unreachable.
func (d *decision) expectsTraffic() bool { return d.spec.Reachable || d.move.plan.Active() }

// startAsStock asks for no more than stock Knative would, so that a broken image costs no fleet.
func (d *decision) startAsStock(sum *Sum) {
	rev, plan := d.revision, d.move.plan
	start := rev.bound(max(rev.MinScale, d.spec.InitialScale, 1))
	sum.Total = sum.Demand
	switch {
	case plan.Phase == inherit.Standby:
		sum.set(1, boundStarting, "a newer Revision is starting")
		d.report.Steering = true
	case plan.Active() && rev.Replicas != start, d.steering && rev.Replicas > start:
		sum.set(start, boundStarting, "proving the first pod")
		d.report.Steering = true
	case d.steering:
		// To a Revision that is activating, 0 means no change until its progress
		// deadline, and then the end: just what stock would do.
		sum.Demand, sum.Total = 0, 0
	}
}

// giveUpPods lowers the demand of a Revision whose traffic is leaving. Its
// stable window and its panic still describe load that has gone elsewhere.
func (d *decision) giveUpPods(sum *Sum) {
	if !d.revision.Settings.Inherit.Enabled || !d.pods.valid || d.move.plan.Active() || d.now.Before(d.deafUntil) {
		return
	}
	most, why := sum.Demand, ""
	if remaining, known := d.traffic.Remaining(); known {
		most = max(remaining.PodsAt(d.spec.ScalingMetric, d.spec.TargetValue), round.Up(d.load().panic/d.spec.TotalValue))
		why = "its traffic is moving to a newer Revision"
	} else if !d.spec.Reachable && d.revision.Initialized && d.inFlight(d.now) <= 0 {
		most, why = 1, "superseded, and its requests have ended"
	}
	if most < sum.Demand {
		sum.Demand, sum.DemandReason, d.leaving = most, why, true
	}
}

// fitPods keeps what Headroom adds within the room that there is.
func (d *decision) fitPods(sum *Sum) {
	certain := max(d.revision.bound(sum.Demand), d.revision.MinScale)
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
	sum.limit(max(certain, min(sum.base(), limit.Needed), limit.Spare), boundRoom, limit.Cause)
	if sum.Total < wanted && sum.Buffer > 0 && !moving {
		d.notice(Notice{Warning: true, Reason: "BufferLimited", Message: fmt.Sprintf(
			"Asking for %d pods in place of %d with the whole buffer: %s", sum.Total, wanted, limit.Cause)})
	}
}
