package auto

import "slices"

// recent is the maximum of a series over a horizon, which may change. It may be up to a step too old.
type recent struct {
	steps   [16]float64
	current int
	age     float64
	most    float64
}

func (r *recent) fill(value float64) {
	for i := range r.steps {
		r.steps[i] = value
	}
	r.most = value
}

// add records a value, so many seconds after the last.
func (r *recent) add(value, seconds, horizon float64) {
	step := horizon / float64(len(r.steps)-1)
	if value > r.steps[r.current] {
		r.steps[r.current], r.most = value, max(r.most, value)
	}
	for r.age += min(seconds, horizon+step); r.age >= step; r.age -= step {
		r.current = (r.current + 1) % len(r.steps)
		expired := r.steps[r.current]
		if r.steps[r.current] = value; expired == r.most && value < expired {
			r.most = slices.Max(r.steps[:])
		}
	}
}
