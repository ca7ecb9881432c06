// Package scaler joins Headroom's policies to Knative's autoscaler. A Scaler
// decides for one Revision, around an unchanged KPA, and writes nothing: its
// caller gives it a World and acts on its Report.
package scaler

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/autoscaler/scaling"
	"knative.dev/serving/pkg/resources"

	"github.com/headroom/headroom/internal/decide"
	"github.com/headroom/headroom/internal/knative/scaler"
)

type (
	// Scaler is Headroom's scaling.UniScaler.
	Scaler = scaler.Scaler
	// Deciders is Knative's MultiScaler and collector, running a Scaler for each Revision that is not parked.
	Deciders = scaler.Deciders
	// Revision is the state of the Revision that is being scaled.
	Revision = decide.Revision
	// Pods sums up a Revision's pods.
	Pods = decide.Pods
	// State is what must outlive an autoscaler.
	State = decide.State
	// Report is a decision with its reasons.
	Report = decide.Report
	// Sum is the arithmetic behind a number of pods or fibers.
	Sum = decide.Sum
	// Fibers is the decision for a FiberPool.
	Fibers = decide.Fibers
	// Notice is the content of an Event.
	Notice = decide.Notice
)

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

func (o Options) internal() scaler.Options {
	return scaler.Options{
		Key: o.Key, Spec: o.Spec, World: &world{World: o.World}, Metrics: o.Metrics, Pods: o.Pods,
		Meters: o.Meters, Attributes: o.Attributes, Logger: o.Logger, OnReport: o.OnReport,
	}
}

// New returns a Scaler that has made its first decision.
func New(o Options, now time.Time) *Scaler { return scaler.New(o.internal(), now) }

// NewDeciders returns Deciders that run until the context ends. For each new
// Revision, options supplies all of its Scaler's Options but Key, Spec and Metrics.
func NewDeciders(ctx context.Context, logger *zap.SugaredLogger, scrapers asmetrics.StatsScraperFactory, options func(*scaling.Decider) (Options, error)) *Deciders {
	return scaler.NewDeciders(ctx, logger, scrapers, func(decider *scaling.Decider) (scaler.Options, error) {
		o, err := options(decider)
		return o.internal(), err
	})
}
