package prometheus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
)

// readNamespace reads each Service that has had requests.
func (c *client) readNamespace(ctx context.Context, q Query) (*trace.Trace, error) {
	names, err := c.services(ctx, q)
	if err != nil {
		return nil, err
	}
	var parts []*trace.Trace
	var warnings, idle []string
	requests := 0
	for _, q.Service = range names {
		part, err := c.readService(ctx, q, q.Service)
		if errors.Is(err, trace.ErrEmpty) {
			idle = append(idle, q.Service)
			continue
		} else if err != nil {
			return nil, fmt.Errorf("the Service %.80q: %w", q.Service, err)
		}
		if requests += len(part.Requests); requests > trace.MostRequests {
			return nil, trace.ErrTooLarge
		}
		part.Services = map[string][]simulator.Request{q.Service: slices.Clone(part.Requests)}
		parts, warnings = append(parts, part), append(warnings, part.Warnings...)
	}
	if parts == nil {
		return nil, fmt.Errorf("no Service in %s has request metrics from %s to %s. %s; name a Service to see the queries",
			q.Namespace, q.From.Format(time.RFC3339), q.To.Format(time.RFC3339), howToExport)
	}
	if idle != nil {
		warnings = append(warnings, fmt.Sprintf("left out the Services without a request: %.80q", idle))
	}
	t, err := trace.Merge(parts)
	if err == nil {
		t.Warnings = warnings
	}
	return t, err
}

// services returns the names that any of the histograms has in the namespace.
func (c *client) services(ctx context.Context, q Query) ([]string, error) {
	// One query for all the time could load more samples than Prometheus allows.
	step := min(time.Hour, c.to.Sub(c.from))
	hours := promv1.Range{Start: c.to.Add(-(c.to.Sub(c.from) - 1).Truncate(step)), End: c.to, Step: step}
	names, asked := map[string]bool{}, map[string]bool{}
	for _, h := range histograms {
		metric := h.name + "_count"
		if h.viaTarget {
			metric = "target_info"
		}
		service := quoted(h.labels.service)
		query := fmt.Sprintf(`count by (%s) (last_over_time(%s[%v]))`, service, q.series(metric, is(h.labels.namespace, q.Namespace), service+`!=""`), model.Duration(step))
		if asked[query] {
			continue
		}
		asked[query] = true
		matrix, err := c.page(ctx, query, hours)
		if err != nil {
			return nil, fmt.Errorf("the query %s: %w", query, err)
		}
		for _, series := range matrix {
			names[string(series.Metric[h.labels.service])] = true
		}
	}
	if len(names) > trace.MostServices {
		return nil, trace.ErrTooManyServices
	}
	return slices.Sorted(maps.Keys(names)), nil
}
