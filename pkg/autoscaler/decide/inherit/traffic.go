package inherit

import (
	"cmp"
	"slices"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// Traffic is what the Routes say about one Revision and its neighbours.
type Traffic struct {
	// Revision is the one that is being sized.
	Revision string
	// Routes holds the Routes that concern it, and those that share a Revision with them.
	Routes []Route
	// Sources holds each Revision that has, or has just had, a share of those Routes.
	Sources map[string]Source
	// Superseded means that a newer Revision has working pods and will take the traffic in its place.
	Superseded bool
}

// Shares maps Revisions to their part of a Route's traffic, from 0 to 1. A
// Revision with only a tag is present, with 0.
type Shares map[string]float64

// Route is one Route's split.
type Route struct {
	Name string
	// Spec is where the traffic is going, with latestRevision resolved.
	Spec Shares
	// Status is where it is.
	Status Shares
	// Before is the status of a few seconds ago, which is what the metrics
	// still describe. It is nil if nothing has changed since.
	Before Shares
	// Tagged lists the Revisions that can also be reached through a tag.
	Tagged []string
	// Sibling means that the Route serves some Revision of the same Configuration.
	Sibling bool
	Ready   bool
	// Canary means that the spec is KServe's for a canary: a share for the latest Revision, and the rest for one with the tag prev.
	Canary bool
	// Gradual is set when rollout-duration paces the move to the Revision being sized.
	Gradual *Gradual
}

// FirstStep is the fraction with which Knative begins a gradual rollout, and its smallest step.
const FirstStep = 0.01

// Gradual is the pace of a rollout. The step fields are zero until Knative has scheduled it.
type Gradual struct {
	Duration  time.Duration
	NextStep  time.Time
	StepEvery time.Duration
	StepShare float64
	// Target is the share of the Route that is to move.
	Target float64
	// Moved is the fraction of that which has.
	Moved float64
}

// Quality says how far a Source's load can be trusted. The best comes first.
type Quality int

const (
	// Measured is an average over a stable window.
	Measured Quality = iota
	// Brief is measured, but by an autoscaler that started less than a stable window ago.
	Brief
	// Interrupted is measured, but the stats have stopped coming.
	Interrupted
	// Guessed is taken from the number of pods, for want of a measurement.
	Guessed
)

// Source is a Revision that carries load.
type Source struct {
	Load    Load
	Quality Quality
	Profile signals.Profile
	// Good is the Profile of a recent Revision before it, if its own has Collapsed since.
	Good signals.Profile
	// Learned is what its scale-buffer: auto knows, if it has that.
	Learned auto.Summary
	// RouteLoads come from its own plan, if that is Settling. A move skews the averages on both sides
	// for a stable window, so these are the better figure for their Routes.
	RouteLoads map[string]RouteLoad
	// Trouble is set if it does not serve its traffic well enough for a successor to wait.
	Trouble Trouble
}

// Trouble is what is wrong with a Revision, worded to follow its name.
type Trouble string

// The kinds of Trouble.
const (
	Failing     Trouble = "has failed"
	Hanging     Trouble = "does not answer its requests"
	WithoutPods Trouble = "has no ready pod"
)

// For returns the Source with the load that its requests would be for a Revision with a Profile, if they have Collapsed.
func (s Source) For(p signals.Profile) Source {
	if Collapsed(s.Profile, p) && s.Load.Arrivals > 0 {
		s.Load, s.RouteLoads = s.Load.lasting(p.Usual), nil
	}
	return s
}

// RouteLoad is the part of one Route's load that a Revision is sized for.
type RouteLoad struct {
	// Load is the load of the whole Route.
	Load  Load    `json:"load"`
	Share float64 `json:"share"`
	// From lists the Revisions on which the load was measured.
	From []string `json:"from,omitempty"`
}

// measured returns the split under which the Sources' loads arose.
func (r Route) measured() Shares {
	if len(r.Before) > 0 {
		return r.Before
	}
	return r.Status
}

func (r Route) gains(revision string) bool {
	return r.Spec[revision] > r.measured()[revision]
}

// share is the larger of the Revision's shares in the spec and in the status.
// In a gradual rollout, the spec's is the one that it will have lead from now.
func (r Route) share(revision string, now time.Time, lead time.Duration) float64 {
	spec, status := r.Spec[revision], r.Status[revision]
	if g := r.Gradual; g != nil {
		ahead := max(status, FirstStep)
		if g.StepEvery <= 0 {
			ahead += spec * lead.Seconds() / g.Duration.Seconds()
		} else if wait := max(g.NextStep.Sub(now), 0); wait <= lead {
			ahead += g.StepShare * float64(1+(lead-wait)/g.StepEvery)
		}
		spec = min(spec, ahead)
	}
	return max(spec, status)
}

// Whole returns the load of all Routes that serve the Revision's Configuration.
func (t Traffic) Whole() Load {
	routes := slices.DeleteFunc(slices.Clone(t.Routes), func(r Route) bool { return !r.Sibling })
	// Seen from outside, so that the Revision's own load counts like any other.
	t.Revision = ""
	var whole Load
	routeLoads := t.estimate(routes, true).routeLoads
	for _, route := range routes {
		whole = whole.plus(routeLoads[route.Name].Load)
	}
	return whole
}

// Routed reports whether a Route names the Revision, if only with a tag.
func (t Traffic) Routed() bool {
	return slices.ContainsFunc(t.Routes, func(r Route) bool {
		_, named := r.Status[t.Revision]
		return named
	})
}

// LargestShare returns the most that a Revision has of any Route now.
func (t Traffic) LargestShare(revision string) (share float64) {
	for _, route := range t.Routes {
		share = max(share, route.Status[revision])
	}
	return share
}

// Known reports whether every load is a measurement.
func (t Traffic) Known() bool {
	for name, source := range t.Sources {
		if name != t.Revision && source.Quality == Guessed {
			return false
		}
	}
	return true
}

// AnyGuessed reports whether the load of a Revision with traffic is a guess.
func (t Traffic) AnyGuessed() bool {
	for name, source := range t.Sources {
		if source.Quality == Guessed && t.LargestShare(name) > 0 {
			return true
		}
	}
	return false
}

// Wanted reports whether a Route's spec names the Revision, or means it by the latest.
func (t Traffic) Wanted() bool {
	return slices.ContainsFunc(t.Routes, func(r Route) bool {
		_, named := r.Spec[t.Revision]
		return named
	})
}

// InheritedProfile returns the Profile of the busiest Revision whose traffic this one is to get.
func (t Traffic) InheritedProfile() (p signals.Profile) {
	for _, route := range t.Routes {
		for name := range route.measured() {
			theirs := t.Sources[name].Profile
			if good := t.Sources[name].Good; good.Usual > 0 {
				theirs.Usual, theirs.Longest = good.Usual, good.Longest
			}
			if route.gains(t.Revision) && cmp.Or(cmp.Compare(theirs.Arrivals, p.Arrivals), cmp.Compare(theirs.Usual, p.Usual), cmp.Compare(theirs.Startup, p.Startup)) > 0 {
				p = theirs
			}
		}
	}
	return p
}

// WithStepsDue returns the Traffic with the next step of each gradual rollout at a time.
func (t Traffic) WithStepsDue(at time.Time) Traffic {
	t.Routes = slices.Clone(t.Routes)
	for i, route := range t.Routes {
		if route.Gradual != nil {
			gradual := *route.Gradual
			gradual.NextStep, t.Routes[i].Gradual = at, &gradual
		}
	}
	return t
}

// Remaining returns what is left to a Revision that gives up traffic step by step, and the whole
// load of the Routes on which it does, if a successor's plan makes those known.
func (t Traffic) Remaining() (remaining, whole Load, known bool) {
	for _, route := range t.Routes {
		share := route.Status[t.Revision]
		if share == 0 {
			continue
		}
		var load Load
		taken := false
		for name, theirs := range route.Status {
			if r, found := t.Sources[name].RouteLoads[route.Name]; found && name != t.Revision && theirs > 0 {
				if taken = true; cmp.Or(cmp.Compare(r.Load.InFlight, load.InFlight), cmp.Compare(r.Load.Pods, load.Pods)) > 0 {
					load = r.Load
				}
			}
		}
		if !taken {
			return Load{}, Load{}, false // Nothing tells how much of its load comes by this Route.
		}
		remaining, whole, known = remaining.plus(load.Times(share)), whole.plus(load), known || route.Spec[t.Revision] < share
	}
	return remaining, whole, known && whole != Load{}
}
