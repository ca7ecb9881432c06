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
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// unmeasuredStartup stands in until a real pod has been seen to start.
const unmeasuredStartup = 30 * time.Second

// shadow estimates what a Revision would do in another mode: active for one that observes, and stock for an active one.
// It is the World of a second Scaler, which has pods that exist only here and the stats that those would have led to.
type shadow struct {
	mode          settings.Mode
	owner, scaler *Scaler
	windows       *signals.Windows
	sources       []*source
	// actual is the latest look at the real World.
	actual      decide.Surroundings
	pods, homes podmodel.Fleet
	// epoch is where their times begin.
	epoch     time.Time
	lastReady time.Time
	// wokeAt is when its first pod got ready, and wantedAt when it last wanted any.
	wokeAt, wantedAt time.Time
	// duration is the last known of a request.
	duration time.Duration
	// lingering is the pods that stay for their requests, since stock takes away busy ones too.
	lingering float64
	// held means that the present traffic move would have waited for the pods.
	held bool
}

func newShadow(mode settings.Mode, owner *Scaler, actual decide.Surroundings, now time.Time) *shadow {
	s := &shadow{mode: mode, owner: owner, actual: actual, epoch: now, windows: signals.NewWindows(metricOf(owner.spec, &actual))}
	s.pods.Startup = cmp.Or(actual.KnownProfile().Startup, unmeasuredStartup).Seconds()
	s.homes.Startup = s.pods.Startup
	s.mirror()
	s.scaler = New(Options{Key: owner.options.Key, Spec: owner.spec, World: s, Metrics: s.windows, Meters: noop.NewMeterProvider(), Logger: quiet}, now)
	if s.scaler.imagined = true; mode == settings.Active && owner.memory.Learns() {
		s.scaler.memory = s.scaler.memory.WithLearningOf(owner.memory)
	}
	return s
}

func (s *shadow) follow(spec knscaling.DeciderSpec, actual decide.Surroundings) {
	s.actual = actual
	s.windows.Resize(metricOf(spec, &actual).Spec)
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
	if s.mode == settings.Stock && !rev.Initialized {
		s.pods.Ready = min(s.pods.Ready, max(rev.MinScale, s.owner.spec.InitialScale)) // Stock has no hold in which to grow.
	}
	if pool := rev.Pool; pool != nil {
		s.homes = podmodel.Fleet{Startup: s.homes.Startup, Ready: min(pool.Spec.Homes, max(pool.Status.ReadyHomes, 1))}
	}
}

// Look implements World. Each of the shadow's pods takes as long to start as the real ones last did.
func (s *shadow) Look(now time.Time) decide.Surroundings {
	around := s.actual
	rev, actual := &around.Revision, &s.actual.Revision
	if rev.Settings.Mode = s.mode; s.mode == settings.Stock {
		around.Family, around.Split, around.Gauges, rev.Stored = decide.Family{}, decide.Split{}, nil, decide.State{Profile: rev.Stored.Profile}
	}
	if !rev.Initialized {
		s.mirror() // Its first pods are stock's.
		if s.wokeAt = now; s.pods.Ready < rev.Replicas && s.mode == settings.Stock {
			ready := min(rev.Pods.Ready, s.pods.Ready)
			rev.Replicas, rev.Pods = s.pods.Ready, decide.Pods{Ready: ready, Starting: min(rev.Pods.Starting, s.pods.Ready-ready)}
		}
		return around
	}
	asleep := s.pods.Ready == 0
	if s.pods.Startup = cmp.Or(actual.Pods.Startup.Seconds(), s.pods.Startup); s.pods.Advance(now.Sub(s.epoch).Seconds()) {
		if s.lastReady = now; asleep {
			s.wokeAt = now
		}
	}
	rev.Replicas, rev.Pods = s.pods.Asked(), s.pods.Pods()
	if s.mode == settings.Stock {
		rev.Pods.Crashed, rev.Pods.Terminating = actual.Pods.Crashed, rev.Pods.Terminating+int32(s.lingering+dither(now))
	}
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

func (s *shadow) tick(now time.Time) {
	if s.catchUp(now); s.actual.Revision.Pods.Ready == 0 && s.pods.Ready > 0 && s.actual.Revision.Initialized {
		// Nothing scrapes a Revision without pods. The shadow's would report no load, and their silence would pass for an outage.
		s.record(now, asmetrics.Stat{PodName: signals.Scraper})
	}
	result := s.scaler.Scale(quiet, now)
	ready := s.pods.Ready
	s.apply(now, result.DesiredPodCount, result.ScaleValid)
	if s.mode == settings.Stock {
		s.linger(ready)
	}
}

// hear takes a stat of the real Scaler's. As in Knative, neither a new pod nor the first request waits for a tick.
func (s *shadow) hear(now time.Time, stat asmetrics.Stat) {
	if s.pods.NextReady() <= now.Sub(s.epoch).Seconds() && s.actual.Revision.Initialized {
		s.refresh(now)
	}
	if s.record(now, stat); s.pods.Asked() == 0 && stat.AverageConcurrentRequests > 0 && s.scaler.pods.demand == 0 {
		s.tick(now)
	}
}

func (s *shadow) refresh(now time.Time) {
	pods, steering := s.scaler.Refresh(now)
	s.apply(now, pods, steering)
}

// rests reports whether further ticks would change nothing.
func (s *shadow) rests() bool {
	return s.scaler.restingTicks >= ticksToRest && s.pods.Pods().Terminating+s.homes.Pods().Terminating == 0 && s.lingering == 0
}
