package main

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	asconfig "knative.dev/serving/pkg/autoscaler/config"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	knscaling "knative.dev/serving/pkg/autoscaler/scaling"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"

	apisettings "github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/scaling"
)

// busyRevision has a burst every 7 minutes and others at random, which fills all of auto's history. Its pods are ready at once.
type busyRevision struct {
	state  decide.Revision
	scaler knscaling.UniScaler
	random *rand.Rand
	now    time.Time
	load   float64
}

var quiet = zap.NewNop().Sugar()

func newBusyRevision(buffer string) *busyRevision {
	config, _ := asconfig.NewConfigFromMap(nil)
	defaults, _ := apisettings.FromConfigMap(nil)
	pa := &autoscalingv1alpha1.PodAutoscaler{Spec: autoscalingv1alpha1.PodAutoscalerSpec{ContainerConcurrency: 1}}
	spec := kparesources.MakeDecider(pa, config).Spec
	r := &busyRevision{random: rand.New(rand.NewPCG(1, 0)), now: time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)}
	r.state = decide.Revision{Replicas: 1, Initialized: true, Concurrency: 1, Pods: decide.Pods{Ready: 1, Startup: daysStartup}}
	if buffer == "stock" {
		r.scaler = knscaling.New(attribute.NewSet(), noop.NewMeterProvider(), "", "", r, r, &spec)
		return r
	}
	r.state.Settings, _ = defaults.WithAnnotations(map[string]string{"autoscaling.knative.dev/scale-buffer": buffer})
	r.scaler = scaling.New(scaling.Options{Spec: spec, World: r, Metrics: r, Meters: noop.NewMeterProvider(), Logger: quiet, IfStock: true}, r.now)
	return r
}

// tick is two seconds of stats, and a decision.
func (r *busyRevision) tick() {
	for range 2 {
		r.now, r.load = r.now.Add(time.Second), 30+5*r.random.NormFloat64()
		if r.now.Unix()%420 < 60 || r.random.IntN(600) == 0 {
			r.load += 100
		}
		if headroom, ok := r.scaler.(*scaling.Scaler); ok {
			headroom.Record(r.now, asmetrics.Stat{PodName: "activator", AverageConcurrentRequests: r.load, RequestCount: r.load / 10})
		}
	}
	r.state.Replicas = r.scaler.Scale(quiet, r.now).DesiredPodCount
	r.state.Pods.Ready = r.state.Replicas
}

func (r *busyRevision) Look(time.Time) decide.Surroundings {
	return decide.Surroundings{Revision: r.state}
}
func (r *busyRevision) Claim(ledger.Claim, time.Time) ledger.Allowance { return ledger.Unlimited() }
func (r *busyRevision) ReadyCount() (int, error)                       { return int(r.state.Pods.Ready), nil }
func (r *busyRevision) NotReadyCount() (int, error)                    { return 0, nil }

func (r *busyRevision) StableAndPanicConcurrency(types.NamespacedName, time.Time) (float64, float64, error) {
	return r.load, r.load, nil
}

func (r *busyRevision) StableAndPanicRPS(types.NamespacedName, time.Time) (float64, float64, error) {
	return r.load / 10, r.load / 10, nil
}

// BenchmarkTick leaves out Knative's collector and the look at the informers, which auto does not change.
func BenchmarkTick(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // Pools are emptied in two steps.
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, buffer := range []string{"stock", "10", "auto"} {
		b.Run(buffer, func(b *testing.B) {
			revisions := make([]*busyRevision, 8)
			for i := range revisions {
				revisions[i] = newBusyRevision(buffer)
				for range 3 * day / (2 * time.Second) {
					revisions[i].tick()
				}
			}
			for i := 0; b.Loop(); i++ {
				revisions[i%len(revisions)].tick()
			}
			with := heap()
			clear(revisions)
			b.ReportMetric((with-heap())/1000/float64(len(revisions)), "kB/Revision")
		})
	}
}
