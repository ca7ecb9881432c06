package queueing

import (
	"math"
	"math/rand/v2"
	"slices"
)

// mostDrawn bounds the work of a second.
const mostDrawn = 128

// Split divides a load among queues as an ingress does, which picks one at random for each request.
// Its draws are the same in every run. Its zero value has no queue.
type Split struct {
	random rand.PCG
	// running has the queue of each request of earlier seconds, the oldest first.
	running []int
	parts   []Second
}

// Divide returns each queue's part of a second whose InFlight is an offered load. The arrivals go to so many queues from
// the first on, and any other has only what is left of its requests. The result lasts until the next call.
func (p *Split) Divide(s Second, first, queues int) []Second {
	p.parts = append(p.parts, make([]Second, max(first+queues-len(p.parts), 0))...)
	if clear(p.parts); len(p.parts) == 1 {
		p.parts[0] = s
		return p.parts
	}
	lasting, own := weights(s.Duration)
	// This is what an earlier request adds to the second's mean.
	earlier := min(max(s.Duration, 1e-4), 1e3) * (1 - lasting)
	running := math.Round(max(s.InFlight-own*s.Arrivals, 0) / earlier)
	for len(p.running) > int(min(running, mostDrawn)) {
		// The older a request, the likelier it is the one to end. The cube suits durations that vary by half.
		place := p.draw()
		i := int(place * place * place * float64(len(p.running)))
		p.running = slices.Delete(p.running, i, i+1)
	}
	// Those that were not seen to arrive, as after a restart, come first.
	for len(p.running) < int(min(running, mostDrawn)) {
		p.running = append(p.running, first+int(p.draw()*float64(queues)))
	}
	// Each draw weighs so much that the parts vary as if all had been drawn, and the rest is divided evenly.
	each := math.Sqrt(max(running/mostDrawn, 1))
	for _, queue := range p.running {
		p.parts[queue].InFlight += earlier * each
	}
	rest, arrivals := running-each*float64(len(p.running)), s.Arrivals
	each = math.Sqrt(max(s.Arrivals/mostDrawn, 1))
	for range int(min(s.Arrivals, mostDrawn)) {
		queue := first + int(p.draw()*float64(queues))
		part := &p.parts[queue]
		p.running, part.InFlight, part.Arrivals, arrivals = append(p.running, queue), part.InFlight+own*each, part.Arrivals+each, arrivals-each
	}
	even := earlier*rest + own*arrivals
	all := earlier*running + own*s.Arrivals
	if all == 0 {
		even, all = 1, 1 // What is too little for a whole request.
	}
	for i := range p.parts {
		part := &p.parts[i]
		if i >= first && i < first+queues {
			part.InFlight, part.Arrivals = part.InFlight+even/float64(queues), part.Arrivals+arrivals/float64(queues)
		}
		part.InFlight, part.Duration, part.Irregularity = s.InFlight*part.InFlight/all, s.Duration, s.Irregularity
	}
	return p.parts
}

func (p *Split) draw() float64 { return float64(p.random.Uint64()>>11) / (1 << 53) }
