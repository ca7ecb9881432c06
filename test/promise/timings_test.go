package promise

import (
	"slices"
	"testing"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
	"github.com/headroom/headroom/test/internal/virtual"
)

// These faults need a timing that no short story gives, so one draw decides.
func TestFaultsOfTiming(t *testing.T) {
	for name, c := range timings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trial := virtual.Play(t, c.Scenario)
			if slices.ContainsFunc(trial.Violations(), func(v Violation) bool { return v.Check == c.check }) {
				t.Error(trial)
			}
		})
	}
}

var timings = map[string]struct {
	check Check
	Scenario
}{
	"a pod that the quota refuses is not kept for a random load": {NoRefusals, Scenario{
		Cluster: Cluster{Activators: 1, Autoscalers: 2, Quotas: map[string]int{"lab": 3}},
		Services: []Service{
			{Name: "shop/app1", Template: Template{Startup: 20 * second, Spread: 10 * second, Concurrency: 2, Timeout: minute, ProgressDeadline: 3 * minute, Settings: Settings{"inherit-scale-timeout": "20s", "max-scale": "20", "min-scale": "1", "scale-buffer": "10", "target-burst-capacity": "0", "window": "10s"}}, Load: Load{PerSecond: 3, Work: 100 * time.Millisecond, Random: true}},
			{Name: "lab/app2", Template: Template{Startup: 10 * second, Spread: 10 * second, Timeout: minute, ProgressDeadline: 3 * minute, Settings: Settings{"max-scale": "20", "window": "10s"}}, Load: Load{PerSecond: 1, Work: 500 * time.Millisecond, Random: true}},
		},
		Story:  []Event{at(0, Deploy{On: "lab/app2"})},
		Length: 216 * second,
		Seed:   10196,
	}},
	"a failed fiber Revision is not routed for its gateway's last word": {Served, Scenario{
		Cluster: Cluster{Activators: 4, Autoscalers: 1, GPUs: []int{9, 10}, WatchLag: 3 * second},
		Services: []Service{
			{Name: "shop/app1", Template: Template{Startup: 20 * second, GPUs: 1, Timeout: 15 * second, ProgressDeadline: 3 * minute, Settings: Settings{"inherit-scale": "false", "max-scale": "20", "scale-buffer": "auto"}}, Load: Load{PerSecond: 2, Work: second}},
			{Name: "shop/app2", Template: Template{Startup: 10 * second, Spread: 2 * second, GPUs: 1, ProgressDeadline: 30 * second, Settings: Settings{"max-scale": "8", "scale-buffer": "auto", "scale-on": "no_such_gauge=1"}}, Load: Load{PerSecond: 1, Work: second, Random: true}},
			{Name: "lab/app3", Template: Template{Startup: 10 * second, Spread: 10 * second, Concurrency: 2, GPUs: 1, Timeout: minute, Settings: Settings{"max-scale": "12"}}, Load: Load{PerSecond: 3, Work: 100 * time.Millisecond}, RolloutDuration: 45 * second},
			{Name: "fibers/app", Template: Template{Startup: second, HomeStartup: 30 * second, Concurrency: Unlimited, ProgressDeadline: 4 * minute, Settings: Settings{"fiber-mode": "reuse", "fiber-template": Zygote, "fibers-per-home": "100", "window": "10s"}}, Load: Load{PerSecond: 1, Work: 3 * second}},
		},
		Story: []Event{
			at(0, SetLoad{On: "shop/app2", Load: Load{PerSecond: 1, Work: second}}),
			at(0, YieldHome{On: "fibers/app"}),
			at(500*time.Millisecond, YieldHome{On: "fibers/app"}),
			at(second, Deploy{On: "fibers/app", With: Template{Flaw: HomesNeverStart}}),
			at(6*second, KillHome{On: "fibers/app"}),
			at(20*second, Hang{On: "lab/app3", Revision: 1}),
		},
		Length: 148 * second,
		Seed:   10586,
	}},
	"a size that is taken back before the cache shows it is undone": {True, Scenario{
		Cluster: Cluster{Activators: 1, Autoscalers: 3, GPUs: []int{6}, HiddenNodes: true, WatchLag: second},
		Services: []Service{
			{Name: "lab/app1", Template: Template{Startup: 20 * second, Spread: 2 * second, Concurrency: 2, GPUs: 1, Timeout: minute, ProgressDeadline: 3 * minute, DefaultProbe: true, Settings: Settings{"initial-scale": "3", "scale-buffer": "auto", "scale-buffer-idle": "release"}}, Load: Load{PerSecond: 2, Work: 100 * time.Millisecond}},
			{Name: "shop/app2", Template: Template{Startup: 5 * second, Spread: 2 * second, GPUs: 1, Timeout: 15 * second, ProgressDeadline: 3 * minute, Settings: Settings{"inherit-scale-timeout": "20s", "max-scale": "12", "scale-buffer": "50%", "scale-schedule": "[{start: \"3 0 * * *\", duration: 2m, min-scale: 2, scale-buffer: 50%}]"}}, Load: Load{PerSecond: 0.2, Work: 100 * time.Millisecond}},
			{Name: "shop/app3", Template: Template{Startup: 5 * second, Spread: 2 * second, GPUs: 1, Timeout: 15 * second, ProgressDeadline: 3 * minute, Settings: Settings{"inherit-scale": "false", "max-scale": "12", "min-scale": "2", "window": "30s"}}, Load: Load{PerSecond: 0.2, Work: 2 * second}, RolloutDuration: 2 * minute, SecondRoute: true},
		},
		Story: []Event{
			at(0, Deploy{On: "shop/app2"}),
			at(20*second, Deploy{On: "shop/app3", With: Template{Flaw: FirstPodFlaps}}),
			at(22*second, KillPod{On: "shop/app3"}),
			at(82*second, Deploy{On: "shop/app2", With: Template{Flaw: NeverStarts}}),
		},
		Length: 272 * second,
		Seed:   21176,
	}},
	"a fiber Service that turns idle keeps its working Revision": {Served, Scenario{
		Cluster: Cluster{Activators: 1, Autoscalers: 3, WatchLag: 300 * time.Millisecond},
		Services: []Service{
			{Name: "lab/app1", Template: Template{Startup: 5 * second, Spread: 10 * second, Timeout: minute, ProgressDeadline: 3 * minute, Settings: Settings{"initial-scale": "3", "max-scale": "20", "scale-buffer": "10", "scale-buffer-idle": "release", "scale-on": "vllm:num_requests_waiting=4, vllm:kv_cache_usage_perc=0.6", "window": "10s"}}, Load: Load{PerSecond: 1, Work: 500 * time.Millisecond, Random: true}, RolloutDuration: 2 * minute, Tagged: true},
			{Name: "lab/app2", Template: Template{Startup: 10 * second, Spread: 10 * second, ProgressDeadline: 46 * second, Settings: Settings{"scale-buffer": "auto", "window": "30s"}}, Load: Load{PerSecond: 0.5, Work: 100 * time.Millisecond, Random: true}},
			{Name: "shop/app3", Template: Template{Startup: 20 * second, Spread: 2 * second, Concurrency: Unlimited, ProgressDeadline: 3 * minute, Settings: Settings{"scale-buffer": "auto", "scale-on": "no_such_gauge=1", "service-min-scale": "3"}}, Load: Load{PerSecond: 1, Work: 2 * second}},
			{Name: "fibers/app", Template: Template{Startup: second, HomeStartup: 10 * second, Concurrency: Unlimited, Settings: Settings{"fiber-template": Zygote, "fibers-per-home": "2", "min-fibers": "1", "window": "10s"}}, Load: Load{PerSecond: 3, Work: 3 * second, Random: true}},
		},
		Story: []Event{
			at(0, Hang{On: "shop/app3", Revision: 1}),
			at(0, SetLoad{On: "fibers/app", Load: Load{PerSecond: 0.2, Work: second, Random: true}}),
			at(500*time.Millisecond, Deploy{On: "fibers/app"}),
			at(20500*time.Millisecond, Deploy{On: "fibers/app", With: Template{Flaw: HomesNeverStart}}),
		},
		Length: 132 * second,
		Seed:   20712,
	}},
	"a gateway that Knative gives up on is not started again at once": {Settles, Scenario{
		Cluster: Cluster{Activators: 3, Autoscalers: 3, WatchLag: second},
		Services: []Service{
			{Name: "lab/app1", Template: Template{Startup: 45 * second, Spread: 10 * second, Concurrency: Unlimited, Timeout: minute, ProgressDeadline: 3 * minute, Settings: Settings{"initial-scale": "6", "scale-buffer": "50%"}}, Load: Load{PerSecond: 0.2, Work: 3 * second, Random: true}},
			{Name: "lab/app2", Template: Template{Startup: 20 * second, Spread: 10 * second, ProgressDeadline: 66 * second, Settings: Settings{"max-scale": "8", "min-scale": "2", "scale-buffer": "auto", "target-burst-capacity": "-1"}}, Load: Load{PerSecond: 3, Work: 2 * second}},
			{Name: "lab/app3", Template: Template{Startup: 10 * second, Settings: Settings{"initial-scale": "6", "service-min-scale": "3", "window": "10s"}}, Load: Load{PerSecond: 1, Work: second, Random: true}},
			{Name: "fibers/app", Template: Template{Startup: second, HomeStartup: 90 * second, Concurrency: Unlimited, ProgressDeadline: 4 * minute, Settings: Settings{"fiber-template": Zygote, "fibers-per-home": "2", "max-fibers": "16", "min-fibers": "6", "scale-on": "vllm:num_requests_waiting=4, vllm:kv_cache_usage_perc=0.6", "window": "30s"}}, Load: Load{PerSecond: 1, Work: 100 * time.Millisecond}},
		},
		Story: []Event{
			at(0, SetLoad{On: "lab/app1"}),
			at(0, SetLoad{On: "fibers/app", Load: Load{PerSecond: 0.5, Work: 3 * second}}),
			at(minute, YieldHome{On: "fibers/app"}),
			at(60500*time.Millisecond, Deploy{On: "fibers/app", With: Template{Flaw: HomesNeverStart}}),
			at(120500*time.Millisecond, YieldHome{On: "fibers/app"}),
		},
		Length: 206 * second,
		Seed:   25031,
	}},
}
