// Package recommend searches for the cheapest settings, or the fewest GPUs, that keep waiting within a target.
package recommend

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// Trial is one replay.
type Trial struct {
	// Family is the kind of setting that was varied, and Settings includes the user's own.
	Family   string            `json:"-"`
	Stock    bool              `json:"-"`
	Settings map[string]string `json:"settings,omitzero"`
	*simulator.Result
}

// Advice is the outcome of a search. Its figures are those of the part that was tuned on.
type Advice struct {
	Trials []Trial
	// Picks has the best Trial on stock, and then on Headroom. It leaves stock out for fibers, and Headroom with Options.Stock.
	Picks []Trial
	// HeldOutFrom is the time from the first arrival at which the part begins that the search has not seen, or 0 if it saw all.
	HeldOutFrom time.Duration
}

// Recommend tunes on the first part of the requests, around the user's options, for a target in percent. It calls progress after each replay.
func Recommend(requests []simulator.Request, base simulator.Options, target float64, progress func()) (*Advice, error) {
	advice := &Advice{}
	if at, seen := split(requests, base); seen > 0 {
		advice.HeldOutFrom, requests = at, requests[:seen]
		// The held-out part has no climb from one pod, so that must not decide.
		base.Warmup = max(base.Warmup, min(settling(base), length(requests)/2))
	}
	s, err := survey(requests, base, target, progress)
	if err != nil {
		return nil, err
	}
	for range refinements {
		if err := s.run(s.variations()); err != nil {
			return nil, err
		}
	}
	advice.Trials = s.trials
	for _, stock := range s.sides() {
		advice.Picks = append(advice.Picks, s.leader(stock).best)
	}
	return advice, nil
}

// Survey tries each kind of setting by itself, on all the requests.
func Survey(requests []simulator.Request, base simulator.Options, target float64, progress func()) ([]Trial, error) {
	s, err := survey(requests, base, target, progress)
	if err != nil {
		return nil, err
	}
	return s.trials, nil
}

// AsGood reports whether a result misses the target by no more than another, on at most 2% more pods.
func AsGood(result, other *simulator.Result, target float64) bool {
	return result.WaitedPercent <= max(other.WaitedPercent, target) && result.MeanPods <= 1.02*other.MeanPods
}

const day = 24 * time.Hour

func length(requests []simulator.Request) time.Duration {
	return time.Duration((requests[len(requests)-1].Arrival - requests[0].Arrival) * float64(time.Second))
}

// settling is about how long a replay takes to climb from one pod, and to shed an overshoot.
func settling(o simulator.Options) time.Duration { return 4*time.Minute + 2*o.Startup }

// split returns when the second half begins, and how many requests come before. Both are 0 if a half would tell too little,
// or would lack the rollout.
func split(requests []simulator.Request, o simulator.Options) (at time.Duration, before int) {
	const fewest = 100
	whole := length(requests)
	at = ((o.Warmup + whole) / 2).Round(time.Second)
	// With whole days, neither part has more of the night.
	if days := time.Duration(math.Ceil(float64(whole.Round(day)/day)/2)) * day; whole > 2*day-time.Hour && o.Warmup < days/2 {
		at = days
	}
	from := func(at time.Duration) int {
		i, _ := slices.BinarySearchFunc(requests, at.Seconds(), func(r simulator.Request, at float64) int {
			return cmp.Compare(r.Arrival-requests[0].Arrival, at)
		})
		return i
	}
	if before = from(at); o.RolloutAt > 0 || whole-at < 2*settling(o) || min(before-from(o.Warmup), len(requests)-before) < fewest {
		return 0, 0
	}
	return at, before
}
