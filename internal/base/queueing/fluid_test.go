package queueing

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestFluidTakesOutTheQueueThatItPutsIn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var forward, backward Fluid
	queued := 0
	for second := range 1000 {
		offered, slots := 8+4*math.Sin(float64(second)/20)+random.Float64(), 10.0
		inFlight := forward.InFlight(offered, slots, 5)
		if got := backward.Offered(inFlight, slots, 5); math.Abs(got-offered) > 1e-6 {
			t.Fatalf("At %d s, %v in flight come from %v, and lead back to %v", second, inFlight, offered, got)
		}
		if inFlight > offered+5 {
			queued++
		}
	}
	if queued < 100 {
		t.Errorf("An overload has built a queue in only %d seconds", queued)
	}
}
