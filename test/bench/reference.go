package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/headroom/headroom/internal/base/minheap"
	"github.com/headroom/headroom/internal/podmodel"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/test/internal/synthetic"
)

// The references say how few pods could keep the share. They are plans, which give the pods to have in each
// second, and not autoscalers: they are told the load as it would be without any queue, and are tuned on what they are judged by.

const mayWait = 0.01

// cost is what a plan comes to after the warm-up.
type cost struct{ waitedPercent, meanPods float64 }

func (c cost) String() string { return fmt.Sprintf("%.2f%%, %.1f", c.waitedPercent, c.meanPods) }

// play runs a load on pods that serve one request each from one queue. It gives up, with infinite pods, once too many have waited.
func play(load synthetic.Load, startup time.Duration, pods func(second int) float64) cost {
	var running minheap.Heap[struct{}]
	requests, warmup := load.Requests, load.Warmup.Seconds()
	counted := float64(len(load.From(load.Warmup)))
	fleet := podmodel.Fleet{Startup: startup.Seconds()}
	fleet.Grow(int32(math.Ceil(pods(0))))
	var waited, podSeconds, free float64
	next := 0
	for second := 0; second <= load.Seconds(); second++ {
		now := float64(second)
		if fleet.Advance(now); second%2 == 0 {
			before := fleet.Ready
			if fleet.Resize(now, int32(max(math.Ceil(pods(second)), 1))); now >= warmup {
				podSeconds += float64(before-fleet.Ready) * decide.DrainTime.Seconds()
			}
		}
		for free = now; next < len(requests) && requests[next].Arrival < now+1; {
			r := requests[next]
			for free = max(free, r.Arrival); running.Least() <= free; {
				running.Pop()
			}
			if running.Len() >= int(fleet.Ready) {
				if free = running.Least(); free >= now+1 {
					break
				}
				continue
			}
			running.Push(free+r.Duration, struct{}{})
			if next++; free > r.Arrival && r.Arrival >= warmup {
				waited++
			}
		}
		for running.Least() <= now+1 {
			running.Pop()
		}
		if now >= warmup {
			podSeconds += float64(fleet.Asked())
		}
		if waited > mayWait*counted {
			return cost{100, math.Inf(1)}
		}
	}
	if waited += float64(len(requests) - next); waited > mayWait*counted {
		return cost{100, math.Inf(1)}
	}
	return cost{100 * waited / counted, podSeconds / (float64(load.Seconds()+1) - warmup)}
}

// lowest returns the cost at the lowest value, down from one that keeps the share, that still does.
func lowest(from, precision float64, try func(value float64) cost) cost {
	best := try(from)
	for step, widening := precision, true; step >= precision && !math.IsInf(best.meanPods, 1); {
		c := try(from - step)
		kept := !math.IsInf(c.meanPods, 1) && c.meanPods > 1
		if kept {
			from, best = from-step, c
		}
		if widening = widening && kept; widening {
			step *= 2
		} else {
			step /= 2
		}
	}
	return best
}

// knownRate is the pods for one who is told the rate of arrivals beforehand, and has only their chance bunching to allow for.
func knownRate(load synthetic.Load, startup time.Duration) string {
	if load.Rate == nil {
		return "unknown"
	}
	var duration, running float64
	for _, r := range load.Requests {
		duration += r.Duration / float64(len(load.Requests))
	}
	lead := int(startup.Seconds()) + 2
	expected := make([]float64, load.Seconds()+1+lead)
	for second := range expected {
		running += (load.Rate(float64(second))*duration - running) * -math.Expm1(-1/duration)
		expected[second] = running
	}
	coming := peaks(expected, lead+1)[lead:]
	best := lowest(8, 0.01, func(z float64) cost {
		return play(load, startup, func(second int) float64 { return coming[second] + z*math.Sqrt(coming[second]) })
	})
	return fmt.Sprintf("%.1f", best.meanPods)
}

// fitted returns the cheapest causal policy pods = a·m + b·√m + c that keeps the share, where m is the peak in a recent window of the
// load or of its average. Each point of the grid is first tried at the c that costs as much as the best so far.
func fitted(load synthetic.Load, startup time.Duration) cost {
	offered, from := load.Offered(), int(load.Warmup.Seconds())
	best := cost{meanPods: 10 + 3*slices.Max(offered)}
	for _, average := range []int{1, 60} {
		for _, window := range []int{900, 450, 240, 120, 60, 20, 2, 1800, 3600, 3 * 3600} {
			m := peaks(averaged(offered, average), window)
			for _, a := range []float64{1, 0.9, 1.1, 0.8, 1.25, 0.6, 1.5, 0.3, 2, 0} {
				for _, b := range []float64{0, 1, 2, 4} {
					pods := func(second int) float64 { return a*m[second] + b*math.Sqrt(m[second]) }
					mean := 0.5 // A pod is rounded up.
					for second := from; second < len(m); second++ {
						mean += pods(second) / float64(len(m)-from)
					}
					found := lowest(best.meanPods-mean, 0.001*best.meanPods, func(c float64) cost {
						return play(load, startup, func(second int) float64 { return pods(second) + c })
					})
					if found.meanPods < best.meanPods {
						best = found
					}
				}
			}
		}
	}
	return best
}

func averaged(series []float64, seconds int) []float64 {
	means, mean := make([]float64, len(series)), 0.0
	for i, value := range series {
		mean += (value - mean) / float64(min(i+1, seconds))
		means[i] = mean
	}
	return means
}

// peaks returns the maximum of each value and those just before it.
func peaks(series []float64, window int) []float64 {
	most := make([]float64, len(series))
	var falling []int
	for i, value := range series {
		for len(falling) > 0 && series[falling[len(falling)-1]] <= value {
			falling = falling[:len(falling)-1]
		}
		if falling = append(falling, i); falling[0] <= i-window {
			falling = falling[1:]
		}
		most[i] = series[falling[0]]
	}
	return most
}
