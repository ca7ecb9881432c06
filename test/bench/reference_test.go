package main

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/headroom/headroom/test/internal/synthetic"
)

// By Erlang's formula, a steady load of 10 needs 19 pods for 1% to wait, and with those 0.79% do.
func TestTheReferencesAgreeWithErlang(t *testing.T) {
	rate := func(float64) float64 { return 10 }
	requests := synthetic.Poisson(1, 4000, 10, rate, (*rand.Rand).ExpFloat64)
	load := synthetic.Load{Requests: requests, Warmup: time.Minute, Rate: rate}
	if got := play(load, time.Minute, func(int) float64 { return 19 }); got.meanPods != 19 || math.Abs(got.waitedPercent-0.79) > 0.25 {
		t.Errorf("19 pods come to %v", got)
	}
	if got := play(load, time.Minute, func(int) float64 { return 17 }); !math.IsInf(got.meanPods, 1) {
		t.Errorf("17 pods come to %v", got)
	}
	if got, _ := strconv.ParseFloat(knownRate(load, time.Minute), 64); math.Abs(got-19) > 0.2 {
		t.Errorf("a known rate takes %v pods", got)
	}
	load.Requests = requests[:3000]
	if got := fitted(load, time.Minute); got.waitedPercent > 1 || got.meanPods < 16 || got.meanPods > 20 {
		t.Errorf("the fitted policy comes to %v", got)
	}
}
