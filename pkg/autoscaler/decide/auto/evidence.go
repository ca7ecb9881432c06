package auto

import "math"

const (
	// Margins are kept in bins that grow by 4%, from -2 deviations to over 300.
	bins, binWidth, lowestMargin, binOffset = 128, 0.04, -2.0, 4.0
	// eraLength is in memories. The present era and the last count in full, so a single burst is remembered for about a memory.
	eraLength = 2.0 / 3
	// Chance does not explain a shortfall of over noChance deviations.
	noChance = 4
)

// edges has the margin at which each bin begins.
var edges = func() (all [bins + 1]float64) {
	for bin := range all {
		all[bin] = (lowestMargin+binOffset)*math.Exp(float64(bin)*binWidth) - binOffset
	}
	return all
}()

// tail has, for each of the edges, how many requests would have waited with that margin. The first has all requests.
type tail [bins]float32

// evidence is how each kind of forecast has done.
type evidence struct {
	// present counts this era's requests by the bin of their shortfall.
	present [kinds][bins]float32
	// age is the present era's, in seconds.
	age      float64
	hasBurst bool
	// These are sums over the seconds, which fade with the long memory: of one, of each forecast, and of its square root.
	time         float64
	loads, roots [kinds]float64
	// past never changes, so copies share it. It is nil until an era has ended.
	past *past
}

// past holds the eras that have ended.
type past struct {
	// older is the sum of those before the last, and worst the most that one of them has. Both fade.
	last, older, worst [kinds]tail
}

// lasting returns the requests of the older eras, of which the worst counts for no more than all others together. What has happened once is no reason to keep replicas.
func (p *past) lasting(kind, bin int) float32 {
	older := p.older[kind][bin]
	return min(older, 2*max(older-p.worst[kind][bin], 0))
}

// begin makes up a past from its summary.
func (e *evidence) begin(s Summary, duration float64) {
	if s.Spreads == (PerForecast{}) {
		return
	}
	e.time, e.past = s.FeedbackSeconds, &past{}
	requests := e.time * float64(s.Means[usual]) / duration
	for kind := range kinds {
		mean, spread := float64(s.Means[kind]), max(float64(s.Spreads[kind]), binWidth)
		e.loads[kind], e.roots[kind] = e.time*mean, e.time*math.Sqrt(mean)
		for bin := range bins {
			e.past.older[kind][bin] = float32(min(requests, math.MaxInt64) * normalTail(bin, spread))
		}
	}
}

// normalTail is the share that would wait at one of the edges, if the shortfalls were normal with a given spread.
func normalTail(bin int, spread float64) float64 {
	switch z := edges[bin] / spread; {
	case bin == 0:
		return 1
	case z < 6:
		return math.Erfc(z/math.Sqrt2) / 2
	}
	return 0
}

// add records a second.
func (e *evidence) add(forecasts *forecasts, shortfalls [kinds]float64, arrivals float64) {
	e.age, e.time = e.age+1, e.time+1
	for kind, shortfall := range shortfalls {
		asked := forecasts[kind].ahead
		e.loads[kind], e.roots[kind] = e.loads[kind]+asked+forecasts[kind].draining, e.roots[kind]+math.Sqrt(asked)
		if arrivals > 0 {
			bin := math.Log((max(shortfall, lowestMargin)+binOffset)/(lowestMargin+binOffset)) / binWidth
			e.present[kind][min(int(bin), bins-1)] += float32(arrivals)
		}
	}
}

// endEra begins a new one. One that is cut short does not take the place of the last.
func (e *evidence) endEra(memory float64, cutShort bool) {
	kept, fade := &past{}, math.Exp(-e.age/memory)
	if e.past != nil {
		*kept = *e.past
	}
	for kind := range kinds {
		var above float32
		for bin := bins - 1; bin >= 0; bin-- {
			above += e.present[kind][bin]
			aged := above
			if !cutShort {
				aged, kept.last[kind][bin] = kept.last[kind][bin], above
			}
			kept.older[kind][bin] = kept.older[kind][bin]*float32(fade) + aged
			kept.worst[kind][bin] = max(kept.worst[kind][bin]*float32(fade), aged)
		}
		e.loads[kind], e.roots[kind] = e.loads[kind]*fade, e.roots[kind]*fade
	}
	e.present, e.age, e.hasBurst, e.time, e.past = [kinds][bins]float32{}, 0, false, e.time*fade, kept
}

// guess stands for evidence that is not there yet: so many requests whose shortfalls have a normal spread.
type guess struct{ requests, spread float64 }

// margin returns the least with which no more than a share of the requests would have waited, or a lower one if that is not
// worth its cost. The cost includes the penalty. Without recent, it leaves out the last two eras.
func (e *evidence) margin(kind int, share float64, g guess, recent bool) (margin, cost float64) {
	var waited [bins + 1]float64
	var present float32
	for bin := bins - 1; bin >= 0; bin-- {
		var requests float32
		if present += e.present[kind][bin]; recent {
			requests = present
		}
		if e.past != nil {
			if requests += e.past.lasting(kind, bin); recent {
				requests += e.past.last[kind][bin]
			}
		}
		waited[bin] = float64(requests)
	}
	allowed, bin := share*(waited[0]+g.requests), bins-1
	for bin > 0 && waited[bin] <= allowed && edges[bin] > 5*g.spread {
		bin--
	}
	fewer := waited[bin+1] + g.requests*normalTail(bin+1, g.spread)
	for margin, cost = edges[bin+1], math.Inf(1); bin > 0 && penalty(max(fewer/allowed-1, 0))*e.cost(kind, 0) < cost; bin-- {
		more := waited[bin] + g.requests*normalTail(bin, g.spread)
		try, excess := edges[bin], max(more/allowed-1, 0)
		if fewer <= allowed && more > allowed {
			try, excess = try+(edges[bin+1]-try)*(more-allowed)/(more-fewer), 0
		}
		if c := e.cost(kind, try) * (1 + penalty(excess)); c <= cost {
			margin, cost = try, c
		}
		fewer = more
	}
	return margin, cost
}

// penalty returns how much more capacity it is worth to be rid of an excess of waiting, both as parts. Without that bound, a
// step that is faster than a start-up would buy any margin that saves a few of its requests.
func penalty(excess float64) float64 { return excess * (1 + excess) / 2 }

// cost returns the capacity that a forecast with a margin would have taken, on average.
func (e *evidence) cost(kind int, margin float64) float64 {
	load, root := e.loads[kind]/max(e.time, 1), e.roots[kind]/max(e.time, 1)
	margin = max(margin, -2*root)
	return load + margin*root + margin*margin/4 + negligible
}
