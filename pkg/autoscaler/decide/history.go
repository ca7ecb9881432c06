package decide

import (
	"cmp"
	"time"
)

// statusLag is how long a change may take to get through Knative's controllers, to a Revision's status or to the ingress.
const statusLag = 10 * time.Second

// history is what the Revision and its pods have shown of themselves so far.
type history struct {
	// podsWork means that its Deployment has once had all its pods ready. Until then Kubernetes applies
	// the progress deadline, and one more pod that cannot start would fail the Revision.
	podsWork bool
	// startedWith is the min-scale that it began with. Knative drops that when a newer Revision is made, but leaves the pods.
	startedWith int32
	// reachable means that a Route wants it. Knative also calls a Revision unreachable while no node
	// takes its pods, whatever the Routes say, so meanwhile its earlier word stands.
	reachable bool
	// strandedAt is when it last had pods and no node for any.
	strandedAt time.Time
	// namedAt is when a Route last named it.
	namedAt time.Time
	// usedAt is when it last had a request.
	usedAt time.Time
	// roomless means that its first pods have lacked room for most of their last try.
	roomless bool
	// roomlessAt is when they last did.
	roomlessAt time.Time
	// hung means that it has not answered since it was last seen to hang.
	hung bool
	// hangingAt is since when it has hung without a break, and timesOut means that this has lasted for a whole timeout.
	hangingAt time.Time
	timesOut  bool
	// sharedMinimum means that another Revision's pods have counted towards its min-scale, and that it has not had all its own since.
	sharedMinimum bool
	// madeRoom means that its pods have crashed while its predecessor waited for their room.
	madeRoom bool
	// stuckAt is since when a rollout to or from it has lacked room, with none on its way.
	stuckAt time.Time
}

func (h history) follow(f *facts) history {
	rev := &f.Revision
	h.podsWork = h.podsWork || rev.Pods.Ready > 0 && !f.Deployment.Progressing
	if !rev.Initialized {
		h.startedWith = max(h.startedWith, rev.MinScale)
	}
	justEvicted := f.Allowance.Yield.Evicted && f.now.Sub(h.strandedAt) < statusLag
	h.reachable = f.Spec.Reachable || h.reachable && (rev.Pods.stranded() || justEvicted)
	if rev.Pods.stranded() {
		h.strandedAt = f.now
	}
	if h.reachable || f.move.plan.Active() || f.Traffic.Routed() || h.namedAt.IsZero() {
		h.namedAt = f.now
	}
	h.usedAt, h.roomless = f.nextUsedAt(), f.nextRoomless()
	if !rev.Initialized && rev.Pods.lackRoom() {
		h.roomlessAt = f.now
	}
	h.hung = f.Hangs || !f.Answers && (h.hung || f.move.plan.WentBack)
	h.hangingAt = since(h.hangingAt, f.Hangs, f.now)
	h.timesOut = h.hung && (h.timesOut || f.move.plan.WentBack || f.Timeout > 0 && f.lasted(h.hangingAt) >= f.Timeout)
	h.sharedMinimum = f.sharesMinimum() || h.sharedMinimum && rev.Replicas < rev.MinScale
	h.madeRoom = h.madeRoom || rev.Pods.Broken() && f.Family.OlderBlocked
	h.stuckAt = since(h.stuckAt, f.Family.Still && (f.Allowance.Awaited || f.Allowance.Wait.Pods > 0 || f.Family.NewerBlocked), f.now)
	return h
}

// since returns from when a condition has held, or zero if it does not.
func since(before time.Time, holds bool, now time.Time) time.Time {
	if !holds {
		return time.Time{}
	}
	return cmp.Or(before, now)
}

// lasted returns how long a condition has held that since follows.
func (f *facts) lasted(since time.Time) time.Duration { return f.now.Sub(cmp.Or(since, f.now)) }
