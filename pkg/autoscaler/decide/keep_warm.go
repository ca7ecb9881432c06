package decide

import (
	"cmp"
	"fmt"
	"time"
)

// warmPod keeps the last pod as spare after the last request. It never asks for one that has gone.
func warmPod(f *facts, s size) []Limit {
	rev := &f.Revision
	until := f.history.usedAt.Add(rev.Settings.Buffer.KeepWarm)
	if !s.buffered || !f.holdsBack() || !f.now.Before(until) || rev.Replicas == 0 || rev.Pods.Ready+rev.Pods.Starting == 0 {
		return nil
	}
	return []Limit{{Effect: Keeps, Count: 1, Rank: Spare, Kind: boundWarm, Until: until, Reason: fmt.Sprint("keep-warm, until ", until.UTC().Format("Jan 2 15:04 MST"))}}
}

// nextUsedAt takes a Revision that is new, or of which nothing is stored, to have just had a request.
func (f *facts) nextUsedAt() time.Time {
	usedAt := cmp.Or(f.history.usedAt, f.now)
	if !f.Revision.Initialized {
		return f.now
	} else if f.LastRequest.After(usedAt) {
		return f.LastRequest
	}
	return usedAt
}

// unusedSince is the Unix time of the last request if the size is that of a warm pod, and otherwise 0.
func (f *facts) unusedSince(s size) int64 {
	if s.Bound != boundWarm {
		return 0
	}
	return f.history.usedAt.Unix()
}
