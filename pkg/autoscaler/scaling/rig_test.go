package scaling

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric/noop"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	knscaling "knative.dev/serving/pkg/autoscaler/scaling"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

const tick = 2 * time.Second

type set = map[string]string

// rig is one Revision's World and metrics. Its pods are ready one tick after they are asked for.
type rig struct {
	*testing.T
	*Scaler
	now     time.Time
	spec    knscaling.DeciderSpec
	rev     decide.Revision
	traffic inherit.Traffic
	// annotations are those that the settings come from.
	annotations set
	// quota is how many pods are admitted, or 0 for any number. Unless hiddenQuota is set, the ledger knows it.
	quota       int32
	hiddenQuota bool
	// refusals counts the ticks after which the quota refused a pod. Awaited is for the ledger to say.
	refusals int
	awaited  bool
	book     ledger.Book
	claimant ledger.Claimant

	concurrency, rps signals.Reading
	// fits is the most pods that can get ready.
	fits   int32
	result knscaling.ScaleResult
	faulty bool
}

// newRig has concurrency 1 at 100% utilisation and a stable window of 5 ticks. Change may alter that.
func newRig(t *testing.T, values set, change ...func(*rig)) *rig {
	r := &rig{
		T: t, now: time.Now().Add(time.Second), fits: 1000, rev: decide.Revision{Initialized: true, Replicas: 1, Pods: decide.Pods{Ready: 1}},
		spec: knscaling.DeciderSpec{
			MaxScaleUpRate: 1000, MaxScaleDownRate: 2, ScalingMetric: "concurrency", TargetValue: 1, TotalValue: 1,
			TargetBurstCapacity: 211, PanicThreshold: 2, StableWindow: 5 * tick, InitialScale: 1, Reachable: true,
		},
	}
	r.claimant = ledger.NewClaimant("app")
	r.set(values)
	for _, f := range change {
		f(r)
	}
	r.restart()
	return r
}

func (r *rig) set(values set) {
	defaults, _ := settings.FromConfigMap(nil)
	annotations := set{}
	for name, value := range values {
		annotations[settings.Prefix+name] = value
	}
	r.annotations = annotations
	var problems []settings.Problem
	if r.rev.Settings, problems = defaults.WithAnnotations(annotations); problems != nil {
		r.Fatal(problems)
	}
}

func (r *rig) restart() {
	if r.Scaler != nil {
		r.rev.Stored = r.Report().State
	}
	r.Scaler = New(Options{Spec: r.spec, World: r, Metrics: r, Meters: noop.NewMeterProvider(), Logger: quiet, IfStock: true}, r.now)
}

func (r *rig) Look(time.Time) decide.Surroundings {
	if r.faulty {
		panic("a fault in Headroom")
	}
	return decide.Surroundings{Revision: r.rev, Traffic: r.traffic, Metric: r.metric()}
}

func (r *rig) metric() *autoscalingv1alpha1.Metric {
	return &autoscalingv1alpha1.Metric{
		ObjectMeta: metav1.ObjectMeta{Annotations: r.annotations},
		Spec:       autoscalingv1alpha1.MetricSpec{StableWindow: r.spec.StableWindow, PanicWindow: tick, ScrapeTarget: "app"},
	}
}

func (r *rig) existing() int32 { return min(r.rev.Replicas, cmp.Or(r.quota, math.MaxInt32)) }

func (r *rig) Claim(claim ledger.Claim, now time.Time) ledger.Allowance {
	s := ledger.Situation{Pods: ledger.Pods{Asked: r.rev.Replicas, Existing: r.existing(), Ready: r.rev.Pods.Ready}, PartnerBlocked: r.awaited}
	if r.existing() < r.rev.Replicas {
		s.Pods.Refusal = "exceeded quota"
	}
	if r.quota > 0 && !r.hiddenQuota {
		s.Quotas = &r.book
	}
	r.book.Count = func(time.Time) ledger.Census {
		return ledger.Census{
			Lines:    []ledger.Line{{Name: "pods", Hard: float64(r.quota), Used: float64(s.Pods.Existing)}},
			Accounts: map[string]*ledger.Account{"app": {Pods: s.Pods, Cost: []float64{1}}},
		}
	}
	return r.claimant.Claim(claim, s, now)
}

func (r *rig) StableAndPanicConcurrency(types.NamespacedName, time.Time) (float64, float64, error) {
	return r.concurrency.Stable, r.concurrency.Panic, r.concurrency.Err
}

func (r *rig) StableAndPanicRPS(types.NamespacedName, time.Time) (float64, float64, error) {
	return r.rps.Stable, r.rps.Panic, r.rps.Err
}

func reading(stable, panicking float64) signals.Reading {
	return signals.Reading{Averages: signals.Averages{Stable: stable, Panic: panicking}}
}

// load is a steady load of requests that take 1 s.
func (r *rig) load(requests float64) {
	r.concurrency = reading(requests, requests)
	r.rps = r.concurrency
}

func (r *rig) noData() {
	r.concurrency = signals.Reading{Err: asmetrics.ErrNoData}
	r.rps = r.concurrency
}

// step is one tick, and what Knative and Kubernetes make of it. It returns the replica count.
func (r *rig) step() int32 {
	r.now = r.now.Add(tick)
	if ready := min(r.existing(), r.fits); ready != r.rev.Pods.Ready {
		r.rev.Pods.Ready, r.rev.Pods.LastReady = ready, r.now
	}
	r.Update(&r.spec)
	r.result = r.Scale(quiet, r.now)
	if pods := max(min(r.result.DesiredPodCount, cmp.Or(r.rev.MaxScale, math.MaxInt32)), r.rev.MinScale); r.result.ScaleValid && (pods > 0 || r.rev.Initialized) {
		r.rev.Replicas = pods
	}
	if r.existing() < r.rev.Replicas {
		r.refusals++
	}
	r.rev.Initialized = r.rev.Initialized || r.rev.Pods.Ready > 0 && !r.Report().State.Plan.HoldsReadiness()
	return r.rev.Replicas
}

func (r *rig) timeline(of func() int32, want []int32) {
	r.Helper()
	got := make([]int32, len(want))
	for i := range got {
		r.step()
		got[i] = of()
	}
	if !slices.Equal(got, want) {
		r.Fatalf("timeline = %v, want %v; last: %v, %+v", got, want, r.Report().Pods, r.Report().Fibers)
	}
}

// pods runs one tick for each number, and wants that replica count after it.
func (r *rig) pods(want ...int32) {
	r.Helper()
	r.timeline(func() int32 { return r.rev.Replicas }, want)
}

func (r *rig) wantRefusals(want int) {
	r.Helper()
	if r.refusals != want {
		r.Fatalf("the quota has refused pods in %d ticks, want %d", r.refusals, want)
	}
}

func (r *rig) wantReady(want bool) {
	r.Helper()
	if r.rev.Initialized != want {
		r.Fatalf("Ready = %v with plan %+v", r.rev.Initialized, r.Report().State.Plan)
	}
}

func (r *rig) wantWarning(reason, part string) {
	r.Helper()
	if !slices.ContainsFunc(r.Report().Notices, func(n decide.Notice) bool {
		return n.Warning && n.Reason == reason && strings.Contains(n.Message, part)
	}) {
		r.Fatalf("notices = %+v, want a Warning %s with %q", r.Report().Notices, reason, part)
	}
}

// running makes the rig start as a Revision that has so many pods.
func running(pods int32) func(*rig) {
	return func(r *rig) { r.rev.Replicas, r.rev.Pods.Ready = pods, pods }
}

// succeeding makes the rig a new Revision whose predecessor needs so many pods at target 1.
func succeeding(pods int32) func(*rig) {
	return func(r *rig) {
		r.rev.Initialized, r.rev.Pods.Ready = false, 0
		r.traffic = inherit.Traffic{
			Revision: "new",
			Routes:   []inherit.Route{{Name: "app", Spec: inherit.Shares{"new": 1}, Status: inherit.Shares{"old": 1}, Sibling: true}},
			Sources:  map[string]inherit.Source{"old": {Load: inherit.Measure("concurrency", 1, float64(pods), float64(pods), pods)}},
		}
	}
}

// arrive moves the Route's status to its spec.
func (r *rig) arrive() {
	route := &r.traffic.Routes[0]
	route.Status, route.Ready = route.Spec, true
}
