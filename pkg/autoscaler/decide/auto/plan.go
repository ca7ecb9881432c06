package auto

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

const (
	// The first guess is that the load varies by chance alone, but with caution times the variance. It is worth so many independent looks.
	caution, guessedLooks = 1.6, 200
	// loyalty is how much cheaper another forecast must be to take over.
	loyalty = 0.005
	// queueNoise is the part of the noise of separate queues that is counted from the start. An ingress that picks activators in turn has none.
	queueNoise = 0.5
)

// plan is the forecast to go by, and its margin.
type plan struct {
	kind   int
	margin float64
	// share is that of the requests which are to find the load above the capacity, and z its normal quantile.
	share, z float64
	// spreads are those of the Summary.
	spreads PerForecast
	// of is the past that they were made of.
	of *past
	// due is the seconds until it is made anew.
	due float64
}

// choose returns the plan that would have been the cheapest so far.
func (l *Learner) choose() plan {
	correction := l.correction()
	p := plan{share: min(l.goal.Share/(knockOn*correction), 0.5), spreads: l.plan.spreads, of: l.evidence.past, due: spans[quick] * l.memory()}
	p.z = -mathext.NormalQuantile(p.share)
	level, z, cheapest := max(l.level(), negligible), max(p.z, 1), math.Inf(1)
	// The less of the waiting that the evidence explains, the less it counts.
	looks := guessedLooks * l.perLook() * correction * correction
	for kind := range kinds {
		g := guess{looks, deviations(level, bunched(level, z, l.variance(caution*l.noise(kind)))) / z}
		margin, cost := l.evidence.margin(kind, p.share, g, true)
		if p.of != l.plan.of {
			lasting, _ := l.evidence.margin(kind, p.share, g, false)
			p.spreads[kind] = float32(max(lasting, binWidth) / z)
		}
		if kind >= flat {
			cost = max(cost, l.forChance(l.evidence.cost(usual, 0), ample)) // They never go below that.
		}
		if kind == l.plan.kind {
			cost *= 1 - loyalty
		}
		if cost < cheapest {
			p.kind, p.margin, cheapest = kind, margin, cost
		}
	}
	return p
}

// noise guesses the variance of a forecast's shortfalls, as a multiple of a perfect one's.
func (l *Learner) noise(kind int) float64 {
	switch kind {
	case flat:
		return 2 // No better than a single look at the load.
	case highest:
		return 0.25 // A peak has most of the chance in it.
	}
	span := min(spans[kind]*l.memory(), max(l.seconds/2, spans[usual]*l.memory()))
	return 1 + math.Tanh(l.lead()/l.last.Duration/2)/(1+span/l.last.Duration)
}

// perLook returns how many requests make one independent look at the load. Those that come within a second, or a request's time, of each other meet the same.
func (l *Learner) perLook() float64 {
	return max(l.forecasts[flat].level*max(min(l.lead()/l.last.Duration, 1), 1/l.last.Duration), 1)
}

// variance returns that of the load one start-up from now, as a multiple of the load, if arrivals are independent. Noise is 1 for a perfect forecast.
func (l *Learner) variance(noise float64) float64 {
	turnover := -math.Expm1(-2 * l.lead() / l.last.Duration)
	if turnover == 0 {
		turnover = 1 // No request has been seen to end.
	}
	return noise*turnover + queueNoise*float64(l.queues-1)
}

// bunched returns a load that is so many normal deviations above its mean. The second term is for the skew, which matters for a few replicas.
func bunched(load, z, variance float64) float64 {
	deviation := math.Sqrt(load * variance)
	return max(load+z*deviation+min(deviation, 1)*(z*z-1)/6, 0)
}

// met returns a load that a request of this second may have met. A second's mean hides how short requests bunch within it,
// and how they bunch at one of several activators. So that is added as noise, from a sequence that covers its range evenly.
func (l *Learner) met(load float64) float64 {
	if load <= negligible {
		return 0
	}
	duration := min(l.last.Duration, 1e3)
	// A request adds so much to the mean of its own second.
	own := duration * (1 + duration*math.Expm1(-1/duration))
	hidden := 1 - 2*own + queueNoise*float64(l.queues-1)
	// Rarer draws than the plan allows for would only raise the record.
	_, draw := math.Modf((l.seconds + 0.5) * math.Phi)
	return bunched(max(load-own, 0), mathext.NormalQuantile(min(max(draw, 0.01), 1-max(l.plan.share/2, 1e-6))), max(hidden, 0))
}

// patience returns by how many deviations the margin can be less because short waits do not count. In a queue with a margin
// of z, the share that waits for longer than a time falls by the exponential of z times what that time is worth in deviations.
func (l *Learner) patience(load float64) float64 {
	worth, z := math.Sqrt(load)*l.goal.Time.Seconds()/l.last.Duration, l.plan.z*math.Sqrt(l.variance(1))
	return z + worth - math.Hypot(z, worth)
}
