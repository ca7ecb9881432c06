package scaler

import (
	"slices"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/internal/decide"
)

// statLife is how long a reporter's concurrency stands. They report every second.
const statLife = 1500 * time.Millisecond

// reading is one metric's window averages, or the reason that there are none.
type reading struct {
	stable, panic float64
	err           error
}

// meter turns one Revision's stats and windows into Signals.
type meter struct {
	// concurrency and rps are the readings of the latest tick, at readAt.
	concurrency, rps reading
	readAt           time.Time
	// reporters holds the last word of each activator and of the scraper. Summing by
	// reporter, not by the second, keeps two reports in one second from looking like a burst.
	reporters []reporter
	heardAt   time.Time
	// If pods ran before this meter did, its windows are full only at briefUntil,
	// and the activators may not have found it before deafUntil.
	briefUntil, deafUntil time.Time

	// The windows average away the bursts that scale-buffer: auto has to see, so for that each second is kept.
	// secondEnds is zero otherwise. arrivals counts the requests of the present second.
	seconds    []decide.Second
	secondEnds time.Time
	arrivals   float64
}

type reporter struct {
	name        string
	concurrency float64
	at          time.Time
}

func (m *meter) record(now time.Time, stat asmetrics.Stat, rev *decide.Revision) {
	m.heardAt = now
	if !m.secondEnds.IsZero() {
		m.endSeconds(now.Add(-1), rev)
		m.arrivals += stat.RequestCount - stat.ProxiedRequestCount
	}
	m.reporters = slices.DeleteFunc(m.reporters, func(r reporter) bool { return r.name == stat.PodName || now.Sub(r.at) > statLife })
	m.reporters = append(m.reporters, reporter{stat.PodName, stat.AverageConcurrentRequests - stat.AverageProxiedConcurrentRequests, now})
}

// read takes a tick's readings. The requests on terminating pods have their pods already, and need no others.
func (m *meter) read(now time.Time, concurrency, rps reading, draining float64) {
	if draining > 0 {
		concurrency.stable, concurrency.panic = max(concurrency.stable-draining, 0), max(concurrency.panic-draining, 0)
	}
	m.concurrency, m.rps, m.readAt = concurrency, rps, now
}

func (m *meter) inFlight(now time.Time) (requests float64) {
	for _, r := range m.reporters {
		if now.Sub(r.at) <= statLife {
			requests += r.concurrency
		}
	}
	return requests
}

// endSeconds closes each second up to a time. One without metrics is left out.
func (m *meter) endSeconds(until time.Time, rev *decide.Revision) {
	if until.Sub(m.secondEnds) > time.Minute {
		m.secondEnds = until
	}
	for ; !m.secondEnds.After(until); m.secondEnds, m.arrivals = m.secondEnds.Add(time.Second), 0 {
		second := decide.Second{InFlight: max(m.inFlight(m.secondEnds)-rev.Pods.DrainingLoad, 0), Arrivals: max(m.arrivals, 0), ReadyPods: rev.Pods.Ready}
		if rev.Pool != nil {
			second.ReadyFibers = rev.Pool.Status.ReadyFibers
		}
		if unknown := m.concurrency.err != nil && rev.Pods.Ready > 0 || m.secondEnds.Before(m.deafUntil); second.InFlight > 0 || !unknown {
			m.seconds = append(m.seconds, second)
		}
	}
}

// take returns the Signals for a decision. Their Seconds are handed out once, and last until the next stat.
func (m *meter) take(now time.Time, rev *decide.Revision) decide.Signals {
	switch {
	case !rev.Settings.Buffer.Auto:
		m.seconds, m.secondEnds, m.arrivals = nil, time.Time{}, 0
	case m.secondEnds.IsZero():
		m.secondEnds = now.Add(time.Second)
	default:
		m.endSeconds(now, rev)
	}
	signals := decide.Signals{
		Concurrency: m.signal(m.concurrency), RPS: m.signal(m.rps), InFlight: m.inFlight(now), Seconds: m.seconds,
		Brief: now.Before(m.briefUntil), Deaf: now.Before(m.deafUntil),
	}
	m.seconds = m.seconds[:0]
	return signals
}

func (m *meter) signal(r reading) decide.Signal[decide.Averages] {
	if r.err != nil {
		return decide.Signal[decide.Averages]{}
	}
	return decide.Measured(decide.Averages{Stable: r.stable, Panic: r.panic}, "the collector", m.readAt)
}
