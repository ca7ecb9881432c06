package recommend

import (
	"math"
	"slices"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// Unlimited is the size of a pool that has as many GPUs as are asked for.
const Unlimited = 0

// Pool is Services under one autoscaler, with what is known of them on pools of several sizes.
type Pool struct {
	Members []simulator.Member
	// Totals are by the number of GPUs.
	Totals map[int]simulator.Result
}

// NewPool returns a Pool of which nothing is known.
func NewPool(members []simulator.Member) *Pool { return &Pool{members, map[int]simulator.Result{}} }

// Replay runs each pool on so many GPUs, side by side. Points is as for simulator.RunPool.
func Replay(pools []*Pool, gpus, points int) ([]*simulator.PoolResult, error) {
	results, err := inParallel(pools, pools[0].workers(), func(p *Pool) (*simulator.PoolResult, error) { return simulator.RunPool(p.Members, gpus, points) })
	for i := 0; err == nil && i < len(pools); i++ {
		pools[i].Totals[gpus] = results[i].Total
	}
	return results, err
}

func (p *Pool) workers() int {
	requests := 0
	for _, m := range p.Members {
		requests += len(m.Requests)
	}
	return workers(requests)
}

// FewestGPUs returns for each pool the smallest size at which at most the target's percentage waits, or 0 if even
// unlimited GPUs leave more waiting. It starts from a size that Replay has run, and calls progress after each replay.
func FewestGPUs(pools []*Pool, from int, target float64, progress func()) ([]int, error) {
	fewest := make([]int, len(pools))
	for {
		var next [][]sized
		for i, p := range pools {
			var sizes []int
			if fewest[i], sizes = p.bisect(from, target); sizes != nil {
				next = append(next, p.at(sizes))
			}
		}
		if next == nil {
			return fewest, nil
		}
		// Cores to spare run the steps that may follow, so the outcome does not depend on their number.
		var round []sized
		for _, ahead := range next {
			round = append(round, ahead[:min(len(ahead), max(1, pools[0].workers()/len(next)))]...)
		}
		if err := replayAll(round, progress); err != nil {
			return nil, err
		}
	}
}

// bisect goes as far as the Totals take it. It returns the answer, or the sizes that it may need, the most likely first.
func (p *Pool) bisect(from int, target float64) (fewest int, needs []int) {
	type span struct{ low, high int }
	s := span{1, min(from, max(p.Totals[from].PeakPods, 1))}
	if from == Unlimited || p.Totals[from].WaitedPercent > target {
		unlimited, known := p.Totals[Unlimited]
		if !known {
			return 0, []int{Unlimited}
		} else if unlimited.WaitedPercent > target {
			return 0, nil
		}
		s = span{from + 1, max(unlimited.PeakPods, from+1)}
	}
	for open := []span{s}; len(open) > 0; open = open[1:] {
		s, middle := open[0], (open[0].low+open[0].high)/2
		switch total, known := p.Totals[middle]; {
		case s.low == s.high:
			fewest = s.high
		case !known:
			needs, open = append(needs, middle), append(open, span{s.low, middle}, span{middle + 1, s.high})
		case total.WaitedPercent <= target:
			open = append(open, span{s.low, middle})
		default:
			open = append(open, span{middle + 1, s.high})
		}
	}
	return fewest, needs
}

// Sweep replays each pool at some round sizes, up to one that leaves little to gain, and returns those.
func Sweep(pools []*Pool, progress func()) ([]int, error) {
	var round []sized
	for _, p := range pools {
		round = append(round, p.at([]int{Unlimited})...)
	}
	if err := replayAll(round, progress); err != nil {
		return nil, err
	}
	const steps = 7
	enough := 1.0
	for _, p := range pools {
		unlimited := p.Totals[Unlimited]
		enough = max(enough, min(1.5*unlimited.MeanPods, float64(unlimited.PeakPods)))
	}
	step := int(math.Ceil(enough / steps))
	if step > 5 {
		step = (step + 2) / 5 * 5
	}
	var sizes []int
	for size := step; float64(size-step) < enough; size += step {
		sizes = append(sizes, size)
	}
	round = nil
	for _, p := range pools {
		round = append(round, p.at(sizes)...)
	}
	return sizes, replayAll(round, progress)
}

// sized is a replay to make.
type sized struct {
	*Pool
	gpus int
}

// at leaves out the sizes that are known.
func (p *Pool) at(sizes []int) (replays []sized) {
	for _, gpus := range sizes {
		replays = append(replays, sized{p, gpus})
	}
	return slices.DeleteFunc(replays, func(r sized) bool { _, known := p.Totals[r.gpus]; return known })
}

func replayAll(replays []sized, progress func()) error {
	if len(replays) == 0 {
		return nil
	}
	totals, err := inParallel(replays, replays[0].workers(), func(r sized) (simulator.Result, error) {
		defer progress()
		result, err := simulator.RunPool(r.Members, r.gpus, 0)
		if err != nil {
			return simulator.Result{}, err
		}
		return result.Total, nil
	})
	for i := 0; err == nil && i < len(replays); i++ {
		replays[i].Totals[replays[i].gpus] = totals[i]
	}
	return err
}
