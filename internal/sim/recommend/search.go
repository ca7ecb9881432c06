package recommend

import (
	"cmp"
	"maps"
	"slices"

	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// refinements is how many times a further setting is added to the best so far.
const refinements = 2

// family is a bisection of one ladder, beside settings that stay.
type family struct {
	ladder
	stock bool
	fixed map[string]string
	// The lowest step that meets the target is from low to high. The next trial is at most stride from the last.
	low, high, next, stride int

	best     Trial
	bestStep int
	// leastPods is the cost of the highest step that has missed the target.
	leastPods float64
	varied    bool
}

type search struct {
	requests []simulator.Request
	base     simulator.Options
	target   float64
	progress func()

	load     load
	families []*family
	trials   []Trial
}

func survey(requests []simulator.Request, base simulator.Options, target float64, progress func()) (*search, error) {
	s := &search{requests: requests, base: base, target: target, progress: progress, load: measure(requests, base)}
	return s, s.run(s.firstFamilies())
}

// sides returns the values of Options.Stock to search for.
func (s *search) sides() []bool {
	if s.base.Stock || s.fibers() {
		return []bool{s.base.Stock}
	}
	return []bool{true, false}
}

func (s *search) fibers() bool { return !s.base.Stock && s.base.Settings["fiber-template"] != "" }

// run bisects the families side by side, one step of each in a round. So the outcome does not depend on the number of cores.
func (s *search) run(open []*family) error {
	s.families = append(s.families, open...)
	for len(open) > 0 {
		trials, err := inParallel(open, workers(len(s.requests)), s.try)
		if err != nil {
			return err
		}
		s.trials = append(s.trials, trials...)
		for i, f := range open {
			f.note(trials[i], s.target)
		}
		open = slices.DeleteFunc(open, func(f *family) bool {
			best := s.leader(f.stock).best
			return f.low >= f.high || best.WaitedPercent <= s.target && f.leastPods >= best.MeanPods
		})
	}
	return nil
}

func (s *search) try(f *family) (Trial, error) {
	o := s.base
	o.Stock, o.Settings = f.stock, merged(s.base.Settings, f.fixed, f.steps[f.next])
	maps.DeleteFunc(o.Settings, func(name, value string) bool {
		return value == "" || f.stock && settings.Known(name) && name != settings.WaitTimeName
	})
	result, err := simulator.Run(s.requests, o)
	if err != nil {
		return Trial{}, err
	}
	result.Starts = nil
	s.progress()
	return Trial{f.name, f.stock, o.Settings, result}, nil
}

func (f *family) note(trial Trial, target float64) {
	if f.best.Result == nil || compare(trial, f.best, target) < 0 {
		f.best, f.bestStep = trial, f.next
	}
	if trial.WaitedPercent <= target {
		f.high = f.next
	} else {
		f.low, f.leastPods = f.next+1, trial.MeanPods
	}
	f.next = min(max((f.low+f.high)/2, f.next-f.stride), f.next+f.stride)
	f.stride *= 3
}

// compare puts the cheapest trial that meets the target first or, if none does, the one that comes closest.
// Each setting counts as 1% more pods, since a smaller gain is likely to be chance.
func compare(a, b Trial, target float64) int {
	cost := func(t Trial) float64 { return t.MeanPods * (1 + 0.01*float64(len(t.Settings))) }
	return cmp.Or(cmp.Compare(max(a.WaitedPercent, target), max(b.WaitedPercent, target)), cmp.Compare(cost(a), cost(b)))
}

// leader returns the family with a side's best trial.
func (s *search) leader(stock bool) *family {
	side := slices.DeleteFunc(slices.Clone(s.families), func(f *family) bool { return f.stock != stock })
	return slices.MinFunc(side, func(a, b *family) int { return compare(a.best, b.best, s.target) })
}

func merged(all ...map[string]string) map[string]string {
	together := map[string]string{}
	for _, each := range all {
		maps.Copy(together, each)
	}
	return together
}
