package decide

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/serving/pkg/apis/autoscaling"
	"knative.dev/serving/pkg/autoscaler/scaling"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide/fibers"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// FiberSpec returns the spec of a KPA that counts fibers by concurrency, with the windows and utilisation of the pods'.
func FiberSpec(pods scaling.DeciderSpec, s settings.Fibers) scaling.DeciderSpec {
	return withTarget(pods, autoscaling.Concurrency, float64(s.RequestsPerFiber))
}

// HomeSpec returns the spec of a KPA that counts homes by the requests that their clone rate allows.
func HomeSpec(pods scaling.DeciderSpec, rev *Revision) scaling.DeciderSpec {
	return withTarget(pods, autoscaling.RPS, homeRate(rev))
}

// homeRate assumes, until it has been measured, that fibers dirty all that they may, and that reused ones keep their connections.
func homeRate(rev *Revision) float64 {
	switch s := rev.Settings.Fibers; {
	case rev.Pool != nil && rev.Pool.Status.HomeRequestsPerSecond > 0:
		return min(float64(rev.Pool.Status.HomeRequestsPerSecond), v1alpha1.AnyRate)
	case s.Mode == v1alpha1.FiberModeReuse:
		return v1alpha1.AnyRate
	default:
		return CloneRate(s)
	}
}

// CloneRate is a home's, if fibers dirty all that they may.
func CloneRate(s settings.Fibers) float64 {
	if s.Memory != nil {
		return fibers.CloneRate(s.Memory.Value())
	}
	return fibers.ClonesPerSecond
}

func withTarget(spec scaling.DeciderSpec, metric string, total float64) scaling.DeciderSpec {
	spec.ScalingMetric, spec.TotalValue, spec.TargetValue = metric, total, total*(spec.TargetValue/spec.TotalValue)
	spec.ActivationScale, spec.TargetBurstCapacity = 0, 0
	return spec
}

// firstHome asks for one home, which proves the template as one pod proves an image.
func firstHome(f *facts, _ size) []Limit {
	s := f.Revision.Settings.Fibers
	most := s.HomeSize()
	if f.staysInService() {
		most = max(most, s.Min)
	}
	return []Limit{{Effect: Caps, Count: most, Kind: boundStarting, Reason: "proving the first home"}}
}

// homeDemandNow is the homes that the load's clone rate asks for.
func (f *facts) homeDemandNow(fibers *replicas) int32 {
	if f.lacksData(fibers) {
		return max(f.Stock.Homes, f.homeDemand)
	}
	return f.Stock.Homes
}

// homesOf lays out a size of fibers, on at least so many homes for their clone rate.
func (f *facts) homesOf(s size, forRate int32) *Fibers {
	for _, l := range s.limits {
		forRate = max(forRate, f.homesForRate(l.Arrivals))
	}
	if !f.stage.in(working) {
		forRate = min(forRate, 1)
	}
	layout := f.layout(s.Total, forRate)
	return &Fibers{Sum: s.Sum, Homes: layout.Homes, HomeSize: layout.Size, HomesReason: layout.Reason}
}

// homeClaim ranks as spare the homes that only the buffer asks for.
func (f *facts) homeClaim(s size, forRate int32) ledger.Claim {
	all := f.homesOf(s, forRate).Homes
	s.Total = min(firmFibers(s), s.Total)
	needed := f.homesOf(s, forRate).Homes
	return ledger.Claim{Needed: needed, Spare: all - needed, KeepsRoom: f.Revision.Settings.Buffer.KeepsRoom}
}

func firmFibers(s size) int32 { return max(s.base(), s.ranked[Promised], s.ranked[Needed]) }

// onNodes cuts the spare fibers whose homes give way.
func (f *facts) onNodes(s size) size {
	yield := f.HomeYield
	if yield.Resource == "" {
		return s
	}
	most := max(yield.Ceiling*f.Revision.Settings.Fibers.HomeSize(), firmFibers(s))
	return f.fold(s.replicas, append(slices.Clone(s.limits), Limit{Effect: Caps, Count: most, Kind: boundRoom, Reason: yield.Cause()}))
}

func (f *facts) homesForRate(arrivals float64) int32 {
	return round.Up(arrivals / HomeSpec(f.Spec, &f.Revision).TargetValue)
}

func (f *facts) layout(count, forRate int32) fibers.Layout {
	if homeRate(&f.Revision) == v1alpha1.AnyRate {
		forRate = 0
	}
	return fibers.Homes(f.Revision.Settings.Fibers, count, forRate)
}

func (f *facts) homesFor(r *replicas, load inherit.Load) int32 {
	count := max(f.totalFor(r, max(r.countFor(load), f.scheduled(r))), f.Revision.Settings.Fibers.Min)
	return f.layout(count, f.homesForRate(load.Arrivals)).Homes
}

func (f *facts) homesReadyFor(load inherit.Load) bool {
	if r, ok := f.fibers(); ok {
		return f.Revision.Pool.Status.ReadyHomes >= f.homesFor(&r, load)
	}
	return !HasFibers(f.Revision.Settings)
}

// NoSidecar is what a FiberPool without a status waits for.
const NoSidecar = "no grant sidecar has answered"

// lacksSidecar reports whether a fiber Revision's pool has no status yet. Only time tells a missing sidecar from a late one.
func (f *facts) lacksSidecar() bool {
	_, hasFibers := f.fibers()
	return hasFibers && meta.FindStatusCondition(f.Revision.Pool.Status.Conditions, v1alpha1.ConditionReady) == nil
}

// withHomes makes a fiber Revision wait for its homes as well as its pods.
func (f *facts) withHomes(p inherit.Progress) inherit.Progress {
	r, ok := f.fibers()
	if !ok {
		return p
	}
	plan, status := &f.move.plan, &f.Revision.Pool.Status
	p.Goal.Homes, p.Ready.Homes = f.homesFor(&r, plan.Expected()), status.ReadyHomes
	p.Possible.Homes = p.Goal.Homes
	p.Proven = p.Proven && status.ReadyHomes > 0
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	if ready == nil {
		p.Obstacle = NoSidecar
		return p
	}
	if status.ReadyHomes == 0 && plan.Phase != inherit.Growing {
		// Knative would route it for its ready gateway. Held, it fails at its progress deadline, as a broken image does.
		p.ProveBy = time.Time{}
	}
	if ready.Status == metav1.ConditionFalse {
		p.Possible.Homes, p.Obstacle = min(p.Goal.Homes, status.ReadyHomes), ready.Message
	}
	return p
}
