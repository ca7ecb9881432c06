package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// warmFloor keeps a Revision ready for a part of its Service's load.
func warmFloor(f *facts, s size) []Limit {
	percent := f.Revision.Settings.Inherit.WarmFor
	if percent == 0 {
		return nil
	}
	load := f.serviceLoad.Times(percent / 100)
	return []Limit{{Effect: Raises, Count: s.countFor(load), Rank: Promised, Kind: "warmth", Reason: fmt.Sprintf("warm-for-percentage %g", percent), Arrivals: load.Arrivals}}
}

// canaryFloor keeps both Revisions of a KServe canary ready for the whole load. A promotion or a rollback moves it at once, and unannounced.
type canaryFloor struct{ peak recentPeak }

func (m canaryFloor) apply(f *facts, s size) ([]Limit, rule) {
	if !f.inCanary() {
		return nil, nil
	}
	m.peak = m.peak.follow(s.countFor(f.serviceLoad), f.Spec.StableWindow, f.now)
	return []Limit{{Effect: Raises, Count: m.peak.count(), Rank: Spare, Kind: "canary", Reason: "warm-for-promotion", Arrivals: f.serviceLoad.Arrivals}}, m
}

// A canary at 0% is kept warm for so long after it has turned Ready, or for so many start-ups if that is longer.
const shortestTrial, trialInStartups = 30 * time.Minute, 6

// nextUntried reports whether the Revision is a canary that has had 0% from its beginning, and may be promoted any moment.
func (f *facts) nextUntried() bool {
	rev, name := &f.Revision, f.Traffic.Revision
	over := rev.Initialized && f.now.Sub(rev.InitializedAt) > max(shortestTrial, trialInStartups*f.Profile.Startup)
	return (f.untried || !rev.Initialized) && !over && f.Traffic.LargestShare(name) == 0 && slices.ContainsFunc(f.Traffic.Routes, func(route inherit.Route) bool {
		share, named := route.Spec[name]
		return route.Canary && named && share == 0
	})
}

func (f *facts) inCanary() bool {
	return warmsCanaries(f.Revision.Settings) && f.staysInService() && (f.untried || slices.ContainsFunc(f.Traffic.Routes, func(route inherit.Route) bool {
		share := route.Spec[f.Traffic.Revision]
		return route.Canary && 0 < share && share < 1
	}))
}

func (f *facts) canaryLoad() (load inherit.Load) {
	if f.inCanary() {
		return f.serviceLoad
	}
	return load
}

// warmPercent is the part of its Service's load that the Revision is kept ready for.
func (f *facts) warmPercent() float64 {
	if f.inCanary() {
		return 100
	}
	return f.Revision.Settings.Inherit.WarmFor
}

// nextServiceLoad keeps the last load while any is a guess. A guess is made from ready pods, which these floors add to.
func (f *facts) nextServiceLoad() inherit.Load {
	switch {
	case f.warmPercent() == 0:
		return inherit.Load{}
	case f.serviceLoad != (inherit.Load{}) && f.Traffic.AnyGuessed():
		return f.serviceLoad
	}
	return f.Traffic.Whole()
}

// warmth returns the warmPercent if its pods and homes are all ready, and otherwise 0.
func (f *facts) warmth() float64 {
	percent := f.warmPercent()
	if percent == 0 || !f.stage.in(working) || !f.Traffic.Known() {
		return 0
	}
	load := f.serviceLoad.Times(percent / 100)
	if pods := f.pods(); pods.ready < min(pods.countFor(load), pods.most) || !f.homesReadyFor(load) {
		return 0
	}
	return percent
}
