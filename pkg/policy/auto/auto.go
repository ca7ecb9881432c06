// Package auto sizes a buffer from the load itself. It forecasts the load one
// start-up time ahead, and adds as much as that forecast has fallen short for
// all but the share of requests that may wait. All loads are requests at once.
package auto

import (
	"math"
	"slices"
	"time"

	"github.com/headroom/headroom/internal/base/plausible"
)

const (
	// reaction is the time from a rise to the creation of a pod: a report and a tick.
	reaction = 3 * time.Second
	// unknownStartup stands in until a pod has been seen to start.
	unknownStartup = 30 * time.Second
	// A burst is remembered for half an hour, or for ten start-ups if that is longer.
	shortestMemory, memoryInStartups = 30 * time.Minute, 10
	// serviceMemory is the number of requests that the service time is an average of.
	serviceMemory = 2000
	// The level is an average over a minute, or over a start-up if that is longer.
	shortestSmoothing = time.Minute
	// knockOn allows for the requests that wait only because one before them did,
	// and for the peaks that a second's mean hides.
	knockOn = 3
)

// Sample is one second, as the autoscaler's metrics describe it.
type Sample struct {
	// InFlight is the mean number of requests that ran or waited, and Arrivals how many came.
	InFlight, Arrivals float64
	// Capacity is how many the ready replicas could run at once.
	Capacity float64
}

// Summary is what a Learner hands on to a restart or a successor. Its JSON is a format to keep.
type Summary struct {
	Level float64 `json:"level"`
	// Rise is how far load got above its forecast, and Peak how high it got, but for the requests that may wait.
	Rise           float64 `json:"rise"`
	Peak           float64 `json:"peak"`
	ServiceSeconds float64 `json:"serviceSeconds"`
	StartupSeconds float64 `json:"startupSeconds"`
	// Expires is set while Rise or Peak is itself handed on, so that a chain of rollouts cannot keep it for ever.
	Expires time.Time `json:"expires,omitzero"`
}

// Times returns the summary of a share of the load.
func (s Summary) Times(share float64) Summary {
	s.Level, s.Rise, s.Peak = s.Level*share, s.Rise*share, s.Peak*share
	return s
}

// Learner follows one Revision's load, in fixed memory. It reads no clock, and a copy of it learns on its own.
type Learner struct {
	prior   Summary
	startup time.Duration

	// busy and completed are decaying sums, whose quotient is the service time.
	busy, completed float64
	last            Sample
	// offered is how many requests would run now if none had to wait.
	offered float64
	// level is its average, and slowLevel the average of that; their gap is the trend.
	level, slowLevel float64
	seconds          float64

	// forecasts holds the highest forecast of the last start-up time, so that no replica goes before it is ready.
	// Replicas go at once but come late, so what is ready now was set by the least of those: -shortfalls.
	forecasts, shortfalls recent
	// urgent holds the last start-up time of what was needed at once.
	urgent       recent
	rises, peaks histogram
	eraAge       time.Duration
}

// New returns a Learner that starts from what another has learned, if anything.
func New(prior Summary, now time.Time) *Learner {
	l := &Learner{prior: prior, startup: unknownStartup}
	l.SetStartup(time.Duration(plausible.Within(prior.StartupSeconds, plausible.LongestStartup.Seconds()) * float64(time.Second)))
	if prior.ServiceSeconds > 0 {
		const trust = 20 // requests
		l.busy, l.completed = trust*prior.ServiceSeconds, trust
	}
	if prior.Level > 0 {
		l.level, l.slowLevel, l.offered, l.seconds = prior.Level, prior.Level, prior.Level, math.Inf(1)
		l.forecasts.fill(prior.Level)
		l.shortfalls.fill(-prior.Level)
	}
	if prior.Expires.IsZero() {
		l.prior.Expires = now.Add(l.memory()).Truncate(time.Second)
	}
	return l
}

// SetStartup tells the Learner how long a replica takes to start. Zero changes nothing.
func (l *Learner) SetStartup(startup time.Duration) {
	if startup > 0 {
		l.startup = min(startup, plausible.LongestStartup)
	}
}

func (l *Learner) lead() float64         { return (l.startup + reaction).Seconds() }
func (l *Learner) memory() time.Duration { return max(shortestMemory, memoryInStartups*l.startup) }
func (l *Learner) smoothing() float64    { return max(shortestSmoothing.Seconds(), l.lead()) }

// serviceTime is infinite until a request has been seen to end.
func (l *Learner) serviceTime() float64 {
	if l.completed < 0.5 {
		return math.Inf(1)
	}
	return max(l.busy/l.completed, 1e-4)
}

// persistence is the part of the present requests that will still run when a new replica is ready.
func (l *Learner) persistence() float64 { return math.Exp(-l.lead() / l.serviceTime()) }

// Observe learns from the next second.
func (l *Learner) Observe(s Sample) {
	l.estimateOffered(s)

	l.seconds++
	weight := 1 / min(l.seconds, l.smoothing()) // A plain mean until the window has filled.
	l.level += weight * (l.offered - l.level)
	l.slowLevel += weight * (l.level - l.slowLevel)
	if l.seconds <= l.smoothing() {
		l.slowLevel = l.level
	}

	if s.Arrivals > 0 {
		l.peaks.add(l.offered, s.Arrivals)
		if l.seconds > 2*l.lead() {
			l.rises.add(l.offered+l.shortfalls.most, s.Arrivals)
		}
	}
	l.forecasts.add(l.forecast(), l.lead())
	l.shortfalls.add(-l.forecasts.most, l.lead())
	l.urgent.add(l.neededNow(), l.lead())
	if l.eraAge += time.Second; l.eraAge >= l.memory()/eras {
		l.eraAge = 0
		l.rises.forget()
		l.peaks.forget()
	}
}

// estimateOffered tells load from backlog. While requests queue, their number
// says little, but their arrivals and the service time still give the load.
func (l *Learner) estimateOffered(s Sample) {
	// A second's mean lags its arrivals, so those of two seconds are matched with it.
	completed := (s.Arrivals+l.last.Arrivals)/2 - (s.InFlight - l.last.InFlight)
	keep := math.Exp(-s.Arrivals / serviceMemory)
	l.busy, l.completed = l.busy*keep+min(s.InFlight, s.Capacity), l.completed*keep+completed
	l.last = s

	switch service := l.serviceTime(); {
	case s.InFlight <= s.Capacity || math.IsInf(service, 1):
		l.offered = s.InFlight
	default:
		stay := math.Exp(-1 / service)
		l.offered = min(l.offered*stay+s.Arrivals*service*(1-stay), s.InFlight)
	}
}

// neededNow is the load, and enough to work the queue off in one start-up time.
func (l *Learner) neededNow() float64 {
	queue := l.last.InFlight - max(l.last.Capacity, l.offered)
	if queue <= 0 {
		return l.offered
	}
	return l.offered + queue*min(1, l.serviceTime()/l.lead())
}

// forecast is the load to expect one start-up time from now.
func (l *Learner) forecast() float64 {
	// The level lags a ramp by the smoothing time, and the slow level by twice that.
	ahead := l.level + max(l.level-l.slowLevel, 0)*(1+l.lead()/l.smoothing())
	return ahead + l.persistence()*(l.offered-ahead)
}

// Load returns the capacity that the present traffic needs, without a buffer.
func (l *Learner) Load() float64 { return max(l.level, l.urgent.most) }

// Need is the capacity to have, with its reason and what has been learned.
type Need struct {
	Total   float64
	Reason  string
	Learned Summary
}

// Need returns the capacity at which about the given share of requests will wait.
func (l *Learner) Need(waitShare float64, now time.Time) Need {
	need := Need{Total: l.forChance(waitShare), Reason: "auto: for the chance bunching of arrivals"}
	need.Learned = l.summarize(waitShare, need.Total, now)
	// A rise that began from a lower level is no reason to go above all that was ever seen.
	if forRises := min(l.forecasts.most+need.Learned.Rise, need.Learned.Peak) + 1; forRises > need.Total {
		need.Total, need.Reason = forRises, "auto: for rises that have been seen"
	}
	need.Total = max(need.Total, l.Load())
	return need
}

// forChance is square-root staffing: independent arrivals alone make a load vary
// by its square root. The last term is for the skew, which matters for a few replicas.
func (l *Learner) forChance(waitShare float64) float64 {
	z, turnover := math.Sqrt2*math.Erfinv(1-2*waitShare), 1.0
	if p := l.persistence(); p < 1 {
		turnover -= p * p
	}
	deviation := math.Sqrt(l.forecasts.most * turnover)
	return l.forecasts.most + z*deviation + min(deviation, 1)*(z*z+2)/6
}

func (l *Learner) summarize(waitShare, forChance float64, now time.Time) Summary {
	s := Summary{
		Level: l.level, Rise: l.rises.exceededBy(waitShare / knockOn), Peak: l.peaks.exceededBy(waitShare / knockOn),
		StartupSeconds: l.startup.Seconds(),
	}
	if service := l.serviceTime(); !math.IsInf(service, 1) {
		s.ServiceSeconds = service
	}
	handedOn := now.Before(l.prior.Expires)
	if !handedOn || s.Peak > l.prior.Peak {
		// A burst that broke the record is unlikely to be the last to. Allow for as much again, up to
		// half the burst. A peak that chance and a drifting level can explain is no burst.
		margin := max(min(slices.Max(l.peaks.breaks[:]), (s.Peak-forChance)/2, s.Peak-1.5*forChance), 0)
		s.Rise, s.Peak = s.Rise+margin, s.Peak+margin
	}
	if handedOn && (l.prior.Rise > s.Rise || l.prior.Peak > s.Peak) {
		s.Rise, s.Peak, s.Expires = max(s.Rise, l.prior.Rise), max(s.Peak, l.prior.Peak), l.prior.Expires
	}
	return s
}
