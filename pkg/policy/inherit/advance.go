package inherit

import (
	"fmt"
	"time"
)

// roomPatience is how long room must stay short before the Revision goes on
// with less. In that time a buffer can give way and a quota's status catch up.
const roomPatience = 5 * time.Second

// Capacity is a number of pods and of fiber homes.
type Capacity struct{ Pods, Homes int32 }

func (c Capacity) covers(other Capacity) bool { return c.Pods >= other.Pods && c.Homes >= other.Homes }

// String describes the capacity for a user.
func (c Capacity) String() string {
	count := func(n int32, noun string) string {
		if n != 1 {
			noun += "s"
		}
		return fmt.Sprint(n, " ", noun)
	}
	if c.Homes == 0 {
		return count(c.Pods, "pod")
	}
	return count(c.Pods, "pod") + " and " + count(c.Homes, "home")
}

// Progress is how a Revision stands against its plan.
type Progress struct {
	// Goal is the inherited size with buffer and bounds. Possible is what there is room for.
	Goal, Possible, Ready Capacity
	// Obstacle says what keeps pods or homes from starting, if that is known.
	Obstacle string
	// Proven means that a pod is ready, and a home too where one is to be expected.
	Proven bool
	// Startup is how long the first pod took, and LastReady when the latest got ready.
	Startup   time.Duration
	LastReady time.Time
	// Initialized means that Knative has let the Revision turn Ready. Failed means that it has given up on it.
	Initialized, Failed bool
	// Loaded means that requests are reaching the Revision.
	Loaded          bool
	Timeout, Window time.Duration
}

// Advance moves the plan through its phases, as far as the progress allows.
func (p Plan) Advance(t Traffic, progress Progress, now time.Time) Plan {
	switch {
	case !p.Active() || progress.Failed:
		return Plan{}
	case p.Phase == Holding || progress.Initialized:
		return p.enter(Holding, now).hold(t, progress, now)
	case t.Superseded:
		return p.enter(Standby, now)
	case !progress.Proven:
		return p.enter(Proving, now)
	case p.Phase == Proving && p.Guessed && now.Sub(p.Since) < measurementWait:
		return p
	}
	if p.Phase == Proving && progress.Goal.Homes > 0 {
		p.Startup = now.Sub(p.Since)
	}
	p.Startup = max(p.Startup, progress.Startup)
	return p.enter(Growing, now).grow(progress, now)
}

func (p Plan) enter(phase Phase, now time.Time) Plan {
	if p.Phase != phase {
		p.Phase, p.Since = phase, now
		p.mostReady, p.progressAt, p.outOfRoomAt = 0, time.Time{}, time.Time{}
	}
	return p
}

func (p Plan) grow(progress Progress, now time.Time) Plan {
	if progress.Ready.covers(progress.Goal) {
		return p.enter(Holding, now)
	}
	// Only a new high counts, so that a flapping pod cannot hold the rollout for ever.
	if ready := progress.Ready.Pods + progress.Ready.Homes; ready > p.mostReady {
		p.progressAt = now
		if p.mostReady == 0 && progress.Goal.Homes == 0 {
			p.progressAt = latest(p.Since, progress.LastReady)
		}
		p.mostReady = ready
	}
	if !progress.Ready.covers(progress.Possible) {
		p.outOfRoomAt = time.Time{}
	} else if p.outOfRoomAt.IsZero() {
		p.outOfRoomAt = now
	}

	patience := max(progress.Timeout, 2*p.Startup)
	switch {
	case !p.outOfRoomAt.IsZero() && now.Sub(p.outOfRoomAt) >= roomPatience:
		p.Shortfall = "there is no room for more"
	case now.Sub(p.progressAt) >= patience:
		p.Shortfall = fmt.Sprintf("no more got ready in %v (inherit-scale-timeout)", patience.Round(time.Second))
	default:
		return p
	}
	p.Shortfall = fmt.Sprintf("Taking traffic with %v in place of %v: %s", progress.Ready, progress.Goal, p.Shortfall)
	if progress.Obstacle != "" {
		p.Shortfall += ": " + progress.Obstacle
	}
	return p.enter(Holding, now)
}

func (p Plan) hold(t Traffic, progress Progress, now time.Time) Plan {
	for name := range p.Claims {
		route := t.route(name)
		// The status changes before the ingress does, so it alone is not arrival.
		if route.Status[t.Revision] < route.Spec[t.Revision] || p.ArrivedAt.IsZero() && !route.Ready && !progress.Loaded {
			p.ArrivedAt = time.Time{}
			return p
		}
	}
	if p.ArrivedAt.IsZero() {
		p.ArrivedAt = now
	}
	// Pods that were asked for as the traffic came get their window too.
	if now.Sub(p.ArrivedAt) >= progress.Window && (progress.Ready.covers(progress.Possible) ||
		now.Sub(p.ArrivedAt) >= progress.Window+max(progress.Timeout, 2*progress.Startup)) {
		return Plan{}
	}
	return p
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
