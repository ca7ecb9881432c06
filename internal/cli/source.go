package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/headroom/headroom/internal/base/words"
	"github.com/headroom/headroom/internal/sim/prometheus"
	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
)

// source is the flags that say where the requests of a simulation come from.
type source struct {
	reading                trace.Options
	paths                  []string
	bundled, decimalMark   string
	timeUnit, durationUnit string
	where, headers         []string
	multiply               int

	server       prometheus.Server
	query        prometheus.Query
	since, until string
}

// fileFlags have a meaning only for a file.
var fileFlags = []string{"group-by", "time-column", "duration-column", "count-column", "rate-column", "context-token-column", "generated-token-column", "time-unit", "duration-unit", "time-layout", "decimal-mark"}

func (s *source) addFlags(command *cobra.Command) {
	s.reading = trace.DefaultOptions()
	f := command.Flags()
	const oneSeries = "only one column is read: export the sum of the series"
	f.StringArrayVar(&s.paths, "trace", nil, "the `FILE` of a trace, an access log or counts, or - for standard input; several are merged")
	f.StringVar(&s.bundled, "bundled", "conv", "which bundled trace to replay: conv, code, or functions for a pool")
	f.StringVar(&s.server.URL, "prometheus", "", "read the SERVICE's request metrics from the Prometheus at this `URL`")
	f.StringVarP(&s.query.Namespace, "namespace", "n", "default", "the SERVICE's `NAMESPACE`; without a SERVICE, all of its Services are a pool")
	f.StringVar(&s.since, "since", "1d", "how much to read from Prometheus, such as 12h or 7d")
	f.StringVar(&s.until, "until", "", "when that ends, such as 2026-03-02T15:00:00Z (default now)")
	f.StringVar(&s.server.TokenFile, "token-file", "", "a `FILE` with a bearer token for Prometheus")
	f.StringVar(&s.server.CAFile, "ca-file", "", "a `FILE` with the certificate of the authority that signed Prometheus'")
	f.StringArrayVar(&s.headers, "header", nil, "a `NAME=VALUE` to send to Prometheus, such as X-Scope-OrgID=team; may be repeated")
	f.StringVar(&s.server.ConfigFile, "http-config", "", "a `FILE` with an http_config of Prometheus, for other logins, client certificates or a proxy")
	f.StringArrayVar(&s.where, "where", nil, "keep only the rows or series with `FIELD=VALUE`, such as authority=app.example.com or cluster=prod; may be repeated")
	f.Func("group-by", "the `COLUMN` that names each row's Service, to replay them all as a pool", once(&s.reading.GroupBy, "only one column can name the Service"))
	f.StringVar(&s.reading.TimeColumn, "time-column", "", "the column of arrivals (default time, timestamp, arrival or start_time)")
	f.StringVar(&s.reading.DurationColumn, "duration-column", "", "the column of durations (default a service time, else duration or latency, else tokens)")
	f.Func("count-column", "the `COLUMN` that counts the requests since the row before", once(&s.reading.CountColumn, oneSeries))
	f.Func("rate-column", "the `COLUMN` of requests a second", once(&s.reading.RateColumn, oneSeries))
	f.DurationVar(&s.reading.Duration, "duration", 0, "how long every request takes, whatever the source says")
	f.StringVar(&s.timeUnit, "time-unit", "", "the unit of arrivals that are plain numbers: ns, us, ms, s, m, h or d (default as the column's name says, else s)")
	f.StringVar(&s.durationUnit, "duration-unit", "", "the same for durations")
	f.StringVar(&s.reading.TimeLayout, "time-layout", "", `how 2 January 2006, 15:04:05 is written, such as "02/01/2006 15:04:05"`)
	f.StringVar(&s.decimalMark, "decimal-mark", "", `"." or "," (default as the file shows)`)
	f.StringVar(&s.reading.ContextTokenColumn, "context-token-column", "", "the column that counts a request's input tokens, from which its duration follows")
	f.StringVar(&s.reading.GeneratedTokenColumn, "generated-token-column", "", "the same for its output tokens")
	f.DurationVar(&s.reading.ContextTokenCost, "context-token-cost", s.reading.ContextTokenCost, "the time that a context token takes")
	f.DurationVar(&s.reading.GeneratedTokenCost, "generated-token-cost", s.reading.GeneratedTokenCost, "the time that a generated token takes")
	f.IntVar(&s.multiply, "multiply", 1, "replay each request so many times, spread over a second")
	command.MarkFlagsMutuallyExclusive("trace", "bundled", "prometheus")
	command.MarkFlagsMutuallyExclusive("count-column", "rate-column")
	command.MarkFlagsMutuallyExclusive("duration", "duration-column", "context-token-column")
	command.MarkFlagsMutuallyExclusive("duration", "duration-column", "generated-token-column")
	for _, name := range fileFlags {
		command.MarkFlagsMutuallyExclusive("prometheus", name)
	}
}

// once is for a flag that must not be repeated: otherwise the last column would silently replace the others.
func once(column *string, ifRepeated string) func(string) error {
	return func(name string) error {
		if *column != "" {
			return errors.New(ifRepeated)
		} else if name == "" {
			return errors.New("it must name a column")
		}
		*column = name
		return nil
	}
}

func (s *source) isBundled(command *cobra.Command) bool {
	return !command.Flags().Changed("trace") && !command.Flags().Changed("prometheus")
}

// severalServices returns the flags that make the requests those of a pool, or "".
func (s *source) severalServices() string {
	switch {
	case s.reading.GroupBy != "":
		return "--group-by"
	case s.bundled == trace.BundledPool:
		return "--bundled " + trace.BundledPool
	case s.server.URL != "" && s.query.Service == "":
		return "--namespace without a Service's name"
	}
	return ""
}

func (s *source) check(command *cobra.Command, args []string) error {
	var timeErr, durationErr error
	s.reading.TimeUnit, timeErr = parseUnit("--time-unit", s.timeUnit)
	s.reading.DurationUnit, durationErr = parseUnit("--duration-unit", s.durationUnit)
	switch {
	case timeErr != nil || durationErr != nil:
		return errors.Join(timeErr, durationErr)
	case s.decimalMark != "" && s.decimalMark != "." && s.decimalMark != ",":
		return errors.New(`--decimal-mark must be "." or ","`)
	case s.multiply < 1 || s.multiply > trace.MostRequests:
		return errors.New("--multiply must be from 1 to 10 million")
	case s.reading.ContextTokenCost < 0 || s.reading.GeneratedTokenCost < 0:
		return errors.New("a cost per token cannot be negative")
	case command.Flags().Changed("duration") && s.reading.Duration <= 0:
		return errors.New("--duration must be above 0")
	case s.decimalMark != "":
		s.reading.DecimalMark = s.decimalMark[0]
	}
	var whereErr, headerErr error
	s.reading.Where, whereErr = parsePairs("--where", s.where)
	s.server.Headers, headerErr = parsePairs("--header", s.headers)
	if s.query.Where = s.reading.Where; whereErr != nil || headerErr != nil {
		return errors.Join(whereErr, headerErr)
	}
	if command.Flags().Changed("prometheus") {
		return s.checkQuery(command, args)
	}
	for _, name := range []string{"namespace", "since", "until", "token-file", "ca-file", "header", "http-config"} {
		if command.Flags().Changed(name) {
			return fmt.Errorf("--%s needs --prometheus", name)
		}
	}
	if len(args) > 0 {
		return fmt.Errorf("%q is a Service's name only with --prometheus; each file comes after a --trace of its own", args[0])
	}
	for i, path := range s.paths {
		if path == "-" && slices.Contains(s.paths[:i], path) {
			return errors.New("--trace - is given twice, but standard input can be read only once")
		} else if slices.ContainsFunc(s.paths[:i], func(earlier string) bool { return sameFile(earlier, path) }) {
			say(command.ErrOrStderr(), "Warning: %s is given twice, so its requests count twice.", path)
		}
	}
	return nil
}

func parsePairs(flag string, pairs []string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		field, value, ok := strings.Cut(pair, "=")
		if _, again := values[field]; !ok || field == "" || again {
			name, _, _ := strings.Cut(field, ":") // The rest may be a secret.
			return nil, fmt.Errorf("%s %q must be FIELD=VALUE, with each field once", flag, name)
		}
		values[field] = strings.TrimSpace(value)
	}
	return values, nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func (s *source) checkQuery(command *cobra.Command, args []string) error {
	if len(args) == 1 && args[0] != "" {
		s.query.Service = args[0]
	} else if len(args) > 0 || !command.Flags().Changed("namespace") {
		return errors.New("name one Knative Service, or only a namespace with -n to replay all of its Services as a pool")
	}
	since, err := model.ParseDuration(s.since)
	if err != nil || time.Duration(since) < time.Minute || time.Duration(since) > simulator.LongestReplay {
		return fmt.Errorf("--since must be from 1m to %v, such as 12h or 7d", model.Duration(simulator.LongestReplay))
	}
	until := time.Now().Truncate(time.Second)
	if s.until != "" {
		if until, err = time.Parse(time.RFC3339, s.until); err != nil {
			return errors.New("--until must be a time such as 2026-03-02T15:00:00Z")
		}
	}
	s.query.Duration, s.query.From, s.query.To = s.reading.Duration, until.Add(-time.Duration(since)), until
	return nil
}

func parseUnit(flag, unit string) (time.Duration, error) {
	length, known := map[string]time.Duration{
		"": 0, "ns": 1, "us": time.Microsecond, "ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	}[unit]
	if !known {
		return 0, fmt.Errorf("%s must be ns, us, ms, s, m, h or d", flag)
	}
	return length, nil
}

// read returns the trace that the flags name, with a title for it.
func (s *source) read(command *cobra.Command) (title string, t *trace.Trace, err error) {
	switch {
	case s.isBundled(command):
		if title = "Azure LLM trace " + s.bundled; s.bundled == trace.BundledPool {
			title = "Azure Functions trace"
		}
		t, err = trace.Bundled(s.bundled, s.reading)
	case command.Flags().Changed("prometheus"):
		title = strings.TrimSuffix(s.query.Namespace+"/"+s.query.Service, "/") + " in Prometheus"
		t, err = prometheus.Read(command.Context(), s.server, s.query)
	default:
		if title = trace.Name(s.paths[0]); len(s.paths) > 1 {
			title += " and " + words.Count(len(s.paths)-1, "more file")
		}
		if t, err = trace.ReadFiles(s.paths, command.InOrStdin(), s.reading); err != nil {
			return "", nil, err
		}
	}
	if err == nil {
		err = t.Multiply(s.multiply)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", title, err)
	}
	return title, t, nil
}
