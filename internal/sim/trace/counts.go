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
	formatted   = regexp.MustCompile(`^(.*\d)\s*([mkKM]|Mil)??\s*((?i:(?:req|reqs|requests|ops|c)?/(?:s|sec|m|min)|reqps|rps|rpm|opm|ops|cps|req|reqs|requests))?$`)
	multiples   = map[string]float64{"": 1, "m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6}
	perMinute   = regexp.MustCompile(`(?i)(/ ?m|/ ?min|/ ?minute|per[ _]?min|per[ _]?minute|\brpm|_rpm|\bopm)[)\]]?$`)
	counterName = regexp.MustCompile(`^[\w:]+_(total|count)($|\{)`)
	perHour     = regexp.MustCompile(`(?i)(/ ?h|/ ?hour|per[ _]?hour)[)\]]?$`)
	perSecond   = regexp.MustCompile(`(?i)(/ ?s|/ ?sec|per[ _]?sec|per[ _]?second|rps|qps|\brate)[)\]]?$|^(sum.*)?\bi?rate\(`)
)

var errNoCounts = fmt.Errorf("the counts add up to %w", ErrEmpty)

// Sample is the load of a step, whose End and Length are in seconds. Its Requests need not be whole.
type Sample struct{ End, Length, Requests, Duration float64 }

// Draw returns so many requests as the samples have, at random times within each step. Series with different names
// get different times: with the same ones, their bursts would fall together.
func Draw(samples []Sample, series string) ([]simulator.Request, error) {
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
			requests = append(requests, simulator.Request{Arrival: s.End - s.Length*random.Float64(), Duration: s.Duration})
		}
	}
	sort(requests)
	return requests, nil
}

func stream(series string) uint64 { return uint64(crc32.ChecksumIEEE([]byte(series))) << 1 }

// streamOf names a Service's series in this file, so that it gets other times than in the files before.
func (t *table) streamOf(service string) string {
	return service + strings.Repeat("+", t.earlier.files)
}

// load reads a count, or a rate in requests a second.
func (t *table) load(value string, c column) (float64, error) {
	parts := formatted.FindStringSubmatch(value)
	if parts == nil {
		parts = []string{value, value, "", ""}
	}
	number, isRate := 0.0, t.columns.isRate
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

// drawInto draws the requests of a file whose rows are counts or rates. Its series, as of several pods, add up.
func (t *table) drawInto(trace *Trace) error {
	rows := make([]labelled, len(t.rows))
	times := make([]Sample, len(rows))
	for i, row := range t.rows {
		rows[i], times[i].End = labelled{Sample{End: row.Arrival, Requests: t.loads[i], Duration: row.Duration}, t.labels[i]}, row.Arrival
	}
	slices.SortFunc(times, compareSamples)
	services := byService(t.services, rows)
	if services == nil {
		services = map[string][]labelled{"": rows}
	}
	series := map[string][][]Sample{}
	var ownGaps []float64
	mostSeries := 0
	for name, own := range services {
		if isTotal(name) && len(services) > 1 {
			continue
		}
		series[name] = seriesOf(own)
		mostSeries = max(mostSeries, len(series[name]))
		for _, samples := range series[name] {
			ownGaps = append(ownGaps, gaps(samples)...)
		}
	}
	if mostSeries > 1 {
		trace.warn("added up %d series. If they are not parts of one load, pick one with --where COLUMN=VALUE", mostSeries)
	}
	step := usualStep(ownGaps, gaps(times))
	if step == 0 {
		return errors.New("counts and rates need rows at two times at least, to tell how long a row lasts")
	}

	var all []Sample
	drawn := map[string][]simulator.Request{}
	trace.Drawn, trace.Requests = true, nil
	for _, name := range slices.Sorted(maps.Keys(series)) {
		var own []Sample
		inThisFile := t.streamOf(name)
		source := rand.NewPCG(Seed, stream(inThisFile)+1)
		for _, samples := range series[name] {
			for i := range samples {
				samples[i].Length = step
			}
			if t.columns.isRate {
				bridge(samples, ownStep(samples, step), times[0].End, times[len(times)-1].End)
			}
			samples = slices.DeleteFunc(samples, func(s Sample) bool { return math.IsNaN(s.Requests) })
			if all = append(all, samples...); t.columns.isRate {
				ratesToCounts(samples, source)
			}
			own = append(own, samples...)
		}
		slices.SortStableFunc(own, compareSamples)
		requests, err := Draw(own, inThisFile)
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
	t.warnOfCounts(trace, all, times[len(times)-1].End-times[0].End+step, step)
	return nil
}

// ownStep returns that of a series that is sampled less often than the others, and else the usual one.
func ownStep(samples []Sample, usual float64) float64 {
	const fewest = 4
	if own := gaps(samples); len(own) >= fewest {
		return cmp.Or(evenStep(own), usual)
	}
	return usual
}

// warnOfCounts takes the samples that have a value, one series after the other, and the time that the file spans.
func (t *table) warnOfCounts(trace *Trace, samples []Sample, length, step float64) {
	name, cumulative := t.columns.load.name, looksLikeTotals(samples)
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Compare(a.End-a.Length, b.End-b.Length) })
	idle, until := length, math.Inf(-1)
	for _, s := range samples {
		idle, until = idle-max(s.End-max(s.End-s.Length, until), 0), max(until, s.End)
	}
	if missing := int(math.Round(idle / step)); missing > 0 {
		trace.warn("%d of %s of %v have no value, and count as idle", missing, words.Count(int(math.Round(length/step)), "step"), span(step))
	}
	switch {
	case cumulative && (!t.columns.isRate || counterName.MatchString(name)): // A rate may well rise all the time.
		trace.warn("%.40q hardly ever falls, like a counter's total. --count-column takes the requests of each step, as increase() gives them", name)
	case t.columns.isRate:
	case perSecond.MatchString(name) && step != 1 || perMinute.MatchString(name) && step != 60 || perHour.MatchString(name) && step != 3600:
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

// ratesToCounts turns rates into the requests of each step. A rate over a long window is smoother than real arrivals,
// so too few requests would wait. If the counts vary less than chance would make them, each is drawn anew around its value.
func ratesToCounts(samples []Sample, source rand.Source) {
	var total, changes, before float64
	for i, s := range samples {
		if i > 0 {
			change := (s.Requests - before) * s.Length
			changes += change * change
		}
		before, samples[i].Requests = s.Requests, s.Requests*s.Length
		total += samples[i].Requests
	}
	// By chance alone, the squared changes would come to twice the total.
	if changes >= total || total > MostRequests {
		return
	}
	for i, s := range samples {
		if s.Requests > 0 {
			samples[i].Requests = distuv.Poisson{Lambda: s.Requests, Src: source}.Rand()
		}
	}
}

func span(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
}
