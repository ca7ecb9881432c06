package decide

import (
	"cmp"
	"time"

	"knative.dev/serving/pkg/apis/autoscaling"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/autoscaler/scaling"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// Snapshot is all that a decision knows of the present. It is read once, before Decide runs.
type Snapshot struct {
	Surroundings
	signals.Signals
	// Spec holds Knative's targets and windows for the Revision.
	Spec  scaling.DeciderSpec
	Stock Stock
	// Allowance is the ledger's answer to the last Claim.
	Allowance ledger.Allowance
}

// Surroundings are what the API says.
type Surroundings struct {
	Revision Revision
	// Gone means that the Revision has been deleted, and nothing else is known.
	Gone bool
	// Traffic may be empty if the settings are Off.
	Traffic    inherit.Traffic
	Deployment Deployment
	Family     Family
	// Split is empty without a service-min-scale.
	Split Split
	// HomeYield is empty unless its spare homes give way on the nodes.
	HomeYield ledger.Yield
	// Gauges has one for each of scale-on's, or none.
	Gauges []Gauge
	// Timeout is how long a request may take, or 0 if that is not known.
	Timeout time.Duration
	// Metric describes its windows for the estimate of another mode. It may be nil.
	Metric *autoscalingv1alpha1.Metric
	// ClusterActivators is how many activators are ready, or 0 if that is not known.
	ClusterActivators int32
	// Remote means that another autoscaler replica has taken the Revision over.
	Remote bool
}

// Split is where the traffic of a Revision's Service is now.
type Split struct {
	Revision string
	Shares   inherit.Shares
}

// Gauge is a metric of a Revision's ready pods.
type Gauge struct {
	// Sum is over so many Pods as have answered lately.
	Sum  signals.Signal[float64]
	Pods int32
	// Failure says why another has not.
	Failure string
}

// Deployment is how a Revision's Deployment stands against its progress deadline.
type Deployment struct {
	Created time.Time
	// Retried is when its pods were last tried again, if they were.
	Retried time.Time
	// ProgressDeadline is 0 if it is not known.
	ProgressDeadline time.Duration
	// Progressing means that it has never had all its pods ready, so that the deadline still applies.
	Progressing bool
}

// tryBegan is the time from which the ProgressDeadline counts.
func (d *Deployment) tryBegan() time.Time { return cmp.Or(d.Retried, d.Created) }

func (d *Deployment) pastDeadline(now time.Time) bool {
	return d.ProgressDeadline > 0 && now.Sub(d.tryBegan()) > d.ProgressDeadline
}

// Stock holds the answers of Knative's KPAs. While a KPA has no metrics, its last one stands.
type Stock struct {
	Pods, Fibers int32
	// Homes is for the clone rate alone.
	Homes int32
	// PanicLoad is what the KPA for pods was shown by ForKPA.
	PanicLoad float64
	// Overruled means that Knative has been given another answer than the KPA's, and may still act on it.
	Overruled bool
	// Answered means that the KPA for pods has had metrics.
	Answered bool
}

// Revision is the state of the Revision that is being scaled.
type Revision struct {
	Settings settings.Settings
	// MinScale and MaxScale are Knative's bounds in force. A MaxScale of 0 is none.
	MinScale, MaxScale int32
	// Retention is how long Knative keeps its last pod once its stable window is empty.
	Retention time.Duration
	// StaysUp means that the cluster lets no Revision go to zero.
	StaysUp bool
	// Owner names the object that its user edits, if that is not its Service.
	Owner string
	// Concurrency is its containerConcurrency. 0 is no limit.
	Concurrency int32
	// Replicas is the Deployment's replica count.
	Replicas int32
	Pods     Pods
	// Initialized means that Knative has let the Revision turn Ready.
	Initialized bool
	// Failed means that Knative gave up waiting for that.
	Failed                  bool
	InitializedAt, FailedAt time.Time
	// Activating means that Knative waits for its pods, and meanwhile takes an answer of 0 for no change.
	Activating bool
	// ActiveSince is zero unless Knative calls it active.
	ActiveSince time.Time
	// Pool is the Revision's FiberPool. It is empty if there is none yet, and nil if that cannot be known.
	Pool *v1alpha1.FiberPool
	// Stored is what an earlier autoscaler left. It is read once.
	Stored State
}

// Pods sums up a Revision's pods.
type Pods struct {
	Ready int32
	// Starting pods are on their way to readiness.
	Starting int32
	// Crashed ones have failed at that.
	Crashed int32
	// Unplaced ones have no node.
	Unplaced    int32
	Terminating int32
	// Lapsed counts those of the unready pods that have been ready, and run on.
	Lapsed int32
	// Stuck counts those instead that have been so for as long as a request may take.
	Stuck int32
	// Startup is how long its pods took from getting a node to their first readiness, or 0 if that is known of no ready one.
	Startup time.Duration
	// LastReady is when the latest pod got ready.
	LastReady time.Time
	// Unschedulable is the scheduler's message about a pod that it cannot place.
	Unschedulable string
	// Lacks names the resources that are short by that message.
	Lacks string
	// OverQuota means that a quota refuses the rest of its first pods.
	OverQuota bool
}

// stranded reports whether it has pods, and no node has taken any.
func (p Pods) stranded() bool { return p.Unplaced > 0 && p.Ready+p.Starting+p.Crashed == 0 }

func (p Pods) lackRoom() bool { return p.Lacks != "" || p.OverQuota }

// Broken reports whether all the pods that have had their chance have crashed.
func (p Pods) Broken() bool { return p.Crashed > 0 && p.Ready+p.Starting == 0 }

// bound applies max-scale.
func (r Revision) bound(pods int32) int32 {
	if r.MaxScale > 0 {
		return min(pods, r.MaxScale)
	}
	return pods
}

// load returns the metric that the pods scale on.
func (s *Snapshot) load() signals.Signal[signals.Averages] {
	if s.Spec.ScalingMetric == autoscaling.RPS {
		return s.RPS
	}
	return s.Concurrency
}

// busy returns how many requests run or wait now, erring towards more.
func (s *Snapshot) busy() float64 {
	concurrency, _ := s.Concurrency.Value()
	return max(concurrency.Panic, s.InFlight)
}

// occupiedPods is the fewest pods that could hold those requests.
func (s *Snapshot) occupiedPods() int32 {
	if limit := s.Revision.Concurrency; limit > 0 {
		return round.Up(s.busy() / float64(limit))
	}
	return min(round.Up(s.busy()), 1)
}

// idle means that no request has come in a whole stable window.
func (f *facts) idle() bool {
	concurrency, _ := f.Concurrency.Value()
	rps, _ := f.RPS.Value()
	return concurrency.Stable <= 0 && rps.Stable <= 0 && (f.Concurrency.Fresh(f.now) || f.Revision.Pods.Ready == 0 && !f.Deaf)
}

// ForMeter returns what the Meter must know of the Revision.
func (s *Surroundings) ForMeter(spec *scaling.DeciderSpec) signals.Revision {
	rev := &s.Revision
	m := signals.Revision{
		Replicas: rev.Replicas, ReadyPods: rev.Pods.Ready, Concurrency: rev.Concurrency,
		Capacity: float64(rev.Pods.Ready) * spec.TotalValue, Startup: rev.Pods.Startup, Timeout: s.Timeout, StableWindow: spec.StableWindow,
		Initialized: rev.Initialized, Reachable: spec.Reachable, Scraped: spec.TargetBurstCapacity != -1, WantsSeconds: rev.Settings.Buffer.Auto,
		WaitTime: rev.Settings.Buffer.WaitTime,
	}
	switch {
	case rev.Pool != nil:
		m.HasFibers, m.Capacity = true, float64(rev.Pool.Status.ReadyFibers)*float64(rev.Settings.Fibers.RequestsPerFiber)
		// It serves once both its gateway and a home are ready.
		if m.Startup = time.Duration(rev.Pool.Status.HomeStartupSeconds) * time.Second; m.Startup > 0 {
			m.Startup = max(m.Startup, rev.Pods.Startup)
		}
	case spec.ScalingMetric == autoscaling.RPS:
		m.Capacity = float64(rev.Pods.Ready) * cmp.Or(float64(rev.Concurrency), plausible.LargestLoad)
	}
	return m
}
