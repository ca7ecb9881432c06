package report

import (
	"cmp"
	"fmt"
	"image/color"
	"io"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"

	"github.com/headroom/headroom/internal/base/words"
	"github.com/headroom/headroom/internal/sim/simulator"
)

// PoolPoints is how many stretches the Holders should have.
const PoolPoints = 288

// longestName is the most characters of a Service's name in a table.
const longestName = 80

// PoolRun is a pool's replay under a name.
type PoolRun struct {
	Name string
	*simulator.PoolResult
	// Totals are those of the same Services on other numbers of GPUs.
	Totals map[int]simulator.Result
}

// PoolPage is the content of a pool's report.
type PoolPage struct {
	Title, Conditions string
	Notes             []string
	WarmupSeconds     float64
	// Runs have the same Services, in the same order.
	Runs []PoolRun
	// Sizes are the numbers of GPUs to draw the Totals for.
	Sizes []int
}

// TotalTable has a header, and a row for each Run.
func (p PoolPage) TotalTable() [][]string {
	rows := [][]string{{"All Services", "Waited", "p99 wait", "GPU-hours", "Peak GPUs", "Timed out"}}
	for _, r := range p.Runs {
		rows = append(rows, []string{
			r.Name, percent(r.Total.WaitedPercent), fmt.Sprintf("%.2f s", r.Total.WaitP99Seconds), fmt.Sprintf("%.1f", r.GPUHours), fmt.Sprint(r.Total.PeakPods), fmt.Sprint(r.Total.TimedOut),
		})
	}
	return withoutZeros(rows)
}

// ServiceTable has a header, and a row for each Service with the Runs side by side.
func (p PoolPage) ServiceTable() [][]string {
	rows := [][]string{{"Service", "Requests"}}
	for _, s := range p.Runs[0].Services {
		rows = append(rows, []string{shortened(s.Name, longestName), fmt.Sprint(s.Requests)})
	}
	add := func(heading string, cell func(simulator.ServiceResult) string) {
		for _, run := range p.Runs {
			autoscaler, _, _ := strings.Cut(run.Name, ",")
			rows[0] = append(rows[0], autoscaler+" "+heading)
			for i, s := range run.Services {
				rows[i+1] = append(rows[i+1], cell(s))
			}
		}
	}
	add("waited", func(s simulator.ServiceResult) string { return percent(s.WaitedPercent) })
	add("GPU-hours", func(s simulator.ServiceResult) string { return fmt.Sprintf("%.1f", s.GPUHours) })
	if slices.ContainsFunc(p.Runs, func(run PoolRun) bool { return run.Total.TimedOut > 0 }) {
		add("timed out", func(s simulator.ServiceResult) string { return fmt.Sprint(s.TimedOut) })
	}
	return rows
}

// Write writes the page.
func (p PoolPage) Write(w io.Writer) error {
	figures := []figure{{"Waiting against GPUs", "Each mark is a replay of all the Services on a pool of that size.", p.curve}}
	for _, run := range p.Runs {
		figures = append(figures, figure{"Who held the GPUs: " + run.Name, "The Services that held the most, and all others in grey. Each step is the mean of its time.",
			func() (*plot.Plot, error) { return p.holders(run) }})
	}
	return content{p.Title, p.Conditions, p.TotalTable(), p.Notes, p.ServiceTable()}.write(w, figures)
}

func (p PoolPage) curve() (*plot.Plot, error) {
	drawn := newPlot("GPUs in the pool", "Requests that waited (%)")
	drawn.X.Min, drawn.X.Tick.Marker = 0, plot.TickerFunc(func(_, _ float64) (ticks []plot.Tick) {
		for _, size := range p.Sizes {
			ticks = append(ticks, plot.Tick{Value: float64(size), Label: fmt.Sprint(size)})
		}
		return ticks
	})
	for i, run := range p.Runs {
		var points plotter.XYs
		for _, size := range p.Sizes {
			points = append(points, plotter.XY{X: float64(size), Y: run.Totals[size].WaitedPercent})
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return nil, err
		}
		line.Color, marks.Color, marks.Shape, marks.Radius = palette[i], palette[i], plotutil.Shape(i), 3
		drawn.Add(line, marks)
		drawn.Legend.Add(shortened(run.Name, legendWidth), line, marks)
	}
	return roomForLegend(drawn, 1), nil
}

// largest returns the Services to give a colour to, which are the same in every Run.
func (p PoolPage) largest() []int {
	order, hours := make([]int, len(p.Runs[0].Services)), make([]float64, len(p.Runs[0].Services))
	for i := range order {
		order[i] = i
		for _, run := range p.Runs {
			hours[i] += run.Services[i].GPUHours
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(hours[b], hours[a]) })
	return order[:min(len(order), len(palette))]
}

// holders stacks the Services. Each layer is filled down to zero, so the top one is drawn first.
func (p PoolPage) holders(run PoolRun) (*plot.Plot, error) {
	holders := run.Holders
	for len(holders) > 1 && holders[1].At <= p.WarmupSeconds {
		holders = holders[1:]
	}
	width := 1.0
	if len(run.Holders) > 1 {
		width = run.Holders[1].At
	}
	end := holders[len(holders)-1].At + width
	label, unit := timeAxis(end)
	drawn, largest := newPlot(label, "GPUs"), p.largest()
	layer := func(name string, fill color.Color, services []int) error {
		points := make(plotter.XYs, len(holders))
		for i, h := range holders {
			points[i].X = h.At / unit
			for _, service := range services {
				points[i].Y += h.GPUs[service]
			}
		}
		area, err := plotter.NewLine(append(points, plotter.XY{X: end / unit, Y: points[len(points)-1].Y}))
		if err == nil {
			area.FillColor, area.Width, area.StepStyle = fill, 0, plotter.PostStep
			drawn.Add(area)
			drawn.Legend.Add(shortened(name, 24), area)
		}
		return err
	}
	if others := len(run.Services) - len(largest); others > 0 {
		all := make([]int, len(run.Services))
		for i := range all {
			all[i] = i
		}
		if err := layer(words.Count(others, "other"), color.Gray{Y: 0xc8}, all); err != nil {
			return nil, err
		}
	}
	for i, service := range slices.Backward(largest) {
		if err := layer(run.Services[service].Name, palette[i], largest[:i+1]); err != nil {
			return nil, err
		}
	}
	// The Runs share a scale, and the legend stands beside the data.
	for _, other := range p.Runs {
		for _, h := range other.Holders[len(run.Holders)-len(holders):] {
			drawn.Y.Max = max(drawn.Y.Max, floats.Sum(h.GPUs))
		}
	}
	drawn.X.Max += (drawn.X.Max - drawn.X.Min) / 4
	drawn.X.Tick.Marker = clockTicks(end / unit)
	return drawn, nil
}

// clockTicks marks round minutes or hours up to the end of the data, and none under the legend.
func clockTicks(end float64) (ticks plot.ConstantTicks) {
	step := 1.0
	for _, step = range []float64{1, 2, 3, 6, 12, 24, 60, 120, 240} {
		if end/step <= 10 {
			break
		}
	}
	for at := 0.0; at <= end; at += step {
		ticks = append(ticks, plot.Tick{Value: at, Label: fmt.Sprint(at)})
	}
	return ticks
}
