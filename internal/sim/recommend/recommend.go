// Package recommend searches for the cheapest settings that keep waiting within a target.
package recommend

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/knative/annotations"
	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// Trial is one replay.
type Trial struct {
	// Family is the kind of setting that was varied, and Settings includes the user's own.
	Family   string            `json:"-"`
	Settings map[string]string `json:"settings,omitzero"`
	*simulator.Result
}

// family is a range of settings in which a higher step costs more and waits less.
type family struct {
	name     string
	steps    int
	settings func(step int) map[string]string
}

// Search is a search that has not run yet.
type Search struct {
	requests []simulator.Request
	base     simulator.Options
	target   float64
	families []family
}

// New prepares a search around the user's options, for a target in percent.
func New(requests []simulator.Request, base simulator.Options, target float64) (*Search, error) {
	base.Points = 1
	result, err := simulator.Run(requests, base)
	if err != nil {
		return nil, err
	}
	// With as much as ever ran at once, nothing waits.
	most, floor := int(min(result.Timeline[0].Demand, 10000)), "min-scale"
	if base.Settings["fiber-template"] != "" {
		floor = "min-fibers"
	}
	base.Points = 0
	s := &Search{requests: requests, base: base, target: target}

	for _, utilization := range []string{"70", "100"} {
		add := func(name, setting string, steps int, value func(int) string) {
			s.families = append(s.families, family{name, steps, func(step int) map[string]string {
				settings := map[string]string{setting: value(step)}
				if utilization != "70" {
					settings["target-utilization-percentage"] = utilization
				}
				return settings
			}})
		}
		add(floor, floor, min(most, s.ceiling(floor))+1, strconv.Itoa)
		if !base.Stock {
			add("a count", "scale-buffer", most+1, strconv.Itoa)
			add("a percentage", "scale-buffer", 201, func(step int) string { return fmt.Sprint(5*step, "%") })
		}
	}
	if waits := []string{"50", "20", "10", "5", "2", "1", "0.5", "0.2", "0.1", "0.01"}; !base.Stock {
		s.families = append(s.families, family{"auto", len(waits), func(step int) map[string]string {
			return map[string]string{"scale-buffer": "auto", "scale-buffer-wait-percentage": waits[step]}
		}})
	}
	return s, nil
}

// ceiling returns the user's upper bound on a floor.
func (s *Search) ceiling(floor string) int {
	given := annotations.Prefixed(s.base.Settings)
	if floor == "min-fibers" {
		defaults, _ := settings.FromConfigMap(nil)
		inForce, _ := defaults.WithAnnotations(given) // The replay reports any problem.
		return int(inForce.Fibers.Max)
	}
	if n, err := strconv.Atoi(autoscaling.MaxScaleAnnotation.Value(given)); err == nil && n > 0 {
		return n
	}
	return math.MaxInt
}

// MostTrials returns how many replays Run may make.
func (s *Search) MostTrials() (trials int) {
	for _, f := range s.families {
		trials += int(math.Ceil(math.Log2(float64(f.steps + 1))))
	}
	return trials
}

// Run bisects each family, and returns every trial. It calls progress after each.
func (s *Search) Run(progress func()) ([]Trial, error) {
	var trials []Trial
	for _, f := range s.families {
		for low, high := 0, f.steps; low < high; progress() {
			step, o := (low+high)/2, s.base
			o.Settings = map[string]string{}
			maps.Copy(o.Settings, s.base.Settings)
			maps.Copy(o.Settings, f.settings(step))
			result, err := simulator.Run(s.requests, o)
			if err != nil {
				return nil, err
			}
			result.Starts = nil
			if trials = append(trials, Trial{f.name, o.Settings, result}); result.WaitedPercent <= s.target {
				high = step
			} else {
				low = step + 1
			}
		}
	}
	return trials, nil
}

// Best returns the cheapest trial that meets the target or, with false, the one that comes closest.
func Best(trials []Trial, target float64) (Trial, bool) {
	best := slices.MinFunc(trials, func(a, b Trial) int {
		return cmp.Or(cmp.Compare(max(a.WaitedPercent, target), max(b.WaitedPercent, target)), cmp.Compare(a.MeanPods, b.MeanPods))
	})
	return best, best.WaitedPercent <= target
}
