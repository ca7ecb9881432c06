package scaling

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	knscaling "knative.dev/serving/pkg/autoscaler/scaling"

	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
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
	// tickPeriod is the MultiScaler's.
	tickPeriod = 2 * time.Second
)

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
				d.forgetIfDemoted(key)
				d.sweep(ctx, key)
			}
		}
	}
}

func (d *Deciders) sweep(ctx context.Context, key types.NamespacedName) {
	e, unlock := d.lock(key)
	defer unlock()
	switch now := time.Now(); {
	case e == nil:
	case e.parked != nil:
		resting := e.atRest()
		if resting {
			d.collector.pause(key) // A change of its Metric alone has resumed it.
		}
		// What auto remembers must go on ageing.
		if report := e.latest(); !resting || now.Sub(e.checkedAt) >= recheckPeriod || report.State.Learned != (auto.Summary{}) || windowIsNear(report, now) {
			e.checkedAt = now
			// Get decides, and wakes it if need be. The sweep must not wait for that.
			go func() { _, _ = d.Get(ctx, key.Namespace, key.Name) }()
		}
	case e.atRest():
		if decider, err := d.multi.Get(ctx, key.Namespace, key.Name); err == nil {
			e.parked, e.checkedAt = decider, now
			d.multi.Delete(ctx, key.Namespace, key.Name)
			d.collector.pause(key)
		}
	}
}

// wakeUnlessAtRest returns whether it woke the Revision.
func (d *Deciders) wakeUnlessAtRest(ctx context.Context, key types.NamespacedName) bool {
	e, unlock := d.lock(key)
	defer unlock()
	return e != nil && !e.atRest() && d.wake(ctx, e)
}

// wake gives a parked Revision its tickers back, and returns whether it was parked. It needs the entry's turnstile.
func (d *Deciders) wake(ctx context.Context, e *entry) bool {
	decider := e.parked
	if decider == nil {
		return false
	}
	e.parked = nil
	d.startTicker(ctx, decider)
	// The new ticker's first tick is a whole period away, where stock's next is half of one on average.
	time.AfterFunc(tickPeriod-time.Since(e.firstTicker)%tickPeriod, func() { d.resumeRhythm(context.WithoutCancel(ctx), e) })
	return true
}

// resumeRhythm ticks a Revision that has woken, and from then on when it would have ticked if it had never been parked.
func (d *Deciders) resumeRhythm(ctx context.Context, e *entry) {
	key := e.options.Key
	current, unlock := d.lock(key)
	decider, err := d.multi.Get(ctx, key.Namespace, key.Name)
	if current != e || err != nil {
		unlock()
		return
	}
	d.multi.Delete(ctx, key.Namespace, key.Name)
	d.startTicker(ctx, decider)
	unlock()
	d.decideSoon(ctx, e)
}

// startTicker needs the entry's turnstile, with which neither call can fail. Create resets the status, and Update restores it.
func (d *Deciders) startTicker(ctx context.Context, decider *knscaling.Decider) {
	_, _ = d.multi.Create(ctx, decider)
	_, _ = d.multi.Update(ctx, decider)
}

// windowIsNear reports whether scale-schedule may ask for pods before a later sweep could wake the Revision.
func windowIsNear(report *decide.Report, now time.Time) bool {
	begins := cmp.Or(report.IfActive, report).Outlook.Begins
	return !begins.IsZero() && begins.Sub(now) <= 2*sweepPeriod
}

// noteRest follows a decision. Only a tick counts towards rest, and anything may end it.
func (s *Scaler) noteRest(now time.Time, ticks int) {
	rev, report := &s.around.Revision, s.report
	hasNothing := rev.Replicas == 0 && rev.Pods.Ready == 0 && (report.Fibers == nil || report.Fibers.Homes == 0)
	wantsNothing := s.pods.demand == 0 && report.Pods.Total == 0 && s.claim.Total() == 0 && !s.steering
	expectsNothing := !report.State.Plan.Active() && rev.Settings.Inherit.WarmFor == 0 && s.around.Family.Wanted == 0 &&
		(!report.State.Roomless || !s.around.Family.Awaited) && !windowIsNear(report, now)
	if hasNothing && wantsNothing && expectsNothing && s.meter.Empty(now) && (s.shadow == nil || s.shadow.rests()) {
		if s.restingTicks = min(s.restingTicks+ticks, ticksToRest); s.restingTicks == ticksToRest {
			s.restIfStock()
		}
	} else {
		s.restingTicks = 0
	}
}
