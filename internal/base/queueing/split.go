package queueing

import (
	"math"
	"math/rand/v2"
	"slices"
)

// mostDrawn bounds the work of a second. Further requests are divided evenly, since chance matters little among so many.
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
	for _, queue := range p.running {
		p.parts[queue].InFlight += earlier
	}
	// Those that were not seen to arrive, as after a restart, come first.
	unseen, drawn := int(min(running, mostDrawn))-len(p.running), int(min(s.Arrivals, mostDrawn))
	for i := range unseen + drawn {
		queue := first + int(p.draw()*float64(queues))
		if p.running = append(p.running, queue); i < unseen {
			p.parts[queue].InFlight += earlier
		} else {
			p.parts[queue].InFlight, p.parts[queue].Arrivals = p.parts[queue].InFlight+own, p.parts[queue].Arrivals+1
		}
	}
	arrivals := s.Arrivals - float64(drawn)
	even := earlier*max(running-mostDrawn, 0) + own*arrivals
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
