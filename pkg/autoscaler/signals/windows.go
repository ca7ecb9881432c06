package signals

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/serving/pkg/apis/autoscaling"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/autoscaler/aggregation"
	asconfig "knative.dev/serving/pkg/autoscaler/config"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

// Windows average one Revision's stats as Knative's collector does, for a Scaler that has none.
// The collector would run a goroutine and a ticker for them, on the wall clock.
type Windows struct {
	// Each has the stable window, and then the panic window.
	concurrency, rps [2]buckets
	scraped          bool
}

type buckets interface {
	Record(time.Time, float64)
	ResizeWindow(time.Duration)
	WindowAverage(time.Time) float64
	IsEmpty(time.Time) bool
}

// NewWindows returns empty windows with a Metric's lengths and metric-aggregation-algorithm.
func NewWindows(metric *autoscalingv1alpha1.Metric) *Windows {
	w := &Windows{scraped: metric.Spec.ScrapeTarget != ""}
	for i, length := range []time.Duration{metric.Spec.StableWindow, metric.Spec.PanicWindow} {
		for _, pair := range []*[2]buckets{&w.concurrency, &w.rps} {
			if metric.AggregationAlgorithm() == autoscaling.MetricAggregationAlgorithmWeightedExponential {
				pair[i] = aggregation.NewWeightedFloat64Buckets(length, asconfig.BucketSize)
			} else {
				pair[i] = aggregation.NewTimedFloat64Buckets(length, asconfig.BucketSize)
			}
		}
	}
	return w
}

// Resize follows a change of the lengths. The algorithm stays, as in Knative.
func (w *Windows) Resize(spec autoscalingv1alpha1.MetricSpec) {
	for i, length := range []time.Duration{spec.StableWindow, spec.PanicWindow} {
		w.concurrency[i].ResizeWindow(length)
		w.rps[i].ResizeWindow(length)
	}
}

// Record adds a second's load.
func (w *Windows) Record(now time.Time, concurrency, arrivals float64) {
	for i := range w.concurrency {
		w.concurrency[i].Record(now, concurrency)
		w.rps[i].Record(now, arrivals)
	}
}

// RecordOnly is Record for a stock KPA, which reads only the metric that it scales on. It takes half the time.
func (w *Windows) RecordOnly(metric string, now time.Time, concurrency, arrivals float64) {
	pair, load := &w.concurrency, concurrency
	if metric == autoscaling.RPS {
		pair, load = &w.rps, arrivals
	}
	pair[0].Record(now, load)
	pair[1].Record(now, load)
}

// StableAndPanicConcurrency implements Knative's MetricClient.
func (w *Windows) StableAndPanicConcurrency(_ types.NamespacedName, now time.Time) (float64, float64, error) {
	return w.averages(w.concurrency, now)
}

// StableAndPanicRPS implements Knative's MetricClient.
func (w *Windows) StableAndPanicRPS(_ types.NamespacedName, now time.Time) (float64, float64, error) {
	return w.averages(w.rps, now)
}

// averages takes empty windows for no load where nothing is scraped, since activators report only while they have requests.
func (w *Windows) averages(pair [2]buckets, now time.Time) (stable, panicking float64, err error) {
	if w.scraped && pair[0].IsEmpty(now) {
		return 0, 0, asmetrics.ErrNoData
	}
	return pair[0].WindowAverage(now), pair[1].WindowAverage(now), nil
}
