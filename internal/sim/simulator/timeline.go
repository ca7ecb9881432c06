package simulator

import (
	"math"

	"github.com/headroom/headroom/internal/base/minheap"
)

func (r *replay) startTimeline() {
	if r.options.Points <= 0 {
		return
	}
	r.pointWidth = math.Ceil((r.end + 1) / float64(r.options.Points))
	r.result.Timeline = make([]Point, int(r.end/r.pointWidth)+1)
	for i := range r.result.Timeline {
		r.result.Timeline[i] = Point{At: float64(i) * r.pointWidth, Capacity: math.Inf(1)}
	}
}

func (r *replay) point(at float64) *Point {
	return &r.result.Timeline[min(int(at/r.pointWidth), len(r.result.Timeline)-1)]
}

func (r *replay) plotCapacity(until float64) {
	if r.result.Timeline != nil && r.now <= r.end && (until > r.now || until == r.end) {
		// More than one, where a silence is skipped.
		for at := math.Floor(r.now/r.pointWidth) * r.pointWidth; at <= r.now || at < until; at += r.pointWidth {
			p := r.point(at)
			p.Capacity = min(p.Capacity, r.serving.capacity())
		}
	}
}

func (r *replay) finishTimeline() {
	if r.result.Timeline == nil {
		return
	}
	var ends minheap.Heap[struct{}]
	next := 0
	for i := range r.result.Timeline {
		p := &r.result.Timeline[i]
		inFlight := func(at float64) {
			for ends.Least() <= at {
				ends.Pop()
			}
			p.Demand = max(p.Demand, float64(ends.Len()))
		}
		for inFlight(p.At); next < len(r.requests) && r.point(r.requests[next].Arrival-r.origin) == p; next++ {
			request := r.requests[next]
			ends.Push(request.Arrival-r.origin+request.Duration, struct{}{})
			inFlight(request.Arrival - r.origin)
			if wait := r.result.Starts[next] - request.Arrival; wait > p.Wait {
				p.Wait = wait
			}
		}
	}
}
