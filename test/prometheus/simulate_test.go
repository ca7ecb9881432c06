//go:build e2e

// Package prometheus tests headroom simulate and the alerts against a real Prometheus. Run it with make prometheus.
package prometheus

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/headroom/headroom/internal/cli"
	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
	"github.com/headroom/headroom/test/internal/kit"
)

const length, scrapePeriod = 3 * time.Hour, 15 * time.Second

var begins = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

func date(seconds float64) time.Time {
	return begins.Add(time.Duration(seconds * float64(time.Second)))
}

// load swells and fades every hour, from 1 to 3 requests a second of about 6 s.
func load() (requests []simulator.Request) {
	random := rand.New(rand.NewPCG(1, 0))
	for at := 0.0; at < length.Seconds(); at += random.ExpFloat64() / (2 + math.Sin(at*2*math.Pi/3600)) {
		requests = append(requests, simulator.Request{Arrival: at, Duration: 5 * math.Exp(0.6*random.NormFloat64())})
	}
	return requests
}

// scrapes adds a histogram's count or sum as two pods export it. The second restarts halfway.
func scrapes(to *[]series, name string, labels model.LabelSet, shift time.Duration, amount func(simulator.Request) float64) {
	for pod := range 2 {
		added := make([]float64, length/scrapePeriod+20)
		for i, r := range load() {
			if i%2 == pod {
				added[int((r.Arrival+r.Duration-float64(4*pod))/scrapePeriod.Seconds()+1)] += amount(r)
			}
		}
		for i := 1; i < len(added); i++ {
			if pod == 0 || i != len(added)/2 {
				added[i] += added[i-1]
			}
		}
		*to = append(*to, series{name, labels.Merge(model.LabelSet{"instance": model.LabelValue(fmt.Sprint(pod, shift))}), date(float64(4 * pod)).Add(shift), added})
	}
}

func write(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const hostile = `b"} or {a="\`

// requestMetrics has the load under the Services direct, joined, old and hostile, and twice under long, two days apart.
func requestMetrics() (all []series) {
	const name = "kn_serving_invocation_duration_seconds"
	for suffix, amount := range map[string]func(simulator.Request) float64{
		"_count": func(simulator.Request) float64 { return 1 }, "_sum": func(r simulator.Request) float64 { return r.Duration },
	} {
		scrapes(&all, name+suffix, of("direct"), 0, amount)
		scrapes(&all, name+suffix, of(hostile), 0, amount)
		scrapes(&all, name+suffix, of("idle"), 0, func(simulator.Request) float64 { return 0 })
		scrapes(&all, name+suffix, model.LabelSet{"job": "joined"}, 0, amount)
		scrapes(&all, name+suffix, of("long"), -48*time.Hour, amount)
		scrapes(&all, name+suffix, of("long"), 0, amount)
		for _, service := range []model.LabelValue{"collected", "neighbour"} {
			scrapes(&all, name+suffix, model.LabelSet{"job": "collector", "exported_job": service}, 0, amount)
		}
		scrapes(&all, name+suffix, model.LabelSet{"job": "merger"}, 0, amount)
		scrapes(&all, "kn_DOT_serving_DOT_invocation_DOT_duration"+suffix, dotted("direct"), 0, amount)
		scrapes(&all, "kn_DOT_serving_DOT_invocation_DOT_duration"+suffix, model.LabelSet{"job": "dotted joined"}, 0, amount)
		for _, cluster := range []model.LabelValue{"a", "b"} {
			scrapes(&all, "kn_serving_invocation_duration"+suffix, mixed("twice", model.LabelSet{"cluster": cluster}), 0, amount)
		}
		// Each of these pods serves one job, and its series begins when that ends.
		for pod := range 30 {
			one := amount(simulator.Request{Duration: 200})
			all = append(all, series{name + suffix, mixed("jobs", model.LabelSet{"instance": model.LabelValue(fmt.Sprint(pod))}), date(300 * float64(pod)), slices.Repeat([]float64{one}, 12)})
		}
		scrapes(&all, "revision_app_request_latencies"+suffix, model.LabelSet{"namespace_name": "shop", "service_name": "old"}, 0,
			func(r simulator.Request) float64 {
				return amount(r) * map[string]float64{"_count": 1, "_sum": 1000}[suffix]
			})
	}
	scrapes(&all, "target_info", of("joined"), 0, func(simulator.Request) float64 { return 0 })
	for _, target := range []model.LabelSet{
		mixed("collected", model.LabelSet{"job": "collector", "exported_job": "collected"}), mixed("neighbour", model.LabelSet{"job": "collector", "exported_job": "neighbour"}),
		mixed("merged", model.LabelSet{"job": "merger"}), mixed("also merged", model.LabelSet{"job": "merger"}), dotted("joined"),
	} {
		scrapes(&all, "target_info", target, 0, func(simulator.Request) float64 { return 0 })
	}
	return all
}

func mixed(service model.LabelValue, more model.LabelSet) model.LabelSet {
	return of(service).Merge(model.LabelSet{"k8s_namespace_name": "mixed"}).Merge(more)
}

// dotted has the labels that withDots shows with dots.
func dotted(service model.LabelValue) model.LabelSet {
	return model.LabelSet{"job": "dotted " + service, "k8s_DOT_namespace_DOT_name": "dotted", "kn_DOT_service_DOT_name": service}
}

// withDots stands in for a store whose names have dots, which Prometheus 2 cannot hold. Like Prometheus 3, it takes them only in quotes.
func withDots(t *testing.T, address string) string {
	metric, label := regexp.MustCompile(`__name__="kn[\w.]+"`), regexp.MustCompile(`"k(n|8s)\.\w+\.name"`)
	escape := func(name string) string { return strings.ReplaceAll(name, ".", "_DOT_") }
	proxy := httputil.NewSingleHostReverseProxy(kit.Must(url.Parse(address)))
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := label.ReplaceAllStringFunc(metric.ReplaceAllStringFunc(r.FormValue("query"), escape), func(name string) string { return escape(strings.Trim(name, `"`)) })
		r.Form.Set("query", query)
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, httptest.NewRequestWithContext(r.Context(), http.MethodGet, r.URL.Path+"?"+r.Form.Encode(), nil))
		w.WriteHeader(answer.Code)
		_, _ = w.Write(bytes.ReplaceAll(answer.Body.Bytes(), []byte("_DOT_"), []byte(".")))
	}))
	t.Cleanup(store.Close)
	return store.URL
}

func of(service model.LabelValue) model.LabelSet {
	return model.LabelSet{"job": service, "k8s_namespace_name": "shop", "kn_service_name": service}
}

type result struct {
	Trace trace.Summary
	simulator.Result
	Services []simulator.ServiceResult
}

func simulate(args ...string) (r result, err error) {
	command, output := cli.New("headroom"), &bytes.Buffer{}
	command.SetArgs(append([]string{"simulate", "--json"}, args...))
	command.SetOut(output)
	command.SetErr(&bytes.Buffer{})
	if err := command.Execute(); err != nil {
		return r, err
	}
	return r, json.Unmarshal(output.Bytes(), &r)
}

func TestSimulate(t *testing.T) {
	address := start(t, requestMetrics())
	from := func(address, service, since string, more ...string) []string {
		return append([]string{"--prometheus", address, "-n", "shop", service, "--since", since, "--until", date(length.Seconds() + 120).Format(time.RFC3339)}, more...)
	}

	t.Run("one load in every form", func(t *testing.T) {
		plain, envoy, counts, perMinute := []string{"time,duration"}, []string{}, []string{`"Time","app"`}, make([]int, length/time.Minute)
		for _, r := range load() {
			plain = append(plain, fmt.Sprintf("%.3f,%.3f", r.Arrival, r.Duration))
			envoy = append(envoy, fmt.Sprintf(`[%s] "GET / HTTP/1.1" 200 - 0 2 %.0f %.0f "-" "hey" "id" "app.shop" "10.0.0.1:8012"`,
				date(r.Arrival).Format("2006-01-02T15:04:05.000Z"), 1000*r.Duration+3, 1000*r.Duration))
			perMinute[int(r.Arrival/60)]++
		}
		for i, count := range perMinute {
			counts = append(counts, fmt.Sprint(date(60*float64(i+1)).Format(time.DateTime), ",", count))
		}
		file := func(lines []string) []string {
			return []string{"--trace", write(t, "trace", strings.Join(lines, "\n"))}
		}
		for _, flags := range [][]string{{"--stock"}, {"--set", "scale-buffer=auto"}} {
			var pods []float64
			for _, source := range [][]string{
				file(plain), file(envoy), append(file(counts), "--count-column", "app", "--duration", "6s"),
				from(address, "direct", "4h"), from(address, "joined", "4h"), from(address, "old", "4h"),
			} {
				r, err := simulate(slices.Concat(source, flags, []string{"--warmup", "5m"})...)
				if err != nil {
					t.Fatal(err)
				}
				t.Logf("%v: %.1f pods, %.2f%% wait; %v", flags, r.MeanPods, r.WaitedPercent, r.Trace)
				pods = append(pods, r.MeanPods)
			}
			if slices.Max(pods) > 1.15*slices.Min(pods) {
				t.Errorf("With %v the mean pods are %.1f", flags, pods)
			}
		}
	})

	t.Run("more than 11,000 points", func(t *testing.T) {
		if r, err := simulate(from(address, "long", "7d")...); err != nil || math.Abs(float64(r.Requests)/float64(2*len(load()))-1) > 0.01 {
			t.Errorf("%v: %v, want twice %d requests", err, r.Trace, len(load()))
		}
	})

	t.Run("a namespace", func(t *testing.T) {
		r, err := simulate("--prometheus", address, "-n", "shop", "--since", "4h", "--until", date(length.Seconds()+120).Format(time.RFC3339), "--gpus", "200", "--stock")
		var names []string
		for _, service := range r.Services {
			if names = append(names, service.Name); math.Abs(float64(service.Requests)/float64(len(load()))-1) > 0.01 {
				t.Errorf("%s has %d requests, want %d", service.Name, service.Requests, len(load()))
			}
		}
		if slices.Sort(names); err != nil || !slices.Equal(names, []string{hostile, "direct", "joined", "long", "old"}) {
			t.Errorf("Got %q and %v", names, err)
		}
	})

	t.Run("names with dots", func(t *testing.T) {
		r, err := simulate("--prometheus", withDots(t, address), "-n", "dotted", "--since", "4h", "--until", date(length.Seconds()+120).Format(time.RFC3339), "--gpus", "200", "--stock")
		if err != nil || len(r.Services) != 2 || math.Abs(float64(r.Requests)/float64(2*len(load()))-1) > 0.01 {
			t.Errorf("%v: %v, want 2 Services with %d requests each", err, r.Services, len(load()))
		}
	})

	t.Run("only the Service's requests count, and all of them", func(t *testing.T) {
		for want, args := range map[int][]string{
			len(load()): {"collected", "-n", "mixed"}, 2 * len(load()): {"twice", "-n", "mixed"}, len(load()) + 1: {"twice", "-n", "mixed", "--where", "cluster=a"}, 30: {"jobs", "-n", "mixed"},
		} {
			if r, err := simulate(from(address, args[0], "4h", args[1:]...)...); err != nil || math.Abs(float64(r.Requests)/float64(want)-1) > 0.01 {
				t.Errorf("%v gives %v: %v, want %d requests", args, err, r.Trace, want)
			}
		}
		if r, err := simulate(from(address, "merged", "4h", "-n", "mixed")...); !strings.Contains(fmt.Sprint(err), "an instance for each pod") {
			t.Errorf("Series that may be another's give %v: %v", err, r.Trace)
		}
	})

	t.Run("a token and a CA", func(t *testing.T) {
		proxy := httputil.NewSingleHostReverseProxy(kit.Must(url.Parse(address)))
		gate := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case strings.HasPrefix(r.URL.Path, "/moved"):
				http.Redirect(w, r, address, http.StatusFound)
			case strings.HasPrefix(r.URL.Path, "/thanos"):
				_, _ = w.Write([]byte(`{"status": "success", "warnings": ["a store is down"], "data": {"resultType": "matrix", "result": []}}`))
			case strings.HasPrefix(r.URL.Path, "/victoria"):
				_, _ = w.Write([]byte(`{"status": "success", "isPartial": true, "data": {"resultType": "matrix", "result": []}}`))
			case r.Header.Get("X-Scope-OrgID") != "team" && r.Header.Get("Authorization") != "Bearer secret":
				w.WriteHeader(http.StatusUnauthorized)
			default:
				proxy.ServeHTTP(w, r)
			}
		}))
		defer gate.Close()
		ca := "--ca-file=" + write(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gate.Certificate().Raw})))
		token := "--token-file=" + write(t, "token", "secret\n")
		config := "--http-config=" + write(t, "http.yaml", "http_headers: {X-Scope-OrgID: {values: [team]}}")
		for _, tenant := range []string{config, "--header=X-Scope-OrgID=team"} {
			if _, err := simulate(from(gate.URL, "direct", "1h", ca, tenant)...); err != nil {
				t.Errorf("%s gives %v", tenant, err)
			}
		}
		for want, args := range map[string][]string{
			`partial ["a store is down"]`: from(gate.URL+"/thanos", "direct", "1h", ca),
			"partial []":                  from(gate.URL+"/victoria", "direct", "1h", ca),
			"no Service in lab":           {"--prometheus", address, "-n", "lab"},
			"<nil>":                       from(gate.URL, "direct", "1h", ca, token),
			"--ca-file names":             from(gate.URL, "direct", "1h", token),
			"--token-file gives":          from(gate.URL, "direct", "1h", ca),
			"which is not followed":       from(gate.URL+"/moved", "direct", "1h", ca, token),
			"without /api/v1":             from(address+"/api/v1", "direct", "1h"),
			`service_name="a\"} or b{"}`:  from(address, `a"} or b{`, "1h"),
			"came back empty:\n  max(count_over_time(kn_serving_invocation_duration_seconds_count{k8s_namespace_name=\"shop\",kn_service_name=\"absent\"}": from(address, "absent", "1h"),
		} {
			if _, err := simulate(args...); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("Got %v, want %s", err, want)
			}
		}
	})
}
