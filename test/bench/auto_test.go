package main

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/headroom/headroom/test/internal/synthetic"
)

func TestTheRiseFromTheFirstPodIsNoBurst(t *testing.T) {
	for _, startup := range []time.Duration{5 * time.Second, 30 * time.Second, 2 * time.Minute} {
		for _, duration := range []float64{3, 30} {
			steady := func(hours float64) row {
				return row{synthetic.Load{Requests: synthetic.Poisson(1, hours*3600, 29/duration, func(float64) float64 { return 29 / duration }, synthetic.Around(duration))}, startup}
			}
			first, later := steady(1).replay(5*time.Minute, false, autoSettings), steady(3).replay(time.Hour, false, autoSettings)
			if t.Logf("Start-ups of %v, requests of %v s: %v in the first hour, and %v later", startup, duration, first, later); first.meanPods > 1.15*later.meanPods {
				t.Fail()
			}
		}
	}
}

func TestWaitsThatDoNotCountSavePodsAndKeepTheShare(t *testing.T) {
	wave := func(at float64) float64 { return 0.7 - 0.3*math.Cos(2*math.Pi*at/day.Seconds()) }
	r := row{synthetic.Load{Requests: synthetic.Poisson(1, day.Seconds(), 1, wave, synthetic.Around(30))}, daysStartup}
	strict := r.replay(time.Hour, false, autoSettings)
	got := r.replay(time.Hour, false, settings{"min-scale": "1", "scale-buffer": "auto", "scale-buffer-wait-time": "10s"})
	if t.Logf("%v with 10 s, and %v without", got, strict); got.waitedPercent > 1.2 || got.waitedPercent < 0.4 || got.meanPods > 0.9*strict.meanPods {
		t.Fail()
	}
}

// In this draw a queue forms. Its requests then run late, and need their pods for that much longer.
func TestAQueueOfLongRequestsDoesNotFeedItself(t *testing.T) {
	loads := synthetic.All(2)
	r := row{loads[slices.IndexFunc(loads, func(l synthetic.Load) bool { return l.Name == "long requests" })], 30 * time.Second}
	if got := r.replay(r.Warmup, false, autoSettings); got.waitedPercent > 1.2 {
		t.Error(got)
	}
}
