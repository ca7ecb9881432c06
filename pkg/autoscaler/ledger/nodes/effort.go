package nodes

import (
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

const (
	// placementTime is how long the scheduler may take to use room that is free. Its own backoff is up to 10 s.
	placementTime = 15 * time.Second
	// inquiryTime is how long a pod waits for other replicas' Claims and for surveys to reach the informers and the Book.
	inquiryTime = 5 * time.Second
	// mostMisses is how often spare pods may go and leave no room before a backoff.
	mostMisses = 3
)

// effort is what has been done for one Revision's waiting pods.
type effort struct {
	// Backoff keeps spare pods from giving way after room was made in vain.
	ledger.Backoff
	// since is when they began to wait, and zero while none does.
	since time.Time
	// unused is how long there has been room that none of them took.
	unused ledger.Streak
	// placed counts the Revision's pods that had a node at the last Census.
	placed int32
	// giving counts the spare pods that were to go at the last Census.
	giving int32
	// gave adds up all that have gone.
	gave int32
	// misses counts the times that pods gave way and left no room. Kubernetes removes
	// an unready pod first, even if another on another node was chosen.
	misses int
}

// try is the making of room for one pod that this may not help. A namespace gets
// one at a time, with a backoff, so that many such Revisions cost their neighbours no more than one.
type try struct {
	ledger.Backoff
	// revision is the one whose try it is.
	revision string
	began    time.Time
}

// allows reports whether a Revision may try, with room that is free or at the cost of a spare pod.
func (t try) allows(revision string, takesPod bool, now time.Time) bool {
	// The choice of a pod stands only until its owner has had time to act on it.
	return !now.Before(t.RetryAt) || t.revision == revision && (!takesPod || now.Sub(t.began) < placementTime)
}
