package ledger

import (
	"math"
	"slices"
	"time"
)

const (
	// watchLag is how long one informer may be behind another, or behind another replica's.
	watchLag = 5 * time.Second
	// claimLife is how long a Claim stands. A Revision renews it on every tick.
	claimLife = 10 * time.Second
	// sweepPeriod is how often deleted Revisions are dropped where no Claim needs a Census.
	sweepPeriod = 10 * time.Minute
	// refusalLag is how long a Deployment's refusal may be seen before the pods that were admitted just ahead of it.
	refusalLag = time.Second
	// RetryTime is how long room is kept for a refused pod that is not Knative's. A Job's controller tries again within a minute.
	RetryTime = 70 * time.Second
	// A recount costs as much as there are Revisions, so one for each Claim would be quadratic.
	// A namespace with more than fewRevisions gets only one in each countLife.
	countLife, fewRevisions = 500 * time.Millisecond, 32
)

// Book shares out one namespace's quotas. It counts what it has allowed as used before the informers
// show it, so two Revisions never count on the same room. It is for one caller at a time.
type Book struct {
	// Count takes a Census. It is all that a new Book needs.
	Count func(now time.Time) Census

	lines []line
	// entries holds those of the last Census, in order of name.
	entries []*entry
	byName  map[string]*entry
	// shared means that some Revisions belong to other autoscaler replicas.
	shared    bool
	countedAt time.Time
}

// line is a Line with how its room is spoken for.
type line struct {
	Line
	// untracked is what the quota counts beyond the Revisions' pods. It jumps whenever two informers are out of step.
	untracked float64
	// others is the same without the jumps. The shares go by it, so that a jump costs no pod.
	others steady
	// existing is what the Revisions' pods are charged, without the terminating ones.
	existing float64
	// othersWant is what that would come to with the pods that have just been refused.
	othersWant float64
	// reserved is the room that standing and spare pods leave for those.
	reserved float64
	// left is the room that remains for good after each rank has its shares. It is negative if needed pods exceed it.
	left [ranks]float64
	// short means that the needed and promised pods do not all fit.
	short bool
	// free is the room that is neither taken nor allowed.
	free float64
	// refused is the room that is allowed to pods which the API server has refused.
	refused float64
	// owed is the room that a pod of each rank must leave free, for pods that come before it and are not asked for yet.
	owed [ranks]float64
	// wanted is the room that is refused, owed or reserved to pods which come before spare ones.
	wanted float64
	// remoteSpare is what the pods of other replicas take that could give way, and so be replaced for a moment.
	remoteSpare float64
}

func (b *Book) entry(name string) *entry {
	if b.byName == nil {
		b.byName = map[string]*entry{}
	}
	if b.byName[name] == nil {
		b.byName[name] = &entry{name: name}
	}
	return b.byName[name]
}

// Shared reports whether other autoscaler replicas need to know this one's Claims.
func (b *Book) Shared() bool { return b.shared }

// Pressed reports whether a pod that comes before spare ones waits for room that terminating ones still take.
func (b *Book) Pressed(now time.Time) bool {
	if now.Sub(b.countedAt) >= countLife {
		b.recount(now)
	}
	return slices.ContainsFunc(b.lines, func(l line) bool { return l.wanted > 0 && l.free+l.refused-l.wanted < -tolerance*l.wanted })
}

// enter records a Revision's Claim, and returns what the quotas allow it. A debit must follow.
func (b *Book) enter(name string, claim Claim, yield Yield, now time.Time) Allowance {
	e := b.entry(name)
	e.setClaim(claim, now)
	e.claimedAt, e.yielded = now, claim.Total()-yield.ceilings(claim).Fit(claim.Unbuffered(), claim.Total())
	if claim.AsStock() {
		if now.Sub(b.countedAt) >= sweepPeriod {
			b.recount(now)
		}
		uncounted := Unlimited()
		uncounted.Unclaimed = 0
		return uncounted
	}
	if len(b.entries) <= fewRevisions || now.Sub(b.countedAt) >= countLife {
		b.recount(now)
	}
	return b.allowance(e, now)
}

func (b *Book) allowance(e *entry, now time.Time) Allowance {
	all := Unlimited()
	if !e.counted {
		return all // It has no Deployment yet, and asks for no more than Knative starts it with.
	}
	if e.spareLimit != "" {
		most := e.claim.Firm() + e.spareShare
		if e.claim != e.spareShareOf {
			most = max(most, e.committed()) // It keeps what it has until a Census has ranked its new Claim.
		}
		ceilings := e.claim.cutTo(most)
		all.Now, all.Soon, all.Cause = ceilings, ceilings, "the namespace's "+e.spareLimit
	}
	refused := e.refusedPods()
	committed := e.committed() - refused
	for i, cost := range e.Cost {
		if cost == 0 {
			continue
		}
		l := &b.lines[i]
		free := l.free + cost*float64(refused)
		soon := func(r rank) int32 { return plus(e.sharesUpTo(r), l.left[r], cost) }
		atOnce := func(r rank) int32 { return min(soon(r), plus(committed, free-l.owed[r]+cost*float64(e.owed[r]), cost)) }
		all = all.tighter(Allowance{
			Admitted:  plus(committed, l.free+l.refused, cost),
			Unclaimed: plus(0, l.free+l.refused-l.wanted-l.remoteSpare, cost),
			Now:       Ceilings{atOnce(standing), atOnce(spare)},
			Soon:      Ceilings{max(soon(standing), e.unyielded.Promised), max(soon(spare), e.unyielded.Spare)},
			Cause:     l.cause(soon(spare) < e.claim.Total() && l.left[standing] > l.left[rollout]),
			Awaited:   l.short,
		})
	}
	// Another replica may be giving the same room away. So a Claim that has risen gets no new pod until it has been stored
	// and read back: the replicas see stored Claims in one order, and whoever sees its own has seen all that came before.
	if b.shared && now.Sub(e.roseAt) < watchLag && (e.Published == nil || e.claim.exceeds(*e.Published)) {
		all.Now = all.Now.tighter(Ceilings{committed, committed})
	}
	return all
}

func (l *line) cause(rolloutsComeFirst bool) string {
	if rolloutsComeFirst {
		return "ResourceQuota " + l.Name + ", which keeps room for a rollout's first pods"
	}
	return "ResourceQuota " + l.Name
}

// debit records the pods that a Revision is about to ask for.
func (b *Book) debit(name string, pods int32, now time.Time) {
	e := b.entry(name)
	before, beyondShares := e.committed(), max(pods-e.sharesUpTo(spare), 0)
	if e.forgetGivenUp(now); pods < e.allowed {
		e.givenUp, e.gaveUpAt = e.givenUp+e.allowed-pods, now
	}
	if e.allowed = pods; !e.counted {
		return
	}
	e.shares[spare] += beyondShares
	for i, cost := range e.Cost {
		l := &b.lines[i]
		// What it gives up is free only once a Census shows that.
		l.free -= cost * float64(max(e.committed()-before, 0))
		l.left[spare] -= cost * float64(beyondShares)
	}
}

// countFree works out how much of the shares can be had at once.
func (b *Book) countFree(now time.Time) {
	for i := range b.lines {
		l := &b.lines[i]
		others := max(l.untracked, l.others.value)
		l.free, l.wanted = l.Hard-others, max(l.others.value+l.reserved-others, 0)
		l.owed[spare] = l.wanted
	}
	for _, e := range b.entries {
		e.countOwed(now)
		for i, cost := range e.Cost {
			l := &b.lines[i]
			l.free -= cost * float64(e.charged())
			l.owed[standing] += cost * float64(e.owed[standing])
			l.owed[spare] += cost * float64(e.owed[spare]+e.shares[rollout])
			if e.Remote {
				l.remoteSpare += cost * float64(max(e.Existing-e.claim.Firm(), 0))
			}
			l.refused += cost * float64(e.refusedPods())
			l.wanted += cost * float64(e.refusedPods()+max(e.sharesUpTo(standing)-e.committed(), 0))
		}
	}
}

// tolerance is a fraction of a pod that absorbs rounding, so that 0.3 of a CPU holds three pods of 0.1.
const tolerance = 1e-6

// plus adds as many pods as fit into some room, if any do.
func plus(pods int32, free, cost float64) int32 {
	return int32(min(float64(pods)+max(math.Floor(free/cost+tolerance), 0), unlimited))
}
