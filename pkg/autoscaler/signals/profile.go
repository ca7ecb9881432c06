package signals

import (
	"cmp"
	"math"
	"time"

	"github.com/headroom/headroom/internal/base/plausible"
)

// Profile is what is known of a workload. Rules about time are stated in its terms, so that they hold for requests
// of a second and of an hour alike. A term is 0 until it is known, and idleness changes none. Its JSON is a format to keep.
type Profile struct {
	// Arrivals is in requests a second.
	Arrivals float64 `json:"arrivals,omitempty"`
	// Usual is the mean time for which a request runs, without its wait for a replica.
	Usual time.Duration `json:"usualNanoseconds,omitempty"`
	// Longest is how long the longest request has run lately, as far as counts of requests can show that.
	Longest time.Duration `json:"longestNanoseconds,omitempty"`
	// Startup is from a replica's getting a node to its first readiness.
	Startup time.Duration `json:"startupNanoseconds,omitempty"`
}

// Or fills in the unknown terms from another Profile.
func (p Profile) Or(other Profile) Profile {
	return Profile{cmp.Or(p.Arrivals, other.Arrivals), cmp.Or(p.Usual, other.Usual), cmp.Or(p.Longest, other.Longest), cmp.Or(p.Startup, other.Startup)}
}

// Near reports whether no term differs by more than a steady workload's would: a time by a factor of two,
// and the arrivals, which follow the time of day, by a factor of ten. Longest and Startup are measured in whole seconds.
func (p Profile) Near(other Profile) bool {
	near := func(a, b, slack time.Duration) bool { return max(a, b) <= 2*min(a, b)+slack }
	return near(p.Usual, other.Usual, 0) && near(p.Longest, other.Longest, Life) && near(p.Startup, other.Startup, Life) &&
		max(p.Arrivals, other.Arrivals) <= 10*min(p.Arrivals, other.Arrivals)
}

const (
	// trust is how many requests a Profile from elsewhere counts for, against the Revision's own.
	trust = 20
	// arrivalsMemory is the number of requests that the rate of arrivals is an average of.
	arrivalsMemory = 200
	// roundsMemory is the number of rounds over which the longest request fades.
	roundsMemory = 100
	// roundSlack is the seconds by which a round can be too short, since counts are means over a second.
	roundSlack = 3
)

// profiler measures a Profile.
type profiler struct {
	profile   Profile
	stopwatch stopwatch
	// arrivals and seconds are decaying sums, whose quotient is the rate.
	arrivals, seconds float64
	lastArrival       time.Time
	round             round
	// longestRound is in seconds, and fades.
	longestRound float64
	// hadRound means that a round has ended. Before that, the requests that end may be older than the Meter.
	hadRound bool
}

// Stats time no single request. So a round notes how many run, and counts the seconds until as many have ended: one has run that long.
type round struct{ requests, ended, seconds float64 }

// adopt takes the terms that have not been measured here from a stored Profile, or from a predecessor's.
func (p *profiler) adopt(known Profile) {
	if p.profile.Usual == 0 && known.Usual > 0 {
		p.stopwatch.add(work{trust * known.Usual.Seconds(), trust})
		p.longestRound = max(known.Longest, known.Usual).Seconds()
	}
	if p.profile.Arrivals == 0 && known.Arrivals > 0 {
		p.arrivals, p.seconds = trust, trust/known.Arrivals
	}
	p.profile = p.profile.Or(known)
}

// observe takes the next second, and returns it with what the stopwatch makes of it.
func (p *profiler) observe(s Second) Second {
	ended := p.stopwatch.ended(s)
	s = p.stopwatch.observe(s)
	if s.Arrivals > 0 {
		p.countArrivals(s)
	}
	if s.InFlight > 0 || p.round.requests > 0 {
		p.timeRequests(s, ended)
	}
	return s
}

func (p *profiler) countArrivals(s Second) {
	if !p.lastArrival.IsZero() {
		gap, keep := s.End.Sub(p.lastArrival).Seconds(), math.Exp(-s.Arrivals/arrivalsMemory)
		if rate := p.profile.Arrivals; rate > 0 {
			gap = min(gap, max(10/rate, 10)) // Chance makes no gap of ten times the usual, so the rest was idleness.
		}
		p.arrivals, p.seconds = p.arrivals*keep+s.Arrivals, p.seconds*keep+gap
		p.profile.Arrivals = plausible.Load(p.arrivals / p.seconds)
	}
	p.lastArrival = s.End
}

func (p *profiler) timeRequests(s Second, ended float64) {
	if p.round.ended += ended; s.InFlight > 0 && p.round.requests-p.round.ended > 0.5 {
		p.round.seconds++
	} else {
		p.longestRound = max(p.longestRound*(1-1.0/roundsMemory), p.round.seconds)
		p.hadRound = p.hadRound || p.round.requests > 0
		p.round = round{requests: min(s.InFlight, s.Capacity)}
	}
	if p.hadRound && !s.NoneEnded() {
		// While a load builds up, many requests have run and few have ended, so the stopwatch reads far too long.
		p.profile.Usual = lengthOf(min(s.Duration, max(p.longestRound, p.round.seconds)+roundSlack))
		p.profile.Longest = max(lengthOf(p.longestRound), p.profile.Usual)
	}
}

func lengthOf(seconds float64) time.Duration {
	return time.Duration(plausible.Within(seconds, plausible.LongestRequest.Seconds()) * float64(time.Second))
}
