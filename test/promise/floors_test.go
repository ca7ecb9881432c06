package promise

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
	"github.com/headroom/headroom/test/internal/virtual"
)

// window returns a Service at zero, whose window opens with a step to 10 requests at once.
func window(t Template, replicas string, story ...Event) Scenario {
	s := Scenario{Services: []Service{{Name: app, Template: t}}}
	start, opens := s.Daily(15 * minute)
	s.Services[0].Template = t.With(Template{Settings: Settings{"scale-schedule": fmt.Sprintf("[{start: %q, duration: 3m, %s}]", start, replicas)}})
	s.Story = slices.Concat(story, []Event{at(opens-second, SetLoad{On: app, Load: Load{PerSecond: 10, Work: 950 * time.Millisecond}}), at(opens+minute, SetLoad{On: app})})
	s.Length = opens + 6*minute
	s.Expect = func(trial Trial) error {
		v1 := trial.Headroom.Services[app].Revisions[0]
		early := v1.At(opens - 2*t.LongestStartup() - 30*second)
		least, _ := v1.Asked(opens, opens+179*second)
		return errors.Join(
			noneWaits(trial), faultIf(!early.Parked, "long before the window it is not parked: %v", early),
			faultIf(least < 10 && !t.HasFibers(), "it has %d pods in the window", least), asks(trial, app, trial.Length, 0))
	}
	return s
}

// allAsk sums up the replica counts of a Service's Revisions.
func allAsk(h *History, at time.Duration) (pods int32) {
	for _, revision := range h.Revisions {
		pods += revision.At(at).Asked
	}
	return pods
}

func engine(settings Settings) Template {
	return Template{Startup: 30 * second, Concurrency: Unlimited, Cache: 800, Settings: settings}
}

func mixed(perSecond, heavy float64) Load {
	return Load{PerSecond: perSecond, Work: 10 * second, Random: true, Heavy: heavy}
}

func init() {
	slow := Template{Startup: minute, Spread: 10 * second}
	named["a window opens on a parked Revision"] = window(slow, "min-scale: 10")
	named["a window opens with a buffer"] = window(slow, "scale-buffer: 10")
	named["a window opens after a restart at zero"] = window(slow, "min-scale: 10", at(2*minute, Restart{Down: 10 * second}))
	named["a window opens for fibers"] = window(Template{
		Startup: second, HomeStartup: 40 * second, Concurrency: Unlimited, Settings: Settings{"fiber-template": Zygote, "fibers-per-home": "5"},
	}, "min-scale: 10", oneRequest(-minute, 2*minute)...)

	named["a deploy in a window leaves no gap"] = Scenario{
		Services: []Service{{Name: app, Template: slow.With(Template{Settings: Settings{"scale-schedule": `[{start: "0 0 * * *", duration: 12h, min-scale: 10}]`}})}},
		Story:    []Event{at(0, Deploy{On: app})}, Length: 4 * minute,
		Expect: func(t Trial) error {
			v2 := t.Headroom.Services[app].Revisions[1]
			return faultIf(v2.At(v2.RoutedAt()).ReadyPods != 10, "v2 is routed with %v", v2.At(v2.RoutedAt()))
		},
	}

	split := []Event{at(0, Deploy{On: app}), at(30*second, Split{On: app, Percent: map[int]int{1: 50, 2: 50}})}
	named["a split holds service-min-scale once, and min-scale twice"] = Scenario{
		Services: []Service{
			{Name: app, Template: Template{Startup: 5 * second}}, {Name: "lab/app", Template: Template{Startup: 5 * second, Settings: Settings{"min-scale": "4"}}},
		},
		Story: slices.Concat(split, []Event{
			at(31*second, Deploy{On: "lab/app"}), at(minute, Split{On: "lab/app", Percent: map[int]int{1: 50, 2: 50}}),
			at(2*minute, Annotate{On: app, Settings: Settings{"service-min-scale": "4"}}), at(4*minute, Split{On: app, Percent: map[int]int{2: 100}}),
		}),
		Length: 6 * minute,
		Expect: func(t Trial) error {
			ours, twice := t.Headroom.Services[app], allAsk(t.Headroom.Services["lab/app"], 3*minute)
			return errors.Join(
				asks(t, app, 3*minute, 2), faultIf(allAsk(ours, 3*minute) != 4 || twice != 8, "the splits hold %d and %d pods", allAsk(ours, 3*minute), twice),
				asks(t, app, 6*minute, 0), faultIf(allAsk(ours, 6*minute) != 4, "it ends with %d pods", allAsk(ours, 6*minute)))
		},
	}
	named["a gradual rollout does not double service-min-scale"] = Scenario{
		Services: []Service{{Name: app, RolloutDuration: 2 * minute, Load: steady(0.5), Template: Template{Startup: 5 * second, Settings: Settings{"service-min-scale": "8"}}}},
		Story:    []Event{at(0, Deploy{On: app})}, Length: 5 * minute,
		Expect: func(t Trial) error {
			for at := time.Duration(0); at < t.Length; at += second {
				if pods := allAsk(t.Headroom.Services[app], at); pods < 7 || pods > 10 {
					return fmt.Errorf("at %v it has %d pods", at, pods)
				}
			}
			return nil
		},
	}

	gpu := func(name string, from time.Duration, settings Settings) Service {
		return Service{Name: name, From: from, Template: Template{Startup: 5 * second, GPUs: 1, Settings: settings}}
	}
	for name, autoscalers := range map[string]int{"a floor gives way after the buffers, and only to pods that are needed": 1, "a floor gives way across replicas": 3} {
		named[name] = Scenario{
			Cluster: Cluster{GPUs: []int{7}, Autoscalers: autoscalers},
			Services: []Service{
				gpu(app, 0, Settings{"service-min-scale": "5"}), gpu("idle/app", 0, Settings{"scale-buffer": "2", "min-scale": "1"}),
				gpu("lab/first", minute, Settings{"min-scale": "1"}), gpu("lab/second", 3*minute, Settings{"min-scale": "2", "service-min-scale": "4"}),
			},
			Length: 10 * minute,
			Expect: func(t Trial) error {
				ready := func(service string, at time.Duration) int32 {
					return t.Headroom.Services[service].Revisions[0].At(at).ReadyPods
				}
				got := fmt.Sprint(ready(app, 170*second), ready("idle/app", 170*second), ready(app, t.Length), ready("lab/second", t.Length))
				return faultIf(got != "5 1 3 2", "the floor, the buffer, the floor and the last neighbour have %s", got)
			},
		}
	}
	named["a floor that fills the nodes lets its own successor start"] = Scenario{
		Cluster: Cluster{GPUs: []int{4}}, Services: []Service{gpu(app, 0, Settings{"service-min-scale": "4"})}, Story: []Event{at(0, Deploy{On: app})}, Length: 4 * minute,
		Expect: func(t Trial) error {
			v2 := t.Headroom.Services[app].Revisions[1].At(t.Length)
			return faultIf(v2.Percent != 100 || v2.ReadyPods != 4, "v2 ends with %v", v2)
		},
	}

	heavy := Load{PerSecond: 3, Work: 10 * second, Heavy: 1}
	named["scale-on grows from zero, passes its size on, and goes back to zero"] = Scenario{
		Services: []Service{{Name: app, Template: engine(Settings{"scale-on": "vllm:kv_cache_usage_perc=0.7"})}},
		Story:    []Event{at(0, SetLoad{On: app, Load: heavy}), at(15*minute, Deploy{On: app}), at(19*minute, SetLoad{On: app})}, Length: 22 * minute,
		Expect: func(t Trial) error {
			v2 := t.Headroom.Services[app].Revisions[1]
			routed := v2.At(v2.RoutedAt())
			return errors.Join(asks(t, app, 15*minute, 6), faultIf(routed.ReadyPods != 6, "v2 is routed with %v", routed), faultIf(v2.At(t.Length).Asked > 0, "v2 stays"))
		},
	}
	// Four pods carry the load. While the first new ones start, the queue comes to ask for over 30.
	named["scale-on does not run away with a queue"] = Scenario{
		Services: []Service{{Name: app, Load: Load{PerSecond: 0.5, Work: 10 * second, Heavy: 1},
			Template: engine(Settings{"scale-on": "vllm:num_requests_waiting=4, vllm:kv_cache_usage_perc=0.8"}).With(Template{Startup: minute})}},
		Story: []Event{at(0, SetLoad{On: app, Load: heavy})}, Length: 10 * minute,
		Expect: func(t Trial) error {
			_, most := t.Headroom.Services[app].Revisions[0].Asked(0, Never)
			return errors.Join(faultIf(most > 10, "it asks for %d pods", most), asks(t, app, t.Length, 5))
		},
	}
	named["scale-on keeps its size while the pods do not answer"] = Scenario{
		Services: []Service{{Name: app, Load: steady(0.1), Template: engine(Settings{"scale-on": "vllm:kv_cache_usage_perc=0.7"})}},
		Story:    []Event{at(0, SetLoad{On: app, Load: heavy}), at(10*minute, LoseMetrics{For: 3 * minute})}, Length: 15 * minute,
		Expect: func(t Trial) error {
			v1 := t.Headroom.Services[app].Revisions[0]
			least, _ := v1.Asked(10*minute, t.Length)
			return faultIf(least != 6 || v1.At(11*minute).Warnings != "GaugeUnavailable", "it falls to %d pods, and has been %v", least, v1.At(11*minute))
		},
	}

	canary := func(cluster Cluster, last Action, routed int) Scenario {
		return Scenario{
			Cluster: cluster, Services: []Service{{Name: app, Template: Template{Startup: 20 * second, Settings: Settings{"min-scale": "1"}}, Load: steady(6)}},
			Story: []Event{
				at(0, Canary{On: app, Prev: 1, Percent: 10}), at(0, Deploy{On: app}), at(2*minute, Canary{On: app, Prev: 1, Percent: 50}), at(5*minute, last),
			},
			Length: 9 * minute,
			Expect: func(t Trial) error {
				h := t.Headroom.Services[app]
				return errors.Join(noneWaits(t), faultIf(h.Revisions[routed-1].At(t.Length).Percent != 100 || allAsk(h, t.Length) > 10, "it ends with %d pods", allAsk(h, t.Length)))
			},
		}
	}
	promote := Split{On: app, Percent: map[int]int{Latest: 100}}
	named["KServe promotes a canary"] = canary(Cluster{}, promote, 2)
	named["KServe promotes a canary across replicas"] = canary(Cluster{Autoscalers: 3}, promote, 2)
	named["KServe rolls a canary back"] = canary(Cluster{}, Canary{On: app, Prev: 1}, 1)
	named["a canary's pods for a promotion give way to a neighbour"] = Scenario{
		Cluster: Cluster{GPUs: []int{16}},
		Services: []Service{
			{Name: app, Template: Template{Startup: 5 * second, GPUs: 1}, Load: steady(5)},
			{Name: "lab/app", From: 2 * minute, Template: Template{Startup: 5 * second, GPUs: 1, Settings: Settings{"min-scale": "3"}}},
		},
		Story: []Event{at(0, Canary{On: app, Prev: 1, Percent: 10}), at(0, Deploy{On: app})}, Length: 4 * minute,
		Expect: func(t Trial) error {
			before := allAsk(t.Headroom.Services[app], 110*second)
			return faultIf(before < 16 || t.Headroom.Services["lab/app"].Revisions[0].RoutedAt() > 3*minute, "the canary had %d pods, or the neighbour is late", before)
		},
	}
}

// The requests at once stay the same, while the share of heavy ones moves between 5% and 60% by the hour.
func TestScaleOnBeatsAConcurrencyTarget(t *testing.T) {
	onlyFigures(t)
	const length, period = 2 * time.Hour, time.Hour
	var story []Event
	for t := time.Duration(0); t < length; t += minute {
		story = append(story, at(t, SetLoad{On: app, Load: mixed(6, 0.325-0.275*math.Cos(2*math.Pi*float64(t)/float64(period)))}))
	}
	play := func(settings Settings) (waited, pods float64) {
		h := virtual.PlayHeadroom(t, Scenario{
			Services: []Service{{Name: app, Template: engine(settings), Load: mixed(6, 0.05)}}, Story: story, Length: length, Seed: *firstSeed,
		}).Services[app]
		waited, pods = 100*float64(h.WaitedOver(Noticeable))/float64(len(h.Requests)), h.Revisions[0].Estimated.PodHours/length.Hours()
		t.Logf("%v: %.2f%% wait on %.2f pods", Template{Settings: settings}, waited, pods)
		return waited, pods
	}
	type result struct{ waited, pods float64 }
	var targets []result
	for _, target := range []int{30, 26, 22, 16, 15, 14, 13} {
		waited, pods := play(Settings{"scaler-mode": "stock", "target": fmt.Sprint(target)})
		targets = append(targets, result{waited, pods})
	}
	for _, gauges := range []string{"vllm:num_requests_waiting=4, vllm:kv_cache_usage_perc=0.8", "vllm:num_requests_waiting=4, vllm:kv_cache_usage_perc=0.5"} {
		waited, pods := play(Settings{"scale-on": gauges})
		// One that costs up to a tenth more counts as costing as much.
		rivals := slices.DeleteFunc(slices.Clone(targets), func(r result) bool { return r.pods > 1.1*pods })
		if len(rivals) == 0 || len(rivals) == len(targets) || slices.ContainsFunc(rivals, func(r result) bool { return r.waited <= waited }) {
			t.Errorf("%s does not wait less than a concurrency target that costs as much", gauges)
		}
	}
}
