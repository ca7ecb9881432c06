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

// fewRequests may end in any step, however quiet the others are.
const fewRequests = 10

const howToExport = "queue-proxy exports them only if request-metrics-protocol is set in config-observability"

// Query names a Service and a time. Without a Service, it is for all of the namespace's.
type Query struct {
	Namespace, Service string
	From, To           time.Time
	// Duration, if not 0, takes the place of the measured durations.
	Duration time.Duration
	// Where has more labels that the series must have, such as the cluster.
	Where map[string]string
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
	// With whole scrapes in each step, no step gets more of them than the next.
	step := interval * ((finestStep + interval - 1) / interval)
	counts, err := c.gains(ctx, h, "_count", step, q)
	var sums gains
	if err == nil && q.Duration == 0 {
		sums, err = c.gains(ctx, h, "_sum", step, q)
	}
	if err != nil {
		return nil, err
	}
	// A series begins with its pod's first requests. But where it is the scraping that begins, it has all since the pod's start.
	plausible := slices.Max(append(slices.Collect(maps.Values(counts.ofKnown)), fewRequests))
	for at, first := range counts.ofNew {
		if first <= plausible {
			counts.ofKnown[at] += first
			if q.Duration == 0 {
				sums.ofKnown[at] += sums.ofNew[at]
			}
		}
	}
	var samples []trace.Sample
	for _, at := range slices.Sorted(maps.Keys(counts.ofKnown)) {
		if ended := counts.ofKnown[at]; ended > 0 {
			duration := q.Duration.Seconds() + sums.ofKnown[at]/ended*h.unit.Seconds()
			// A request is counted when it ends.
			samples = append(samples, trace.Sample{End: at.Time().Sub(q.From).Seconds() - duration, Length: step.Seconds(), Requests: ended, Duration: duration})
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

// gains are what some counters have gained in each step: those that were there before it, and those that were not.
type gains struct{ ofKnown, ofNew map[model.Time]float64 }

// gains takes differences, since rate() would smooth bursts over its range and lose what a series begins with.
func (c *client) gains(ctx context.Context, h histogram, suffix string, step time.Duration, q Query) (g gains, err error) {
	// That outlasts a few failed scrapes.
	window := 4 * step
	now := fmt.Sprintf("last_over_time(%s[%v])", h.own(suffix, q), model.Duration(window))
	before := fmt.Sprintf("%s offset %v)", strings.TrimSuffix(now, ")"), model.Duration(step))
	// A counter that has fallen has begun anew.
	if g.ofKnown, err = c.values(ctx, "sum("+h.narrow(fmt.Sprintf("%s - %s >= 0 or %[1]s < %[2]s", now, before), window, q)+")", step); err == nil {
		g.ofNew, err = c.values(ctx, "sum("+h.narrow(now+" unless "+before, window, q)+")", step)
	}
	return g, err
}

// find returns the first histogram that the Service has, and how often it is scraped.
func (c *client) find(ctx context.Context, q Query) (histogram, time.Duration, error) {
	var empty []string
	for _, h := range histograms {
		for _, window := range []time.Duration{2 * time.Minute, 30 * time.Minute} {
			// Before Prometheus 3, a range has the scrapes at both of its ends.
			query := "max(" + h.narrow(fmt.Sprintf("count_over_time(%s[%v])", h.own("_count", q), model.Duration(window-time.Millisecond)), window, q) + ")"
			scrapes, err := c.values(ctx, query, window)
			if err != nil {
				return h, 0, err
			} else if len(scrapes) == 0 {
				if !h.viaTarget {
					empty = append(empty, query)
				}
				break
			}
			// Scrapes come a little early or late, so the fullest window may have one too many.
			counts := slices.Sorted(maps.Values(scrapes))
			if usual := counts[len(counts)*3/4]; usual >= 4 || window > 2*time.Minute {
				return h, max(time.Duration(float64(window)/max(usual, 1)).Round(time.Second), time.Second), nil
			}
		}
	}
	return histogram{}, 0, fmt.Errorf("%w metrics of the Service %s in %s from %s to %s. These queries came back empty:\n  %s\nSo did their joins with target_info, which need a job and an instance for each pod.\n%s",
		trace.ErrEmpty, q.Service, q.Namespace, q.From.Format(time.RFC3339), q.To.Format(time.RFC3339), strings.Join(empty, "\n  "), howToExport)
}
