package nodes

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// Knative calls a Revision failed while it has no ready pod and one that cannot be scheduled. So an idle
// buffer or floor that has no pod left does not ask for one until there is room, but for a rare probe.

const (
	// freeTime is how long the scheduler gets to give room that has come free to pods that are pending.
	freeTime = 3 * time.Second
	// firstProbe is how long room that no Census shows, such as a new node's, may go unnoticed at first.
	firstProbe = 5 * time.Minute
)

// eviction is the memory of such a buffer.
type eviction struct {
	// Backoff is the time until its next probe.
	ledger.Backoff
	// last is the buffer as it was last seen with a pod. Its Lacks is what it has no room for.
	last Occupant
	// free is how long there has been room for one pod.
	free ledger.Streak
	// asks means that it has been allowed one pod again.
	asks bool
}

// noteEvictions returns the buffers that have lost their last pod or are about to, until they have a ready one again.
func (r *round) noteEvictions(occupants []occupant, claimOf func(types.NamespacedName) ledger.Claim) []types.NamespacedName {
	for i := range occupants {
		o := &occupants[i]
		e, lacks := r.evictions[o.Key], o.Lacks
		if o.Yield.Resource != "" && o.Yield.Ceiling == 0 {
			lacks = []string{o.Yield.Resource}
		} else if o.Ready > 0 {
			delete(r.evictions, o.Key)
			continue
		} else if !o.Stranded() || o.served {
			continue
		}
		if e == nil || e.asks {
			e = cmp.Or(e, &eviction{Backoff: ledger.Backoff{First: firstProbe}})
			e.Fail(r.now)
		}
		e.last, e.last.Lacks, e.asks, e.free = *o.Occupant, lacks, false, ledger.Streak{}
		r.evictions[o.Key] = e
	}
	maps.DeleteFunc(r.evictions, func(key types.NamespacedName, _ *eviction) bool { return !allGiveWay(claimOf(key)) })
	return slices.SortedFunc(maps.Keys(r.evictions), CompareKeys)
}

// readmit returns the Yield of such a buffer: no pod, or one once there is room for it or a probe is due.
func (r *round) readmit(e *eviction, lacked map[string]bool) ledger.Yield {
	o := &occupant{Occupant: &e.last}
	o.lacking = o.requestsOf(o.Lacks)
	kind, free := "evicted "+o.Kind, false
	if !r.hopeless[kind] && r.searches < 2*mostSearches {
		r.searches++
		i := slices.IndexFunc(r.sites, func(s *site) bool { return s.freeNow(s.need(o)) && s.fit(o) != Never })
		if free, r.hopeless[kind] = i >= 0, i < 0; free {
			r.sites[i].taken.Add(o.Requests, 1)
		}
	}
	probes := !r.now.Before(e.RetryAt) && !lacked[o.Lacks[0]]
	if e.asks = e.asks || e.free.Lasts(free, freeTime, r.now) || probes; !e.asks {
		return ledger.Yield{Resource: o.Lacks[0], Evicted: true}
	}
	return ledger.Yield{Resource: o.Lacks[0], Ceiling: 1}
}
