package nodes

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// peakLife is how long the room of a pod that has gone counts as free. After that another pod may have taken it unseen.
const peakLife = 2 * placementTime

// site is a node that has Knative's pods, or has just had some.
type site struct {
	name string
	Node
	// peaks is the most that Knative's pods have lately taken, so the node has at least that for them.
	peaks map[string]peak
	// neighbours are the Constraints of the pods that it had last.
	neighbours []Constraints
	seenAt     time.Time

	// The rest is worked out anew for each Census.

	// taken is what the pods request that stay, or that have been given room here.
	taken Amounts
	// leaving is what the pods request that are terminating, or are to give way.
	leaving Amounts
	// spare has the owner of each pod that could give way. Any pod of a Revision with spare ones could.
	spare []*occupant
}

type peak struct {
	amount float64
	at     time.Time
}

// enter adds a pod to the taken or the leaving Amounts.
func (s *site) enter(o *occupant, to Amounts, now time.Time) {
	if !s.seenAt.Equal(now) {
		s.neighbours, s.seenAt = nil, now
	}
	if last := len(s.neighbours) - 1; last < 0 || s.neighbours[last] != o.Constraints {
		s.neighbours = append(s.neighbours, o.Constraints)
	}
	to.Add(o.Requests, 1)
}

func (s *site) notePeaks(now time.Time) {
	maps.DeleteFunc(s.peaks, func(_ string, p peak) bool { return now.Sub(p.at) >= peakLife })
	held := maps.Clone(s.taken)
	held.Add(s.leaving, 1)
	for resource, amount := range held {
		if amount >= s.peaks[resource].amount {
			s.peaks[resource] = peak{amount, now}
		}
	}
}

// lose takes away room that has gone to a pod which no Census shows.
func (s *site) lose(requests Amounts) {
	for resource, amount := range requests {
		p := s.peaks[resource]
		s.peaks[resource] = peak{max(p.amount-amount, s.taken[resource]+s.leaving[resource]), p.at}
	}
}

// surveyed reports whether the node's size and all its pods are known.
func (s *site) surveyed() bool { return s.Allocatable != nil && s.Others != nil }

// room is what will be free once the terminating pods are gone. Without a survey there may be more.
func (s *site) room(resource string) float64 {
	if s.surveyed() && resource != Claims {
		return s.Allocatable[resource] - s.Others[resource] - s.taken[resource]
	}
	return s.peaks[resource].amount - s.taken[resource]
}

// tolerance is a fraction of a request that absorbs rounding, so that 0.3 of a CPU holds three pods of 0.1.
const tolerance = 1e-6

func covers(room, need float64) bool { return room >= need*(1-tolerance) }

// freeNow reports whether the need is met without any pod going.
func (s *site) freeNow(need Amounts) bool {
	for resource, amount := range need {
		if !covers(s.room(resource)-s.leaving[resource], amount) {
			return false
		}
	}
	return true
}

// fit is whether the node would take a Revision's pod if it were empty.
func (s *site) fit(o *occupant) Fit {
	for resource, amount := range o.Requests {
		if s.Allocatable != nil && resource != Claims && !covers(s.Allocatable[resource], amount) {
			return Never
		}
	}
	if fit, known := o.Constraints.On(s.name); known {
		return fit
	}
	fit := Maybe
	for _, neighbour := range s.neighbours {
		beside := o.Constraints.Beside(neighbour)
		if beside == Never {
			return Never
		}
		fit = max(fit, beside)
	}
	return fit
}

// need is what a pod must find here. Without a survey, that is only what the scheduler has said it lacks.
func (s *site) need(o *occupant) Amounts {
	if !s.surveyed() {
		return o.lacking
	}
	need := maps.Clone(o.Requests)
	if o.lacking[Claims] == 0 {
		delete(need, Claims)
	}
	return need
}

// someOf returns a need for a trace of each lacking resource, which any one pod that holds them meets.
// If a device such as a GPU is lacking, CPU and memory are left out.
func someOf(lacking Amounts) Amounts {
	all, devices := Amounts{}, Amounts{}
	for resource, amount := range lacking {
		if all[resource] = amount * tolerance; strings.Contains(resource, "/") {
			devices[resource] = all[resource]
		}
	}
	if len(devices) > 0 {
		return devices
	}
	return all
}

// givers returns the owner of each spare pod that must go for a waiter's need to be met, the most eager first, and false if all are too few.
func (s *site) givers(w *occupant, need Amounts) (givers []*occupant, enough bool) {
	short := func(gone []*occupant) (resources []string) {
		for resource, amount := range need {
			room := s.room(resource)
			for _, o := range gone {
				room += o.Requests[resource]
			}
			if !covers(room, amount) {
				resources = append(resources, resource)
			}
		}
		return resources
	}
	missing := short(nil)
	if len(missing) == 0 {
		return nil, true
	}
	pods, gone := slices.Clone(s.spare), map[*occupant]int32{}
	for ; len(missing) > 0; missing = short(givers) {
		best := -1
		for i, o := range pods {
			if o.spare > gone[o] && o.givesWayTo(w) && o.holds(missing) != "" && (best < 0 || o.eagerness(gone[o]) > pods[best].eagerness(gone[pods[best]])) {
				best = i
			}
		}
		if best < 0 {
			return nil, false
		}
		gone[pods[best]]++
		givers, pods = append(givers, pods[best]), slices.Delete(pods, best, best+1)
	}
	// A large pod that was chosen late can make a small one needless.
	for i := len(givers) - 2; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(givers), i, i+1); len(short(fewer)) == 0 {
			givers = fewer
		}
	}
	return givers, true
}

// give takes one of a Revision's spare pods off the node.
func (s *site) give(o *occupant) {
	i := slices.Index(s.spare, o)
	s.spare = slices.Delete(s.spare, i, i+1)
	s.taken.Add(o.Requests, -1)
	s.leaving.Add(o.Requests, 1)
	o.spare--
	o.giving++
}

// hasRoom reports whether pods are leaving the node, or have just left.
func (s *site) hasRoom() bool {
	for resource, p := range s.peaks {
		if !covers(s.taken[resource], p.amount) {
			return true
		}
	}
	return false
}
