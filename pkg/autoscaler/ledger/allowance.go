package ledger

import (
	"math"
	"time"
)

const unlimited = math.MaxInt32

// Allowance is the room for one Revision, in pods, its present ones included.
type Allowance struct {
	// Admitted is what the quotas would admit now, whoever else wants the room.
	Admitted int32
	// Now is what it may ask for at once.
	Now Ceilings
	// Soon is what it may ask for once terminating pods are gone.
	Soon Ceilings
	// Unclaimed is how many more of its pods the quotas would admit now, in room that no other pod is about to take.
	Unclaimed int32
	// Cause names what stands in the way of more.
	Cause string
	// Awaited means that a needed or promised pod of any Revision lacks room that this one's pods take.
	Awaited bool
	// Wait is empty unless its own needed or promised pods wait for a node.
	Wait Wait
	// Yield is empty unless its spare pods give way on the nodes.
	Yield Yield
}

// Ceilings are the most pods to have in all, for each rank that can be cut.
type Ceilings struct{ Promised, Spare int32 }

// Wait is a Revision's pods for which no node has enough of some Resource.
type Wait struct {
	Pods     int32
	Resource string
	// GaveWay counts the spare pods that have been given up for them.
	GaveWay int32
	// NoRoom means that no pod is leaving, or could give way, where they would fit.
	NoRoom bool
	// RetryAt is set after room was made in vain. No pod gives way until then.
	RetryAt time.Time
}

// Yield keeps a Revision to a Ceiling, because another waits for a Resource of the nodes.
type Yield struct {
	Ceiling int32
	// Pods is how many that takes off its Claim, beyond what quotas and obstacles take.
	Pods     int32
	Resource string
	// To names the one that waits, as far as this one's namespace may know. It is empty if there is no other.
	To string
	// Evicted means that its last pod has given way, and that there is still no room for it.
	Evicted bool
}

// Unlimited is the Allowance where nothing is known to stand in the way.
func Unlimited() Allowance {
	none := Ceilings{unlimited, unlimited}
	return Allowance{Admitted: unlimited, Unclaimed: unlimited, Now: none, Soon: none}
}

// Pods returns how many of a Claim's pods to ask for now.
func (a Allowance) Pods(c Claim) int32 { return a.podsUnder(a.Now, c) }

func (a Allowance) podsUnder(ceilings Ceilings, c Claim) int32 {
	certain := c.Needed
	if c.Moving {
		certain = min(certain, max(a.Admitted, 1))
	}
	return max(certain, ceilings.Fit(c.Unbuffered(), c.Total()))
}

// Fit returns how many of so many pods without a buffer, and so many with it, stay under the Ceilings.
func (c Ceilings) Fit(unbuffered, total int32) int32 {
	return min(total, max(min(unbuffered, c.Promised), c.Spare))
}

func (c Ceilings) tighter(o Ceilings) Ceilings {
	return Ceilings{min(c.Promised, o.Promised), min(c.Spare, o.Spare)}
}

// tighter returns what both allow, with the Cause of the one that allows less.
func (a Allowance) tighter(o Allowance) Allowance {
	if o.Now.Spare < a.Now.Spare || o.Now.Spare == a.Now.Spare && o.Soon.Promised < a.Soon.Promised {
		a.Cause = o.Cause
	}
	a.Admitted, a.Now, a.Soon, a.Awaited = min(a.Admitted, o.Admitted), a.Now.tighter(o.Now), a.Soon.tighter(o.Soon), a.Awaited || o.Awaited
	a.Unclaimed = min(a.Unclaimed, o.Unclaimed)
	return a
}

// ceilings returns what a Yield leaves of a Claim. Only spare and standing pods give way.
func (y Yield) ceilings(c Claim) Ceilings {
	if y.Resource == "" {
		return Unlimited().Now
	}
	return c.cutTo(y.Ceiling)
}

// onNodes adds the nodes' answer. It compares with Soon, since under a quota the pods that give way lower Now themselves.
func (a Allowance) onNodes(c Claim, wait Wait, yield Yield) Allowance {
	a.Wait = wait
	ceilings := yield.ceilings(c)
	if ceilings.Spare >= a.Soon.Spare {
		return a
	}
	yield.Pods = a.podsUnder(a.Soon, c) - a.podsUnder(a.Soon.tighter(ceilings), c)
	a.Now, a.Soon.Spare, a.Yield = a.Now.tighter(ceilings), ceilings.Spare, yield
	a.Cause = yield.Cause()
	return a
}

// Cause is for a user.
func (y Yield) Cause() string {
	if y.To == "" {
		return "the nodes have too little " + y.Resource
	}
	return y.To + " waits for " + y.Resource
}
