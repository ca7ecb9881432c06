package trace

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/headroom/headroom/internal/base/words"
	"github.com/headroom/headroom/internal/sim/simulator"
)

// Seed is what arrivals are drawn with.
const Seed = 1

var (
	// formatted matches a value as a Grafana panel shows it, such as 1.5K req/s.
	formatted = regexp.MustCompile(`^(.*\d)\s*([mkKM]|Mil)??\s*((?i:(?:req|reqs|requests|ops|c)?/(?:s|sec|m|min)|reqps|rps|rpm|opm|ops|cps|req|reqs|requests))?$`)
	multiples = map[string]float64{"": 1, "m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6}
	perMinute = regexp.MustCompile(`(?i)(/ ?m|/ ?min|/ ?minute|per[ _]?min|per[ _]?minute|\brpm|_rpm|\bopm)[)\]]?$`)
	perHour   = regexp.MustCompile(`(?i)(/ ?h|/ ?hour|per[ _]?hour)[)\]]?$`)
	perSecond = regexp.MustCompile(`(?i)(/ ?s|/ ?sec|per[ _]?sec|per[ _]?second|rps|qps|\brate)[)\]]?$|^(sum.*)?\bi?rate\(`)
)

var errNoCounts = fmt.Errorf("the counts add up to %w", ErrEmpty)

// Sample is the load of the step that ends at a time, in seconds. Its Requests need not be whole.
type Sample struct{ End, Requests, Duration float64 }

// Draw returns so many requests as the samples have, at random times within each step. Series with different names
// get different times: with the same ones, their bursts would fall together.
func Draw(samples []Sample, step float64, series string) ([]simulator.Request, error) {
	total := 0.0
	for _, s := range samples {
		total += s.Requests
	}
	if !(total <= MostRequests) {
		return nil, ErrTooLarge
	} else if total < 0.5 {
		return nil, errNoCounts
	}
	random, requests, due := rand.New(rand.NewPCG(Seed, stream(series))), make([]simulator.Request, 0, int(total)+1), 0.5
	for _, s := range samples {
		for due += s.Requests; due >= 1; due-- {
			requests = append(requests, simulator.Request{Arrival: s.End - step*random.Float64(), Duration: s.Duration})
		}
	}
	sort(requests)
	return requests, nil
}

func stream(series string) uint64 { return uint64(crc32.ChecksumIEEE([]byte(series))) << 1 }

// load reads a count, or a rate in requests a second.
func (t *table) load(value string, c column) (float64, error) {
	parts := formatted.FindStringSubmatch(value)
	if parts == nil {
		parts = []string{value, value, "", ""}
	}
	number, isRate := 0.0, t.options.RateColumn != ""
	var err error
	if !isRate && parts[2] == "" && strings.Contains(parts[1], ",") && !t.numbers.commaIsUsual && !t.numbers.sawComma && t.numbers.mark == 0 {
		number, err = t.numbers.whole(parts[1])
	} else {
		number, err = t.numbers.decimal(parts[1])
	}
	switch unit := strings.ToLower(parts[3]); {
	case errors.Is(err, errNoNumber):
		return 0, errors.New("is not a number")
	case !isRate && unit != "" && !slices.Contains([]string{"req", "reqs", "requests"}, unit):
		return 0, errors.New("is a rate: use --rate-column")
	case isRate && perMinute.MatchString(cmp.Or(unit, c.name)):
		number /= 60
	case isRate && unit == "" && perHour.MatchString(c.name):
		number /= 3600
	}
	return number * multiples[parts[2]], err
}

// drawInto draws the requests of a file whose rows are counts or rates. Rows of one time, as of several pods, add up.
func (t *table) drawInto(trace *Trace) error {
	samples := make([]Sample, len(t.rows))
	for i, row := range t.rows {
		samples[i] = Sample{row.Arrival, t.loads[i], row.Duration}
	}
	series := byService(t.services, samples)
	if sortSamples(samples); series == nil {
		series = map[string][]Sample{"": slices.Clone(samples)}
	}
	names := slices.Sorted(maps.Keys(series))
	var inTurn []Sample
	var ownGaps []float64
	for _, name := range names {
		sortSamples(series[name])
		inTurn, ownGaps = append(inTurn, series[name]...), append(ownGaps, gaps(series[name])...)
	}
	step := usualStep(ownGaps, gaps(samples))
	if step == 0 {
		return errors.New("counts and rates need rows at two times at least, to tell how long a row lasts")
	}
	t.warnOfCounts(trace, samples, inTurn, step)

	drawn := map[string][]simulator.Request{}
	trace.Drawn, trace.Requests = true, nil
	for _, name := range names {
		own, inThisFile := slices.DeleteFunc(series[name], lacksValue), name+strings.Repeat("+", t.earlier.files)
		if t.options.RateColumn != "" {
			ratesToCounts(own, step, inThisFile)
		}
		requests, err := Draw(own, step, inThisFile)
		if errors.Is(err, ErrEmpty) {
			continue
		} else if err != nil || t.earlier.requests+len(trace.Requests)+len(requests) > MostRequests {
			return cmp.Or(err, ErrTooLarge)
		}
		drawn[name], trace.Requests = requests, append(trace.Requests, requests...)
	}
	if len(drawn) == 0 {
		return errNoCounts
	} else if t.services != nil {
		trace.Services = drawn
	}
	return nil
}

func sortSamples(samples []Sample) {
	slices.SortFunc(samples, func(a, b Sample) int {
		return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Requests, b.Requests), cmp.Compare(a.Duration, b.Duration))
	})
}

func lacksValue(s Sample) bool { return math.IsNaN(s.Requests) }

// warnOfCounts takes all samples in order of time, and the same with one Service after the other.
func (t *table) warnOfCounts(trace *Trace, samples, inTurn []Sample, step float64) {
	steps := int(math.Round((samples[len(samples)-1].End-samples[0].End)/step)) + 1
	samples = slices.DeleteFunc(samples, lacksValue)
	if missing := steps - len(gaps(samples)) - 1; missing > 0 {
		trace.warn("%d of %s of %v have no value, and count as idle", missing, words.Count(steps, "step"), span(step))
	}
	if name := t.columns.load.name; t.options.CountColumn != "" && looksLikeTotals(slices.DeleteFunc(inTurn, lacksValue)) {
		trace.warn("%.40q hardly ever falls, like a counter's total. --count-column takes the requests of each step, as increase() gives them", name)
	} else if t.options.CountColumn != "" && (perSecond.MatchString(name) && step != 1 || perMinute.MatchString(name) && step != 60 || perHour.MatchString(name) && step != 3600) {
		trace.warn("%.40q is named like a rate, but was read as the requests in %v: set --rate-column in place of --count-column", name, span(step))
	}
}

// looksLikeTotals reports whether the values nearly always rise, as a counter's do between its restarts.
func looksLikeTotals(samples []Sample) bool {
	rises, falls := 0, 0
	for i := 1; i < len(samples); i++ {
		if change := samples[i].Requests - samples[i-1].Requests; change > 0 {
			rises++
		} else if change < 0 {
			falls++
		}
	}
	return rises >= 9*max(falls, 1)
}

// gaps returns the times from one sample to the next that are above 0.
func gaps(samples []Sample) (all []float64) {
	for i := 1; i < len(samples); i++ {
		if gap := toMicroseconds(samples[i].End - samples[i-1].End); gap > 0 {
			all = append(all, gap)
		}
	}
	return all
}

// usualStep returns how long a row lasts, or 0 if all have one time. It takes the gaps between each Service's own rows,
// and those between any rows. Where idle steps are left out, most of a Service's own gaps can be several steps.
func usualStep(own, overall []float64) float64 {
	usual := median(own)
	if len(overall) == 0 || usual > 0 && own[len(own)/20] > 0.9*usual && own[len(own)*9/10] < 1.1*usual {
		return usual
	}
	slices.Sort(overall)
	// A rare short gap is a stray row.
	shortest := overall[len(overall)/20]
	if slices.ContainsFunc(overall[len(overall)/20:], func(gap float64) bool { return math.Abs(math.Remainder(gap, shortest)) > shortest/100 }) {
		return cmp.Or(usual, median(overall))
	}
	return shortest
}

// ratesToCounts turns rates into the requests of each step. A rate over a long window is smoother than real arrivals,
// so too few requests would wait. If the counts vary less than chance would make them, each is drawn anew around its value.
func ratesToCounts(samples []Sample, step float64, series string) {
	var total, changes float64
	for i := range samples {
		samples[i].Requests *= step
		total += samples[i].Requests
		changes += math.Pow(samples[i].Requests-samples[max(i-1, 0)].Requests, 2)
	}
	// By chance alone, the squared changes would come to twice the total.
	if changes >= total || total > MostRequests {
		return
	}
	source := rand.NewPCG(Seed, stream(series)+1)
	for i, s := range samples {
		if s.Requests > 0 {
			samples[i].Requests = distuv.Poisson{Lambda: s.Requests, Src: source}.Rand()
		}
	}
}

func span(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
}
