package trace

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/headroom/headroom/internal/sim/simulator"
)

func TestFormsOfOneTrace(t *testing.T) {
	want := []simulator.Request{{Arrival: 0, Duration: 2}, {Arrival: 1.5, Duration: 1234.5}}
	for text, options := range map[string]Options{
		"time,duration\n0,2\n1.5,1234.5\n":                                                                                    {},
		"\ufeffDuration ; TIME;x\r\n\r\n1.234,5;1,5\r\n;;\r\n2;0;a":                                                           {},
		"Requests of \"app\n\n# time\tduration\n0\t2s\n# a note\n1.5\t20m34.5s":                                               {},
		"time, duration\n0, 0:00:02\ntime, duration\n1.5, \"1,234.5\"":                                                        {},
		"at|ms\n0|2000\n1500|1234500":                                                                                         {TimeColumn: "AT", DurationColumn: "ms", TimeUnit: time.Millisecond, DurationUnit: time.Millisecond},
		"time,duration\n2026-01-01T00:59:59+01:00,2\n2026-01-01 00:00:00.5,1234.5":                                            {},
		"time,duration\n31/01/2026 11:59:59 pm,2\n01/02/2026 00:00:00.5,1234.5":                                               {},
		"time,duration\n1/2/2026 10:00:00,2\n1/2/2026 10:00:01.5,1234.5":                                                      {},
		"time,duration\n01/02/26 23:59:59,2\n02/02/26 00:00:00.5,1234.5":                                                      {TimeLayout: "02/01/06 15:04:05"},
		"TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:17:03.9799600,10,0\n2023-11-16 18:17:05.4799600,\"6,000\",69": {ContextTokenCost: 200 * time.Millisecond, GeneratedTokenCost: 500 * time.Millisecond},
		`{"time": 1.5, "http": {"latency": "1234.5s"}}` + "\n\n" + `{"Time": "0", "http": {"latency": 2}}`:                    {DurationColumn: "http.latency"},
	} {
		got, err := Read(strings.NewReader(text), options)
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-9)); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "empty",
		"time,duration\n":                     "no requests",
		"when,took\n1,2":                      `no columns "time" and "duration", only ["when" "took"]`,
		"time,duration,Time\n1,2,3":           `line 1: two columns are named "time"`,
		"title\ntime,duration\n1,2\n\n3,soon": `line 5: duration "soon" is not a number`,
		"time,duration\n1,2\n#N/A,2":          `line 3: time "#N/A"`,
		"time,duration\n46085.99988,2\n46086.00023,2":       "look like a spreadsheet's dates",
		"time,duration\n1,-2":                               `line 2: duration "-2" is negative`,
		"time,duration\nNaN,2":                              `line 2: time "NaN" is no number`,
		"time,duration\n1":                                  `line 2: duration "" is empty`,
		"time,duration\n1,5,2":                              "line 2: it has 3 fields",
		"time,duration\n1,2\n\"3,4\n5,6":                    "line 3: ",
		"time\tduration\n0\t1,234":                          "line 2: duration \"1,234\" can be read in two ways",
		"time;duration\n0;1,5\n1;1.234":                     "line 3: duration \"1.234\" has another decimal mark",
		"time,duration\n1700000000000,1":                    "set --time-unit",
		"time,duration\n1,1\n2026-01-01 10:00,1":            "line 3: time",
		"time,duration\n1/2/2026 23:59,1\n2/2/2026 00:00,1": "the day cannot be told from the month",
		`{"time": 1, "duration": 1}` + "\n{":                "line 2: it is not one JSON object",
		`[{"time": 1, "duration": 1}]`:                      "JSON array",
		"\x1f\x8b\x08\x00":                                  "not text",
		strings.Repeat("x", 2<<20):                          "line 1: it is longer than the limit",
	} {
		if _, err := Read(strings.NewReader(text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gives %v, want %q", text, err, want)
		}
	}
}

func TestBundled(t *testing.T) {
	for name, want := range map[string]int{"conv": 19366, "code": 8819} {
		if requests, err := Bundled(name, DefaultOptions()); err != nil || len(requests) != want {
			t.Errorf("%s has %d requests: %v", name, len(requests), err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"time,duration\n0,2\n", "time;duration\n1/2/26 3:04 PM;1.234,5", `{"time": "2026-01-01T00:00:00Z", "duration": {"a": 1}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		requests, err := Read(strings.NewReader(text), DefaultOptions())
		if err != nil {
			return
		}
		for i, r := range requests {
			if !(r.Duration >= 0 && r.Arrival >= requests[max(i-1, 0)].Arrival) {
				t.Fatalf("got %v", requests)
			}
		}
	})
}
