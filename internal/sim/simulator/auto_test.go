package simulator_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
)

var auto = set{"min-scale": "1", "scale-buffer": "auto"}

func atRandom(perSecond, duration, from, to float64) (requests []simulator.Request) {
	random := rand.New(rand.NewPCG(uint64(from), 0))
	for at := from; at < to; at += random.ExpFloat64() / perSecond {
		requests = append(requests, simulator.Request{Arrival: at, Duration: duration})
	}
	return requests
}

func TestAutoFollowsRequestsThatSlowDown(t *testing.T) {
	for _, perSecond := range []float64{2, 10, 50} {
		requests := slices.Concat(atRandom(perSecond, 0.1, 0, 1200), atRandom(perSecond, 5, 1200, 2400))
		o := simulator.Options{Startup: 10 * time.Second, Warmup: 5 * time.Minute, Settings: auto}
		ours := run(t, requests, o)
		o.Stock, o.Settings = true, set{"min-scale": "1"}
		if stock := run(t, requests, o); ours.WaitedPercent > min(stock.WaitedPercent+1, 2.7) {
			t.Errorf("%v a second: %.1f%% wait, and on stock %.1f%%", perSecond, ours.WaitedPercent, stock.WaitedPercent)
		}
	}
}

func TestAnOutageIsNoBurst(t *testing.T) {
	requests := slices.Concat(even(5, 0.2, 0, 1200), even(5, 60, 1200, 1320), even(5, 0.2, 1320, 3000))
	for _, rollout := range []time.Duration{0, 1600 * time.Second} {
		if got := run(t, requests, simulator.Options{Warmup: 1700 * time.Second, RolloutAt: rollout, Settings: auto}); got.MeanPods > 6 {
			t.Errorf("with a rollout at %v: a mean of %.1f pods after the outage", rollout, got.MeanPods)
		}
	}
}

func TestAStepIsNotTakenForAFarLargerBurst(t *testing.T) {
	requests := slices.Concat(even(200, 0.025, 0, 300), even(2000, 0.025, 300, 600))
	// 50 serve. The queue of one start-up is 300 s of work, and is to be gone in 2 s.
	if got := run(t, requests, simulator.Options{Warmup: 4 * time.Minute, Settings: auto}); got.PeakPods > 200 || got.FinalPods > 75 {
		t.Errorf("%d pods at the peak, and in the end %s", got.PeakPods, got.FinalReason)
	}
}

func TestAutoIsReadyForACronJobAndSmallBetween(t *testing.T) {
	var requests []simulator.Request
	for at := 0.0; at < 2*3600; at += 420 {
		requests = slices.Concat(requests, atRandom(2, 5, at, at+360), atRandom(12, 5, at+360, at+420))
	}
	for _, rollout := range []time.Duration{0, 65 * time.Minute} {
		// The burst takes about 80 pods, whose drain alone adds 4 to the mean.
		if got := run(t, requests, simulator.Options{Warmup: time.Hour, RolloutAt: rollout, Settings: auto}); got.WaitedPercent > 1.2 || got.MeanPods > 49 {
			t.Errorf("with a rollout at %v: %.2f%% wait, on %.1f pods", rollout, got.WaitedPercent, got.MeanPods)
		}
	}
}

func TestSkippedSilenceStillCostsItsPods(t *testing.T) {
	for want, settings := range map[float64]set{0: {}, 3: {"scale-buffer": "3"}, 1: {"scale-buffer": "auto"}} {
		got := run(t, []simulator.Request{{0, 1}, {98 * 24 * 3600, 1}}, simulator.Options{Settings: settings})
		if math.Abs(got.MeanPods-want) > 0.01 || (got.Waited == 1) != (want == 0) {
			t.Errorf("%v: %+v", settings, got)
		}
	}
}

func TestABatchThatMayWaitIsNoReasonToKeepPods(t *testing.T) {
	requests := slices.Concat(atRandom(0.1, 30, 0, 1800), even(50, 30, 1800, 1806), atRandom(0.1, 30, 1806, 3600))
	for waitTime, keeps := range map[string]bool{"0s": true, "1h": false} {
		o := simulator.Options{Warmup: 40 * time.Minute, Settings: set{"scale-buffer": "auto", "scale-buffer-wait-time": waitTime}}
		if got := run(t, requests, o); got.MeanPods > 10 != keeps {
			t.Errorf("%s: %.1f pods for a load of 3", waitTime, got.MeanPods)
		}
	}
}

func TestNoPodIsSavedByAWaitThatCannotBeHad(t *testing.T) {
	requests := atRandom(2, 10, 0, 1800)
	for name, o := range map[string]simulator.Options{
		"a soft target":   {Concurrency: 100, Settings: set{"target": "2"}},
		"the metric rps":  {Settings: set{"metric": "rps", "target": "0.1"}},
		"a short timeout": {Timeout: 10 * time.Second, Settings: set{}},
	} {
		o.Warmup, o.Settings["scale-buffer"] = 10*time.Minute, "auto"
		strict := run(t, requests, o)
		o.Settings["scale-buffer-wait-time"] = "1m"
		if got := run(t, requests, o); got.MeanPods < 0.9*strict.MeanPods {
			t.Errorf("%s: %.1f pods, and %.1f without the setting", name, got.MeanPods, strict.MeanPods)
		}
	}
}

func TestAServiceThatHasOnlyShortBurstsLearnsThem(t *testing.T) {
	var requests []simulator.Request
	for _, at := range []float64{0, 38, 90, 150, 230} {
		requests = append(requests, even(3, 1.9, at, at+6)...)
	}
	// The first shows how long a request takes, and the second how large a burst is.
	if got := run(t, requests, simulator.Options{Startup: 5 * time.Second, Warmup: 90 * time.Second, Settings: auto}); got.Waited > 0 || got.MeanPods > 16 {
		t.Errorf("%d wait, on %.1f pods", got.Waited, got.MeanPods)
	}
}
