package autoscaler

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
	"github.com/headroom/headroom/test/clustertest"
	"github.com/headroom/headroom/test/kubetest"
	"github.com/headroom/headroom/test/released"
)

// everyGauge has one Revision, whose Report should give every metric a value.
type everyGauge struct{ clustertest.Scalers }

func (everyGauge) Keys() []types.NamespacedName {
	return []types.NamespacedName{clustertest.Key("app-1")}
}
func (everyGauge) Parked(types.NamespacedName) bool { return false }

func TestReleasedMetrics(t *testing.T) {
	report := decide.Report{
		Pods:    decide.Sum{Demand: 6, Total: 5, Bound: "room"},
		Waits:   signals.Waits{Requests: 1},
		Cost:    decide.Cost{Since: time.Now()},
		MayWait: 1,
		Fibers:  &decide.Fibers{Sum: decide.Sum{Demand: 200, Total: 100, Bound: "max-fibers"}},
	}
	report.IfActive, report.IfStock = ptr.To(report), ptr.To(report)
	scalers := clustertest.Scalers{"app-1": &report}
	_, view := clustertest.New(t, kubetest.New(t), scalers, clustertest.Revision(1, "True", 1, "autoscaling.knative.dev/scale-buffer: ten")...)
	reader := sdkmetric.NewManualReader()
	if err := (explainer{view, everyGauge{scalers}}).registerMetrics(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))); err != nil {
		t.Fatal(err)
	}
	var collected metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			// A unit, or another kind, changes the name in Prometheus.
			kind, _, _ := strings.Cut(strings.TrimPrefix(fmt.Sprintf("%T", m.Data), "metricdata."), "[")
			lines = append(lines, fmt.Sprintf("%s is a %s with the unit %q", m.Name, kind, m.Unit))
			for _, attributes := range attributeSets(m.Data) {
				for _, a := range attributes.ToSlice() {
					lines = append(lines, fmt.Sprintf("%s has %s=%q", m.Name, a.Key, a.Value.Emit()))
				}
			}
		}
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(gauges)), slices.Collect(maps.Keys(fractionalGauges)), slices.Collect(maps.Keys(counters))) {
		if released.Recording() && !slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "headroom."+name+" has ") }) {
			t.Fatalf("the Report gives %s no value, so the release would be recorded without it", name)
		}
	}
	released.Keep(t, "metrics.txt", lines)
}

func attributeSets(data metricdata.Aggregation) (sets []attribute.Set) {
	switch data := data.(type) {
	case metricdata.Gauge[int64]:
		for _, point := range data.DataPoints {
			sets = append(sets, point.Attributes)
		}
	case metricdata.Gauge[float64]:
		for _, point := range data.DataPoints {
			sets = append(sets, point.Attributes)
		}
	case metricdata.Sum[float64]:
		for _, point := range data.DataPoints {
			sets = append(sets, point.Attributes)
		}
	}
	return sets
}
