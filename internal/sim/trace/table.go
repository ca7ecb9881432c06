package trace

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// A number from firstEpoch to lastEpoch is taken for seconds since 1970: the years 2001 to 2099.
const firstEpoch, lastEpoch = 1e9, 4.1e9

// compactDate matches 20260314150405, which in no unit is a plausible time since 1970.
var compactDate = regexp.MustCompile(`^20\d{12}$`)

// mostExamples bounds the values that are kept for a message.
const mostExamples = 5

// table turns rows into requests, whatever format they came in.
type table struct {
	options Options
	earlier tally
	// columns is nil until a header is found.
	columns *columns
	// names are all of the header's, for messages.
	names   []string
	isLog   bool
	numbers numbers
	dates   dates
	// plain means that the times are numbers, not dates.
	plain bool
	// rows are requests, unless loads has a count or a rate for each.
	rows   []simulator.Request
	loads  []float64
	labels []label
	// lead holds what to take off each row's time. A log may date a request by its end, and then that is its duration.
	lead []float64
	// services has the numbers of each Service's rows. Without GroupBy it is nil.
	services map[string][]int32

	leftOut        struct{ lines, firstLine, probes, totals, parts, elsewhere int }
	hosts, metrics examples
	// others are values for which Where has left a row out.
	others examples
	// sampler is that of the last row which was no part of another, and inParts means that parts have followed.
	sampler string
	inParts bool
	// weights has each row's columns.weight.
	weights []float64
	// inbound is the upstream_cluster of a line that a receiving Istio sidecar has logged, if any.
	inbound string
	// outbound means that a sending sidecar has logged a line.
	outbound bool
	// totalSeconds is the sum of columns.total, to compare with that of the service times.
	totalSeconds float64
	// unitless means that a duration was a plain number whose unit nothing names.
	unitless bool
}

// examples are the first few distinct values, for a message.
type examples []string

func (e *examples) add(value string) {
	if len(*e) < mostExamples && !slices.Contains(*e, value) {
		*e = append(*e, value)
	}
}

func newTable(o Options, earlier tally) *table {
	return &table{options: o, earlier: earlier, numbers: numbers{mark: o.DecimalMark}, dates: dates{layout: o.TimeLayout, given: o.TimeLayout != ""}}
}

// absent knows how logs and exports write that there is no value.
func absent(value string) bool {
	return len(value) <= len("undefined") && slices.Contains([]string{"", "-", "null", "undefined", "nan", "n/a"}, strings.ToLower(value))
}

// withoutPort lets one name a host whatever port its clients sent.
func withoutPort(host string) string {
	if i := strings.LastIndexByte(host, ':'); i > 0 && strings.Trim(host[i+1:], "0123456789") == "" {
		return host[:i]
	}
	return host
}

// matches reports whether a row meets the conditions of some columns.
func (t *table) matches(c *columns, cell func(column) string) bool {
	for _, w := range c.where {
		if !w.found() {
			t.leftOut.elsewhere++
			return false
		}
		if value := strings.TrimSpace(cell(w.column)); value != w.value && (w.column != c.host || !strings.EqualFold(withoutPort(value), w.value)) {
			t.leftOut.elsewhere++
			t.others.add(value)
			return false
		}
	}
	return true
}

// wanted reports whether a row is one of the Service's requests.
func (t *table) wanted(cell func(column) string) bool {
	c := t.columns
	if !t.matches(c, cell) {
		return false
	}
	// A spreadsheet's last row has the word in the place of its time, or in its first cell.
	if isTotal(cmp.Or(strings.TrimSpace(cell(c.time)), strings.TrimSpace(cell(column{})))) || c.remark.found() && strings.HasPrefix(cell(c.remark), "Number of samples in transaction") {
		t.leftOut.totals++
		return false
	}
	if c.sampler.found() {
		// JMeter follows a row with one for each of its redirects and embedded resources, such as Home-0.
		number, isPart := strings.CutPrefix(cell(c.sampler), t.sampler+"-")
		if t.inParts = isPart && (number == "0" || t.inParts && strings.Trim(number, "0123456789-") == ""); t.inParts {
			t.leftOut.parts++
			return false
		}
		t.sampler = cell(c.sampler)
	}
	if c.metric.found() && c.metric != c.service {
		name, _, _ := strings.Cut(cell(c.metric), "{")
		t.metrics.add(strings.TrimSpace(name))
	}
	if c.agent.found() && isProbe(cell(c.agent)) || t.isLog && c.format.queues && c.host.found() && absent(cell(c.host)) {
		t.leftOut.probes++
		return false
	}
	if c.host.found() && !c.load.found() && !absent(cell(c.host)) {
		t.hosts.add(withoutPort(cell(c.host)))
	}
	if c.cluster.found() {
		if cluster := cell(c.cluster); strings.HasPrefix(cluster, "inbound|") {
			t.inbound = cluster
		} else {
			t.outbound = t.outbound || strings.HasPrefix(cluster, "outbound|")
		}
	}
	return true
}

// add takes a row, as the function that returns its cells.
func (t *table) add(cell func(column) string) error {
	if !t.wanted(cell) {
		return nil
	}
	if t.earlier.requests+len(t.rows) >= MostRequests {
		return ErrTooLarge
	}
	if err := t.assign(cell); err != nil {
		return err
	}
	c, r := t.columns, cells{cell: cell}
	row := simulator.Request{Arrival: r.read(c.time, func(value string, when column) (float64, error) {
		if c.date.found() && timeOfDay.MatchString(value) && strings.ContainsAny(cell(c.date), "-./ ") {
			value = strings.TrimSpace(cell(c.date)) + " " + value
		}
		return t.arrival(value, when)
	})}
	if c.weight.found() && c.weight != c.load {
		weight, _ := t.numbers.whole(cell(c.weight))
		t.weights = append(t.weights, max(math.Round(weight), 1))
	}
	idle := false
	if c.load.found() {
		load := math.NaN()
		if !absent(strings.TrimSpace(cell(c.load))) {
			load = r.amount(c.load, t.load)
		}
		t.loads, t.labels, idle = append(t.loads, load), append(t.labels, c.labelOf(cell)), !(load > 0)
	}
	totalsBefore := t.totalSeconds
	if !idle {
		row.Duration = t.duration(&r)
	}
	if t.rows = append(t.rows, row); c.byEnd && !c.load.found() {
		t.lead = append(append(t.lead, make([]float64, len(t.rows)-1-len(t.lead))...), max(row.Duration, t.totalSeconds-totalsBefore))
	}
	return r.err
}

func (t *table) duration(r *cells) float64 {
	switch c, o := t.columns, t.options; {
	case o.Duration > 0:
		return o.Duration.Seconds()
	case c.context.found():
		return r.amount(c.context, t.tokens)*o.ContextTokenCost.Seconds() + r.amount(c.generated, t.tokens)*o.GeneratedTokenCost.Seconds()
	case c.total.found() && !absent(strings.TrimSpace(r.cell(c.total))):
		total := r.amount(c.total, t.seconds)
		if t.totalSeconds += total; absent(strings.TrimSpace(r.cell(c.duration))) {
			return total
		}
	case t.isLog && absent(strings.TrimSpace(r.cell(c.duration))):
		r.fail(c.duration, errors.New("is no duration: log one, as nginx does with $request_time, or give the time that a request takes with --duration"))
	}
	return r.amount(t.columns.duration, t.seconds)
}

// cells reads the cells of one row, and keeps the first error.
type cells struct {
	cell func(column) string
	err  error
}

func (r *cells) read(c column, parse func(string, column) (float64, error)) (number float64) {
	value, err := strings.TrimSpace(r.cell(c)), errEmpty
	if value != "" {
		number, err = parse(value, c)
	}
	r.fail(c, err)
	return number
}

func (r *cells) amount(c column, parse func(string, column) (float64, error)) float64 {
	number := r.read(c, parse)
	if number < 0 {
		r.fail(c, errors.New("is negative"))
	}
	return number
}

func (r *cells) fail(c column, err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s %.60q %w", c.name, strings.TrimSpace(r.cell(c)), err)
	}
}

func (t *table) tokens(value string, _ column) (float64, error) { return t.numbers.whole(value) }

func (t *table) seconds(value string, c column) (float64, error) {
	// nginx lists the time of each server that it has tried. The last has answered.
	if i := max(strings.LastIndex(value, ", "), strings.LastIndex(value, ": ")); i > 0 {
		if value = value[i+2:]; absent(value) {
			return 0, nil
		}
	}
	last := value[len(value)-1]
	t.unitless = t.unitless || c.unit == 0 && last >= '0' && last <= '9' && !strings.Contains(value, ":")
	return t.numbers.seconds(value, c.unit)
}

func (t *table) arrival(value string, c column) (float64, error) {
	// From here on, seconds since 1970 would be beyond the year 5000.
	const implausible = 1e11
	if t.dates.seen || t.options.TimeLayout != "" {
		return t.dates.parse(value)
	}
	seconds, err := t.numbers.seconds(value, c.unit)
	if !t.plain && (errors.Is(err, errNoNumber) || c.unit == 0 && compactDate.MatchString(value)) {
		return t.dates.parse(value)
	}
	if t.plain = true; err != nil || math.Abs(seconds) <= implausible {
		return seconds, err
	}
	for _, perSecond := range []float64{1e3, 1e6, 1e9} {
		if since := seconds / perSecond; c.unit == 0 && since >= firstEpoch && since <= lastEpoch {
			return since, nil
		}
	}
	return 0, errors.New("is too large for seconds: set --time-unit")
}

func (t *table) finish() (*Trace, error) {
	if len(t.rows) == 0 {
		return nil, t.noRequests()
	}
	if len(t.services) == 1 && t.services[unnamed] != nil {
		return nil, fmt.Errorf("--group-by names %.40q, which no row has a value for; the fields are %.40q", t.options.GroupBy, t.names[:min(len(t.names), 30)])
	}
	if len(t.metrics) > 1 {
		return nil, fmt.Errorf("the rows are of several metrics, such as %.60q: pick one, as with --where %.100q", t.metrics, t.columns.metric.name+"="+t.metrics[0])
	}
	if t.plain && t.columns.time.unit == 0 && looksLikeDays(t.rows) {
		return nil, errors.New("the times look like a spreadsheet's dates, which count days: set --time-unit to d, or to s if they are seconds")
	}
	// Among semicolons, 1.234 may mean 1234. That is unlikely for seconds, but likely for requests or milliseconds, so ask.
	if n, c := t.numbers, t.columns; n.grouped != "" && !n.ungrouped && (c.load.found() || c.duration.unit > 0 && c.duration.unit < time.Second) {
		return nil, fmt.Errorf("%q %w", n.grouped, errAmbiguous)
	}
	if err := t.dates.settle(t.rows); err != nil {
		return nil, err
	}
	if t.columns.format.known() && t.loads == nil {
		spreadOverSeconds(t.rows)
	}
	for i, lead := range t.lead {
		t.rows[i].Arrival -= lead
	}
	trace := &Trace{Requests: t.rows}
	t.warnOfOmissions(trace)
	var err error
	switch {
	case t.loads != nil:
		err = t.drawInto(trace)
	case t.columns.format.samples && floats.Sum(t.weights) > float64(len(t.rows)):
		err = t.fillIn(trace)
	default:
		trace.Services = byService(t.services, t.rows)
	}
	if err != nil {
		return nil, err
	}
	for _, requests := range trace.lists() {
		sort(requests)
	}
	t.warnOfMisreads(trace)

	switch first := trace.Requests[0].Arrival; {
	case t.dates.seen:
		trace.Start = t.dates.origin.Add(time.Duration(toMicroseconds(first) * float64(time.Second)))
		trace.shift(-first)
	case first >= firstEpoch && first <= lastEpoch:
		trace.Start = time.UnixMicro(int64(first * 1e6)).UTC()
	}
	return trace, nil
}

func (t *table) noRequests() error {
	if t.leftOut.elsewhere == 0 {
		return fmt.Errorf("the trace has %ws", ErrEmpty)
	}
	if len(t.others) == 0 {
		return fmt.Errorf("--where names %.40q, but the fields are %.40q", slices.Sorted(maps.Keys(t.options.Where)), t.names[:min(len(t.names), 30)])
	}
	return fmt.Errorf("%w matches --where; the trace has values such as %.80q", ErrEmpty, t.others)
}

// spreadOverSeconds is for a log whose clock has only whole seconds. Its requests did not come all at once.
func spreadOverSeconds(rows []simulator.Request) {
	inSecond := map[float64]float64{}
	for _, row := range rows {
		if row.Arrival != math.Floor(row.Arrival) {
			return
		}
		inSecond[row.Arrival]++
	}
	seen := map[float64]float64{}
	for i, row := range rows {
		rows[i].Arrival += seen[row.Arrival] / inSecond[row.Arrival]
		seen[row.Arrival]++
	}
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
