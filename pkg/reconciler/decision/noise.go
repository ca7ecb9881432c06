package decision

import (
	"math"
	"slices"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/internal/knative/state"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// sameState ignores the noise of a measurement, which would cost a write on every tick.
func sameState(a, b decide.State) bool {
	return samePlan(a.Plan, b.Plan) && sameLearning(a.Learned, b.Learned) && a.Needed == b.Needed && sameFacts(a, b)
}

// sameFacts compares the parts of a State that have no noise.
func sameFacts(a, b decide.State) bool {
	return a.Profile == b.Profile && a.Untried == b.Untried && a.UnusedSince == b.UnusedSince && a.Roomless == b.Roomless
}

func samePlan(a, b inherit.Plan) bool {
	return a.Phase == b.Phase && a.Since.Equal(b.Since) && a.ArrivedAt.Equal(b.ArrivedAt) && a.Guessed == b.Guessed && a.StoodBy == b.StoodBy && a.WentBack == b.WentBack &&
		a.Shortfall == b.Shortfall && len(a.RouteLoads) == len(b.RouteLoads) && sameLoad(a.Expected(), b.Expected())
}

func samePublishedLoad(a, b state.PublishedLoad) bool {
	return a.Hanging == b.Hanging && sameLoad(a.Load, b.Load)
}

func sameLoad(a, b inherit.Load) bool {
	return round.Up(a.Pods) == round.Up(b.Pods) && near(a.InFlight, b.InFlight) && near(a.Arrivals, b.Arrivals)
}

func near(a, b float64) bool { return math.Abs(a-b) <= max(0.1*max(a, b), 0.5) }

func sameLearning(a, b auto.Summary) bool {
	// A margin that drifts is always near its last value, so compare fixed steps, which it crosses sooner or later.
	step := func(margin float64) float64 { return math.Round(5 * math.Log(max(margin, auto.LeastMargin/2))) }
	sameSpreads := slices.EqualFunc(a.Spreads[:], b.Spreads[:], func(x, y float32) bool { return step(float64(x)) == step(float64(y)) })
	return sameBursts(a, b) && a.Seasons == b.Seasons && step(a.Margin) == step(b.Margin) && sameSpreads
}

func sameBursts(a, b auto.Summary) bool {
	// The level moves all the time, and a restart finds it again within seconds.
	similar := func(x, y float64) bool { return math.Abs(x-y) <= 0.2*max(a.Peak, b.Peak)+1 }
	return (a == auto.Summary{}) == (b == auto.Summary{}) && similar(a.Level/2, b.Level/2) && similar(a.Rise, b.Rise) && similar(a.Peak, b.Peak) &&
		a.Queues == b.Queues && math.Abs(a.ServiceSeconds-b.ServiceSeconds) <= max(a.ServiceSeconds, b.ServiceSeconds)/3 &&
		math.Abs(a.StartupSeconds-b.StartupSeconds) <= max(a.StartupSeconds, b.StartupSeconds)/3+1
}

func sameCounts(a, b decide.Sum) bool {
	a.Load, a.PanicLoad, b.Load, b.PanicLoad = 0, 0, 0, 0
	return a == b
}

func sameFibers(a, b *decide.Fibers) bool {
	if a == nil || b == nil {
		return a == b
	}
	return sameCounts(a.Sum, b.Sum) && a.Homes == b.Homes && a.HomeSize == b.HomeSize
}
