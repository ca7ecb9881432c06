package decision

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
)

const (
	// learningPeriod is the least time between two writes of what auto has learned.
	learningPeriod = 5 * time.Minute
	// wobblePeriod is how long after a count of fibers has gone down and back up its small falls are not written.
	wobblePeriod = 10 * time.Minute
)

// memory is what one reconciliation of a Revision leaves for the next, so that it writes seldom.
type memory struct {
	// told has the last notices, so that one that lasts for hours is still told once.
	told sets.Set[kube.EventKey]
	// paced names the Routes whose rollout timer has been stopped.
	paced []string

	// learning starts when what auto has learned is stored.
	learning cooldown
	// needed starts whenever the Revision needs all the pods of its stored State.Needed.
	needed cooldown
	// neededAtSize is the Revision's size at that time.
	neededAtSize int32
	// wobble starts when a count of fibers rises again after a fall.
	wobble cooldown
	// fibersFell means that the last change of such a count was a fall.
	fibersFell bool
}

// cooldown is a time during which small news is not worth a write. Its zero value is over.
type cooldown struct{ end time.Time }

func (c *cooldown) start(length time.Duration) { c.end = time.Now().Add(length) }
func (c *cooldown) left() time.Duration        { return max(time.Until(c.end), 0) }

// untilLearningIsDue returns how long the writing of a State may be put off. Only news of a move, the Profile or
// the needed pods cannot wait, nor the size of a burst while a Revision on another replica is to inherit it.
func (m *memory) untilLearningIsDue(stored, latest decide.State, watched bool) time.Duration {
	if !samePlan(stored.Plan, latest.Plan) || stored.Needed != latest.Needed || !sameFacts(stored, latest) ||
		watched && !sameBursts(stored.Learned, latest.Learned) ||
		(stored.Learned == auto.Summary{}) != (latest.Learned == auto.Summary{}) || sameLearning(stored.Learned, latest.Learned) {
		return 0
	}
	return m.learning.left()
}

// withSteadyNeed returns the State to store, and when to look again, or 0. The needed pods can swing on every tick while
// the size stays the same. So as long as it does, a fall of them is stored only once it has lasted for the learningPeriod.
func (m *memory) withSteadyNeed(stored decide.State, report *decide.Report) (decide.State, time.Duration) {
	latest := report.State
	if wait := m.needed.left(); wait > 0 && latest.Needed < stored.Needed && m.neededAtSize == report.Pods.Total {
		latest.Needed = stored.Needed
		return latest, wait
	}
	if latest.Needed > 0 {
		m.needed.start(learningPeriod)
		m.neededAtSize = report.Pods.Total
	} else {
		m.needed, m.neededAtSize = cooldown{}, 0
	}
	return latest, 0
}

// steadyFibers leaves small falls out of a FiberPool's spec while its counts go to and fro. They change no home, and would cost a write each.
func (m *memory) steadyFibers(spec *v1alpha1.FiberPoolSpec, stored v1alpha1.FiberPoolSpec) {
	near := func(a, b int32) bool { return min(a, b) > 0 && max(a, b)-min(a, b) <= max(2, max(a, b)/5) }
	rose, fell := false, false
	for count, before := range map[*int32]int32{&spec.Fibers: stored.Fibers, &spec.SpareFibers: stored.SpareFibers} {
		if *count < before && near(*count, before) && m.wobble.left() > 0 && spec.Homes == stored.Homes && spec.MaxFibers == stored.MaxFibers {
			*count = before
		}
		rose, fell = rose || *count > before && near(*count, before), fell || *count < before
	}
	if rose && m.fibersFell {
		m.wobble.start(wobblePeriod)
	}
	if rose || fell {
		m.fibersFell = fell
	}
}
