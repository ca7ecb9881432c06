package decide

import (
	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// ownLoad returns the Revision's load by its own stats. Nothing that it has read of another Revision goes into it.
func (f *facts) ownLoad() inherit.Source {
	rev := &f.Revision
	c, known := f.Concurrency.Value()
	r, _ := f.RPS.Value()
	concurrency, rps, whole := c.Stable, r.Stable, f.Concurrency.Fresh(f.now) && !f.Brief
	var source inherit.Source
	if known && !whole {
		// A part of the stable window is missing, and counts as no load in its average.
		source.Quality = inherit.Brief
		concurrency, rps = max(concurrency, c.Panic), max(rps, r.Panic)
	}
	if f.Silent {
		source.Quality = inherit.Interrupted
	}
	if rev.Pods.Ready > 0 && (f.doubted() || !f.Idle && (!known || !f.Concurrency.Fresh(f.now) && concurrency == 0)) {
		source.Quality = inherit.Guessed
		return source
	}
	source.Load = inherit.Measure(f.Spec.ScalingMetric, f.Spec.TargetValue, concurrency, rps, rev.Pods.Ready)
	if pods := float64(min(remembered[gaugeFloor](&f.ofPods).peak.count(), rev.Pods.Ready)); pods > 0 && source.Load != (inherit.Load{}) {
		source.Load.Pods, source.Load.Gauged = max(source.Load.Pods, pods), pods
	}
	if fibers, ok := f.fibers(); ok && source.Load != (inherit.Load{}) {
		source.Load.InFlight = min(concurrency, float64(fibers.ready)*fibers.target)
	}
	return source
}

// trafficWith returns a copy of the Traffic with what the API cannot tell: the Revision's own load, and when a paced rollout's next step is.
func (f *facts) trafficWith(own inherit.Source) inherit.Traffic {
	t := f.Traffic
	if !FollowsTraffic(f.Revision.Settings) || len(t.Routes) == 0 {
		return t
	}
	t.Sources = map[string]inherit.Source{}
	for name, source := range f.Traffic.Sources {
		if name != t.Revision && source.Load == (inherit.Load{}) && f.provesHome() {
			source.Load.Pods = 1
		}
		t.Sources[name] = source.For(f.goodProfile())
	}
	source := t.Sources[t.Revision]
	if source.RouteLoads = f.move.plan.Settled(); own.Quality != inherit.Guessed {
		source.Load, source.Quality = own.Load, own.Quality
	}
	if t.Sources[t.Revision] = source; f.paces() {
		t = t.WithStepsDue(f.now) // The time in the schedule is only how long Knative's timer is stopped.
	}
	return t
}

// provesHome reports whether a new Revision is to be held for its first home even if its predecessor is idle.
// Knative proves only the gateway, and would give the traffic to a template that never starts.
func (f *facts) provesHome() bool {
	_, hasFibers := f.fibers()
	return hasFibers && !f.Revision.Initialized && f.Spec.InitialScale > 0
}

// passOn returns what a Revision that takes over this one's traffic is to know.
func (f *facts) passOn(source inherit.Source) inherit.Source {
	source.Profile, source.Learned, source.RouteLoads = f.goodProfile(), f.learning.need.Learned, f.move.plan.Settled()
	if f.Hangs {
		source.Trouble = inherit.Hanging
	}
	if source.Load == (inherit.Load{}) && source.Quality != inherit.Guessed && f.timetable.anyBegun() && f.Revision.Pods.Ready > 0 && !f.move.awaitsTraffic() {
		source.Load.Pods = 1 // In a window it does not count as idle, so that a successor is held until it has the window's pods.
	}
	if !f.learning.on() || source.Quality == inherit.Guessed || f.move.awaitsTraffic() {
		return source
	}
	if source.Load == (inherit.Load{}) {
		if source.Learned.Peak >= 1 && f.Revision.Pods.Ready > 0 {
			// Between two bursts it is not idle: it needs one replica, and the buffer that goes with what it has learned.
			source.Load = inherit.Load{Pods: 1, InFlight: max(source.Learned.Level, 1e-3)}
		}
	} else if HasFibers(f.Revision.Settings) || f.Spec.ScalingMetric != autoscaling.RPS {
		// Auto runs above the target utilisation, so its ready pods are no measure of its load.
		source.Load.InFlight = source.Learned.Level
	}
	return source
}
