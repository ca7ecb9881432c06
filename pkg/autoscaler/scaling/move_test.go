package scaling

import (
	"slices"
	"testing"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

func TestInheritance(t *testing.T) {
	r := newRig(t, set{"scale-buffer": "2"}, succeeding(15), (*rig).noData)
	r.fits = 0
	r.pods(1, 1, 1)
	r.fits = 1
	r.pods(17, 17)
	r.fits = 16
	r.pods(17)
	r.wantReady(false)
	r.fits = 100
	r.load(0)
	r.pods(17)
	r.wantReady(true)

	// However late the traffic comes, the window starts then. In it the Revision may only grow.
	r.pods(17, 17, 17, 17, 17, 17, 17, 17)
	r.arrive()
	r.concurrency = reading(3, 16)
	r.pods(18)
	r.load(5)
	r.pods(18, 18, 18, 18, 7, 7)
}

func TestInheritedSizeFollowsTheTarget(t *testing.T) {
	for target, want := range map[float64]int32{10: 6, 20: 3, 5: 11} {
		newRig(t, nil, succeeding(0), func(r *rig) {
			r.spec.TargetValue, r.spec.TotalValue = target, target
			r.traffic.Sources["old"] = inherit.Source{Load: inherit.Measure("concurrency", 10, 55, 0, 20)}
		}).pods(want, want)
	}
}

func TestIdlePredecessorHoldsNothing(t *testing.T) {
	r := newRig(t, nil, succeeding(0), (*rig).noData)
	r.pods(1)
	r.wantReady(true)
}

func TestSmallerStarts(t *testing.T) {
	t.Run("max-scale", func(t *testing.T) {
		r := newRig(t, nil, succeeding(15), func(r *rig) { r.rev.MaxScale = 4 })
		r.pods(4, 4)
		r.wantReady(true)
		r.wantWarning("InheritanceLimited", "needs 15 pods, but max-scale is 4")
	})
	t.Run("quota", func(t *testing.T) {
		r := newRig(t, nil, succeeding(15), func(r *rig) { r.quota = 5 })
		r.pods(5, 5, 5, 5)
		r.wantReady(false)
		r.pods(5)
		r.wantReady(true)
		r.wantWarning("InheritanceLimited", "5 pods in place of 15 pods: there is no room for more: ResourceQuota pods")
		r.arrive()
		r.load(15)
		r.pods(5)
		r.quota = 20
		r.pods(15)
		r.wantRefusals(0)
	})
	t.Run("full node, twice the first pod's start", func(t *testing.T) {
		r := newRig(t, set{"inherit-scale-timeout": "2s"}, succeeding(15))
		r.fits, r.rev.Pods.Startup, r.rev.Pods.Unschedulable = 3, 4*time.Second, "Insufficient gpu"
		r.pods(15, 15, 15, 15, 15, 15)
		r.wantReady(false)
		r.pods(15)
		r.wantReady(true)
		r.wantWarning("InheritanceLimited", "no more got ready in 10s (two start-ups and inherit-scale-timeout): Insufficient gpu")
	})
}

func TestRestartChangesNothing(t *testing.T) {
	r := newRig(t, set{"scale-buffer": "1"}, succeeding(8))
	r.pods(9)
	r.fits = 3
	r.traffic.Sources["old"] = inherit.Source{Load: inherit.Load{Pods: 30}, Quality: inherit.Guessed}
	r.restart()
	if pods, steering := r.Refresh(r.now); pods != 9 || !steering {
		t.Fatalf("before its first tick the answer is %d, %v", pods, steering)
	}
	r.pods(9, 9)
	r.wantReady(false)
	r.fits = 100
	r.pods(9)
	r.restart()
	r.arrive()
	r.pods(9, 9, 9, 9, 9)
}

func TestSupersededWhileHeld(t *testing.T) {
	start := func() *rig {
		r := newRig(t, nil, succeeding(8))
		r.pods(8)
		r.fits, r.traffic.Superseded, r.spec.Reachable = 4, true, false
		r.pods(1, 1, 1)
		r.wantReady(false)
		return r
	}
	overtaken := start()
	overtaken.traffic.Routes[0].Spec = inherit.Shares{"newer": 1}
	overtaken.pods(1, 0)
	overtaken.wantReady(true)

	newerFailed := start()
	newerFailed.fits, newerFailed.traffic.Superseded = 100, false
	newerFailed.spec.InitialScale = 9
	newerFailed.pods(9, 9)
	newerFailed.wantReady(true)
}

func TestAHoldOwesOnlyTheReadinessThatItKeptBack(t *testing.T) {
	for first, owed := range map[int32]bool{2: true, 1: false} {
		r := newRig(t, set{"inherit-scale-timeout": "10s"}, succeeding(8), func(r *rig) { r.rev.MinScale, r.rev.Replicas, r.fits = 2, 2, first })
		r.step()
		r.fits = 1
		if r.step(); r.Report().OwedReadiness {
			t.Errorf("with %d pods at first, it is to turn Ready during its hold", first)
		}
		r.traffic.Sources["old"] = inherit.Source{Load: r.traffic.Sources["old"].Load, Trouble: inherit.WithoutPods}
		if r.step(); r.Report().OwedReadiness != owed {
			t.Errorf("with %d pods at first, readiness is owed: %v", first, !owed)
		}
	}
}

func TestPodsThatStopWorkingGoBackToOne(t *testing.T) {
	r := newRig(t, set{"inherit-scale-timeout": "10s"}, succeeding(8))
	r.pods(8)
	r.fits, r.spec.Reachable = 0, false
	// The hold ends after the timeout, and the wait for traffic a minute later.
	r.pods(slices.Repeat([]int32{8}, 34)...)
	r.pods(1, 1)
	r.wantWarning("InheritanceLimited", "The traffic has not come")
	if r.result.DesiredPodCount != 0 {
		t.Errorf("only an answer of 0 lets Knative end a failed Revision: %+v", r.result)
	}
}

func TestPassesOnDemandOnly(t *testing.T) {
	r := newRig(t, set{"scale-buffer": "10"}, running(0))
	r.concurrency = reading(5.5, 40)
	r.pods(50, 50)
	if got := r.Report().Source.Load.Pods; got != 6 {
		t.Errorf("it passes on %v pods, want neither panic nor buffer", got)
	}
}

// rollback makes the rig a Revision at zero to which all traffic has just returned.
func rollback(r *rig) {
	succeeding(8)(r)
	r.rev.Initialized, r.rev.Replicas = true, 0
	r.traffic.Routes[0].Before = r.traffic.Routes[0].Status
	r.arrive()
}

func TestRollbackStartsWhole(t *testing.T) {
	r := newRig(t, nil, rollback)
	if pods, _ := r.Refresh(r.now); pods != 8 {
		t.Fatalf("it asks for %d pods at once", pods)
	}
}

func TestWarming(t *testing.T) {
	r := newRig(t, set{"warm-for-percentage": "50"}, succeeding(8), (*rig).noData, func(r *rig) {
		r.rev.Initialized, r.rev.Replicas, r.spec.Reachable = true, 0, false
		r.traffic.Routes[0].Spec = r.traffic.Routes[0].Status
	})
	r.timeline(func() int32 { return int32(r.Report().WarmFor) }, []int32{0, 50})
	r.pods(4)
	r.load(0)
	r.set(nil)
	r.pods(1, 0)
}

func TestThePredecessorKeepsItsPodsUnlessTheyAreAwaited(t *testing.T) {
	for inherits, want := range map[string]int32{"true": 0, "false": 30} {
		r := newRig(t, set{"inherit-scale": inherits}, running(0))
		r.load(30)
		r.pods(30)
		r.spec.Reachable, r.concurrency.Panic = false, 0
		r.pods(30, 30, 30)
		r.awaited = true
		r.pods(30, want)
		r.awaited = false
		r.pods(want, want)
	}
}

func gradual(duration time.Duration) func(*rig) {
	return func(r *rig) {
		r.rev.Pods.Startup = 6 * time.Second
		r.traffic.Routes[0].Gradual = &inherit.Gradual{Duration: duration, Target: 1}
	}
}

func (r *rig) stepTo(share float64) {
	route := &r.traffic.Routes[0]
	route.Status = inherit.Shares{"new": share, "old": 1 - share}
	route.Gradual.Moved = share
	route.Gradual.NextStep, route.Gradual.StepEvery, route.Gradual.StepShare = r.now.Add(tick+time.Second), time.Second, 0.01
}

func TestGradualRolloutStaysOneStartupAhead(t *testing.T) {
	// A start-up and two ticks are 10 s, or 10% of the traffic.
	r := newRig(t, set{"inherit-scale-pace": "false"}, succeeding(100), gradual(100*time.Second))
	r.pods(11, 11)
	r.wantReady(true)
	r.stepTo(0.4)
	r.pods(50)
	r.set(set{"inherit-scale-pace": "false", "inherit-scale-surge": "3%"})
	r.pods(43)
	r.set(nil)
	r.pods(51) // A paced rollout's next step is always due.
	r.stepTo(0.95)
	r.pods(100)
}

func TestAPacedRolloutWithoutSurgeGetsThePodsForItsNextStep(t *testing.T) {
	r := newRig(t, set{"inherit-scale-surge": "0"}, succeeding(100), gradual(100*time.Second))
	r.fits = 3
	r.pods(1, 2)
	r.stepTo(0.01)
	for range 5 {
		r.step()
	}
	if pace, pods := r.Report().Pace["app"], r.rev.Replicas; pace != 0.03 || pods != 4 {
		t.Errorf("With three pods of 100 it gets %v of the traffic, and asks for %d", pace, pods)
	}
}

func TestATroubledPredecessorEndsThePacing(t *testing.T) {
	r := newRig(t, nil, succeeding(100), gradual(100*time.Second))
	r.pods(11, 11)
	r.stepTo(0.05)
	if r.step(); len(r.Report().Pace) == 0 {
		t.Fatal("It is not paced")
	}
	old := r.traffic.Sources["old"]
	old.Trouble = inherit.Hanging
	r.traffic.Sources["old"] = old
	if r.step(); len(r.Report().Pace) > 0 {
		t.Errorf("Traffic is kept on a Revision that hangs: %v", r.Report().Pace)
	}
}

func TestPredecessorGivesUpPodsStepByStep(t *testing.T) {
	r := newRig(t, nil, succeeding(0), func(r *rig) { r.rev.Initialized, r.traffic.Revision = true, "old" })
	r.load(10)
	r.pods(10, 10)
	r.traffic.Routes[0].Status = inherit.Shares{"new": 0.6, "old": 0.4}
	r.traffic.Sources["new"] = inherit.Source{RouteLoads: map[string]inherit.RouteLoad{"app": {Load: inherit.Load{Pods: 10, Concurrency: 10}}}}
	r.concurrency.Panic = 3
	r.pods(10, 10)
	r.awaited = true
	r.pods(10, 4)
	r.concurrency.Panic = 6
	r.pods(6)
}

func TestARolloutThatIsTooFastForItsRoom(t *testing.T) {
	tight := func(r *rig) { r.quota = 2 }
	r := newRig(t, set{"inherit-scale-pace": "false"}, succeeding(6), gradual(time.Minute), tight)
	r.pods(2, 2)
	r.wantWarning("RolloutTooFast", "6 pods 2 at a time (ResourceQuota pods) needs a rollout-duration of at least 1m48s on the Service, not 1m0s")

}

// While the predecessor's load is only a guess, the plan is measured anew for each decision, with the Revision's own load in it.
func TestWhatAutoInheritsIsNotItsOwnLoad(t *testing.T) {
	r := newRig(t, set{"scale-buffer": "auto"}, succeeding(4), func(r *rig) {
		old := r.traffic.Sources["old"]
		old.Quality, old.Learned = inherit.Guessed, auto.Summary{Level: 4, Peak: 6, ServiceSeconds: 1}
		r.traffic.Sources["old"] = old
	})
	r.step()
	for range 100 {
		r.traffic.Sources["new"] = r.Report().Source
		r.Refresh(r.now)
	}
	if expected := r.Report().State.Plan.Expected(); expected.InFlight != 4 {
		t.Errorf("it expects %+v", expected)
	}
}
