package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/headroom/headroom/internal/base/words"
	"github.com/headroom/headroom/internal/sim/recommend"
	"github.com/headroom/headroom/internal/sim/report"
	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
)

// runPool replays Services that share GPUs. It prints the replay that was asked for first, since the search takes several more.
func (s *simulation) runPool() error {
	services := s.trace.Services
	if services == nil {
		services = map[string][]simulator.Request{s.title: s.trace.Requests}
	}
	names, sides := slices.Sorted(maps.Keys(services)), s.sides()
	slices.SortStableFunc(names, func(a, b string) int { return len(services[b]) - len(services[a]) })
	var pools []*recommend.Pool
	for _, o := range sides {
		var members []simulator.Member
		for _, name := range names {
			members = append(members, simulator.Member{Name: printable(name), Requests: services[name], Options: o})
		}
		pools = append(pools, recommend.NewPool(members))
	}
	points := 0
	if s.report != "" {
		points = report.PoolPoints
	}
	results, err := recommend.Replay(pools, s.gpus, points)
	if err != nil {
		return err
	}
	page := report.PoolPage{Title: s.title, Conditions: s.conditionsInOneLine(), WarmupSeconds: s.Warmup.Seconds()}
	for i, o := range sides {
		page.Runs = append(page.Runs, report.PoolRun{Name: runName(o, false), PoolResult: results[i], Totals: pools[i].Totals})
	}
	if !s.json {
		if err := s.printPool(page); err != nil {
			return err
		}
	}

	var fewest []int
	if !s.json || s.gpus == recommend.Unlimited {
		progress, done := s.progress("Looking for the fewest GPUs")
		fewest, err = recommend.FewestGPUs(pools, s.gpus, s.waitTarget, progress)
		if done(); err != nil {
			return err
		}
		page.Notes = s.sizing(page.Runs, fewest)
	}
	if !s.json {
		say(s.out, "\n%s", strings.Join(page.Notes, "\n"))
	} else if err := s.printPoolJSON(*results[len(results)-1], names, fewest); err != nil {
		return err
	}

	if s.report != "" {
		progress, done := s.progress("Replaying other sizes for the report")
		page.Sizes, err = recommend.Sweep(pools, progress)
		if done(); err != nil {
			return err
		}
	}
	return writeFile(s.report, page.Write)
}

// printable quotes a name from a trace if it could move a terminal's cursor, or break a table.
func printable(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}

func (s *simulation) printPool(page report.PoolPage) error {
	if err := s.printTable(page.ServiceTable()); err != nil {
		return err
	}
	say(s.out, "")
	if err := writeTable(s.out, page.TotalTable()); err != nil {
		return err
	}
	s.noteTimeouts(page.Runs[0].Total, page.Runs[len(page.Runs)-1].Total)
	return nil
}

func (s *simulation) sizing(runs []report.PoolRun, fewest []int) (lines []string) {
	for i, run := range runs {
		if fewest[i] > 0 {
			lines = append(lines, fmt.Sprintf("%s: the fewest GPUs on which at most %g%% wait are %d.", run.Name, s.waitTarget, fewest[i]))
			continue
		}
		unlimited := run.Totals[recommend.Unlimited]
		lines = append(lines, fmt.Sprintf("%s: more GPUs do not bring the waiting to %g%%. With all that it asks for, %s at the peak, %.2f%% wait.",
			run.Name, s.waitTarget, words.Count(unlimited.PeakPods, "GPU"), unlimited.WaitedPercent))
	}
	return lines
}

// printPoolJSON has the totals where one Service's figures would be. It takes the Services' names as the source has them.
func (s *simulation) printPoolJSON(result simulator.PoolResult, names []string, fewest []int) error {
	object := struct {
		Trace trace.Summary `json:"trace"`
		GPUs  int           `json:"gpus,omitempty"`
		// FewestGPUs is left out if it was not looked for, or no number meets the target.
		FewestGPUs int `json:"fewest_gpus,omitempty"`
		simulator.Result
		GPUHours float64                   `json:"gpu_hours"`
		Services []simulator.ServiceResult `json:"services"`
	}{Trace: s.summary, GPUs: s.gpus, Result: result.Total, GPUHours: result.GPUHours, Services: slices.Clone(result.Services)}
	for i, name := range names {
		object.Services[i].Name = name
	}
	if fewest != nil {
		object.FewestGPUs = fewest[len(fewest)-1]
	}
	return printJSON(s.out, object)
}
