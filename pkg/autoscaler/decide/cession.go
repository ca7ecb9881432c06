package decide

import (
	"cmp"
	"fmt"
	"time"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// schedulerBackoff is the longest that Kubernetes' scheduler waits before it tries a pod again. A rollout
// that has lacked room for so long, with none on its way, gets none unless its pods are strained to make some.
const schedulerBackoff = 10 * time.Second

const trafficIsMoving = "its traffic is moving to a newer Revision"

// cession is what a Revision gives up whose stable window, or panic, still describes load that has gone elsewhere.
// Those pods are the way back, so they stay as long as on stock unless another Revision waits for their room.
type cession struct {
	// surplus means that it has such pods.
	surplus bool
	// pods is the demand without them.
	pods int32
	// why is the reason for that demand.
	why string

	// downTo is the size to which a paced rollout has brought it, or 0.
	downTo int32
	// overloadedAt is since when its load has been too much for that size.
	overloadedAt time.Time
	// Once it has lent a pod, it lends no other until the other Revisions have lentFor ready pods.
	lentFor int32
	// blocked says why no pod can be lent, if one is needed.
	blocked string
}

// follow also returns the Stage. A Revision that is Ceding stays so while its traffic is elsewhere, or it would ask for the pods again.
func (c cession) follow(f *facts) (cession, Stage) {
	if !f.stage.in(Serving|Ceding) || !f.Revision.Settings.Inherit.Enabled || !f.Revision.Initialized {
		if f.stage == Ceding {
			return cession{}, Serving
		}
		return cession{}, f.stage
	}
	pods, ceding := f.pods(), f.stage == Ceding
	if demand := f.demand(&pods).Demand; f.Family.NewerPaced {
		c, ceding = c.handOver(f, max(demand, pods.stock))
	} else {
		c = cession{}
		c.pods, c.why = f.remainingDemand(&pods)
		c.surplus = c.why != "" && c.pods < demand
		ceding = c.why != "" && (ceding || c.surplus && f.Allowance.Awaited)
	}
	if ceding {
		return c, Ceding
	}
	return c, Serving
}

func cededPods(f *facts, _ size) []Limit {
	c := &f.cession
	if !c.surplus {
		return nil
	}
	notice := Notice{Reason: "Releasing", Subject: c.why, Message: "Giving up pods early, since another Revision waits for the room: " + c.why}
	return []Limit{{Effect: SetsDemand, Count: c.pods, Reason: c.why, Notice: notice}}
}

// remainingDemand returns the pods for the load that is left, and an empty reason if no traffic is leaving.
func (f *facts) remainingDemand(pods *replicas) (_ int32, why string) {
	if f.move.plan.Active() {
		return 0, ""
	}
	if remaining, _, known := f.Traffic.Remaining(); known {
		return max(pods.countAtTarget(remaining), f.filledPods()), trafficIsMoving
	}
	switch {
	case f.Traffic.Routed() || len(f.Traffic.Routes) == 0 && f.Spec.Reachable:
		return 0, ""
	case !f.trusts(pods):
		return 0, "its traffic has left" // Its last load is no measure of the requests that remain, and those end while their pods drain.
	}
	// The requests that it still has need a pod, but take no more room from the Revision that has the traffic now.
	return min(f.filledPods(), max(f.Revision.Replicas-f.Revision.Pods.Unplaced, 1)), "its traffic has left"
}

func (r replicas) countAtTarget(load inherit.Load) int32 { return load.PodsAt(r.metric, r.target) }

// filledPods is how many pods the load of the last seconds fills.
func (f *facts) filledPods() int32 {
	load, _ := f.load().Value()
	return round.Up(load.Panic / f.Spec.TotalValue)
}

// handOver is the cession in a paced rollout. The successor's next step waits for the pods' room, so none
// is taken back for a queue that lasts only until the ingress has followed the last step.
func (c cession) handOver(f *facts, demand int32) (_ cession, ceding bool) {
	remaining, whole, known := f.Traffic.Remaining()
	most := max(f.pods().countAtTarget(remaining), f.filledPods())
	if c.why, c.blocked = trafficIsMoving, ""; !known {
		load, _ := f.load().Value()
		remaining = inherit.Load{Concurrency: load.Stable, RPS: load.Stable}
		whole, most, c.why = remaining, demand, "a newer Revision has no room for its next pod"
	}
	ceding = f.stage == Ceding || most < demand && f.Allowance.Awaited
	if f.stuck() {
		c, ceding = c.lend(f, remaining, whole, ceding)
	}
	if c.surplus = ceding || most < demand; !ceding {
		return c, false
	}
	c.overloadedAt = since(c.overloadedAt, c.downTo > 0 && f.filledPods() > c.downTo, f.now)
	if f.lasted(c.overloadedAt) >= statusLag {
		c.downTo = f.filledPods()
	}
	c.downTo = max(min(most, cmp.Or(c.downTo, most)), 1)
	c.pods = min(c.downTo, demand)
	return c, true
}

// lend gives up one pod more than the load's target allows, since nothing else will make room for the successor's next.
func (c cession) lend(f *facts, remaining, whole inherit.Load, ceding bool) (cession, bool) {
	rev, family := &f.Revision, &f.Family
	fewer, theirs := rev.Pods.Ready-1, family.ReadyPods-rev.Pods.Ready
	switch {
	case theirs < c.lentFor:
		if f.lasted(f.history.stuckAt) >= rev.Settings.Inherit.Timeout {
			return cession{lentFor: c.lentFor, blocked: "giving up a pod has not helped it"}, false
		}
	case family.FirstPodsMissing > 1:
		c.blocked = fmt.Sprintf("it needs %d more pods before it can take any traffic", family.FirstPodsMissing)
	case family.Rivals:
		c.blocked = "other Services wait for the same room"
	case !f.load().Fresh(f.now):
	case fewer < max(f.minScale(), 1) || !f.canLend(whole):
		c.blocked = "the load or min-scale needs every pod of this one"
	case remaining.PodsAt(f.Spec.ScalingMetric, f.strainedTarget()) <= fewer:
		c.downTo, c.lentFor, ceding = min(fewer, cmp.Or(c.downTo, fewer)), theirs+1, true
	}
	return c, ceding
}

func (f *facts) stuck() bool { return f.lasted(f.history.stuckAt) >= schedulerBackoff }

// strainedTarget is the most load for one pod while a rollout has no other way to make room.
func (f *facts) strainedTarget() float64 { return (f.Spec.TargetValue + f.Spec.TotalValue) / 2 }

// canLend reports whether the Configuration's ready pods could carry a load with one less.
func (f *facts) canLend(load inherit.Load) bool {
	return load.PodsAt(f.Spec.ScalingMetric, f.strainedTarget()) < f.Family.ReadyPods
}
