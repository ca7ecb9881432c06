// Package ledger is the one owner of room. Revisions claim pods, and it says how many each may ask for. A pod that
// a quota refuses makes its whole Revision unready, and a spare pod must not take the place of one that is needed.
package ledger

import "github.com/headroom/headroom/pkg/policy/room"

// Claim is the pods that a Revision wants, by rank. It is stored for other autoscaler replicas, so its JSON is a format to keep.
type Claim struct {
	// Needed is stock's answer. A floor's pods above that are Promised, and a buffer's are Spare.
	Needed   int32 `json:"needed"`
	Promised int32 `json:"promised,omitempty"`
	Spare    int32 `json:"spare,omitempty"`
	// Moving means that traffic is moving to or from the Revision. Its quota is then full by design,
	// so even a needed pod is asked for only once it would be admitted.
	Moving bool `json:"-"`
}

// Total is the pods of all ranks.
func (c Claim) Total() int32 { return c.Needed + c.Promised + c.Spare }

// exceeds reports whether the Claim could get room that another could not.
func (c Claim) exceeds(o Claim) bool {
	return c.Needed > o.Needed || c.Needed+c.Promised > o.Needed+o.Promised || c.Total() > o.Total()
}

// AsStock reports whether the Claim is met whatever the room.
func (c Claim) AsStock() bool { return c.Total() == c.Needed && !c.Moving }

// Allowance is the room for one Revision, in pods, its present ones included.
type Allowance struct {
	// Admitted is what the quotas would admit now, whoever else wants the room.
	Admitted int32
	// Now is what it may ask for now, and Soon what it may once terminating pods are gone.
	Now, Soon Ceilings
	// Cause names what stands in the way of more.
	Cause string
	// Awaited means that a needed or promised pod of any Revision lacks room that this one's pods take.
	Awaited bool
}

// Ceilings are the most pods to have without a buffer, and with one.
type Ceilings struct{ Promised, Spare int32 }

// Unlimited is the Allowance where nothing is known to stand in the way.
func Unlimited() Allowance {
	none := Ceilings{room.Unlimited, room.Unlimited}
	return Allowance{Admitted: room.Unlimited, Now: none, Soon: none}
}

// Pods returns how many of a Claim's pods to ask for now.
func (a Allowance) Pods(c Claim) int32 {
	certain := c.Needed
	if c.Moving {
		certain = min(certain, max(a.Admitted, 1))
	}
	return max(certain, a.Now.Fit(c.Needed+c.Promised, c.Total()))
}

// Fit returns how many of so many pods without a buffer, and so many with it, stay under the Ceilings.
func (c Ceilings) Fit(unbuffered, total int32) int32 {
	return min(total, max(min(unbuffered, c.Promised), c.Spare))
}

func (c Ceilings) tighter(o Ceilings) Ceilings {
	return Ceilings{min(c.Promised, o.Promised), min(c.Spare, o.Spare)}
}

func (a Allowance) tighter(o Allowance) Allowance {
	if o.Now.Spare < a.Now.Spare || o.Now.Spare == a.Now.Spare && o.Soon.Promised < a.Soon.Promised {
		a.Cause = o.Cause
	}
	a.Admitted, a.Now, a.Soon, a.Awaited = min(a.Admitted, o.Admitted), a.Now.tighter(o.Now), a.Soon.tighter(o.Soon), a.Awaited || o.Awaited
	return a
}
