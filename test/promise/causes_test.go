package promise

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
	"github.com/headroom/headroom/test/internal/virtual"
)

// cause is a way in which Headroom is known to break the promise. Whoever mends one takes it off the list, and moves its story to the named ones.
type cause struct {
	name   string
	checks []Check
	// panics means that it is one of the controller's panics, which concern no one Service.
	panics bool
	// harmsJobs means that it can explain their waiting too.
	harmsJobs bool
	// explains looks for the cause's own marks in a Trial. It must be narrow, or it hides other faults: make mutants tells.
	explains func(harm) bool
	story    Scenario
}

const unknownCause = "no known cause"

// causeOf returns the first cause that explains a Finding.
func causeOf(t Trial, f Finding) string {
	h := harm{Trial: t, Finding: f}
	if i := slices.IndexFunc(t.Services, func(s Service) bool { return s.Name == f.Service }); i >= 0 {
		h.service = t.Services[i]
	} else if f.Service != JobsName && f.Aspect != Panics {
		return unknownCause
	}
	for _, c := range causes {
		if !t.StockTwice && (f.Service != JobsName || c.harmsJobs) && slices.Contains(c.checks, f.Check) && (f.Aspect == Panics) == c.panics && f.Aspect != Leftovers && c.explains(h) {
			return c.name
		}
	}
	return unknownCause
}

func TestEachCauseDoesItsHarm(t *testing.T) {
	if racing {
		t.Skip("Each story takes six draws, so it runs with make promise")
	}
	for _, c := range causes {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			v := Judge(c.story, beside(t, virtual.Play))
			if len(v.Harms) == 0 || slices.ContainsFunc(v.Harms, func(f Finding) bool { return causeOf(v.Trial, f) != c.name }) {
				t.Errorf("Its harms are %v. If it is mended, take it off the list.\n\n%v", v.Harms, v.Trial)
			} else if *show {
				t.Log(v.Trial)
			}
		})
	}
}

// harm is a Finding with its Trial and its Service.
type harm struct {
	Trial
	Finding
	service Service
}

func (h harm) revisions() []*Timeline {
	if h.Service == JobsName {
		return nil
	}
	return h.Headroom.Services[h.service.Name].Revisions
}

func everIn(revisions []*Timeline, holds func(State) bool) bool {
	return slices.ContainsFunc(revisions, func(r *Timeline) bool { return r.First(-Never, holds) != Never })
}

// ever looks at the Service's Revisions under Headroom, and anywhere at those of all Services.
func (h harm) ever(holds func(State) bool) bool { return everIn(h.revisions(), holds) }

func (h harm) anywhere(holds func(State) bool) bool {
	return slices.ContainsFunc(h.Services, func(s Service) bool { return everIn(h.Headroom.Services[s.Name].Revisions, holds) })
}

func (h harm) atTheEnd(holds func(*Timeline, State) bool) bool {
	return slices.ContainsFunc(h.revisions(), func(r *Timeline) bool { return holds(r, r.At(Never)) })
}

// after reports whether an Action of a kind befalls the Service, or the whole cluster, in some way.
func after[A Action](h harm, holds func(A, time.Duration) bool) bool {
	return slices.ContainsFunc(h.Story, func(e Event) bool {
		action, is := e.Action.(A)
		return is && (action.Target() == "" || action.Target() == h.service.Name) && (holds == nil || holds(action, e.At))
	})
}

func lacksRoom(s State) bool { return s.Placed < s.Asked || s.Bound == "room" && s.Asked < s.Demand }
func hasSpare(s State) bool  { return s.Total > s.Demand && s.Reasons != "" }

func because(reason string) func(State) bool {
	return func(s State) bool { return strings.Contains(s.Reasons, reason) }
}

func warned(reason string) func(State) bool {
	return func(s State) bool { return strings.Contains(s.Warnings, reason) }
}
