// Package synthetic makes seeded loads with independent arrivals.
package synthetic

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// Load is a named trace, and how much of it is warm-up.
type Load struct {
	Name     string
	Requests []simulator.Request
	Warmup   time.Duration
}

const hour = 3600.0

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

// Around returns log-normal durations with the given mean.
func Around(mean float64) func(*rand.Rand) float64 {
	const sigma = 0.6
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

// All returns the loads of the benchmark.
func All(seed uint64) []Load {
	wave := func(at float64) float64 { return 2.75 - 2.25*math.Cos(2*math.Pi*at/(24*hour)) }
	steps := func(at float64) float64 { return []float64{2, 6, 3, 10, 4, 1, 8, 2}[int(at/hour)%8] }
	ramps := func(at float64) float64 { return 1 + 9*(1-math.Abs(math.Mod(at, 2*hour)-hour)/hour) }
	long := func(r *rand.Rand) float64 { return 300 * math.Pow(3*hour/300, r.Float64()) }
	return []Load{
		{"daily wave", Poisson(seed, 25*hour, 5, wave, Around(10)), time.Hour},
		{"hour-long ramps", Poisson(seed, 5*hour, 10, ramps, Around(10)), time.Hour},
		{"steps", Poisson(seed, 9*hour, 10, steps, Around(5)), time.Hour},
		{"periodic bursts", Poisson(seed, 6*hour, 12, Bursts(600), Around(5)), time.Hour},
		{"a burst every 7 minutes", Poisson(seed, 6*hour, 12, Bursts(420), Around(5)), time.Hour},
		{"long requests", Poisson(seed, 48*hour, 1.0/60, func(float64) float64 { return 1.0 / 60 }, long), 4 * time.Hour},
	}
}
