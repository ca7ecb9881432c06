package auto

import "cmp"

const (
	// knockOn is how many requests usually wait for each that finds the load above the capacity: a queue outlasts its cause.
	knockOn = 1.8
	// firstQueues is how many queues that first guess is worth.
	firstQueues = 5
	// forgiven is the part of the waiting that the load explains, as in a sudden step, for which no amends are made.
	forgiven = 1.0 / 3
)

// The bounds of Summary.Margin.
const (
	LeastMargin = 0.25
	MostMargin  = 16
)

// feedback sets the requests that did wait against those that were expected to, and so corrects for what the load does not show.
// Both sums fade with the long memory. The more they hold, the less one wait changes.
type feedback struct{ waited, expected float64 }

// observe takes a second, whether its load was above the capacity, and the share that the plan allows for.
func (f *feedback) observe(s Sample, short bool, share, memory float64) {
	if share *= 1 - forgiven; short {
		share += forgiven
	}
	fade := 1 - 1/memory
	f.waited, f.expected = f.waited*fade+s.Waited, f.expected*fade+knockOn*share*s.Arrivals
	f.waited = min(f.waited, MostMargin*(f.expected+firstQueues)) // More would only put off the way back.
}

// correction is how many times as many requests wait as are expected to.
func (l *Learner) correction() float64 {
	guess := firstQueues * l.perLook()
	return min(max((l.feedback.waited+guess*cmp.Or(l.prior.Margin, 1))/(l.feedback.expected+guess), LeastMargin), MostMargin)
}
