// Package decide sizes one Revision. It has no lock, client, clock or logger: all that it
// knows is in a Snapshot and its Memory. docs/architecture.md has a glossary of its words.
package decide

import (
	"time"

	"github.com/headroom/headroom/pkg/policy/auto"
	"github.com/headroom/headroom/pkg/policy/room"
)

// Decide returns a Revision's size with its reasons, and the Memory for the next call. It changes neither argument.
func Decide(s Snapshot, m Memory, now time.Time) (Decision, Memory) {
	d := &pass{Snapshot: s, Memory: m, now: now}

	d.learn()      // What scale-buffer: auto makes of the last seconds.
	d.followMove() // Whether traffic is coming, and whether the Revision may turn Ready.

	pods := d.pods()
	sum := pods.demand() // The KPA's answer.
	if d.starting() {
		d.startAsStock(&sum) // Nothing is added before the pods are known to work.
	} else {
		d.applyAuto(&sum, pods)
		d.giveWay(&sum)                     // A Revision whose traffic is leaving frees its room.
		d.build(&sum, pods, d.floors(pods)) // The largest floor, the buffer on top, and the bound.
		d.fitPods(&sum)
		d.Steering = sum.Total != d.Revision.bound(d.Stock.Pods)
		d.WarmFor = d.warmth()
	}
	sum.raise(d.Revision.MinScale, boundMinScale)
	d.Pods = sum
	d.sizeFibers() // The same steps, for a Revision with a fiber template.

	d.explain()
	d.Source = d.source()
	d.State = State{Plan: d.move.plan, Learned: d.Source.Learned}
	return d.Decision, d.Memory
}

// pass is one call of Decide: its input, and its two results so far.
type pass struct {
	Snapshot
	Memory
	Decision
	now time.Time
	// leaving means that the Revision is giving up pods to a successor.
	leaving bool
	// need is set while scale-buffer is auto.
	need        auto.Need
	cachedLimit *room.Limit
}

func (d *pass) limit() room.Limit {
	if d.cachedLimit == nil {
		d.cachedLimit = new(room.Limit)
		*d.cachedLimit, d.room = d.room.Limit(d.Room, d.now)
	}
	return *d.cachedLimit
}
