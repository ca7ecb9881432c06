package autoscaler

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/serving/pkg/apis/serving"
	servingmetrics "knative.dev/serving/pkg/metrics"

	"github.com/headroom/headroom/internal/decide"
	"github.com/headroom/headroom/internal/knative/explanation"
)

// gauges describes Headroom's metrics, by their names after "headroom.".
var gauges = map[string]string{
	"revisions":              "Revisions that this replica scales, by state: active or parked",
	"revision.pods.demand":   "Pods that the load alone needs",
	"revision.pods.floor":    "Pods for traffic that the Revision takes over or is warmed for",
	"revision.pods.buffer":   "Spare pods, before any bound",
	"revision.pods.wanted":   "Pods that the sum comes to",
	"revision.fibers.demand": "Fibers that the load alone needs",
	"revision.fibers.floor":  "Fibers for traffic that the Revision takes over or is warmed for",
	"revision.fibers.buffer": "Spare fibers, before any bound",
	"revision.fibers.wanted": "Fibers that the sum comes to",
	"revision.fibers.ready":  "Fibers that the ready homes have room for",
	"revision.homes.wanted":  "Homes for the wanted fibers",
	"revision.homes.ready":   "Homes that serve",
	"revision.withheld":      "Pods or fibers that a bound takes off the sum",
	"revision.held":          "1 while Headroom keeps the Revision unready",
	"revision.blind":         "1 while the Revision has ready pods and no metrics",
	"revision.warnings":      "Warnings that hold now, by reason",
}

// revisionAttributes are the ones that Knative's own gauges have.
func revisionAttributes(pa *metav1.ObjectMeta) []attribute.KeyValue {
	return []attribute.KeyValue{
		servingmetrics.K8sNamespaceKey.With(pa.Namespace),
		servingmetrics.ServiceNameKey.With(pa.Labels[serving.ServiceLabelKey]),
		servingmetrics.ConfigurationNameKey.With(pa.Labels[serving.ConfigurationLabelKey]),
		servingmetrics.RevisionNameKey.With(pa.Labels[serving.RevisionLabelKey]),
	}
}

// registerMetrics reads the decisions when metrics are collected, so that it costs nothing otherwise.
func (e explainer) registerMetrics(meters metric.MeterProvider) error {
	meter, instruments := meters.Meter("github.com/headroom/headroom"), map[string]metric.Int64ObservableGauge{}
	var all []metric.Observable
	var errs []error
	for name, description := range gauges {
		gauge, err := meter.Int64ObservableGauge("headroom."+name, metric.WithDescription(description))
		instruments[name], all, errs = gauge, append(all, gauge), append(errs, err)
	}
	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		e.observe(func(name string, value int32, attributes ...attribute.KeyValue) {
			o.ObserveInt64(instruments[name], int64(value), metric.WithAttributes(attributes...))
		})
		return nil
	}, all...)
	return errors.Join(append(errs, err)...)
}

type observer func(name string, value int32, attributes ...attribute.KeyValue)

func (e explainer) observe(set observer) {
	var active, parked int32
	for _, key := range e.scalers.Keys() {
		d, pa := e.decision(key), e.view.Autoscaler(key)
		if d == nil || pa == nil {
			continue
		}
		own := revisionAttributes(&pa.ObjectMeta)
		revision := observer(func(name string, value int32, more ...attribute.KeyValue) {
			set("revision."+name, value, slices.Concat(own, more)...)
		})
		revision.warnings(d.Warnings)
		// Thousands of series that all say 0 would undo what parking saves.
		if d.Parked {
			parked++
			continue
		}
		active++
		revision.decision(d)
		revision("blind", oneIf(d.Pods.NoData && pa.Status.GetActualScale() > 0))
	}
	set("revisions", active, attribute.String("state", "active"))
	set("revisions", parked, attribute.String("state", "parked"))
}

func (set observer) warnings(warnings []explanation.Warning) {
	counts := map[string]int32{}
	for _, warning := range warnings {
		counts[warning.Reason]++
	}
	for reason, count := range counts {
		set("warnings", count, attribute.String("reason", reason))
	}
}

func (set observer) decision(d *explanation.Decision) {
	set("held", oneIf(d.WaitingFor != ""))
	set.sum("pods", d.Pods)
	if d.Fibers == nil {
		return
	}
	set.sum("fibers", d.Fibers.Sum)
	set("fibers.ready", d.Pool.ReadyFibers)
	set("homes.wanted", d.Fibers.Homes)
	set("homes.ready", d.Pool.ReadyHomes)
}

func (set observer) sum(replicas string, s decide.Sum) {
	set(replicas+".demand", s.Demand)
	set(replicas+".floor", s.Floor)
	set(replicas+".buffer", s.Buffer)
	set(replicas+".wanted", s.Total)
	if withheld := max(s.Demand, s.Floor) + s.Buffer - s.Total; withheld > 0 {
		set("withheld", withheld, attribute.String("replicas", replicas), attribute.String("bound", s.Bound))
	}
}

func oneIf(condition bool) int32 {
	if condition {
		return 1
	}
	return 0
}
