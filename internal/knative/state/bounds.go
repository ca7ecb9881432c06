package state

import (
	"strings"
	"time"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/base/season"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

const (
	// longestText is in bytes. Stored texts are repeated in Events and in headroom explain.
	longestText = 4 << 10
	// longestService is in seconds. It is a quotient, which is vast while requests run and hardly any has ended.
	longestService = 1e9
	mostActivators = 256
	// longestMemory is how long auto remembers a burst at the longest start-up.
	longestMemory = 10 * plausible.LongestStartup
)

// AsOf moves the times that lie too far ahead to the present, since a wait that counts from one of them would not end.
func AsOf(s decide.State, now time.Time) decide.State {
	for _, t := range []*time.Time{&s.Plan.Since, &s.Plan.MeasuredAt, &s.Plan.ArrivedAt} {
		*t = plausible.NotAfter(*t, now)
	}
	s.UnusedSince = plausible.Within(s.UnusedSince, now.Unix())
	if s.Learned.Expires.After(now.Add(longestMemory)) {
		s.Learned.Expires = now
	}
	return s
}

func boundState(s decide.State) decide.State {
	s.Plan, s.Profile, s.Learned, s.Needed = boundPlan(s.Plan), boundProfile(s.Profile), boundSummary(s.Learned), plausible.Within(s.Needed, plausible.LargestLoad)
	return s
}

func boundProfile(p signals.Profile) signals.Profile {
	p.Usual, p.Longest = plausible.Within(p.Usual, plausible.LongestRequest), plausible.Within(p.Longest, plausible.LongestRequest)
	p.Arrivals, p.Startup = plausible.Load(p.Arrivals), plausible.Within(p.Startup, plausible.LongestStartup)
	return p
}

func boundPlan(p inherit.Plan) inherit.Plan {
	switch p.Phase {
	case inherit.Proving, inherit.Standby, inherit.Growing, inherit.Settling:
	default:
		return inherit.Plan{}
	}
	p.Own, p.Startup, p.Shortfall = boundLoad(p.Own), plausible.Within(p.Startup, plausible.LongestStartup), boundText(p.Shortfall)
	if p.RouteLoads == nil {
		return p
	}
	claims := make(map[string]inherit.RouteLoad, len(p.RouteLoads))
	for route, claim := range p.RouteLoads {
		bounded := inherit.RouteLoad{Load: boundLoad(claim.Load), Share: plausible.Within(claim.Share, 1)}
		left := longestText
		for _, name := range claim.From {
			if left -= len(name) + 1; left >= 0 {
				bounded.From = append(bounded.From, name)
			}
		}
		claims[route] = bounded
	}
	p.RouteLoads = claims
	return p
}

func boundLoad(l inherit.Load) inherit.Load {
	for _, x := range []*float64{&l.Pods, &l.Concurrency, &l.RPS, &l.InFlight, &l.Arrivals, &l.Gauged} {
		*x = plausible.Load(*x)
	}
	return l
}

func boundPublishedLoad(p PublishedLoad) PublishedLoad {
	p.Load = boundLoad(p.Load)
	return p
}

func boundClaim(c ledger.Claim) ledger.Claim {
	for _, pods := range []*int32{&c.Needed, &c.Promised, &c.Spare} {
		*pods = plausible.Within(*pods, plausible.LargestLoad)
	}
	c.Standing = plausible.Within(c.Standing, c.Promised)
	c.UnusedSince = max(c.UnusedSince, 0)
	return c
}

func boundSummary(s auto.Summary) auto.Summary {
	s.Level, s.Rise, s.Peak, s.Record = plausible.Load(s.Level), plausible.Load(s.Rise), plausible.Load(s.Peak), plausible.Load(s.Record)
	if s.ServiceSeconds = plausible.Within(s.ServiceSeconds, longestService); s.ServiceSeconds < time.Microsecond.Seconds() {
		s.ServiceSeconds = 0 // Unknown, since a load is divided by it.
	}
	s.StartupSeconds = plausible.Within(s.StartupSeconds, plausible.LongestStartup.Seconds())
	s.Margin, s.Queues = plausible.Within(s.Margin, auto.MostMargin), plausible.Within(s.Queues, mostActivators)
	s.FeedbackSeconds = plausible.Within(s.FeedbackSeconds, longestMemory.Seconds())
	for kind := range s.Means {
		s.Means[kind], s.Spreads[kind] = float32(plausible.Load(float64(s.Means[kind]))), float32(plausible.Load(float64(s.Spreads[kind])))
	}
	if len(s.Seasons) > season.LongestText {
		s.Seasons = ""
	}
	return s
}

func boundText(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), longestText)], "")
}
