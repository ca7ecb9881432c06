package signals

import (
	"math"
	"time"
)

// Residual is the part of a duration that a running request has yet to run, if durations vary by half.
const Residual = 0.625

// strays follows the requests that run on another activator's pods. Each change of the pods divides them anew, and an
// activator takes a pod that it gets for free. It sends a request there, which waits although other pods may be idle.
type strays struct {
	at   time.Time
	pods int32
	// unnoticed have no request behind them yet.
	unnoticed float64
	// behind is the requests that wait for one.
	behind float64
}

// follow moves the time on, given the activators in the path, the requests in flight and their duration. It returns the seconds that requests have waited.
func (s *strays) follow(now time.Time, rev *Revision, activators, inFlight, duration float64) float64 {
	var waited float64
	if s.unnoticed+s.behind > 1e-3 {
		lasts := Residual * duration
		ended := 1 - math.Exp(-max(now.Sub(s.at).Seconds(), 0)/lasts)
		waited, s.unnoticed, s.behind = s.behind*ended*lasts, s.unnoticed*(1-ended), s.behind*(1-ended)
	} else {
		s.unnoticed, s.behind = 0, 0
	}
	if before, after := float64(s.pods), float64(rev.ReadyPods); after != before && before > 0 && activators > 1 && !rev.OneQueue && !rev.Blind && !rev.HasFibers {
		// Pods change hands at the border between two shares, and among those that are left over. A fall gives them back.
		moved := math.Copysign(min((activators-1)*(math.Abs(after-before)+1)/3, before*(1-1/activators)), after-before)
		s.unnoticed = max(s.unnoticed+moved*max(min(inFlight/before, float64(rev.Concurrency))-(s.unnoticed+s.behind)/before, 0), 0)
	}
	s.at, s.pods = now, rev.ReadyPods
	return waited
}

// meet returns how many arrivals are sent behind one, given the slots that the activators take for free.
func (s *strays) meet(arrivals, free, duration float64) float64 {
	// Short ones have ended before most of a second's requests come.
	met := min(min(arrivals*min(Residual*duration, 1)/max(free, 1), 1)*s.unnoticed, arrivals)
	s.unnoticed, s.behind = s.unnoticed-met, s.behind+met
	return met
}
