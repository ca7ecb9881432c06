package decide

import "github.com/headroom/headroom/pkg/autoscaler/decide/inherit"

// Stage is where a Revision stands in its life. Each is one bit, so that the table of rules can name sets of them.
type Stage uint8

const (
	// Starting has yet to show that its pods work, or stands by for a newer Revision. It has the pods that stock would give it.
	Starting Stage = 1 << iota
	// Held is kept unready while it grows to the size for the traffic that it takes over.
	Held
	// Serving is sized for its load, its floors and its buffer.
	Serving
	// Ceding gives up pods that its traffic has left, because another Revision waits for their room.
	Ceding
	// Abandoned gives up its pods, since they crash and another Revision takes its place.
	Abandoned
	// Failed has been given up by Knative, since its first pods did not get ready.
	Failed
	// Retrying has failed, and is being started again.
	Retrying
)

const (
	// working are the Stages in which Headroom sizes the pods.
	working = Held | Serving | Ceding
	// unproven are those in which it adds none, so that a broken image costs no fleet.
	unproven = Starting | Failed | Retrying
	// inService are those in which a Revision has traffic, or is to get some.
	inService = Starting | Held | Serving

	always, never = working | unproven | Abandoned, 0
)

var stageNames = map[Stage]string{
	Starting: "Starting", Held: "Held", Serving: "Serving", Ceding: "Ceding", Abandoned: "Abandoned", Failed: "Failed", Retrying: "Retrying",
}

// String is empty for a Revision that has had no decision.
func (s Stage) String() string { return stageNames[s] }

func (s Stage) in(stages Stage) bool { return s&stages != 0 }

// nextStage leaves it to the cession to begin and end Ceding.
func (f *facts) nextStage() Stage {
	switch {
	case f.crashesInTheWay():
		return Abandoned
	case f.mayRetry():
		return Retrying
	case f.Revision.Failed:
		return Failed
	case f.isStarting():
		return Starting
	case f.move.plan.HoldsReadiness():
		return Held
	case f.stage == Ceding:
		return Ceding
	}
	return Serving
}

func (f *facts) isStarting() bool {
	rev, plan := &f.Revision, &f.move.plan
	switch {
	case plan.Phase == inherit.Proving || plan.Phase == inherit.Standby:
		return true
	case rev.Initialized:
		return !f.history.podsWork && f.Deployment.Progressing
	}
	return !f.history.podsWork || !plan.Active() && rev.Pods.Ready == 0
}

// crashesInTheWay reports whether all the pods crash, and the Revision has been replaced or its replacement waits for their room.
// That goes on without pods, since only those could show that it no longer crashes.
func (f *facts) crashesInTheWay() bool {
	rev, family := &f.Revision, &f.Family
	if !rev.Settings.Inherit.Enabled || rev.Settings.Inherit.WarmFor > 0 || rev.Pods.Ready > 0 || family.Pinned {
		return false
	}
	replaced := rev.Initialized && !f.Spec.Reachable && !f.Traffic.Routed() && !f.Traffic.Wanted()
	return f.stage == Abandoned && (replaced || family.Newer || !rev.Initialized && !rev.Failed && f.history.madeRoom) ||
		rev.Pods.Broken() && (replaced || family.NewerBlocked || family.OlderBlocked)
}

// expectsTraffic is reachability, except that a Revision in mid-move may flicker to unreachable.
func (f *facts) expectsTraffic() bool { return f.history.reachable || f.move.plan.Active() }

// staysInService reports whether the settings apply that are for a Revision with traffic.
func (f *facts) staysInService() bool { return f.stage.in(inService) && f.expectsTraffic() }

// holdsBack reports whether replicas may be kept from going, for the Revision's own traffic.
func (f *facts) holdsBack() bool {
	return Mends(f.Revision.Settings) && f.Revision.Initialized && f.history.reachable
}
