package ledger

import (
	"cmp"
	"slices"
	"time"
)

// Census is a namespace's quotas and Revisions, as the informers show them.
type Census struct {
	Lines []Line
	// SpareLimit has a Line for each resource of spare-limit. Their use is not read.
	SpareLimit []Line
	// Accounts are by the name of the Revision.
	Accounts map[string]*Account
}

// Line is one resource of one quota.
type Line struct {
	Name       string
	Hard, Used float64
	// Refused is the room that the quota has last refused to pods that are not Knative's, at RefusedAt.
	Refused   float64
	RefusedAt time.Time
}

// Admits reports whether it has room for a pod that costs so much.
func (l Line) Admits(cost float64) bool { return cost == 0 || fits(cost, l.Hard-l.Used) }

// Account is one Revision in a Census.
type Account struct {
	Pods
	// Cost is what one of its pods is charged on each of the Lines, and SpareCost on each of the SpareLimit's.
	Cost, SpareCost []float64
	// Rollout is the first pods of its Service's next Revision that Knative has yet to ask for. Only one Revision of a Service has some.
	Rollout int32
	// Remote means that another autoscaler replica scales it.
	Remote bool
	// Published is the Claim that is stored for the other replicas, if there is one.
	Published *Claim
}

// recount takes a Census, and shares the room out anew.
func (b *Book) recount(now time.Time) {
	census := b.Count(now)
	b.updateEntries(census.Accounts, now)
	b.countedAt, b.shared = now, slices.ContainsFunc(b.entries, func(e *entry) bool { return e.Remote })

	before := b.lines
	b.lines = make([]line, len(census.Lines))
	for i, l := range census.Lines {
		untracked, existing := l.Used, 0.0
		for _, e := range b.entries {
			untracked -= e.Cost[i] * float64(e.Existing+e.Terminating)
			existing += e.Cost[i] * float64(e.Existing)
		}
		untracked = max(untracked, 0)
		b.lines[i] = line{Line: l, untracked: untracked, existing: existing, others: steady{value: untracked}, othersWant: untracked + l.Refused}
		if j := slices.IndexFunc(before, func(old line) bool { return old.Name == l.Name }); j >= 0 {
			if b.lines[i].others = before[j].others.follow(untracked, now); l.RefusedAt.Equal(before[j].RefusedAt) {
				b.lines[i].othersWant = before[j].othersWant
			}
		}
		if now.Sub(l.RefusedAt) > RetryTime || b.lines[i].others.value >= b.lines[i].othersWant {
			b.lines[i].othersWant = 0
		}
	}
	b.limitSpare(census.SpareLimit)
	b.share()
	b.countFree(now)
}

func (b *Book) updateEntries(accounts map[string]*Account, now time.Time) {
	known := len(b.entries)
	for name, account := range accounts {
		e := b.entry(name)
		if !e.counted {
			b.entries = append(b.entries, e)
		}
		e.update(*account, now)
	}
	if len(b.entries) > known {
		// Every replica must break ties in the same order.
		slices.SortFunc(b.entries, func(x, y *entry) int { return cmp.Compare(x.name, y.name) })
	}
	for name, e := range b.byName {
		if e.counted = accounts[name] != nil; !e.counted && now.Sub(e.claimedAt) > claimLife {
			delete(b.byName, name)
		}
	}
	b.entries = slices.DeleteFunc(b.entries, func(e *entry) bool { return !e.counted })
}

// steady is a figure that changes only once its measurements have stayed above it, or below it, for the watchLag.
type steady struct {
	value float64
	// nearest is the measurement closest to the value since they left it.
	nearest float64
	since   time.Time
}

func (s steady) follow(measured float64, now time.Time) steady {
	switch above := measured > s.value; {
	case measured == s.value:
		return steady{value: s.value}
	case s.since.IsZero() || above != (s.nearest > s.value):
		return steady{s.value, measured, now}
	case above:
		s.nearest = min(s.nearest, measured)
	default:
		s.nearest = max(s.nearest, measured)
	}
	if now.Sub(s.since) >= watchLag {
		return steady{value: s.nearest}
	}
	return s
}
