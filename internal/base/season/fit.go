package season

import (
	"math"
	"slices"
)

// pattern is what a track repeats every so many bins. It has a height for each, by the bin's remainder.
type pattern string

func (p pattern) at(bin int64) height {
	if len(p) == 0 {
		return 0
	}
	return p[bin%int64(len(p))]
}

// highest is the highest from one bin to another.
func (p pattern) highest(from, to int64) (h height) {
	for bin := from; bin <= min(to, from+int64(len(p))-1); bin++ {
		h = max(h, p.at(bin))
	}
	return h
}

// trial asks whether the last rounds of a period repeat each other.
type trial struct {
	period, rounds int64
	// pairs means that two rises at one phase are evidence. Otherwise it takes three.
	pairs bool
	// least is the lowest gain at which the period is used.
	least float64
	// regularity is the least share of the rounds, since the first rise, in which its rises must come.
	regularity float64
}

// podium holds the three highest rises at one phase.
type podium [3]height

func (p *podium) add(h height) {
	for i := range p {
		if h > p[i] {
			h, p[i] = p[i], h
		}
	}
}

// gain predicts each round from the others, and returns the share of all rises that this covers beyond what the same
// capacity would if it were there all the time. That is about 0 where nothing repeats, and about 1 for a brief cron job.
func (tr trial) gain(t track, now int64, podiums []podium) float64 {
	t = t.since(now - tr.period*tr.rounds)
	clear(podiums)
	var counts [len(heights)]int32
	for i, phase := int64(0), t.first%tr.period; i < min(t.end(), now)-t.first; i++ {
		if h := t.heights[i]; h > 0 {
			podiums[phase].add(h)
			counts[h]++
		}
		if phase++; phase == tr.period {
			phase = 0
		}
	}
	var all, missed, capacity, flat float64
	for _, p := range podiums {
		first, second, third := heights[p[0]], heights[p[1]], heights[p[2]]
		if tr.pairs {
			missed, capacity = missed+first-second, capacity+(first+second)/2
		} else {
			missed, capacity = missed+first+second-2*third, capacity+second
		}
	}
	for h, count := range counts {
		if count > 0 {
			all += float64(count) * heights[h]
			flat += float64(count) * min(heights[h], capacity/float64(tr.period))
		}
	}
	rounds := math.Floor(float64(now-t.first) / float64(tr.period))
	if all == 0 || all-missed < tr.regularity*capacity*rounds {
		return 0
	}
	return (all - missed - flat) / all
}

// fit returns the pattern of the bins before now, or an empty one if it predicts no better than none. It has
// the second highest rise of each phase, so one that comes only in some rounds counts, and a single one does not.
func (tr trial) fit(t track, now int64) pattern {
	if tr.period == 0 || t.heights == "" {
		return ""
	}
	podiums := make([]podium, tr.period)
	if tr.gain(t, now, podiums) < tr.least {
		return ""
	}
	p := make([]height, tr.period)
	for bin := now - tr.period; bin < now; bin++ {
		if second := podiums[bin%tr.period][1]; second > 0 && !tr.lapsed(t, bin) {
			p[bin%tr.period] = second
		}
	}
	if slices.Max(p) == 0 {
		return ""
	}
	return pattern(p)
}

// lapsed reports whether a rise has stayed away, up to a bin, for longer than chance explains.
func (tr trial) lapsed(t track, bin int64) bool {
	const unlikely = 0.001
	var hits, latest, earliest int64
	for round := range tr.rounds {
		if t.at(bin-round*tr.period) > 0 {
			if hits++; hits == 1 {
				latest = round
			}
			earliest = round
		}
	}
	return latest > 0 && math.Pow(1-float64(hits)/float64(earliest-latest+2), float64(latest)) < unlikely
}

// searchedTrial is for a period that was picked from many, and so needs more evidence.
func searchedTrial(period int64) trial {
	return trial{period: period, rounds: 8, least: 0.3, regularity: 0.7}
}

// search returns the period in a range that predicts best, or 0. Its multiples do about as well, so a longer one must do clearly better.
func search(t track, now, shortest, longest int64) (period int64) {
	podiums, best := make([]podium, longest), 0.0
	for p := shortest; p <= min(longest, int64(len(t.heights))/2); p++ {
		tr := searchedTrial(p)
		if gain := tr.gain(t, now, podiums[:p]); gain >= tr.least && gain > best+0.03 {
			period, best = p, gain
		}
	}
	return period
}
