package scaling

import (
	"cmp"
	"math"
	"time"

	"github.com/headroom/headroom/internal/podmodel"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// apply stands in for Knative's reconciler and the grant sidecar.
func (s *shadow) apply(now time.Time, pods int32, valid bool) {
	rev, report := &s.actual.Revision, s.scaler.report
	s.actual.Traffic = inherit.Traffic{}
	plan := report.State.Plan
	if s.held = plan.HoldsReadiness() || s.held && plan.Active(); !rev.Initialized {
		return
	}
	resize := func(fleet *podmodel.Fleet, count int32, sum decide.Sum) {
		if s.held && sum.Floor >= sum.Demand {
			fleet.Grow(count) // The real traffic has not waited, so the pods that it would have waited for are there at once.
		}
		fleet.Resize(now.Sub(s.epoch).Seconds(), count)
	}
	if pods = max(pods, rev.MinScale); pods > 0 {
		s.wantedAt = now
	} else if s.keepsLastPod(now) {
		pods = min(s.pods.Asked(), 1)
	}
	if s.mode == settings.Stock && s.owner.lacksPods() {
		pods = min(pods, rev.Pods.Ready+rev.Pods.Starting-rev.Pods.Lapsed) // Stock's would fare no better.
	}
	if valid {
		resize(&s.pods, min(pods, cmp.Or(rev.MaxScale, pods)), report.Pods)
	}
	if report.Fibers != nil {
		resize(&s.homes, report.Fibers.Homes, report.Fibers.Sum)
	}
}

// linger follows a tick, before which so many pods were ready.
func (s *shadow) linger(before int32) {
	overtime, inFlight := signals.Residual*s.duration.Seconds()-decide.DrainTime.Seconds(), s.inFlight()
	if s.lingering *= math.Exp(-tickPeriod.Seconds() / max(overtime, 1)); overtime > 1 && before > s.pods.Ready {
		busy := min(inFlight/float64(before), 1)
		s.lingering += float64(before-s.pods.Ready) * busy * busy // The newest go, and activators fill those last.
	}
	s.lingering = min(s.lingering, inFlight)
}

// dither is from 0 to 1, and evenly so over the ticks. Added to a fraction of a pod, it makes whole pods of the same mean.
func dither(now time.Time) float64 {
	_, fraction := math.Modf(float64(now.Unix()%3600) * math.Phi)
	return fraction
}

// keepsLastPod has Knative's rules for the way to zero. A real last pod that nobody wants shows those that are left out.
func (s *shadow) keepsLastPod(now time.Time) bool {
	rev, spec := &s.actual.Revision, &s.owner.spec
	return rev.StaysUp || s.pods.Ready == 0 || now.Sub(s.wokeAt) < spec.StableWindow || spec.Reachable && now.Sub(s.wantedAt) < rev.Retention ||
		rev.Replicas > 0 && s.owner.report.Pods.Total == 0
}

// lacksPods reports whether pods that were wanted have crashed, or have found no room.
func (s *Scaler) lacksPods() bool {
	pods := &s.around.Revision.Pods
	return pods.Crashed+pods.Unplaced > 0 || s.allowance.Pods(s.claim) < s.claim.Total()
}
