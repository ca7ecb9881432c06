package scenario

import (
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/headroom/headroom/pkg/apis/settings"
)

// benefit checks that the settings buy what they say.
func (c comparison) benefit() []Finding {
	found := []Finding{c.burstsWithinTheBuffer(), c.idlePodsGoFirst(), c.successorsAreSized(), c.failure(Benefit, Floors, c.endsWithItsFloors())}
	var ours, unmoved []Result
	if until, rolls := c.healthyRollouts(); rolls && c.Unmoved != nil {
		ours, unmoved = before(until, c.headroom.Requests), before(until, c.Unmoved.Services[c.service.Name].Requests)
	}
	return append(found, c.harm(Benefit, ours, unmoved, "without the rollout")...)
}

func before(until time.Duration, requests []Result) []Result {
	return slices.DeleteFunc(slices.Clone(requests), func(r Result) bool { return r.At+r.Waited >= until })
}

// healthyUntil returns when a Service first lacks room, healthy pods or metrics, or its settings or its Route are changed.
func (c comparison) healthyUntil() time.Duration {
	if c.service.Flaw != "" || c.service.UnreadyWhileBusy || c.service.From > 0 || c.service.Hostile {
		return 0
	}
	until := c.Length
	for _, event := range c.Story {
		switch action := event.Action.(type) {
		case SetLoad, AddNode, Job:
		case Deploy:
			if action.Target() == c.service.Name && action.With.String() != "" {
				until = min(until, event.At)
			}
		case Annotate:
			until = min(until, event.At)
		default:
			if target := action.Target(); target == "" || target == c.service.Name {
				// The requests that run then may be cut off.
				until = min(until, event.At-c.work)
			}
		}
	}
	for _, revision := range c.headroom.Revisions {
		if m, short := revision.lasting(tick, Never, func(s State) bool { return s.Placed < s.Asked || s.Bound == "room" }); short {
			until = min(until, m.At)
		}
	}
	return until
}

// healthyRollouts reports whether a Service has a sized rollout before the time that it returns.
func (c comparison) healthyRollouts() (until time.Duration, rolls bool) {
	until = c.healthyUntil()
	return until, c.at(1, 0).ours.Inherit.Enabled && slices.ContainsFunc(c.until(until), c.deploys)
}

func (c comparison) deploys(event Event) bool {
	_, is := event.Action.(Deploy)
	return is && event.Target() == c.service.Name
}

// successorsAreSized counts the pods that a Revision has not asked for when a healthy rollout gives it all of an even load.
// Waiting alone would not show them: most loads fit on 70% of their pods, until something else happens.
func (c comparison) successorsAreSized() Finding {
	until, rolls := c.healthyRollouts()
	var short int32
	for i, revision := range c.headroom.Revisions {
		at := revision.First(0, func(s State) bool { return s.Percent == 100 })
		if i == 0 || !rolls || at >= until || c.service.HasFibers() {
			continue
		}
		f, loads := c.at(i+1, at), c.loads(c.service, -Never, at)
		if load := loads[0]; len(loads) == 1 && !load.Random && load.PerSecond*f.Window().Seconds() >= 5 {
			// A measured load may be a tenth below the true one.
			short += max(f.bounded(int32(math.Ceil(0.9*f.need(load))))-revision.At(at).Asked, 0)
		}
	}
	return c.measured(Benefit, Sized, float64(short), "new Revisions take the traffic with %d pods fewer than it needs", short)
}

// WithoutRollouts returns the Scenario for Unmoved. That run is needed only if requests suffer in a healthy rollout.
func (t Trial) WithoutRollouts() (s Scenario, needed bool) {
	s = t.Scenario
	if t.Void() != "" || t.Headroom.ControllerPanic != "" {
		return s, false
	}
	for _, service := range t.Services {
		c := t.compare(service)
		if until, rolls := c.healthyRollouts(); rolls {
			s.Story = slices.DeleteFunc(slices.Clone(s.Story), c.deploys)
			needed = needed || c.lossOf(before(until, c.headroom.Requests)) != loss{}
		}
	}
	return s, needed
}

// burstsWithinTheBuffer adds up the waiting of requests that a count buffer had a place for, on top of the least demand so far.
func (c comparison) burstsWithinTheBuffer() Finding {
	f, until := c.at(1, 0), c.healthyUntil()
	if i := slices.IndexFunc(c.Story, c.deploys); i >= 0 {
		until = min(until, c.Story[i].At)
	}
	// Without the activator, the ingress picks pods blindly. Engines, fibers and activators that divide the pods have queues of their own.
	buffer, slots := f.ours.Buffer, int32(f.ContainerConcurrency())
	if buffer.Size.Percent || buffer.Size.Value == 0 || f.Settings["target-burst-capacity"] == "0" || f.Cache > 0 || f.HasFibers() ||
		f.ours.Queue == settings.Divided && c.Cluster.Activators > 1 {
		until = -Never
	}
	var within []Result
	for _, r := range before(until, c.headroom.Requests) {
		demand, idle := math.Inf(1), false
		for _, load := range c.loads(c.service, -Never, r.At) {
			if demand, idle = min(demand, f.need(load)), idle || load.PerSecond == 0 || load.PerSecond*f.Window().Seconds() < 5; load.Random || idle {
				demand = 0
			}
		}
		if int32(r.InFlight) <= slots*f.bounded(int32(demand)+int32(buffer.Size.Value)) && (!idle || !buffer.ReleaseWhenIdle) {
			within = append(within, r)
		}
	}
	lost := c.lossOf(within).seconds
	return c.measured(Benefit, Bursts, lost, "requests wait %.0f s in all, although the buffer of %g has a place for them", lost, buffer.Size.Value)
}

// idlePodsGoFirst leaves out scale-downs without metrics, and those that free a certain node for a neighbour.
func (c comparison) idlePodsGoFirst() Finding {
	removals := slices.DeleteFunc(slices.Clone(c.headroom.BusyRemovals), func(at time.Duration) bool {
		around := span{at - reaction, at + reaction}
		return c.hasOutage(around) ||
			slices.ContainsFunc(c.headroom.Revisions, func(t *Timeline) bool {
				return t.ever(around.from, around.until, func(s State) bool { return s.Room != "" })
			}) ||
			slices.ContainsFunc(c.ever, func(f inForce) bool { return !f.on() || f.ours.Mode.String() != "active" })
	})
	return c.measured(Benefit, BusyPods, float64(len(removals)), "%d scale-downs take a busy pod and leave an idle one", len(removals))
}

// endsWithItsFloors looks at a Service that has room, and whose traffic ends on one healthy Revision.
func (c comparison) endsWithItsFloors() error {
	if c.HasQuota(c.service.Namespace()) || c.at(1, Never).ours.SpareLimit != nil || c.service.GPUs > 0 || c.service.HasFibers() {
		return nil
	}
	for i, revision := range c.headroom.Revisions {
		f, last, end := c.at(i+1, Never), revision.At(Never), c.Headroom.End
		if last.Percent < 100 || last.Ready != corev1.ConditionTrue || last.Leaderless || last.Placed < last.Asked || f.Flaw != "" || c.stock.Revisions[i].ever(end-Calm, Never, func(s State) bool { return s.Placed < s.Asked }) {
			continue
		}
		least := f.ours.Floors.ServiceMin
		for _, w := range c.windows(f, end, end-tick) {
			least = max(least, w.MinScale)
		}
		if buffer := f.ours.Buffer; !buffer.Size.Percent && !buffer.ReleaseWhenIdle {
			least += int32(buffer.Size.Value)
		}
		if least = f.bounded(least); last.Asked < least {
			return fmt.Errorf("v%d ends with %d pods, where its floors and its buffer ask for %d", i+1, last.Asked, least)
		}
	}
	return nil
}
