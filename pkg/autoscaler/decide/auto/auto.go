// Package auto sizes a buffer from the load itself. It forecasts the load one
// start-up time ahead, and adds as much as that forecast has fallen short for
// all but the share of requests that may wait. The requests that did wait correct
// that margin. All loads are requests at once.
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
	// unknownStartup stands in until a pod has been seen to start.
	unknownStartup = 30 * time.Second
	// A burst is remembered for half an hour, or for ten start-ups if that is longer.
	shortestMemory, memoryInStartups = 30 * time.Minute, 10
	// The level is an average over a minute, or over a start-up if that is longer.
	shortestSmoothing = time.Minute
	// knockOn allows for the requests that wait only because one before them did,
	// and for the peaks that a second's mean hides.
	knockOn = 3
	// The steady level is an average over so many times that.
	steadiness = 4
	// seasonMargin is the part of the margin for chance that a season's rise gets, which has some chance in it already.
	seasonMargin = 0.5
	// queueMargin is the part of the margin for separate queues that is kept from the start. An ingress that picks activators
	// in turn needs none, and the margin for one queue errs on the high side. The feedback adds what is missing.
	queueMargin = 1.0 / 3
	// A load below negligible is silence.
	negligible = 1e-3
)

// Sample is one second. Without its End, no seasons are learned.
type Sample struct {
	signals.Second
	// MayWait is how many of the arrivals were allowed to wait. It and Waited are 0 if no buffer could have helped.
	MayWait float64
}

// Learner follows one Revision's load, in fixed memory. It reads no clock, and a copy of it learns on its own.
type Learner struct {
	prior   Summary
	startup time.Duration
	queues  int32

	// last is the latest second, or stands in for it.
	last     signals.Second
	feedback feedback
	seasons  season.History
	// seasoned means that a season has been in use.
	seasoned bool
	// plain is the offered load without what the seasons foresaw and what a slowdown adds.
	plain float64
	// level is its average.
	level float64
	// slowLevel is the average of the level. The gap between the two is the trend.
	slowLevel float64
	// seconds counts those that have been observed.
	seconds float64
	// steady is a longer average, which is kept within the noise of the level.
	steady float64
	// slowdown holds the last start-up time of what a slowdown added.
	slowdown recent

	// forecasts holds the highest forecast of the last start-up time, so that no replica goes before it is ready.
	forecasts recent
	// Replicas go at once but come late, so what is ready now was set by the lowest recent forecast.
	// shortfalls holds the forecasts negated, so that its maximum gives that.
	shortfalls recent
	// urgent holds the last start-up time of what was needed at once.
	urgent       recent
	rises, peaks histogram
	eraAge       time.Duration
}

// New returns a Learner that starts from what another has learned, if anything.
func New(prior Summary, now time.Time) *Learner {
	l := &Learner{prior: prior, startup: unknownStartup, queues: max(prior.Queues, 1), seasons: season.Parse(prior.Seasons)}
	l.seasons.Advance(now)
	l.seasoned, l.feedback = l.seasons.Any(), newFeedback(prior)
	l.SetStartup(time.Duration(plausible.Within(prior.StartupSeconds, plausible.LongestStartup.Seconds()) * float64(time.Second)))
	l.last = signals.Second{Offered: prior.Level, Duration: cmp.Or(prior.ServiceSeconds, math.Inf(1)), Timed: prior.ServiceSeconds > 0}
	if prior.Level > 0 {
		l.level, l.slowLevel, l.steady, l.plain, l.seconds = prior.Level, prior.Level, prior.Level, prior.Level, math.Inf(1)
		l.forecasts.fill(prior.Level)
		l.shortfalls.fill(-prior.Level)
	}
	if prior.Expires.IsZero() {
		l.prior.Expires = now.Add(l.memory()).Truncate(time.Second)
	}
	return l
}

// Resume is New for a Summary that has been stored, whose level may be out of date. The first seconds replace that.
func Resume(prior Summary, now time.Time) *Learner {
	l := New(prior, now)
	l.seconds = 0
	return l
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

func (l *Learner) lead() float64         { return (l.startup + reaction).Seconds() }
func (l *Learner) memory() time.Duration { return max(shortestMemory, memoryInStartups*l.startup) }
func (l *Learner) smoothing() float64    { return max(shortestSmoothing.Seconds(), l.lead()) }

// persistence is the part of the present requests that will still run when a new replica is ready.
func (l *Learner) persistence() float64 { return math.Exp(-l.lead() / l.last.Duration) }

// Observe learns from the next second.
func (l *Learner) Observe(s Sample) {
	l.last = s.Second
	l.slowdown.add(s.Slowed, l.lead())
	load := s.Offered - s.Slowed
	l.plain = load - l.seasons.Observe(load, s.End)
	l.takeFeedback(s, load)

	l.seconds++
	weight := 1 / min(l.seconds, l.smoothing()) // A plain mean until the window has filled.
	l.level += weight * (l.plain - l.level)
	l.slowLevel += weight * (l.level - l.slowLevel)
	if l.seconds <= l.smoothing() {
		l.slowLevel = l.level
	}
	noise := l.noise()
	l.steady += (l.plain - l.steady) / min(l.seconds, steadiness*l.smoothing())
	l.steady = min(max(l.steady, l.level-noise), l.level+noise)

	if s.Arrivals > 0 {
		l.peaks.add(l.plain, s.Arrivals)
		if l.seconds > 2*l.lead() {
			l.rises.add(l.plain+l.shortfalls.most, s.Arrivals)
		}
	}
	l.forecasts.add(l.forecast(noise), l.lead())
	l.shortfalls.add(-l.forecasts.most, l.lead())
	l.urgent.add(l.plain+s.Slowed, l.lead())
	if l.eraAge += time.Second; l.peaks.weight == 0 {
		l.eraAge = 0
	} else if l.eraAge >= l.memory()/eras {
		l.eraAge = 0
		l.rises.forget()
		l.peaks.forget()
	}
}

func (l *Learner) takeFeedback(s Sample, load float64) {
	if s.Arrivals == 0 && l.level <= negligible {
		return
	}
	if !l.seasoned && l.seasons.Any() {
		// The waiting so far was for want of the season.
		l.seasoned, l.feedback.logMargin = true, min(l.feedback.logMargin, 0)
	}
	l.feedback.observe(s, load)
}

// noise is how much chance alone makes the level vary. Following that costs replicas
// but adds to the margin, so it counts as none until the feedback can make up the difference.
func (l *Learner) noise() float64 {
	if l.feedback.young() {
		return 0
	}
	return math.Sqrt(l.level / (1 + l.smoothing()/l.last.Duration))
}

// forecast is the load to expect one start-up time from now. It follows no change that the level's noise explains.
func (l *Learner) forecast(noise float64) float64 {
	// The level lags a ramp by the smoothing time, and the slow level by twice that.
	ahead := l.level + max(l.level-l.slowLevel-noise, 0)*(1+l.lead()/l.smoothing())
	ahead = min(max(l.steady, ahead-noise), ahead+noise)
	return ahead + l.persistence()*(l.plain-ahead)
}

// Load returns the capacity that the present traffic needs, without a buffer.
func (l *Learner) Load() float64 { return max(l.level, l.urgent.most, l.last.Offered) }

// Slowed reports whether the load is up because requests take much longer than they did.
func (l *Learner) Slowed() bool { return l.last.Slowed > 0 }

// Seasons returns those that are in use, the shortest first.
func (l *Learner) Seasons(now time.Time) []season.Season { return l.seasons.Seasons(now) }

// Rests returns how long from now silence would change nothing, so that its seconds need not be observed.
func (l *Learner) Rests(now time.Time) time.Duration {
	lead := l.startup + reaction
	if l.peaks.weight > 0 || l.Load() > negligible || l.forecasts.most > negligible || now.Before(l.prior.Expires) || l.seasons.Ahead(now, lead) > 0 {
		return 0
	}
	return l.seasons.UntilNext(now) - lead
}
