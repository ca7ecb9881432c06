package auto

import "math"

// The kinds of forecast. A quick average follows a load that changes, and a slow one does not chase chance.
const (
	quick = iota
	usual
	slow
	slowest
	// flat is the average of the long memory. With a wide margin it is a fixed size, for bursts that come at any time.
	flat
	// highest is the peak of the recent past, for bursts that come in clusters.
	highest
	kinds
)

// spans has how long each average is, in memories. They are 28 s, 2, 8 and 30 minutes and a day for start-ups of up to 3 minutes.
var spans = [highest]float64{1.0 / 64, 1.0 / 16, 1.0 / 4, 1, longMemory}

// tether is how far an average may be from the next quicker one, in deviations of that one's noise. So all follow a step at once.
const tether = 2.5

// forecast is one way to tell the load one start-up from now.
type forecast struct {
	// level is an average of the load, and lagging that of the level. The gap between the two is the trend.
	level, lagging float64
	// ahead is the forecast, and lowest holds its last start-up time, negated.
	ahead  float64
	lowest recent
	// draining is what the forecast has lately given up. A replica keeps its room while it drains, so a fall is followed no faster.
	draining float64
}

// ready is the forecast for which replicas are ready now. They go at once but come late, so it is the lowest of a start-up time.
func (f *forecast) ready() float64 { return max(-f.lowest.most, 0) }

type forecasts [kinds]forecast

func (all *forecasts) begin(level, average float64) {
	for kind := range all {
		f := &all[kind]
		if f.level = level; kind == flat && average > 0 {
			f.level = average
		}
		f.lagging, f.ahead = f.level, f.level
		f.lowest.fill(-f.level)
	}
}

// follow takes the next second's load.
func (all *forecasts) follow(l *Learner, load float64) {
	lead, memory, duration := l.lead(), l.memory(), l.last.Duration
	// The requests that are there now will partly still be then, those that a queue has made late too.
	// A replica stays for its drain, so it is not worth following the load more closely than that.
	persistence, there := math.Exp(-max(lead, DrainTime.Seconds())/duration), load+max(l.last.InFlight-l.last.Offered, 0)
	quicker, leeway := load, tether*math.Sqrt(load+1)
	for kind := range all {
		f, ahead := &all[kind], l.peak.most
		switch kind {
		case highest:
		case flat:
			f.level += (load - f.level) / min(max(l.evidence.time, l.seconds/2, 1), spans[flat]*memory)
			ahead = f.level
		default:
			// Until its span has filled, the later seconds count for more. A load takes a request's time to build up.
			span := spans[kind] * memory
			filled := min(max(l.seconds/2, 1), span)
			f.level += (load - f.level) / filled
			if f.lagging += (f.level - f.lagging) / filled; filled < span {
				f.lagging = f.level
			}
			noise := math.Sqrt(max(f.level, 0) / (1 + filled/duration))
			trend := max(f.level-f.lagging-noise, 0)
			present := min(max(f.level+trend, quicker-leeway), quicker+leeway)
			pull := present - trend - f.level
			f.level, f.lagging, quicker, leeway = f.level+pull, f.lagging+pull, present, tether*noise
			ahead = present + trend*lead/span
			ahead += persistence * (there - ahead)
		}
		f.draining = max(f.ahead-max(ahead, 0), 0)
		f.ahead = max(ahead, f.ahead-f.draining/DrainTime.Seconds())
		f.lowest.add(-f.ahead, 1, lead)
	}
}

// A margin is in deviations: those by which independent arrivals alone make a load vary. On the scale of square roots, that is ½ at any load.

// deviations returns the margin that takes a forecast to a load.
func deviations(forecast, load float64) float64 { return 2 * (math.Sqrt(load) - math.Sqrt(forecast)) }

// withMargin is the reverse of deviations.
func withMargin(forecast, margin float64) float64 {
	root := max(math.Sqrt(forecast)+margin/2, 0)
	return root * root
}
