package queueing

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFluidTakesOutTheQueueThatItPutsIn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, duration := range []float64{0.1, 5} {
		var forward, backward Fluid
		queued := 0
		for second := range 1000 {
			offered, slots := 8+4*math.Sin(float64(second)/20)+random.Float64(), 10.0
			s := Second{InFlight: offered, Arrivals: offered / duration, Duration: duration, Irregularity: 1}
			s.InFlight = forward.InFlight(s, slots, true)
			if got := backward.Offered(s, slots); math.Abs(got-offered) > 1e-4 {
				t.Fatalf("At %d s, %v in flight come from %v, and lead back to %v", second, s.InFlight, offered, got)
			}
			if s.InFlight > offered+5 {
				queued++
			}
		}
		if queued < 100 {
			t.Errorf("An overload has built a queue in only %d seconds", queued)
		}
	}
}

// offer sends random requests to queues with so many slots each. It returns the seconds as they would be without a limit, and the mean that waited.
func offer(load, duration float64, queues, slots int) (offered []Second, waiting float64) {
	random, free := rand.New(rand.NewPCG(1, 0)), make([]float64, queues*slots)
	offered = make([]Second, int(max(1000, 5000*duration/load)))
	for at := 0.0; at < float64(len(offered)); at += random.ExpFloat64() * duration / load {
		work, own := duration*(0.5+random.Float64()), free[random.IntN(queues)*slots:][:slots]
		begin := max(at, slices.Min(own))
		own[slices.Index(own, slices.Min(own))] = begin + work
		waiting += (begin - at) / float64(len(offered))
		offered[int(at)].Arrivals++
		for i := int(at); i <= min(int(at+work), len(offered)-1); i++ {
			offered[i].InFlight += min(at+work, float64(i+1)) - max(at, float64(i))
		}
	}
	return offered, waiting
}

func TestAQueueWithoutSlotsHoldsOnlyWhatHasArrived(t *testing.T) {
	var f Fluid
	f.InFlight(Second{InFlight: 0.5, Arrivals: 1, Duration: 1}, 0, false)
	for range 30 {
		if got := f.InFlight(Second{InFlight: 1, Duration: 1}, 0, false); got != 1 {
			t.Fatalf("One request that takes longer than its duration makes %v", got)
		}
	}
}

func TestSplitAndFluidHaveTheQueuesOfSingleRequests(t *testing.T) {
	for _, duration := range []float64{0.02, 0.1, 2, 10} {
		for _, queues := range []int{1, 3} {
			for _, slots := range []int{1, 2, 8} {
				load := 0.65 * float64(queues*slots)
				offered, want := offer(load, duration, queues, slots)
				var split Split
				fluids, got := make([]Fluid, queues), 0.0
				for _, s := range offered {
					s.Duration, s.Irregularity = duration, 1
					for i, part := range split.Divide(s, 0, queues) {
						got += (fluids[i].InFlight(part, float64(slots), true) - part.InFlight) / float64(len(offered))
					}
				}
				if math.Abs(got-want) > 0.12*(load+want) {
					t.Errorf("%.1f requests of %v s at %d times %d slots: %.2f wait, and the estimate is %.2f", load, duration, queues, slots, want, got)
				}
			}
		}
	}
}

func TestALargeLoadIsDividedWithTheVarianceOfChance(t *testing.T) {
	var split Split
	var variance float64
	for range 1000 {
		parts := split.Divide(Second{InFlight: 100, Arrivals: 1000, Duration: 0.1}, 0, 2)
		variance += (parts[0].Arrivals - 500) * (parts[0].Arrivals - 500) / 1000
		if sum := parts[0].InFlight + parts[1].InFlight; math.Abs(sum-100) > 1e-6 {
			t.Fatalf("The parts add up to %v", sum)
		}
	}
	if variance < 200 || variance > 300 {
		t.Errorf("The variance is %.0f, and that of 1,000 coins is 250", variance)
	}
}
