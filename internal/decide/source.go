package decide

import (
	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/policy/inherit"
)

// source returns what the Revision passes on to one that takes over its traffic.
func (d *pass) source() inherit.Source {
	rev := &d.Revision
	source := inherit.Source{Learned: d.need.Learned}
	if d.move.plan.Phase == inherit.Holding {
		source.Claims = d.move.plan.Claims
	}
	c, known := d.Concurrency.Value()
	r, _ := d.RPS.Value()
	concurrency, rps := c.Stable, r.Stable
	if d.Brief {
		// The window began before the activators had found this autoscaler.
		source.Quality = inherit.Brief
		concurrency, rps = max(concurrency, c.Panic), max(rps, r.Panic)
	}
	if rev.Pods.Ready > 0 && (!known || d.Deaf && concurrency == 0) {
		source.Quality = inherit.Guessed
		return source
	}
	source.Load = inherit.Measure(d.Spec.ScalingMetric, d.Spec.TargetValue, concurrency, rps, rev.Pods.Ready)
	fibers, hasFibers := d.fibers()
	switch {
	case source.Load == inherit.Load{} && d.move.awaitsTraffic():
		// What it has learned is the plan's load. Counted as its own too, that would grow with each decision.
	case source.Load == inherit.Load{} && source.Learned.Peak >= 1 && rev.Pods.Ready > 0:
		// Between two bursts it is not idle: it needs one replica, and the buffer that goes with what it has learned.
		source.Load = inherit.Load{Pods: 1, InFlight: max(source.Learned.Level, 1e-3)}
	case source.Load == inherit.Load{}:
	case d.learning.on() && (HasFibers(rev.Settings) || d.Spec.ScalingMetric != autoscaling.RPS):
		// Auto runs above the target utilisation, so its ready pods are no measure of its load.
		source.Load.InFlight = source.Learned.Level
	case hasFibers:
		source.Load.InFlight = float64(min(round.Up(concurrency/fibers.target), fibers.ready)) * fibers.target
	}
	return source
}
