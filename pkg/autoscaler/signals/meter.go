package signals

import (
	"cmp"
	"errors"
	"slices"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

// longestGap is how long one reporter's silence, or a string of short ones, keeps a signal stale while others report.
// An activator on a lost node never signs off, and Kubernetes gives up such a node's pods after so long.
const longestGap = 5 * time.Minute

// Revision is what a Meter must know of the Revision whose stats it reads.
type Revision struct {
	Replicas, ReadyPods int32
	// Concurrency is its containerConcurrency. 0 is no limit.
	Concurrency int32
	// OneQueue means that its requests share all its pods, whoever reports them.
	OneQueue bool
	// Blind means that they go to pods at random, whoever reports them.
	Blind bool
	// HasFibers means that its pods pass the requests on to fibers.
	HasFibers bool
	// Capacity is how many requests its ready pods or fibers can run at once.
	Capacity float64
	// Startup is that of its ready replicas, or 0 if it is known of none.
	Startup time.Duration
	// Timeout is how long a request may take, or 0 if that is not known.
	Timeout time.Duration
	// WaitTime is the longest wait that does not count.
	WaitTime     time.Duration
	StableWindow time.Duration
	// Initialized means that it has been Ready.
	Initialized bool
	Reachable   bool
	// Scraped is false where the activators see every request, and so are the only reporters.
	Scraped bool
	// WantsSeconds asks for Signals.Seconds, which show the bursts that the windows average away.
	WantsSeconds bool
}

// Reading is one metric's window averages, or the reason that there are none.
type Reading struct {
	Averages
	Err error
}

// Meter turns one Revision's stats and windows into Signals.
type Meter struct {
	rev              Revision
	concurrency, rps Reading
	reporters        reporters
	heardAt          time.Time
	lastRequest      time.Time
	// arrived counts all requests.
	arrived float64

	// wholeAt is when the windows last lacked nothing.
	wholeAt time.Time
	// lostAt is when stats were last being lost.
	lostAt time.Time
	// recoveredAt is when they first came again since wholeAt.
	recoveredAt time.Time
	// emptySince is set while the windows are empty although they should not be.
	emptySince time.Time
	// briefUntil and deafUntil end Signals.Brief and Signals.Deaf.
	briefUntil, deafUntil time.Time

	// second is the present one, as far as it has come.
	second  Second
	seconds []Second

	profiler   profiler
	stall      stall
	dispersion dispersion
	waits      waits
}

// NewMeter returns a Meter that has had no stat.
func NewMeter(rev Revision, now time.Time) *Meter {
	none := Reading{Err: asmetrics.ErrNoData}
	m := &Meter{rev: rev, concurrency: none, rps: none, second: Second{End: now.Add(time.Second)}}
	if rev.Initialized && rev.ReadyPods > 0 {
		// Its pods have run before this Meter did, as after a restart.
		m.briefUntil, m.deafUntil = now.Add(rev.StableWindow), now.Add(ReconnectTime)
	}
	return m
}

// Follow tells the Meter how the Revision stands, and what is known of its workload from elsewhere.
func (m *Meter) Follow(rev Revision, known Profile) {
	m.rev, m.profiler.profile.Startup = rev, cmp.Or(rev.Startup, m.profiler.profile.Startup)
	m.profiler.adopt(known)
}

// Record takes a stat as the collector does.
func (m *Meter) Record(now time.Time, stat asmetrics.Stat) {
	m.endSeconds(now.Add(-1))
	m.noteLoss(now)
	if stat.PodName == Scraper {
		// A scrape includes the requests of the activators that are lost.
		m.reporters = slices.DeleteFunc(m.reporters, func(r report) bool { return r.lost(now) })
	}
	before := m.reporters.last(stat.PodName, now)
	m.reporters, m.heardAt = m.reporters.with(now, stat), now
	latest := m.reporters.last(stat.PodName, now)
	inFlight, _ := m.reporters.sum(now, Life)
	if stat.AverageConcurrentRequests > 0 || stat.RequestCount > 0 {
		m.lastRequest = now
	}
	m.arrived += latest.arrivals
	m.second.Arrivals += latest.arrivals
	m.second.Waited += m.waits.observe(latest, before, inFlight, &m.rev, m.profiler.profile.Usual)
}

// Read takes a tick's readings.
func (m *Meter) Read(concurrency, rps Reading) { m.concurrency, m.rps = concurrency, rps }

// Take returns the Signals for a decision. Their Seconds are handed out once, and last until the next stat.
func (m *Meter) Take(now time.Time) Signals {
	m.endSeconds(now)
	m.forgetSilent(now)
	m.noteLoss(now)
	m.noteEmptyWindows(now)
	silent, deaf := m.reporters.anySilent(now), now.Before(m.deafUntil)
	m.noteWhole(now, silent || deaf)

	inFlight, lastArrivals := m.reporters.sum(now, Life)
	present := moment{now, m.arrived - lastArrivals/2, inFlight} // A second's mean has only half of that second's arrivals.
	timed, usual := m.Timed(), m.profiler.profile
	if !timed {
		usual.Longest = 0 // The first requests to end are the short ones.
	}
	m.stall.follow(present, usual, m.rev.Timeout, silent)
	m.dispersion.follow(present)

	signedOff := !m.heardAt.IsZero() && m.wholeAt.Equal(now) && now.Sub(m.heardAt) > LostAfter
	signals := Signals{
		Profile: m.profiler.profile, Timed: timed,
		Duration:    m.profiler.stopwatch.present(m.profiler.profile.Usual),
		Concurrency: m.signal(m.concurrency), RPS: m.signal(m.rps), InFlight: inFlight, LastRequest: m.lastRequest, Seconds: m.seconds,
		Waits: m.waits.asOf(now), Bunching: m.dispersion.bunching(m.waits.irregularity.Value()), Activators: m.Activators(),
		Hangs: m.stall.hangs, Answers: m.stall.answers, Brief: now.Before(m.briefUntil), Deaf: deaf, Silent: silent, Unheard: m.heardAt.IsZero(),
		Idle: m.concurrency.Err != nil && (m.rev.Replicas == 0 || signedOff),
	}
	m.seconds = m.seconds[:0]
	return signals
}

// Activators returns that of the Signals.
func (m *Meter) Activators() int32 { return int32(len(m.waits.queues)) }

// Timed returns that of the Signals.
func (m *Meter) Timed() bool { return m.profiler.stopwatch.last.Timed && m.profiler.profile.Usual > 0 }

// Irregularity returns that of the arrivals, as queueing.Second has it.
func (m *Meter) Irregularity() float64 { return m.waits.irregularity.Value() }

// Behind estimates how many requests wait at a pod for one that another activator has sent there.
func (m *Meter) Behind() float64 { return m.waits.strays.behind }

// DeafUntil returns when Signals.Deaf ends.
func (m *Meter) DeafUntil() time.Time { return m.deafUntil }

// ForgetWaits makes the counts of Signals.Waits begin anew.
func (m *Meter) ForgetWaits() { m.waits.forgetTotals() }

// Empty reports whether the windows hold nothing, so that new ones would do as well.
func (m *Meter) Empty(now time.Time) bool {
	const slack = 2 * time.Second // The windows count in whole seconds.
	return m.concurrency.empty() && m.rps.empty() && now.Sub(m.heardAt) > m.rev.StableWindow+slack
}

func (r Reading) empty() bool { return errors.Is(r.Err, asmetrics.ErrNoData) || r == Reading{} }

// endSeconds closes each second up to a time. One that lacks stats is left out, and so are those that a parked Revision has slept through.
func (m *Meter) endSeconds(until time.Time) {
	if until.Sub(m.second.End) > time.Minute {
		m.second.End = until
	}
	for ; !m.second.End.After(until); m.second = (Second{End: m.second.End.Add(time.Second)}) {
		s := m.second
		inFlight, _ := m.reporters.sum(s.End, Life)
		s.InFlight, s.Arrivals, s.Capacity = max(inFlight, 0), max(s.Arrivals, 0), m.rev.Capacity
		unheard := m.concurrency.Err != nil && m.rev.ReadyPods > 0 || s.End.Before(m.deafUntil)
		if s.InFlight == 0 && unheard || m.reporters.anySilent(s.End) {
			continue
		}
		if s = m.profiler.observe(s); m.rev.WantsSeconds {
			m.seconds = append(m.seconds, s)
		}
	}
}

func (m *Meter) noteLoss(now time.Time) {
	if m.reporters.anyLost(now) {
		m.lostAt = now
	}
}

// forgetSilent drops the reporters from which no word is to be expected.
func (m *Meter) forgetSilent(now time.Time) {
	m.reporters = slices.DeleteFunc(m.reporters, func(r report) bool {
		switch silence := now.Sub(r.at); {
		case !r.silent(now):
			return false
		case m.rev.Replicas == 0 || r.name == Scraper && m.rev.ReadyPods == 0:
			return true
		case !m.rev.Reachable:
			return silence > m.rev.StableWindow
		default:
			return silence > longestGap && m.heardAt.Sub(r.at) > LostAfter
		}
	})
}

// noteEmptyWindows notices an outage: the scrapes of ready pods would fill the windows, if only with zeros.
func (m *Meter) noteEmptyWindows(now time.Time) {
	switch {
	case m.concurrency.Err == nil || !m.rev.Initialized || m.rev.ReadyPods == 0 || !m.rev.Scraped:
		m.emptySince = time.Time{}
	case m.emptySince.IsZero():
		m.emptySince = now
	case now.Sub(m.emptySince) > 2*LostAfter:
		m.lostAt = now
	}
}

// noteWhole dates the signals. After a loss they stay stale for a window, whose average lacks the lost seconds or counts them as no load.
func (m *Meter) noteWhole(now time.Time, lacking bool) {
	lacking = lacking || m.lostAt.Equal(now)
	if !lacking && m.recoveredAt.IsZero() {
		m.recoveredAt = now
	}
	if window := m.rev.StableWindow; !lacking && (now.Sub(m.lostAt) >= window || now.Sub(m.recoveredAt) >= max(longestGap, window)) {
		m.wholeAt, m.recoveredAt = now, time.Time{}
	} else if stale := now.Add(-Life - 1); m.wholeAt.After(stale) {
		m.wholeAt = stale
	}
}

func (m *Meter) signal(r Reading) Signal[Averages] {
	if r.Err != nil {
		return Signal[Averages]{}
	}
	// A window's running sum can end just below zero.
	return Measured(Averages{max(r.Stable, 0), max(r.Panic, 0)}, "activators and queue-proxies", m.wholeAt)
}
