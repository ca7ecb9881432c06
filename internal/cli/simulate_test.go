package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func simulate(input, flags string, more ...string) (string, error) {
	return execute(New("headroom"), input, append(strings.Fields("simulate "+flags), more...)...)
}

func simulateJSON[Object any](t *testing.T, input, flags string, more ...string) (object Object) {
	t.Helper()
	output, err := simulate(input, "--json "+flags, more...)
	if err != nil || json.Unmarshal([]byte(output), &object) != nil {
		t.Fatalf("%s: %v: %s", flags, err, output)
	}
	return object
}

// perMinute writes the requests of each minute, for the flags in counted.
func perMinute(minutes int, requests func(minute int) int) string {
	text := "time,n\n"
	for minute := range minutes {
		text += fmt.Sprintf("%d,%d\n", 60*(minute+1), requests(minute))
	}
	return text
}

const counted = "--trace - --count-column n --duration 4s "

func TestSimulateShowsStockBesideHeadroom(t *testing.T) {
	output, err := execute(New("headroom"), "", "simulate")
	wantMatch(t, output, err, `^Azure LLM trace conv: 19366 requests in 58m\d+s, 5.5\d a second; median duration [\d.]+ s; load [\d.]+ at once\nStart-up 30s, concurrency 1, 2 activators, no timeout, warm-up 5m0s\n\nAutoscaler .* Peak pods\nStock +([5-9]|1\d)\.\d+%.*\nHeadroom, scale-buffer=auto +[0-2]\.\d+%`)
}

func TestSimulateForPrograms(t *testing.T) {
	path := filepath.Join(t.TempDir(), "requests.csv")
	output, err := execute(New("headroom"), "time,duration\n11,1\n10,2\n", "simulate", "--trace", "-", "--json", "--requests-out", path)
	var got map[string]any
	if err != nil || json.Unmarshal([]byte(output), &got) != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for field, want := range map[string]float64{"requests": 2, "waited": 1, "wait_p99_seconds": 1, "mean_pods": 1, "peak_pods": 1, "final_pods": 1} {
		if got[field] != want {
			t.Errorf("%s = %v, want %v", field, got[field], want)
		}
	}
	written, err := os.ReadFile(path)
	wantMatch(t, string(written), err, `^arrival,start,end\n10.0+,10.0+,12.0+\n11.0+,12.0+,13.0+\n$`)
}

func TestSimulateTakesTheDateFromTheTraceOrAFlag(t *testing.T) {
	args := []string{"simulate", "--trace", "-", "--json", "--set", `scale-schedule=[{start: "0 9 * * *", duration: 1h, min-scale: 6}]`}
	const dated = "time,duration\n2026-03-02T10:30:00+01:00,1\n"
	output, err := execute(New("headroom"), dated, args...)
	wantMatch(t, output, err, `"final_pods": ?6`)
	output, err = execute(New("headroom"), dated, append(args, "--start", "2026-03-02T10:30:00Z")...)
	wantMatch(t, output, err, `"final_pods": ?1`)
}

func TestReportIsSelfContainedAndEscaped(t *testing.T) {
	trace, page := filepath.Join(t.TempDir(), "<b>.csv"), filepath.Join(t.TempDir(), "report.html")
	if err := os.WriteFile(trace, []byte("time,duration\n0,5\n1,5\n90,1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := execute(New("headroom"), "", "simulate", "--trace", trace, "--report", trace); err == nil || !strings.Contains(err.Error(), "would be overwritten") {
		t.Errorf("a report over the trace gives %v", err)
	}
	if output, err := execute(New("headroom"), "", "simulate", "--trace", trace, "--report", page+"/a.html"); err == nil || strings.Contains(output, "Stock") {
		t.Errorf("A report in no folder gives %v, after:\n%s", err, output)
	}
	_, err := execute(New("headroom"), "", "simulate", "--trace", trace, "--report", page)
	html, _ := os.ReadFile(page)
	wantMatch(t, string(html), err, `&lt;b&gt;\.csv(?s:.*?<img [^>]*src="data:image/svg){3}`)
	if regexp.MustCompile(`<b>|<script|https?:`).Match(html) {
		t.Error("the page has markup from a file name, or reaches for the network")
	}
}

func TestSimulateModelsTheClusterThatTheFlagsDescribe(t *testing.T) {
	steady := perMinute(10, func(int) int { return 60 })
	waited := func(flags string) float64 {
		return simulateJSON[map[string]any](t, steady, counted+"--stock "+flags)["waited_seconds"].(float64)
	}
	const fixed = "--set min-scale=6 --set max-scale=6 --set headroom.dev/scale-buffer=0 "
	if one, two, usual := waited(fixed+"--activators 1"), waited(fixed+"--activators 2"), waited(fixed); two <= one || usual != two {
		t.Errorf("requests wait %.0f s behind one activator, %.0f s behind two, and %.0f s by default", one, two, usual)
	}
	if even, spread := waited(""), waited("--slowest-startup 5m"); spread <= even {
		t.Errorf("requests wait %.0f s, and %.0f s with slower start-ups", even, spread)
	}

	const long = "time,duration\n0,400\n500,400\n"
	output, err := simulate(long, "--trace - --stock")
	wantMatch(t, output, err, `no timeout(?s:.*)Peak pods\n(?s:.*)Give yours with --timeout`)
	path := filepath.Join(t.TempDir(), "requests.csv")
	output, err = simulate(long, "--trace - --stock --timeout 5m --slowest-startup 1m --activators 3 --requests-out", path)
	wantMatch(t, output, err, `Start-up 30s to 1m0s, concurrency 1, 3 activators, timeout 5m0s(?s:.*)Timed out\nStock .* 2\n$`)
	written, err := os.ReadFile(path)
	wantMatch(t, string(written), err, `\n0.0+,0.0+,300.0+\n`)
}

func TestSimulateMergesTraces(t *testing.T) {
	path := filepath.Join(t.TempDir(), "more.json")
	if err := os.WriteFile(path, []byte(`{"time": 70, "duration": 1}`), 0o600); err != nil {
		t.Fatal(err)
	}
	output, err := simulate("time,duration\n10,1\n20,1", "--trace - --trace", path)
	wantMatch(t, output, err, `^standard input and 1 more file: 3 requests in 1m0s`)
}

func TestSimulateNamesTheFlagThatIsWrong(t *testing.T) {
	for flags, want := range map[string]string{
		"--activators 0":                         "--activators must be",
		"--timeout -1s":                          "--timeout and --warmup cannot",
		"--warmup -1s":                           "--warmup cannot",
		"--trace - --recommend":                  "limit of 100 days",
		"--slowest-startup 10s":                  "at least the --startup of 30s",
		"--gpus 0":                               "--gpus must be",
		"--trace - --trace -":                    "read only once",
		"--trace a.log b.log":                    "a --trace of its own",
		"--trace - --group-by a --group-by b":    "only one column",
		"--trace - --group-by a --recommend":     "--recommend is for one Service by itself, and --group-by",
		"--gpus 4 --rollout-at 1m":               "--rollout-at is for one Service by itself, and --gpus",
		"--bundled functions --lampyr":           "--lampyr is for one Service by itself, and --bundled functions",
		"--gpus 4 --set fiber-template=a":        "--set fiber-template is for one Service",
		"--prometheus nowhere":                   "or only a namespace with -n",
		"--prometheus nowhere -n a --recommend":  "--namespace without a Service's name replays a pool",
		"--prometheus nowhere -n a --group-by b": "group-by",
	} {
		if _, err := simulate("time,duration\n0,1\n9e10,1", flags); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %q", flags, err, want)
		}
	}
}

func TestRecommendShowsWhatItsAnnotationsGiveOnTheHeldOutPart(t *testing.T) {
	type figures struct {
		Settings      map[string]string
		WaitedPercent float64 `json:"waited_percent"`
		MeanPods      float64 `json:"mean_pods"`
	}
	// A burst comes after the search has stopped looking.
	load := perMinute(20, func(minute int) int { return cmp.Or(map[int]int{15: 600}[minute], 30) })
	const flags = counted + "--startup 20s "
	got := simulateJSON[struct {
		figures
		HeldOutFrom float64 `json:"held_out_from_seconds"`
		BestStock   figures `json:"best_stock"`
	}](t, load, flags+"--recommend")
	if got.HeldOutFrom < 590 || got.HeldOutFrom > 600 {
		t.Fatalf("the held-out part begins at %v s, want the middle", got.HeldOutFrom)
	}
	for side, pick := range map[string]figures{"": got.figures, "--stock": got.BestStock} {
		again := fmt.Sprintf("%s %s --warmup %vs", flags, side, got.HeldOutFrom)
		for name, value := range pick.Settings {
			again += " --set " + name + "=" + value
		}
		if replayed := simulateJSON[figures](t, load, again); replayed.WaitedPercent != pick.WaitedPercent || replayed.MeanPods != pick.MeanPods {
			t.Errorf("%s gives %v, but %v was shown", again, replayed, pick)
		}
	}

	output, err := simulate(load, flags+"--recommend")
	wantMatch(t, output, err, `\nStock .*\nTuned stock, .*\nHeadroom, (?s:.*)which the search did not see.\nThe recommendation misses the target of 1% there`)
	var pasted map[string]string
	if err := yaml.Unmarshal([]byte(output[strings.LastIndex(output, "annotations:\n")+len("annotations:\n"):]), &pasted); err != nil || len(pasted) != len(got.Settings) {
		t.Errorf("the annotations read as %v (%v), want %v", pasted, err, got.Settings)
	}
}

func TestRecommendSaysWhenStockWillDoOrNothingWill(t *testing.T) {
	const rare = "time,duration\n0,1\n10,1\n20,1\n30,1\n"
	output, err := simulate(rare, "--trace - --recommend")
	wantMatch(t, output, err, `too short to split.*\nTuned stock is as good(?s:.*)On stock, for spec`)
	if _, err := simulate(rare+"30,1\n", "--trace - --recommend --set max-scale=1"); !strings.Contains(fmt.Sprint(err), "no setting that was tried") {
		t.Errorf("a target out of reach gives %v", err)
	}
}
