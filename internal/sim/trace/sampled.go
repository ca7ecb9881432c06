package trace

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// weighted is a row of a sampled log, and how many requests it stands for.
type weighted struct {
	simulator.Request
	weight int
}

// fillIn draws the requests that a sampled log has left out.
func (t *table) fillIn(trace *Trace) error {
	total := floats.Sum(t.weights)
	if !(total <= float64(MostRequests-t.earlier.requests)) {
		return ErrTooLarge
	}
	rows := make([]weighted, len(t.rows))
	for i, row := range t.rows {
		rows[i] = weighted{row, int(t.weights[i])}
	}
	services, filled := byService(t.services, rows), map[string][]simulator.Request{}
	if services == nil {
		services = map[string][]weighted{"": rows}
	} else {
		trace.Services = filled
	}
	trace.Drawn, trace.Requests = true, nil
	for _, name := range slices.Sorted(maps.Keys(services)) {
		filled[name] = drawBetween(services[name], t.streamOf(name))
		trace.Requests = append(trace.Requests, filled[name]...)
	}
	trace.warn("the log is a sample: by %.40q its %d rows stand for %.0f requests, and bursts of only a few rows are lost", t.columns.weight.name, len(rows), total)
	return nil
}

// steadyStretches divides rows, which are in order, wherever their rate changes by more than chance.
// Else the chance of which requests were logged would pass for bursts.
func steadyStretches(rows []weighted) [][]weighted {
	// So many rows tell a rate to within 5%. Among many more, frequent bursts would even out.
	const enough = 400
	count, first, length := float64(len(rows)), rows[0].Arrival, rows[len(rows)-1].Arrival-rows[0].Arrival
	// By Kolmogorov's test, a steady rate gets so many rows ahead or behind once in a thousand times.
	furthest, cut := 1.95*math.Sqrt(count), 0
	for i := 2; i < len(rows)-1 && length > 0; i++ {
		ahead, behind := float64(i)-count*(rows[i-1].Arrival-first)/length, count*(rows[i].Arrival-first)/length-float64(i)
		if off := max(ahead, behind); off > furthest {
			furthest, cut = off, i
		}
	}
	if len(rows) > 2*enough {
		cut = len(rows) / 2
	} else if cut == 0 {
		return [][]weighted{rows}
	}
	return append(steadyStretches(rows[:cut]), steadyStretches(rows[cut:])...)
}

// drawBetween returns the rows' requests, with those that were left out at random times in each row's stretch.
func drawBetween(rows []weighted, series string) (requests []simulator.Request) {
	slices.SortFunc(rows, func(a, b weighted) int {
		return cmp.Or(cmp.Compare(a.Arrival, b.Arrival), cmp.Compare(a.Duration, b.Duration), a.weight-b.weight)
	})
	random := rand.New(rand.NewPCG(Seed, stream(series)))
	for _, stretch := range steadyStretches(rows) {
		from, until := stretch[0].Arrival, stretch[len(stretch)-1].Arrival
		for _, row := range stretch {
			requests = append(requests, row.Request)
			for range row.weight - 1 {
				requests = append(requests, simulator.Request{Arrival: from + (until-from)*random.Float64(), Duration: row.Duration})
			}
		}
	}
	return requests
}
