package scaler

import (
	"fmt"
	"strings"
	"time"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/policy/inherit"
)

// move is a Revision's part in a traffic move towards it.
type move struct {
	plan inherit.Plan
	// peakPods and peakFibers only rise while the plan lasts, as in panic mode.
	peakPods, peakFibers int32
	backlog              inherit.Backlog
	// taught means that the Learner has been given what the predecessor had learned.
	taught      bool
	paceChecked bool
	paceNotices []Notice
}

// followTraffic brings the plan up to date with the Routes and the pods.
func (d *decision) followTraffic() {
	rev := d.revision
	if !rev.Settings.Inherit.Enabled && rev.Settings.Inherit.WarmFor == 0 {
		d.move = move{}
		return
	}
	d.traffic = d.options.World.Traffic()
	plan := inherit.Plan{}
	if rev.Settings.Inherit.Enabled {
		plan = d.move.plan.Follow(d.traffic, rev.Pods.Startup, d.spec.StableWindow, d.now)
	}
	if plan.Active() {
		d.move.plan = plan
		d.inheritLearning()
		progress := d.progress(plan)
		plan = plan.Advance(d.traffic, progress, d.now)
		d.explainPlan(plan, progress)
	}
	if d.move.plan = plan; !plan.Active() {
		d.move = move{backlog: d.move.backlog}
	}
}

// inheritedPods is the plan's size before buffer and bounds.
func (d *decision) inheritedPods(plan inherit.Plan) int32 {
	pods := d.podsFor(plan.Expected())
	if surge := d.revision.Settings.Inherit.Surge; surge != nil && plan.Duration(d.traffic) > 0 {
		pods = min(pods, max(d.podsFor(plan.Present(d.traffic))+surge.Of(d.podsFor(plan.Final(d.traffic))), 1))
	}
	return pods
}

func (d *decision) podsFor(load inherit.Load) int32 {
	if d.learning != nil && !d.revision.hasFibers() {
		// Auto's buffer takes the place of the utilisation's.
		load.Concurrency, load.RPS = load.InFlight, load.Arrivals
		return load.PodsAt(d.spec.ScalingMetric, d.spec.TotalValue)
	}
	return load.PodsAt(d.spec.ScalingMetric, d.spec.TargetValue)
}

func (d *decision) progress(plan inherit.Plan) inherit.Progress {
	rev, limit := d.revision, d.limit()
	pods := d.inheritedPods(plan)
	goal := rev.bound(pods + d.sparePods(pods).Count)
	p := inherit.Progress{
		Goal:     inherit.Capacity{Pods: goal},
		Possible: inherit.Capacity{Pods: min(goal, max(min(pods, limit.NeededSoon), limit.SpareSoon))},
		Ready:    inherit.Capacity{Pods: rev.Pods.Ready},
		Proven:   rev.Pods.Ready > 0, Obstacle: rev.Pods.Unschedulable,
		Startup: rev.Pods.Startup, LastReady: rev.Pods.LastReady,
		Initialized: rev.Initialized, Failed: rev.Failed, Loaded: d.inFlight(d.now) > 0,
		Timeout: rev.Settings.Inherit.Timeout, Window: d.spec.StableWindow,
	}
	if p.Possible.Pods < goal {
		p.Obstacle = limit.Cause
	}
	d.addHomes(&p, plan)
	return p
}

// raisePodFloor sizes the Revision for a move, or for warm-for-percentage.
func (d *decision) raisePodFloor(sum *Sum) {
	rev, plan := d.revision, d.move.plan
	if plan.Active() {
		sum.Floor, sum.FloorReason = d.inheritedPods(plan), inheritedReason(plan)
		if !plan.ArrivedAt.IsZero() && d.pods.valid && (d.learning == nil || rev.hasFibers()) {
			d.move.peakPods = max(d.move.peakPods, round.Up(d.pods.reading.panic/d.spec.TargetValue))
		}
		// Knative waits for initial-scale, but no longer asks for it once the Revision has been unreachable.
		if !rev.Initialized && d.spec.InitialScale > sum.Floor {
			sum.Floor, sum.FloorReason = d.spec.InitialScale, "initial-scale"
		}
		if d.move.peakPods > sum.Floor {
			sum.Floor, sum.FloorReason = d.move.peakPods, "the peak since its traffic arrived"
		}
	}
	if load, percent := d.warmLoad(); percent > 0 {
		pods := d.podsFor(load)
		if pods > sum.Floor {
			sum.Floor, sum.FloorReason = pods, warmReason(percent)
		}
		if rev.Pods.Ready >= rev.bound(pods) && d.homesReadyFor(load) && d.traffic.Known() {
			d.report.WarmFor = percent
		}
	}
}

// warmLoad returns the load that warm-for-percentage asks to be ready for.
func (d *decision) warmLoad() (inherit.Load, float64) {
	percent := d.revision.Settings.Inherit.WarmFor
	if percent == 0 {
		return inherit.Load{}, 0
	}
	return d.traffic.Whole().Times(percent / 100), percent
}

func inheritedReason(plan inherit.Plan) string {
	return "inherited from " + strings.Join(plan.From(), ", ")
}

func warmReason(percent float64) string { return fmt.Sprintf("warm-for-percentage %g", percent) }

// withoutBacklog hides from the KPA the requests that queued because traffic came before the pods.
func (s *Scaler) withoutBacklog(r reading, now time.Time) reading {
	if s.spec.ScalingMetric == autoscaling.RPS || r.err != nil {
		return r
	}
	r.stable, r.panic, s.move.backlog = s.move.backlog.Discount(s.move.plan, inherit.Queue{
		Stable: r.stable, Panic: r.panic, Now: s.inFlight(now), Arrivals: s.rps.panic,
		Capacity: float64(s.revision.Pods.Ready) * s.spec.TotalValue, Target: s.spec.TargetValue,
		Starting: s.revision.Pods.Ready < s.revision.bound(s.move.plan.Expected().PodsAt(s.spec.ScalingMetric, s.spec.TargetValue)),
		Startup:  s.revision.Pods.Startup, Window: s.spec.StableWindow,
	}, now)
	return r
}

// source returns what the Revision passes on.
func (d *decision) source() inherit.Source {
	rev := d.revision
	source := inherit.Source{}
	if d.move.plan.Phase == inherit.Holding {
		source.Claims = d.move.plan.Claims
	}
	if d.learning != nil {
		source.Learned = d.need().Learned
	}
	concurrency, rps := d.concurrency.stable, d.rps.stable
	if d.now.Before(d.briefUntil) {
		// The window began before the activators had found this autoscaler.
		source.Quality = inherit.Brief
		concurrency, rps = max(concurrency, d.concurrency.panic), max(rps, d.rps.panic)
	}
	if rev.Pods.Ready > 0 && (d.concurrency.err != nil || d.now.Before(d.deafUntil) && concurrency == 0) {
		source.Quality = inherit.Guessed
		return source
	}
	source.Load = inherit.Measure(d.spec.ScalingMetric, d.spec.TargetValue, concurrency, rps, rev.Pods.Ready)
	switch {
	case source.Load == inherit.Load{} && d.move.plan.Active() && d.move.plan.ArrivedAt.IsZero():
		// What it has learned is the plan's load. Counted as its own too, that would grow with each decision.
	case source.Load == inherit.Load{} && source.Learned.Peak >= 1 && rev.Pods.Ready > 0:
		// Between two bursts it is not idle: it needs one replica, and the buffer that goes with what it has learned.
		source.Load = inherit.Load{Pods: 1, InFlight: max(source.Learned.Level, 1e-3)}
	case source.Load == inherit.Load{}:
	case d.learning != nil && (rev.hasFibers() || d.spec.ScalingMetric != autoscaling.RPS):
		// Auto runs above the target utilisation, so its ready pods are no measure of its load.
		source.Load.InFlight = source.Learned.Level
	case rev.hasFibers() && rev.Pool != nil:
		target := d.fiberSpec().TargetValue
		source.Load.InFlight = float64(min(round.Up(concurrency/target), rev.Pool.Status.ReadyFibers)) * target
	}
	return source
}
