package scaler

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/serving/pkg/apis/autoscaling"
	"knative.dev/serving/pkg/autoscaler/scaling"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/policy/buffer"
	"github.com/headroom/headroom/pkg/policy/fibers"
	"github.com/headroom/headroom/pkg/policy/inherit"
)

// fiberKPAs are two more stock KPAs, so that fibers get the same windows, panic and delay as pods.
type fiberKPAs struct {
	// slots counts fibers by concurrency, and rate counts homes by clones a second.
	slots, rate *kpa
}

// quiet keeps the fiber KPAs from logging their counts as pods.
var quiet = zap.NewNop().Sugar()

func (s *Scaler) specFor(metric string, total float64) scaling.DeciderSpec {
	spec := s.spec
	spec.ScalingMetric, spec.TotalValue, spec.TargetValue = metric, total, total*(s.spec.TargetValue/s.spec.TotalValue)
	spec.ActivationScale, spec.TargetBurstCapacity = 0, 0
	return spec
}

func (s *Scaler) fiberSpec() scaling.DeciderSpec {
	return s.specFor(autoscaling.Concurrency, float64(s.revision.Settings.Fibers.RequestsPerFiber))
}

func (s *Scaler) rateSpec() scaling.DeciderSpec {
	return s.specFor(autoscaling.RPS, fibers.ClonesPerSecond)
}

// hasFiberKPAs starts or ends the fiber KPAs as needed. They start from the
// FiberPool, so that a restart takes nothing away.
func (s *Scaler) hasFiberKPAs(now time.Time) bool {
	rev := s.revision
	switch {
	case !rev.hasFibers():
		s.fibers = nil
	case s.fibers == nil && rev.Pool != nil:
		spec, start := rev.Pool.Spec, func(spec scaling.DeciderSpec, ready, needed int32) *kpa {
			return newKPA(attribute.NewSet(), noop.NewMeterProvider(), s.options.Key, spec, ready, needed, now)
		}
		needed, forRate := buffer.Without(rev.Settings.Buffer, spec.Fibers), int32(0)
		if (spec.Homes-1)*spec.HomeSize >= spec.Fibers {
			forRate = spec.Homes
		}
		s.fibers = &fiberKPAs{slots: start(s.fiberSpec(), spec.Fibers, needed), rate: start(s.rateSpec(), forRate, forRate)}
	}
	return s.fibers != nil && rev.Pool != nil
}

func (s *Scaler) tickFibers(now time.Time) {
	if !s.hasFiberKPAs(now) {
		return
	}
	// Homes come whole, so more slots are ready than were asked for.
	slots, rate, status := s.fibers.slots, s.fibers.rate, s.revision.Pool.Status
	slotsBefore, rateBefore := slots.demand, rate.demand
	slots.tick(quiet, now, s.fiberSpec(), s.concurrency, min(status.ReadyFibers, slots.base+slots.spare))
	rate.tick(quiet, now, s.rateSpec(), s.rps, min(status.ReadyHomes, rate.demand))
	switch rev := s.revision; {
	case !slots.valid && rev.Replicas == 0:
		slots.demand, rate.demand = 0, 0
	case rev.Replicas > 0 && rev.Pods.Ready == 0:
		// Gateways that are unready, as on a node that has lost touch, are not scraped but may well be serving.
		slots.demand, rate.demand = max(slots.demand, slotsBefore), max(rate.demand, rateBefore)
	}
}

// sizeFibers fills in the Report's fibers and homes.
func (d *decision) sizeFibers() {
	if !d.hasFiberKPAs(d.now) {
		return
	}
	rev, plan, slots := d.revision, d.move.plan, d.fibers.slots
	sum := Sum{
		Metric: autoscaling.Concurrency, Load: d.concurrency.stable, PanicLoad: d.concurrency.panic, Target: d.fiberSpec().TargetValue,
		NoData: !slots.valid, Demand: slots.demand,
	}
	if d.learning != nil {
		d.autoDemand(&sum)
	}
	forRate := d.fibers.rate.demand
	expect := func(load inherit.Load, reason string) {
		count, homes := d.fibersFor(load)
		if forRate = max(forRate, homes); count > sum.Floor {
			sum.Floor, sum.FloorReason = count, reason
		}
	}
	if plan.Active() {
		expect(plan.Expected(), inheritedReason(plan))
		if !plan.ArrivedAt.IsZero() && slots.valid && d.learning == nil {
			d.move.peakFibers = max(d.move.peakFibers, round.Up(d.concurrency.panic/sum.Target))
		}
		if d.move.peakFibers > sum.Floor {
			sum.Floor, sum.FloorReason = d.move.peakFibers, "the peak since its traffic arrived"
		}
	}
	if load, percent := d.warmLoad(); percent > 0 {
		expect(load, warmReason(percent))
	}
	least := d.boundFibers(&sum, d.expectsTraffic() && !rev.Failed)
	if d.starting() {
		// One home proves the template, as one pod proves an image.
		sum.limit(max(least, rev.Settings.Fibers.PerHome), boundStarting, "proving the first home")
		forRate = min(forRate, 1)
	}
	slots.settle(sum, least)
	layout := d.layout(sum.Total, forRate)
	d.report.Fibers = &Fibers{Sum: sum, Homes: layout.Homes, HomeSize: layout.Size, HomesReason: layout.Reason}
}

// boundFibers adds the buffer and applies the bounds. It returns the minimum in force.
func (d *decision) boundFibers(sum *Sum, reachable bool) (least int32) {
	s := d.revision.Settings
	if reachable {
		spare := d.spare(sum.base())
		sum.Buffer, sum.BufferReason, least = spare.Count, spare.Reason, s.Fibers.Min
	}
	sum.Total = sum.base() + sum.Buffer
	sum.limit(s.Fibers.Max, boundMaxFibers, "")
	sum.raise(least, boundMinFibers)
	return least
}

// fibersFor returns the fibers that a load needs, and the homes that its rate needs.
func (d *decision) fibersFor(load inherit.Load) (count, forRate int32) {
	target := d.fiberSpec().TargetValue
	if d.learning != nil {
		target = d.fiberSpec().TotalValue
	}
	count = round.Up(load.InFlight / target)
	if load.Pods > 0 {
		count = max(count, 1)
	}
	return count, round.Up(load.Arrivals / d.rateSpec().TargetValue)
}

func (d *decision) layout(count, forRate int32) fibers.Layout {
	s := d.revision.Settings.Fibers
	if s.Mode == v1alpha1.FiberModeReuse {
		forRate = 0 // A request to a fiber that exists is no clone.
	}
	return fibers.Homes(s, count, forRate)
}

func (d *decision) homesFor(load inherit.Load) int32 {
	count, forRate := d.fibersFor(load)
	sum := Sum{Floor: count}
	d.boundFibers(&sum, true)
	return d.layout(sum.Total, forRate).Homes
}

func (d *decision) homesReadyFor(load inherit.Load) bool {
	rev := d.revision
	return !rev.hasFibers() || rev.Pool != nil && rev.Pool.Status.ReadyHomes >= d.homesFor(load)
}

// addHomes makes a fiber Revision wait for its homes as well as its pods.
func (d *decision) addHomes(p *inherit.Progress, plan inherit.Plan) {
	if !d.hasFiberKPAs(d.now) {
		return
	}
	status := d.revision.Pool.Status
	p.Goal.Homes, p.Ready.Homes = d.homesFor(plan.Expected()), status.ReadyHomes
	p.Possible.Homes = p.Goal.Homes
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	if ready == nil {
		// Without a sidecar no home will come, and the timeout must end the wait.
		p.Obstacle = "no grant sidecar has answered"
		return
	}
	p.Proven = p.Proven && status.ReadyHomes > 0
	if ready.Status == metav1.ConditionFalse {
		p.Possible.Homes, p.Obstacle = min(p.Goal.Homes, status.ReadyHomes), ready.Message
	}
}
