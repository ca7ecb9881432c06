package scaling

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/metric/noop"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	knscaling "knative.dev/serving/pkg/autoscaler/scaling"

	"github.com/headroom/headroom/internal/podmodel"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// unmeasuredStartup stands in until a real pod has been seen to start.
const unmeasuredStartup = 30 * time.Second

// shadow estimates what a Revision would do if it were active. It is the World of a second
// Scaler, which has pods that exist only here and the stats that those would have led to.
type shadow struct {
	scaler *Scaler
	stats  shadowStats
	// actual is the latest look at the real World.
	actual      decide.Surroundings
	pods, homes podmodel.Fleet
	// epoch is where their times begin.
	epoch     time.Time
	lastReady time.Time
	// held means that the present traffic move would have waited for the pods.
	held bool
}

func newShadow(o Options, spec knscaling.DeciderSpec, actual decide.Surroundings, learned decide.Memory, now time.Time) *shadow {
	s := &shadow{actual: actual, epoch: now, stats: shadowStats{signals.NewWindows(metricOf(spec, &actual)), map[string]*shadowQueue{}}}
	s.pods.Startup = cmp.Or(actual.KnownProfile().Startup, unmeasuredStartup).Seconds()
	s.homes.Startup = s.pods.Startup
	s.mirror()
	s.scaler = New(Options{Key: o.Key, Spec: spec, World: s, Metrics: s.stats, Meters: noop.NewMeterProvider(), Logger: o.Logger}, now)
	if learned.Learns() {
		s.scaler.memory = s.scaler.memory.WithLearningOf(learned)
	}
	return s
}

func (s *shadow) follow(spec knscaling.DeciderSpec, actual decide.Surroundings) {
	s.actual = actual
	s.stats.Resize(metricOf(spec, &actual).Spec)
	s.scaler.Update(&spec)
}

// metricOf has Knative's default windows for a World that tells of none.
func metricOf(spec knscaling.DeciderSpec, actual *decide.Surroundings) *autoscalingv1alpha1.Metric {
	if actual.Metric != nil {
		return actual.Metric
	}
	return &autoscalingv1alpha1.Metric{Spec: autoscalingv1alpha1.MetricSpec{
		StableWindow: spec.StableWindow, PanicWindow: max(spec.StableWindow/10, time.Second), ScrapeTarget: "the shadow",
	}}
}

// mirror gives the shadow the real pods, and takes a first one for ready. It leaves out any others that still start, since nothing says when they began to.
func (s *shadow) mirror() {
	rev := &s.actual.Revision
	s.pods = podmodel.Fleet{Startup: s.pods.Startup, Ready: min(rev.Replicas, max(rev.Pods.Ready, 1))}
	if pool := rev.Pool; pool != nil {
		s.homes = podmodel.Fleet{Startup: s.homes.Startup, Ready: min(pool.Spec.Homes, max(pool.Status.ReadyHomes, 1))}
	}
}

// Look implements World. Each of the shadow's pods takes as long to start as the real ones last did.
func (s *shadow) Look(now time.Time) decide.Surroundings {
	around := s.actual
	rev, actual := &around.Revision, &s.actual.Revision
	rev.Settings.Mode = settings.Active
	if !rev.Initialized {
		s.mirror() // Its first pods are stock's.
		return around
	}
	if s.pods.Startup = cmp.Or(actual.Pods.Startup.Seconds(), s.pods.Startup); s.pods.Advance(now.Sub(s.epoch).Seconds()) {
		s.lastReady = now
	}
	rev.Replicas, rev.Pods = s.pods.Asked(), s.pods.Pods()
	rev.Pods.LastReady, rev.Pods.Startup = s.lastReady, actual.Pods.Startup
	// The real pods that answer stand for all of the shadow's.
	around.Gauges = slices.Clone(around.Gauges)
	for i := range around.Gauges {
		if gauge := &around.Gauges[i]; gauge.Pods >= actual.Pods.Ready && gauge.Pods > 0 {
			gauge.Pods = s.pods.Ready
		}
	}
	if rev.Pool != nil {
		pool := *rev.Pool
		s.homes.Startup = cmp.Or(float64(pool.Status.HomeStartupSeconds), s.homes.Startup)
		s.homes.Advance(now.Sub(s.epoch).Seconds())
		if s.scaler != nil && s.scaler.report.Fibers != nil {
			pool.Spec.Fibers, pool.Spec.HomeSize = s.scaler.report.Fibers.Total, s.scaler.report.Fibers.HomeSize
		}
		pool.Status.ReadyFibers = min(s.homes.Ready*pool.Spec.HomeSize, rev.Settings.Fibers.Max)
		pool.Spec.Homes, pool.Status.ReadyHomes = s.homes.Asked(), s.homes.Ready
		rev.Pool = &pool
	}
	return around
}

// Claim implements World. Nothing tells whether pods that were never asked for would have found room.
func (*shadow) Claim(ledger.Claim, time.Time) ledger.Allowance { return ledger.Unlimited() }

// record takes a stat of the real Scaler's.
func (s *shadow) record(now time.Time, stat asmetrics.Stat, actual *Scaler) {
	duration := cmp.Or(actual.report.Source.Profile.Usual, time.Second).Seconds()
	s.scaler.Record(now, s.stats.convert(now, stat, slots(&s.actual.Revision), slots(&s.scaler.around.Revision), duration, actual.meter.Activators(), s.scaler.hasOneQueue()))
}

func (s *shadow) tick(now time.Time, actual *Scaler) {
	if s.actual.Revision.Replicas == 0 && s.pods.Ready > 0 {
		// Nothing scrapes a Revision at zero. The shadow's pods would report no load, and their silence would pass for an outage.
		s.record(now, asmetrics.Stat{PodName: signals.Scraper}, actual)
	}
	result := s.scaler.Scale(quiet, now)
	s.apply(now, result.DesiredPodCount, result.ScaleValid)
}

func (s *shadow) refresh(now time.Time) {
	pods, steering := s.scaler.Refresh(now)
	s.apply(now, pods, steering)
}

// apply stands in for Knative's reconciler and the grant sidecar.
func (s *shadow) apply(now time.Time, pods int32, valid bool) {
	rev, report := &s.actual.Revision, s.scaler.report
	s.actual.Traffic = inherit.Traffic{}
	plan := report.State.Plan
	if s.held = plan.HoldsReadiness() || s.held && plan.Active(); !rev.Initialized {
		return
	}
	resize := func(fleet *podmodel.Fleet, count int32, sum decide.Sum) {
		if s.held && sum.Floor >= sum.Demand {
			fleet.Grow(count) // The real traffic has not waited, so the pods that it would have waited for are there at once.
		}
		fleet.Resize(now.Sub(s.epoch).Seconds(), count)
	}
	if pods = max(pods, rev.MinScale); pods == 0 {
		pods = min(s.pods.Asked(), rev.Replicas, 1) // The last pod goes by Knative's own rules.
	}
	if valid {
		resize(&s.pods, min(pods, cmp.Or(rev.MaxScale, pods)), report.Pods)
	}
	if report.Fibers != nil {
		resize(&s.homes, report.Fibers.Homes, report.Fibers.Sum)
	}
}

// rests reports whether further ticks would change nothing.
func (s *shadow) rests() bool {
	return s.scaler.restingTicks >= ticksToRest && s.pods.Pods().Terminating+s.homes.Pods().Terminating == 0
}
