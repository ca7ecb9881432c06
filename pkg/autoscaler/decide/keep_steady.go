package decide

import (
	"math"
	"time"

	"github.com/headroom/headroom/internal/base/round"
)

const (
	// deviations is how far below a count's capacity a random load must be before that count is enough.
	deviations = 3.5
	// stabilization is how long Kubernetes' own autoscaler waits before it removes a pod.
	stabilization = 5 * time.Minute
)

// steadiness keeps a count from going to and fro with the chance in a load. It holds back one replica, or a tenth.
type steadiness struct {
	// total is its last size.
	total int32
	// neededAt is when the load last asked for that.
	neededAt time.Time
	demands  recentPeak
}

func (m steadiness) apply(f *facts, s size) (limits []Limit, _ rule) {
	if s.auto || s.Total+m.total+m.demands.count() == 0 {
		return nil, nil // Auto has a deadband of its own.
	}
	m.demands = m.demands.follow(s.Demand, 2*f.Spec.StableWindow, f.now)
	var kept int32
	switch {
	case s.Total >= m.total:
		m.neededAt = f.now
	case m.demands.count() > s.Demand+s.Demand/2+2: // So large a fall is no chance.
	case f.history.hung: // Its load is requests that wait for their timeout.
	case f.holdsBack() && s.Demand > 0 && f.now.Sub(m.neededAt) < max(stabilization, f.Profile.Startup):
		if demand := min(round.Up(f.withChance(s.replicas)/s.target), s.Demand+max(1, s.Demand/10)); demand > s.base() {
			kept = min(f.totalFor(s.replicas, demand), m.total, f.present(s.replicas))
			limits = []Limit{{Effect: Keeps, Count: kept, Kind: boundSteady, Reason: "the load is within chance of needing more"}}
		}
	}
	m.total = max(s.Total, kept)
	return limits, m
}

// present leaves out the pods that a quota or the scheduler has refused, which are not there to keep.
func (f *facts) present(r *replicas) int32 {
	if r.areFibers {
		return r.asked
	}
	return min(r.asked, f.Revision.Pods.Ready+f.Revision.Pods.Starting)
}

// withChance returns the highest mean load of which the stable window's average could be a chance low, or 0 if the load is even.
func (f *facts) withChance(r *replicas) float64 {
	load, _ := r.load.Value()
	rps, _ := f.RPS.Value()
	if f.Bunching == 0 || rps.Stable <= 0 {
		return 0
	}
	// The square root of a number of independent events has a standard deviation of a half.
	requests := max(rps.Stable*f.Spec.StableWindow.Seconds(), load.Stable, 1) / f.Bunching
	factor := 1 + deviations/2/math.Sqrt(requests)
	return load.Stable * factor * factor
}
