package prometheus

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// histogram is one of the metrics in which queue-proxy has exported the durations of requests.
type histogram struct {
	name   string
	unit   time.Duration
	labels labelNames
	// viaTarget means that those labels are only on the series target_info, where OpenTelemetry puts them, so the query needs a join.
	viaTarget bool
	// queued means that the durations include the wait in the queue-proxy.
	queued bool
}

type labelNames struct{ namespace, service model.LabelName }

var (
	labelsBefore119 = labelNames{"namespace_name", "service_name"}
	labelsSince119  = labelNames{"k8s_namespace_name", "kn_service_name"}
	labelsWithDots  = labelNames{"k8s.namespace.name", "kn.service.name"}
)

// histograms are those of Knative 1.21, of 1.19 and 1.20, and of earlier releases. A store that takes OpenTelemetry's
// protocol may leave out the unit, and may keep the dots.
var histograms = func() (all []histogram) {
	for _, labels := range []labelNames{labelsSince119, labelsWithDots} {
		for _, name := range []string{"kn.serving.invocation.duration", "kn.queueproxy.app.duration"} {
			if labels != labelsWithDots {
				name = strings.ReplaceAll(name, ".", "_")
			}
			for _, unit := range []string{"_seconds", ""} {
				all = append(all, histogram{name: name + unit, unit: time.Second, labels: labels}, histogram{name: name + unit, unit: time.Second, labels: labels, viaTarget: true})
			}
		}
	}
	for _, prefix := range []string{"", "knative_", "knative_dev_internal_serving_"} {
		all = append(all, histogram{name: prefix + "revision_app_request_latencies", unit: time.Millisecond, labels: labelsBefore119})
	}
	return append(all, histogram{name: "revision_request_latencies", unit: time.Millisecond, labels: labelsBefore119, queued: true})
}()

// ofPod are the labels that tell whose a series is. Behind a collector, the first two are the collector's.
const ofPod = "job, instance, exported_job, exported_instance"

// quoted returns a label's name as a query has it.
func quoted(name model.LabelName) string {
	if model.LegacyValidation.IsValidLabelName(string(name)) {
		return string(name)
	}
	return strconv.Quote(string(name))
}

// series selects those of a metric that meet some conditions, and the Query's.
func (q Query) series(metric string, conditions ...string) string {
	for _, name := range slices.Sorted(maps.Keys(q.Where)) {
		conditions = append(conditions, is(model.LabelName(name), q.Where[name]))
	}
	if !model.LegacyValidation.IsValidMetricName(metric) {
		metric, conditions = "", append([]string{is(model.MetricNameLabel, metric)}, conditions...)
	}
	return metric + "{" + strings.Join(conditions, ",") + "}"
}

func is(name model.LabelName, value string) string { return fmt.Sprintf("%s=%q", quoted(name), value) }

// own returns the Service's series of the histogram, such as its _count. For a histogram that is viaTarget, they are every Service's.
func (h histogram) own(suffix string, q Query) string {
	if h.viaTarget {
		return q.series(h.name+suffix, is(h.labels.service, ""))
	}
	return q.series(h.name+suffix, is(h.labels.namespace, q.Namespace), is(h.labels.service, q.Service))
}

// narrow keeps the Service's part of an expression over own. It leaves out the series that may as well be another's.
func (h histogram) narrow(expression string, window time.Duration, q Query) string {
	if !h.viaTarget {
		return expression
	}
	targets := func(conditions ...string) string {
		return fmt.Sprintf("last_over_time(%s[%v])", q.series("target_info", conditions...), model.Duration(window))
	}
	return fmt.Sprintf("(%s) and on (%s) %s unless on (%[2]s) (count by (%[2]s) (count by (%[2]s, %[4]s, %s) (%s)) > 1)", expression, ofPod,
		targets(is(h.labels.namespace, q.Namespace), is(h.labels.service, q.Service)), quoted(h.labels.namespace), quoted(h.labels.service), targets(quoted(h.labels.service)+`!=""`))
}
