package trace

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The usual names of columns, as normal writes them, the most fitting first.
var (
	timeNames = []string{
		"time", "timestamp", "arrival", "starttime", "@timestamp", "datetime", "ts", "arrivedat", "timelocal", "timeiso8601", "timegenerated", "timegeneratedutc", "timestamputc", "edgestarttimestamp",
		normal(loggedAt),
	}
	// serviceNames are for a duration that leaves out the wait in the proxy that logged it.
	serviceNames = []string{
		"servicetime", "upstreamservicetime", "xenvoyupstreamservicetime", "upstreamresponsetime", "originduration", "originresponseduration", "targetprocessingtime",
	}
	// totalNames are for one that includes that wait.
	totalNames     = []string{"duration", "elapsed", "responsetime", "requesttime", "latency", "httprequest.latency"}
	contextNames   = []string{"contexttokens", "inputtokens", "prompttokens", "requesttokens", "inputlength", "numprefilltokens", "usage.prompttokens", "usage.inputtokens"}
	generatedNames = []string{"generatedtokens", "outputtokens", "completiontokens", "responsetokens", "outputlength", "numdecodetokens", "usage.completiontokens", "usage.outputtokens"}
	hostNames      = []string{"authority", ":authority", "host", "httphost", "vhost", "requesthost", "request.host", "request.headers.host", "clientrequesthost", "proxyupstreamname", "resource.labels.servicename"}
	// ownerNames stand in for the host, in a file without one.
	ownerNames = []string{"router", "cloudrolename", "approlename", "service", "servicename", "service.name"}
	agentNames = []string{"useragent", "httpuseragent", "httprequest.useragent"}
	// metricNames are for a column that says what each row measures.
	metricNames = []string{"metric", "metricname", "field"}
)

var (
	nameNoise = strings.NewReplacer(" ", "", "_", "", "-", "", "\u00a0", "", "(", "", ")", "", "[", "", "]", "")
	// lastWord matches the end of took_ms, Took (ms), took in ms and tookMs.
	lastWord = regexp.MustCompile(`^(.*?)(?:(?i:[ _]in)?[ _.\-/(\[]+([\pL]+)[)\]]?|([A-Z][a-z]+|MS))$`)
	units    = func() map[string]time.Duration {
		all := map[string]time.Duration{}
		for unit, names := range map[time.Duration]string{
			time.Nanosecond: "ns nanos nanoseconds", time.Microsecond: "us µs μs usec micros microseconds", time.Millisecond: "ms msec msecs millis milliseconds",
			time.Second: "s sec secs seconds", time.Minute: "mins minutes", time.Hour: "hours",
		} {
			for name := range strings.FieldsSeq(names) {
				all[name] = unit
			}
		}
		return all
	}()
)

// normal returns a name in lower case and without separators, so that Start Time equals start_time.
func normal(name string) string { return nameNoise.Replace(strings.ToLower(strings.TrimSpace(name))) }

// splitUnit returns a name without the unit at its end, as normal writes it, and that unit or 0.
func splitUnit(name string) (string, time.Duration) {
	if parts := lastWord.FindStringSubmatch(name); parts != nil {
		word := strings.ToLower(parts[2] + parts[3])
		if unit := units[word]; unit > 0 {
			return normal(parts[1]), unit
		} else if word == "min" && strings.ContainsAny(name, "([") { // Elsewhere it may be a minimum.
			return normal(parts[1]), time.Minute
		}
	}
	for _, word := range []string{"ms", "seconds"} {
		if stem, cut := strings.CutSuffix(normal(name), word); cut && (stem == "" || slices.Contains(slices.Concat(timeNames, serviceNames, totalNames), stem)) {
			return stem, units[word]
		}
	}
	return normal(name), 0
}

// column is where a row has one of its values. The zero value stands for a column that the file lacks.
type column struct {
	name     string
	position int
	// unit is that of its plain numbers, or 0 if neither its name nor a flag gives one.
	unit time.Duration
}

func (c column) found() bool { return c.name != "" }

// columns are those of a file that are read.
type columns struct {
	format format
	// date is set where the time may be only that of the day.
	date, time column
	duration   column
	// total is set where the duration is a service time. It is used for a row without one, as when no server answered.
	total column
	// These count tokens, in a file without durations.
	context, generated column
	// load has the counts or the rates, and others are all the columns that may then name a series.
	load                 column
	isRate               bool
	others               []column
	host, agent, cluster column
	service, metric      column
	// remark is where JMeter says that a row is the sum of several requests, and sampler where it numbers a row's parts.
	remark, sampler column
	// weight is how many requests a row of a sampled log stands for.
	weight column
	where  []condition
	// byEnd means that the time is that of the request's end.
	byEnd bool
	// queued means that the duration is known to include waiting.
	queued bool
}

type condition struct {
	column
	value string
}

// allIn reports whether a row has all the columns that a request needs.
func (c *columns) allIn(row fields) bool {
	has := func(c column) bool { _, has := row[c.name]; return has || !c.found() }
	return has(c.time) && has(c.duration) && has(c.context) && has(c.generated) && has(c.load) && has(c.service) &&
		!slices.ContainsFunc(c.where, func(w condition) bool { return !w.found() || !has(w.column) })
}

// finder looks for columns among the names of a header.
type finder struct {
	names, whole, stems []string
	units               []time.Duration
	err                 error
}

func newFinder(names []string) *finder {
	f := &finder{}
	for _, name := range names {
		name = strings.TrimSpace(name)
		stem, unit := splitUnit(name)
		f.names, f.whole, f.stems, f.units = append(f.names, name), append(f.whole, normal(name)), append(f.stems, stem), append(f.units, unit)
	}
	return f
}

// find returns the column that the user has named. If none was named, it returns the first that has a usual name.
func (f *finder) find(given string, usual ...string) column {
	if given != "" {
		usual = []string{normal(given)}
	}
	for _, name := range usual {
		for _, among := range [][]string{f.whole, f.stems} {
			if i := slices.Index(among, name); i >= 0 {
				if slices.Contains(f.whole[i+1:], f.whole[i]) {
					f.err = fmt.Errorf("two columns are named %.80q", f.names[i])
				}
				return column{f.names[i], i, f.units[i]}
			}
		}
	}
	return column{}
}

// choose reports whether the names are a header, and then takes its columns.
func (t *table) choose(names []string) (bool, error) {
	o, f := t.options, newFinder(names)
	c := t.filter(f)
	// In a file with both timestamp and time_ms, the latter is more likely a duration. So a name without a unit comes first.
	usualTime := c.format.time
	if i := slices.IndexFunc(timeNames, func(name string) bool { return slices.Contains(f.whole, name) }); i >= 0 {
		usualTime = cmp.Or(usualTime, timeNames[i])
	}
	if c.time = f.find(cmp.Or(o.TimeColumn, usualTime), timeNames...); normal(c.time.name) == normal(usualTime) {
		c.time.unit, c.byEnd = cmp.Or(c.time.unit, c.format.timeUnit), c.format.byEnd
	}
	c.time.unit, c.byEnd = cmp.Or(o.TimeUnit, c.time.unit), c.byEnd || c.time.name == loggedAt
	if load := cmp.Or(o.CountColumn, o.RateColumn, c.format.rate); load != "" {
		if c.load, c.isRate = f.find(load), o.CountColumn == ""; !c.load.found() {
			return false, nil
		}
	}
	// In a log, only the duration tells a request from the other lines.
	if !c.time.found() || (o.Duration == 0 || t.isLog) && !c.chooseDuration(f, o) {
		return false, nil
	}
	if f.err != nil {
		return false, f.err
	}
	c.date, c.metric, c.remark = f.find("", "date", "day"), f.find("", metricNames...), f.find("", "responsemessage")
	c.agent, c.cluster, c.weight = f.find("", agentNames...), f.find("", "upstreamcluster"), f.find("", "itemcount")
	if c.remark.found() {
		c.sampler = f.find("", "label")
	}
	if o.GroupBy != "" {
		c.service = c.field(f, o.GroupBy)
	}
	for i, name := range f.names {
		if c.load.found() && !slices.Contains([]string{c.date.name, c.time.name, c.load.name, c.duration.name}, name) {
			c.others = append(c.others, column{name: name, position: i})
		}
	}
	t.columns, t.names = c, f.names
	return true, nil
}

// filter returns the columns that say whether a row is wanted.
func (t *table) filter(f *finder) *columns {
	o, c := t.options, &columns{format: formatOf(f.whole, t.isLog), host: f.find("", slices.Concat(hostNames, ownerNames)...)}
	where := map[string]string{}
	if o.CountColumn+o.RateColumn == "" {
		for name, value := range c.format.only {
			where[normal(name)] = value
		}
	}
	for name, value := range o.Where {
		where[normal(name)] = value
	}
	for _, name := range slices.Sorted(maps.Keys(where)) {
		c.where = append(c.where, condition{c.field(f, name), where[name]})
	}
	return c
}

// field finds a column that the user has named. The host goes by any of its names.
func (c *columns) field(f *finder, name string) column {
	field := f.find(name)
	if !field.found() && slices.Contains(hostNames, normal(name)) {
		return c.host
	}
	return field
}

func (c *columns) chooseDuration(f *finder, o Options) bool {
	if o.ContextTokenColumn+o.GeneratedTokenColumn == "" {
		named := cmp.Or(o.DurationColumn, c.format.duration)
		if c.duration = f.find(named, serviceNames...); named == "" {
			if c.total = f.find("", totalNames...); !c.duration.found() {
				c.duration, c.total = c.total, column{}
			}
			stem, _ := splitUnit(c.duration.name)
			c.queued = slices.Contains(totalNames, stem) && (c.format.queues || stem != "duration")
		}
		for _, each := range []*column{&c.duration, &c.total} {
			each.unit = cmp.Or(o.DurationUnit, each.unit, c.format.durationUnit)
		}
		if c.duration.found() || named != "" {
			return c.duration.found()
		}
	}
	c.context, c.generated = f.find(o.ContextTokenColumn, contextNames...), f.find(o.GeneratedTokenColumn, generatedNames...)
	return c.context.found() && c.generated.found()
}

func (t *table) noHeader(found []string) error {
	o, found := t.options, found[:min(len(found), 12)]
	f := newFinder(found)
	when, load := cmp.Or(o.TimeColumn, "time"), cmp.Or(o.CountColumn, o.RateColumn, formatOf(f.whole, t.isLog).rate)
	switch {
	case o.ContextTokenColumn+o.GeneratedTokenColumn != "":
		return fmt.Errorf("found no columns for the time and for both kinds of tokens, only %.40q: name them with --time-column, --context-token-column and --generated-token-column", found)
	case load != "" && o.Duration == 0 && o.DurationColumn == "" && f.find(load).found() && f.find(o.TimeColumn, timeNames...).found():
		return fmt.Errorf("the column %.80q does not say how long a request takes: give that with --duration, or name a column of means with --duration-column", load)
	case load != "":
		return fmt.Errorf("found no columns %q and %q, only %.80q", when, load, found)
	}
	return fmt.Errorf("found no columns %q and %q, only %.40q: name yours with --time-column and --duration-column, or add a header. "+
		"If a row counts requests, name that column with --count-column or --rate-column; if it counts tokens, with --context-token-column and --generated-token-column", when, cmp.Or(o.DurationColumn, "duration"), found)
}
