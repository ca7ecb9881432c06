package decide

import "time"

// Floor is a number of replicas to have, whatever the present load.
type Floor struct {
	Count int32
	// Arrivals is the requests a second that it stands for, if known. Fibers need homes for those too.
	Arrivals float64
	// Kind is the same for all floors of one cause, and Reason is for a user.
	Kind, Reason string
	// Until is when it ends at the latest, or zero if only a change of settings ends it.
	Until time.Time
}

// floorKinds lists all that can raise a Revision above its demand. Of equal floors, the first gives the reason.
// Each gets a copy of the pass, which keeps the pass itself off the heap.
var floorKinds = []func(pass, replicas) []Floor{
	inheritanceFloors,
	warmFloors,
}

func (d *pass) floors(r replicas) (all []Floor) {
	for _, kind := range floorKinds {
		all = append(all, kind(*d, r)...)
	}
	return all
}
