package simulator

import (
	"errors"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// Member is one Service of a pool. The arrivals of all Members are on one clock,
// and the times in their Options count from the first of them all.
type Member struct {
	// Name also seeds what is left to chance.
	Name     string
	Requests []Request
	Options  Options
}

// PoolResult is the outcome of a pool's replay. Its figures leave out the warm-up, and end at the pool's last arrival.
type PoolResult struct {
	// Total has no FinalReason, Starts or Timeline.
	Total    Result  `json:"total"`
	GPUHours float64 `json:"gpu_hours"`
	// Services are in the order of the Members.
	Services []ServiceResult `json:"services"`
	// Holders has stretches of equal length, from the first arrival to the last.
	Holders []Holding `json:"-"`
}

// ServiceResult is one Member's part.
type ServiceResult struct {
	Name string `json:"name"`
	Result
	GPUHours float64 `json:"gpu_hours"`
}

// Holding is who held the GPUs in a stretch of time that begins At.
type Holding struct {
	At float64
	// GPUs has the mean of each Service, in the order of the Members.
	GPUs []float64
}

// RunPool replays Services that share so many GPUs, or as many as they like if that is 0. A pod takes one. Each Service
// begins at zero pods, unless min-scale or a floor says otherwise. Points is the most stretches in the Holders.
//
// Requests for which no GPU ever comes free count as timed out.
func RunPool(members []Member, gpus int, points int) (*PoolResult, error) {
	if gpus < 0 {
		return nil, errors.New("the number of GPUs must be 0 (no limit) or more")
	}
	return runPool(members, gpus, points, 0)
}

func runPool(members []Member, limit, points int, firstPods int32) (*PoolResult, error) {
	r := &replay{origin: math.Inf(1), gpus: gpus{limit: limit, claims: map[types.NamespacedName]*ledger.Claim{}}}
	last := math.Inf(-1)
	for _, m := range members {
		if err := checkRequests(m.Requests); err != nil {
			return nil, m.named(err)
		}
		if n := len(m.Requests); n > 0 {
			r.origin, last = min(r.origin, m.Requests[0].Arrival), max(last, m.Requests[n-1].Arrival)
		}
	}
	if r.end = last - r.origin; r.end < 0 {
		return nil, errNoRequests
	} else if r.end > LongestReplay.Seconds() {
		return nil, errTooLong
	}
	r.warmup = members[0].Options.Warmup.Seconds()
	for _, m := range members {
		err := m.Options.check(r.end)
		switch {
		case err != nil:
		case m.Options.Warmup != members[0].Options.Warmup:
			err = fmt.Errorf("the warm-up must be that of the pool's other Services, %v", members[0].Options.Warmup.Round(time.Millisecond))
		case limit > 0 && m.Options.RolloutAt > 0:
			err = errors.New("a rollout cannot be replayed on a limited number of GPUs")
		default:
			err = r.addService(m, firstPods, points)
		}
		if err != nil {
			return nil, m.named(err)
		}
	}
	if err := r.run(); err != nil {
		return nil, err
	}
	return r.poolResult(), nil
}

func (m Member) named(err error) error {
	if m.Name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", m.Name, err)
}

func (r *replay) poolResult() *PoolResult {
	var pool PoolResult
	var waits []float64
	for _, s := range r.services {
		s.hold(0)
		s.finishTimeline()
		own, total := &s.result, &pool.Total
		gpuHours := r.summarize(own, s.waits, s.usage)
		pool.Services, waits = append(pool.Services, ServiceResult{s.Name, *own, gpuHours}), append(waits, s.waits...)
		total.Requests, total.Waited, total.Refused = total.Requests+own.Requests, total.Waited+own.Waited, total.Refused+own.Refused
		total.TimedOut, total.FinalPods = total.TimedOut+own.TimedOut, total.FinalPods+own.FinalPods
	}
	pool.GPUHours, pool.Holders = r.summarize(&pool.Total, waits, r.usage), r.holders()
	return &pool
}
