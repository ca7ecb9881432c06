package scaler

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/pkg/policy/auto"
)

// A Revision at zero whose windows are empty is parked: it keeps its Scaler, and loses the two
// tickers and the windows that Knative runs for it. Ticks would change nothing until a stat
// comes or Knative reconciles it, and both wake it.

const (
	// sweepPeriod is how often Revisions are parked.
	sweepPeriod = 15 * time.Second
	// recheckPeriod bounds how long a parked one can miss a change that makes Knative reconcile nothing.
	recheckPeriod = 5 * time.Minute
	// ticksToRest ensures that the MultiScaler holds the answer of a tick at rest.
	ticksToRest = 2
	// bucketSlack allows for windows that count in whole seconds.
	bucketSlack = 2 * time.Second
)

// lasting is a Scaler that outlives the MultiScaler's runner, with its gauges.
type lasting struct{ *Scaler }

func (lasting) OnDelete() {}

// Parked reports whether a Revision is at zero with nothing running for it.
func (d *Deciders) Parked(key types.NamespacedName) bool {
	e, unlock := d.lock(key)
	defer unlock()
	return e != nil && e.parked != nil
}

func (d *Deciders) sweepUntil(ctx context.Context) {
	ticker := time.NewTicker(sweepPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			for _, key := range d.Keys() {
				d.sweep(ctx, key)
			}
		}
	}
}

func (d *Deciders) sweep(ctx context.Context, key types.NamespacedName) {
	e, unlock := d.lock(key)
	defer unlock()
	switch {
	case e == nil:
	case e.parked != nil:
		// What auto remembers must go on ageing.
		if now := time.Now(); now.Sub(e.checkedAt) >= recheckPeriod || e.Report().State.Learned != (auto.Summary{}) {
			e.checkedAt = now
			e.Refresh(now)
		}
		if e.atRest() {
			d.collector.pause(key) // A change of its Metric alone has resumed it.
		} else {
			d.wake(ctx, e)
		}
	case e.atRest():
		if decider, err := d.multi.Get(ctx, key.Namespace, key.Name); err == nil {
			e.parked, e.checkedAt = decider, time.Now()
			d.multi.Delete(ctx, key.Namespace, key.Name)
			d.collector.pause(key)
		}
	}
}

// wake gives a parked Revision its tickers back, and decides at once. It returns whether it was parked.
func (d *Deciders) wake(ctx context.Context, e *entry) bool {
	decider, key := e.parked, e.options.Key
	if decider == nil {
		return false
	}
	e.parked = nil
	d.collector.resume(key)
	before := decider.Status
	if result := e.Scale(e.options.Logger, time.Now()); result.ScaleValid {
		decider.Status.DesiredScale, decider.Status.ExcessBurstCapacity = result.DesiredPodCount, result.ExcessBurstCapacity
	}
	// Create resets the status, and Update restores it. Neither can fail: the Scaler exists, and its gate is held.
	_, _ = d.multi.Create(ctx, decider)
	_, _ = d.multi.Update(ctx, decider)
	if decider.Status != before {
		d.Inform(key)
	}
	return true
}

// atRest reports whether further ticks would change nothing.
func (s *Scaler) atRest() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.restingTicks >= ticksToRest
}

// noteRest follows a decision. Only a tick counts towards rest, and anything may end it.
func (s *Scaler) noteRest(now time.Time, ticks int) {
	empty := func(r reading) bool { return errors.Is(r.err, asmetrics.ErrNoData) || r == reading{} }
	rev, report := s.revision, s.Report()
	if rev.Replicas == 0 && rev.Pods.Ready == 0 && s.pods.demand == 0 && report.Pods.Total == 0 && !s.steering &&
		(report.Fibers == nil || report.Fibers.Homes == 0) && !s.move.plan.Active() && rev.Settings.Inherit.WarmFor == 0 &&
		empty(s.concurrency) && empty(s.rps) && now.Sub(s.heardAt) > s.spec.StableWindow+bucketSlack {
		s.restingTicks = min(s.restingTicks+ticks, ticksToRest)
	} else {
		s.restingTicks = 0
	}
}
