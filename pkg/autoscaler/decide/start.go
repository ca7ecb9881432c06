package decide

import (
	"cmp"

	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// startSize is what stock Knative starts a Revision with, or as much of that as fits.
func (f *facts) startSize() int32 {
	return cmp.Or(f.move.fits, f.Revision.bound(max(f.history.startedWith, f.Spec.InitialScale, 1)))
}

// addsFirstPod reports whether a plan holds the Revision for a pod that stock would not start.
func (f *facts) addsFirstPod(plan inherit.Plan) bool {
	return plan.Phase == inherit.Proving && f.Spec.InitialScale == 0 && f.history.startedWith == 0
}

// firstPods keeps a Revision that is not Ready yet at the size that stock Knative starts it with, and those pods for a move once it is.
func firstPods(f *facts, s size) (limits []Limit) {
	rev, plan, start := &f.Revision, &f.move.plan, f.startSize()
	tooMany := rev.Replicas > start && (plan.Active() || f.Stock.Overruled)
	// Knative starts no pod for an initial-scale of 0, and no further one for a Revision that no Route wants.
	// Past the progress deadline it takes the pods away before its status says so, and to ask for them again would never end.
	tooFew := rev.Replicas < start && plan.Active() && (rev.Replicas == 0 || !f.Spec.Reachable) && !f.Deployment.pastDeadline(f.now)
	switch {
	case rev.Initialized && plan.Active():
		// Knative can see its first pods ready before their Deployment does, and would remove those that its traffic is about to need.
		return []Limit{{Effect: Keeps, Count: min(rev.Replicas, f.inherited(s.replicas)), Rank: Promised, Kind: boundFirstPods, Reason: "its traffic is on the way"}}
	case rev.Initialized:
		return nil
	case plan.Phase == inherit.Standby:
		return []Limit{{Effect: Pins, Count: start, Kind: boundStarting, Reason: "a newer Revision is starting"}}
	case tooMany || tooFew || f.startedLate():
		return []Limit{{Effect: Pins, Count: start, Kind: boundStarting, Reason: "proving the first pod"}}
	case f.Stock.Overruled:
		// Headroom's last answer must be taken back. To a Revision that is activating, 0 means no
		// change until its progress deadline, and then the end: just what stock would do.
		limits = []Limit{{Effect: SetsDemand}}
	}
	if start > max(rev.MinScale, 1) && rev.Replicas >= start {
		limits = append(limits, Limit{Effect: KnativeKeeps, Count: start, Rank: Needed, Kind: boundFirstPods, Reason: "Knative keeps the pods that it started with"})
	}
	return limits
}

// startedLate reports whether its first pods have got ready past the progress deadline. Knative would remove them, and route it, in one pass.
func (f *facts) startedLate() bool {
	return Mends(f.Revision.Settings) && !HasFibers(f.Revision.Settings) && f.hasFirstPods() && f.Deployment.pastDeadline(f.now)
}

// abandonedPods asks for no pods, whatever waits for them, unless Knative would put one back.
func abandonedPods(f *facts, _ size) []Limit {
	var least int32
	if f.Family.KeepsOne && !f.history.madeRoom {
		least = 1
	}
	notice := Notice{Reason: "Releasing", Subject: "crashes", Message: "Giving up its pods, since they crash and another Revision takes its place"}
	return []Limit{
		{Effect: SetsDemand, Count: least, Reason: "its pods crash, and another Revision takes its place", Notice: notice},
		{Effect: Pins, Count: least},
	}
}
