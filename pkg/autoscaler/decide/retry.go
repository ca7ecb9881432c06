package decide

import (
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

const (
	// The wait before a retry is at least a drain, so that the pods of the last try have gone.
	firstRetry, longestRetry = DrainTime, time.Hour
	// retryGrace is beyond the progress deadline. Knative ends a try whose pods crash by itself, after 30 s.
	retryGrace = 40 * time.Second
)

// retryDue returns when a Revision that Knative has given up on is to start again. It is zero unless a Route
// wants that, and it has a minimum or has only lacked room.
// A wait that grows with the Revision's age needs no count of the tries, and so outlasts a restart.
func (f *facts) retryDue() time.Time {
	rev := &f.Revision
	switch {
	case !rev.Failed || !f.Family.Awaited || f.Family.Wanted == 0 && !f.history.roomless || !Mends(rev.Settings):
		return time.Time{}
	case f.history.roomless && f.startSize() == 1:
		return rev.FailedAt.Add(firstRetry)
	}
	return rev.FailedAt.Add(min(max(rev.FailedAt.Sub(f.Deployment.Created)/2, firstRetry), longestRetry))
}

// nextRoomless goes by the try that is on. A pod that got its room early has failed for another reason.
func (f *facts) nextRoomless() bool {
	rev, deployment := &f.Revision, &f.Deployment
	switch {
	case rev.Initialized || rev.Pods.Crashed > 0 || !Mends(rev.Settings):
		return false
	case rev.Failed:
		return f.history.roomless
	case f.now.Sub(deployment.tryBegan()) > deployment.ProgressDeadline/2:
		return f.history.roomless || rev.Pods.lackRoom()
	}
	return f.history.roomless && (rev.Pods.Ready+rev.Pods.Starting == 0 || rev.Pods.lackRoom())
}

// waitsForRoom reports whether a retry of one pod goes on past its deadline. While that pod has no room it holds nothing, and once it has, it gets a whole deadline.
func (f *facts) waitsForRoom() bool {
	deployment := &f.Deployment
	return f.history.roomless && f.Family.Awaited && f.startSize() == 1 && !deployment.Retried.IsZero() && f.now.Sub(f.history.roomlessAt) < deployment.ProgressDeadline
}

func podThatWaitsForRoom(f *facts, _ size) []Limit {
	if !f.waitsForRoom() {
		return nil
	}
	return []Limit{{Effect: Pins, Count: 1, Kind: boundStarting, Reason: "trying again"}}
}

// retryClaim is empty until a retry is due. Knative asks for all the pods on any answer, so there must be room for all first.
func (f *facts) retryClaim() ledger.Claim {
	if due := f.retryDue(); due.IsZero() || f.now.Before(due) {
		return ledger.Claim{}
	}
	// One ranks with the floors, or its predecessor's would hold the room for good.
	return ledger.Claim{Promised: 1, Standing: 1, Spare: max(f.Family.Wanted, f.startSize()) - 1}
}

func (f *facts) mayRetry() bool {
	claim := f.retryClaim()
	return claim.Total() > 0 && (f.Revision.Replicas > 0 || claim == f.claim && f.Allowance.Pods(claim) >= claim.Total())
}

func retriedPods(f *facts, _ size) []Limit {
	return []Limit{{Effect: Pins, Count: f.Revision.bound(f.retryClaim().Total()), Kind: boundStarting, Reason: "trying again"}}
}

// retryIsOver reports whether to give a try up that Knative would not: a Deployment that has been at zero has no progress deadline any more.
func (f *facts) retryIsOver() bool {
	rev, deployment := &f.Revision, &f.Deployment
	late := !deployment.Retried.IsZero() && f.now.Sub(deployment.Retried) > deployment.ProgressDeadline+retryGrace && !f.waitsForRoom()
	// With an answer from the KPA, Knative would start the pods again at once, as it does on stock.
	return f.stage.in(Starting|Failed) && (late || rev.Failed) && rev.Replicas > 0 && !rev.Initialized && !f.Stock.Answered && Mends(rev.Settings)
}

func (f *facts) retryNotices() []Notice {
	tell := func(subject, when string) []Notice {
		return []Notice{{Warning: true, Reason: "Retrying", Subject: subject, Message: "Its first pods did not get ready, and are tried again " + when}}
	}
	switch due := f.retryDue(); {
	case f.stage != Failed || due.IsZero():
	case f.now.Before(due):
		return tell(due.String(), "at "+due.UTC().Format("15:04:05 MST"))
	case f.claim == f.retryClaim():
		return tell("room", "once there is room: "+f.Allowance.Cause)
	}
	return nil
}
