package trace

import (
	"cmp"
	"hash/crc64"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// shortGap is how many steps a rate's sample may stand for. Exporters drop a sample now and then; a longer gap is a pause.
const shortGap = 4

var checksums = crc64.MakeTable(crc64.ECMA)

// label tells apart the series in a file of counts or rates, such as those of several pods.
type label struct {
	// checksum is that of the cells that hold text.
	checksum uint64
	// totals is how many of them say that the row is a sum of others.
	totals int
}

// labelled is one row of such a file.
type labelled struct {
	Sample
	label
}

var totalWords = []string{"total", "totals", "grand total", "sum", "all", "overall", "aggregated"}

func isTotal(cell string) bool {
	return slices.ContainsFunc(totalWords, func(word string) bool { return strings.EqualFold(cell, word) })
}

// namesTotal matches a legend such as All pods or sum(rate(…)), and the bucket of a histogram that has all the others.
var namesTotal = regexp.MustCompile(`(?i)^(` + strings.Join(totalWords, "|") + `)($|[ (])|^\+inf$`)

func (c *columns) labelOf(cell func(column) string) (l label) {
	for _, other := range c.others {
		text := strings.TrimSpace(cell(other))
		if namesTotal.MatchString(text) {
			l.totals++
		}
		if !absent(text) && strings.ContainsFunc(text, unicode.IsLetter) && !formatted.MatchString(text) || strings.Count(text, ".") == 3 {
			l.checksum = crc64.Update(l.checksum, checksums, []byte(text+"\n"))
		}
	}
	return l
}

// seriesOf returns one Service's samples by their series, each in order of time. Beside a total, its parts are left out.
// Text that changes without any rhythm is a remark and no label, so there is then one series.
func seriesOf(rows []labelled) [][]Sample {
	sums := slices.MaxFunc(rows, func(a, b labelled) int { return a.totals - b.totals }).totals
	rows = slices.DeleteFunc(rows, func(row labelled) bool { return row.totals < sums })
	slices.SortFunc(rows, func(a, b labelled) int { return compareSamples(a.Sample, b.Sample) })
	byLabel, all := map[label][]Sample{}, make([]Sample, len(rows))
	for i, row := range rows {
		byLabel[row.label], all[i] = append(byLabel[row.label], row.Sample), row.Sample
	}
	series, inStep := slices.SortedFunc(maps.Values(byLabel), func(a, b []Sample) int { return slices.CompareFunc(a, b, compareSamples) }), 0
	for _, samples := range series {
		own := gaps(samples)
		if usual := median(own); usual > 0 {
			inStep += 1 + len(slices.DeleteFunc(own, func(gap float64) bool { return math.Abs(gap-usual) > usual/10 }))
		}
	}
	if inStep*4 < len(rows)*3 {
		return [][]Sample{all}
	}
	return series
}

func compareSamples(a, b Sample) int {
	return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Requests, b.Requests), cmp.Compare(a.Duration, b.Duration))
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

// evenStep returns the gap that nearly all are close to, or 0.
func evenStep(gaps []float64) float64 {
	if usual := median(gaps); usual > 0 && gaps[len(gaps)/20] > 0.9*usual && gaps[len(gaps)*3/4] < 1.1*usual {
		return usual
	}
	return 0
}

// usualStep returns how long a row lasts, or 0 if all have one time. It takes the gaps between each series' own rows,
// and those between any rows. Where idle steps are left out, most of a series' own gaps can be several steps.
func usualStep(own, overall []float64) float64 {
	if step := evenStep(own); step > 0 || len(overall) == 0 {
		return step
	}
	slices.Sort(overall)
	// A rare short gap is a stray row.
	shortest := overall[len(overall)/20]
	if slices.ContainsFunc(overall[len(overall)/20:], func(gap float64) bool { return math.Abs(math.Remainder(gap, shortest)) > shortest/100 }) {
		return cmp.Or(median(own), median(overall))
	}
	return shortest
}

// bridge lets each rate stand for the time since the one before, if that is short. A series that is sampled a
// little later or earlier than others reaches from the file's first sample to its last.
func bridge(rates []Sample, step, first, last float64) {
	before, length := rates[0].End-step, step
	if rates[0].End-first < step {
		before = first - step
	}
	end := rates[len(rates)-1].End
	for i := range rates {
		s := &rates[i]
		if s.End > before {
			if length = s.End - before; length > shortGap*step {
				length = step
			}
		}
		if before, s.Length = s.End, length; s.End == end && last-end < step {
			s.End, s.Length = last, length+last-end
		}
	}
}
