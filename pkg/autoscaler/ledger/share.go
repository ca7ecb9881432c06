package ledger

import (
	"cmp"
	"slices"
	"sort"
)

// rank is the order in which pods get a quota's room. Pods that are not Knative's come after the promised ones.
type rank int

const (
	needed rank = iota
	promised
	standing
	// rollout is room that stays empty for the first pods of a busy Service's next Revision. Knative
	// makes those before it asks any autoscaler, and a refusal makes the Revision unready until a spare pod has gone.
	rollout
	spare
	ranks
)

// want returns the room that it wants at each rank, if so many pods are taken off the top of its Claim.
func (b *Book) want(e *entry, less int32) [ranks]int32 {
	c := e.claim
	if e.spareLimit != "" {
		less = max(less, c.Total()-c.Firm()-e.spareShare)
	}
	if c = c.less(less); c.KeepsRoom && !b.overdrawn(e) {
		c = c.Keeping(e.Existing - e.Unplaced)
	}
	wants := [ranks]int32{needed: c.Needed, promised: c.Promised - c.Standing, standing: c.Standing, spare: c.Spare}
	if c.Needed > 0 {
		wants[rollout] = e.Rollout
	}
	return wants
}

// overdrawn reports whether the pods that exist exceed a quota that charges for a Revision's, as when it came after them.
func (b *Book) overdrawn(e *entry) bool {
	for i, cost := range e.Cost {
		if l := &b.lines[i]; cost > 0 && l.others.value+l.existing > l.Hard+tolerance*cost {
			return true
		}
	}
	return false
}

// share divides the room that there will be once terminating pods are gone.
func (b *Book) share() {
	for _, e := range b.entries {
		e.wants, e.unyielded = b.want(e, 0), Ceilings{}
	}
	b.shareByRank()
	// Pods that give way on the nodes leave their share to the others. With several replicas it stays
	// empty, since each hears at another moment that they are back, and two might then count on it.
	if !b.shared && slices.ContainsFunc(b.entries, func(e *entry) bool { return e.yielded > 0 }) {
		for _, e := range b.entries {
			if e.yielded > 0 {
				e.wants, e.unyielded = b.want(e, e.yielded), Ceilings{e.sharesUpTo(standing), e.sharesUpTo(spare)}
			}
		}
		b.shareByRank()
	}
	for _, e := range b.entries {
		for i, cost := range e.Cost {
			if l := &b.lines[i]; cost > 0 {
				l.short = l.short || l.left[promised] < -tolerance*cost || e.shares[promised]+e.shares[standing] < e.wants[promised]+e.wants[standing] && !fits(cost, l.left[standing])
			}
		}
	}
}

func (b *Book) shareByRank() {
	left := make([]float64, len(b.lines))
	for i, l := range b.lines {
		left[i] = l.Hard - l.others.value
	}
	for _, e := range b.entries {
		e.shares = [ranks]int32{}
		give(e, needed, e.wants[needed], left)
	}
	for r := promised; r < ranks; r++ {
		shareRank(b.entries, r, left)
		for i := range b.lines {
			l := &b.lines[i]
			if l.left[r] = left[i]; r == promised {
				// Nothing gives way for a pod that would not fit even then.
				if l.reserved = max(l.othersWant-l.others.value, 0); l.reserved > 0 && !fits(l.reserved, left[i]) {
					l.reserved = 0
				}
				left[i] -= l.reserved
			}
		}
	}
}

// shareRank leaves warm pods for last, and of those the longest unused.
func shareRank(entries []*entry, r rank, left []float64) {
	var rising, warm []*entry
	for _, e := range entries {
		if r == spare && e.claim.Warm() {
			warm = append(warm, e)
		} else {
			rising = append(rising, e)
		}
	}
	shareFairly(rising, r, left)
	slices.SortStableFunc(warm, func(a, b *entry) int { return cmp.Compare(b.claim.UnusedSince, a.claim.UnusedSince) })
	for _, e := range warm {
		if e.hasRoom(left) {
			give(e, r, e.wants[r], left)
		}
	}
}

// shareFairly is max-min fairness: all shares rise together, and each stops when it is met or its next pod does not fit.
func shareFairly(rising []*entry, r rank, left []float64) {
	used := make([]float64, len(left))
	for {
		rising = slices.DeleteFunc(rising, func(e *entry) bool { return e.shares[r] == e.wants[r] || !e.hasRoom(left) })
		if len(rising) == 0 {
			return
		}
		var most int32
		for _, e := range rising {
			most = max(most, e.wants[r]-e.shares[r])
		}
		step := func(e *entry, pods int) int32 { return min(int32(pods), e.wants[r]-e.shares[r]) }
		// This is the largest step that all can take at once.
		together := sort.Search(int(most), func(fewer int) bool {
			clear(used)
			for _, e := range rising {
				for i, cost := range e.Cost {
					if used[i] += cost * float64(step(e, fewer+1)); cost > 0 && used[i] > left[i]+tolerance*cost {
						return true
					}
				}
			}
			return false
		})
		for _, e := range rising {
			give(e, r, step(e, together), left)
		}
		// There is no room for one more each. Those that have the pod already keep it, so that none is swapped for another.
		for _, e := range rising {
			e.hasNext = e.committed() > e.sharesUpTo(r)
		}
		for _, first := range []bool{true, false} {
			for _, e := range rising {
				if e.hasNext == first && e.hasRoom(left) {
					give(e, r, step(e, 1), left)
				}
			}
		}
	}
}

func give(e *entry, r rank, pods int32, left []float64) {
	e.shares[r] += pods
	for i, cost := range e.Cost {
		left[i] -= cost * float64(pods)
	}
}

func (e *entry) hasRoom(left []float64) bool {
	for i, cost := range e.Cost {
		if cost > 0 && !fits(cost, left[i]) {
			return false
		}
	}
	return true
}

func fits(cost, free float64) bool { return free/cost+tolerance >= 1 }
