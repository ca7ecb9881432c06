// Package queueing estimates how many requests waited, from stats that hold only a second's arrivals and its mean number in flight.
package queueing

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// Second is one second at one queue.
type Second struct {
	// InFlight is the mean number of requests that ran or waited.
	InFlight float64
	// Before is the InFlight of the second before.
	Before   float64
	Arrivals float64
	// Duration is how long a request usually takes, in seconds.
	Duration float64
	// Irregularity is 1 for independent arrivals, and 0 for those of a metronome.
	Irregularity float64
}

// Waited returns how many of the arrivals can be expected to have found all of so many slots taken.
//
// A long request sees about the mean in flight. Short ones come and go within the second, so each
// sees a draw from a Poisson distribution around the mean.
func (s Second) Waited(slots float64) float64 {
	switch gap := slots - s.InFlight; {
	case s.Arrivals <= 0 || gap > 5*math.Sqrt(s.InFlight)+3:
		return 0
	case slots <= 0 || -gap > 5*math.Sqrt(s.InFlight):
		return s.Arrivals
	}
	lasting, own := weights(s.Duration)
	gap, variance := slots-s.InFlight, s.variance(slots)
	if variance < 1e-6 {
		if gap < -1e-3 {
			return s.Arrivals
		}
		return 0
	}
	long, short := math.Erfc(gap/math.Sqrt(2*variance))/2, 1.0
	if shape := gap + own + variance; shape > 0 {
		short = mathext.GammaIncReg(shape, variance)
	}
	return s.Arrivals * (lasting*long + (1-lasting)*short)
}

// WaitedLonger is Waited for those that waited for longer than a slot takes to serve so many requests, usually a fraction.
// They are the ones for which the slots that came free meanwhile were too few.
func (s Second) WaitedLonger(slots, served float64) float64 {
	if served == 0 {
		return s.Waited(slots)
	}
	// Two points stand for the Poisson distribution of that number. They have its mean, its variance and its skew.
	freed := slots * served
	deviation := math.Sqrt(freed + 0.25)
	few, many := s.Waited(slots+freed+0.5-deviation), s.Waited(slots+freed+0.5+deviation)
	return few + (many-few)*(deviation-0.5)/(2*deviation)
}

// Waiting returns the mean length of the queue for so many slots, which is also the seconds that requests spent in it.
func (s Second) Waiting(slots float64) float64 {
	if slots-s.InFlight > 5*math.Sqrt(s.InFlight)+3 {
		return 0
	}
	waiting, _ := beyond(s.InFlight, s.variance(slots), slots)
	return waiting
}

// weights returns the part of the requests that last another second, and what one adds to the mean of the second in which it comes.
func weights(duration float64) (lasting, own float64) {
	duration = min(max(duration, 1e-4), 1e3)
	lasting = math.Exp(-1 / duration)
	return lasting, duration * (1 - duration*(1-lasting))
}

// variance is that of the number in flight within the second, by the other arrivals and by the ends of earlier requests.
func (s Second) variance(slots float64) float64 {
	duration := min(max(s.Duration, 1e-4), 1e3)
	lasting, own := weights(duration)
	others := max(s.Arrivals-1, 0)*(1-lasting/2) + min(s.Before, slots)/duration*lasting/2
	return s.Irregularity * others * duration * (1 - 2*own)
}

// beyond returns by how much a number of requests with a mean and a variance exceeds the slots on average, and how often it does.
func beyond(mean, variance, slots float64) (excess, share float64) {
	deviation := math.Sqrt(max(variance, 1e-12))
	switch z := (mean - slots) / deviation; {
	case z > 5 || slots <= 0:
		return mean - slots, 1
	case z > -5:
		share = math.Erfc(-z/math.Sqrt2) / 2
		skew := max(-z, 0) * min(variance/max(mean, 1e-9), 1) / 6 // A count has a longer tail, by the first term of Edgeworth's series.
		return min((deviation+skew)*math.Exp(-z*z/2)/math.Sqrt(2*math.Pi)+(mean-slots)*share, mean), share
	}
	return 0, 0
}

// Irregularity compares how a second's mean in flight changes with how independent arrivals would change it. Its zero value is ready.
type Irregularity struct {
	// These are decaying sums of the squared change. Independent arrivals give from least to expected, as their durations vary.
	seen, least, expected float64
}

// Observe takes the next second.
func (r *Irregularity) Observe(s Second) {
	const memory = 120 // seconds
	duration := min(max(s.Duration, 1e-4), 1e3)
	ending := 1 - math.Exp(-1/duration)
	// This is the variance of that change for exponential durations.
	expected := (s.InFlight + s.Before) * duration * (2*(1-duration*ending) - duration*ending*ending)
	change := s.InFlight - s.Before
	// A step in the load changes one second a lot, but is no irregularity. So cap what one second adds.
	r.seen += min(change*change, 6*expected+1) - r.seen/memory
	r.expected += expected - r.expected/memory
	if duration < 1 { // Equal durations then change it less.
		expected = min(expected, (s.InFlight+s.Before)*duration*(1-duration/2))
	}
	r.least += expected - r.least/memory
}

// Value is for Second.Irregularity.
func (r Irregularity) Value() float64 {
	// The seconds cut even a metronome's requests unevenly.
	const metronome = 0.02
	if ratio := (r.seen + 0.5) / (r.least + 0.5); ratio < 1 {
		return max(ratio-metronome, 0) / (1 - metronome)
	}
	return min(max((r.seen+0.5)/(r.expected+0.5), 1), 2)
}

// Blind returns the share of requests that wait if each goes to a pod at random, as they do past the activator.
// A pod has so many slots, and so many requests in flight on average. Served is as for WaitedLonger.
func Blind(inFlight, slots, served float64) float64 {
	if inFlight <= 0 {
		return 0
	}
	if slots == 1 {
		return inFlight / (1 + inFlight) * math.Exp(-served/(1+inFlight)) // As in an M/M/1 queue.
	}
	return mathext.GammaIncReg(slots*(1+served), inFlight)
}

// BlindWaiting returns the mean length of the queue at such a pod.
func BlindWaiting(inFlight, slots float64) float64 {
	if slots == 1 {
		return inFlight * Blind(inFlight, 1, 0) * (1 + 0.25) / 2 // By Pollaczek and Khinchine, for durations that vary by half.
	}
	waiting, _ := beyond(inFlight, inFlight, slots)
	return waiting
}
