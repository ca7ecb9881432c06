package signals

import (
	"cmp"
	"math"
	"time"
)

// probePeriod is Kubernetes' default, and so how long it takes itself to notice a pod that does not answer.
const probePeriod = 10 * time.Second

// mostlyTimedOut is the share of the timeout for which requests stay on average if most of them get no answer.
const mostlyTimedOut = 0.7

// moment is the count of all requests so far, and of those in flight, at a time.
type moment struct {
	at                time.Time
	arrived, inFlight float64
}

// stall tells from arrivals and requests in flight whether a Revision's requests have stopped ending.
type stall struct {
	// mark is the last moment at which requests were seen to end.
	mark moment
	// known is the Profile as of the mark. In a hang, requests seem ever longer.
	known Profile
	last  moment
	// recent counts the arrivals of about the last request timeout.
	recent float64
	// busySince is when no request was last in flight.
	busySince time.Time
	hangs     bool
	// answers means that requests have been seen to end in time since the last hang. A gap in the load ends a hang too, but is no answer.
	answers bool
	// trial is the moment from which requests are watched for that, and stayed their seconds in flight since.
	trial  moment
	stayed float64
}

func (s *stall) follow(now moment, profile Profile, timeout time.Duration, silent bool) {
	if s.last.at.IsZero() || silent || now.inFlight < 1 {
		s.busySince, s.hangs = now.at, false
	}
	if timeout > 0 && !s.last.at.IsZero() {
		s.recent = s.recent*math.Exp(-now.at.Sub(s.last.at).Seconds()/timeout.Seconds()) + now.arrived - s.last.arrived
	}
	// The counts are means over a second, so they can be off by a request, and by more under much load.
	arrivals := now.arrived - s.mark.arrived
	if ended := arrivals - (now.inFlight - s.mark.inFlight); s.busySince.Equal(now.at) || ended > max(1, arrivals/4) {
		s.mark, s.known = now, profile
	}
	s.hangs = s.noneEnds(now, timeout) || s.allTimeOut(now, timeout)
	s.watchForAnswers(now, timeout)
	s.last = now
}

// watchForAnswers judges requests by their mean time in flight, once nearly all of them have ended.
func (s *stall) watchForAnswers(now moment, timeout time.Duration) {
	s.stayed += now.inFlight * now.at.Sub(cmp.Or(s.last.at, now.at)).Seconds()
	arrivals := now.arrived - s.trial.arrived
	judged := arrivals >= 3 && now.inFlight <= arrivals/10
	if judged {
		s.answers = s.stayed/arrivals < mostlyTimedOut*timeout.Seconds()
	}
	if s.hangs {
		s.answers = false
	}
	if judged || s.hangs {
		s.trial, s.stayed = now, 0
	}
}

func (s *stall) noneEnds(now moment, timeout time.Duration) bool {
	arrivals, stalled := now.arrived-s.mark.arrived, now.at.Sub(s.mark.at)
	if s.known.Longest == 0 {
		// Requests of an unknown length may take nearly all the time that they are given.
		return arrivals >= 10 && stalled.Seconds() >= max(mostlyTimedOut*timeout.Seconds(), s.known.Startup.Seconds(), probePeriod.Seconds())
	}
	return arrivals >= 3 && stalled >= 3*max(s.known.Longest, time.Second)
}

// allTimeOut reports whether most of the last timeout's requests are still there. At the start of a burst they are too, so it must last.
func (s *stall) allTimeOut(now moment, timeout time.Duration) bool {
	return timeout > 0 && now.inFlight >= max(mostlyTimedOut*s.recent, 2) && (s.hangs || now.at.Sub(s.busySince) >= 2*timeout)
}
