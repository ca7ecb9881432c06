package cli

import (
	"cmp"
	"fmt"

	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
	"github.com/headroom/headroom/pkg/apis/settings"
)

func (s *simulation) runLampyr() error {
	if !s.Stock {
		s.Settings["max-fibers"] = cmp.Or(s.Settings["max-fibers"], fmt.Sprint(settings.FiberLimit))
	}
	result, err := simulator.RunLampyr(s.trace.Requests, s.Options)
	if err != nil {
		return err
	}
	if s.json {
		return printJSON(s.out, struct {
			Trace trace.Summary `json:"trace"`
			*simulator.LampyrResult
		}{s.summary, result})
	}
	rows := [][]string{{"Limit", "Lost", "Shed", "Dropped", "Mean memory", "Changes", "Final limit"}}
	add := func(name string, r *simulator.LampyrResult) {
		rows = append(rows, []string{
			name, fmt.Sprintf("%.2f%%", r.LostPercent), fmt.Sprint(r.Shed), fmt.Sprint(r.Dropped),
			fmt.Sprintf("%.0f MiB", r.MeanMemoryMiB), fmt.Sprint(r.Changes), fmt.Sprint(r.FinalLimit),
		})
	}
	if s.Stock {
		add("Fixed", result)
		return s.printTable(rows)
	}
	for _, limit := range []string{"100", fmt.Sprint(settings.FiberLimit)} {
		o := s.Options
		o.Settings = map[string]string{"max-scale": limit}
		fixed, err := simulator.RunLampyr(s.trace.Requests, o)
		if err != nil {
			return err
		}
		add("Fixed at "+limit, fixed)
	}
	add(runName(s.Options, false), result)
	return s.printTable(rows)
}
