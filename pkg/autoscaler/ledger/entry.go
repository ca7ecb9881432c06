package ledger

import "time"

// entry is one Revision in a Book.
type entry struct {
	Account
	name string
	// counted means that the last Census had it.
	counted bool
	refusal Streak
	// refused means that its Refusal has lasted for the refusalLag.
	refused bool

	claim     Claim
	claimedAt time.Time
	// roseAt is when its Claim last exceeded the one before.
	roseAt time.Time
	// yielded counts the pods of its Claim that give way on the nodes, and so need no quota.
	yielded int32
	// spareShare is how many spare and standing pods it may have, if spareLimit names a Line of that limit which charges for them.
	spareShare int32
	spareLimit string
	// spareShareOf is the Claim that this share was made for.
	spareShareOf Claim

	// allowed is the pods that it was last told to ask for.
	allowed int32
	// givenUp is how far that has fallen within the watchLag. The informers may not show those pods as terminating yet.
	givenUp  int32
	gaveUpAt time.Time

	wants, shares [ranks]int32
	// unyielded is what its shares would come to if it had not yielded any pods.
	unyielded Ceilings
	// recentShare is the most that a Remote one's shares have come to within the watchLag.
	recentShare   int32
	recentShareAt time.Time
	// owed is its own part of each line's, in pods.
	owed [ranks]int32
	// hasNext is set while shares are being made: it has the next pod of its share already.
	hasNext bool
}

// committed is the pods that it has or that are on their way, without those that it has just given up.
func (e *entry) committed() int32 {
	if e.givenUp > 0 {
		return e.allowed
	}
	return max(e.Existing, e.Asked, e.allowed)
}

// refusedPods are the committed ones that are not on their way after all.
func (e *entry) refusedPods() int32 {
	if !e.refused {
		return 0
	}
	return max(e.committed()-e.Existing, 0)
}

// charged is the pods that take room, terminating ones included.
func (e *entry) charged() int32 {
	return max(max(e.Existing, e.Asked)+e.Terminating, e.allowed+max(e.Terminating, e.givenUp))
}

// sharesUpTo adds its shares up to a rank. The room for a rollout is not its own.
func (e *entry) sharesUpTo(r rank) int32 {
	pods := e.shares[needed]
	for _, own := range []rank{promised, standing, spare} {
		if own <= r {
			pods += e.shares[own]
		}
	}
	return pods
}

// countOwed works out how many pods it may yet ask for that come before others' promised pods, and before their spare ones.
func (e *entry) countOwed(now time.Time) {
	beforePromised, beforeSpare := e.shares[needed], e.sharesUpTo(standing)
	if e.Remote {
		// Its replica may be taking its whole share this moment, or the one from before the latest Claims.
		share := e.sharesUpTo(spare)
		if share >= e.recentShare || now.Sub(e.recentShareAt) >= watchLag {
			e.recentShare, e.recentShareAt = share, now
		}
		beforePromised, beforeSpare = e.sharesUpTo(standing), e.recentShare
		if now.Sub(e.roseAt) < watchLag {
			beforeSpare = e.claim.Total() // Its replica may not have heard of any rival yet.
		}
		if beforeSpare > share {
			beforePromised = beforeSpare
		}
	}
	e.owed[standing], e.owed[spare] = max(beforePromised-e.committed(), 0), max(beforeSpare-e.committed(), 0)
}

func (e *entry) forgetGivenUp(now time.Time) {
	if now.Sub(e.gaveUpAt) >= watchLag {
		e.givenUp = 0
	}
}

func (e *entry) setClaim(claim Claim, now time.Time) {
	if claim.exceeds(e.claim) {
		e.roseAt = now
	}
	e.claim = claim
}

// update takes the Revision's Account from a Census.
func (e *entry) update(account Account, now time.Time) {
	e.refused = e.refusal.Lasts(account.Refusal != "", refusalLag, now)
	e.forgetGivenUp(now)
	e.Account, e.counted = account, true
	if !account.Remote && now.Sub(e.claimedAt) <= claimLife {
		return
	}
	// This replica has no Claim of it. Unless another has stored one, all the pods that it asks for count as needed.
	claim := Claim{Needed: account.Asked}
	if account.Remote && account.Published != nil {
		claim = *account.Published
	}
	e.setClaim(claim, now)
	e.allowed, e.yielded = 0, 0
}
