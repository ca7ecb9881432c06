package decide

import "github.com/headroom/headroom/pkg/autoscaler/ledger"

// neededPods are those that stock would ask for too.
func (f *facts) neededPods(s size) int32 {
	rev := &f.Revision
	needed := max(s.Demand, s.ranked[Needed])
	if f.Family.KeepsOne && rev.Pods.stranded() {
		needed = max(needed, 1) // Its min-scale is suspended, and its pod stays.
	}
	if rev.StaysUp || f.now.Sub(f.LastRequest) < f.Spec.StableWindow+rev.Retention {
		needed = max(needed, min(rev.Replicas, 1))
	}
	if !rev.Initialized {
		needed = max(needed, f.startSize())
	}
	return needed
}

// claimFor ranks the pods of a size for the ledger.
func (f *facts) claimFor(s size) ledger.Claim {
	rev, needed, promised := &f.Revision, f.neededPods(s), s.ranked[Promised]
	// The queue of a move can leave the KPA in a panic that outlasts it, and a refusal would make the Revision unready.
	overshoots := f.claim.Moving && f.stage == Serving && needed > f.Allowance.Admitted
	moving := f.move.plan.Active() || f.cession.surplus || overshoots
	switch retry := f.retryClaim(); {
	case f.stage != Abandoned && retry.Total() > rev.Replicas:
		return retry
	case f.stage.in(Failed | Retrying | Abandoned):
		return ledger.Claim{Needed: rev.Replicas}
	case f.addsFirstPod(f.move.plan):
		return ledger.Claim{Promised: s.Total, Moving: moving}
	case f.stage == Starting && !f.steers(s):
		return ledger.Claim{Needed: max(s.Total, rev.Replicas), Moving: moving}
	case f.stage == Starting:
		needed = s.Total
	case s.Total == 0:
		return ledger.Claim{Needed: min(rev.Replicas, 1), Moving: moving} // Knative decides when the last pod goes.
	case f.Deaf:
		needed = max(needed, rev.Replicas-rev.Pods.Unplaced) // Nothing tells yet which of them are spare.
	case s.auto && f.stage != Ceding:
		// Auto's buffer includes the pods that stock has for its utilisation. They are not given up, nor asked for against a quota.
		needed, promised = max(needed, min(s.stock, rev.Replicas)), max(promised, s.stock)
	}
	needed = min(needed, s.Total)
	firm := max(promised, needed)
	promised = min(max(firm, s.ranked[Standing]), s.Total)
	claim := ledger.Claim{Needed: needed, Promised: promised - needed, Standing: max(promised-firm, 0), Spare: s.Total - promised, Moving: moving}
	if claim.KeepsRoom = rev.Settings.Buffer.KeepsRoom && claim.Firm() < s.Total; claim.Spare > 0 {
		claim.UnusedSince = f.unusedSince(s)
	}
	return claim
}

// heedsRoom reports whether the pods are Headroom's to limit. Knative starts a Revision's first ones whatever the room.
func (f *facts) heedsRoom() bool { return f.stage.in(working) || f.addsFirstPod(f.move.plan) }

// roomLimits is the rule for the ledger's answer.
func (f *facts) roomLimits(s size, allowed int32, cause string) []Limit {
	if !f.heedsRoom() {
		return nil
	}
	allowed = max(allowed, f.minScale())
	switch pods, last := min(allowed, s.Total), f.lastPods(); {
	case pods == 0 && !f.withdraws() && !f.givesUpLast(s, pods) && f.Revision.Replicas > last && (f.Stock.Overruled || BuffersPods(f.Revision.Settings)):
		// On the way to zero Knative keeps all the pods that it finds for its grace period, and most of these are Headroom's.
		return []Limit{{Effect: Pins, Count: last, Kind: boundLastPod, Reason: "the others go first"}}
	case pods < s.Total:
		return []Limit{{Effect: Caps, Count: pods, Kind: boundRoom, Reason: cause}}
	}
	return nil
}

// lastPods is how many go together at the end of the way to zero.
func (f *facts) lastPods() int32 {
	if f.holdsBack() && f.stage != Ceding {
		return max(f.Revision.bound(f.Spec.ActivationScale), 1)
	}
	return 1
}

// withdraws reports whether its pods, for which no node has room, are to go at once if none is wanted.
func (f *facts) withdraws() bool {
	rev := &f.Revision
	return f.heedsRoom() && rev.Initialized && rev.Pods.stranded() && !f.Family.KeepsOne && (BuffersPods(rev.Settings) || f.claim.Standing > 0)
}

// givesUpLast reports whether no pod is to be left, without a wait for Knative's way to zero: for the sake of other pods,
// or since no Route names the Revision and an unready pod keeps Knative from taking that way.
func (f *facts) givesUpLast(wanted size, pods int32) bool {
	rev := &f.Revision
	yields := wanted.Total > 0 && wanted.ranked[Promised] == 0 || f.stage == Ceding && !f.expectsTraffic()
	stuck := wanted.Total == 0 && rev.Activating && Mends(rev.Settings) && !f.named() && !f.Traffic.Wanted()
	return pods == 0 && rev.Replicas > 0 && rev.Initialized && !rev.StaysUp && f.heedsRoom() && (yields || stuck)
}

// release says how the pods are to go that a size is cut by.
func (f *facts) release(wanted size, pods int32, allowance ledger.Allowance) Release {
	r := Release{Last: f.givesUpLast(wanted, pods)}
	if f.heedsRoom() && Mends(f.Revision.Settings) && (allowance.Awaited || allowance.Yield.To != "") {
		r.Quickly = allowance.Unclaimed
	}
	return r
}
