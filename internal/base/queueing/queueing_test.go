package queueing

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// play runs one queue. It returns the percentage that waited for over so many durations, and the estimate from its seconds.
func play(slots int, duration, patience float64, gap, work func() float64) (waited, estimated float64) {
	// In an hour of slow requests so few wait that chance alone moves their share by a fifth.
	length := 3600 * math.Ceil(min(10*duration, 10))
	free, seconds, requests := make([]float64, slots), make([]Second, int(length)), 0.0
	for at := 0.0; at < length; at += gap() {
		slot := slices.Index(free, slices.Min(free))
		if free[slot] > at+patience*duration {
			waited++
		}
		free[slot] = max(free[slot], at) + duration*work()
		requests++
		seconds[int(at)].Arrivals++
		for s := math.Floor(at); s < min(free[slot], length); s++ {
			seconds[int(s)].InFlight += min(free[slot], s+1) - max(at, s)
		}
	}
	var irregularity Irregularity
	for i, s := range seconds[1:] {
		s.Before, s.Duration = seconds[i].InFlight, duration
		irregularity.Observe(s)
		s.Irregularity = irregularity.Value()
		estimated += s.WaitedLonger(float64(slots), patience)
	}
	return 100 * waited / requests, 100 * estimated / requests
}

func TestTheEstimateIsWithinAFactorOfTheTruth(t *testing.T) {
	source := rand.NewPCG(1, 0)
	random := rand.New(source)
	equal := func() float64 { return 1 }
	for name, draw := range map[string]struct{ gap, work func() float64 }{
		"all random": {random.ExpFloat64, random.ExpFloat64}, "equal durations": {random.ExpFloat64, equal}, "a metronome": {equal, equal},
	} {
		source.Seed(1, 0) // The map's order changes from run to run.
		for _, duration := range []float64{0.05, 0.3, 1, 4, 25} {
			for _, c := range []struct {
				load  float64
				slots int
			}{{1.5, 4}, {4.5, 7}, {4.5, 11}, {30.2, 40}} {
				waited, estimated := play(c.slots, duration, 0, func() float64 { return draw.gap() * duration / c.load }, draw.work)
				if math.Abs(waited-estimated) > 0.3 && max(waited, estimated) > 1.5*min(waited, estimated) {
					t.Errorf("%s, %v s, %+v: %.2f%% waited, and the estimate is %.2f%%", name, duration, c, waited, estimated)
				}
			}
		}
	}
}

func TestShortWaitsAreLeftOutOfTheEstimate(t *testing.T) {
	for _, duration := range []float64{0.3, 4, 25} {
		for _, patience := range []float64{0.03, 0.3, 1} {
			for load, slots := range map[float64]int{1: 2, 5: 7, 30: 34} {
				random := rand.New(rand.NewPCG(1, 0))
				waited, estimated := play(slots, duration, patience, func() float64 { return random.ExpFloat64() * duration / load }, random.ExpFloat64)
				if math.Abs(waited-estimated) > 0.3 && max(waited, estimated) > 1.5*min(waited, estimated) {
					t.Errorf("%v s, %d slots: %.2f%% waited for over %v durations, and the estimate is %.2f%%", duration, slots, waited, patience, estimated)
				}
			}
		}
	}
}
