package nodes

import (
	"cmp"
	"slices"
)

// search is the finding of room for one Revision's waiting pods.
type search struct {
	*round
	waiter *occupant
	effort *effort

	// found has the node for each pod that gets room.
	found []*site
	// giving counts the spare pods that go for that room.
	giving int32
	// free means that some of it is free already.
	free bool
	// inquires means that the search waits for a survey, or for another replica's Claim.
	inquires bool
	// barred means that only a try could help, and that the namespace may not have one now.
	barred bool
}

// option is room for one pod.
type option struct {
	*site
	need Amounts
	// givers has the owner of each spare pod that must go for it.
	givers []*occupant
}

// better prefers the option that costs fewer pods of buffers and floors, then fewer pods, and then the one whose owner is more eager.
func (o option) better(than option) bool {
	largest := func(o option) int64 {
		if len(o.givers) == 0 {
			return 0
		}
		return o.givers[0].eagerness(0)
	}
	notWarm := func(o option) int {
		return len(slices.DeleteFunc(slices.Clone(o.givers), func(giver *occupant) bool { return giver.Claim.Warm() }))
	}
	return than.site == nil || cmp.Or(cmp.Compare(notWarm(o), notWarm(than)), cmp.Compare(len(o.givers), len(than.givers)), cmp.Compare(largest(than), largest(o))) < 0
}

// run finds room for each pod on the nodes that would surely take it. If it finds none, it falls back on a try.
func (s *search) run() {
	var sure, possible []*site
	for _, site := range s.sites {
		fit := site.fit(s.waiter)
		if fit == Surely {
			sure = append(sure, site)
		}
		if fit != Never {
			possible = append(possible, site)
		}
	}
	pods := s.waiter.Wait.Pods
	if !s.effort.RetryAt.IsZero() {
		pods = 1 // Room has been made in vain before, so risk less.
	}
	exact := func(site *site) Amounts { return site.need(s.waiter) }
	for ; pods > 0 && (len(s.found) == 0 || s.searches < mostSearches); pods-- {
		best, options := s.best(sure, exact)
		if s.inquires = s.mustKnowMore(best, possible); s.inquires || best.site == nil {
			break
		}
		s.take(best, options)
	}
	if len(s.found) == 0 && !s.inquires && !s.waiter.onlyForWarm {
		s.tryOnePod(possible)
	}
	s.searches += max(1-len(s.found), 0)
}

func (s *search) best(sites []*site, need func(*site) Amounts) (best option, all []option) {
	for _, site := range sites {
		o := option{site: site, need: need(site)}
		var enough bool
		if o.givers, enough = site.givers(s.waiter, o.need); !enough {
			continue
		}
		if all = append(all, o); o.better(best) {
			best = o
		}
		if len(o.givers) == 0 {
			break
		}
	}
	return best, all
}

// mustKnowMore reports whether to wait for news that may show that fewer pods, or others, should give way:
// the Claim of an unranked buffer, or a survey, which it asks for. A pod waits so for the inquiryTime at most.
func (s *search) mustKnowMore(best option, sites []*site) bool {
	if best.site != nil && len(best.givers) == 0 {
		return false
	}
	holds := func(o *occupant) bool { return o.holds(s.waiter.Lacks) != "" && o.givesWayTo(s.waiter) }
	unknown := slices.ContainsFunc(s.unranked, holds)
	if len(best.givers) != 1 {
		for _, site := range sites {
			if site.Allocatable != nil && !site.surveyed() && slices.ContainsFunc(site.spare, func(o *occupant) bool { return o.spare > 0 && holds(o) }) {
				s.survey[site.name], unknown = true, true
			}
		}
	}
	return unknown && s.now.Sub(s.effort.since) < inquiryTime
}

// tryOnePod is for a pod that giving way may not help, as one with pod affinity. One spare pod goes at most,
// or as many as it takes where a survey shows that to be enough.
func (s *search) tryOnePod(sites []*site) {
	key, some := s.waiter.Key, someOf(s.waiter.lacking)
	best, options := s.best(sites, func(site *site) Amounts {
		if site.surveyed() {
			return site.need(s.waiter)
		}
		return some
	})
	if best.site == nil || len(best.givers) > 1 && !best.surveyed() {
		return
	}
	t, takesPod := s.tries[key.Namespace], len(best.givers) > 0
	if !t.allows(key.Name, takesPod, s.now) {
		s.barred, s.waiter.Wait.RetryAt = true, t.RetryAt
		return
	}
	if takesPod && !s.now.Before(t.RetryAt) {
		t.Fail(s.now) // It counts as failed until the pod is placed.
		t.revision, t.began = key.Name, s.now
		s.tries[key.Namespace] = t
	}
	s.take(best, options)
}

// take gives one pod the best of its options.
func (s *search) take(best option, options []option) {
	s.free = s.free || best.freeNow(best.need)
	for _, o := range best.givers {
		if o.Vacancy.Any == nil {
			o.Vacancy = Vacancy{Each: map[string]int32{}, Any: map[string]bool{}}
		}
		if len(best.givers) > 1 {
			o.Vacancy.Each[best.name]++
		}
		best.give(o)
	}
	// If one pod of a Revision is enough, name every node where that is so. The Revision can then give up one that is idle.
	if len(best.givers) == 1 {
		for _, other := range options {
			if slices.Equal(other.givers, best.givers) {
				best.givers[0].Vacancy.Any[other.name] = true
			}
		}
	}
	best.taken.Add(s.waiter.Requests, 1)
	s.found, s.giving = append(s.found, best.site), s.giving+int32(len(best.givers))
	s.searches++
}

// competes reports whether a new pod of a buffer could take room that the waiter's pods could use.
func (s *search) competes(o *occupant) bool {
	if o.giving > 0 || slices.ContainsFunc(s.found, func(site *site) bool { return site.fit(o) != Never }) {
		return true
	}
	if s.barred || s.waiter.Constraints.Beside(o.Constraints) != Surely {
		return false
	}
	// Room that is too small for the waiter stays open to the buffer.
	for resource, amount := range s.waiter.lacking {
		if !covers(o.Requests[resource], amount) {
			return false
		}
	}
	return true
}
