package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// A search for room looks at every node. So that a Census costs in proportion to the cluster, it makes no more than
// so many. The other pods get their turn as these are placed.
const mostSearches = 64

// Book remembers what Censuses have shown. Its zero value is ready for use, by one caller at a time.
type Book struct {
	sites     map[string]*site
	efforts   map[types.NamespacedName]*effort
	tries     map[string]try
	evictions map[types.NamespacedName]*eviction
}

// occupant is an Occupant while a Census is answered.
type occupant struct {
	*Occupant
	Answer
	// spare counts the placed pods that it can still give up.
	spare int32
	// giving counts those that it has been chosen to give up.
	giving int32
	// standing counts those of the spare ones that are a floor's, and go last.
	standing int32
	// lacking is its Requests of what it Lacks.
	lacking Amounts
	// waits counts its pods that others may give way to. If those are spare ones, only warm pods do.
	waits       int32
	onlyForWarm bool
	// served means that room has been found for one of them, or may yet be.
	served bool
}

// givesWayTo leaves out a pod that the spare one would evict as soon as it was asked for again.
func (o *occupant) givesWayTo(w *occupant) bool {
	return o.Preempts <= w.Priority && (!w.onlyForWarm || o.Claim.Warm())
}

// round is the answering of one Census.
type round struct {
	*Book
	now time.Time
	// sites are the nodes with spare pods or with room, in order of name.
	sites []*site
	// buffers are the Revisions that have spare pods or ask for some.
	buffers  []*occupant
	unranked []*occupant
	searches int
	// hopeless has the Kinds, with what they lack, for which a search has found nothing.
	hopeless map[string]bool
	// survey has the nodes to ask a survey of.
	survey map[string]bool
}

// Answer says which spare pods give way to the pods that wait in a Census.
func (b *Book) Answer(census Census, now time.Time) Answers {
	if b.sites == nil {
		b.sites, b.efforts, b.tries = map[string]*site{}, map[types.NamespacedName]*effort{}, map[string]try{}
		b.evictions = map[types.NamespacedName]*eviction{}
	}
	r := &round{Book: b, now: now, hopeless: map[string]bool{}, survey: map[string]bool{}}
	occupants := r.count(census)
	r.noteArrivals(census.Arrivals)
	r.rank(occupants)
	waiters := inTurn(r.updateEfforts(occupants))
	lacked, sought := map[string]bool{}, map[string]bool{}
	for _, w := range waiters {
		if w.onlyForWarm && w.Yield.Resource != "" {
			continue
		}
		if r.serve(w); w.onlyForWarm {
			w.Wait = ledger.Wait{}
		}
		for _, resource := range w.Lacks {
			lacked[resource], sought[resource] = lacked[resource] || w.served && !w.onlyForWarm, true
		}
	}

	answers := Answers{For: map[types.NamespacedName]Answer{}, Survey: slices.Sorted(maps.Keys(r.survey))}
	shared := slices.ContainsFunc(census.Occupants, func(o Occupant) bool { return o.Remote })
	for i := range occupants {
		o := &occupants[i]
		for resource := range o.Requests {
			o.Shared = o.Shared || shared && sought[resource]
		}
		if o.Yield.Resource != "" {
			o.Yield.Ceiling = max(o.housed()-o.giving, o.Claim.Unbuffered())
		}
		if o.Outsider == "" && (o.Shared || o.Yield.Resource != "" || o.Wait.Pods > 0) {
			answers.For[o.Key] = o.Answer
		}
	}
	for _, key := range r.noteEvictions(occupants, census.Claim) {
		if answer := answers.For[key]; answer.Yield.Resource == "" || answer.Yield.Ceiling > 0 {
			answer.Yield = r.readmit(r.evictions[key], lacked)
			answers.For[key] = answer
		}
	}
	return answers
}

// count puts each pod on its site.
func (r *round) count(census Census) []occupant {
	for _, s := range r.Book.sites {
		s.taken, s.leaving, s.spare = Amounts{}, Amounts{}, nil
	}
	at := func(name string) *site {
		if r.Book.sites[name] == nil {
			r.Book.sites[name] = &site{name: name, peaks: map[string]peak{}, taken: Amounts{}, leaving: Amounts{}}
		}
		return r.Book.sites[name]
	}
	occupants := make([]occupant, len(census.Occupants))
	for i, counted := range census.Occupants {
		o := &occupants[i]
		counted.Claim = counted.Claim.Keeping(int32(len(counted.Placed)))
		o.Occupant = &counted
		for _, name := range o.Placed {
			s := at(name)
			s.enter(o, s.taken, r.now)
		}
		for _, name := range o.Leaving {
			s := at(name)
			s.enter(o, s.leaving, r.now)
		}
	}
	maps.DeleteFunc(r.Book.sites, func(_ string, s *site) bool { return r.now.Sub(s.seenAt) >= peakLife })
	for name, s := range r.Book.sites {
		s.Node = census.Node(name)
		s.notePeaks(r.now)
	}
	return occupants
}

// rank works out whose pods wait, whose could give way, and where.
func (r *round) rank(occupants []occupant) {
	contested, anyWarm := r.contestedResources(occupants), slices.ContainsFunc(occupants, func(o occupant) bool { return o.Claim.Warm() })
	for i := range occupants {
		o := &occupants[i]
		if o.Claim.Standing > 0 && o.holds(contested) != "" {
			o.countFloorAsSpare()
		}
		if o.waits = o.Waiting(); o.waits == 0 && anyWarm && !o.Claim.Warm() {
			o.waits, o.onlyForWarm = max(min(o.Unplaced, o.Claim.Total()-o.housed()), 0), true
		}
		if o.Unranked {
			r.unranked = append(r.unranked, o)
		} else if o.Claim.Spare > 0 {
			o.spare, r.buffers = max(int32(len(o.Placed))-o.Claim.Unbuffered(), 0), append(r.buffers, o)
		}
		for _, name := range o.Placed {
			if s := r.Book.sites[name]; o.spare > 0 {
				s.spare = append(s.spare, o)
			}
		}
		for _, name := range o.Nominated {
			if s := r.Book.sites[name]; s != nil {
				s.taken.Add(o.Requests, 1)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Book.sites)) {
		if s := r.Book.sites[name]; len(s.spare) > 0 || s.hasRoom() {
			r.sites = append(r.sites, s)
		}
	}
}

// contestedResources are those that other pods than spare and standing ones wait for. One that no room can help, and may be pending for good, contests none.
func (r *round) contestedResources(occupants []occupant) (resources []string) {
	looks := 0
	for i := range occupants {
		o := &occupants[i]
		isNews := slices.ContainsFunc(o.Lacks, func(resource string) bool { return !slices.Contains(resources, resource) })
		if e := r.efforts[o.Key]; o.Unplaced == 0 || o.housed() >= o.Claim.Firm() || !isNews || e != nil && r.now.Before(e.RetryAt) {
			continue
		}
		looks++
		for _, s := range r.Book.sites {
			if looks > mostSearches || s.fit(o) != Never {
				resources = append(resources, o.Lacks...)
				break
			}
		}
	}
	return resources
}

// countFloorAsSpare lets standing pods give way, for this Census. Those of them that wait then
// get no room either, so two floors never evict each other.
func (o *occupant) countFloorAsSpare() {
	c := &o.Claim
	o.standing = c.Standing
	c.Promised, c.Spare, c.Standing = c.Promised-c.Standing, c.Spare+c.Standing, 0
}

// eagerness orders Revisions by who gives the next pod, after so many have gone: the warm pod that has been unused
// the longest, then the largest buffer, and only then the largest floor.
func (o *occupant) eagerness(gone int32) int64 {
	if o.Claim.Warm() {
		return math.MaxInt64 - o.Claim.UnusedSince
	}
	left := o.spare - gone
	return int64(max(left-o.standing, 0))<<32 + int64(left)
}

// updateEfforts ends the backoffs of Revisions that have had a pod placed, and returns those that wait.
func (r *round) updateEfforts(occupants []occupant) (waiters []*occupant) {
	waits := map[types.NamespacedName]bool{}
	for i := range occupants {
		o := &occupants[i]
		e, placed := r.efforts[o.Key], int32(len(o.Placed))
		if e != nil && placed > e.placed {
			r.succeed(o.Key, e)
		}
		if o.waits > 0 {
			e = cmp.Or(e, &effort{})
			r.efforts[o.Key], waits[o.Key], waiters = e, true, append(waiters, o)
			e.since = cmp.Or(e.since, r.now)
		}
		if e != nil {
			e.placed = placed
		}
	}
	maps.DeleteFunc(r.efforts, func(key types.NamespacedName, e *effort) bool {
		if !waits[key] {
			*e = effort{Backoff: e.Backoff, placed: e.placed}
		}
		return !waits[key] && e.Forgotten(r.now)
	})
	maps.DeleteFunc(r.tries, func(_ string, t try) bool { return t.Forgotten(r.now) })
	return waiters
}

func (r *round) succeed(key types.NamespacedName, e *effort) {
	e.Backoff, e.unused, e.misses = ledger.Backoff{}, ledger.Streak{}, 0
	if r.tries[key.Namespace].revision == key.Name {
		delete(r.tries, key.Namespace)
	}
}

// noteArrivals keeps the room that Outsiders have taken from looking free.
func (r *round) noteArrivals(arrivals []Arrival) {
	for _, a := range arrivals {
		if s := r.Book.sites[a.Node]; s != nil {
			s.lose(a.Requests)
		}
		r.succeed(a.Key, cmp.Or(r.efforts[a.Key], &effort{}))
	}
}

// inTurn orders waiters: spare pods last, each namespace's oldest before any's second, then needed pods before promised ones, then the oldest first.
func inTurn(waiters []*occupant) []*occupant {
	slices.SortStableFunc(waiters, func(a, b *occupant) int { return a.UnplacedSince.Compare(b.UnplacedSince) })
	turns, inNamespace := map[*occupant]int{}, map[string]int{}
	for _, w := range waiters {
		turns[w] = inNamespace[w.Key.Namespace]
		if !w.onlyForWarm {
			inNamespace[w.Key.Namespace]++
		}
	}
	slices.SortStableFunc(waiters, func(a, b *occupant) int {
		rank := func(o *occupant) int32 { return min(max(int32(len(o.Placed))-o.Claim.Needed+1, 0), 1) }
		round := func(o *occupant) int {
			if o.onlyForWarm {
				return 2
			}
			return min(turns[o], 1)
		}
		return cmp.Or(cmp.Compare(round(a), round(b)), cmp.Compare(rank(a), rank(b)), cmp.Compare(turns[a], turns[b]))
	})
	return waiters
}

// serve finds room for a Revision's waiting pods, and keeps spare pods from taking it.
func (r *round) serve(w *occupant) {
	e := r.efforts[w.Key]
	w.Wait = ledger.Wait{Pods: w.waits, Resource: strings.Join(w.Lacks, " and "), GaveWay: e.gave}
	if r.now.Before(e.RetryAt) {
		w.Wait.RetryAt = e.RetryAt
		return
	}
	kind := fmt.Sprint(w.Kind, w.Wait.Resource, w.onlyForWarm)
	if w.Wait.NoRoom = r.hopeless[kind]; w.Wait.NoRoom || r.searches >= mostSearches {
		w.served = !w.Wait.NoRoom
		return
	}
	w.lacking = w.requestsOf(w.Lacks)
	s := &search{round: r, waiter: w, effort: e}
	s.run()

	if e.giving > 0 && len(s.found) == 0 && !s.inquires {
		e.misses++
	}
	e.gave, e.giving = e.gave+max(s.giving-e.giving, 0), s.giving
	w.Wait.GaveWay, w.Wait.NoRoom = e.gave, len(s.found) == 0 && !s.inquires
	r.hopeless[kind], w.served = w.Wait.NoRoom && !s.barred, !w.Wait.NoRoom
	// Room was made in vain if it stays unused, as when something else keeps the pod off that node, or if it never appears.
	if e.unused.Lasts(s.free, placementTime, r.now) || e.misses >= mostMisses {
		e.Fail(r.now)
		e.unused, e.misses, w.Wait.RetryAt = ledger.Streak{}, 0, e.RetryAt
		if t := r.tries[w.Key.Namespace]; t.revision == w.Key.Name {
			r.tries[w.Key.Namespace] = try{Backoff: t.Backoff}
		}
	}
	for _, o := range r.buffers {
		if resource := o.holds(w.Lacks); resource != "" && o.Yield.Resource == "" && o.givesWayTo(w) && s.competes(o) {
			o.Yield = ledger.Yield{Resource: resource, To: nameFor(o.Key, w)}
		}
	}
}

// nameFor returns what one Revision may be told of another's name. No name leaves its namespace.
func nameFor(reader types.NamespacedName, named *occupant) string {
	switch {
	case reader == named.Key:
		return ""
	case reader.Namespace == named.Key.Namespace:
		return cmp.Or(named.Outsider, named.Key.Name)
	case named.Outsider != "":
		return "a pod of another namespace"
	}
	return "a Revision of another namespace"
}
