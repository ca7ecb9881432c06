package scenario

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"time"
)

// Never is the time of what does not happen.
const Never = time.Duration(math.MaxInt64)

// Chance returns a number from 0 to below 1 that depends only on the seed and on what it is for.
// One run of a Scenario may so draw more than another, and still share the other's draws.
func Chance(seed uint64, purpose ...any) float64 {
	return rand.New(source(seed, purpose...)).Float64()
}

func source(seed uint64, purpose ...any) rand.Source {
	hash := fnv.New64a()
	fmt.Fprintln(hash, purpose...)
	return rand.NewPCG(seed, hash.Sum64())
}

// Arrival is one request.
type Arrival struct {
	At, Work time.Duration
	// Size is what it takes of an engine's cache.
	Size int
	// Split and Endpoint are the chances that decide its way through the ingress.
	Split, Endpoint float64
}

// Arrivals returns a function that gives a Service's requests in order, from a time on, and then Never.
func (s Scenario) Arrivals(service Service, from time.Duration) func() Arrival {
	random, load, at, story := rand.New(source(s.Seed, "load", service.Name)), service.Load, from, s.Story
	return func() Arrival {
		for {
			next, work := Never, load.Work
			if load.PerSecond > 0 {
				gap := 1 / load.PerSecond
				if load.Random && at >= 0 && at < s.Length {
					gap, work = gap*random.ExpFloat64(), time.Duration(float64(work)*(0.5+random.Float64()))
				}
				next = at + time.Duration(gap*float64(time.Second))
			}
			changed := false
			for ; len(story) > 0 && story[0].At < next && !changed; story = story[1:] {
				if change, ok := story[0].Action.(SetLoad); ok && change.Target() == service.Name {
					load, at, changed = change.Load, max(story[0].At, from), true
				}
			}
			if !changed {
				at = next
				arrival := Arrival{At: at, Work: work, Size: 1, Split: random.Float64(), Endpoint: random.Float64()}
				if load.Heavy > 0 && random.Float64() < load.Heavy {
					arrival.Size = 100
				}
				return arrival
			}
		}
	}
}
