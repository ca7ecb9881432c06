package auto

import (
	"math"
	"time"
)

// These are in margins for chance.
const (
	// ample is safe for the present load, whatever has been learned.
	ample = 1.15
	// A capacity beyond so much is for bursts.
	beyondChance = 1.75
	// seasonMargin is what a season's rise gets, which has some chance in it already.
	seasonMargin = 0.6
)

// growth is by how much of itself a later burst may outgrow the first. It fades as more are seen.
const growth = 2.0 / 3

const forRises = "auto: for rises that have been seen"

// Need is the capacity to have, with its reason and what has been learned.
type Need struct {
	Total   float64
	Reason  string
	Learned Summary
	// Foreseen is the part of Total that is for a rise which repeats.
	Foreseen float64
}

func (n *Need) raise(total float64, reason string) {
	if total > n.Total {
		n.Total, n.Reason = total, reason
	}
}

// Need returns the capacity at which the Goal is met.
func (l *Learner) Need(now time.Time) Need {
	if l.plan.due <= 0 {
		l.plan = l.choose()
	}
	forecast, need := l.forecasts[usual].ahead, l.planned()
	l.keepsForRises = need.Reason == forRises
	if need.Learned = l.summarize(l.rise(need.Total), now); !need.Learned.Expires.IsZero() {
		need.raise(min(forecast+l.prior.Rise, l.prior.Peak)+1, forRises)
	}
	if slowed := l.slowdown.most; slowed > 0 {
		need.raise(l.forChance(forecast+slowed, 1), "auto: for requests that have become slower")
	}
	if rise := l.seasons.Ahead(now, l.startup+reaction); rise > 0 {
		top, unforeseen := max(l.seasons.Base(), l.level())+rise, need.Total
		if l.last.Offered > l.forChance(top, seasonMargin) {
			top = l.forChance(l.last.Offered, 1) // This rise has outgrown its season.
		}
		need.raise(top+seasonMargin*(l.forChance(l.level(), 1)-l.level())*l.correction(), "auto: for a rise that repeats")
		need.Foreseen = need.Total - unforeseen
	}
	need.Total = max(need.Total, l.Load())
	return need
}

// rise returns what a Learner that lacks the recent evidence has to add to its forecast, to keep a planned capacity. It is 0 if chance explains that.
func (l *Learner) rise(planned float64) float64 {
	// The calm is that of a start-up ago: just after a burst, the forecast is high enough to explain it.
	calm := l.forecasts[usual].ready()
	if planned <= l.forChance(calm, math.Sqrt(caution)) {
		return 0
	}
	if l.plan.kind < flat {
		calm = l.forecasts[usual].ahead
	}
	return planned - 1 - calm
}

// planned returns the chosen forecast with its margin.
func (l *Learner) planned() Need {
	need := Need{Reason: "auto: for the chance bunching of arrivals"}
	if l.asleep() {
		return need
	}
	present := &l.forecasts[usual]
	chosen, safe := l.forecasts[l.plan.kind].ahead, l.forChance(present.ahead, ample)
	// A rise that began from a lower level is no reason to go above all that has been seen.
	need.Total = min(withMargin(chosen, l.plan.margin-l.patience(present.ahead)), max(l.record.most+1, l.forChance(max(chosen, present.ahead), ample)))
	if l.plan.kind >= flat {
		need.Total = max(need.Total, safe) // These two do not follow a step.
	}
	// The calm is that of a start-up ago, so that a burst which has begun takes nothing away.
	if calm := l.forChance(present.ready(), beyondChance); need.Total > max(calm, safe) {
		need.Total, need.Reason = need.Total+growth*(need.Total-calm)*math.Exp(-l.evidence.time/l.memory()), forRises
	}
	return need
}

// forChance returns a load with so many of the margins that independent arrivals need.
func (l *Learner) forChance(load, margins float64) float64 {
	return bunched(load, margins*max(l.plan.z-l.patience(load), 0), l.variance(1))
}
