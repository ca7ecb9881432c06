package signals

import (
	"cmp"
	"time"
)

// probePeriod is Kubernetes' default, and so how long it takes itself to notice a pod that does not answer.
const probePeriod = 10 * time.Second

// nearTimeout is the share of the timeout beyond which requests count as getting no answer.
const nearTimeout = 0.85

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
	// recent has a few moments of the last request timeout, and the one before.
	recent []moment
	// busySince is when no request was last in flight, and fullSince when most of that timeout's last were not.
	busySince, fullSince time.Time
	hangs                bool
	// answers means that requests have been seen to end in time since the last hang. A gap in the load ends a hang too, but is no answer.
	answers bool
	// trial is the moment from which requests are watched for that, and stayed their seconds in flight since.
	trial  moment
	stayed float64
	// openAt is when too few of those had last ended.
	openAt time.Time
}

func (s *stall) follow(now moment, profile Profile, timeout time.Duration, silent bool) {
	if s.last.at.IsZero() || silent || now.inFlight < 1 {
		s.busySince, s.recent, s.hangs = now.at, nil, false
	}
	// The counts are means over a second, so they can be off by a request, and by more under much load.
	arrivals := now.arrived - s.mark.arrived
	if ended := arrivals - (now.inFlight - s.mark.inFlight); s.busySince.Equal(now.at) || ended > max(1, arrivals/4) {
		s.mark, s.known = now, profile
	}
	timedOut := s.allTimeOut(now, timeout)
	s.hangs = s.noneEnds(now, timeout) || timedOut
	s.watchForAnswers(now, timeout)
	s.last = now
}

// watchForAnswers judges requests by their mean time in flight, once nearly all of them have ended.
func (s *stall) watchForAnswers(now moment, timeout time.Duration) {
	s.stayed += now.inFlight * now.at.Sub(cmp.Or(s.last.at, now.at)).Seconds()
	arrivals := now.arrived - s.trial.arrived
	if arrivals < 3 || now.inFlight > arrivals/10 {
		s.openAt = now.at
	}
	judged := now.at.Sub(s.openAt) > LostAfter // An activator leaves a request after a pause out of its next stat.
	if judged {
		s.answers = timeout == 0 || s.stayed/arrivals < nearTimeout*timeout.Seconds()
	}
	if s.hangs {
		s.answers = false
	}
	if judged || s.hangs {
		s.trial, s.stayed, s.openAt = now, 0, now.at
	}
}

func (s *stall) noneEnds(now moment, timeout time.Duration) bool {
	arrivals, stalled := now.arrived-s.mark.arrived, now.at.Sub(s.mark.at)
	if s.known.Longest == 0 {
		// Requests of an unknown length may take nearly all the time that they are given.
		return arrivals >= 10 && stalled.Seconds() >= max(nearTimeout*timeout.Seconds(), s.known.Startup.Seconds(), probePeriod.Seconds())
	}
	return arrivals >= 3 && stalled >= 3*max(s.known.Longest, time.Second)
}

// allTimeOut reports whether most of the last timeout's requests are still there. They are too at the start
// of a burst, and by chance among long jobs, so it must last.
func (s *stall) allTimeOut(now moment, timeout time.Duration) bool {
	const moments, most = 32, 0.7
	if timeout == 0 || s.busySince.Equal(now.at) {
		return false
	}
	if len(s.recent) == 0 || s.last.at.Sub(s.recent[len(s.recent)-1].at) >= timeout/moments {
		s.recent = append(s.recent, s.last)
	}
	for len(s.recent) > 1 && now.at.Sub(s.recent[1].at) >= timeout {
		s.recent = s.recent[1:]
	}
	share := most
	if !s.hangs {
		share = min(max((1+s.known.Usual.Seconds()/timeout.Seconds())/2, most), nearTimeout)
	}
	if now.inFlight < max(share*(now.arrived-s.recent[0].arrived), 2) {
		s.fullSince = now.at
		return false
	}
	return s.hangs || now.at.Sub(s.busySince) >= 2*timeout && now.at.Sub(s.fullSince) >= timeout
}
