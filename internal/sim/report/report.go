// Package report draws replays as one HTML page that needs no network.
package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"image/color"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/headroom/headroom/internal/sim/recommend"
	"github.com/headroom/headroom/internal/sim/simulator"
)

// Points is how long a Timeline should be.
const Points = 900

// Run is a replay under a name.
type Run struct {
	Name string
	*simulator.Result
}

// Page is the content of a report.
type Page struct {
	Title, Conditions string
	// WarmupSeconds is left out of the plots, as it is of the figures.
	WarmupSeconds float64
	Notes         []string
	// Runs are drawn over time. The Marked ones are drawn among the Trials, so they are of the same requests as those.
	Runs, Marked []Run
	Trials       []recommend.Trial
}

type figure struct {
	Title, Caption string
	draw           func() (*plot.Plot, error)
}

// content is what any page has beside its figures. A table's first row is its header.
type content struct {
	Title, Conditions string
	Summary           [][]string
	Notes             []string
	Details           [][]string
}

var (
	//go:embed page.html
	pageText string
	page     = template.Must(template.New("page").Parse(pageText))

	grey = color.RGBA{0x99, 0x99, 0x99, 0xff}
	// These can be told apart with the common kinds of colour blindness.
	palette = []color.Color{
		color.RGBA{0xd5, 0x5e, 0x00, 0xff}, color.RGBA{0x00, 0x72, 0xb2, 0xff}, color.RGBA{0x00, 0x9e, 0x73, 0xff},
		color.RGBA{0xcc, 0x79, 0xa7, 0xff}, color.RGBA{0xe6, 0x9f, 0x00, 0xff}, color.RGBA{0x56, 0xb4, 0xe9, 0xff}, color.Black,
	}
)

// Table has a header, and a row for each Run.
func Table(runs []Run) [][]string {
	rows := [][]string{{"Autoscaler", "Waited", "p99 wait", "Mean pods", "Peak pods", "Timed out"}}
	for _, r := range runs {
		rows = append(rows, []string{
			r.Name, percent(r.WaitedPercent), fmt.Sprintf("%.2f s", r.WaitP99Seconds), fmt.Sprintf("%.1f", r.MeanPods), fmt.Sprint(r.PeakPods), fmt.Sprint(r.TimedOut),
		})
	}
	return withoutZeros(rows)
}

// legendWidth is in characters.
const legendWidth = 80

func shortened(name string, most int) string {
	if utf8.RuneCountInString(name) > most {
		return fmt.Sprintf("%.*s…", most-1, name)
	}
	return name
}

func percent(value float64) string { return fmt.Sprintf("%.2f%%", value) }

// withoutZeros leaves out a table's last column if that has only zeros.
func withoutZeros(rows [][]string) [][]string {
	last := len(rows[0]) - 1
	if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[last] != "0" }) {
		for i := range rows {
			rows[i] = rows[i][:last]
		}
	}
	return rows
}

// Write writes the page.
func (p Page) Write(w io.Writer) error {
	return content{Title: p.Title, Conditions: p.Conditions, Summary: Table(p.Runs), Notes: p.Notes}.write(w, []figure{
		{"Demand and capacity", "Demand is the requests that would run at once if none had to wait. Where it is above a capacity, requests wait.", p.capacity},
		{"Waits", "The longest wait of a request that arrived at that time.", p.waits},
		{"Cost against waiting", "Each mark is one setting, on the requests that the search saw. Lower left is better.", p.tradeOff},
	})
}

func (c content) write(w io.Writer, figures []figure) error {
	type picture struct {
		Title, Caption string
		Image          template.URL
	}
	var pictures []picture
	for _, f := range figures {
		drawn, err := f.draw()
		if err != nil {
			return err
		}
		image, err := encode(drawn)
		if err != nil {
			return err
		}
		pictures = append(pictures, picture{f.Title, f.Caption, image})
	}
	return page.Execute(w, struct {
		content
		Figures []picture
	}{c, pictures})
}

// encode makes an image of the plot, in which a name from the user can be nothing but text.
func encode(p *plot.Plot) (template.URL, error) {
	canvas, err := p.WriterTo(10*vg.Inch, 3.4*vg.Inch, "svg")
	if err != nil {
		return "", err
	}
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return "", err
	}
	return template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg.Bytes())), nil //nolint:gosec // Base64 cannot end the attribute.
}

func newPlot(x, y string) *plot.Plot {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text, p.Y.Min, p.Y.Max, p.Legend.Top = x, y, 0, 1, true
	p.Legend.Padding = 3
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{Y: 0xe4}
	p.Add(grid)
	return p
}

// roomForLegend raises the top of a plot above its data.
func roomForLegend(p *plot.Plot, entries int) *plot.Plot {
	p.Y.Max *= 1 + 0.09*float64(entries)
	return p
}

func (p Page) line(to *plot.Plot, run Run, name string, c color.Color, value func(simulator.Point) float64) error {
	var points plotter.XYs
	label, unit := timeAxis(run.Timeline[len(run.Timeline)-1].At)
	to.X.Label.Text = label
	for i, point := range run.Timeline {
		if point.At >= p.WarmupSeconds || i == len(run.Timeline)-1 {
			points = append(points, plotter.XY{X: point.At / unit, Y: value(point)})
		}
	}
	line, err := plotter.NewLine(points)
	if err != nil {
		return err
	}
	line.Color, line.StepStyle = c, plotter.PostStep
	to.Add(line)
	to.Legend.Add(name, line)
	return nil
}

func (p Page) overTime(drawn *plot.Plot, value func(simulator.Point) float64) (*plot.Plot, error) {
	for i, run := range p.Runs {
		if err := p.line(drawn, run, shortened(run.Name, legendWidth), palette[i%len(palette)], value); err != nil {
			return nil, err
		}
	}
	return roomForLegend(drawn, len(p.Runs)+1), nil
}

// timeAxis returns the label for so many seconds, and the seconds in its unit.
func timeAxis(seconds float64) (string, float64) {
	if seconds > 6*3600 {
		return "Hours from the first request", 3600
	}
	return "Minutes from the first request", 60
}

func (p Page) capacity() (*plot.Plot, error) {
	drawn := newPlot("", "Requests at once")
	if err := p.line(drawn, p.Runs[0], "Demand", grey, func(point simulator.Point) float64 { return point.Demand }); err != nil {
		return nil, err
	}
	return p.overTime(drawn, func(point simulator.Point) float64 { return point.Capacity })
}

func (p Page) waits() (*plot.Plot, error) {
	return p.overTime(newPlot("", "Seconds"), func(point simulator.Point) float64 { return point.Wait })
}

func (p Page) tradeOff() (*plot.Plot, error) {
	drawn, families := newPlot("Mean pods", "Requests that waited (%)"), map[string]plotter.XYs{}
	for _, trial := range p.Trials {
		family := trial.Family
		if trial.Stock {
			family = "stock's settings"
		}
		families[family] = append(families[family], plotter.XY{X: trial.MeanPods, Y: trial.WaitedPercent})
	}
	mark := func(name string, points plotter.XYs, style draw.GlyphStyle) error {
		scatter, err := plotter.NewScatter(points)
		if err == nil {
			scatter.GlyphStyle = style
			drawn.Add(scatter)
			drawn.Legend.Add(shortened(name, legendWidth), scatter)
		}
		return err
	}
	const hollowShapes = 5
	for i, name := range slices.Sorted(maps.Keys(families)) {
		if err := mark("Tried: "+name, families[name], draw.GlyphStyle{Color: palette[(len(p.Runs)+i)%len(palette)], Radius: 3, Shape: plotutil.Shape(i % hollowShapes)}); err != nil {
			return nil, err
		}
	}
	for i, run := range p.Marked {
		point := plotter.XYs{{X: run.MeanPods, Y: run.WaitedPercent}}
		if err := mark(run.Name, point, draw.GlyphStyle{Color: palette[(len(p.Runs)-len(p.Marked)+i)%len(palette)], Radius: 5, Shape: draw.CircleGlyph{}}); err != nil {
			return nil, err
		}
	}
	drawn.X.Max += (drawn.X.Max - drawn.X.Min) / 2
	return drawn, nil
}
