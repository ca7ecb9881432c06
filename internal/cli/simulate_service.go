package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/headroom/headroom/internal/sim/recommend"
	"github.com/headroom/headroom/internal/sim/report"
	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// runService replays one Service.
func (s *simulation) runService() error {
	advice, sides := &recommend.Advice{}, s.sides()
	var err error
	if s.recommend || s.report != "" {
		progress, done := s.progress("Trying settings")
		if s.recommend {
			advice, err = recommend.Recommend(s.trace.Requests, s.Options, s.waitTarget, progress)
		} else {
			advice.Trials, err = recommend.Survey(s.trace.Requests, s.Options, s.waitTarget, progress)
		}
		if done(); err != nil {
			return err
		}
	}
	if s.recommend {
		sides = slices.DeleteFunc(sides, func(o simulator.Options) bool { return !o.Stock })
		for _, pick := range advice.Picks {
			o := s.Options
			o.Stock, o.Settings = pick.Stock, pick.Settings
			sides = append(sides, o)
		}
	}

	for i := range sides {
		// The part that was tuned on is still replayed, so that the held-out one finds the pods and what auto has learned.
		if sides[i].Warmup = max(s.Warmup, advice.HeldOutFrom); s.report != "" {
			sides[i].Points = report.Points
		}
	}
	results, err := recommend.RunEach(s.trace.Requests, sides)
	if err != nil {
		return err
	}
	var runs []report.Run
	for i, o := range sides {
		runs = append(runs, report.Run{Name: runName(o, o.Stock && i >= len(sides)-len(advice.Picks)), Result: results[i]})
	}
	if err := s.present(runs, advice); err != nil || !s.recommend || advice.Picks[len(advice.Picks)-1].WaitedPercent <= s.waitTarget {
		return err
	}
	return fmt.Errorf("no setting that was tried lets at most %g%% wait; the closest is shown. Requests at the very start wait for the first pods: try --warmup", s.waitTarget)
}

// sides returns the Options of each row. The last is the one that was asked for.
func (s *simulation) sides() (sides []simulator.Options) {
	o := s.Options
	if forPerson := !s.json || s.report != ""; s.Stock || forPerson && s.Settings["fiber-template"] == "" {
		o.Stock = true
		sides = append(sides, o)
	}
	if s.Stock {
		return sides
	}
	if o.Stock = false; s.suggestsAuto() {
		o.Settings = map[string]string{"scale-buffer": "auto"}
		maps.Copy(o.Settings, s.Settings)
	}
	return append(sides, o)
}

// suggestsAuto reports whether Headroom would only repeat stock's row, so that a person is better served by auto.
func (s *simulation) suggestsAuto() bool {
	scales := func(name string) bool { return settings.Known(name) && !strings.HasPrefix(name, "scale-buffer-wait-") }
	return !s.json && s.requestsOut == "" && s.RolloutAt == 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(s.Settings)), scales)
}

// verdict says what a recommendation's figures are of, and what follows from them. The last of the runs are its picks.
func (s *simulation) verdict(runs []report.Run, advice *recommend.Advice) (lines []string) {
	ours, tuned := runs[len(runs)-1], advice.Picks[len(advice.Picks)-1]
	switch rest := time.Duration(s.summary.SpanSeconds*float64(time.Second)) - advice.HeldOutFrom; {
	case advice.HeldOutFrom > 0:
		lines = append(lines, fmt.Sprintf("The settings were tuned on the first %v. The figures are for the other %v, which the search did not see.", advice.HeldOutFrom, rest.Round(time.Second)))
	case s.RolloutAt > 0:
		lines = append(lines, "With a rollout the trace is not split, so the settings were tuned with hindsight. Expect more waiting than shown.")
	default:
		lines = append(lines, "The trace is too short to split, so the settings were tuned with hindsight. Expect more waiting than shown.")
	}
	if tuned.WaitedPercent <= s.waitTarget && ours.WaitedPercent > s.waitTarget {
		lines = append(lines, fmt.Sprintf("The recommendation misses the target of %g%% there: %.2f%% wait, against %.2f%% where it was tuned. Give a longer trace, or a lower --wait-percentage.",
			s.waitTarget, ours.WaitedPercent, tuned.WaitedPercent))
	}
	if s.stockIsAsGood(runs, advice) {
		lines = append(lines, "Tuned stock is as good: for this load you do not need Headroom.")
	}
	return lines
}

func (s *simulation) stockIsAsGood(runs []report.Run, advice *recommend.Advice) bool {
	return len(advice.Picks) == 2 && recommend.AsGood(runs[len(runs)-2].Result, runs[len(runs)-1].Result, s.waitTarget)
}
