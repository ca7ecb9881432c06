package scaler

import (
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/serving/pkg/apis/autoscaling"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/autoscaler/scaling"
	"knative.dev/serving/pkg/resources"

	"github.com/headroom/headroom/pkg/policy/auto"
	"github.com/headroom/headroom/pkg/policy/buffer"
	"github.com/headroom/headroom/pkg/policy/inherit"
	"github.com/headroom/headroom/pkg/policy/room"
)

// reconnectTime is how long activators take to find a new autoscaler.
const reconnectTime = 15 * time.Second

// Options are the parts of a Scaler.
type Options struct {
	Key     types.NamespacedName
	Spec    scaling.DeciderSpec
	World   World
	Metrics asmetrics.MetricClient
	// Pods counts ready pods for the stock KPA that Deciders put in the place of a Scaler that overruns.
	// It should run nothing of the World's. If it is nil, the World is asked all the same.
	Pods resources.EndpointsCounter
	// Meters and Attributes are for the stock KPA's gauges.
	Meters     metric.MeterProvider
	Attributes attribute.Set
	Logger     *zap.SugaredLogger
	// OnReport, if set, hears of each decision. It must not call the Scaler.
	OnReport func(previous, current *Report)
}

// Scaler is Headroom's scaling.UniScaler.
type Scaler struct {
	options Options
	report  atomic.Pointer[Report]

	mu   sync.Mutex
	spec scaling.DeciderSpec
	// revision is the latest snapshot.
	revision Revision
	// concurrency and rps are the readings of the latest tick.
	concurrency, rps reading
	latest           latest
	// If pods ran before this Scaler did, its windows are full only at briefUntil,
	// and the activators may not have found it before deafUntil.
	briefUntil, deafUntil time.Time

	pods   *kpa
	fibers *fiberKPAs
	move   move
	room   room.Memory
	// learning is nil unless scale-buffer is auto.
	learning *learning

	// podSeen means that a pod has been ready while this Scaler ran.
	podSeen bool
	// steering means that the answer is, or has just been, another than the stock KPA's.
	steering bool
	// excess is the last known excess burst capacity.
	excess int32
	// heardAt is the time of the last stat, and restingTicks counts the ticks since there has been anything to do.
	heardAt      time.Time
	restingTicks int
}

var _ scaling.UniScaler = (*Scaler)(nil)

// New returns a Scaler that has made its first decision, so that a Revision is
// held from the moment that Knative first looks at it.
func New(o Options, now time.Time) *Scaler {
	s := &Scaler{options: o, spec: o.Spec}
	s.concurrency.err, s.rps.err = asmetrics.ErrNoData, asmetrics.ErrNoData
	if o.Spec.TargetBurstCapacity != 0 {
		s.excess = -1 // Keep the activator in the path until there are metrics.
	}
	s.report.Store(&Report{Source: inherit.Source{Quality: inherit.Guessed}})
	s.guard(func() { s.revision = o.World.Revision() })

	rev := s.revision
	s.move.plan = rev.Stored.Plan
	if rev.Initialized && rev.Pods.Ready > 0 {
		s.briefUntil, s.deafUntil = now.Add(o.Spec.StableWindow), now.Add(reconnectTime)
	}
	s.pods = newKPA(o.Attributes, o.Meters, o.Key, o.Spec, rev.Pods.Ready, s.unbuffered(rev.Pods.Ready), now)
	s.pods.demand = s.unbuffered(rev.Replicas)
	s.guard(func() { s.decide(now) })
	return s
}

// unbuffered returns how many of the pods found at start-up stand for demand.
func (s *Scaler) unbuffered(pods int32) int32 {
	if s.move.plan.HoldsReadiness() {
		return 0
	}
	return buffer.Without(s.revision.podBuffer(), pods)
}

// Scale implements scaling.UniScaler.
func (s *Scaler) Scale(logger *zap.SugaredLogger, now time.Time) scaling.ScaleResult {
	// Read before locking: a collector may be waiting for a scrape to end, and that for Record.
	var concurrency, rps reading
	concurrency.stable, concurrency.panic, concurrency.err = s.options.Metrics.StableAndPanicConcurrency(s.options.Key, now)
	rps.stable, rps.panic, rps.err = s.options.Metrics.StableAndPanicRPS(s.options.Key, now)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.noteRest(now, 1)
	s.concurrency, s.rps = concurrency, rps

	load := s.load()
	healthy := s.guard(func() {
		s.revision = s.options.World.Revision()
		if draining := s.revision.Pods.DrainingLoad; draining > 0 {
			// They have their pods already, and need no others.
			s.concurrency.stable, s.concurrency.panic = max(s.concurrency.stable-draining, 0), max(s.concurrency.panic-draining, 0)
		}
		load = s.withoutBacklog(s.load(), now)
	})
	result := s.pods.tick(logger, now, s.spec, load, s.revision.Pods.Ready)
	if result.ScaleValid {
		s.excess = result.ExcessBurstCapacity
	} else if s.revision.Replicas == 0 {
		s.pods.demand = 0 // No pods and no word from an activator is idleness, not missing data.
	}

	wasSteering := s.steering
	if !healthy || !s.guard(func() { s.tickFibers(now); s.steering = s.decide(now) }) {
		s.standDown()
		return result
	}
	if !s.steering && !wasSteering {
		return result
	}
	return scaling.ScaleResult{DesiredPodCount: s.answer(), ExcessBurstCapacity: s.excess, ScaleValid: true}
}

// Refresh decides again between ticks, since a pod or a Route may have changed.
// It returns the pods to ask for, and false if the stock KPA's answer stands.
func (s *Scaler) Refresh(now time.Time) (int32, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.noteRest(now, 0)
	if !s.guard(func() {
		s.revision = s.options.World.Revision()
		s.steering = s.decide(now) || s.steering
	}) {
		s.standDown()
	}
	return s.answer(), s.steering
}

// answer is the total for Knative, which applies min-scale and initial-scale by rules of its own.
func (s *Scaler) answer() int32 {
	if sum := s.Report().Pods; sum.Bound != boundMinScale {
		return sum.Total
	}
	return min(s.pods.demand, s.revision.MinScale)
}

// Report returns the latest decision.
func (s *Scaler) Report() *Report { return s.report.Load() }

// Update implements scaling.UniScaler.
func (s *Scaler) Update(spec *scaling.DeciderSpec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spec != *spec {
		s.spec, s.restingTicks = *spec, 0
	}
}

// OnDelete implements scaling.UniScaler.
func (s *Scaler) OnDelete() { s.pods.stock.OnDelete() }

// load returns the reading of the metric that the pods scale on.
func (s *Scaler) load() reading {
	if s.spec.ScalingMetric == autoscaling.RPS {
		return s.rps
	}
	return s.concurrency
}

// decide makes and publishes a Report, and returns whether it departs from the stock KPA.
func (s *Scaler) decide(now time.Time) bool {
	d := decision{Scaler: s, now: now}
	d.learn()
	d.followTraffic()
	d.sizePods()
	d.sizeFibers()
	d.explainSums()
	d.report.Source = d.source()
	d.report.State = State{Plan: s.move.plan, Learned: d.report.Source.Learned}
	s.publish(&d.report)
	return d.report.Steering
}

func (s *Scaler) publish(report *Report) {
	if previous := s.report.Swap(report); s.options.OnReport != nil {
		s.options.OnReport(previous, report)
	}
}

// guard runs Headroom's own part of a decision. A fault there must not stop stock scaling.
func (s *Scaler) guard(f func()) (ok bool) {
	defer func() {
		if fault := recover(); fault != nil {
			s.options.Logger.Errorw("Headroom failed; the stock KPA decides alone", "fault", fault, zap.StackSkip("stack", 2))
		}
	}()
	f()
	return true
}

// standDown leaves the Revision to the stock KPA, and lets it turn Ready.
func (s *Scaler) standDown() {
	s.move, s.learning, s.steering = move{}, nil, false
	report := failedReport(s.pods.demand)
	s.pods.settle(report.Pods, 0)
	s.publish(report)
}

// failedReport tells that the stock KPA decides alone, and asks for so many pods.
func failedReport(pods int32) *Report {
	return &Report{Pods: Sum{Demand: pods, Total: pods}, Source: inherit.Source{Quality: inherit.Guessed}, Notices: []Notice{{
		Warning: true, Reason: "HeadroomFailed", Message: "Headroom failed, so the stock KPA decides alone; see the autoscaler's log",
	}}}
}

// decision is one pass from snapshot to Report.
type decision struct {
	*Scaler
	now     time.Time
	traffic inherit.Traffic
	report  Report
	// leaving means that the Revision is giving up pods to a successor.
	leaving bool
	// These two are worked out when they are first needed.
	cachedLimit *room.Limit
	cachedNeed  auto.Need
}

func (d *decision) limit() room.Limit {
	if d.cachedLimit == nil {
		d.cachedLimit = new(room.Limit)
		*d.cachedLimit, d.room = d.room.Limit(d.options.World.Room(), d.now)
	}
	return *d.cachedLimit
}

func (d *decision) notice(n Notice) { d.report.Notices = append(d.report.Notices, n) }
