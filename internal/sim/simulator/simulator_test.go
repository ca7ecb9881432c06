package simulator_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
)

type set = map[string]string

var template = "example.com/app@sha256:" + strings.Repeat("1", 64)

func even(perSecond, duration, from, to float64) (requests []simulator.Request) {
	for i := 0.0; from+i/perSecond < to; i++ {
		requests = append(requests, simulator.Request{Arrival: from + i/perSecond, Duration: duration})
	}
	return requests
}

func run(t *testing.T, requests []simulator.Request, o simulator.Options) *simulator.Result {
	t.Helper()
	if o.Startup == 0 {
		o.Startup = 30 * time.Second
	}
	o.Concurrency = max(o.Concurrency, 1)
	result, err := simulator.Run(requests, o)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func bundled(t *testing.T, name string) []simulator.Request {
	t.Helper()
	read, err := trace.Bundled(name, trace.DefaultOptions())
	if err != nil {
		t.Fatal(err)
	}
	return read.Requests
}

func TestOneQueue(t *testing.T) {
	got := run(t, []simulator.Request{{100, 3}, {101, 1}, {102, 1}, {110, 1}}, simulator.Options{Settings: set{"max-scale": "1"}})
	if !slices.Equal(got.Starts, []float64{100, 103, 104, 110}) || got.Waited != 2 || got.WaitP99Seconds != 2 || got.MeanPods != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestWorkedNumbers(t *testing.T) {
	for utilization, want := range map[string]int{"100": 70, "90": 77} {
		got := run(t, even(1, 60, 0, 900), simulator.Options{Warmup: 10 * time.Minute, Settings: set{"scale-buffer": "10", "target-utilization-percentage": utilization}})
		if got.FinalPods != want || got.PeakPods != want || got.Waited != 0 {
			t.Errorf("at %s%%: %+v", utilization, got.FinalReason)
		}
	}
}

func TestScaleToZeroAndBack(t *testing.T) {
	requests := []simulator.Request{{0, 1}, {1000.5, 1}}
	for _, c := range []struct {
		settings set
		start    float64
	}{{nil, 1030.5}, {set{"scale-to-zero-pod-retention-period": "1h"}, 1000.5}, {set{"scale-buffer": "1"}, 1000.5}, {set{"scale-buffer": "1", "scale-buffer-idle": "release"}, 1030.5}} {
		if got := run(t, requests, simulator.Options{Settings: c.settings}); got.Starts[1] != c.start {
			t.Errorf("%v: the second request starts at %v", c.settings, got.Starts[1])
		}
	}
}

func TestRollout(t *testing.T) {
	o := simulator.Options{Startup: 5 * time.Second, Warmup: 5 * time.Minute, RolloutAt: 5 * time.Minute}
	ours := run(t, even(10, 1, 0, 480), o)
	o.Stock = true
	if stock := run(t, even(10, 1, 0, 480), o); ours.Waited != 0 || ours.PeakPods != 30 || ours.FinalPods != 15 || stock.Waited < 50 {
		t.Errorf("waited: %d with Headroom, %d with stock; pods: %d at the peak, %d in the end", ours.Waited, stock.Waited, ours.PeakPods, ours.FinalPods)
	}
}

func TestAutoHandsBurstsOnToTheNextRevision(t *testing.T) {
	var requests []simulator.Request
	for at := 0.0; at < 1500; at += 300 {
		requests = append(requests, even(10, 2, at, at+10)...)
	}
	o := simulator.Options{Warmup: 10 * time.Minute, RolloutAt: 12 * time.Minute, Settings: set{"scale-buffer": "auto"}}
	if got := run(t, requests, o); got.Waited != 0 {
		t.Errorf("%d waited: %s", got.Waited, got.FinalReason)
	}
}

func TestFiberHomes(t *testing.T) {
	o := simulator.Options{Warmup: 5 * time.Minute, Settings: set{"fiber-template": template, "max-fibers": "1000"}}
	if got := run(t, even(50, 3, 0, 400), o); got.FinalPods != 3 || got.Waited != 0 {
		t.Errorf("150 at once: %d homes, %d waited", got.FinalPods, got.Waited)
	}
	if got := run(t, even(300, 0.01, 0, 400), o); got.FinalPods != 3 || got.Waited != 0 {
		t.Errorf("300 a second: %d homes, %d waited", got.FinalPods, got.Waited)
	}
	o.Settings["scale-buffer"] = "auto"
	if got := run(t, even(50, 3, 0, 400), o); got.Waited != 0 || !strings.Contains(got.FinalReason, "auto") {
		t.Errorf("auto: %d waited; %s", got.Waited, got.FinalReason)
	}
	o.Settings["max-fibers"] = "100"
	if got := run(t, even(50, 3, 0, 400), o); math.Abs(float64(got.Refused)/float64(got.Requests)-1.0/3) > 0.02 {
		t.Errorf("at the limit, %d of %d were refused", got.Refused, got.Requests)
	}
}

// The bounds are a tenth above the figures in docs/measurements.md for waiting, and a fiftieth for pods.
func TestAutoOnTheBundledTraces(t *testing.T) {
	o := simulator.Options{Warmup: 5 * time.Minute, Settings: set{"min-scale": "1", "scale-buffer": "auto"}}
	for name, most := range map[string]simulator.Result{
		"conv": {WaitedPercent: 0.84, MeanPods: 57.0, PeakPods: 71}, "code": {WaitedPercent: 1.16, MeanPods: 70.9, PeakPods: 104},
	} {
		if got := run(t, bundled(t, name), o); got.WaitedPercent > most.WaitedPercent || got.MeanPods > most.MeanPods || got.PeakPods > most.PeakPods {
			t.Errorf("%s: %.2f%% waited with %.1f pods, %d at the peak", name, got.WaitedPercent, got.MeanPods, got.PeakPods)
		}
	}
}

func TestProperties(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var requests []simulator.Request
		for at := 0.0; at < 600; at += random.ExpFloat64() * []float64{0.2, 0.2, 0.2, 10}[random.IntN(4)] {
			requests = append(requests, simulator.Request{Arrival: at, Duration: 20 * random.ExpFloat64()})
		}
		o := simulator.Options{Concurrency: 1 + random.IntN(4), RolloutAt: 200 * time.Second, Settings: set{"inherit-scale": "false"}}
		if o.Activators = 1 + random.IntN(4); seed%3 == 0 {
			o.Settings["metric"], o.Settings["target"] = "rps", "0.1"
		}
		ours := run(t, requests, o)
		o.Stock, ours.FinalReason = true, ""
		if diff := cmp.Diff(run(t, requests, o), ours); diff != "" {
			t.Fatalf("seed %d: with inheritance off, Headroom is not stock:\n%s", seed, diff)
		}

		// Nothing of the future reaches a decision: what had begun by 300 s begins the same whatever comes after.
		o.Stock, o.Settings = false, set{"scale-buffer": "auto"}
		first, changed := run(t, requests, o), slices.Clone(requests)
		for i, start := range first.Starts {
			if start < requests[i].Arrival {
				t.Fatalf("seed %d: request %d starts before it arrives", seed, i)
			} else if start+requests[i].Duration > 300 {
				changed[i].Duration += 500
			}
		}
		for i, start := range run(t, changed, o).Starts {
			if min(start, first.Starts[i]) < 300 && start != first.Starts[i] {
				t.Fatalf("seed %d: request %d starts at %v or %v, depending on the future", seed, i, start, first.Starts[i])
			}
		}
	}
}

func TestLampyr(t *testing.T) {
	replay := func(requests []simulator.Request, warmup time.Duration, settings set) *simulator.LampyrResult {
		result, err := simulator.RunLampyr(requests, simulator.Options{Startup: 10 * time.Second, Warmup: warmup, Settings: settings})
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
	// Demand of 50, 700 and 50, with one pause after a long calm.
	steps := slices.Concat(even(10, 5, 0, 300), even(140, 5, 300, 900), even(10, 5, 900, 3200), even(10, 5, 3210, 3400))
	if got := replay(steps, 0, set{"max-fibers": "4096"}); got.Changes != 2 || got.FinalLimit != 200 || got.Shed > 140*15 {
		t.Errorf("autoscaled: %+v", got)
	}
	if got := replay(steps, 0, set{"max-scale": "500"}); got.Changes != 0 || got.MeanMemoryMiB != 8512 || got.Dropped != 0 || got.Shed < 23000 {
		t.Errorf("fixed: %+v", got)
	}
}

func TestErrors(t *testing.T) {
	for want, o := range map[string]simulator.Options{
		"did you mean autoscaling.knative.dev/scale-buffer": {Settings: set{"scale-bufer": "1"}},
		"did you mean autoscaling.knative.dev/min-scale":    {Settings: set{"min-scal": "1"}},
		"6s <= 1s":                       {Settings: set{"window": "1s"}},
		"a million pods":                 {Settings: set{"min-scale": "2000000"}},
		"only the KPA":                   {Settings: set{"class": "hpa.autoscaling.knative.dev"}},
		"stock Knative has no fibers":    {Stock: true, Settings: set{"fiber-template": template}},
		"warm-up of 1h0m0s must be with": {Warmup: time.Hour},
	} {
		if _, err := simulator.Run(even(1, 1, 0, 10), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestObserveModeReplaysAsStock(t *testing.T) {
	requests, o := even(4, 1, 0, 120), simulator.Options{Settings: set{"scaler-mode": "observe", "scale-buffer": "5", "max-fibers": "50"}}
	observed := run(t, requests, o)
	if _, err := simulator.RunLampyr(requests, o); err != nil {
		t.Error(err)
	}
	o.Stock = true
	if stock := run(t, requests, o); observed.MeanPods != stock.MeanPods {
		t.Errorf("%v pods, and %v on stock", observed.MeanPods, stock.MeanPods)
	}
}
