// Package synthetic makes seeded loads with independent arrivals.
package synthetic

import (
	"math"
	"math/rand/v2"
	"sort"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// Load is a named trace, and how much of it is warm-up.
type Load struct {
	Name     string
	Requests []simulator.Request
	Warmup   time.Duration
	// Rate is the arrivals a second that the requests were drawn from, if they were.
	Rate func(at float64) float64
}

const hour, day = 3600.0, 24 * 3600.0

// Seconds is the second of the last arrival.
func (l Load) Seconds() int { return int(l.Requests[len(l.Requests)-1].Arrival) }

// From returns the requests that arrive from a time on.
func (l Load) From(at time.Duration) []simulator.Request {
	return l.Requests[sort.Search(len(l.Requests), func(i int) bool { return l.Requests[i].Arrival >= at.Seconds() }):]
}

// Offered returns, for each second, how many requests would have run in the one before if none had waited.
func (l Load) Offered() []float64 {
	changes := make([]float64, l.Seconds()+3)
	change := func(at, by float64) {
		if second, part := math.Modf(at); int(second)+2 < len(changes) {
			changes[int(second)+1] += by * (1 - part)
			changes[int(second)+2] += by * part
		}
	}
	for _, r := range l.Requests {
		change(r.Arrival, 1)
		change(r.Arrival+r.Duration, -1)
	}
	for i := 1; i < len(changes); i++ {
		changes[i] = max(changes[i]+changes[i-1], 0)
	}
	return changes[:l.Seconds()+1]
}

func drawn(name string, seed uint64, seconds, warmup, peak float64, rate func(at float64) float64, duration func(*rand.Rand) float64) Load {
	return Load{name, Poisson(seed, seconds, peak, rate, duration), time.Duration(warmup) * time.Second, rate}
}

// Days returns five days in a given shape, at 1 request a second on average, with a median duration of 25 s. Two are warm-up.
func Days(name string, seed uint64, shape func(at float64) float64) Load {
	var mean, peak float64
	for at := range int(5 * day) {
		mean, peak = mean+shape(float64(at))/(5*day), max(peak, shape(float64(at)))
	}
	return drawn(name, seed, 5*day, 2*day, peak/mean, func(at float64) float64 { return shape(min(at, 5*day-1)) / mean }, Around(25*math.Exp(sigma*sigma/2)))
}

// Jumps multiplies a shape by a factor for so many seconds, at random times with a given mean gap.
func Jumps(seed uint64, gap, seconds, factor float64, shape func(at float64) float64) func(at float64) float64 {
	random := rand.New(rand.NewPCG(seed, 1))
	starts := []float64{math.Inf(-1)}
	for at := random.ExpFloat64() * gap; at < 5*day; at += seconds + random.ExpFloat64()*gap {
		starts = append(starts, at)
	}
	return func(at float64) float64 {
		if at < starts[sort.SearchFloat64s(starts, at)-1]+seconds {
			return factor * shape(at)
		}
		return shape(at)
	}
}

// AllDays returns the benchmark's loads of five days.
func AllDays(seed uint64) []Load {
	return []Load{
		Days("ramps that drop back", seed, func(at float64) float64 { return 1 + 5*math.Mod(at, 5*hour)/(5*hour) }),
		Days("rare jumps", seed, Jumps(seed, 12*hour, 20*60, 2.5, func(at float64) float64 { return 3 - math.Cos(2*math.Pi*at/day) })),
	}
}

// Poisson returns arrivals at a rate that is never above peak.
func Poisson(seed uint64, seconds, peak float64, rate func(at float64) float64, duration func(*rand.Rand) float64) []simulator.Request {
	random := rand.New(rand.NewPCG(seed, 0))
	var requests []simulator.Request
	for at := 0.0; at < seconds; at += random.ExpFloat64() / peak {
		if random.Float64()*peak < rate(at) {
			requests = append(requests, simulator.Request{Arrival: at, Duration: duration(random)})
		}
	}
	return requests
}

const sigma = 0.6

// Around returns log-normal durations with the given mean.
func Around(mean float64) func(*rand.Rand) float64 {
	return func(r *rand.Rand) float64 { return mean * math.Exp(sigma*r.NormFloat64()-sigma*sigma/2) }
}

// Bursts is a rate of 2 a second, and of 12 in the last minute of each period.
func Bursts(period float64) func(at float64) float64 {
	return func(at float64) float64 {
		if math.Mod(at, period) >= period-60 {
			return 12
		}
		return 2
	}
}

// All returns the benchmark's loads of hours.
func All(seed uint64) []Load {
	wave := func(at float64) float64 { return 2.75 - 2.25*math.Cos(2*math.Pi*at/(24*hour)) }
	steps := func(at float64) float64 { return []float64{2, 6, 3, 10, 4, 1, 8, 2}[int(at/hour)%8] }
	ramps := func(at float64) float64 { return 1 + 9*(1-math.Abs(math.Mod(at, 2*hour)-hour)/hour) }
	long := func(r *rand.Rand) float64 { return 300 * math.Pow(3*hour/300, r.Float64()) }
	return []Load{
		drawn("daily wave", seed, 25*hour, hour, 5, wave, Around(10)),
		drawn("hour-long ramps", seed, 5*hour, hour, 10, ramps, Around(10)),
		drawn("steps", seed, 9*hour, hour, 10, steps, Around(5)),
		drawn("periodic bursts", seed, 6*hour, hour, 12, Bursts(600), Around(5)),
		drawn("a burst every 7 minutes", seed, 6*hour, hour, 12, Bursts(420), Around(5)),
		drawn("long requests", seed, 48*hour, 4*hour, 1.0/60, func(float64) float64 { return 1.0 / 60 }, long),
	}
}
