package simulator

import (
	"math"
	"time"
)

// silentUntil returns the second up to which nothing would change if no request came, or 0 if the present one matters.
func (r *replay) silentUntil(nextEvent float64) float64 {
	if nextEvent-r.now < time.Minute.Seconds() || r.running.Len() > 0 || r.waiting > 0 {
		return 0
	}
	until := math.Inf(1)
	for _, v := range r.revisions {
		until = min(until, v.restsUntil(nextEvent))
	}
	return until
}

func (v *revision) restsUntil(nextEvent float64) float64 {
	r := v.replay
	retention, _ := v.pa.ScaleToZeroPodRetention()
	settling := (v.spec.StableWindow + v.spec.ScaleDownDelay + retention + r.options.Startup + time.Minute).Seconds()
	if !v.initialized || r.now-max(r.busyAt, v.resizedAt) < settling {
		return 0
	}
	until := nextEvent
	if v.headroom != nil {
		report := v.headroom.Report()
		if report.State.Plan.Active() {
			return 0
		}
		if changes := report.Outlook.Changes; !changes.IsZero() {
			until = min(until, changes.Sub(epoch).Seconds())
		}
		if report.Learner != nil {
			until = min(until, r.now+report.Learner.Rests(r.clock()).Seconds())
		}
	}
	// The windows have to fill with zeros again.
	return until - v.spec.StableWindow.Seconds() - 2*tickSeconds
}
