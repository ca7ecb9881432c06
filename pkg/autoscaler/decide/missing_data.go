package decide

import "knative.dev/serving/pkg/apis/autoscaling"

// Missing data keeps the last size of a Revision that has traffic, whatever made that size, and each pod keeps its
// Rank. It keeps nothing for a Revision that no Route names.

// longestDoubt is how long silence is taken for an outage by a Revision that has never had a stat. It may
// also be idleness, so it ends when even Knative's longest stable window would have passed.
const longestDoubt = autoscaling.WindowMax

// trusts reports whether replicas may go on the strength of their load.
func (f *facts) trusts(r *replicas) bool {
	if rev := &f.Revision; r.areFibers && rev.Replicas > 0 && rev.Pods.Ready == 0 {
		return false // Gateways that are unready, as on a node that has lost touch, are not scraped but may well be serving.
	}
	return (r.load.Fresh(f.now) || f.Idle) && !f.doubted() || Off(f.Revision.Settings)
}

// doubted reports whether the Revision has had no stat since it took its traffic over in an outage. With a target-burst-capacity
// of -1 only activators report, and only while they have requests, so Knative gives such a Revision a load of zero.
func (f *facts) doubted() bool { return f.Unheard && f.now.Sub(f.move.outageAt) < longestDoubt }

// named reports whether a Route sends the Revision traffic, is about to, or has a tag for it.
func (f *facts) named() bool { return f.expectsTraffic() || f.Traffic.Routed() }

// lacksData reports whether the Revision may have traffic of which nothing is known.
func (f *facts) lacksData(r *replicas) bool { return !f.trusts(r) && f.named() }

// forgotten reports whether a Revision without data has had no Route for so long that, with data, its demand would have ended.
func (f *facts) forgotten(r *replicas) bool {
	return !f.trusts(r) && !f.named() && f.Revision.Initialized && f.now.Sub(f.history.namedAt) > f.Spec.StableWindow+f.Spec.ScaleDownDelay
}

// demandWithoutData keeps the demand from falling on a load that is unknown or stale, while more requests can come.
func demandWithoutData(f *facts, s size) []Limit {
	switch {
	case f.lacksData(s.replicas):
		return []Limit{{Effect: KeepsDemand, Count: s.before.demand, Reason: "kept while " + s.load.Lack()}}
	case f.forgotten(s.replicas):
		return []Limit{{Effect: SetsDemand, Reason: "no Route names it"}} // The KPA's last answer would stand for good.
	}
	return nil
}

// sizeWithoutData holds the total up where a floor or a buffer has ended, since its replicas may be carrying load by now.
func sizeWithoutData(f *facts, s size) (limits []Limit) {
	if !f.lacksData(s.replicas) || !f.Revision.Initialized {
		return nil
	}
	for rank, count := range s.before.inUse {
		limits = append(limits, Limit{Effect: Keeps, Count: min(count, s.most), Rank: Rank(rank), Kind: boundMissingData, Reason: "kept while " + s.load.Lack()})
	}
	return limits
}

// lastOneWithoutHistory keeps a replica until the windows can show that no request has come in all of their length.
// A new KPA keeps what it finds for as long, but only if that is more than one.
func lastOneWithoutHistory(f *facts, s size) []Limit {
	if !f.Brief || !f.holdsBack() || s.ready == 0 {
		return nil
	}
	return []Limit{{Effect: Keeps, Count: 1, Rank: Spare, Kind: boundMissingData, Reason: "kept until this autoscaler has watched a whole window"}}
}

// inUse returns, by Rank, the size to keep if the stats stop. While they are missing it only rises.
// Replicas that are not ready carry no load, and may never be scraped, so they are left out.
func (f *facts) inUse(s size) (counts [Needed + 1]int32) {
	if f.lacksData(s.replicas) {
		counts = s.before.inUse
	}
	ranked := s.ranked
	if ranked[Spare] = s.Total; !s.areFibers {
		ranked[Needed] = f.neededPods(s)
		if !f.Revision.Initialized {
			ranked[Spare] = max(s.Total, f.startSize()) // Knative has these whatever the answer.
		}
	}
	for rank, count := range ranked {
		counts[rank] = max(counts[rank], min(count, ranked[Spare], s.ready))
	}
	return counts
}
