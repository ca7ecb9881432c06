package decide

import (
	"fmt"
	"math"
	"time"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/internal/base/words"
)

// mostGauged bounds what a pod can ask for by the number that it exports.
const mostGauged = 10000

// GaugeUnavailable is the Reason of the Warning about a gauge that pods do not give.
const GaugeUnavailable = "GaugeUnavailable"

// gaugeFloor sizes a Revision by the gauges that its pods export, at their highest in a stable window.
type gaugeFloor struct {
	peak recentPeak
	// reason names the gauge that last asked for the peak.
	reason string
	// at is the time of the last decision.
	at time.Time
	// ready is the ready pods then.
	ready int32
	// smoothed is the pods that the gauges have lately asked for.
	smoothed float64
	// restrained means that they ask for more than they get.
	restrained bool
	// A queue that drains still asks for many pods. While the need is below drainsBelow, none is added.
	drainsBelow float64
	// settled is the ready pods that have had their effect on the gauges.
	settled int32
	// settlesAt is when the others will have.
	settlesAt time.Time
}

// Reading is one gauge of scale-on. Its JSON is a format to keep.
type Reading struct {
	Name   string  `json:"name"`
	Target float64 `json:"target"`
	// Sum is over so many Pods as have answered.
	Sum  float64 `json:"sum"`
	Pods int32   `json:"pods"`
}

func (m gaugeFloor) apply(f *facts, s size) ([]Limit, rule) {
	rev := &f.Revision
	if !ScalesOnGauges(rev.Settings) {
		return nil, nil
	}
	if m.at.IsZero() {
		m.ready, m.settled = s.ready, s.ready
		if f.recalled && rev.Initialized && s.ready > 0 {
			// A new autoscaler takes the pods that it finds for those that the gauges have asked for.
			m.peak.latest = datedCount{WithoutBuffer(rev, rev.Replicas, f.now), f.now}
		}
	}
	// A cache stays full without requests, and must not keep the Revision from zero.
	if len(f.Gauges) == 0 || f.idle() || f.Idle || !f.expectsTraffic() {
		return nil, nil
	}
	need, possible, reason := f.gaugedPods()
	last := m.peak.count()
	// New pods show in the gauges once the requests that ran on the old ones have ended, which is just what a drain waits for.
	effectTime := f.drainTime()
	count := m.restrain(m.smooth(need, effectTime/2, f.now), s.replicas, effectTime, f.now)
	if m.ready, m.at = s.ready, f.now; count >= last || m.reason == "" {
		m.reason = reason
	}
	m.peak = m.peak.follow(max(count, min(last, round.Up(possible))), f.Spec.StableWindow+f.Spec.ScaleDownDelay, f.now)
	return []Limit{{Effect: Raises, Count: m.peak.count(), Rank: Standing, Kind: "scale-on", Reason: m.reason}}, m
}

// gaugedPods returns the pods that the largest gauge needs, and those that one may need if the pods that have not answered are at its target.
func (f *facts) gaugedPods() (need, possible float64, reason string) {
	pods := &f.Revision.Pods
	restarting := max(pods.Crashed, pods.Lapsed) // A pod can be both.
	for _, r := range f.readings() {
		if r.Sum/r.Target > need || reason == "" {
			need, reason = r.Sum/r.Target, fmt.Sprintf("scale-on %s=%g", r.Name, r.Target)
		}
		if silent := max(pods.Ready-r.Pods, 0) + restarting; silent > 0 {
			possible = max(possible, r.Sum/r.Target+float64(silent))
		}
	}
	return need, possible, reason
}

func (f *facts) readings() (readings []Reading) {
	if !ScalesOnGauges(f.Revision.Settings) || !f.stage.in(working) {
		return nil
	}
	for i, measured := range f.Gauges {
		gauge := f.Revision.Settings.Floors.ScaleOn.Gauges[i]
		sum, _ := measured.Sum.Value()
		readings = append(readings, Reading{gauge.String(), gauge.Target, sum, measured.Pods})
	}
	return readings
}

func (f *facts) gaugeNotices() (notices []Notice) {
	for i, r := range f.readings() {
		if failure, ready := f.Gauges[i].Failure, f.Revision.Pods.Ready; failure != "" {
			notices = append(notices, Notice{Warning: true, Reason: GaugeUnavailable, Subject: r.Name, Message: fmt.Sprintf(
				"%s is unknown for %d of %s: %s", r.Name, max(ready-r.Pods, 1), words.Count(max(ready, 1), "pod"), failure)})
		}
	}
	return notices
}

// smooth evens out small rises, since a gauge tells of one moment. A large rise and any fall pass at once.
func (m *gaugeFloor) smooth(need float64, over time.Duration, now time.Time) float64 {
	if need > 1.5*m.smoothed+1 {
		m.smoothed = need
	}
	m.smoothed += (need - m.smoothed) * (1 - math.Exp(-now.Sub(m.at).Seconds()/over.Seconds()))
	return min(need, m.smoothed)
}

// restrain keeps a queue from asking for ever more. It grows while pods start, and new pods do not take it off the old ones.
// So from then on the pods may only double, or grow by four, and only once the last new one has had its effect and the queue is no shorter.
func (m *gaugeFloor) restrain(need float64, r *replicas, effectTime time.Duration, now time.Time) int32 {
	if r.ready > m.ready {
		m.settlesAt, m.drainsBelow = now.Add(effectTime), need
	}
	settling := now.Before(m.settlesAt)
	if m.settled = min(m.settled, r.ready); !settling {
		m.settled = r.ready
	}
	if m.drainsBelow = min(m.drainsBelow, 1.25*need); !m.restrained {
		m.drainsBelow = 0
	}
	wanted := min(round.Up(need), mostGauged)
	count := wanted
	if m.restrained && need < 0.99*m.drainsBelow {
		count = min(wanted, m.peak.count())
	} else if m.restrained || settling || r.asked > r.ready {
		count = min(wanted, max(2*m.settled, max(m.settled, 1)+4, m.peak.count()))
	}
	m.restrained = count < wanted
	return count
}
