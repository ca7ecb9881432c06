package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// warningLife is how long the Warning about a plan's deadline outlasts its cause, so that it is seen.
const warningLife = time.Minute

// move is the Memory of a traffic move towards the Revision.
type move struct {
	plan inherit.Plan
	pace pace
	// hadFirstPods means that the Revision would have turned Ready but for the hold.
	hadFirstPods bool
	// fits, if set, is how many of its first pods there is room for beside the predecessor.
	fits int32
	room roomVerdict

	// These outlast the plan.
	overdue overdue
	// outageAt is when the Revision last took traffic over from one whose stats were missing.
	outageAt time.Time
}

// overdue is a plan that has ended at a deadline. No new one begins until the situation has changed.
type overdue struct {
	why       string
	at        time.Time
	situation situation
}

// situation is all that a plan waits for.
type situation struct {
	podsWork, hasFirstPods, initialized bool
	// shares has the Revision's in the spec and in the status of each Route.
	shares string
}

func (f *facts) situation() situation {
	s := situation{podsWork: f.history.podsWork, hasFirstPods: f.Revision.Initialized || f.hasFirstPods(), initialized: f.Revision.Initialized}
	for _, route := range f.Traffic.Routes {
		s.shares += fmt.Sprintln(route.Name, route.Spec[f.Traffic.Revision], route.Status[f.Traffic.Revision])
	}
	return s
}

func (m move) awaitsTraffic() bool { return m.plan.Active() && m.plan.ArrivedAt.IsZero() }

// end drops the plan. A reason says which deadline has ended it.
func (m move) end(f *facts, why string) move {
	if why != "" {
		m.overdue = overdue{why, f.now, f.situation()}
	}
	return move{overdue: m.overdue, outageAt: m.outageAt}
}

// followRoutes begins, updates or ends the plan as the Routes say.
func (m move) followRoutes(f *facts) move {
	if !FollowsTraffic(f.Revision.Settings) {
		return move{outageAt: m.outageAt}
	}
	var plan inherit.Plan
	// Pods that have missed one progress deadline may be started again without end, so no move begins before they work.
	unpromising := !m.plan.Active() && !f.Deployment.Retried.IsZero() && !f.hasFirstPods()
	if f.Revision.Settings.Inherit.Enabled && f.stage.in(Starting|working) && !unpromising {
		plan = m.plan.Follow(f.Traffic, f.Profile.Startup, f.Spec.StableWindow, f.now)
	}
	stillOverdue := plan.Active() && !m.plan.Active() && m.overdue.situation == f.situation()
	if !stillOverdue && f.now.Sub(m.overdue.at) >= warningLife {
		m.overdue = overdue{}
	}
	if stillOverdue || !plan.Active() {
		return m.end(f, "")
	}
	if why := f.reasonNotToProve(plan); why != "" {
		return m.end(f, why)
	}
	if m.fits == 0 && f.hasAllThatFit() {
		m.fits = f.Revision.Pods.Ready
	}
	m.plan, m.hadFirstPods = plan, m.hadFirstPods || f.hasFirstPods() || m.fits > 0
	return m
}

// reasonNotToProve returns why the Revision is to wait no longer for a first pod or home that cannot come, or "".
func (f *facts) reasonNotToProve(plan inherit.Plan) string {
	blocked := f.Revision.Pods.Unschedulable != "" || f.Allowance.Now.Promised == 0
	switch {
	case plan.Phase != inherit.Proving || f.now.Sub(plan.Since) < f.Revision.Settings.Inherit.Timeout:
	case blocked && f.addsFirstPod(plan):
		// Stock would have routed it at once, and the predecessor frees no room before that.
		return "There is no room for its first pod, so it takes the traffic without one"
	case f.lacksSidecar():
		return "It takes the traffic without a home: " + NoSidecar
	}
	return ""
}

// advance takes the plan through its phases, as far as the pods allow.
func (m move) advance(f *facts, progress inherit.Progress) move {
	if !m.plan.Active() {
		return m
	}
	if m.plan = m.plan.Advance(f.Traffic, progress, f.now); !m.plan.Active() {
		return m.end(f, m.plan.Shortfall)
	}
	inOutage := func(name string) bool { return f.Traffic.Sources[name].Quality >= inherit.Interrupted }
	if m.plan.Phase == inherit.Settling && slices.ContainsFunc(m.plan.From(), inOutage) {
		m.outageAt = f.now
	}
	m.room = m.room.follow(f, m.plan)
	return m
}

// owesReadiness reports whether a hold has cancelled the readiness that it only meant to delay. Knative turns a Revision Ready for
// good in any moment in which it has its first pods, and that may not come again: a pod can go, and a min-scale apply anew.
func (f *facts) owesReadiness() bool {
	return f.move.hadFirstPods && !f.hasFirstPods() && !f.move.plan.HoldsReadiness() && !f.Revision.Initialized && f.Revision.Pods.Ready > 0
}

// hasFirstPods reports whether the Revision has the ready pods for which Knative waits now. Its min-scale is
// suspended while no pod is ready and one has no node.
func (f *facts) hasFirstPods() bool {
	return f.Revision.Pods.Ready >= max(f.Revision.MinScale, f.Spec.InitialScale, 1)
}

// buildUp is how long it takes until as many requests end as come.
func (f *facts) buildUp() time.Duration {
	if longest := f.Profile.Longest; longest > 0 {
		return min(longest, cmp.Or(f.Timeout, longest))
	}
	// None has been timed. Unless the load shows that they take under a second, they may take all their time.
	if load := f.move.plan.Expected(); load.InFlight <= load.Arrivals {
		return 0
	}
	return f.Timeout
}

// wouldFail reports whether requests would time out if so many pods got a load, in the course of some time, before the others came.
func (f *facts) wouldFail(load inherit.Load, ready int32, over time.Duration) bool {
	rev, usual, running := &f.Revision, f.Profile.Usual, load.InFlight
	if 0 < usual && usual < f.Spec.StableWindow {
		running = min(running, load.Arrivals*usual.Seconds()) // The rest waited.
	}
	slots := float64(ready) * float64(rev.Concurrency)
	switch {
	case rev.Concurrency == 0 || f.Timeout == 0 || HasFibers(rev.Settings) || running <= slots || load.Capped:
		return false // A predecessor that is far behind is no better a place.
	case rev.Pods.Crashed+rev.Pods.Starting > 0 && f.move.plan.Active():
		return true // These have had their time, so the queue would grow without end.
	}
	// The others get the predecessor's room. Until they are ready, the queue grows by the share that has no slot.
	gap := statusLag + max(DrainTime, usual) + f.Profile.Startup - over
	return gap.Seconds()*(1-slots/running) > (f.Timeout - usual).Seconds()
}

// progress returns how the Revision stands against its plan, if it has one.
func (f *facts) progress() inherit.Progress {
	rev, plan, r := &f.Revision, f.move.plan, f.pods()
	if !plan.Active() {
		return inherit.Progress{}
	}
	pods := max(f.inherited(&r), f.scheduled(&r))
	goal := f.totalFor(&r, max(pods, r.countFor(f.canaryLoad())))
	if served, hollow := plan.Hollow(f.Traffic, f.goodProfile()); hollow && plan.HoldsReadiness() {
		// The predecessor most likely answers only errors, so its fix waits for no more than stock would.
		pods = max(min(pods, r.countFor(served)), f.scheduled(&r), 1)
		goal = min(pods, goal)
	}
	p := inherit.Progress{
		Goal:     inherit.Capacity{Pods: goal},
		Possible: inherit.Capacity{Pods: f.Allowance.Soon.Fit(pods, goal)},
		Ready:    inherit.Capacity{Pods: rev.Pods.Ready},
		// On stock it would be Ready now, so the hold begins, even if no pod can be added yet.
		Proven:   f.history.podsWork || f.move.hadFirstPods,
		Obstacle: rev.Pods.Unschedulable,
		Startup:  f.Profile.Startup, LastReady: rev.Pods.LastReady,
		Initialized: rev.Initialized, Loaded: f.busy() > 0, Fails: f.wouldFail(plan.Expected(), rev.Pods.Ready, 0),
		Timeout: rev.Settings.Inherit.Timeout, Window: f.Spec.StableWindow, BuildUp: f.buildUp(), PacedAt: f.move.pace.activeAt,
	}
	// Only a new node would help these. That is worth a wait unless they are spare, or the traffic can follow the pods.
	if placed := rev.Replicas - rev.Pods.Unplaced; rev.Pods.Unplaced > 0 && (f.paced() || placed >= pods) {
		p.Possible.Pods = min(p.Possible.Pods, placed)
	}
	if f.paced() && plan.Phase == inherit.Growing {
		p.Goal.Pods = max(min(p.Possible.Pods, f.Allowance.Now.Fit(pods, goal)), f.startSize())
	}
	if deadline := f.Deployment.ProgressDeadline; deadline > 0 {
		p.ProveBy = f.Deployment.tryBegan().Add(deadline)
	}
	// A lack of room for the rest does not keep its first pods from starting.
	if f.Allowance.Soon.Fit(pods, goal) < goal && (f.history.podsWork || f.Allowance.Admitted < f.startSize()) {
		p.Obstacle = f.Allowance.Cause
	}
	return f.withHomes(p)
}
