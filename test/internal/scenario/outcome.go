package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// Noticeable is the shortest wait that counts. A real cluster cannot tell a shorter one from the way through its proxies.
	Noticeable = 500 * time.Millisecond
	// Calm is how long nothing has changed in a Service that has settled.
	Calm = 90 * time.Second
	// longestLag is from a change in the cluster to an autoscaler's write about it.
	longestLag = 4 * time.Second
)

// Outcome is what became of a Scenario under one autoscaler.
type Outcome struct {
	Services map[string]*History
	// JobWaits has the time that each pod of a Job waited for its place, up to the Scenario's Length.
	JobWaits []time.Duration
	// End is when all had settled, or the epilogue was over. The Services were then deleted.
	End time.Duration
	// Leftovers is what outlasted that.
	Leftovers []string
	// ControllerPanic is set if Knative's own controller would have crashed. In 1.21 it does
	// when the latest Revision's percentage is cut far enough in a gradual rollout.
	ControllerPanic string
}

// History is that of one Service.
type History struct {
	// Requests holds those that came from time 0 until the Scenario's Length.
	Requests  []Result
	Revisions []*Timeline
	// Writes has the time of each write of an autoscaler to one of its objects.
	Writes []time.Duration
	// Failures has the time of each request that failed, in the epilogue too. Cut counts those whose home was deleted.
	Failures []time.Duration
	Cut      int
	// BusyRemovals has the time of each scale-down that took a pod from under a request, and left one that had long been idle.
	BusyRemovals []time.Duration
	// StillStarting means that a pod was starting at the End.
	StillStarting bool
}

// Result is the fate of a request.
type Result struct {
	// At is its arrival, and InFlight the Service's requests that ran or waited then, itself included. It is 0 if no Route took it.
	At       time.Duration
	InFlight int
	// Waited is the time until a pod began with it, or until it failed.
	Waited time.Duration
	Failed bool
	// Killed means that it failed because the Story ended its pod or its home.
	Killed bool
}

// Timeline is the life of a Revision.
type Timeline struct {
	// Moments has one for each change.
	Moments []Moment
	// Refusals has one for each time that a quota began to refuse pods, or refused them for another replica count.
	Refusals []Moment
	// Estimated is what headroom explain makes of the time from 0 until the Scenario's Length. The others are its estimates for another mode.
	Estimated, IfActive, IfStock Gain
}

// Gain counts the requests that waited, the seconds that they did, and the time of the pods.
type Gain struct{ Waited, Seconds, PodHours float64 }

// Moment is a Revision's State from a time on.
type Moment struct {
	At time.Duration
	State
}

// State is what a user can see of a Revision.
type State struct {
	// Answer is the PodAutoscaler's desired scale, and Asked the Deployment's replica count.
	Answer, Asked, ReadyPods int32
	// Pods hold a node. Of those, Placed ones are not terminating, and Lapsed ones are unready after having been ready.
	Pods, Placed, Lapsed int32
	Percent              int
	Ready                corev1.ConditionStatus
	Fibers
	Explanation
}

// Explanation is from headroom explain. It is empty under stock.
type Explanation struct {
	// Leaderless means that there is no replica to ask.
	Leaderless    bool
	Demand, Total int32
	// Reasons are those of the floor and the buffer.
	Reasons, WaitingFor, Warnings string
	// Room is what it says of full nodes, and Bound what changed the sum last.
	Room, Bound    string
	Stage          string
	Moving, Parked bool
}

// Settled reports whether a Service was at rest at the End. One whose pods take minutes to start can be quiet in mid-swing.
func (o *Outcome) Settled(service string) bool {
	return o.LastWrites(service) == 0 && !o.Services[service].StillStarting
}

// LastWrites counts a Service's Writes in the Calm before the End.
func (o *Outcome) LastWrites(service string) int {
	return o.Services[service].WritesSince(o.End - Calm)
}

// WritesSince counts the Writes after a time, but for Knative's one report of each flap of a pod.
// Whether a flapping pod outlives a rollout is chance, on stock as on Headroom.
func (h *History) WritesSince(t time.Duration) int {
	before, _ := slices.BinarySearch(h.Writes, t+1)
	writes := len(h.Writes) - before
	for _, revision := range h.Revisions {
		writes -= revision.flapsSince(t - longestLag)
	}
	return max(writes, 0)
}

// flapsSince counts the changes of the ready pods, and is 0 if the size has changed too.
func (t *Timeline) flapsSince(since time.Duration) (flaps int) {
	for i := len(t.Moments) - 1; i > 0 && t.Moments[i].At > since; i-- {
		switch now, before := t.Moments[i], t.Moments[i-1]; {
		case now.Asked != before.Asked:
			return 0
		case now.ReadyPods != before.ReadyPods:
			flaps++
		}
	}
	return flaps
}

// Failed counts the requests that got an error.
func (h *History) Failed() int { return h.count(func(r Result) bool { return r.Failed }) }

// WaitedOver counts the requests that waited longer than a time, or failed.
func (h *History) WaitedOver(d time.Duration) int {
	return h.count(func(r Result) bool { return r.Failed || r.Waited > d })
}

// Waiting adds up the time that the requests waited.
func (h *History) Waiting() (sum time.Duration) {
	for _, r := range h.Requests {
		sum += r.Waited
	}
	return sum
}

// PodSeconds adds up the time that the pods held a node, from time 0 until another.
func (h *History) PodSeconds(until time.Duration) (sum float64) {
	for _, revision := range h.Revisions {
		moments := append(revision.Between(0, until), Moment{At: until})
		for i, m := range moments[1:] {
			sum += float64(moments[i].Pods) * (m.At - moments[i].At).Seconds()
		}
	}
	return sum
}

func (h *History) count(counts func(Result) bool) (n int) {
	for _, r := range h.Requests {
		if counts(r) {
			n++
		}
	}
	return n
}

// At returns the State in force at a time.
func (t *Timeline) At(at time.Duration) (state State) {
	if i := t.after(at); i > 0 {
		state = t.Moments[i-1].State
	}
	return state
}

// after returns the index of the first Moment that is later than a time.
func (t *Timeline) after(at time.Duration) int {
	return sort.Search(len(t.Moments), func(i int) bool { return t.Moments[i].At > at })
}

// Between returns the Moments from one time until another, beginning with the one in force at first.
func (t *Timeline) Between(from, until time.Duration) []Moment {
	first := t.after(from)
	return append([]Moment{{from, t.At(from)}}, t.Moments[first:max(t.after(until-1), first)]...)
}

// ever reports whether something holds at any time from one until another.
func (t *Timeline) ever(from, until time.Duration, holds func(State) bool) bool {
	return slices.ContainsFunc(t.Between(from, until), func(m Moment) bool { return holds(m.State) })
}

// lasting returns the first Moment from which something holds for a while, before the run's end.
func (t *Timeline) lasting(while, end time.Duration, holds func(State) bool) (Moment, bool) {
	for _, m := range t.Moments {
		if holds(m.State) && m.At+while < end && !t.ever(m.At, m.At+while, func(s State) bool { return !holds(s) }) {
			return m, true
		}
	}
	return Moment{}, false
}

// Asked returns the least and the greatest replica count from one time until another.
func (t *Timeline) Asked(from, until time.Duration) (least, most int32) {
	moments, byAsked := t.Between(from, until), func(a, b Moment) int { return cmp.Compare(a.Asked, b.Asked) }
	return slices.MinFunc(moments, byAsked).Asked, slices.MaxFunc(moments, byAsked).Asked
}

// RoutedAt returns when the Revision first had traffic, or Never.
func (t *Timeline) RoutedAt() time.Duration {
	return t.First(-Never, func(s State) bool { return s.Percent > 0 })
}

// First returns the first change from a time on to a State that holds, or Never.
func (t *Timeline) First(from time.Duration, holds func(State) bool) time.Duration {
	if i := slices.IndexFunc(t.Moments, func(m Moment) bool { return m.At >= from && holds(m.State) }); i >= 0 {
		return t.Moments[i].At
	}
	return Never
}

// String lists, for each Service, its requests and the first changes of its Revisions from time 0 on.
func (o *Outcome) String() string {
	const mostLines = 60
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(o.Services)) {
		h := o.Services[name]
		fmt.Fprintf(&b, "%s: of %d requests, %d waited (%s in all) and %d failed\n", name, len(h.Requests), h.WaitedOver(Noticeable), seconds(h.Waiting()), h.Failed())
		lines := h.lines()
		table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
		for _, line := range lines[:min(len(lines), mostLines)] {
			fmt.Fprintf(table, "%9s\t%s\n", seconds(line.at), line.text)
		}
		_ = table.Flush() // A strings.Builder does not fail.
		if len(lines) > mostLines {
			fmt.Fprintf(&b, "%9s  the last of %d more changes\n", seconds(lines[len(lines)-1].at), len(lines)-mostLines)
		}
	}
	return b.String()
}

type line struct {
	at   time.Duration
	text string
}

func (h *History) lines() (lines []line) {
	for i, revision := range h.Revisions {
		last, moments := "", revision.Between(0, Never)
		for j, m := range moments {
			// What lasts less than a second is a step between two States.
			if passing := j+1 < len(moments) && moments[j+1].At-m.At < time.Second; m.State != (State{}) && !passing && m.String() != last {
				last, lines = m.String(), append(lines, line{m.At, fmt.Sprintf("v%d\t%v", i+1, m.State)})
			}
		}
		for _, m := range revision.Refusals {
			lines = append(lines, line{m.At, fmt.Sprintf("v%d\t\t\t\tthe quota refuses a pod of %d", i+1, m.Asked)})
		}
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
	return lines
}

func (s State) String() string {
	var notes phrases
	notes.add(s.Answer >= 0 && s.Answer != s.Asked, "answer %d", s.Answer)
	notes.add(s.Placed < s.Asked, "%d without a place", s.Asked-s.Placed)
	notes.add(s.Fibers != Fibers{}, "room for %d of %d fibers (%d counted, %d grants)", s.Working, s.Wanted, s.Counted, s.Grants)
	notes.add(s.Reasons != "", "%s", s.Reasons)
	notes.add(s.Total > 0 && s.Total != s.Asked, "explain says %d", s.Total)
	notes.add(s.WaitingFor != "", "kept unready")
	notes.add(s.Room != "", "%s", s.Room)
	notes.add(s.Warnings != "", "%s", s.Warnings)
	return fmt.Sprintf("%d%%\t%d of %d pods\tReady=%s\t%v", s.Percent, s.ReadyPods, s.Asked, s.Ready, notes)
}
