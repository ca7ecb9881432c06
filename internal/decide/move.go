package decide

import (
	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/policy/inherit"
)

// move is the Memory of a traffic move towards the Revision.
type move struct {
	plan inherit.Plan
	// peakPods and peakFibers only rise while the plan lasts, as in panic mode.
	peakPods, peakFibers int32
	// taught means that the Learner has been given what the predecessor had learned.
	taught      bool
	paceChecked bool
	paceNotices []Notice
}

func (m *move) awaitsTraffic() bool { return m.plan.Active() && m.plan.ArrivedAt.IsZero() }

func (m *move) peak(r replicas) *int32 {
	if r.areFibers {
		return &m.peakFibers
	}
	return &m.peakPods
}

// followMove brings the plan up to date with the Routes and the pods.
func (d *pass) followMove() {
	rev := &d.Revision
	d.proven = d.proven || rev.Pods.Ready > 0
	if !FollowsTraffic(rev.Settings) {
		d.move, d.backlog = move{}, inherit.Backlog{}
		return
	}
	plan := inherit.Plan{}
	if rev.Settings.Inherit.Enabled {
		plan = d.move.plan.Follow(d.Traffic, rev.Pods.Startup, d.Spec.StableWindow, d.now)
	}
	if plan.Active() {
		d.move.plan = plan
		d.inheritLearning()
		progress := d.progress(plan)
		plan = plan.Advance(d.Traffic, progress, d.now)
		d.explainPlan(plan, progress)
	}
	if d.move.plan = plan; !plan.Active() {
		d.move = move{}
	} else if !plan.ArrivedAt.IsZero() {
		d.notePeak(d.pods())
		if fibers, ok := d.fibers(); ok {
			d.notePeak(fibers)
		}
	}
}

func (d *pass) notePeak(r replicas) {
	if peak := d.move.peak(r); r.load.Known() && !r.auto {
		*peak = max(*peak, round.Up(r.panicLoad/r.target))
	}
}

func (d *pass) progress(plan inherit.Plan) inherit.Progress {
	rev, limit := &d.Revision, d.limit()
	pods := d.inherited(d.pods(), plan)
	goal := d.totalFor(d.pods(), pods)
	p := inherit.Progress{
		Goal:     inherit.Capacity{Pods: goal},
		Possible: inherit.Capacity{Pods: min(goal, max(min(pods, limit.NeededSoon), limit.SpareSoon))},
		Ready:    inherit.Capacity{Pods: rev.Pods.Ready},
		Proven:   rev.Pods.Ready > 0, Obstacle: rev.Pods.Unschedulable,
		Startup: rev.Pods.Startup, LastReady: rev.Pods.LastReady,
		Initialized: rev.Initialized, Failed: rev.Failed, Loaded: d.busy() > 0,
		Timeout: rev.Settings.Inherit.Timeout, Window: d.Spec.StableWindow,
	}
	if p.Possible.Pods < goal {
		p.Obstacle = limit.Cause
	}
	d.addHomes(&p, plan)
	return p
}
