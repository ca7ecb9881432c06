package ledger

import "slices"

// limitSpare shares the spare-limit out as a quota is, among the pods that give way: standing ones first, and warm ones last.
func (b *Book) limitSpare(limit []Line) {
	left := make([]float64, len(limit))
	for i, l := range limit {
		left[i] = l.Hard
	}
	var charged, parts []*entry
	for _, e := range b.entries {
		if e.spareLimit = ""; slices.ContainsFunc(e.SpareCost, func(cost float64) bool { return cost > 0 }) {
			c := e.claim
			part := &entry{claim: c, allowed: e.committed() - c.Firm(), Account: Account{Cost: e.SpareCost}, wants: [ranks]int32{promised: c.Standing, spare: c.Spare}}
			charged, parts = append(charged, e), append(parts, part)
		}
	}
	shareRank(parts, promised, left)
	shareRank(parts, spare, left)
	for i, e := range charged {
		e.spareShare, e.spareShareOf = parts[i].sharesUpTo(spare), e.claim
		for j, cost := range e.SpareCost {
			if cost > 0 && (e.spareLimit == "" || !fits(cost, left[j])) {
				e.spareLimit = limit[j].Name
			}
		}
	}
}
