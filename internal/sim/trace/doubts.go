package trace

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/headroom/headroom/internal/base/minheap"
	"github.com/headroom/headroom/internal/base/words"
	"github.com/headroom/headroom/internal/sim/simulator"
)

// mostLookedAt is the size of the sample that stands for a long trace, where sorting all of it would be slow.
const mostLookedAt = 20_000

func (t *Trace) warn(format string, args ...any) {
	t.Warnings = append(t.Warnings, fmt.Sprintf(format, args...))
}

// warnOfOmissions tells of rows that were left out without being asked to, and of those that perhaps should be.
func (t *table) warnOfOmissions(trace *Trace) {
	if out := t.leftOut; out.lines > 0 {
		trace.warn("left out %s with no request, the first being line %d", words.Count(out.lines, "line"), out.firstLine)
	}
	if t.leftOut.probes > 0 {
		trace.warn("left out %s, of probes or of connections without a request", words.Count(t.leftOut.probes, "line"))
	}
	if t.leftOut.totals > 0 {
		trace.warn("left out %s with the total of others", words.Count(t.leftOut.totals, "row"))
	}
	if t.leftOut.parts > 0 {
		trace.warn("left out %s with a part of the row before", words.Count(t.leftOut.parts, "row"))
	}
	if each := floats.Sum(t.weights) / float64(len(t.rows)); each >= 1.05 && t.loads == nil && !t.columns.format.samples {
		trace.warn("each row was read as one request. If the log is a sample, by %.40q a row stands for %.1f: set --multiply %.0[2]f", t.columns.weight.name, each)
	}
	if len(t.hosts) > 1 && t.options.GroupBy == "" {
		trace.warn("the requests go to several hosts, such as %.80q, and are replayed as one Service's: pick one with --where %.40s=HOST, or replay each with --group-by %.40[2]s", t.hosts, t.columns.host.name)
	}
	if t.inbound != "" && t.outbound {
		trace.warn("the log has inbound and outbound lines, so a request may count twice: pick one side, as with --where %.80q", "upstream_cluster="+t.inbound)
	}
}

// warnOfMisreads tells how the trace may have been misread.
func (t *table) warnOfMisreads(trace *Trace) {
	c, requests := t.columns, trace.Requests
	summary := trace.Summary()
	if t.unitless && looksLikeMilliseconds(requests, summary.MedianDurationSeconds) {
		trace.warn("%.40q was read as seconds, and its median is %g. If it is in milliseconds, set --duration-unit ms; --duration-unit s ends this warning",
			c.duration.name, summary.MedianDurationSeconds)
	}
	if c.duration.unit > 0 && c.duration.unit < time.Second && t.plain && c.time.unit == 0 && requests[0].Arrival < firstEpoch && summary.RequestsPerSecond < 0.1 &&
		!slices.ContainsFunc(requests, func(r simulator.Request) bool { return r.Arrival != math.Round(r.Arrival) }) {
		trace.warn("%.40q was read as seconds, unlike the durations. If it is in milliseconds, set --time-unit ms; --time-unit s ends this warning", c.time.name)
	}
	if t.loads != nil {
		return
	}
	if gap := evenGap(requests); gap > 0 {
		trace.warn("the rows are evenly spaced, %v apart, like a metric's samples, and each was read as one request. If they count requests, set --count-column or --rate-column", span(gap))
	}
	if !c.duration.found() || t.options.Duration > 0 {
		return
	}
	const remedy = "The replay then asks for too many pods: name a column without it with --duration-column, or give the time that a request takes with --duration"
	if growth := growthWithLoad(requests); growth > 2 {
		trace.warn("%.40q is %.1f times as long while many requests run, so it seems to include queueing. %s", c.duration.name, growth, remedy)
	} else if c.queued {
		trace.warn("%.40q includes any queueing, and there is no service time beside it. If requests waited, that counts as work. %s", c.duration.name, remedy)
	}
	if served := summary.Load * summary.SpanSeconds; served > 0 && t.totalSeconds > 2*served {
		trace.warn("%.40q was used, and %.40q is %.1f times as long. That is right if the rest is queueing. If responses are streamed, set --duration-column %.40s",
			c.duration.name, c.total.name, t.totalSeconds/served, c.total.name)
	}
}

// looksLikeMilliseconds suspects a median of about a minute, and less if no duration has a fraction.
func looksLikeMilliseconds(requests []simulator.Request, median float64) bool {
	return median >= 50 || median >= 10 && !slices.ContainsFunc(requests, func(r simulator.Request) bool { return r.Duration != math.Round(r.Duration) })
}

// evenGap returns the time from one group of rows to the next, if most groups have the same size and gap, and else 0.
func evenGap(requests []simulator.Request) float64 {
	type group struct {
		gap  float64
		rows int
	}
	const fewest = 10
	counts, groups, begins := map[group]int{}, 0, 0
	for i := 1; i < len(requests) && groups < mostLookedAt; i++ {
		if gap := math.Round((requests[i].Arrival-requests[begins].Arrival)*1e3) / 1e3; gap > 0 {
			counts[group{gap, i - begins}]++
			groups, begins = groups+1, i
		}
	}
	for g, count := range counts {
		if groups >= fewest && count*3 >= groups*2 {
			return g.gap
		}
	}
	return 0
}

// growthWithLoad returns how many times as long requests take when many others run as when few do: the busiest
// tenth against the quietest half. Without a queue in the durations, that is about 1.
func growthWithLoad(requests []simulator.Request) float64 {
	const fewest = 200
	if len(requests) < fewest {
		return 1
	}
	type arrival struct {
		others   int
		duration float64
	}
	var running minheap.Heap[struct{}]
	var arrivals []arrival
	for i, r := range requests {
		for running.Least() <= r.Arrival {
			running.Pop()
		}
		if i%(len(requests)/mostLookedAt+1) == 0 {
			arrivals = append(arrivals, arrival{running.Len(), r.Duration})
		}
		running.Push(r.Arrival+r.Duration, struct{}{})
	}
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.others, b.others) })
	durations := make([]float64, len(arrivals))
	for i, a := range arrivals {
		durations[i] = a.duration
	}
	if quiet := median(durations[:len(durations)/2]); quiet > 0 {
		return median(durations[len(durations)*9/10:]) / quiet
	}
	return 1
}
