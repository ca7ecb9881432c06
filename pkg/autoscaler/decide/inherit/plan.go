package inherit

import (
	"maps"
	"slices"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// Phase is how far a Revision is in taking over traffic.
type Phase string

const (
	// Proving waits for the first pod, at the size that stock Knative would ask for.
	Proving Phase = "Proving"
	// Standby keeps that size, unready, until a newer Revision has succeeded or failed.
	Standby Phase = "Standby"
	// Growing keeps the Revision unready until it has its size.
	Growing Phase = "Growing"
	// Settling keeps the size until its own load has built up, and filled a stable window. The Revision is no longer held.
	// Its value is what stored plans and the JSON of explain call it.
	Settling Phase = "Holding"
)

const (
	// measurementWait is how long a guess waits to be replaced by a measurement,
	// which another autoscaler replica may have to publish first.
	measurementWait = 10 * time.Second
	// outgrown is how far, plus one pod, the load must rise for a Revision that is Growing to follow it.
	outgrown = 1.25
	// reaction covers the ticks between a change of plan and a new pod's creation.
	reaction = 4 * time.Second
)

// Plan is a traffic move in progress; the zero Plan is none. It is stored on
// the PodAutoscaler, so its JSON is a format to keep.
type Plan struct {
	Phase Phase     `json:"phase"`
	Since time.Time `json:"since"`
	// RouteLoads has an entry for each Route on which the Revision gains traffic.
	RouteLoads map[string]RouteLoad `json:"claims"`
	// Own is the load that the Revision had from elsewhere, and keeps.
	Own        Load      `json:"own,omitzero"`
	MeasuredAt time.Time `json:"measuredAt"`
	Guessed    bool      `json:"guessed,omitempty"`
	// Startup is how long the first pod, or home, took to get ready.
	Startup time.Duration `json:"startupNanoseconds,omitempty"`
	// ArrivedAt is when the last of the traffic arrived.
	ArrivedAt time.Time `json:"arrivedAt,omitzero"`
	// Shortfall says why the Revision turned Ready below its size, if it did.
	Shortfall string `json:"shortfall,omitempty"`
	// StoodBy means that it has been on Standby, which it is only once.
	StoodBy bool `json:"stoodBy,omitempty"`
	// Deadline is when the phase ends at the latest. It follows from the rest, so it is not stored.
	Deadline time.Time `json:"-"`
	// Stalled says why no more pods are to be expected, while the hold goes on because requests would fail without them.
	Stalled string `json:"-"`
	// WentBack means that a gradual rollout has gone back to its first step, since the Revision does not answer.
	WentBack bool `json:"wentBack,omitempty"`

	// What Advance remembers between calls. After a restart it is rebuilt from the pods.
	mostReady               int32
	progressAt, outOfRoomAt time.Time
	// duration outlasts the Ingress's word of a gradual rollout, which ends before the Route shows its last step.
	duration time.Duration
}

// Active reports whether a move is in progress.
func (p Plan) Active() bool { return p.Phase != "" }

// HoldsReadiness reports whether the Revision must not turn Ready yet.
func (p Plan) HoldsReadiness() bool { return p.Active() && p.Phase != Settling }

// Expected returns the load that the Revision is sized for.
func (p Plan) Expected() Load {
	return p.sum(func(_ string, routeLoad RouteLoad) float64 { return routeLoad.Share })
}

// Present returns the part of the expected load that the Routes send already.
func (p Plan) Present(t Traffic) Load {
	return p.sum(func(name string, _ RouteLoad) float64 { return t.route(name).Status[t.Revision] })
}

// Final returns the load that the Revision will have when the move is over.
func (p Plan) Final(t Traffic) Load {
	return p.sum(func(name string, routeLoad RouteLoad) float64 {
		return max(routeLoad.Share, t.route(name).Spec[t.Revision])
	})
}

// At returns the Revision's load once a fraction of each gradual rollout has moved.
func (p Plan) At(t Traffic, fraction float64) Load {
	return p.sum(func(name string, routeLoad RouteLoad) float64 {
		if route := t.route(name); route.Gradual != nil {
			return max(route.Spec[t.Revision]-(1-fraction)*route.Gradual.Target, 0)
		}
		return routeLoad.Share
	})
}

// Settled returns the loads of the Routes whose traffic the Revision has just taken over, or nil before that.
func (p Plan) Settled() map[string]RouteLoad {
	if p.Phase == Settling {
		return p.RouteLoads
	}
	return nil
}

// Learned returns what the busiest predecessor has learned, in proportion to the final load.
func (p Plan) Learned(t Traffic) (learned auto.Summary, known bool) {
	for _, name := range p.From() {
		if theirs := t.Sources[name].Learned; theirs.Peak > learned.Peak {
			learned = theirs
		}
	}
	if learned.Peak == 0 {
		return learned, false
	}
	// A Revision that served a small share saw mostly chance, which does not grow in proportion.
	final := p.Final(t).InFlight
	if final < learned.Level {
		learned = learned.Times(final / learned.Level)
	}
	learned.Level = final
	return learned, true
}

// Hollow reports whether the predecessors' requests hold next to no load, as when they get errors, and returns that load.
// The Profile is the Revision's own, or the last good one.
func (p Plan) Hollow(t Traffic, good signals.Profile) (served Load, hollow bool) {
	// Without a good one to compare with, that is a time in which a spare pod could save no request more than a moment.
	const instant = 20 * time.Millisecond
	for _, name := range p.From() {
		source := t.Sources[name]
		if source.Load.Arrivals > 0 && (Collapsed(source.Profile, good) || source.Profile.Usual > 0 && source.Profile.Usual < instant) {
			return p.Expected().lasting(source.Profile.Usual), true
		}
	}
	return Load{}, false
}

// Duration returns the rollout-duration that paces the move, or 0.
func (p Plan) Duration(t Traffic) time.Duration {
	for _, route := range t.Routes {
		if _, taken := p.RouteLoads[route.Name]; taken && route.Gradual != nil {
			return route.Gradual.Duration
		}
	}
	return 0
}

// From lists the Revisions whose load is taken over.
func (p Plan) From() []string {
	var names []string
	for _, routeLoad := range p.RouteLoads {
		names = append(names, routeLoad.From...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p Plan) sum(share func(route string, routeLoad RouteLoad) float64) Load {
	total := p.Own
	if len(p.RouteLoads) == 0 {
		return total // Sorting allocates, and this is the case on nearly every tick.
	}
	for _, name := range slices.Sorted(maps.Keys(p.RouteLoads)) {
		total = total.plus(p.RouteLoads[name].Load.Times(share(name, p.RouteLoads[name])))
	}
	return total
}

func (t Traffic) route(name string) Route {
	if i := slices.IndexFunc(t.Routes, func(r Route) bool { return r.Name == name }); i >= 0 {
		return t.Routes[i]
	}
	return Route{}
}

// Follow starts, updates or ends a plan according to the Routes. Startup is
// how long the Revision's pods take to start, and window its stable window.
func (p Plan) Follow(t Traffic, startup, window time.Duration, now time.Time) Plan {
	var routes []Route
	newRoute := false
	for _, route := range t.Routes {
		_, taken := p.RouteLoads[route.Name]
		if route.gains(t.Revision) || taken && route.Spec[t.Revision] > 0 {
			routes = append(routes, route)
			newRoute = newRoute || !taken
		}
	}
	if len(routes) == 0 {
		return Plan{}
	}
	// The size follows the load until pods are asked for. Then it stays, or the
	// Revision would chase a moving threshold, unless the load outgrows it or the move has stalled or takes very long.
	outdated := p.Phase == Settling && p.ArrivedAt.IsZero() && now.Sub(p.MeasuredAt) > max(2*window, time.Minute)
	open := !p.Active() || p.Phase == Proving || p.Phase == Standby || p.Stalled != "" || p.Guessed && now.Sub(p.Since) < measurementWait
	if open || outdated || newRoute {
		p = p.measure(t, routes, !outdated, newRoute, now)
	} else if p.Phase == Growing {
		if anew := p.measure(t, routes, true, false, now); anew.Expected().Pods >= outgrown*p.Expected().Pods+1 {
			p = anew
		}
	}
	routeLoads := make(map[string]RouteLoad, len(routes))
	gain := false
	for _, route := range routes {
		routeLoad := p.RouteLoads[route.Name]
		share := route.share(t.Revision, now, max(startup, p.Startup)+reaction)
		if share > routeLoad.Share {
			p = p.expectMore(now)
		}
		routeLoad.Share = share
		routeLoads[route.Name] = routeLoad
		gain = gain || routeLoad.Load != Load{}
	}
	if !gain {
		return Plan{}
	}
	p.RouteLoads = routeLoads
	if !p.Active() {
		p.Phase, p.Since = Proving, now
	}
	return p
}

func (p Plan) measure(t Traffic, routes []Route, remember, force bool, now time.Time) Plan {
	if own := t.Sources[t.Revision]; own.RouteLoads != nil && (p.Guessed || p.Phase != Settling) {
		// Its own RouteLoads are what is being replaced here.
		own.RouteLoads = nil
		t.Sources = maps.Clone(t.Sources)
		t.Sources[t.Revision] = own
	}
	e := t.estimate(routes, remember)
	// A restart must not replace a stored measurement with a worse one.
	if !force && e.quality != Measured && !p.Guessed {
		return p
	}
	for name, routeLoad := range e.routeLoads {
		routeLoad.Share = p.RouteLoads[name].Share
		e.routeLoads[name] = routeLoad
	}
	p.RouteLoads, p.Own, p.Guessed, p.MeasuredAt = e.routeLoads, e.own, e.quality == Guessed, now
	return p
}
