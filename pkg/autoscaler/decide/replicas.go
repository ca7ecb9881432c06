package decide

import (
	"math"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/autoscaler/decide/buffer"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// replicas are a Revision's pods or its fibers. Both are sized by the same rules.
type replicas struct {
	areFibers bool
	// buffered means that scale-buffer and the floors that a user sets count these.
	buffered bool
	// auto means that their buffer is set to auto.
	auto bool

	metric string
	load   signals.Signal[signals.Averages]
	// target is the load that one replica should carry.
	target float64
	// capacity is the load that one can.
	capacity float64
	// stock is the KPA's answer.
	stock int32
	// panicLoad is what the KPA saw in its panic window.
	panicLoad float64

	asked, ready int32
	// most is max-scale or max-fibers.
	most   int32
	before *sizing
}

func (f *facts) pods() replicas {
	rev, buffered := &f.Revision, !HasFibers(f.Revision.Settings)
	return replicas{
		buffered: buffered, auto: buffered && f.learning.on(),
		metric: f.Spec.ScalingMetric, load: f.load(), target: f.Spec.TargetValue, capacity: f.Spec.TotalValue,
		stock: f.Stock.Pods, panicLoad: f.Stock.PanicLoad,
		asked: rev.Replicas, ready: rev.Pods.Ready, most: rev.bound(math.MaxInt32), before: &f.ofPods,
	}
}

// fibers returns false unless the Revision has a fiber template and its FiberPool can be read.
func (f *facts) fibers() (replicas, bool) {
	s, pool := f.Revision.Settings, f.Revision.Pool
	if !HasFibers(s) || pool == nil {
		return replicas{}, false
	}
	spec := FiberSpec(f.Spec, s.Fibers)
	concurrency, _ := f.Concurrency.Value()
	return replicas{
		areFibers: true, buffered: true, auto: f.learning.on(),
		metric: autoscaling.Concurrency, load: f.Concurrency, target: spec.TargetValue, capacity: spec.TotalValue,
		stock: f.Stock.Fibers, panicLoad: concurrency.Panic,
		asked: pool.Spec.Fibers, ready: pool.Status.ReadyFibers, most: s.Fibers.Max, before: &f.ofFibers,
	}, true
}

// servers returns the replicas that run the requests: the fibers, if there are any.
func (f *facts) servers() replicas {
	if fibers, ok := f.fibers(); ok {
		return fibers
	}
	return f.pods()
}

func (r replicas) name() string {
	if r.areFibers {
		return "fibers"
	}
	return "pods"
}

// own returns these replicas' part of a count that a user has set. On a fiber Revision that counts fibers, which need one gateway.
func (r replicas) own(count int32) int32 {
	if r.buffered {
		return count
	}
	return min(count, 1)
}

// countFor returns how many replicas a load needs, without a buffer.
func (r replicas) countFor(load inherit.Load) int32 {
	each := r.target
	if r.auto {
		// Auto's buffer takes the place of the utilisation's.
		each, load.Concurrency, load.RPS = r.capacity, load.InFlight, load.Arrivals
	}
	if r.areFibers {
		return max(round.Up(load.InFlight/each), min(round.Up(load.Pods), 1))
	}
	return load.PodsAt(r.metric, each)
}

// demand begins a Sum with what the load asks for: the KPA's answer, or auto's, which leaves out a backlog.
func (f *facts) demand(r *replicas) Sum {
	load, known := r.load.Value()
	sum := Sum{Metric: r.metric, Load: load.Stable, PanicLoad: load.Panic, Target: r.target, NoData: !known, Demand: r.stock}
	if r.auto && (r.areFibers || f.stage.in(working)) {
		sum.Demand, sum.DemandReason, sum.Target = f.autoDemand(r), "without any backlog", r.capacity
	}
	return sum
}

// totalFor returns the size for a floor alone, with its buffer and within the upper bound.
func (f *facts) totalFor(r *replicas, floor int32) int32 {
	return min(floor+f.spare(r, floor).Count, r.most)
}

// spare returns the buffer above so many replicas.
func (f *facts) spare(r *replicas, base int32) buffer.Spare {
	b := f.Revision.Settings.Buffer
	if !r.buffered || !f.expectsTraffic() || r.areFibers && f.Revision.Failed || !r.areFibers && f.cession.downTo > 0 {
		return buffer.Spare{}
	}
	spare := buffer.For(b, base)
	if r.auto && (base > 0 || !b.ReleaseWhenIdle || f.learning.need.Foreseen > 0) {
		wanted := f.autoSpare(r, base)
		spare = buffer.Bounded(b, wanted)
	}
	spare = buffer.Capped(b, f.withScheduled(spare, base))
	// With an initial-scale of 0, a Revision is Ready although none of its pods has ever been.
	if !r.areFibers && !f.history.podsWork && f.Spec.InitialScale == 0 && spare.Count > 0 {
		return buffer.Spare{Count: max(1-base, 0), Reason: "proving the first pod"}
	}
	return spare
}
