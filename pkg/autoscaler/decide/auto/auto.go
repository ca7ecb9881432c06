// Package auto sizes a buffer from the load itself. It keeps several forecasts of the load one start-up ahead, from
// quick to slow, and records by how much each has fallen short. It goes by the one that would have kept the share of
// waiting on the fewest replicas. The requests that did wait correct that record. All loads are requests at once.
package auto

import (
	"cmp"
	"math"
	"time"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/base/season"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

const (
	// reaction is the time from a rise to the creation of a pod: a report and a tick.
	reaction = 3 * time.Second
	// DrainTime is how long a queue-proxy stays after its pod was told to stop, at the least.
	DrainTime = 30 * time.Second
	// unknownStartup stands in until a pod has been seen to start.
	unknownStartup = 30 * time.Second
	// The recent past is half an hour, or ten start-ups if that is longer. All other spans are multiples of it.
	shortestMemory, memoryInStartups = 30 * time.Minute, 10
	// longMemory is how long what has happened more than once is remembered: a day, for start-ups of up to 3 minutes.
	longMemory = 48
	// A load below negligible is silence.
	negligible = 1e-3
)

// Goal is the waiting that is allowed: a Share of the requests may wait for longer than Time.
type Goal struct {
	Share float64
	Time  time.Duration
}

// Sample is one second. Without its End, no seasons are learned.
type Sample struct {
	signals.Second
	// Excused means that its waiting says nothing of the buffer.
	Excused bool
}

// Learner follows one Revision's load, in fixed memory. It reads no clock, and a copy of it learns on its own.
type Learner struct {
	prior   Summary
	goal    Goal
	startup time.Duration
	queues  int32

	// last is the latest second, or stands in for it.
	last    signals.Second
	seasons season.History
	// seasoned means that a season has taken the place of a margin for rises, and keepsForRises that there is such a margin.
	seasoned, keepsForRises bool
	// seconds counts those that have been observed, and silence those since the last request.
	seconds, silence float64
	// slowdown holds the last start-up time of what a slowdown added, and urgent that of all that was needed at once.
	slowdown, urgent recent
	// peak and record hold the highest load of the recent past, and of the long memory.
	peak, record recent

	forecasts forecasts
	evidence  evidence
	feedback  feedback
	plan      plan
}

// New returns a Learner that starts from what another has learned, if anything.
func New(prior Summary, now time.Time) *Learner {
	l := &Learner{prior: prior, startup: unknownStartup, queues: max(prior.Queues, 1), seasons: season.Parse(prior.Seasons)}
	l.seasons.Advance(now)
	l.seasoned = l.seasons.Any()
	l.SetStartup(time.Duration(plausible.Within(prior.StartupSeconds, plausible.LongestStartup.Seconds()) * float64(time.Second)))
	l.last = signals.Second{Offered: prior.Level, Duration: cmp.Or(prior.ServiceSeconds, math.Inf(1)), Timed: prior.ServiceSeconds > 0}
	l.forecasts.begin(prior.Level, float64(prior.Means[flat]))
	l.record.add(prior.Record, 1, longMemory*l.memory())
	l.evidence.begin(prior, l.last.Duration)
	l.plan.spreads, l.plan.of = prior.Spreads, l.evidence.past
	if prior.Level > 0 {
		l.seconds = l.memory()
	}
	if prior.Expires.IsZero() {
		l.prior.Expires = now.Add(time.Duration(l.memory()) * time.Second).Truncate(time.Second)
	}
	return l
}

// Resume is New for a Summary that has been stored, whose level may be out of date. The first seconds replace that.
func Resume(prior Summary, now time.Time) *Learner {
	l := New(prior, now)
	l.seconds = 0
	return l
}

// SetGoal tells the Learner what waiting is allowed.
func (l *Learner) SetGoal(goal Goal) {
	if goal != l.goal {
		l.goal, l.plan.due = goal, 0
	}
}

// SetStartup tells the Learner how long a replica takes to start. Zero changes nothing.
func (l *Learner) SetStartup(startup time.Duration) {
	if startup > 0 {
		l.startup = min(startup, plausible.LongestStartup)
	}
}

// SetQueues tells the Learner how many activators divide the replicas between them. Zero changes nothing.
func (l *Learner) SetQueues(queues int32) {
	if queues > 0 {
		l.queues = queues
	}
}

// lead is how long before a request a replica must be asked for, in seconds.
func (l *Learner) lead() float64   { return (l.startup + reaction).Seconds() }
func (l *Learner) memory() float64 { return max(shortestMemory, memoryInStartups*l.startup).Seconds() }
func (l *Learner) asleep() bool    { return l.silence > l.memory() }

// Observe learns from the next second.
func (l *Learner) Observe(s Sample) {
	gap := 1.0
	if !l.last.End.IsZero() {
		gap = max(s.End.Sub(l.last.End).Seconds(), 1)
	}
	l.last = s.Second
	load := s.Offered - s.Slowed
	plain := load - l.seasons.Observe(load, s.End)
	if !l.seasoned && l.seasons.Any() && l.keepsForRises {
		// The shortfalls so far were for want of the season.
		l.seasoned, l.evidence, l.feedback, l.plan.due = true, evidence{}, feedback{}, 0
	}
	met := l.met(plain)
	l.record.add(met, gap, longMemory*l.memory())
	if l.silence++; s.Arrivals > 0 || s.InFlight > negligible {
		l.silence = 0
	} else if l.asleep() {
		return // A parked Revision would not see this second.
	} else if l.seconds == 0 && s.NoneEnded() {
		return // The wait for a first request is no calm, from which that would be a burst.
	}
	l.seconds++
	l.slowdown.add(s.Slowed, 1, l.lead())
	l.urgent.add(plain+s.Slowed, 1, l.lead())
	l.peak.add(met, 1, l.memory())

	// The first seconds are a rise from nothing, but no burst.
	if l.seconds > 2*l.lead() {
		l.judge(s, met)
	}
	l.forecasts.follow(l, plain)
	l.plan.due--
}

// judge sets the load that a second's requests met against what each forecast would have had ready.
func (l *Learner) judge(s Sample, met float64) {
	var shortfalls [kinds]float64
	for kind := range shortfalls {
		shortfalls[kind] = l.shortfall(l.forecasts[kind].ready(), met)
	}
	// A burst begins an era, so that it does not count as two.
	burst := shortfalls[usual] > noChance
	if burst && !l.evidence.hasBurst || !burst && l.evidence.age > eraLength*l.memory() {
		l.evidence.endEra(longMemory*l.memory(), burst)
	}
	l.evidence.hasBurst = l.evidence.hasBurst || burst
	l.evidence.add(&l.forecasts, shortfalls, s.Arrivals)
	if shortfalls[l.plan.kind] > l.plan.margin && s.Arrivals > 0 {
		l.plan.due = min(l.plan.due, reaction.Seconds())
	}
	if !s.Excused {
		l.feedback.observe(s, met > s.Capacity*l.stretch(), l.plan.share, longMemory*l.memory())
	}
}

// shortfall returns the margin that a forecast lacked. A burst needs no more than clears its queue within the Goal's Time.
func (l *Learner) shortfall(ready, met float64) float64 {
	whole := deviations(ready, met)
	if l.goal.Time == 0 || whole <= l.plan.z {
		return whole
	}
	// Its queue grows until replicas come. The patience is taken off every margin later.
	cleared := deviations(ready, met/(1+l.goal.Time.Seconds()/max(l.last.Duration, l.lead()))) + l.patience(ready)
	return min(whole, max(cleared, l.plan.z))
}

// Load returns the capacity that the present traffic needs, without a buffer.
func (l *Learner) Load() float64 {
	return max(l.level(), max(l.urgent.most, l.last.Offered)/l.stretch())
}

// stretch is the load that one slot can take if requests may wait for the Goal's Time.
func (l *Learner) stretch() float64 { return 1 + l.goal.Time.Seconds()/l.last.Duration }

func (l *Learner) level() float64 { return l.forecasts[usual].level }

// Slowed reports whether the load is up because requests take much longer than they did.
func (l *Learner) Slowed() bool { return l.last.Slowed > 0 }

// Seasons returns those that are in use, the shortest first.
func (l *Learner) Seasons(now time.Time) []season.Season { return l.seasons.Seasons(now) }

// Rests returns how long from now silence would change nothing, so that its seconds need not be observed.
func (l *Learner) Rests(now time.Time) time.Duration {
	lead := l.startup + reaction
	if !l.asleep() || now.Before(l.prior.Expires) || l.seasons.Ahead(now, lead) > 0 {
		return 0
	}
	return l.seasons.UntilNext(now) - lead
}
