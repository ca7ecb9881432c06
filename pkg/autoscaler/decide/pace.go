package decide

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// pace is the Memory of a gradual rollout towards the Revision whose traffic follows its pods.
type pace struct {
	// fractions are those of Report.Pace.
	fractions map[string]float64
	// at is when they were set.
	at time.Time
	// activeAt is when traffic last moved, or waited for pods. A rollout that Knative never begins or ends does neither.
	activeAt time.Time
	// progressAt is when a pod last got ready, or none was missing.
	progressAt time.Time
	mostReady  int32
	// waits means that the next step lacks pods.
	waits bool
	// nextPods is how many that step needs.
	nextPods int32
	// ended says why Knative's timer has the rest.
	ended string
	// stopped says why the rollout does not go on, for as long as that may last.
	stopped string
}

// paces reports whether the steps of a gradual rollout are to follow the pods.
func (f *facts) paces() bool { return !f.Revision.Settings.Inherit.Unpaced && f.move.pace.ended == "" }

// paced reports whether the plan is for such a rollout.
func (f *facts) paced() bool { return f.paces() && f.move.plan.Duration(f.Traffic) > 0 }

// follow moves the traffic as fast as the rollout-duration allows, and no further than the ready pods can carry.
func (p pace) follow(f *facts) pace {
	plan, before, elapsed := f.move.plan, p.fractions, f.now.Sub(p.at)
	p.fractions, p.waits, p.nextPods, p.stopped = nil, false, 0, ""
	if plan.Phase != inherit.Settling || !f.paced() || f.predecessorInTrouble() {
		return p
	}
	carried, moves, left := f.carried(), false, time.Duration(0)
	if f.history.hung {
		carried = 0
	}
	p.fractions, p.at = map[string]float64{}, f.now
	for _, route := range f.Traffic.Routes {
		g := route.Gradual
		if _, taken := plan.RouteLoads[route.Name]; !taken || g == nil {
			continue
		}
		fraction := before[route.Name]
		if g.StepEvery > 0 && fraction > 0 {
			fraction += (1 - inherit.FirstStep) * elapsed.Seconds() / g.Duration.Seconds()
			moves = moves || fraction < 1
		}
		p.waits = p.waits || carried < 1 && fraction >= carried
		p.fractions[route.Name], left = max(min(fraction, carried), g.Moved, inherit.FirstStep), max(left, time.Duration((1-g.Moved)*float64(g.Duration)))
	}
	if f.history.hung && len(p.fractions) > 0 {
		p.waits, p.stopped = false, "Its requests get no answer, so the rollout stops"
		if f.history.timesOut { // Until then, they may only have become slower.
			p.stopped = "Its requests time out, so the rollout has gone back to its first step"
		}
	}
	if p.waits || moves || p.stopped != "" {
		p.activeAt = f.now
	}
	if fibers, _ := f.fibers(); !p.waits || f.Revision.Pods.Ready+fibers.ready > p.mostReady {
		p.progressAt, p.mostReady = f.now, max(f.Revision.Pods.Ready+fibers.ready, p.mostReady)
	}
	if patience := f.pacePatience(); p.waits && f.now.Sub(p.progressAt) >= patience {
		late := fmt.Sprintf("No pod got ready in %v (a drain, a start-up and inherit-scale-timeout)", patience)
		if f.wouldFail(plan.Final(f.Traffic), f.Revision.Pods.Ready, left) {
			p.stopped = late + ", and requests would fail without more, so the rollout waits for them"
		} else {
			p.fractions, p.waits, p.ended = nil, false, late+", so Knative's timer moves the rest of the traffic"
		}
	}
	if p.waits {
		p.nextPods = f.pods().countFor(plan.At(f.Traffic, min(carried+inherit.FirstStep, 1)))
	}
	return p
}

// pacePatience is how long a step waits for a pod: one of the predecessor's may have to go first.
func (f *facts) pacePatience() time.Duration {
	return (f.drainTime() + max(f.move.plan.Startup, f.Profile.Startup) + f.Revision.Settings.Inherit.Timeout).Round(time.Second)
}

func (f *facts) predecessorInTrouble() bool {
	return slices.ContainsFunc(f.move.plan.From(), func(name string) bool {
		return f.Traffic.Sources[name].Trouble != "" && f.Traffic.LargestShare(name) > 0
	})
}

// carried returns the largest fraction of the rollouts that the ready pods can carry.
func (f *facts) carried() float64 {
	const steps = 1 / inherit.FirstStep
	plan := &f.move.plan
	most := func(each float64) int {
		return sort.Search(steps, func(step int) bool { return !f.carries(plan.At(f.Traffic, float64(step+1)/steps), each) })
	}
	atMost := most(f.strainedTarget())
	if f.stuck() && f.canLend(plan.Final(f.Traffic)) {
		return float64(atMost) / steps // The predecessor gives up a pod once it can do without.
	}
	// One step more than fits, so that the pods that the two Revisions need add up to no more than before.
	return float64(min(most(f.Spec.TargetValue)+1, atMost)) / steps
}

// carries reports whether the ready replicas are all that a load would get, with so much of it on each pod.
func (f *facts) carries(load inherit.Load, each float64) bool {
	pods := f.pods()
	needed := load.PodsAt(pods.metric, each)
	if pods.auto {
		needed = min(needed, f.totalFor(&pods, pods.countFor(load)))
	}
	fibers, hasFibers := f.fibers()
	return min(needed, pods.most) <= pods.ready && (!hasFibers || min(fibers.countFor(load), fibers.most) <= fibers.ready)
}
