package decide

// Floor is a number of replicas to have, whatever the present load.
type Floor struct {
	Count int32
	// Arrivals is the requests a second that it stands for, if known. Fibers need homes for those too.
	Arrivals float64
	Kind     string
	Reason   string
}

// floorKinds lists all that can raise a Revision above its demand. Of equal floors, the first gives the reason.
var floorKinds = []func(*pass, replicas) []Floor{
	inheritanceFloors,
	warmFloors,
}

func (d *pass) floors(r replicas) (all []Floor) {
	for _, kind := range floorKinds {
		all = append(all, kind(d, r)...)
	}
	return all
}
