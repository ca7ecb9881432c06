package trace

import (
	"compress/gzip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/headroom/headroom/internal/sim/simulator"
)

const (
	envoyLog = `[2026-01-01 00:00:00.000][1][info][main] starting main dispatch loop
[2026-01-01T00:00:01.500Z] "POST /v1/chat?q="a b" HTTP/2" 504 UT 154 24 1234500 - "10.0.0.1" "curl/8 "odd"" "cc21d9b0" "app.shop:80" "10.0.2.1:8012"
[2026-01-01T00:00:00.000Z] "GET / HTTP/1.1" 200 - 0 12 2300 2000 "-" "hey/0.0.1" "cc21d9b1" "app.shop" "10.0.2.1:8012"
[2026-01-01T00:00:00.100Z] "GET /healthz HTTP/1.1" 200 - 0 0 1 1 "-" "Knative-Ingress-Probe" "cc21d9b2" "app.shop" "10.0.2.1:8012"
[2026-01-01T00:00:00.200Z] "GET / HTTP/1.1" 200 - 0 12 5 5 "-" "hey/0.0.1" "cc21d9b3" "other.shop" "10.0.2.2:8012"
`
	istioLog = `2026-01-01T00:00:00.000000Z	info	Envoy proxy is ready
[2026-01-01T00:00:00.000Z] "GET / HTTP/1.1" 200 - via_upstream - "-" 0 135 2004 2000 "-" "curl/7.73.0" "84961386" "app.shop" "10.44.1.27:80" outbound|80||app.shop.svc.cluster.local 10.44.1.23:37652 10.0.45.184:80 10.44.1.23:46520 - default
[2026-01-01T00:00:00.500Z] "- - -" 0 - - - "-" 910 3000 77 - "-" "-" "-" "-" "10.0.0.9:443" PassthroughCluster 10.44.1.23:1 10.0.0.9:443 10.44.1.23:2 - -
[2026-01-01T00:00:01.500Z] "GET / HTTP/1.1" 503 UF,URX upstream_reset_before_response_started{remote_connection_failure} - "delayed connect error: 111" 0 91 1234500 - "-" "curl/7.73.0" "84961387" "app.shop" "10.44.1.27:80" outbound|80||app.shop.svc.cluster.local - 10.0.45.184:80 10.44.1.23:46520 - default
`
	istioJSON = `{"level":"info","time":"2026-01-01T00:00:00Z","msg":"Envoy proxy is ready"}
{"start_time":"2026-01-01T00:00:00.000Z","response_code":200,"duration":2004,"upstream_service_time":"2000","authority":"app.shop"}
{"start_time":"2026-01-01T00:00:01.500Z","response_code":0,"duration":1234500,"upstream_service_time":null,"authority":"app.shop"}
`
	queueProxyLog = `[pod/app-1-a/queue-proxy] 2026-01-01T00:00:00.000000000Z {"severity":"INFO","timestamp":"2026-01-01T00:00:00Z","logger":"queueproxy","message":"Starting queue-proxy"}
[pod/app-1-a/queue-proxy] 2026-01-01T00:00:01.000000000Z {"httpRequest": {"userAgent": "kube-probe/1.34", "latency": "1.2e-05s"}, "traceId": "[]"}
[pod/app-1-a/queue-proxy] 2026-01-01T00:00:03.000000000Z {"httpRequest": {"requestUrl": "/it\'s\\", "userAgent": "hey", "latency": "2e+00s"}, "traceId": "[]"}
[pod/app-1-b/queue-proxy] 2026-01-01T00:20:37.000000000Z {"httpRequest": {"requestUrl": "/", "userAgent": "hey", "latency": "1234.5s"}, "traceId": "[]"}
`
)

func packed(text string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestFormsOfOneTrace(t *testing.T) {
	want := []simulator.Request{{Arrival: 0, Duration: 2}, {Arrival: 1.5, Duration: 1234.5}}
	for text, options := range map[string]Options{
		"time,duration\n0,2\n1.5,1234.5\n":                                             {},
		"\ufeffDuration ; TIME;x\r\n\r\n1.234,5;1,5\r\n;;\r\n2;0;a":                    {},
		"Requests of \"app\n\n# time\tduration\n0\t2s\n# a note\n1.5\t20m34.5s":        {},
		"time, duration\n0, 0:00:02\ntime, duration\n1.5, \"1,234.5\"":                 {},
		packed("time,duration\n0,2\n1.5,1234.5"):                                       {},
		`[{"time": 0, "duration": 2},` + "\n" + `{"time": 1.5, "duration": 1234.5}]`:   {},
		"{\n\"time\": 0,\n\"duration\": 2\n}\n{\n\"time\": 1.5, \"duration\": 1234.5}": {},
		"time_ms,Duration (ms)\n0,2000\n1500,1234500":                                  {},
		"time [s],latencyMs\n0,2000\n1.5,1234500":                                      {},
		"TIME,TOOK_US\n0,2e6\n1.5,1234.5e6":                                            {DurationColumn: "took_us"},
		"time,duration_ms\n0,2\n1.5,1234.5":                                            {DurationUnit: time.Second},
		"time,duration,service_time\n0,9,2\n1.5,1234.5,-":                              {},
		"time,duration,app\n0,2,a\n1,7,b\n1.5,1234.5,a":                                {Where: map[string]string{"App": "a"}},
		envoyLog:                           {Where: map[string]string{"authority": "app.shop"}},
		"time,duration\r0,2\r1.5,1234.5\r": {},
		"timestamp,time_ms,latency,duration_ms\n0,9,9,2000\n1.5,9,9,1234500": {},
		istioLog:                      {},
		istioJSON:                     {},
		queueProxyLog:                 {},
		"at|ms\n0|2000\n1500|1234500": {TimeColumn: "AT", DurationColumn: "ms", TimeUnit: time.Millisecond, DurationUnit: time.Millisecond},
		"time,duration\n2026-01-01T00:59:59+01:00,2\n2026-01-01 00:00:00.5,1234.5":                                            {},
		"time,duration\n31/01/2026 11:59:59 pm,2\n01/02/2026 00:00:00.5,1234.5":                                               {},
		"time,duration\n1/2/2026 10:00:00,2\n1/2/2026 10:00:01.5,1234.5":                                                      {},
		"time,duration\n01/02/26 23:59:59,2\n02/02/26 00:00:00.5,1234.5":                                                      {TimeLayout: "02/01/06 15:04:05"},
		"TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:17:03.9799600,10,0\n2023-11-16 18:17:05.4799600,\"6,000\",69": {ContextTokenCost: 200 * time.Millisecond, GeneratedTokenCost: 500 * time.Millisecond},
		`{"time": 1.5, "http": {"latency": "1234.5s"}}` + "\n\n" + `{"Time": "0", "http": {"latency": 2}}`:                    {DurationColumn: "http.latency"},
	} {
		got, err := Read(strings.NewReader(text), options)
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if diff := cmp.Diff(want, got.Requests, cmpopts.EquateApprox(0, 1e-9)); diff != "" {
			t.Errorf("%q:\n%s", text, diff)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "empty",
		`app-1 proxy [2026] "GET /" 200`:      "no log in a default format",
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
		"time,duration\n170000000000,1":                     "set --time-unit",
		"time;duration_ms\n0;980\n1;1.234":                  `"1.234" can be read in two ways`,
		"time,duration\n1,1\n2026-01-01 10:00,1":            "line 3: time",
		"time,duration\n1/2/2026 23:59,1\n2/2/2026 00:00,1": "the day cannot be told from the month",
		`{"time": 1, "duration": 1}` + "\n{":                "line 2: it is not one JSON object",
		`[{"time": 1, "duration": 1}, {"time": 2}]`:         "object 2: found no columns",
		`[{"time": 1, "duration": 1}`:                       "not closed",
		`[{"time": 1, "duration": 1}] [1]`:                  "more follows",
		`[{"time": "` + strings.Repeat("x", 3<<20):          "object 1: it is longer than the limit",
		`{"httpRequest": {"latency": "1s"}}`:                "kubectl logs --timestamps",
		packed("time,duration\n1,2\n3,4\n")[:30]:            "cut short",
		"PK\x03\x04\x00":                                    "not text",
		strings.Repeat("x", 2<<20):                          "line 1: it is longer than the limit",
	} {
		if _, err := Read(strings.NewReader(text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gives %v, want %q", text, err, want)
		}
	}
}

func TestBundled(t *testing.T) {
	for name, want := range map[string]int{"conv": 19366, "code": 8819, "functions": 62770} {
		if got, err := Bundled(name, DefaultOptions()); err != nil || len(got.Requests) != want || got.Warnings != nil {
			t.Errorf("%s: %v, or not %d requests without a warning", name, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"time,duration\n0,2\n", "time;duration\n1/2/26 3:04 PM;1.234,5", `{"time": "2026-01-01T00:00:00Z", "duration": {"a": 1}}`} {
		f.Add(seed, false)
	}
	for _, seed := range []string{envoyLog, istioLog, istioJSON, queueProxyLog, `[{"time": 1, "duration": 1}]`} {
		f.Add(seed, false)
	}
	f.Add("Time,n\n0,1.5 req/s\n15,\n30,2", true)
	f.Fuzz(func(t *testing.T, text string, rates bool) {
		options := DefaultOptions()
		if rates {
			options.RateColumn, options.Duration = "n", time.Second
		}
		got, err := Read(strings.NewReader(text), options)
		if err != nil {
			return
		}
		requests := got.Requests
		for i, r := range requests {
			if !(r.Duration >= 0 && r.Arrival >= requests[max(i-1, 0)].Arrival) {
				t.Fatalf("got %v", requests)
			}
		}
	})
}
