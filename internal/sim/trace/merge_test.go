package trace

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// readAll reads the texts as the files a, b and so on.
func readAll(t *testing.T, o Options, texts ...string) (*Trace, error) {
	t.Chdir(t.TempDir())
	var paths []string
	for i, text := range texts {
		paths = append(paths, string(rune('a'+i)))
		if err := os.WriteFile(paths[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return ReadFiles(paths, nil, o)
}

func arrivals(requests []simulator.Request) (all []float64) {
	for _, r := range requests {
		all = append(all, r.Arrival)
	}
	return all
}

func TestFilesAreMergedOnOneClock(t *testing.T) {
	for name, c := range map[string]struct {
		texts   []string
		want    []float64
		warning string
	}{
		"offsets":                   {[]string{"time,duration\n5,1\n9,1", `{"time": 7, "duration": 1}`}, []float64{5, 7, 9}, "[]"},
		"zones, Unix time and logs": {[]string{"time,duration\n2026-01-01T01:00:04+01:00,1", "time,duration\n1767225601000,1", istioJSON}, []float64{0, 1, 1.5, 4}, "[c: left out 1 line"},
		"a file without requests":   {[]string{"time,duration\n", "time,duration\n3,1"}, []float64{3}, "[a: the trace has no requests]"},
	} {
		got, err := readAll(t, Options{}, c.texts...)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !slices.Equal(arrivals(got.Requests), c.want) || !strings.HasPrefix(fmt.Sprint(got.Warnings), c.warning) {
			t.Errorf("%s: got %v and %v, want %v and %s", name, got.Requests, got.Warnings, c.want, c.warning)
		}
	}
	if _, err := readAll(t, Options{}, istioJSON, "time,duration\n3,1"); !strings.Contains(fmt.Sprint(err), "a has dates, and b only seconds") {
		t.Errorf("dates beside offsets give %v", err)
	}
}

func TestTheLimitsAreOnAllFilesTogether(t *testing.T) {
	const requests, counts = "time,duration\n1,1\n2,1\n3,1", "time,n\n0,2\n1,2"
	for name, c := range map[string]struct {
		sofar tally
		text  string
		Options
	}{
		"bytes":    {sofar: tally{bytes: MostBytes - 10}, text: requests},
		"requests": {sofar: tally{requests: MostRequests - 2}, text: requests},
		"counts":   {tally{requests: MostRequests - 3}, counts, Options{CountColumn: "n", Duration: 1}},
	} {
		if _, err := c.sofar.read(strings.NewReader(c.text), c.Options); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestEqualCountsDoNotArriveTogether(t *testing.T) {
	const text = "app,time,n\nx,60,5\nx,120,5\ny,60,5\ny,120,5"
	got, err := readAll(t, Options{CountColumn: "n", Duration: 1, GroupBy: "app"}, text, text)
	if err != nil {
		t.Fatal(err)
	}
	if distinct := len(slices.Compact(arrivals(got.Requests))); distinct != 40 || len(got.Services["x"]) != 20 {
		t.Errorf("%d distinct times, and %d requests of x; want 40 and 20", distinct, len(got.Services["x"]))
	}
}

func TestGroupBy(t *testing.T) {
	for name, c := range map[string]struct {
		by    string
		texts []string
		want  map[string][]float64
	}{
		"a table":   {"App", []string{"time,duration,app\n3,1,x\n1,1,y\n2,1,x\n4,1,"}, map[string][]float64{"x": {2, 3}, "y": {1}, "(none)": {4}}},
		"hosts":     {"host", []string{envoyLog}, map[string][]float64{"app.shop": {0, 1.5}, "other.shop": {0.2}}},
		"JSON":      {"app", []string{`{"time": 1, "duration": 1}` + "\n" + `{"time": 2, "duration": 1, "app": "x"}`}, map[string][]float64{"(none)": {1}, "x": {2}}},
		"two files": {"authority", []string{istioJSON, "time,duration,authority\n2025-12-31 23:59:59,1,x"}, map[string][]float64{"x": {0}, "app.shop": {1, 2.5}}},
	} {
		read, err := readAll(t, Options{GroupBy: c.by}, c.texts...)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := map[string][]float64{}
		for service, requests := range read.Services {
			got[service] = arrivals(requests)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
	many := rows("time,duration,id", func(i int, _, _ float64) string { return fmt.Sprint("1,1,", i) })
	for by, want := range map[string]string{"id": "more Services than the limit of 1000", "app": `the fields are ["time" "duration" "id"]`} {
		if _, err := readAll(t, Options{GroupBy: by}, many); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %s", by, err, want)
		}
	}
}

func TestACountBelongsToItsOwnStep(t *testing.T) {
	for name, text := range map[string]string{
		"idle steps left out":        "x,600,200\nx,1800,0\nx,3000,0\nx,3300,0\ny,660,1\ny,2400,1",
		"one Service with few calls": "x,600,200\nx,1800,0\nx,1860,0\nx,3000,0",
		"scraped at different times": "x,600,200\nx,660,0\nx,720,0\ny,630,1\ny,690,1",
	} {
		got, err := readAll(t, Options{CountColumn: "n", Duration: time.Second, GroupBy: "app"}, "app,time,n\n"+text)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if x := got.Services["x"]; x[0].Arrival < 540 || x[0].Arrival > 545 || x[199].Arrival > 600 {
			t.Errorf("%s: the requests come from %.0f to %.0f, want 540 to 600", name, x[0].Arrival, x[199].Arrival)
		}
	}
}
