package trace

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// table turns rows into requests, whatever format they came in.
type table struct {
	options Options
	// columns holds the names in use: the time's, then the duration's or the two token counts'.
	columns  []string
	numbers  numbers
	dates    dates
	plain    bool
	requests []simulator.Request
}

func newTable(o Options) *table {
	return &table{options: o, numbers: numbers{mark: o.DecimalMark}, dates: newDates(o.TimeLayout)}
}

var nameNoise = strings.NewReplacer(" ", "", "_", "", "-", "", "\u00a0", "")

func normal(name string) string { return nameNoise.Replace(strings.ToLower(strings.TrimSpace(name))) }

// choose returns the positions of the columns to read, or nil if the names are no header.
func (t *table) choose(names []string) ([]int, error) {
	normalized := make([]string, len(names))
	for i, name := range names {
		normalized[i] = normal(name)
	}
	find := func(given string, usual ...string) int {
		if given != "" {
			usual = []string{normal(given)}
		}
		for _, name := range usual {
			if i := slices.Index(normalized, name); i >= 0 {
				return i
			}
		}
		return -1
	}
	positions := []int{find(t.options.TimeColumn, "time", "timestamp", "arrival"), find(t.options.DurationColumn, "duration")}
	if positions[1] < 0 && t.options.DurationColumn == "" {
		positions = append(positions[:1], find("", "contexttokens"), find("", "generatedtokens"))
	}
	if slices.Contains(positions, -1) {
		return nil, nil
	}
	t.columns = nil
	for _, i := range positions {
		if slices.Contains(normalized[i+1:], normalized[i]) {
			return nil, fmt.Errorf("two columns are named %.80q", names[i])
		}
		t.columns = append(t.columns, strings.TrimSpace(names[i]))
	}
	return positions, nil
}

func (t *table) noHeader(found []string) error {
	return fmt.Errorf("found no columns %q and %q, only %.40q: name yours with --time-column and --duration-column, or add a header",
		cmp.Or(t.options.TimeColumn, "time"), cmp.Or(t.options.DurationColumn, "duration"), found[:min(len(found), 12)])
}

// add takes a row's values in the order of t.columns.
func (t *table) add(values []string) error {
	if len(t.requests) == MostRequests {
		return ErrTooLarge
	}
	var request simulator.Request
	for i, value := range values {
		var seconds float64
		var err error
		switch value = strings.TrimSpace(value); {
		case value == "":
			err = errors.New("is empty")
		case i == 0:
			request.Arrival, err = t.arrival(value)
		case len(values) == 2:
			seconds, err = t.numbers.seconds(value, t.options.DurationUnit)
		default:
			seconds, err = t.numbers.whole(value)
			seconds *= []time.Duration{t.options.ContextTokenCost, t.options.GeneratedTokenCost}[i-1].Seconds()
		}
		if err == nil && seconds < 0 {
			err = errors.New("is negative")
		}
		if err != nil {
			return fmt.Errorf("%s %.60q %w", t.columns[i], value, err)
		}
		request.Duration += seconds
	}
	t.requests = append(t.requests, request)
	return nil
}

func (t *table) arrival(value string) (float64, error) {
	// From here on, seconds since 1970 would be beyond the year 5000.
	const implausible = 1e11
	if !t.dates.seen && t.options.TimeLayout == "" {
		seconds, err := t.numbers.seconds(value, t.options.TimeUnit)
		if err == nil && math.Abs(seconds) > implausible {
			return 0, errors.New("is too large for seconds: set --time-unit")
		}
		if t.plain || !errors.Is(err, errNoNumber) {
			t.plain = true
			return seconds, err
		}
	}
	return t.dates.parse(value)
}

func (t *table) finish() error {
	if len(t.requests) == 0 {
		return errors.New("the trace has no requests")
	}
	if t.plain && t.options.TimeUnit == 0 && looksLikeDays(t.requests) {
		return errors.New("the times look like a spreadsheet's dates, which count days: set --time-unit to d, or to s if they are seconds")
	}
	return t.dates.settle(t.requests)
}

// looksLikeDays reports whether the times, as days since 1900, are a few weeks of this century, with fractions finer than milliseconds.
func looksLikeDays(requests []simulator.Request) bool {
	first, fine := requests[0].Arrival, false
	for _, r := range requests {
		if r.Arrival < 36526 || r.Arrival > 73050 || math.Abs(r.Arrival-first) > 40 {
			return false
		}
		fine = fine || math.Abs(r.Arrival*1e3-math.Round(r.Arrival*1e3)) > 1e-3
	}
	return fine
}

func toMicroseconds(seconds float64) float64 { return math.Round(seconds*1e6) / 1e6 }
