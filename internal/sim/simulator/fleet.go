package simulator

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/headroom/headroom/internal/base/minheap"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// releaseTime is how long a released pod keeps its room after its last request.
const releaseTime = 5 * time.Second

// phase is how far a pod has come. Kubernetes removes those first that have come least far.
type phase int

const (
	pending phase = iota
	starting
	ready
	// A draining pod takes no more requests, and keeps its room. A drained one keeps it only for those that it has.
	draining
	drained
	gone
)

// pod is a pod or, on a fiber Revision, a home.
type pod struct {
	revision *revision
	class    *class
	phase    phase
	// ordinal counts the Revision's pods.
	ordinal         int
	madeAt, readyAt float64
	released        bool
	queueProxy
}

// class is a Revision's pods of one size. Only homes have several sizes.
type class struct {
	slots         int
	wanted, ready int
	// pods leaves out those that are on their way out.
	pods []*pod
}

// fleet is a Revision's pods.
type fleet struct {
	classes []*class
	made    int
	// count has the number in each phase.
	count [gone + 1]int32
	// starting has those pods by when they get ready, and perhaps some that have since been removed.
	starting minheap.Heap[*pod]
	// ready is in the order in which the activators divide them.
	ready      []*pod
	readySlots int
}

func (f *fleet) asked() int { return int(f.count[pending] + f.count[starting] + f.count[ready]) }

func (p *pod) enter(next phase) {
	v := p.revision
	if p.phase == ready {
		p.class.ready, v.readySlots = p.class.ready-1, v.readySlots-p.class.slots
	} else if next == ready {
		p.class.ready, v.readySlots, v.ready = p.class.ready+1, v.readySlots+p.class.slots, append(v.ready, p)
	}
	v.count[p.phase]--
	v.count[next]++
	p.phase, v.service.busyAt, v.replay.gpus.news = next, v.replay.now, true
}

// want asks for so many more pods or homes of a size.
func (v *revision) want(slots, count int) {
	i := slices.IndexFunc(v.classes, func(c *class) bool { return c.slots == slots })
	if i < 0 {
		i, v.classes = len(v.classes), append(v.classes, &class{slots: slots})
	}
	v.classes[i].wanted += count
}

// resize gives the Revision its replicas, or the homes of its pool. Those that are there before the trace begins are ready at once.
// A home of a size that is no longer wanted serves until all that are wanted are ready.
func (v *revision) resize(atOnce bool) {
	for _, c := range v.classes {
		c.wanted = 0
	}
	switch {
	case v.fibers():
		for _, size := range v.pool.Spec.HomeSizes() {
			v.want(int(size*v.settings.Fibers.RequestsPerFiber), 1)
		}
	case int(v.replicas)-v.asked() > mostPods-v.replay.gpus.asked:
		v.replay.err = errTooManyPods
		return
	default:
		v.want(cmp.Or(v.service.Options.Concurrency, math.MaxInt32), int(v.replicas))
	}
	lacking := !atOnce && slices.ContainsFunc(v.classes, func(c *class) bool { return c.wanted > c.ready })
	for _, c := range v.classes {
		if lacking {
			c.wanted = max(c.wanted, c.ready)
		}
		v.replay.gpus.asked += c.wanted - len(c.pods)
		for len(c.pods) < c.wanted {
			v.create(c, atOnce)
		}
		if len(c.pods) > c.wanted {
			v.shrink(c)
		}
	}
	if atOnce {
		v.takeReady()
	}
}

func (v *revision) create(c *class, atOnce bool) {
	p := &pod{revision: v, class: c, ordinal: v.made, madeAt: v.replay.now}
	p.links = make([]link, len(v.activators))
	v.made, v.count[pending], c.pods = v.made+1, v.count[pending]+1, append(c.pods, p)
	v.service.busyAt, v.replay.gpus.news = v.replay.now, true
	if g := &v.replay.gpus; g.limit > 0 && v.replay.usage.pods >= g.limit {
		g.pending = append(g.pending, p)
	} else if atOnce {
		p.start(0)
	} else {
		p.start(v.service.drawStartup())
	}
}

// drawStartup keeps to tenths of a second above the shortest, so that a large fleet gets ready in few steps.
func (s *service) drawStartup() float64 {
	spread := s.Options.slowestStartup() - s.Options.Startup
	return (s.Options.Startup + time.Duration(s.births.Float64()*float64(spread)).Truncate(100*time.Millisecond)).Seconds()
}

// start gives a pod its room.
func (p *pod) start(startup float64) {
	v, r := p.revision, p.revision.replay
	v.service.wake()
	v.service.hold(1)
	p.enter(starting)
	p.readyAt = r.now + startup
	r.progressAt = max(r.progressAt, p.readyAt)
	v.starting.Push(p.readyAt, p)
	r.timers.Push(p.readyAt, func() {
		if v.takeReady() {
			v.reconcile()
		}
	})
}

// takeReady puts the pods that have started into service, and reports whether there were any.
func (v *revision) takeReady() bool {
	before := len(v.ready)
	for v.starting.Least() <= v.replay.now {
		if p := v.starting.Pop(); p.phase == starting {
			p.enter(ready)
		}
	}
	if len(v.ready) == before {
		return false
	}
	slices.SortFunc(v.ready, func(a, b *pod) int { return a.ordinal - b.ordinal })
	v.lastReady = v.replay.clock()
	v.divide()
	return true
}

// shrink removes a class's surplus. Like Kubernetes, it takes the newest first. Headroom has the idle ones go before those.
func (v *revision) shrink(c *class) {
	var quickly int32
	load := func(*pod) int { return 0 }
	if v.headroom != nil && decide.Mends(v.settings) && !v.fibers() {
		quickly, load = v.headroom.Report().Release.Quickly, func(p *pod) int { return p.running }
	}
	slices.SortFunc(c.pods, func(a, b *pod) int {
		if a.phase == ready && b.phase == ready {
			return cmp.Or(load(b)-load(a), cmp.Compare(a.readyAt, b.readyAt), a.ordinal-b.ordinal)
		}
		return cmp.Or(int(b.phase-a.phase), a.ordinal-b.ordinal)
	})
	for _, p := range c.pods[c.wanted:] {
		p.released = quickly > 0
		p.remove()
	}
	c.pods = slices.Delete(c.pods, c.wanted, len(c.pods))
	if len(v.ready) > int(v.count[ready]) {
		v.ready = slices.DeleteFunc(v.ready, func(p *pod) bool { return p.phase != ready })
		v.divide()
	}
}

func (p *pod) remove() {
	v := p.revision
	if p.phase == pending {
		p.enter(gone)
		return
	}
	v.onDraining += p.running
	drain := decide.DrainTime
	if timeout := v.service.Options.Timeout; timeout > 0 {
		drain = min(drain, timeout) // Knative makes that the grace period.
	}
	if p.released || v.fibers() {
		drain = 0
	}
	p.enter(draining)
	v.replay.timers.Push(v.replay.now+drain.Seconds(), func() {
		p.enter(drained)
		p.exitIfIdle()
	})
}

func (p *pod) exitIfIdle() {
	if p.phase != drained || p.running > 0 {
		return
	}
	r := p.revision.replay
	exit := func() {
		p.enter(gone)
		p.revision.service.hold(-1)
		r.placePending()
	}
	if p.released {
		r.timers.Push(r.now+releaseTime.Seconds(), exit)
	} else {
		exit()
	}
}
