package scenario

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// routed follows each rise of each Revision's share on stock, which moves traffic as soon as Knative can.
func (c comparison) routed() error {
	for i, stock := range c.stock.Revisions {
		ours, template := c.headroom.Revisions[i], c.templates[i]
		if template.Flaw == HomesNeverStart {
			continue // Stock has no homes.
		}
		// behind is how much later than on stock the step before came, in a gradual rollout.
		var behind time.Duration
		for j, step := range stock.Moments {
			if j == 0 || step.Percent <= stock.Moments[j-1].Percent || step.At < 0 {
				continue
			}
			due := c.dueAfter(step.At)
			if max(c.service.RolloutDuration, c.Cluster.RolloutDuration) > 0 && stock.Moments[j-1].Percent > 0 {
				// A step may wait for the predecessor's pod to go and its own to start.
				due = max(due, step.At+behind+max(drain, c.work)+c.hold(i+1, step.At))
			}
			arrived := func(s State) bool { return s.Percent >= step.Percent }
			came := step.At
			if !arrived(ours.At(came)) {
				came = ours.First(came, arrived)
			}
			behind = min(came, due) - step.At
			// A step that stock has moved on from by then is not missed.
			if came > due && due < c.Headroom.End && !stock.ever(step.At, due+tick, func(s State) bool { return !arrived(s) }) && !c.mayBeLate(i+1, span{step.At, due}) {
				return fmt.Errorf("v%d gets %d%% %s (stock: %s)%s", i+1, step.Percent, when(came), when(step.At), ours.At(due).excuse())
			}
		}
		// Knative notices that all of a Revision's pods crash only when something makes it look.
		last := stock.At(Never)
		works := template.Flaw == "" || last.ReadyPods > 0 || last.Asked == 0
		if works && last.Ready == corev1.ConditionTrue && ours.At(Never).Ready == corev1.ConditionFalse && !c.rightlyStopped(i+1) && !c.roomIsKept(span{0, c.Headroom.End}) {
			return fmt.Errorf("v%d fails (stock: Ready)", i+1)
		}
	}
	return nil
}

// hold is the longest that a Revision may be kept unready without a new pod: two start-ups and inherit-scale-timeout.
func (c comparison) hold(n int, at time.Duration) time.Duration {
	f := c.at(n, at)
	return 2*f.LongestStartup() + f.ours.Inherit.Timeout
}

// dueAfter returns when a change of the split is due. Knative changes none while it waits for a Revision, and otherwise does so at once.
func (c comparison) dueAfter(onStock time.Duration) time.Duration {
	due := onStock + 10*time.Second
	for i, revision := range c.stock.Revisions {
		if ready := revision.First(0, func(s State) bool { return s.Ready == corev1.ConditionTrue }); ready <= onStock+tick {
			due = max(due, max(ready+c.firstPlaceDelay(i+1), c.lastArrival(i+1))+c.hold(i+1, ready))
		}
	}
	return due
}

// lastArrival returns when a Revision that had no traffic yet last had more ready pods than ever before, or -Never.
func (c comparison) lastArrival(n int) time.Duration {
	revision, last, most := c.headroom.Revisions[n-1], -Never, int32(0)
	for _, m := range revision.Moments {
		if m.Percent > 0 {
			break
		}
		if m.ReadyPods > most {
			last, most = m.At, m.ReadyPods
		}
	}
	return last
}

// rightlyStopped reports whether a move to a Revision ends up stopped, with its Warning, where on stock it is broken, fails requests or is never routed.
func (c comparison) rightlyStopped(n int) bool {
	began := c.stock.Revisions[n-1].RoutedAt()
	return c.headroom.Revisions[n-1].At(Never).Stopped() && (c.templates[n-1].Flaw != "" || began == Never || slices.ContainsFunc(c.stock.Failures, func(at time.Duration) bool { return at >= began }))
}

// Stopped reports whether explain says that the traffic waits for something which may never come.
func (e Explanation) Stopped() bool { return strings.Contains(e.Warnings, "RolloutStopped") }

// firstPlaceDelay is the placeDelay, if a Revision's first pods had to wait for a place.
func (c comparison) firstPlaceDelay(n int) time.Duration {
	first := c.templates[n-1].firstPods()
	if _, waited := c.headroom.Revisions[n-1].lasting(tick, Never, func(s State) bool { return s.Ready != corev1.ConditionTrue && s.Asked > 0 && s.Placed < first }); waited {
		return c.placeDelay()
	}
	return 0
}

// mayBeLate reports whether a Warning tells of a Revision that is broken, or that has failed requests on stock.
func (c comparison) mayBeLate(n int, while span) bool {
	failsRequests := false
	for _, r := range c.stock.Requests {
		failsRequests = failsRequests || r.Failed && while.has(r.At)
	}
	warned := c.headroom.Revisions[n-1].At(while.until).Warnings != ""
	return warned && (c.templates[n-1].Flaw != "" || failsRequests) || c.rightlyStopped(n) || c.roomIsKept(while)
}

func when(t time.Duration) string {
	if t == Never {
		return "never"
	}
	return "at " + seconds(t)
}

func (e Explanation) excuse() string {
	if e.WaitingFor == "" {
		return ""
	}
	return ", waits for " + e.WaitingFor
}
