package inherit

import (
	"cmp"
	"fmt"
	"time"

	"github.com/headroom/headroom/internal/base/words"
)

// roomPatience is how long room must stay short before the Revision goes on
// with less. In that time a buffer can give way and a quota's status catch up.
const roomPatience = 5 * time.Second

// Capacity is a number of pods and of fiber homes.
type Capacity struct{ Pods, Homes int32 }

func (c Capacity) covers(other Capacity) bool { return c.Pods >= other.Pods && c.Homes >= other.Homes }

// String describes the capacity for a user.
func (c Capacity) String() string {
	if c.Homes == 0 {
		return words.Count(c.Pods, "pod")
	}
	return words.Count(c.Pods, "pod") + " and " + words.Count(c.Homes, "home")
}

// Progress is how a Revision stands against its plan.
type Progress struct {
	// Goal is the inherited size with buffer and bounds.
	Goal Capacity
	// Possible is what there is room for.
	Possible Capacity
	Ready    Capacity
	// Obstacle says what keeps pods or homes from starting, if that is known.
	Obstacle string
	// Proven means that its first pods have been ready, and a home too where one is to be expected.
	Proven bool
	// Startup is the Profile's.
	Startup time.Duration
	// LastReady is when the latest pod got ready.
	LastReady time.Time
	// Initialized means that Knative has let the Revision turn Ready.
	Initialized bool
	// Loaded means that requests are reaching the Revision.
	Loaded bool
	// Timeout is inherit-scale-timeout.
	Timeout time.Duration
	// Window is the stable window.
	Window time.Duration
	// BuildUp is how long the Revision's own load takes to reach its level, once the traffic has come.
	BuildUp time.Duration
	// ProveBy, if set, is when its first pods are left to Knative's progress deadline.
	ProveBy time.Time
	// Fails means that requests would fail if the traffic moved to the pods that are ready.
	Fails bool
	// PacedAt, if set, is the last time at which the traffic was made to follow the pods. The wait for it counts from then.
	PacedAt time.Time
}

// Advance moves the plan through its phases, as far as the progress allows, and sets its Deadline.
// If a deadline ends the plan, the result is not Active and its Shortfall says why.
func (p Plan) Advance(t Traffic, progress Progress, now time.Time) Plan {
	p.duration = max(p.duration, p.Duration(t))
	switch {
	case !p.Active():
		return Plan{}
	case p.Phase == Settling || progress.Initialized:
		return p.enter(Settling, now).settle(t, progress, now)
	}
	if p.Phase == Proving || p.Startup == 0 {
		// From here on it stays: a pod that flaps seems to have started later each time.
		if p.Startup = progress.Startup; p.Phase == Proving && progress.Proven && progress.Goal.Homes > 0 {
			p.Startup = max(p.Startup, now.Sub(p.Since))
		}
	}
	// A pod that was ready once has proved the image, so that one that flaps cannot start the move anew.
	progress.Proven = progress.Proven || p.Phase == Growing
	if why := p.reasonNotToHold(t, progress); why != "" {
		return p.fallShort(progress, why, now).settle(t, progress, now)
	}
	if t.Superseded && !p.StoodBy {
		if p = p.enter(Standby, now).until(p.longestStandby(progress)); now.Before(p.Deadline) {
			return p
		}
	}
	p.StoodBy = p.StoodBy || p.Phase == Standby

	switch {
	case !progress.Proven && !progress.ProveBy.IsZero() && now.After(progress.ProveBy):
		return Plan{Shortfall: "Its first pods are not ready at its progress-deadline, so it is left to Knative"}
	case !progress.Proven, p.Phase == Proving && p.Guessed && now.Sub(p.Since) < measurementWait:
		p = p.enter(Proving, now)
		p.Deadline = progress.ProveBy
		return p
	}
	if p = p.enter(Growing, now).grow(progress, now); p.Phase == Settling {
		return p.until(p.longestWaitForTraffic(progress))
	}
	return p
}

func (p Plan) enter(phase Phase, now time.Time) Plan {
	if p.Phase != phase {
		p.Phase, p.Since = phase, now
		p.mostReady, p.progressAt, p.outOfRoomAt, p.Stalled = 0, time.Time{}, time.Time{}, ""
	}
	return p
}

// until sets the Deadline to so long after the phase began.
func (p Plan) until(length time.Duration) Plan {
	p.Deadline = p.Since.Add(length)
	return p
}

// longestStandby leaves the Revision a start-up to grow in, within the patience by which it may be routed later than on stock.
func (p Plan) longestStandby(progress Progress) time.Duration {
	return p.Startup + max(p.Startup, progress.Timeout)
}

// patience is how long a hold waits for the next pod.
func (p Plan) patience(timeout time.Duration) time.Duration { return 2*p.Startup + timeout }

func (p Plan) longestWaitForTraffic(progress Progress) time.Duration {
	// Each step of a gradual rollout waits for the ingress, so it takes longer than it was told to.
	return 2*p.duration + max(p.longestStandby(progress), time.Minute)
}

// reasonNotToHold returns why a Revision with a ready pod is to take the traffic as it is, or "".
func (p Plan) reasonNotToHold(t Traffic, progress Progress) string {
	if progress.Ready.Pods == 0 && !progress.Proven || progress.Goal.Homes > 0 && !progress.Proven {
		return ""
	}
	for _, name := range p.From() {
		// One with a small share may well be idle.
		if trouble, share := t.Sources[name].Trouble, t.LargestShare(name); trouble != "" && share > 0 && (trouble != WithoutPods || share >= 0.5) {
			return name + " " + string(trouble)
		}
	}
	return ""
}

// fallShort lets the Revision turn Ready with what it has.
func (p Plan) fallShort(progress Progress, why string, now time.Time) Plan {
	if !progress.Ready.covers(progress.Goal) {
		p.Shortfall = fmt.Sprintf("Taking traffic with %v in place of %v: %s", progress.Ready, progress.Goal, why)
		if progress.Obstacle != "" {
			p.Shortfall += ": " + progress.Obstacle
		}
	}
	return p.enter(Settling, now)
}

func (p Plan) grow(progress Progress, now time.Time) Plan {
	if progress.Ready.covers(progress.Goal) {
		return p.enter(Settling, now)
	}
	// Only a new high counts, so that a flapping pod does not restart the clock.
	if ready := progress.Ready.Pods + progress.Ready.Homes; ready > p.mostReady || p.progressAt.IsZero() {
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

	var why string
	switch p.Deadline = p.progressAt.Add(p.patience(progress.Timeout)); {
	case !p.outOfRoomAt.IsZero() && now.Sub(p.outOfRoomAt) >= roomPatience:
		why = "there is no room for more"
	case !now.Before(p.Deadline):
		why = fmt.Sprintf("no more got ready in %v (two start-ups and inherit-scale-timeout)", p.patience(progress.Timeout).Round(time.Second))
	}
	if why != "" && !progress.Fails {
		return p.fallShort(progress, why, now)
	}
	if p.Stalled = why; why != "" {
		p.Deadline = time.Time{}
	}
	return p
}

func (p Plan) settle(t Traffic, progress Progress, now time.Time) Plan {
	if !p.trafficHasArrived(t, progress) {
		p = p.expectMore(now)
		if p.Deadline = latest(p.Since, progress.PacedAt).Add(p.longestWaitForTraffic(progress)); now.Before(p.Deadline) {
			return p
		}
		return Plan{Shortfall: fmt.Sprintf("The traffic has not come in %v, so the pods for it are given up", now.Sub(p.Since).Round(time.Second))}
	}
	if p.ArrivedAt.IsZero() {
		p.ArrivedAt = now
	}
	// Pods that were asked for as the traffic came get their window too.
	complete := progress.Ready.covers(progress.Possible)
	if p.Deadline = p.ArrivedAt.Add(progress.BuildUp + progress.Window); !complete {
		p.Deadline = p.Deadline.Add(max(progress.Timeout, 2*cmp.Or(p.Startup, progress.Startup)))
	}
	switch {
	case now.Before(p.Deadline):
		return p
	case complete:
		return Plan{}
	}
	return Plan{Shortfall: fmt.Sprintf("Only %v of %v got ready, and from now on its own load sizes it", progress.Ready, progress.Goal)}
}

func (p Plan) trafficHasArrived(t Traffic, progress Progress) bool {
	for name := range p.RouteLoads {
		route := t.route(name)
		// The status changes before the ingress does, so it alone is not arrival.
		if route.Status[t.Revision] < route.Spec[t.Revision] || p.ArrivedAt.IsZero() && !route.Ready && !progress.Loaded {
			return false
		}
	}
	return true
}

// expectMore begins the wait for traffic anew, if all had arrived.
func (p Plan) expectMore(now time.Time) Plan {
	if !p.ArrivedAt.IsZero() {
		p.Since, p.ArrivedAt = now, time.Time{}
	}
	return p
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
