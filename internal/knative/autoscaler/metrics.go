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

	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// These describe Headroom's metrics, by their names after "headroom.". The gauges are whole numbers.
var gauges = map[string]string{
	"revisions":              "Revisions that this replica scales, by state: active or parked",
	"revision.pods.demand":   "Pods that the load alone needs",
	"revision.pods.floor":    "Pods for traffic that the Revision takes over or is warmed for",
	"revision.pods.buffer":   "Pods that the buffer adds, before any bound",
	"revision.pods.wanted":   "Pods that the sum comes to",
	"revision.fibers.demand": "Fibers that the load alone needs",
	"revision.fibers.floor":  "Fibers for traffic that the Revision takes over or is warmed for",
	"revision.fibers.buffer": "Fibers that the buffer adds, before any bound",
	"revision.fibers.wanted": "Fibers that the sum comes to",
	"revision.fibers.ready":  "Fibers that the ready homes have room for",
	"revision.homes.wanted":  "Homes for the wanted fibers",
	"revision.homes.ready":   "Homes that serve",
	"revision.withheld":      "Pods or fibers that a bound takes off the sum",
	"revision.held":          "1 while Headroom keeps the Revision unready",
	"revision.blind":         "1 while the Revision has ready pods and no metrics",
	"revision.warnings":      "Warnings that hold now, by reason",
	"revision.mode":          "1 for the scaler-mode in force",

	"revision.if_active.pods.wanted":   "In observe mode, an estimate of the pods that the sum would come to",
	"revision.if_active.fibers.wanted": "In observe mode, an estimate of the fibers that the sum would come to",
	"revision.if_stock.pods.wanted":    "In active mode, an estimate of the pods that stock would ask for",
}

var fractionalGauges = map[string]string{
	"revision.pods.spare":      "Ready pods that the last seconds' requests did not fill",
	"revision.wait_percentage": "The share of requests that auto may let wait",

	"revision.if_active.pods.spare": "In observe mode, an estimate of the pods that would be spare",
	"revision.if_stock.pods.spare":  "In active mode, an estimate of the pods that would be spare on stock",
}

var counters = map[string]string{
	"revision.requests":        "Requests that activators and queue-proxies have reported",
	"revision.requests.waited": "An estimate of the requests that found no free replica",
	"revision.wait_seconds":    "An estimate of the time that requests have waited",
	"revision.pod_hours":       "Pods that hold a node, over time",
	"revision.pod_hours.spare": "Spare pods, over time",

	"revision.if_active.requests.waited": "In observe mode, an estimate of the requests that would have waited",
	"revision.if_active.pod_hours":       "In observe mode, an estimate of the pod-hours that there would have been",
	"revision.if_active.pod_hours.spare": "In observe mode, an estimate of the pod-hours that would have been spare",
	"revision.if_active.wait_seconds":    "In observe mode, an estimate of the time that requests would have waited",

	"revision.if_stock.requests.waited": "In active mode, an estimate of the requests that would have waited on stock",
	"revision.if_stock.wait_seconds":    "In active mode, an estimate of the time that requests would have waited on stock",
	"revision.if_stock.pod_hours":       "In active mode, an estimate of stock's pod-hours",
	"revision.if_stock.pod_hours.spare": "In active mode, an estimate of stock's spare pod-hours",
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
	meter := meters.Meter("github.com/headroom/headroom")
	whole, fractional := map[string]metric.Int64Observable{}, map[string]metric.Float64Observable{}
	var all []metric.Observable
	var errs []error
	for name, description := range gauges {
		gauge, err := meter.Int64ObservableGauge("headroom."+name, metric.WithDescription(description))
		whole[name], all, errs = gauge, append(all, gauge), append(errs, err)
	}
	for name, description := range fractionalGauges {
		gauge, err := meter.Float64ObservableGauge("headroom."+name, metric.WithDescription(description))
		fractional[name], all, errs = gauge, append(all, gauge), append(errs, err)
	}
	for name, description := range counters {
		counter, err := meter.Float64ObservableCounter("headroom."+name, metric.WithDescription(description))
		fractional[name], all, errs = counter, append(all, counter), append(errs, err)
	}
	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		e.observe(func(name string, value float64, attributes ...attribute.KeyValue) {
			if gauge := whole[name]; gauge != nil {
				o.ObserveInt64(gauge, int64(value), metric.WithAttributes(attributes...))
			} else {
				o.ObserveFloat64(fractional[name], value, metric.WithAttributes(attributes...))
			}
		})
		return nil
	}, all...)
	return errors.Join(append(errs, err)...)
}

type observer func(name string, value float64, attributes ...attribute.KeyValue)

func (set observer) count(name string, value int32, attributes ...attribute.KeyValue) {
	set(name, float64(value), attributes...)
}

func (e explainer) observe(set observer) {
	var active, parked int32
	for _, key := range e.scalers.Keys() {
		d, pa := e.decision(key), e.view.Autoscaler(key)
		if d == nil || pa == nil {
			continue
		}
		own := revisionAttributes(&pa.ObjectMeta)
		revision := observer(func(name string, value float64, more ...attribute.KeyValue) {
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
		if report := e.scalers.Report(key); report != nil && report.MayWait > 0 {
			revision("wait_percentage", report.MayWait)
		}
		revision("blind", oneIf(d.Pods.NoData && pa.Status.GetActualScale() > 0))
	}
	set.count("revisions", active, attribute.String("state", "active"))
	set.count("revisions", parked, attribute.String("state", "parked"))
}

func (set observer) warnings(warnings []explanation.Warning) {
	counts := map[string]int32{}
	for _, warning := range warnings {
		counts[warning.Reason]++
	}
	for reason, count := range counts {
		set.count("warnings", count, attribute.String("reason", reason))
	}
}

func (set observer) decision(d *explanation.Decision) {
	set("held", oneIf(d.WaitingFor != ""))
	set.sum("pods", d.Pods)
	if d.Waits != nil {
		set("requests", d.Waits.Requests)
	}
	set.gain("", d.Gain)
	set("mode", 1, attribute.String("mode", d.Mode))
	if estimate := d.IfActive; estimate != nil {
		set.gain("if_active.", estimate.Gain)
		set.count("if_active.pods.wanted", estimate.Pods.Total)
		if estimate.Fibers != nil {
			set.count("if_active.fibers.wanted", estimate.Fibers.Total)
		}
	}
	if estimate := d.IfStock; estimate != nil {
		set.gain("if_stock.", estimate.Gain)
		set.count("if_stock.pods.wanted", estimate.Pods.Total)
	}
	if d.Fibers == nil {
		return
	}
	set.sum("fibers", d.Fibers.Sum)
	set.count("fibers.ready", d.Pool.ReadyFibers)
	set.count("homes.wanted", d.Fibers.Homes)
	set.count("homes.ready", d.Pool.ReadyHomes)
}

func (set observer) gain(prefix string, g explanation.Gain) {
	if g.Waits != nil {
		set(prefix+"requests.waited", g.Waits.Waited)
		set(prefix+"wait_seconds", g.Waits.Seconds)
	}
	if g.Cost != nil {
		set(prefix+"pods.spare", g.Cost.SparePods)
		set(prefix+"pod_hours", g.Cost.PodHours)
		set(prefix+"pod_hours.spare", g.Cost.SparePodHours)
	}
}

func (set observer) sum(replicas string, s decide.Sum) {
	set.count(replicas+".demand", s.Demand)
	set.count(replicas+".floor", s.Floor)
	set.count(replicas+".buffer", s.Buffer)
	set.count(replicas+".wanted", s.Total)
	if withheld := max(s.Demand, s.Floor) + s.Buffer - s.Total; withheld > 0 {
		set.count("withheld", withheld, attribute.String("replicas", replicas), attribute.String("bound", s.Bound))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
