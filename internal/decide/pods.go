package decide

import (
	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/policy/buffer"
	"github.com/headroom/headroom/pkg/policy/inherit"
)

// watchPods notes what the pods have shown of themselves.
func (d *pass) watchPods() {
	// Until a Deployment has once had all its pods ready, one more that cannot start would fail it at its progress deadline.
	d.proven = d.proven || d.Revision.Pods.Ready > 0 && !d.Deployment.Progressing
	if !d.Revision.Initialized {
		d.startedWith = max(d.startedWith, d.Revision.MinScale)
	}
	d.stall = d.stall.follow(&d.Snapshot, d.now)
}

// keepsStartSize reports whether the Revision has yet to show that its pods work, or is on standby.
func (d *pass) keepsStartSize() bool {
	rev, plan := &d.Revision, d.move.plan
	switch {
	case plan.Phase == inherit.Proving || plan.Phase == inherit.Standby:
		return true
	case rev.Initialized:
		return !d.proven && d.Deployment.Progressing
	}
	return !d.proven || !plan.Active() && rev.Pods.Ready == 0
}

// startSize is what stock Knative starts a Revision with.
func (d *pass) startSize() int32 {
	return d.Revision.bound(max(d.startedWith, d.Spec.InitialScale, 1))
}

// addsFirstPod reports whether the Revision is held for a pod that stock would not start.
func (d *pass) addsFirstPod() bool {
	return d.move.plan.Phase == inherit.Proving && d.Spec.InitialScale == 0 && d.startedWith == 0
}

// startAsStock asks for no more than stock Knative would, so that a broken image costs no fleet.
func (d *pass) startAsStock(sum *Sum) {
	rev, plan, start := &d.Revision, d.move.plan, d.startSize()
	tooMany := rev.Replicas > start && (plan.Active() || d.Stock.Overruled)
	// Knative starts no pod for an initial-scale of 0, and no further one for a Revision that no Route wants.
	tooFew := rev.Replicas < start && plan.Active() && (rev.Replicas == 0 || !d.Spec.Reachable)
	sum.Total = sum.Demand
	switch {
	case rev.Initialized:
	case plan.Phase == inherit.Standby:
		sum.set(start, boundStarting, "a newer Revision is starting")
		d.Steering = true
	case tooMany || tooFew:
		sum.set(start, boundStarting, "proving the first pod")
		d.Steering = true
	case d.Stock.Overruled:
		// To a Revision that is activating, 0 means no change until its progress
		// deadline, and then the end: just what stock would do.
		sum.Demand, sum.Total = 0, 0
	}
}

// giveWay lowers the demand of a Revision whose stable window, or panic, still describes load that has gone elsewhere.
// Those pods are the way back, so they stay as long as on stock unless another Revision waits for their room.
func (d *pass) giveWay(sum *Sum) {
	most, why := d.remainingDemand()
	if why == "" {
		d.gaveWay = false
		return
	}
	d.leaving = most < sum.Demand
	if d.gaveWay = d.gaveWay || d.leaving && d.Allowance.Awaited; d.gaveWay && d.leaving {
		sum.Demand, sum.DemandReason = most, why
		d.notice(Notice{Reason: "Releasing", Subject: why, Message: "Giving up pods early, since another Revision waits for the room: " + why})
	}
}

// remainingDemand returns the pods for the load that is left, and an empty reason if no traffic is leaving.
func (d *pass) remainingDemand() (pods int32, why string) {
	if !d.Revision.Settings.Inherit.Enabled || !d.Revision.Initialized || d.move.plan.Active() {
		return 0, ""
	}
	load, _ := d.load().Value()
	present := round.Up(load.Panic / d.Spec.TotalValue)
	if remaining, known := d.Traffic.Remaining(); known {
		return max(remaining.PodsAt(d.Spec.ScalingMetric, d.Spec.TargetValue), present), "its traffic is moving to a newer Revision"
	}
	if !d.Traffic.Routed() && (len(d.Traffic.Routes) > 0 || !d.Spec.Reachable) {
		return max(present, 1), "its traffic has left"
	}
	return 0, ""
}

// concludePods completes the Decision's part on pods.
func (d *pass) concludePods(sum Sum) {
	rev := &d.Revision
	d.ignoresRoom, d.minScale, d.stockPods = d.keepsStartSize() && !d.addsFirstPod(), rev.MinScale, rev.bound(d.Stock.Pods)
	d.descends = rev.Replicas > 1 && (d.Stock.Overruled || buffer.Enabled(PodBuffer(rev.Settings)))
	if !d.keepsStartSize() {
		d.Steering = sum.Total != d.stockPods
	}
	sum.raise(rev.MinScale, boundMinScale)
	d.Pods, d.Claim = sum, d.claim(sum)
}
