package simulator

import (
	"iter"
	"math"

	"github.com/headroom/headroom/internal/base/minheap"
)

// stretches divide the time up to the last arrival. The zero value has none.
type stretches struct {
	count      int
	width, end float64
}

func newStretches(end float64, most int) stretches {
	if most <= 0 {
		return stretches{}
	}
	width := math.Ceil((end + 1) / float64(most))
	return stretches{int(end/width) + 1, width, end}
}

func (s stretches) index(at float64) int { return min(int(at/s.width), s.count-1) }

// over yields each stretch that a span of time touches, with the part of it that the span takes.
func (s stretches) over(from, until float64) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		if s.count == 0 || from > s.end || from == until && from < s.end {
			return
		}
		for i := s.index(from); i < s.count; i++ {
			begins, ends, part := float64(i)*s.width, min(float64(i+1)*s.width, s.end), 0.0
			if ends > begins {
				part = (min(until, ends) - max(from, begins)) / (ends - begins)
			} else if from < s.end {
				part = 1 // The last arrival is all of the last stretch.
			}
			if begins >= until && until < s.end || !yield(i, part) {
				return
			}
		}
	}
}

// plots is a Service's part in its own Timeline and in the pool's Holders.
type plots struct {
	points, holdings stretches
	// capacity has been that since capacityAt.
	capacity, capacityAt float64
	held                 []float64
}

func (s *service) startPlots(holdings int) {
	s.points, s.holdings = newStretches(s.replay.end, s.Options.Points), newStretches(s.replay.end, holdings)
	s.held = make([]float64, s.holdings.count)
	for i := range s.points.count {
		s.result.Timeline = append(s.result.Timeline, Point{At: float64(i) * s.points.width, Capacity: math.Inf(1)})
	}
}

// plotHeld comes before each change of the usage.
func (s *service) plotHeld() {
	for i, part := range s.holdings.over(s.usage.at, s.replay.now) {
		s.held[i] += part * float64(s.usage.pods)
	}
}

// plotCapacity follows each change of the capacity.
func (s *service) plotCapacity() {
	for i := range s.points.over(s.capacityAt, s.replay.now) {
		s.result.Timeline[i].Capacity = min(s.result.Timeline[i].Capacity, s.capacity)
	}
	s.capacity, s.capacityAt = s.serving.capacity(), s.replay.now
}

func (s *service) plotWait(request int, wait float64) {
	if s.points.count > 0 {
		p := &s.result.Timeline[s.points.index(s.arrival(request))]
		p.Wait = max(p.Wait, wait)
	}
}

func (s *service) finishTimeline() {
	s.plotCapacity()
	var ends minheap.Heap[struct{}]
	next := 0
	for i := range s.result.Timeline {
		p := &s.result.Timeline[i]
		inFlight := func(at float64) {
			for ends.Least() <= at {
				ends.Pop()
			}
			p.Demand = max(p.Demand, float64(ends.Len()))
		}
		for inFlight(p.At); next < len(s.Requests) && s.points.index(s.arrival(next)) == i; next++ {
			ends.Push(s.arrival(next)+s.Requests[next].Duration, struct{}{})
			inFlight(s.arrival(next))
		}
	}
}

func (r *replay) holders() (all []Holding) {
	stretches := r.services[0].holdings
	for i := range stretches.count {
		holding := Holding{At: float64(i) * stretches.width}
		for _, s := range r.services {
			holding.GPUs = append(holding.GPUs, s.held[i])
		}
		all = append(all, holding)
	}
	return all
}
