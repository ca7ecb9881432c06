package auto

import (
	"math"
	"slices"
)

const (
	// Bins grow by 4%, from a sixth of a request to about 100,000.
	bins, binWidth, binOffset = 256, 0.04, 4.0
	eras                      = 8
)

// histogram weighs values by how many requests met them. It forgets one era at a time, so its size is fixed.
type histogram struct {
	// past holds the eras that have ended. They never change, so copies of a histogram share them.
	past    [eras]*[bins]float32
	present [bins]float32
	current int
	total   [bins]float64
	weight  float64
	// top is the highest bin in use.
	top int
	// record is the highest value before the current era, and breaks by how much each era beat the one that it found.
	record float64
	breaks [eras]float64
}

func (h *histogram) add(value, weight float64) {
	bin := min(int(math.Log1p(max(value, 0)/binOffset)/binWidth), bins-1)
	h.present[bin] += float32(weight)
	h.total[bin] += weight
	h.weight, h.top = h.weight+weight, max(h.top, bin)
	h.breaks[h.current] = max(h.breaks[h.current], value-h.record)
}

// forget drops the oldest era.
func (h *histogram) forget() {
	ended := h.present
	h.past[h.current], h.current = &ended, (h.current+1)%eras
	h.past[h.current], h.present, h.total, h.weight = nil, [bins]float32{}, [bins]float64{}, 0
	for _, era := range h.past {
		if era == nil {
			continue
		}
		for bin, weight := range era {
			h.total[bin] += float64(weight)
			h.weight += float64(weight)
		}
	}
	for h.top > 0 && h.total[h.top] == 0 {
		h.top--
	}
	h.record, h.breaks[h.current] = h.exceededBy(0), 0
}

// exceededBy returns the value that the given share of requests exceeded.
func (h *histogram) exceededBy(share float64) float64 {
	left := share * h.weight
	for bin := h.top; bin > 0; bin-- {
		if h.total[bin] > left {
			return binOffset * math.Expm1((float64(bin+1)-left/h.total[bin])*binWidth)
		}
		left -= h.total[bin]
	}
	return 0
}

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

// add records the value of one more second.
func (r *recent) add(value, horizon float64) {
	step := horizon / float64(len(r.steps)-1)
	r.steps[r.current], r.most = max(r.steps[r.current], value), max(r.most, value)
	for r.age++; r.age >= step; r.age -= step {
		r.current = (r.current + 1) % len(r.steps)
		expired := r.steps[r.current]
		if r.steps[r.current] = value; expired == r.most && value < expired {
			r.most = slices.Max(r.steps[:])
		}
	}
}
