package scaler

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/reconciler"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/autoscaler/scaling"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"
)

// Deciders is Knative's MultiScaler, running a Scaler for each Revision. It is
// told of this replica's buckets through its LeaderAware methods.
type Deciders struct {
	*scaling.MultiScaler
	leadership reconciler.LeaderAwareFuncs

	mu      sync.RWMutex
	scalers map[types.NamespacedName]*Scaler
}

var (
	_ kparesources.Deciders  = (*Deciders)(nil)
	_ reconciler.LeaderAware = (*Deciders)(nil)
)

// NewDeciders returns Deciders that run until the context ends. For each new
// Revision, options supplies all of its Scaler's Options but Key and Spec.
func NewDeciders(ctx context.Context, logger *zap.SugaredLogger, options func(*scaling.Decider) (Options, error)) *Deciders {
	d := &Deciders{scalers: map[types.NamespacedName]*Scaler{}}
	d.MultiScaler = scaling.NewMultiScaler(ctx.Done(), func(decider *scaling.Decider) (scaling.UniScaler, error) {
		o, err := options(decider)
		if err != nil {
			return nil, err
		}
		o.Key, o.Spec = types.NamespacedName{Namespace: decider.Namespace, Name: decider.Name}, decider.Spec
		onReport := o.OnReport
		o.OnReport = nil
		s := New(o, time.Now())
		s.options.OnReport = func(previous, current *Report) {
			// The MultiScaler only notices changes from one tick to the next, and only of the count.
			if previous.State.Plan.HoldsReadiness() != current.State.Plan.HoldsReadiness() ||
				(previous.Steering || current.Steering) && previous.Pods.Total != current.Pods.Total {
				d.Inform(o.Key)
			}
			if onReport != nil {
				onReport(previous, current)
			}
		}
		d.mu.Lock()
		d.scalers[o.Key] = s
		d.mu.Unlock()
		// Only now can a listener find the first Report.
		s.options.OnReport(&Report{}, s.Report())
		return s, nil
	}, logger)
	return d
}

// Get implements the KPA reconciler's Deciders.
func (d *Deciders) Get(ctx context.Context, namespace, name string) (*scaling.Decider, error) {
	return d.refreshed(d.MultiScaler.Get(ctx, namespace, name))
}

// Create implements the KPA reconciler's Deciders.
func (d *Deciders) Create(ctx context.Context, decider *scaling.Decider) (*scaling.Decider, error) {
	return d.refreshed(d.MultiScaler.Create(ctx, decider))
}

// Update implements the KPA reconciler's Deciders. The reconciler hands back the
// status that it was given, which must not replace the MultiScaler's own.
func (d *Deciders) Update(ctx context.Context, decider *scaling.Decider) (*scaling.Decider, error) {
	stored, err := d.MultiScaler.Get(ctx, decider.Namespace, decider.Name)
	if err != nil {
		return nil, err
	}
	stored.ObjectMeta, stored.Spec = decider.ObjectMeta, decider.Spec
	if _, err := d.MultiScaler.Update(ctx, stored); err != nil {
		return nil, err
	}
	return decider, nil
}

// Delete implements the KPA reconciler's Deciders.
func (d *Deciders) Delete(ctx context.Context, namespace, name string) {
	d.MultiScaler.Delete(ctx, namespace, name)
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.scalers, types.NamespacedName{Namespace: namespace, Name: name})
}

// refreshed puts Headroom's answer in the Decider without waiting for a tick.
// After a restart that is vital: with no answer, Knative would cut a Revision
// that is still growing back to its min-scale.
func (d *Deciders) refreshed(decider *scaling.Decider, err error) (*scaling.Decider, error) {
	if err != nil {
		return nil, err
	}
	if s := d.scaler(types.NamespacedName{Namespace: decider.Namespace, Name: decider.Name}); s != nil {
		if pods, steering := s.Refresh(time.Now()); steering {
			decider.Status.DesiredScale = pods
		}
	}
	return decider, nil
}

func (d *Deciders) scaler(key types.NamespacedName) *Scaler {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.scalers[key]
}

// Report returns the latest decision for a Revision that this replica scales, or nil.
func (d *Deciders) Report(key types.NamespacedName) *Report {
	if s := d.scaler(key); s != nil && d.Owns(key) {
		return s.Report()
	}
	return nil
}

// Record passes a stat on to the Revision's Scaler.
func (d *Deciders) Record(key types.NamespacedName, stat asmetrics.Stat) {
	if s := d.scaler(key); s != nil {
		s.Record(time.Now(), stat)
	}
}

// Owns reports whether this replica leads the Revision's bucket.
func (d *Deciders) Owns(key types.NamespacedName) bool { return d.leadership.IsLeaderFor(key) }

// Promote implements reconciler.LeaderAware.
func (d *Deciders) Promote(bucket reconciler.Bucket, enqueue func(reconciler.Bucket, types.NamespacedName)) error {
	return d.leadership.Promote(bucket, enqueue)
}

// Demote forgets the bucket's Scalers. If it comes back, what the other replica stored is newer.
func (d *Deciders) Demote(bucket reconciler.Bucket) {
	d.leadership.Demote(bucket)
	var lost []types.NamespacedName
	d.mu.RLock()
	for key := range d.scalers {
		if bucket.Has(key) {
			lost = append(lost, key)
		}
	}
	d.mu.RUnlock()
	for _, key := range lost {
		d.Delete(context.Background(), key.Namespace, key.Name)
	}
}
