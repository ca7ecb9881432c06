package promise

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
)

const (
	second = time.Second
	minute = time.Minute
	app    = "shop/app"
)

func steady(perSecond float64) Load { return Load{PerSecond: perSecond, Work: second} }

func at(t time.Duration, action Action) Event { return Event{At: t, Action: action} }

var named = map[string]Scenario{
	"the demo's rollout": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, DefaultProbe: true}, Load: steady(10)}},
		Story:    []Event{at(0, Deploy{On: app})},
		Length:   minute,
		Expect:   noneWaits,
	},
	"the demo's burst": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, DefaultProbe: true, Settings: Settings{"window": "10s", "scale-buffer": "8"}}, Load: steady(2)}},
		Story:    []Event{at(0, SetLoad{On: app, Load: steady(8)})},
		Length:   20 * second,
		Expect:   noneWaits,
	},
	"a rollout across replicas that restart": {
		Cluster:  Cluster{Autoscalers: 2, Activators: 2, WatchLag: second},
		Services: []Service{{Name: app, Template: Template{Startup: 10 * second, Spread: 5 * second}, Load: steady(4)}},
		Story: []Event{
			at(0, Deploy{On: app}), at(16*second, Restart{Replica: 0, Down: 5 * second}), at(25*second, Restart{Replica: 1, Down: 5 * second}),
			at(40*second, LoseLease{Replica: 0, For: 20 * second}),
		},
		Length: 2 * minute,
	},
	"auto needs just about a whole number of pods": {
		Cluster: Cluster{Activators: 2}, Seed: 417, Length: 2 * minute,
		Services: []Service{{Name: "hostile/app", Hostile: true, Template: Template{Startup: 2 * second, Settings: Settings{"scale-buffer": "auto"}}, Load: steady(1)}},
		Story:    []Event{at(63500*time.Millisecond, Deploy{On: "hostile/app"})},
	},
	"all is off": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"inherit-scale": "false"}}, Load: Load{PerSecond: 3, Work: second, Random: true}}},
		Story:    []Event{at(10*second, Deploy{On: app}), at(minute, Split{On: app, Percent: map[int]int{1: 50, 2: 50}})},
		Length:   2 * minute,
	},
	"one-queue gives way in an overload in which every request would time out": {
		Cluster: Cluster{Activators: 2}, Length: 2 * minute,
		Services: []Service{{Name: app, Load: Load{PerSecond: 5, Work: 2 * second}, Template: Template{
			Startup: 10 * second, Timeout: 15 * second, Settings: Settings{"max-scale": "8", "one-queue": "true"},
		}}},
		Expect: func(t Trial) error {
			h := t.Headroom.Services[app]
			return faultIf(h.Failed() == len(h.Requests), "all %d requests fail", h.Failed())
		},
	},
	"a tenant forges state while a neighbour wakes": {
		Services: []Service{
			{Name: "hostile/app", Hostile: true, From: second, Load: steady(1), Template: Template{Startup: second, Settings: Settings{"scale-buffer": "auto"}, Annotations: Forged[0]}},
			{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"window": "10s"}}},
		},
		Story:  []Event{at(30*second, SetLoad{On: app, Load: steady(2)})},
		Length: minute,
		Expect: func(t Trial) error {
			if warnings := t.Headroom.Services["hostile/app"].Revisions[0].At(Never).Warnings; warnings != "ReservedAnnotation" {
				return fmt.Errorf("the tenant's Warnings are %q", warnings)
			}
			return nil
		},
	},

	"a good deploy, and then one that never starts": {
		Services: []Service{{Name: app, Template: Template{Startup: 10 * second}, Load: steady(2)}},
		Story:    []Event{at(0, Deploy{On: app}), at(2*second, Deploy{On: app, With: Template{Flaw: NeverStarts}})},
		Length:   2 * minute,
	},
	// With v2's min-scale no request waits in the rollout, on stock either. All waiting is the rollback's doing.
	"a rollback 12 s after a rollout": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second}, Load: steady(3)}},
		Story: []Event{
			at(0, Deploy{On: app, With: Template{Settings: Settings{"min-scale": "5"}}}), at(20*second, Split{On: app, Percent: map[int]int{1: 100}}),
		},
		Length: 40 * second,
	},
	"later pods crash before a short progress deadline": {
		Services: []Service{{Name: app, Template: Template{Startup: 14 * second, ProgressDeadline: 30 * second, Settings: Settings{"max-scale": "10"}}, Load: steady(0.9)}},
		Story:    []Event{at(0, Deploy{On: app, With: Template{Flaw: LaterPodsCrash}})},
		Length:   2 * minute,
	},
	"the fix for a Revision that hangs": {
		Services: []Service{{Name: app, Template: Template{Startup: 17 * second, Timeout: 10 * second}, Load: Load{PerSecond: 1, Work: 100 * time.Millisecond}}},
		Story:    []Event{at(0, Hang{On: app, Revision: 1}), at(minute, Deploy{On: app})},
		Length:   3 * minute,
	},
	"containerConcurrency goes from 0 to 1": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Concurrency: Unlimited}, Load: Load{PerSecond: 1.1, Work: 100 * time.Millisecond}}},
		Story:    []Event{at(0, Deploy{On: app, With: Template{Concurrency: 1}})},
		Length:   minute,
		Expect: func(t Trial) error {
			_, ours := t.Headroom.Services[app].Revisions[1].Asked(0, Never)
			if _, stock := t.Stock.Services[app].Revisions[1].Asked(0, Never); ours > stock+2 {
				return fmt.Errorf("v2 asks for %d pods, but on stock for %d", ours, stock)
			}
			return nil
		},
	},
	"the first pod flaps during a rollout": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"max-scale": "20"}}, Load: steady(10)}},
		Story:    []Event{at(0, Deploy{On: app, With: Template{Flaw: FirstPodFlaps}})},
		Length:   2 * minute,
	},
	"a restart while all pods count as spare": {
		Services: []Service{{Name: app, Load: steady(5), Template: Template{Startup: 5 * second, Settings: Settings{
			"scale-buffer": "10", "scale-buffer-idle": "release", "max-scale": "8", "target-burst-capacity": "-1",
		}}}},
		Story:  []Event{at(0, Restart{Down: 5 * second, Deaf: 10 * second})},
		Length: minute,
		Expect: keepsItsSize(0, minute),
	},
	"activators reconnect just after a scrape": {
		Cluster: Cluster{Activators: 2}, Seed: 2, Length: minute,
		Services: []Service{{Name: app, Load: steady(20), Template: Template{Startup: 5 * second, Concurrency: Unlimited, Settings: Settings{"target": "10"}}}},
		Story:    []Event{at(0, Restart{Down: 5600 * time.Millisecond, Deaf: 1200 * time.Millisecond})},
		Expect: func(t Trial) error {
			_, most := version(t, 1).Asked(0, minute)
			return faultIf(most != 3, "it asks for up to %d pods, want 3", most)
		},
	},
	"auto, and metrics stop": {
		Services: []Service{{Name: app, Template: Template{Startup: 20 * second, Settings: Settings{"scale-buffer": "auto"}}, Load: Load{PerSecond: 4, Work: 10 * second}}},
		Story:    []Event{at(3*minute, LoseMetrics{For: 3 * minute})},
		Length:   6 * minute,
		Expect:   keepsItsSize(3*minute, 6*minute),
	},
	"five Services are redeployed together in a quota": func() Scenario {
		s := Scenario{Cluster: Cluster{Quotas: map[string]int{"shop": 12}}, Length: 2 * minute, Expect: noRefusalsAtAll}
		for _, name := range strings.Fields("shop/a shop/b shop/c shop/d shop/e") {
			// At 70%, the activator's report of a first request would alone make stock ask for two pods.
			template := Template{Startup: 15 * second, Settings: Settings{"scale-buffer": "1", "target-utilization-percentage": "100"}}
			s.Services = append(s.Services, Service{Name: name, Template: template, Load: Load{PerSecond: 2, Work: 100 * time.Millisecond}})
			s.Story = append(s.Story, at(0, Deploy{On: On(name)}))
		}
		return s
	}(),
	"two buffers of 5 in a quota of 7": {
		Cluster: Cluster{Quotas: map[string]int{"shop": 7}},
		Services: []Service{
			{Name: "shop/a", Template: Template{Startup: 5 * second, Settings: Settings{"scale-buffer": "5"}}},
			{Name: "shop/b", Template: Template{Startup: 5 * second, Settings: Settings{"scale-buffer": "5"}}, From: second},
		},
		Length: 2 * minute,
		Expect: func(t Trial) error {
			a, b := t.Headroom.Services["shop/a"].Revisions[0].At(Never).Asked, t.Headroom.Services["shop/b"].Revisions[0].At(Never).Asked
			if min(a, b) != 3 || max(a, b) != 4 {
				return fmt.Errorf("they end at %d and %d pods, not at 3 and 4", a, b)
			}
			return nil
		},
	},

	"one of three activators falls silent": {
		Cluster:  Cluster{Activators: 3},
		Services: []Service{{Name: app, Template: Template{Startup: 20 * second, Settings: Settings{"target-burst-capacity": "-1"}}, Load: steady(10)}},
		Story:    []Event{at(0, SilenceActivator{For: 2 * minute})},
		Length:   3 * minute,
		Expect: func(t Trial) error {
			v1 := t.Headroom.Services[app].Revisions[0]
			if least, _ := v1.Asked(0, 3*minute); least < 15 {
				return fmt.Errorf("it falls from %d pods to %d", v1.At(0).Asked, least)
			}
			return nil
		},
	},
	"metrics come back in an idle second": {
		Services: []Service{{Name: app, Template: Template{Startup: 20 * second, Settings: Settings{"window": "10s"}}, Load: Load{PerSecond: 0.2, Work: second / 10}}},
		Story:    []Event{at(0, Restart{Down: second}), at(0, LoseMetrics{For: minute + second})},
		Length:   2 * minute,
		Expect:   noneWaits,
	},
	"all is off, and a Lease comes back": {
		Cluster:  Cluster{Autoscalers: 2},
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"inherit-scale": "false"}}, Load: steady(3)}},
		Story:    []Event{at(0, LoseLease{Replica: 0, For: 40 * second}), at(50*second, LoseLease{Replica: 1, For: 40 * second})},
		Length:   2 * minute,
	},
	"a buffer is larger than the nodes": {
		Cluster:  Cluster{GPUs: []int{2}},
		Services: []Service{{Name: app, From: second, Template: Template{Startup: 5 * second, GPUs: 1, ProgressDeadline: 20 * second, Settings: Settings{"scale-buffer": "5"}}}},
		Length:   minute,
	},
	"a released buffer goes to zero": {
		Services: []Service{{Name: app, Load: steady(0.5), Template: Template{Startup: 5 * second, Settings: Settings{
			"scale-buffer": "5", "scale-buffer-idle": "release", "target-burst-capacity": "0", "window": "10s",
		}}}},
		Story:  []Event{at(0, SetLoad{On: app})},
		Length: minute,
	},
	"a Revision with an initial-scale never starts": {
		Services: []Service{{Name: app, Template: Template{Startup: 2 * second, ProgressDeadline: minute, Settings: Settings{"initial-scale": "6"}}, Load: steady(1)}},
		Story:    []Event{at(0, Deploy{On: app, With: Template{Flaw: NeverStarts}})},
		Length:   minute,
	},
	"a Revision with a min-scale crashes": {
		Services: []Service{{Name: app, Template: Template{Startup: 2 * second, ProgressDeadline: 14 * second, Settings: Settings{"min-scale": "2"}}, Load: steady(3)}},
		Story:    []Event{at(0, Deploy{On: app, With: Template{Flaw: Crashes, Settings: Settings{"initial-scale": "1"}}})},
		Length:   minute,
	},
	"a Route waits for a Revision that never starts": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, ProgressDeadline: 30 * second}, Load: steady(2)}},
		Story: []Event{
			at(0, Deploy{On: app, With: Template{Flaw: NeverStarts}}), at(second, Split{On: app, Percent: map[int]int{2: 50, Latest: 50}}), at(2*second, Deploy{On: app}),
		},
		Length: minute,
	},
	"a Revision with a min-scale is superseded while it starts": {
		Services: []Service{{Name: app, Template: Template{Startup: 20 * second, Settings: Settings{"min-scale": "4"}}, Load: steady(2)}},
		Story:    []Event{at(0, Deploy{On: app}), at(10*second, Deploy{On: app, With: Template{Flaw: NeverStarts}})},
		Length:   minute,
		Expect: func(t Trial) error {
			if ours, stock := t.Headroom.Services[app].Revisions[1].RoutedAt(), t.Stock.Services[app].Revisions[1].RoutedAt(); ours > stock+second {
				return fmt.Errorf("v2 has its pods from the start, but is routed at %v, and on stock at %v", ours, stock)
			}
			return nil
		},
	},
	"buffers on three replicas share a quota": func() Scenario {
		s := Scenario{Cluster: Cluster{Autoscalers: 3, WatchLag: 3 * second, Quotas: map[string]int{"shop": 12}}, Length: 3 * minute}
		for i, name := range strings.Fields("shop/a shop/b shop/c shop/d") {
			s.Services = append(s.Services, Service{Name: name, From: second + time.Duration(i), Template: Template{Startup: 5 * second, Settings: Settings{"scale-buffer": "10"}}})
		}
		s.Expect = func(t Trial) error {
			for _, service := range t.Services {
				if pods := t.Headroom.Services[service.Name].Revisions[0].At(Never).Asked; pods != 3 {
					return fmt.Errorf("%s ends at %d pods", service.Name, pods)
				}
			}
			return noRefusalsAtAll(t)
		}
		return s
	}(),
	"a buffer that has no room is not parked": {
		Cluster: Cluster{Quotas: map[string]int{"shop": 1}},
		Services: []Service{
			{Name: app, Template: Template{Startup: 2 * second, Settings: Settings{"scale-buffer": "1", "window": "10s"}}},
			{Name: "shop/late", From: second, Template: Template{Startup: 2 * second, Settings: Settings{"scale-buffer": "1", "window": "10s", "initial-scale": "0"}}},
		},
		Length: 12 * minute,
		Expect: func(t Trial) error {
			if late := t.Headroom.Services["shop/late"].Revisions[0].At(Never); late.Parked {
				return fmt.Errorf("it is parked, and so no longer claims its buffer: %v", late)
			}
			return nil
		},
	},
	"initial-scale is 0, and the quota is full": {
		Cluster:  Cluster{Quotas: map[string]int{"shop": 3}},
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"max-scale": "3", "inherit-scale-timeout": "20s"}}, Load: steady(2)}},
		Story:    []Event{at(0, Deploy{On: app, With: Template{Settings: Settings{"initial-scale": "0"}}})},
		Length:   3 * minute,
	},
	"the load rises while a slow Revision starts": {
		Services: []Service{{Name: app, Load: steady(1), Template: Template{
			Startup: 45 * second, Concurrency: 2, Timeout: minute, ProgressDeadline: 96 * second, Settings: Settings{"max-scale": "20"},
		}}},
		Story:  []Event{at(0, SetLoad{On: app, Load: Load{PerSecond: 3, Work: 2 * second}}), at(second, Deploy{On: app, With: Template{Concurrency: 1}})},
		Length: 4 * minute,
	},
	"a superseded Revision has only one of its first pods": {
		Services: []Service{{Name: app, Template: Template{Startup: 10 * second, Settings: Settings{"min-scale": "2"}}, Load: steady(2)}},
		Story:    []Event{at(0, Deploy{On: app, With: Template{Flaw: LaterPodsCrash}}), at(5*second, Deploy{On: app, With: Template{Flaw: NeverStarts}})},
		Length:   2 * minute,
	},
	"an idle Revision has a min-scale and a released buffer": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"min-scale": "2", "scale-buffer": "10", "scale-buffer-idle": "release"}}}},
		Story:    []Event{at(0, Deploy{On: app})},
		Length:   minute,
	},
	"a warmed Revision comes before a neighbour's buffer": {
		Cluster: Cluster{Quotas: map[string]int{"shop": 14}},
		Services: []Service{
			{Name: app, Template: Template{Startup: 5 * second}, Load: steady(3)},
			{Name: "shop/spare", Template: Template{Startup: 5 * second, Settings: Settings{"scale-buffer": "20"}}},
		},
		Story: []Event{
			at(0, Split{On: app, Percent: map[int]int{1: 100}}), at(second, Deploy{On: app, With: Template{Settings: Settings{"warm-for-percentage": "100"}}}),
		},
		Length: 2 * minute,
		Expect: func(t Trial) error {
			if warm := t.Headroom.Services[app].Revisions[1].At(Never).ReadyPods; warm != 5 {
				return fmt.Errorf("v2 is warm with %d pods, not 5", warm)
			}
			return noRefusalsAtAll(t)
		},
	},
}

func noneWaits(t Trial) error {
	if ours := t.Headroom.Services[app]; ours.WaitedOver(Noticeable) > 0 {
		return fmt.Errorf("%d of %d requests wait, and on stock %d", ours.WaitedOver(Noticeable), len(ours.Requests), t.Stock.Services[app].WaitedOver(Noticeable))
	}
	return nil
}

// keepsItsSize demands of Headroom what it demands of stock, so that it demands nothing impossible.
func keepsItsSize(from, until time.Duration) Expectation {
	return func(t Trial) error {
		for i, outcome := range []*Outcome{t.Stock, t.Headroom} {
			moments := outcome.Services[app].Revisions[0].Between(from, until)
			if least := slices.MinFunc(moments, func(a, b Moment) int { return int(a.Answer - b.Answer) }); least.Answer < moments[0].Asked {
				return fmt.Errorf("%s's answer falls from %d pods to %d", []string{"stock", "Headroom"}[i], moments[0].Asked, least.Answer)
			}
		}
		return nil
	}
}

func noRefusalsAtAll(t Trial) error {
	count := func(o *Outcome) (refusals int) {
		for _, history := range o.Services {
			for _, revision := range history.Revisions {
				refusals += len(revision.Refusals)
			}
		}
		return refusals
	}
	if ours := count(t.Headroom); ours > 0 {
		return fmt.Errorf("%d pods are refused, but on stock %d", ours, count(t.Stock))
	}
	return nil
}
