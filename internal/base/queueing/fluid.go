package queueing

import "math"

// stages sets how much durations vary: as an Erlang distribution's, here by half of their mean.
const stages = 4

// Fluid relates the requests in flight at a queue to its offered load, which is how many would run if none had to wait.
// A request ends as much later as it has waited, so the two differ by the length that the queue had one duration ago.
// Each second, call either Offered or InFlight: one is the inverse of the other. Its zero value is an empty queue.
type Fluid struct {
	// delayed is the length of the queue, ever later.
	delayed [stages]float64
	// before and waiting are the means of the last second.
	before, waiting float64
	// most is the requests that can be in flight at its end.
	most float64
}

// Offered returns the offered load, given a second at so many slots. It is negative
// if requests that queued have ended sooner than their duration says, and so takes as many off another queue.
func (f *Fluid) Offered(s Second, slots float64) float64 {
	f.waiting, _ = beyond(s.InFlight, f.variance(s, slots), slots)
	f.most = max(min(f.most, s.InFlight)+s.Arrivals, s.InFlight)
	f.before, f.delayed = s.InFlight, f.after(f.waiting, s.Duration)
	return s.InFlight - f.delayed[stages-1]
}

// InFlight returns the mean in flight that a second comes to, whose InFlight is the offered load.
// A duration that has not been timed may be far too short, so the queue then grows by no more than the arrivals.
func (f *Fluid) InFlight(s Second, slots float64, timed bool) float64 {
	known, variance := s.InFlight+f.after(0, s.Duration)[stages-1], f.variance(s, slots)
	// Short requests also feel the queue of the same second. Newton's method finds that from below.
	felt := (&Fluid{}).after(1, s.Duration)[stages-1]
	most := max(f.most+s.Arrivals, s.InFlight)
	s.InFlight = max(known, 0)
	for range 20 {
		waiting, slope := beyond(s.InFlight, variance, slots)
		step := max((known+felt*waiting-s.InFlight)/(1-felt*slope), -s.InFlight)
		if s.InFlight += step; math.Abs(step) < 1e-6 {
			break
		}
	}
	if !timed {
		s.InFlight = min(s.InFlight, most)
	}
	f.Offered(s, slots)
	return s.InFlight
}

// variance is that within the second. Short requests vary the more, the more of them wait, up to what a random walk does.
func (f *Fluid) variance(s Second, slots float64) float64 {
	const swing, walk = 1.1, 0.2 // The first is fitted to M/G/c queues.
	s.Before = f.before
	plain := s.variance(slots)
	return max(plain, min(plain+swing*math.Sqrt(min(slots, s.Arrivals))*f.waiting, walk*s.Arrivals*min(s.Irregularity, 1)))
}

// after returns the stages after a second with so many waiting.
func (f *Fluid) after(waiting, duration float64) (next [stages]float64) {
	duration = min(max(duration, 1e-3), 1e6)
	for i, delayed := range f.delayed {
		waiting += (delayed - waiting) * duration / (duration + stages)
		next[i] = waiting
	}
	return next
}
