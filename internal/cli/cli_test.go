package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/headroom/headroom/test/kubetest"
)

func execute(command *cobra.Command, input string, args ...string) (string, error) {
	var output bytes.Buffer
	command.SetArgs(args)
	command.SetIn(strings.NewReader(input))
	command.SetOut(&output)
	command.SetErr(new(bytes.Buffer))
	err := command.Execute()
	return output.String(), err
}

func connected(c connection) connector {
	return func(*cobra.Command) func() (connection, error) { return func() (connection, error) { return c, nil } }
}

func wantMatch(t *testing.T, text string, err error, pattern string) {
	t.Helper()
	if err != nil || !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("got %v and:\n%.3000s\nwant a match of %s", err, text, pattern)
	}
}

func TestSimulateShowsStockBesideHeadroom(t *testing.T) {
	output, err := execute(New("headroom"), "", "simulate")
	wantMatch(t, output, err, `^Azure LLM trace conv: 19366 requests in 58m\d+s, 5.5\d a second; median duration [\d.]+ s; load [\d.]+ at once\n(?s:.*)\nStock +5\.\d+%.*\nHeadroom, scale-buffer=auto +(0\.\d|1\.[01])\d%`)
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

func TestRecommendationMeetsTheTarget(t *testing.T) {
	output, err := execute(New("headroom"), "", "simulate", "--bundled", "code", "--recommend", "--wait-percentage", "3")
	wantMatch(t, output, err, `\nHeadroom, .* [012]\.\d+% (?s:.*)\nautoscaling.knative.dev/[a-z-]+: "`)
}

func TestReportIsSelfContainedAndEscaped(t *testing.T) {
	trace, page := filepath.Join(t.TempDir(), "<b>.csv"), filepath.Join(t.TempDir(), "report.html")
	if err := os.WriteFile(trace, []byte("time,duration\n0,5\n1,5\n90,1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := execute(New("headroom"), "", "simulate", "--trace", trace, "--report", trace); err == nil || !strings.Contains(err.Error(), "would be overwritten") {
		t.Errorf("a report over the trace gives %v", err)
	}
	_, err := execute(New("headroom"), "", "simulate", "--trace", trace, "--report", page)
	html, _ := os.ReadFile(page)
	wantMatch(t, string(html), err, `&lt;b&gt;\.csv(?s:.*?<img [^>]*src="data:image/svg){3}`)
	if regexp.MustCompile(`<b>|<script|https?:`).Match(html) {
		t.Error("the page has markup from a file name, or reaches for the network")
	}
}

func TestScale(t *testing.T) {
	const service = `{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {namespace: shop, name: app}, status: {traffic: [`
	one, two := service+`{revisionName: app-1, percent: 100}, {revisionName: app-2, percent: 0}]}}`, service+`{revisionName: app-1, percent: 50}, {revisionName: app-2, percent: 50}]}}`
	revision := func(annotations string) string {
		return `{apiVersion: serving.knative.dev/v1, kind: Revision, metadata: {namespace: shop, name: app-1, annotations: {` + annotations + `}}}`
	}
	pool := func(condition string) string {
		return `{apiVersion: headroom.dev/v1alpha1, kind: FiberPool, metadata: {namespace: shop, name: app-1}, spec: {maxFibers: 300}, status: {conditions: [{type: Ready, ` + condition + `}]}}`
	}
	stock, lampyr := revision(`autoscaling.knative.dev/fiber-template: zygote`), revision(`lampyr.dev/fiberd-template: zygote, autoscaling.knative.dev/max-scale: "100"`)
	const patch = "patch revisions app-1 "
	for name, c := range map[string]struct {
		objects        []string
		limit, failure string
		writes         []string
	}{
		"in force":     {[]string{one, stock, pool(`status: "True"`)}, "300", "", []string{patch + `…max-fibers":"300"`}},
		"refused":      {[]string{one, stock, pool(`status: "False", message: no memory`)}, "300", "no memory", []string{patch + `…"300"`, patch + `…max-fibers":null`}},
		"too slow":     {[]string{one, lampyr}, "300", "not in force after 1ms", []string{patch + `…max-scale":"300"`, patch + `…max-scale":"100"`}},
		"split":        {[]string{two, stock}, "300", "split over app-1, app-2: name one with --revision", nil},
		"no fibers":    {[]string{one, revision("")}, "300", "has no fibers", nil},
		"out of range": {[]string{one, stock}, "4097", "from 1 to 4096", nil},
	} {
		t.Run(name, func(t *testing.T) {
			client := kubetest.New(t, c.objects...)
			command := newScale(connected(connection{Clients: client.Clients, namespace: "shop"}))
			if _, err := execute(command, "", "app", "--max-fibers", c.limit, "--timeout", "1ms"); (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
				t.Errorf("got %v, want %q", err, c.failure)
			}
			client.Want(t, c.writes...)
		})
	}
}

func TestShiftChecksItsFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--to app-1": "name one Knative Service", "app": "name a Revision with --to", "app --to app-1 --percent 101": "from 0 to 100",
		"app --to app-1 --percent -1": "from 0 to 100", "app --to app-1 --timeout 0": "must be positive",
	} {
		if _, err := execute(newShift(connected(connection{})), "", strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
