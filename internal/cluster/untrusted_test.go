package cluster_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	knscaling "knative.dev/serving/pkg/autoscaler/scaling"
	painformer "knative.dev/serving/pkg/client/injection/informers/autoscaling/v1alpha1/podautoscaler"

	"github.com/headroom/headroom/internal/knative/state"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/scaling"
	"github.com/headroom/headroom/test/clustertest"
	"github.com/headroom/headroom/test/kubetest"
)

func TestWhatATemplateSaysIsNotBelieved(t *testing.T) {
	const annotations = `headroom.dev/load: '{"version":1,"value":{"pods":3}}',
		headroom.dev/state: '{"version":1,"value":{"plan":{"phase":"Holding","claims":{"app":{"share":1}}},"learned":{"peak":7}}}'`
	for _, fromTemplate := range []bool{false, true} {
		first := revision(1, "True", 9, annotations)
		if fromTemplate {
			first[0] = clustertest.Annotated(first[0], annotations)
		}
		_, view := clustertest.New(t, kubetest.New(t), nil, slices.Concat(onFirst, first, revision(2, "Unknown", 1, ""))...)
		own, source := view.World(key("app-1")).Look(time.Now()).Revision.Stored, view.World(key("app-2")).Look(time.Now()).Traffic.Sources["app-1"]
		believed := []bool{own.Plan.Active(), own.Learned.Peak == 7, source.Learned.Peak == 7, source.RouteLoads != nil, source.Load.Pods == 3}
		if slices.Contains(believed, fromTemplate) {
			t.Errorf("from a template: %v; believed: %v", fromTemplate, believed)
		}
	}
}

// steady is metrics of three requests at once.
type steady struct{}

func (steady) StableAndPanicConcurrency(types.NamespacedName, time.Time) (float64, float64, error) {
	return 3, 3, nil
}
func (steady) StableAndPanicRPS(types.NamespacedName, time.Time) (float64, float64, error) {
	return 3, 3, nil
}

// FuzzDecision has app-2 take over from app-1, which another replica scales, with all that is stored forged on both.
func FuzzDecision(f *testing.F) {
	const isAuto, hasFibers, isReady = 1, 2, 4
	const load = `{"pods":6,"concurrency":4.2,"rps":3.9,"inFlight":4,"arrivals":3.9}`
	const plan = `{"plan":{"phase":"%s","since":"%s-01-01T00:00:00Z","claims":{"app":{"load":%s,"share":%g,"from":["app-1"]}},"guessed":true,"startupNanoseconds":%d}}`
	for kind := range uint8(8) {
		add := func(stored, load string, fibers int32, homeStartup, podAge int64, inFlight float64) {
			f.Add(kind, `{"version":1,"value":`+stored+`}`, `{"version":1,"value":`+load+`}`, fibers, homeStartup, podAge, inFlight)
		}
		add(`{"learned":{"level":4,"rise":2,"peak":7,"serviceSeconds":1.1,"startupSeconds":5}}`, load, 100, 5, 5, 3)
		add(`{"learned":{"level":1,"peak":1,"serviceSeconds":1,"startupSeconds":1e10}}`, load, 100, 5, 5, 3)
		add(`{"learned":{"level":1e308,"rise":1e308,"peak":1e308,"serviceSeconds":1e308}}`, `{"pods":1e308,"inFlight":1e308}`, 100, 5, 5, 3)
		add(`{"learned":{"level":-1,"rise":-1e308,"peak":1,"serviceSeconds":-1,"expires":"9999-01-01T00:00:00Z"}}`, `{"pods":-6,"inFlight":-4}`, -1, -1, -1e9, -3)
		add(fmt.Sprintf(plan, inherit.Proving, "9999", load, 1.0, 0), `"unreadable"`, 100, 5, 5, 3)
		add(fmt.Sprintf(plan, inherit.Growing, "1999", `{"pods":1e308,"inFlight":1e308}`, 1e308, math.MaxInt64/2), load, 100, 5, 5, 3)
		add(fmt.Sprintf(plan, "Unheard of", "1999", load, 1.0, 0), load, 100, 5, 5, 3)
		add(`{}`, load, math.MaxInt32, math.MaxInt64/int64(time.Second), 5, math.NaN())
		add(`{}`, load, 100, 5, -1e9, math.Inf(1))
	}
	f.Fuzz(func(t *testing.T, kind uint8, stored, load string, fibers int32, homeStartup, podAge int64, inFlight float64) {
		synctest.Test(t, func(t *testing.T) {
			now, settings, ready := time.Now(), "", "Unknown"
			if kind&isAuto != 0 {
				settings += "autoscaling.knative.dev/scale-buffer: auto, "
			}
			if kind&hasFibers != 0 {
				settings += `autoscaling.knative.dev/fiber-template: "example.com/app@sha256:` + strings.Repeat("1", 64) + `", `
			}
			if kind&isReady != 0 {
				ready = "True"
			}
			settings += "autoscaling.knative.dev/window: 6s"
			pool := func(name string) string {
				return fmt.Sprintf(`{apiVersion: headroom.dev/v1alpha1, kind: FiberPool, metadata: {namespace: shop, name: %s},
					spec: {fibers: %d, homes: %[2]d, homeSize: %[2]d, requestsPerFiber: %[2]d}, status: {readyFibers: %[2]d, readyHomes: %[2]d, homeStartupSeconds: %d}}`, name, fibers, homeStartup)
			}
			pod := fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: pod, creationTimestamp: %q, labels: {serving.knative.dev/revision: app-2}},
				status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: %q}]}}`,
				now.Add(-time.Minute).Format(time.RFC3339), now.Add(-time.Duration(podAge)*time.Second).Format(time.RFC3339))
			ctx, view := clustertest.New(t, kubetest.New(t, pool("app-1"), pool("app-2")), nil,
				slices.Concat(onFirst, revision(1, "True", 9, settings), completed(revision(2, ready, 1, settings)),
					[]string{pod, strings.NewReplacer("name: pod", "name: old", "app-2", "app-1").Replace(pod)})...)
			for _, name := range []string{"app-1", "app-2"} {
				forged := view.Autoscaler(key(name)).DeepCopy()
				forged.CreationTimestamp = metav1.NewTime(now)
				forged.Annotations[state.Stored.Key], forged.Annotations[state.Load.Key] = stored, load
				if err := painformer.Get(ctx).Informer().GetStore().Update(forged); err != nil {
					t.Fatal(err)
				}
			}

			quiet := zap.NewNop().Sugar()
			s := scaling.New(scaling.Options{
				Key: key("app-2"), World: view.World(key("app-2")), Metrics: steady{}, Meters: noop.NewMeterProvider(), Logger: quiet,
				OnReport: func(_, report *decide.Report) { checkReport(t, report) },
				Spec: knscaling.DeciderSpec{
					MaxScaleUpRate: 1000, MaxScaleDownRate: 2, ScalingMetric: "concurrency", TargetValue: 0.7, TotalValue: 1,
					PanicThreshold: 2, StableWindow: 6 * time.Second, InitialScale: 1, Reachable: true,
				},
			}, now)
			// After some ticks, the longest wait that any start-up allows goes by, twice.
			const days = 72 * time.Hour
			for _, step := range slices.Concat(slices.Repeat([]time.Duration{2 * time.Second}, 8), []time.Duration{days, days}) {
				now = now.Add(step)
				s.Record(now, asmetrics.Stat{PodName: "activator", AverageConcurrentRequests: inFlight, RequestCount: 3})
				s.Scale(quiet, now)
			}
			if plan := s.Report().State.Plan; plan.HoldsReadiness() && plan.Stalled == "" {
				t.Errorf("it is kept unready for days without a Warning, with %+v", plan)
			}
		})
	})
}

func checkReport(t *testing.T, report *decide.Report) {
	if _, err := json.Marshal(report); err != nil {
		t.Errorf("%v in %+v", err, report)
	}
	sums := []decide.Sum{report.Pods}
	if report.Fibers != nil {
		sums = append(sums, report.Fibers.Sum)
	}
	for _, sum := range sums {
		if min(sum.Demand, sum.Floor, sum.Buffer, sum.Total, max(sum.Demand, sum.Floor)+sum.Buffer) < 0 {
			t.Errorf("a count has overflowed: %v", sum)
		}
	}
	if slices.ContainsFunc(report.Notices, func(n decide.Notice) bool { return n.Reason == "HeadroomFailed" }) {
		t.Errorf("Headroom failed: %+v", report)
	}
}
