package decide

// A rule puts Limits on a Revision's pods or on its fibers. It is shown the size that the rules before it have made.
// It returns itself with what it remembers for the next decision, or nil to begin anew.
type rule interface {
	apply(f *facts, sofar size) ([]Limit, rule)
}

// stateless is a rule that remembers nothing.
type stateless func(f *facts, sofar size) []Limit

func (r stateless) apply(f *facts, sofar size) ([]Limit, rule) { return r(f, sofar), nil }

type row struct {
	rule rule
	// pods and fibers are the Stages in which it applies to those. In any other it forgets what it remembered.
	pods, fibers Stage
}

// rules is all that can make a size differ from the demand. To add a floor, a cap or a hold-back, write a file for it and
// list it here: the ledger, explain, the metrics and the simulator then know it. Of equal Limits, the first gives the reason.
var rules = []row{
	{stateless(upperBound), always, always},

	// The demand.
	{stateless(cededPods), Ceding, never},
	{stateless(abandonedPods), Abandoned, never},
	{strain{}, Serving, never},
	{stateless(busyPods), Held | Serving, never},
	{stateless(lastingRequests), Serving, never},
	{stateless(demandWithoutData), working, always},

	// Floors.
	{inheritanceFloor{}, working, always},
	{stateless(warmFloor), working, always},
	{stateless(scheduleFloors), Held | Serving, inService},
	{stateless(serviceFloor), Held | Serving, inService},
	{gaugeFloor{}, Held | Serving, never},
	{unreadyFloor{}, Serving, never},
	{canaryFloor{}, Held | Serving, inService},

	// Hold-backs.
	{autoDelay{}, Held | Serving, inService},
	{steadiness{}, Held | Serving, inService},
	{stateless(warmPod), Serving, never},
	{stateless(sizeWithoutData), Held | Serving, inService},
	{stateless(lastOneWithoutHistory), Serving, inService},
	{stateless(firstPodsStay), inService, never},

	// A start, and the lower bounds.
	{stateless(retriedPods), Retrying, never},
	{stateless(firstPods), Starting | Failed, never},
	{stateless(podThatWaitsForRoom), Starting, never},
	{stateless(firstHome), never, always &^ working},
	{stateless(minFibers), never, inService | Ceding},
	{stateless(minScale), always, never},
	{stateless(withoutKPA), always, never},
}

// sizeOf applies the rules of the Revision's Stage.
func (f *facts) sizeOf(r replicas) size {
	s := f.fold(&r, nil)
	var remembered []rule
	for i, row := range rules {
		if r.areFibers && !f.stage.in(row.fibers) || !r.areFibers && !f.stage.in(row.pods) {
			continue
		}
		if i < len(r.before.rules) && r.before.rules[i] != nil {
			row.rule = r.before.rules[i]
		}
		limits, next := row.rule.apply(f, s)
		if len(limits) > 0 {
			s = f.fold(&r, append(s.limits, limits...))
		}
		if next != nil {
			remembered = append(remembered, make([]rule, len(rules)-len(remembered))...)
			remembered[i] = next
		}
	}
	s.rules = remembered
	return s
}
