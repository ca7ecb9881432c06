package promise

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
	"github.com/headroom/headroom/test/internal/virtual"
)

func init() {
	maps.Copy(named, oneQueue)
	maps.Copy(named, backlogs)
	maps.Copy(named, slowRollouts)
	maps.Copy(named, crampedRollouts)
	maps.Copy(named, brokenReleases)
}

func expecting(s Scenario, expectations ...Expectation) Scenario {
	s.Expect = all(expectations...)
	return s
}

var twoActivators = Cluster{Activators: 2}

func longJobs(activators int, settings Settings) Scenario {
	maps.Copy(settings, Settings{"scale-buffer": "5", "target-utilization-percentage": "90"})
	return in(Cluster{Activators: activators}, alone(Template{Startup: minute, Timeout: 10 * minute, Settings: settings}, random(1.0/40, 6*minute), 3*time.Hour))
}

var oneQueue = map[string]Scenario{
	"long jobs behind two activators":  expecting(longJobs(2, Settings{"target-burst-capacity": "-1"}), noneFails, waitAtMost(1)),
	"long jobs behind four activators": expecting(longJobs(4, Settings{}), noneFails, waitAtMost(1)),
	"spare pods would take the activator out of the path": expecting(in(twoActivators,
		alone(Template{Startup: 5 * second, Settings: Settings{"scale-buffer": "12", "target-burst-capacity": "5"}}, random(0.5, 10*second), 10*minute)), noneWaits),
	"a buffer behind three activators": expecting(in(Cluster{Activators: 3},
		alone(Template{Startup: 5 * second, Settings: Settings{"scale-buffer": "10", "max-scale": "14"}}, random(0.7, 10*second), 6*minute)), waitAtMost(1)),
}

var quick = Load{PerSecond: 5, Work: second / 10}

var backlogs = map[string]Scenario{
	// knative/serving#13284
	"a Service that has run before wakes to a queue": expecting(
		alone(Template{Startup: 25 * second}, quick, 9*minute, at(minute, SetLoad{On: app}), at(6*minute, SetLoad{On: app, Load: quick})),
		wasAtZero(1, 6*minute-second), asksAtMost(1, 12), waitsUnder(1.15)),
	"a model that starts in minutes wakes to a queue": expecting(
		alone(Template{Startup: 3 * minute, Settings: Settings{"max-scale": "200"}}, steady(1), 15*minute, at(minute, SetLoad{On: app}), at(6*minute, SetLoad{On: app, Load: steady(1)})),
		wasAtZero(1, 6*minute-second), asksAtMost(1, 20), waitsUnder(1.15)),
	"auto takes a first, small load for no burst": alone(Template{Startup: 2 * second, Settings: Settings{"scale-buffer": "auto"}}, Load{PerSecond: 1, Work: 10 * time.Millisecond}, minute),
	"auto learns nothing from the queue of a Service's first requests": expecting(
		alone(Template{Startup: 25 * second, Settings: Settings{"scale-buffer": "auto", "scale-buffer-idle": "release"}}, Load{}, 40*minute, at(0, SetLoad{On: app, Load: quick})),
		func(t Trial) error {
			ours, stock := t.Headroom.Services[app].PodSeconds(t.Length)/60, t.Stock.Services[app].PodSeconds(t.Length)/60
			return faultIf(ours > 1.2*stock, "it has %.0f pod-minutes, and stock %.0f", ours, stock)
		}),
	"requests become thirty times as slow": alone(Template{Startup: 25 * second, Settings: Settings{"max-scale": "40"}}, quick, 4*minute,
		at(minute, SetLoad{On: app, Load: Load{PerSecond: 5, Work: 3 * second}})),
}

func slowRollout(t Template, load Load, length time.Duration) Scenario {
	t.Timeout = max(t.Timeout, 10*minute)
	return in(twoActivators, alone(t, load, length, at(0, Deploy{On: app})))
}

var slowRollouts = map[string]Scenario{
	"a hold outlasts the progress deadline": expecting(
		slowRollout(Template{Startup: 8 * minute, Concurrency: 8, Settings: Settings{"max-scale": "40"}}, Load{PerSecond: 1 / 0.75, Work: 30 * second}, 30*minute),
		waitsUnder(0.1), gets(2, 100)),
	"a hold outlasts a short progress deadline": alone(Template{Startup: 45 * second, ProgressDeadline: 96 * second, Settings: Settings{"max-scale": "12"}},
		steady(5), 3*minute, at(0, Deploy{On: app})),
	"a rollout of jobs of five minutes": expecting(
		slowRollout(Template{Startup: 3 * minute}, Load{PerSecond: 1.0 / 40, Work: 5 * minute}, 20*minute), waitsUnder(0.25), gets(2, 100)),
	"a rollout of jobs of half an hour": expecting(
		slowRollout(Template{Startup: 3 * minute, Timeout: time.Hour}, Load{PerSecond: 1.0 / 150, Work: 30 * minute}, 50*minute),
		noneWaits, gets(2, 100), warns(2, "InheritanceLimited", false), hadReady(2, 17, 30*minute)),
	// kserve/kserve#3795
	"the new model loads for longer than its deadline": expecting(in(gpus(4),
		alone(Template{Startup: 5 * second, GPUs: 1, Concurrency: 4, Settings: Settings{"min-scale": "1"}}, steady(0.2), 40*minute,
			at(0, Deploy{On: app, With: Template{Startup: 12 * minute}}))), noneFails),
	"a cluster-wide rollout-duration costs no more than its length": expecting(
		in(Cluster{Activators: 2, RolloutDuration: 10 * second}, alone(Template{Startup: 3 * minute}, Load{PerSecond: 0.5, Work: 20 * second}, 10*minute, at(0, Deploy{On: app}))),
		noneWaits, completes(2, 9*second, 6*minute+25*second)),
	"a cluster-wide rollout-duration paces a rollout that does not fit": sixBusy(Cluster{GPUs: []int{8}, RolloutDuration: 10 * second},
		all(hardlyAnyWaits, completes(2, 10*second, 200*second)), atOnce),
}

func fourOnFour(length time.Duration, successor Template, changes ...func(*Scenario)) Scenario {
	s := in(gpus(4), alone(Template{Startup: 10 * second, GPUs: 1, Concurrency: 4, ProgressDeadline: 3 * minute, Settings: Settings{"min-scale": "4"}}, steady(1), length,
		at(0, Deploy{On: app, With: successor})))
	s.Services[0].RolloutDuration = minute
	for _, change := range changes {
		change(&s)
	}
	return s
}

func underAQuota(s *Scenario) {
	s.Cluster, s.Services[0].GPUs = Cluster{Quotas: map[string]int{"shop": 4}}, 0
}

var crampedRollouts = map[string]Scenario{
	// knative/serving#16649
	"a min-scale of 20 on 23 GPUs": expecting(in(gpus(23),
		alone(Template{Startup: 90 * second, GPUs: 1, Timeout: minute, Settings: Settings{"min-scale": "20"}}, Load{PerSecond: 1, Work: 12 * second}, 14*minute, at(0, Deploy{On: app}))),
		noneFails, gets(2, 100), ends(2, 20)),
	// knative/serving#12551
	"a min-scale holds every GPU in a gradual rollout": expecting(fourOnFour(6*minute, Template{}), noneWaits, gets(2, 100), ends(2, 4)),
	"a min-scale holds every GPU in a rollout at once": expecting(fourOnFour(6*minute, Template{}, atOnce), noneWaits, gets(2, 100), ends(2, 4)),
	"a min-scale fills the quota":                      expecting(fourOnFour(6*minute, Template{}, underAQuota), noneWaits, gets(2, 100), ends(2, 4)),
	"a min-scale is back when the successor crashes":   expecting(fourOnFour(6*minute, Template{Flaw: Crashes}), noneWaits, keepsAtLeast(1, 3), hadReady(1, 4, 150*second), ends(1, 4)),
	"a min-scale is back when the successor fails":     expecting(fourOnFour(8*minute, Template{Flaw: NeverStarts}), noneWaits, keepsAtLeast(1, 3), hadReady(1, 4, 5*minute), hadReady(1, 4, 7*minute), ends(1, 4)),
	"a min-scale is back without a refusal when the successor fails": expecting(fourOnFour(8*minute, Template{Flaw: NeverStarts}, underAQuota),
		noneWaits, neverFails(app), ends(1, 4)),
	"a successor waits for room while requests would fail": expecting(in(gpus(16),
		alone(Template{Startup: 3 * minute, GPUs: 1, Timeout: minute, Settings: Settings{"max-scale": "15"}}, Load{PerSecond: 1, Work: 12 * second}, 20*minute,
			at(0, Deploy{On: app}), at(14*minute, AddNode{GPUs: 14}))), noneFails, warns(2, "RolloutStopped", true), gets(2, 100)),
	"a canary that never starts fills the quota": in(Cluster{Quotas: map[string]int{"shop": 7}}, alone(
		Template{Startup: 5 * second, ProgressDeadline: 3 * minute, Settings: Settings{"initial-scale": "6", "target-burst-capacity": "-1"}}, steady(1), 236*second,
		at(0, Canary{On: app, Prev: 1, Percent: 10}), at(0, Deploy{On: app, With: Template{Flaw: NeverStarts}}))),
	"a stopped rollout goes on when the load falls": expecting(in(gpus(18),
		alone(Template{Startup: 3 * minute, GPUs: 1, Timeout: minute, Settings: Settings{"max-scale": "15", "scale-down-delay": "1h"}}, Load{PerSecond: 1, Work: 12 * second}, 20*minute,
			at(0, Deploy{On: app}), at(16*minute, SetLoad{On: app, Load: Load{PerSecond: 0.2, Work: 12 * second}}))), noneFails, warns(2, "RolloutStopped", true), gets(2, 100)),
	"a min-scale is back when the successor hangs": expecting(fourOnFour(10*minute, Template{Timeout: 20 * second}, then(at(3*minute, Hang{On: app, Revision: 2})),
		func(s *Scenario) { s.Cluster, s.Services[0].RolloutDuration = gpus(5), 5*minute }), gets(1, 99), hadReady(1, 4, 6*minute)),
	"an initial-scale does not fit beside a busy predecessor": expecting(in(gpus(7),
		alone(Template{Startup: 20 * second, GPUs: 1, Timeout: 15 * second, Settings: Settings{"max-scale": "6"}}, steady(4), 4*minute,
			at(0, Deploy{On: app, With: Template{Settings: Settings{"initial-scale": "3"}}}))), noneFails, warns(2, "RolloutStopped", true)),
	"a rollback while a min-scale holds every GPU": expecting(fourOnFour(9*minute, Template{}, atOnce, func(s *Scenario) { s.Cluster = gpus(5) },
		then(at(5*minute, Split{On: app, Percent: map[int]int{1: 100}}))), noneFails, ends(1, 4), ends(2, 0)),
	"a Revision is warmed while a min-scale holds every GPU": expecting(fourOnFour(10*minute, Template{}, atOnce,
		then(at(5*minute, warm(1, "100")), at(7*minute, Split{On: app, Percent: map[int]int{1: 100}}))), noneWaits, ends(1, 4), ends(2, 0)),
	"a Service's own buffer is the room for its successor": expecting(in(Cluster{GPUs: []int{8}, Activators: 2},
		alone(Template{Startup: 15 * second, GPUs: 1, Settings: Settings{"scale-buffer": "4"}}, steady(2.5), 4*minute, at(0, Deploy{On: app}))),
		noneWaits, gets(2, 100), ends(2, 8), warns(2, "RolloutNeedsRoom", false)),
}

func isRoutedAsOnStock(n int) Expectation {
	return func(t Trial) error {
		ours, stock := version(t, n).RoutedAt(), t.Stock.Services[app].Revisions[n-1].RoutedAt()
		return faultIf(ours > stock+2*second, "v%d is routed at %v, and on stock at %v", n, ours, stock)
	}
}

var (
	errorsOnly = at(0, Deploy{On: app, With: Template{Flaw: AnswersErrors}})
	buffered   = Deploy{On: app, With: Template{Settings: Settings{"scale-buffer": "4"}}}
	zeroCanary = []Event{at(0, Canary{On: app, Prev: 1}), at(0, Deploy{On: app})}
)

func busy(length time.Duration, story ...Event) Scenario {
	return alone(Template{Startup: 20 * second}, steady(4.5), length, story...)
}

var brokenReleases = map[string]Scenario{
	// knative/serving#12349
	"a new Revision hangs in a gradual rollout": hangsInRollout(all(gets(1, 99), warns(2, "RolloutStopped", true))),
	"a rollout stays back through a restart":    hangsInRollout(gets(1, 99), at(3*minute, Restart{Down: 10 * second, Deaf: 5 * second})),
	"a new Revision is five times as slow in a gradual rollout": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Timeout: minute, Settings: Settings{"max-scale": "40"}}, Load: steady(4), RolloutDuration: 2 * minute}},
		Story:    []Event{at(0, Deploy{On: app}), at(50*second, SetLoad{On: app, Load: Load{PerSecond: 4, Work: 5 * second}})},
		Length:   5 * minute, Expect: all(noneFails, completes(2, 2*minute, 4*minute)),
	},
	"the fix for a release that answers errors has a buffer": expecting(busy(7*minute, errorsOnly, at(5*minute, buffered)),
		isRoutedAsOnStock(3), hadReady(3, 7, 5*minute+50*second)),
	"the fix for a first Revision that answers errors has a buffer": expecting(
		alone(Template{Startup: 20 * second, Flaw: AnswersErrors}, steady(1), 3*minute, at(0, buffered)), isRoutedAsOnStock(2)),
	"a Revision is warmed for the real load after a release that answers errors": expecting(
		busy(8*minute, errorsOnly, at(5*minute, warm(1, "100")), at(6*minute, split(100, 0))), wasAtZero(1, 5*minute-second), hadReady(1, 7, 6*minute-second), asksAtMost(1, 8)),

	// With four replicas, the names of the two Revisions fall to different ones.
	"a canary hangs on another replica": in(Cluster{Autoscalers: 4}, alone(Template{Startup: 5 * second, Timeout: 15 * second, Settings: Settings{"max-scale": "3"}},
		Load{PerSecond: 2, Work: second / 2}, 3*minute, at(0, Canary{On: app, Prev: 1, Percent: 10}), at(0, Deploy{On: app}), at(30*second, Hang{On: app, Revision: 2}))),
	"a release that hung is no measure for later ones": expecting(alone(Template{Startup: 10 * second, Timeout: minute, Settings: Settings{"max-scale": "30"}}, steady(2), 9*minute,
		at(0, Deploy{On: app}), at(40*second, Hang{On: app, Revision: 2}), at(3*minute, Deploy{On: app}), at(7*minute, Deploy{On: app})), asksAtMost(4, 4)),

	"a canary at 0% is promoted": expecting(busy(5*minute, append(zeroCanary, at(3*minute, Split{On: app, Percent: map[int]int{Latest: 100}}))...), noneWaits, gets(2, 100)),
	"a canary at 0% is warm through a restart, and not for ever": expecting(busy(35*minute, append(zeroCanary, at(3*minute, Restart{Down: 10 * second}))...),
		hadReady(2, 7, 29*minute), wasAtZero(2, 34*minute)),
	"a canary that was rolled back holds no pods": expecting(busy(7*minute, at(0, Canary{On: app, Prev: 1, Percent: 10}), at(0, Deploy{On: app}),
		at(2*minute, Canary{On: app, Prev: 1}), at(3*minute, Restart{Down: 10 * second})), wasAtZero(2, 7*minute)),
}

// On stock the same story crashes Knative's controller, and so can be no named one.
func TestARolloutThatHasGoneBackCanBeSplit(t *testing.T) {
	t.Parallel()
	trial := virtual.Play(t, hangsInRollout(nil, at(4*minute, Split{On: app, Percent: map[int]int{1: 50, Latest: 50}})))
	if trial.Stock.ControllerPanic == "" || trial.Headroom.ControllerPanic != "" || version(trial, 1).At(Never).Percent != 99 {
		t.Errorf("The controller's panic on stock is %q, and with Headroom %q\n%v", trial.Stock.ControllerPanic, trial.Headroom.ControllerPanic, trial.Headroom)
	}
}

// Stock's rollout is over by the time of the split. Nothing can keep the controller from its first panic, but it must get past it.
func TestTheControllerRecoversFromACutInAPacedRollout(t *testing.T) {
	t.Parallel()
	if outcome := virtual.PlayHeadroom(t, cutWhilePaced); outcome.Services[app].Revisions[1].At(Never).Percent != 20 {
		t.Error(outcome)
	}
}

var cutWhilePaced = sixBusy(gpus(8), nil, then(at(75*second, Split{On: app, Percent: map[int]int{1: 80, Latest: 20}})))

func hangsInRollout(expect Expectation, more ...Event) Scenario {
	return Scenario{
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Timeout: 20 * second, Settings: Settings{"max-scale": "20"}}, Load: steady(4), RolloutDuration: 5 * minute}},
		Story:    append([]Event{at(0, Deploy{On: app}), at(46*second, Hang{On: app, Revision: 2})}, more...), Length: 8 * minute, Expect: expect,
	}
}

func waitAtMost(percent int) Expectation {
	return func(t Trial) error {
		ours := t.Headroom.Services[app]
		return faultIf(100*ours.WaitedOver(Noticeable) > percent*len(ours.Requests), "%d of %d requests wait", ours.WaitedOver(Noticeable), len(ours.Requests))
	}
}

// waitsUnder bounds the time of waiting by a multiple of stock's.
func waitsUnder(factor float64) Expectation {
	return func(t Trial) error {
		ours, stock := t.Headroom.Services[app].Waiting(), t.Stock.Services[app].Waiting()
		return faultIf(ours.Seconds() >= factor*stock.Seconds(), "requests wait %v, and on stock %v", ours, stock)
	}
}

func asksAtMost(n int, pods int32) Expectation {
	return func(t Trial) error {
		_, most := version(t, n).Asked(0, Never)
		return faultIf(most > pods, "v%d asks for %d pods, want at most %d", n, most, pods)
	}
}

func keepsAtLeast(n int, pods int32) Expectation {
	return func(t Trial) error {
		least, _ := version(t, n).Asked(0, Never)
		return faultIf(least < pods, "v%d goes down to %d pods, want at least %d", n, least, pods)
	}
}

// The README sets these figures beside Headroom's.
func TestTunedStock(t *testing.T) {
	if !*wholeGrid {
		t.Skip("Run it with -grid")
	}
	for story, tunings := range map[string][]Template{
		"long jobs behind two activators": {
			{Settings: Settings{"target-utilization-percentage": "70"}}, {Settings: Settings{"target-utilization-percentage": "50"}},
			{Settings: Settings{"min-scale": "14"}}, {Settings: Settings{"min-scale": "16"}}, {Settings: Settings{"min-scale": "20"}},
		},
		"a hold outlasts the progress deadline": {{Settings: Settings{"initial-scale": "8"}}, {Settings: Settings{"min-scale": "8"}}},
	} {
		figures := func(o *Outcome) (waited int, pods float64, text string) {
			h := o.Services[app]
			waited, pods = h.WaitedOver(Noticeable), h.PodSeconds(named[story].Length)/named[story].Length.Seconds()
			return waited, pods, fmt.Sprintf("%d of %d wait, %.0f s in all, on %.1f pods", waited, len(h.Requests), h.Waiting().Seconds(), pods)
		}
		waited, pods, text := figures(virtual.PlayHeadroom(t, named[story]))
		t.Logf("%s, Headroom: %s", story, text)
		for _, tuning := range tunings {
			s := named[story]
			s.Services = slices.Clone(s.Services)
			s.Services[0].Template = s.Services[0].With(tuning)
			stockWaited, stockPods, text := figures(virtual.PlayStock(t, s))
			if t.Logf("%s, stock with %v: %s", story, tuning.Settings, text); stockWaited <= waited && stockPods < 0.95*pods {
				t.Error("That is better than Headroom")
			}
		}
	}
}
