// Package prometheus makes a trace of the request metrics that Knative's queue-proxies export.
package prometheus

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/headroom/headroom/internal/sim/trace"
)

// finestStep keeps a Service that is scraped very often from taking too many queries.
const finestStep = 5 * time.Second

const howToExport = "queue-proxy exports them only if request-metrics-protocol is set in config-observability"

// Query names a Service and a time. Without a Service, it is for all of the namespace's.
type Query struct {
	Namespace, Service string
	From, To           time.Time
	// Duration, if not 0, takes the place of the measured durations.
	Duration time.Duration
}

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

var labelsSince119, labelsBefore = labelNames{"k8s_namespace_name", "kn_service_name"}, labelNames{"namespace_name", "service_name"}

// histograms are those of Knative 1.21, of 1.19 and 1.20, and of earlier releases, scraped directly or through a collector.
var histograms = []histogram{
	{name: "kn_serving_invocation_duration_seconds", unit: time.Second, labels: labelsSince119},
	{name: "kn_serving_invocation_duration_seconds", unit: time.Second, labels: labelsSince119, viaTarget: true},
	{name: "kn_queueproxy_app_duration_seconds", unit: time.Second, labels: labelsSince119},
	{name: "kn_queueproxy_app_duration_seconds", unit: time.Second, labels: labelsSince119, viaTarget: true},
	{name: "revision_app_request_latencies", unit: time.Millisecond, labels: labelsBefore},
	{name: "knative_revision_app_request_latencies", unit: time.Millisecond, labels: labelsBefore},
	{name: "knative_dev_internal_serving_revision_app_request_latencies", unit: time.Millisecond, labels: labelsBefore},
	{name: "revision_request_latencies", unit: time.Millisecond, labels: labelsBefore, queued: true},
}

// over applies a function to the Service's series of the histogram, such as its _count.
func (h histogram) over(function, suffix string, window time.Duration, q Query) string {
	labels, span := fmt.Sprintf("{%s=%q,%s=%q}", h.labels.namespace, q.Namespace, h.labels.service, q.Service), model.Duration(window)
	if h.viaTarget {
		return fmt.Sprintf("%s(%s%s[%v]) and on (job, instance) last_over_time(target_info%s[%[4]v])", function, h.name, suffix, span, labels)
	}
	return fmt.Sprintf("%s(%s%s%s[%v])", function, h.name, suffix, labels, span)
}

// Read draws the arrivals from the counts between scrapes. A step's requests all take its mean duration.
func Read(ctx context.Context, server Server, q Query) (*trace.Trace, error) {
	api, err := server.connect()
	if err != nil {
		return nil, err
	}
	c := &client{api: api, from: q.From, to: q.To}
	var t *trace.Trace
	if q.Service == "" {
		t, err = c.readNamespace(ctx, q)
	} else {
		t, err = c.readService(ctx, q, "")
	}
	if err != nil {
		return nil, err
	}
	if late := t.Start.Sub(q.From); late > q.To.Sub(q.From)/10 {
		t.Warnings = append(t.Warnings, fmt.Sprintf("there is no request before %s, so less than --since is replayed", t.Start.Format(time.RFC3339)))
	}
	for _, warning := range c.warnings {
		t.Warnings = append(t.Warnings, fmt.Sprintf("Prometheus says %.200q", warning))
	}
	slices.Sort(t.Warnings)
	t.Warnings = slices.Compact(t.Warnings)
	return t, nil
}

// readService takes the name under which to draw the arrivals.
func (c *client) readService(ctx context.Context, q Query, series string) (*trace.Trace, error) {
	h, interval, err := c.find(ctx, q)
	if err != nil {
		return nil, err
	}
	// The window holds two or three scrapes. A longer one would smooth bursts away.
	step := max(interval, finestStep)
	rates := func(suffix string) (map[model.Time]float64, error) {
		query := "sum(" + h.over("rate", suffix, step*5/2, q) + ")"
		values, err := c.values(ctx, query, step)
		if err == nil && len(values) == 0 {
			err = fmt.Errorf("%w: this query came back empty:\n  %s", trace.ErrEmpty, query)
		}
		return values, err
	}
	counts, err := rates("_count")
	var sums map[model.Time]float64
	if err == nil && q.Duration == 0 {
		sums, err = rates("_sum")
	}
	if err != nil {
		return nil, err
	}

	var samples []trace.Sample
	for _, at := range slices.Sorted(maps.Keys(counts)) {
		if counts[at] > 0 {
			duration := q.Duration.Seconds() + sums[at]/counts[at]*h.unit.Seconds()
			// A request is counted when it ends.
			samples = append(samples, trace.Sample{End: at.Time().Sub(q.From).Seconds() - duration, Length: step.Seconds(), Requests: counts[at] * step.Seconds(), Duration: duration})
		}
	}
	requests, err := trace.Draw(samples, series)
	if err != nil {
		return nil, fmt.Errorf("%s_count: %w", h.name, err)
	}
	t := &trace.Trace{Requests: requests, Drawn: true, Start: q.From.Add(time.Duration(requests[0].Arrival * float64(time.Second))).UTC()}
	if h.queued && q.Duration == 0 {
		t.Warnings = append(t.Warnings, h.name+" includes any queueing, which then counts as work: give the time that a request takes with --duration")
	}
	return t, nil
}

// find returns the first histogram that the Service has, and how often it is scraped.
func (c *client) find(ctx context.Context, q Query) (histogram, time.Duration, error) {
	var empty []string
	for _, h := range histograms {
		for _, window := range []time.Duration{2 * time.Minute, 20 * time.Minute} {
			query := "max(" + h.over("count_over_time", "_count", window, q) + ")"
			scrapes, err := c.values(ctx, query, window)
			if err != nil {
				return h, 0, err
			} else if len(scrapes) == 0 {
				empty = append(empty, query)
				break
			}
			// Scrapes come a little early or late, so the fullest window may have one too many.
			counts := slices.Sorted(maps.Values(scrapes))
			if usual := counts[len(counts)*3/4]; usual >= 4 || window > 2*time.Minute {
				return h, time.Duration(float64(window) / max(usual, 1)).Round(time.Second), nil
			}
		}
	}
	return histogram{}, 0, fmt.Errorf("%w metrics of the Service %s in %s from %s to %s. These queries came back empty:\n  %s\n%s",
		trace.ErrEmpty, q.Service, q.Namespace, q.From.Format(time.RFC3339), q.To.Format(time.RFC3339), strings.Join(empty, "\n  "), howToExport)
}
