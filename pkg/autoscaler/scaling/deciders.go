package scaling

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/reconciler"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	knscaling "knative.dev/serving/pkg/autoscaler/scaling"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// Deciders is Knative's MultiScaler and collector, running a Scaler for each Revision
// that is not parked. No Revision's decision keeps another's waiting.
// It is told of this replica's buckets through its LeaderAware methods.
type Deciders struct {
	multi      *knscaling.MultiScaler
	collector  *collector
	options    func(*knscaling.Decider) (Options, error)
	leadership reconciler.LeaderAwareFuncs
	workers    workers

	mu      sync.RWMutex
	entries map[types.NamespacedName]*entry
}

// entry is one Revision.
type entry struct {
	*supervisor
	// urgent counts the stats that wait for a decision between ticks.
	urgent atomic.Int32
	// reconsidering means that a decision between ticks is about to begin.
	reconsidering atomic.Bool
	// turnstile keeps a stat or an update from slipping in while the Revision is being parked. It is not held during a decision.
	turnstile sync.Mutex
	// parked stands in for the MultiScaler's Decider while it has none.
	parked    *knscaling.Decider
	checkedAt time.Time
	// firstTicker is when its ticks first began.
	firstTicker time.Time
	// demoted means that it has outlived the loss of its bucket.
	demoted atomic.Bool
}

var (
	_ kparesources.Deciders  = (*Deciders)(nil)
	_ reconciler.LeaderAware = (*Deciders)(nil)
)

// NewDeciders returns Deciders that run until the context ends. For each new
// Revision, options supplies all of its Scaler's Options but Key, Spec and Metrics.
func NewDeciders(ctx context.Context, logger *zap.SugaredLogger, scrapers asmetrics.StatsScraperFactory, options func(*knscaling.Decider) (Options, error)) *Deciders {
	d := &Deciders{options: options, workers: workers{make(chan func()), ctx.Done()}, entries: map[types.NamespacedName]*entry{}}
	d.collector = newCollector(scrapers, logger, d.tap)
	d.multi = knscaling.NewMultiScaler(ctx.Done(), d.uniScaler, logger)
	go d.sweepUntil(ctx)
	context.AfterFunc(ctx, d.collector.close)
	return d
}

func keyOf(decider *knscaling.Decider) types.NamespacedName {
	return types.NamespacedName{Namespace: decider.Namespace, Name: decider.Name}
}

// uniScaler is the MultiScaler's factory. A Revision that wakes gets the Scaler that it had.
func (d *Deciders) uniScaler(decider *knscaling.Decider) (knscaling.UniScaler, error) {
	key := keyOf(decider)
	d.collector.resume(key)
	if e := d.entry(key); e != nil {
		return e.supervisor, nil
	}
	return nil, fmt.Errorf("%s was forgotten while its Scaler was being made", key)
}

// newEntry makes a Revision's Scaler, and its first decision.
func (d *Deciders) newEntry(decider *knscaling.Decider) error {
	o, err := d.options(decider)
	if err != nil {
		return err
	}
	key, onReport := keyOf(decider), o.OnReport
	o.Key, o.Spec, o.Metrics = key, decider.Spec, d.collector
	o.OnReport = func(previous, current *decide.Report) {
		if d.entry(key) == nil {
			return // No listener could find the Report.
		}
		// The MultiScaler only notices changes from one tick to the next, and only of the count.
		if previous.State.Plan.HoldsReadiness() != current.State.Plan.HoldsReadiness() || (previous.Stage == decide.Retrying) != (current.Stage == decide.Retrying) ||
			previous.Path != current.Path || previous.Release.Last != current.Release.Last ||
			!ptr.Equal(previous.Least, current.Least) || (previous.Steering || current.Steering) && previous.Pods.Total != current.Pods.Total {
			d.Inform(key)
		}
		if onReport != nil {
			onReport(previous, current)
		}
	}
	e := &entry{supervisor: newSupervisor(o, d.workers)}
	e.supervise(func(*Scaler) knscaling.ScaleResult { return knscaling.ScaleResult{} })
	d.mu.Lock()
	d.entries[key] = e
	d.mu.Unlock()
	o.OnReport(&decide.Report{}, e.latest())
	return nil
}

// Collector returns the collector for Knative's Metric reconciler.
func (d *Deciders) Collector() asmetrics.Collector { return d.collector }

// Watch implements the KPA reconciler's Deciders.
func (d *Deciders) Watch(f func(types.NamespacedName)) { d.multi.Watch(f) }

// Inform makes Knative reconcile a Revision.
func (d *Deciders) Inform(key types.NamespacedName) { d.multi.Inform(key) }

// Reconsider has a Revision decided on again soon, without a word to Knative.
func (d *Deciders) Reconsider(key types.NamespacedName) {
	if e := d.entry(key); e != nil && !e.reconsidering.Swap(true) {
		go func() {
			e.reconsidering.Store(false)
			_, _ = d.Get(context.Background(), key.Namespace, key.Name) // It fails only for one that has been deleted.
		}()
	}
}

// Create implements the KPA reconciler's Deciders.
func (d *Deciders) Create(ctx context.Context, decider *knscaling.Decider) (*knscaling.Decider, error) {
	// Not left to the MultiScaler's factory, which runs while every Revision is locked out.
	if d.entry(keyOf(decider)) == nil {
		if err := d.newEntry(decider); err != nil {
			return nil, err
		}
	}
	e, unlock := d.lock(keyOf(decider))
	if e != nil && e.firstTicker.IsZero() {
		e.firstTicker = time.Now()
	}
	_, err := d.multi.Create(ctx, decider)
	if unlock(); err != nil {
		return nil, err
	}
	return d.Get(ctx, decider.Namespace, decider.Name)
}

// Get implements the KPA reconciler's Deciders. It puts Headroom's answer in the Decider
// without waiting for a tick. After a restart that is vital: with no answer, Knative would
// cut a Revision that is still growing back to its min-scale.
func (d *Deciders) Get(ctx context.Context, namespace, name string) (*knscaling.Decider, error) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	var pods int32
	var steering bool
	if e := d.entry(key); e != nil {
		if pods, steering = e.refresh(time.Now()); d.wakeUnlessAtRest(ctx, key) {
			d.decideNow(ctx, e)
		}
	}
	e, unlock := d.lock(key)
	defer unlock()
	if e == nil {
		return d.multi.Get(ctx, namespace, name)
	}
	decider, err := e.parked.DeepCopy(), error(nil)
	if decider == nil {
		decider, err = d.multi.Get(ctx, namespace, name)
	}
	if err == nil && steering {
		decider.Status.DesiredScale = pods
	}
	return decider, err
}

// Update implements the KPA reconciler's Deciders. The reconciler hands back the
// status that it was given, which must not replace the MultiScaler's own.
func (d *Deciders) Update(ctx context.Context, decider *knscaling.Decider) (*knscaling.Decider, error) {
	e, unlock := d.lock(keyOf(decider))
	defer unlock()
	if e != nil && e.parked != nil {
		if e.parked.Spec == decider.Spec {
			e.parked.ObjectMeta = *decider.ObjectMeta.DeepCopy()
			return decider, nil
		}
		d.wake(ctx, e)
		defer d.decideSoon(ctx, e)
	}
	stored, err := d.multi.Get(ctx, decider.Namespace, decider.Name)
	if err != nil {
		return nil, err
	}
	stored.ObjectMeta, stored.Spec = decider.ObjectMeta, decider.Spec
	if _, err := d.multi.Update(ctx, stored); err != nil {
		return nil, err
	}
	return decider, nil
}

// Delete implements the KPA reconciler's Deciders.
func (d *Deciders) Delete(ctx context.Context, namespace, name string) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	e, unlock := d.lock(key)
	if e == nil {
		return
	}
	// Forgotten first: a Create that came after the MultiScaler's Delete would revive this Scaler.
	d.mu.Lock()
	delete(d.entries, key)
	d.mu.Unlock()
	d.multi.Delete(ctx, namespace, name)
	unlock()
	e.close() // It waits for a scrape of metrics, and that for the turnstile.
}

// Accept takes an activator's stat for a Revision that this replica owns. All Revisions' stats come through one loop, so it waits for no decision.
func (d *Deciders) Accept(ctx context.Context, message asmetrics.StatMessage) {
	key, stat, now := message.Key, message.Stat, time.Now()
	if plausible.Stat(stat) != nil {
		return // Not logged: anyone who reaches the port could fill the log.
	}
	e, unlock := d.lock(key)
	defer unlock()
	// A window that has been moved into the future takes no stat of the present.
	stat.Timestamp = plausible.Within(stat.Timestamp, now.Unix())
	var urgent bool
	if e != nil {
		stat, urgent = e.recordActivator(now, stat)
	}
	d.collector.Record(key, time.Unix(stat.Timestamp, 0), stat)
	if e != nil && (d.wake(ctx, e) || urgent) {
		d.decideSoon(ctx, e)
	}
}

// decideSoon takes the place of the MultiScaler's Poke, which waits for the Revision's tick with every Revision locked out.
func (d *Deciders) decideSoon(ctx context.Context, e *entry) {
	if e.urgent.Add(1) > 1 {
		return // The goroutine below is running, and will decide again.
	}
	go func() {
		for waiting := int32(1); waiting > 0; waiting = e.urgent.Add(-waiting) {
			d.decideNow(context.WithoutCancel(ctx), e)
		}
	}()
}

// decideNow is a tick out of turn.
func (d *Deciders) decideNow(ctx context.Context, e *entry) {
	key, result := e.options.Key, e.Scale(e.options.Logger, time.Now())
	current, unlock := d.lock(key)
	defer unlock()
	decider, err := d.multi.Get(ctx, key.Namespace, key.Name)
	status := knscaling.DeciderStatus{DesiredScale: result.DesiredPodCount, ExcessBurstCapacity: result.ExcessBurstCapacity}
	if current != e || err != nil || !result.ScaleValid || decider.Status == status {
		return
	}
	decider.Status = status
	_, _ = d.multi.Update(ctx, decider) // It cannot fail: the Decider exists, and its turnstile is locked.
	d.Inform(key)
}

// tap shows a scrape to the Revision's Scaler, and returns it for the collector.
func (d *Deciders) tap(key types.NamespacedName, stat asmetrics.Stat) asmetrics.Stat {
	if e := d.entry(key); e != nil {
		return e.recordScrape(time.Now(), stat)
	}
	return stat
}

func (d *Deciders) entry(key types.NamespacedName) *entry {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.entries[key]
}

// lock returns a Revision's entry with its turnstile locked, or nil.
func (d *Deciders) lock(key types.NamespacedName) (e *entry, unlock func()) {
	for e = d.entry(key); e != nil; e = d.entry(key) {
		if e.turnstile.Lock(); e == d.entry(key) {
			return e, e.turnstile.Unlock
		}
		e.turnstile.Unlock() // It was deleted meanwhile.
	}
	return nil, func() {}
}

// Keys lists the Revisions that have a Scaler.
func (d *Deciders) Keys() []types.NamespacedName {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.Collect(maps.Keys(d.entries))
}

// Report returns the latest decision for a Revision that this replica scales, or nil.
func (d *Deciders) Report(key types.NamespacedName) *decide.Report {
	if e := d.entry(key); e != nil && d.Owns(key) {
		return e.latest()
	}
	return nil
}

// Owns reports whether this replica leads the Revision's bucket.
func (d *Deciders) Owns(key types.NamespacedName) bool { return d.leadership.IsLeaderFor(key) }

// Promote implements reconciler.LeaderAware.
func (d *Deciders) Promote(bucket reconciler.Bucket, enqueue func(reconciler.Bucket, types.NamespacedName)) error {
	return d.leadership.Promote(bucket, enqueue)
}

// Demote forgets the bucket's Scalers: if it comes back, what the other replica stored is newer.
// One that runs as stock has stored nothing, and goes on as stock's would.
func (d *Deciders) Demote(bucket reconciler.Bucket) {
	d.leadership.Demote(bucket)
	for _, key := range d.Keys() {
		if e := d.entry(key); e != nil && bucket.Has(key) {
			e.demoted.Store(true)
			d.forgetIfDemoted(key)
		}
	}
}

// forgetIfDemoted is called again by each sweep, because only the leader hears of a deletion.
func (d *Deciders) forgetIfDemoted(key types.NamespacedName) {
	if e := d.entry(key); e != nil && e.demoted.Load() && !d.Owns(key) && !e.runsAsStock() {
		d.Delete(context.Background(), key.Namespace, key.Name)
		d.collector.pause(key)
	}
}
