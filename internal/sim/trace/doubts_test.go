package trace

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
)

// rows writes a header and 2,000 rows, for requests that come at random, two a second, and take about 2 s.
func rows(header string, row func(i int, arrival, duration float64) string) string {
	random, lines, arrival := rand.New(rand.NewPCG(1, 2)), []string{header}, 0.0
	for i := range 2000 {
		arrival += random.ExpFloat64() / 2
		lines = append(lines, row(i, arrival, 2*math.Exp(0.6*random.NormFloat64())))
	}
	return strings.Join(lines, "\n")
}

func TestNoSilentMisread(t *testing.T) {
	plain := func(_ int, at, took float64) string { return fmt.Sprintf("%.3f,%.3f", at, took) }
	inMilliseconds := rows("time,duration", func(_ int, at, took float64) string { return fmt.Sprintf("%.3f,%.0f", at, 1000*took) })
	var free [5]float64
	for name, c := range map[string]struct {
		text string
		Options
		want string
	}{
		"a clean trace":         {text: rows("time,duration", plain), want: `^$`},
		"whole seconds":         {text: rows("time,duration", func(_ int, at, took float64) string { return fmt.Sprintf("%.0f,%.0f", at, took) }), want: `^$`},
		"milliseconds":          {text: inMilliseconds, want: `^"duration" was read as seconds.*--duration-unit ms`},
		"with their unit":       {text: inMilliseconds, Options: Options{DurationUnit: time.Millisecond}, want: `^$`},
		"samples":               {text: rows("time,duration", func(i int, _, took float64) string { return plain(i, 15*float64(i), took) }), want: `^the rows are evenly spaced, 15s apart.*--count-column`},
		"samples of 4 pods":     {text: rows("time,duration", func(i int, _, took float64) string { return plain(i, 30*float64(i/4), took) }), want: `evenly spaced, 30s`},
		"a latency":             {text: rows("time,latency", plain), want: `^"latency" includes any queueing`},
		"a streamed answer":     {text: rows("time,duration,service_time", func(i int, at, took float64) string { return plain(i, at, took) + ",0.1" }), want: `--duration-column duration$`},
		"several Services":      {text: envoyLog, want: `left out 1 line with no request, the first being line 1\n.*1 line, of probes.*\n.*\["app.shop" "other.shop"\].*--where`},
		"a rate as a count":     {text: "time,rps\n0,5\n15,4", Options: Options{CountColumn: "rps", Duration: 1}, want: `--rate-column`},
		"times in milliseconds": {text: rows("time,duration_ms", func(_ int, at, took float64) string { return fmt.Sprintf("%.0f,%.0f", 1000*at, 1000*took) }), want: `--time-unit ms`},
		"both sides of a mesh":  {text: istioLog + strings.ReplaceAll(istioLog, "outbound|", "inbound|"), want: `may count twice.*upstream_cluster=inbound`},
		"a log and --duration":  {text: queueProxyLog, Options: Options{Duration: 1}, want: `^left out 1 line with no request.*\n.*probes[^\n]*$`},
		"a counter":             {text: rows("time,n", func(i int, _, _ float64) string { return fmt.Sprint(i, ",", i) }), Options: Options{CountColumn: "n", Duration: 1}, want: `hardly ever falls`},
		"holes in an export":    {text: "time,n\n0,5\n10,\n20,4\n30,6\n50,1", Options: Options{CountColumn: "n", Duration: 1}, want: `^2 of 6 steps of 10s have no value`},
		"waiting in the durations": {want: `"duration" is \d.\d times as long while many requests run`, text: rows("time,duration", func(i int, at, took float64) string {
			next := 0
			for server := range free {
				if free[server] < free[next] {
					next = server
				}
			}
			free[next] = max(free[next], at) + took
			return plain(i, at, free[next]-at)
		})},
	} {
		got, err := Read(strings.NewReader(c.text), c.Options)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if warnings := strings.Join(got.Warnings, "\n"); !regexp.MustCompile(c.want).MatchString(warnings) {
			t.Errorf("%s: the warnings are %q, want %s", name, warnings, c.want)
		}
	}
}

func TestCounts(t *testing.T) {
	counts, rates := Options{CountColumn: "app", Duration: 2 * time.Second}, Options{RateColumn: "app", Duration: 2 * time.Second}
	for text, options := range map[string]Options{
		"sep=,\n\"Time\",\"app\"\n2026-01-01 00:01:00,30\n2026-01-01 00:02:00,0\n2026-01-01 00:03:00,\"1,200\"": counts,
		"Time;app\n1767225780000;1,2K\n1767225660000;29,6\n1767225720000;0,4":                                   counts,
		"Time,pod,app\n1767225660,a,10\n1767225660,b,20\n1767225720,a,0\n1767225780,a,1200":                     counts,
		"Time,app\n2026-01-01 00:01:00,500 mreq/s\n2026-01-01 00:02:00,\n2026-01-01 00:03:00,20 req/s":          rates,
		"Time,app\n2026-01-01 00:01:00,30 req/min\n2026-01-01 00:02:00,null\n2026-01-01 00:03:00,1.2K req/min":  rates,
		"Time,app,duration_ms\n1767225660,30,2000\n1767225720,0,NaN\n1767225780,1200,2000":                      {CountColumn: "app"},
	} {
		got, err := Read(strings.NewReader(text), options)
		if err != nil {
			t.Errorf("%q: %v", text, err)
			continue
		}
		begins, s := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), got.Summary()
		if since := got.Start.Sub(begins); s.Requests != 1230 || s.Seed == 0 || s.MedianDurationSeconds != 2 || since < 0 || since > 10*time.Second ||
			got.Requests[30].Arrival-got.Requests[29].Arrival < 60 {
			t.Errorf("%q gives %v from %v", text, s, got.Start)
		}
	}
	for text, want := range map[string]string{
		"time,app\n0,1":               "two times at least",
		"time,app\n0,0\n1,0":          "no request",
		"time,app\n0,1 req/s\n1,2":    "use --rate-column",
		"time,app\n0,1e7\n1,1e300":    "larger than the limit",
		"time,requests\n0,1\n1,2":     `no columns "time" and "app"`,
		"time,app\n0,1\n1,many\n2,-1": `line 3: app "many" is not a number`,
	} {
		if _, err := Read(strings.NewReader(text), counts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestASmoothRateGetsItsChanceBack(t *testing.T) {
	got, err := Read(strings.NewReader(rows("time,n", func(i int, _, _ float64) string { return fmt.Sprint(10*(i+1), ",2") })), Options{RateColumn: "n", Duration: 1})
	if err != nil {
		t.Fatal(err)
	}
	counts, variance := make([]float64, 2000), 0.0
	for _, r := range got.Requests {
		counts[int(r.Arrival/10)]++
	}
	for _, count := range counts {
		variance += (count - 20) * (count - 20) / 2000
	}
	if variance < 18 || variance > 22 {
		t.Errorf("The counts vary by %.1f, want about their mean of 20", variance)
	}
}

func TestWhereNamesWhatThereIs(t *testing.T) {
	for field, want := range map[string]string{"host": `values such as ["app.shop:80" "app.shop" "other.shop"]`, "service": `the fields are ["authority" "bytes_received"`} {
		if _, err := Read(strings.NewReader(envoyLog), Options{Where: map[string]string{field: "app"}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", field, err, want)
		}
	}
}
