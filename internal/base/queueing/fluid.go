package queueing

import "math"

// Fluid relates the requests in flight at a queue to its offered load, which is how many would run if none had to wait.
// Each second, call either Offered or InFlight: one is the inverse of the other. Its zero value is an empty queue.
type Fluid struct {
	// waiting is the length of the queue in the last second.
	waiting float64
	// late is the offered load less the running requests: those that would run now if the queue had not grown.
	late float64
}

// fluidWeights returns how much of late lasts a second, and how much a longer queue adds to it.
func fluidWeights(duration float64) (lasting, adding float64) {
	duration = min(max(duration, 1e-3), 1e6)
	lasting = math.Exp(-1 / duration)
	return lasting, duration * (1 - lasting)
}

// Offered returns the offered load, given a second's mean in flight at so many slots and a request's duration in seconds.
func (f *Fluid) Offered(inFlight, slots, duration float64) float64 {
	lasting, adding := fluidWeights(duration)
	waiting := max(inFlight-slots, 0)
	f.waiting, f.late = waiting, f.late*lasting+adding*(waiting-f.waiting)
	return max(inFlight-waiting+f.late, 0)
}

// InFlight returns the mean in flight that an offered load comes to.
func (f *Fluid) InFlight(offered, slots, duration float64) float64 {
	lasting, adding := fluidWeights(duration)
	inFlight := offered - f.late*lasting + adding*f.waiting
	if inFlight > slots {
		inFlight = slots + (inFlight-slots)/adding
	}
	f.Offered(inFlight, slots, duration)
	return max(inFlight, 0)
}
