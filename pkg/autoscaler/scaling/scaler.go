// Package scaling runs Decide in the place of Knative's UniScaler. For each Revision it
// turns stats into signals, asks an unchanged KPA, decides and answers. It writes nothing.
package scaling

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	knscaling "knative.dev/serving/pkg/autoscaler/scaling"
	"knative.dev/serving/pkg/resources"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/buffer"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// World is what a Scaler can know beyond metrics. No method may block.
type World interface {
	// Look is called once for each decision.
	Look(now time.Time) decide.Surroundings
	// Claim follows each decision, and returns the ledger's answer.
	Claim(claim ledger.Claim, now time.Time) ledger.Allowance
}

// Options are the parts of a Scaler.
type Options struct {
	Key     types.NamespacedName
	Spec    knscaling.DeciderSpec
	World   World
	Metrics asmetrics.MetricClient
	// Pods counts ready pods for the stock KPA that Deciders put in the place of a Scaler that fails. It must run nothing of the World's.
	Pods resources.EndpointsCounter
	// Meters and Attributes are for the stock KPA's gauges.
	Meters     metric.MeterProvider
	Attributes attribute.Set
	Logger     *zap.SugaredLogger
	// IfStock asks for that estimate in an active Revision's Reports.
	IfStock bool
	// OnReport, if set, hears of each decision that Deciders get.
	OnReport func(previous, current *decide.Report)
}

// Scaler is Headroom's UniScaler. Its callers take turns, but for OnDelete. It catches no fault: Deciders do.
type Scaler struct {
	options Options
	spec    knscaling.DeciderSpec
	// around is the latest look at the World.
	around decide.Surroundings
	meter  *signals.Meter
	pods   *kpa
	fibers *fiberKPAs
	memory decide.Memory
	// shadow estimates another mode, or is nil.
	shadow *shadow
	// dormant is what is left of one for stock while the Revision rests.
	dormant *dormantShadow
	// shadowless means that there can be no estimate for stock until the mode changes.
	shadowless bool
	// imagined means that it is a shadow's.
	imagined bool

	report *decide.Report
	// claim is the last decision's.
	claim ledger.Claim
	// allowance is the ledger's answer to it.
	allowance ledger.Allowance
	// steering means that the answer is, or has just been, another than the stock KPA's.
	steering bool
	// excess is the last known excess burst capacity.
	excess int32
	// restingTicks counts the ticks since there has been anything to do.
	restingTicks int
}

var _ knscaling.UniScaler = (*Scaler)(nil)

// New returns a Scaler that has made its first decision, so that a Revision is
// held from the moment that Knative first looks at it.
func New(o Options, now time.Time) *Scaler {
	s := &Scaler{options: o, spec: o.Spec, allowance: ledger.Unlimited()}
	if o.Spec.TargetBurstCapacity != 0 {
		s.excess = -1 // Keep the activator in the path until there are metrics.
	}
	s.look(now)
	rev := &s.around.Revision
	s.memory = decide.Recall(*rev, s.spec)
	s.pods = newKPA(o.Attributes, o.Meters, o.Key, o.Spec, rev.Pods.Ready, unbuffered(rev, rev.Pods.Ready, now), now)
	s.pods.demand = unbuffered(rev, rev.Replicas, now)
	defer func() {
		if s.report == nil {
			s.OnDelete() // The decision has panicked, so nobody else can remove the KPA's gauges.
		}
	}()
	s.decide(now, s.meter.Take(now))
	return s
}

// unbuffered returns how many of the pods found at start-up stand for demand.
func unbuffered(rev *decide.Revision, pods int32, now time.Time) int32 {
	switch {
	case !rev.Initialized && rev.Stored.Plan.HoldsReadiness(): // A hold stays stored when a failure of Headroom's ends it.
		return 0
	case !rev.Initialized:
		return buffer.Without(decide.PodBuffer(rev.Settings), pods)
	case decide.HasFibers(rev.Settings):
		return pods
	}
	return decide.WithoutBuffer(rev, pods, now)
}

// Record takes a stat as the collector does.
func (s *Scaler) Record(now time.Time, stat asmetrics.Stat) {
	if plausible.Stat(stat) != nil {
		return
	}
	s.restingTicks = 0
	s.meter.Record(now, stat)
	s.beginIfStock(&s.around, now)
	s.withShadow(func(shadow *shadow) { shadow.hear(now, stat) })
}

// Scale implements the UniScaler. It is a tick: the KPA runs, and then Decide.
func (s *Scaler) Scale(logger *zap.SugaredLogger, now time.Time) knscaling.ScaleResult {
	var concurrency, rps signals.Reading
	concurrency.Stable, concurrency.Panic, concurrency.Err = s.options.Metrics.StableAndPanicConcurrency(s.options.Key, now)
	rps.Stable, rps.Panic, rps.Err = s.options.Metrics.StableAndPanicRPS(s.options.Key, now)
	s.look(now)
	s.withShadow(func(shadow *shadow) { shadow.tick(now) })
	s.meter.Read(concurrency, rps)
	measured, rev := s.meter.Take(now), &s.around.Revision

	if decide.Mends(rev.Settings) {
		s.pods.followDelay(s.spec)
	}
	load, memory := decide.ForKPA(s.snapshot(measured), s.memory, now)
	result := s.pods.tick(logger, now, s.spec, load, rev.Pods.Ready)
	if s.memory = memory; result.ScaleValid {
		s.excess = result.ExcessBurstCapacity
	}
	s.tickFibers(now, measured)

	s.decide(now, measured)
	if s.steering || s.report.Steering {
		result = knscaling.ScaleResult{DesiredPodCount: s.report.Answer, ExcessBurstCapacity: s.excess, ScaleValid: true}
	}
	s.steering = s.report.Steering
	s.noteRest(now, 1)
	return result
}

// Refresh decides again between ticks, since a pod or a Route may have changed.
// It returns the pods to ask for, and false if the stock KPA's answer stands.
func (s *Scaler) Refresh(now time.Time) (int32, bool) {
	if s.look(now); s.shadow != nil && s.shadow.mode == settings.Active { // Nothing outside the shadow changes stock's answer.
		s.shadow.refresh(now)
	}
	s.decide(now, s.meter.Take(now))
	s.steering = s.steering || s.report.Steering
	s.noteRest(now, 0)
	return s.report.Answer, s.steering
}

func (s *Scaler) decide(now time.Time, measured signals.Signals) {
	if measured.Idle && s.around.Revision.Replicas == 0 {
		s.pods.demand = 0 // No pods and no word from an activator is idleness, not missing data.
	}
	if s.imagined && s.around.Revision.Settings.Mode == settings.Stock {
		var report decide.Report
		report, s.memory = decide.Account(s.snapshot(measured), s.memory, now)
		s.report, s.claim = &report, ledger.Claim{} // One from its first decision would keep it from rest.
		return
	}
	s.keepFiberKPAs(now)
	var decision decide.Decision
	decision, s.memory = decide.Decide(s.snapshot(measured), s.memory, now)
	s.around.Traffic = inherit.Traffic{} // A parked Revision would keep it in memory for nothing.
	s.claim, s.allowance = decision.Claim, s.options.World.Claim(decision.Claim, now)
	report := decision.Within(s.allowance)
	if s.pods.Makeup = report.PodsForKPA; report.Fibers != nil {
		s.fibers.slots.Makeup = report.FibersForKPA
	}
	s.addEstimate(&report)
	s.report = &report
}

func (s *Scaler) snapshot(measured signals.Signals) decide.Snapshot {
	shown, _ := s.pods.load.Value()
	stock := decide.Stock{Pods: s.pods.demand, PanicLoad: shown.Panic, Overruled: s.steering, Answered: s.pods.answered}
	if s.fibers != nil {
		stock.Fibers, stock.Homes = s.fibers.slots.demand, s.fibers.rate.demand
	}
	return decide.Snapshot{Surroundings: s.around, Signals: measured, Spec: s.spec, Stock: stock, Allowance: s.allowance}
}

// Report returns the latest decision.
func (s *Scaler) Report() *decide.Report { return s.report }

// Update implements the UniScaler.
func (s *Scaler) Update(spec *knscaling.DeciderSpec) {
	if s.spec != *spec {
		s.spec, s.restingTicks = *spec, 0
	}
}

// OnDelete implements the UniScaler.
func (s *Scaler) OnDelete() { s.pods.close() }
