package promise

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
)

const (
	drain   = 30 * second
	idleApp = "idle/app"
)

func init() {
	maps.Copy(named, pacedRollouts)
	maps.Copy(named, yieldingBuffers)
	maps.Copy(named, crashingRevisions)
}

// sixBusy is a gradual rollout of six pods, after some changes.
func sixBusy(cluster Cluster, expect Expectation, changes ...func(*Scenario)) Scenario {
	s := Scenario{
		Cluster: cluster, Story: []Event{at(0, Deploy{On: app})}, Length: 235 * second, Expect: expect,
		Services: []Service{{
			Name: app, Template: Template{Startup: 10 * second, GPUs: min(len(cluster.GPUs), 1)}, Load: Load{PerSecond: 2, Work: 2 * second}, RolloutDuration: 45 * second,
		}},
	}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func then(events ...Event) func(*Scenario) {
	return func(s *Scenario) { s.Story = append(s.Story, events...) }
}

func with(settings Settings) func(*Scenario) {
	return func(s *Scenario) { s.Services[0].Settings = settings }
}

func gpus(perNode ...int) Cluster { return Cluster{GPUs: perNode} }

var smooth = all(hardlyAnyWaits, completes(2, 45*second, 100*second))

// Behind two activators the same load takes seven pods, on stock too. That leaves one free place.
var onePodAtATime = completes(2, 45*second, 400*second)

var pacedRollouts = map[string]Scenario{
	"a gradual rollout with six of eight GPUs busy": sixBusy(gpus(8), all(smooth, neverGrows(1), warns(2, "RolloutTooFast", false))),
	"a gradual rollout of six pods in a quota of eight": sixBusy(Cluster{Quotas: map[string]int{"shop": 8}},
		all(smooth, neverGrows(1), noRefusalsAtAll, warns(2, "RolloutTooFast", false))),
	"a paced rollout across replicas with stock's rights": sixBusy(Cluster{GPUs: []int{4, 4}, HiddenNodes: true, Autoscalers: 3, WatchLag: second}, smooth),
	"a paced rollout behind two activators":               sixBusy(Cluster{GPUs: []int{8}, Activators: 2}, onePodAtATime),
	"a paced rollout in a quota behind two activators":    sixBusy(Cluster{Quotas: map[string]int{"shop": 8}, Activators: 2}, onePodAtATime),
	"a paced rollout with room to spare":                  sixBusy(gpus(20), all(hardlyAnyWaits, completes(2, 45*second, 80*second))),
	"a paced rollout with a tag":                          sixBusy(gpus(8), smooth, func(s *Scenario) { s.Services[0].Tagged = true }),
	"a paced rollout on two Routes":                       sixBusy(gpus(8), smooth, func(s *Scenario) { s.Services[0].SecondRoute = true }),
	"a paced rollout with a buffer":                       sixBusy(gpus(8), all(hardlyAnyWaits, completes(2, 45*second, 240*second)), with(Settings{"scale-buffer": "2"})),
	"a paced rollout of half the traffic": sixBusy(gpus(8), all(hardlyAnyWaits, gets(3, 50)), func(s *Scenario) {
		s.Story = append(s.Story, at(200*second, Split{On: app, Percent: map[int]int{2: 50, Latest: 50}}), at(210*second, Deploy{On: app}))
		s.Length = 6 * minute
	}),
	"the autoscaler is killed in a paced rollout": sixBusy(gpus(8), completes(2, 45*second, 5*minute), then(at(70*second, Restart{Down: 15 * second, Deaf: 5 * second}))),
	"the autoscaler stays away in a paced rollout": sixBusy(gpus(8), completes(2, 45*second, 180*second), then(at(70*second, Restart{Down: 4 * minute})),
		func(s *Scenario) { s.Length = 6 * minute }),
	"a second deploy in a paced rollout": sixBusy(gpus(8), all(hardlyAnyWaits, completes(3, 45*second, 330*second)), then(at(60*second, Deploy{On: app})),
		func(s *Scenario) { s.Length = 6 * minute }),
	"a rollback in a paced rollout": sixBusy(gpus(8), all(gets(1, 100), ends(1, 6), ends(2, 0)), then(at(60*second, Split{On: app, Percent: map[int]int{1: 100}}))),
	"later pods crash in a paced rollout": sixBusy(gpus(12), all(noneFails, warns(2, "RolloutStopped", true)), func(s *Scenario) {
		s.Story[0].Action = Deploy{On: app, With: Template{Flaw: LaterPodsCrash}}
	}),
	"a paced rollout with no GPU free": sixBusy(gpus(6), completes(2, 45*second, 6*minute), func(s *Scenario) { s.Length = 6 * minute }),
	"no GPU is free, and the load needs every pod": sixBusy(gpus(5), all(warns(1, "RolloutBlocked", true), keepsItsSize(0, 4*minute)),
		with(Settings{"max-scale": "5"})),
	"a paced Revision never has its initial-scale": sixBusy(Cluster{GPUs: []int{6}, WatchLag: 300 * time.Millisecond}, nil, with(Settings{"initial-scale": "6"}), func(s *Scenario) {
		s.Services[0].Startup, s.Services[0].Load, s.Services[0].RolloutDuration, s.Length = 5*second, steady(2), 2*minute, 80*second
		s.Story = []Event{at(second/2, Deploy{On: app}), at(30*second+second/2, Deploy{On: app, With: Template{GPUs: 2}})}
	}),
	"only half of a new Revision's min-scale fits": sixBusy(gpus(7), all(gets(2, 100), ends(2, 6)), with(Settings{"min-scale": "2", "max-scale": "6"}), atOnce),
	"a rollout that is not paced":                  sixBusy(gpus(8), completes(2, 45*second, 80*second), with(Settings{"inherit-scale-pace": "false"})),
	"a rollout at once does not fit":               sixBusy(gpus(8), warns(2, "RolloutNeedsRoom", true), atOnce),
}

// besideABuffer has an idle buffer of 5 in one namespace, and a Service with one pod in another.
func besideABuffer(cluster Cluster, buffer Settings, expect Expectation, story ...Event) Scenario {
	settings := Settings{"window": "10s", "scale-buffer": "5"}
	maps.Copy(settings, buffer)
	return Scenario{
		Cluster: cluster, Story: story, Length: 2 * minute, Expect: expect,
		Services: []Service{
			{Name: idleApp, Template: Template{Startup: 3 * second, GPUs: 1, Settings: settings}},
			{Name: app, Template: Template{Startup: 3 * second, GPUs: 1, Settings: Settings{"window": "10s", "max-scale": "4"}}, Load: steady(0.5)},
		},
	}
}

var (
	rises    = []Event{at(0, SetLoad{On: app, Load: steady(2.5)}), at(90*second, SetLoad{On: app, Load: steady(0.5)})}
	givesWay = all(has(4, 3*second+15*second), bufferKeeps(2), says(app, "wait for "+GPU+"; 3 spare pods gave way"),
		says(idleApp, "3 spare pods give way: a Revision of another namespace waits for "+GPU), says(idleApp, "3 spare pods wait for "+GPU))
)

func hopeless(cluster Cluster, least int32, template Template) Scenario {
	template.Settings = Settings{"initial-scale": "4"}
	return besideABuffer(cluster, nil, bufferKeeps(least), at(0, Deploy{On: app, With: template}), at(20*second, Deploy{On: app, With: template}))
}

var yieldingBuffers = map[string]Scenario{
	"an idle buffer holds the GPUs that a neighbour needs": besideABuffer(gpus(6), nil, givesWay, rises...),
	"a buffer gives way with stock's rights":               besideABuffer(Cluster{GPUs: []int{6}, HiddenNodes: true}, nil, givesWay, rises...),
	"a buffer gives way across replicas and small nodes":   besideABuffer(Cluster{GPUs: []int{1, 1, 2, 2}, HiddenNodes: true, Autoscalers: 3}, nil, givesWay, rises...),
	"a buffer gives up its last pod, and its Revision stays Ready": func() Scenario {
		s := besideABuffer(Cluster{GPUs: []int{6}, HiddenNodes: true}, nil, all(bufferKeeps(0), neverFails(idleApp)),
			at(0, SetLoad{On: app, Load: steady(4)}), at(3*minute, SetLoad{On: app, Load: steady(0.5)}))
		s.Services[1].Settings, s.Length = Settings{"window": "10s", "max-scale": "6"}, 5*minute
		return s
	}(),
	"a buffer without room probes for some, and withdraws": {
		Cluster: gpus(1),
		Services: []Service{
			{Name: idleApp, Template: Template{Startup: 3 * second, GPUs: 1, Settings: Settings{"window": "10s", "scale-buffer": "2"}}},
			{Name: app, From: second, Template: Template{Startup: 3 * second, GPUs: 1, Settings: Settings{"min-scale": "1"}}},
		},
		Length: 10 * minute,
		Expect: func(t Trial) error {
			buffer := t.Headroom.Services[idleApp].Revisions[0]
			probe := buffer.First(2*minute, func(s State) bool { return s.Asked > 0 })
			if _, most := buffer.Asked(2*minute, Never); probe == Never || most != 1 || buffer.At(probe+5*second).Asked != 0 || buffer.At(probe+5*second).Ready != "True" {
				return fmt.Errorf("it asks for %d pods at %v", most, probe)
			}
			return nil
		},
	},
	"a buffer keeps its room": besideABuffer(gpus(6), Settings{"scale-buffer-yield": "false"}, bufferKeeps(5), rises...),
	"a buffer gives way to a pod of two GPUs": besideABuffer(gpus(3, 3), nil, all(bufferKeeps(3), gets(2, 100)),
		at(0, Deploy{On: app, With: Template{GPUs: 2, Settings: Settings{"max-scale": "1"}}}), at(minute, SetLoad{On: app})),
	"pods that select no node cost a buffer nothing":           hopeless(Cluster{GPUs: []int{6}, HiddenNodes: true}, 5, Template{Flaw: WrongSelector}),
	"pods that lack a volume cost a buffer nothing":            hopeless(Cluster{GPUs: []int{6}, HiddenNodes: true}, 5, Template{Flaw: MissingVolume}),
	"pods larger than any node cost a buffer nothing":          hopeless(gpus(6), 5, Template{GPUs: 7}),
	"pods larger than any hidden node cost a buffer one a try": hopeless(Cluster{GPUs: []int{6}, HiddenNodes: true}, 4, Template{GPUs: 7}),
}

var crashingRevisions = map[string]Scenario{
	"a first Revision that crashes holds the only GPU": {
		Cluster:  gpus(1),
		Services: []Service{{Name: app, From: second, Template: Template{Startup: 5 * second, GPUs: 1, Flaw: Crashes}}},
		Story:    []Event{at(30*second, Deploy{On: app})},
		Length:   2 * minute,
		Expect: func(t Trial) error {
			if routed := t.Headroom.Services[app].Revisions[1].RoutedAt(); routed > 30*second+drain+15*second {
				return fmt.Errorf("its fix is routed at %v", routed)
			}
			return nil
		},
	},
	"a Revision that crashes as it wakes is replaced":     crashesAsItWakes(gpus(8)),
	"a Revision that crashes as it wakes holds every GPU": crashesAsItWakes(gpus(4)),
}

func crashesAsItWakes(cluster Cluster) Scenario {
	return Scenario{
		Cluster:  cluster,
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, GPUs: 1, Flaw: LaterPodsCrash, Timeout: minute, Settings: Settings{"window": "10s", "max-scale": "4"}}}},
		Story:    []Event{at(0, SetLoad{On: app, Load: steady(1)}), at(20*second, Deploy{On: app})},
		Length:   2 * minute,
		Expect: all(gets(2, 100), func(t Trial) error {
			ours, stock := t.Headroom.Services[app].Revisions, t.Stock.Services[app].Revisions
			if before, after := ours[0].At(19*second).Asked, ours[0].At(ours[1].RoutedAt()+5*second).Asked; before != 4 || after != 0 || stock[0].At(minute).Asked != 4 {
				return fmt.Errorf("v1 has %d pods, and %d once it is replaced; on stock it keeps %d", before, after, stock[0].At(minute).Asked)
			}
			return nil
		}),
	}
}

func all(expectations ...Expectation) Expectation {
	return func(t Trial) error {
		var errs []error
		for _, expect := range expectations {
			errs = append(errs, expect(t))
		}
		return errors.Join(errs...)
	}
}

func atOnce(s *Scenario) { s.Services[0].RolloutDuration = 0 }

func version(t Trial, n int) *Timeline { return t.Headroom.Services[app].Revisions[n-1] }

func hardlyAnyWaits(t Trial) error {
	ours := t.Headroom.Services[app]
	if late := ours.WaitedOver(5 * second); ours.Failed() > 0 || 100*late > len(ours.Requests) {
		return fmt.Errorf("of %d requests %d fail and %d wait over 5 s; on stock %d wait", len(ours.Requests), ours.Failed(), late, t.Stock.Services[app].WaitedOver(5*second))
	}
	return nil
}

// completes demands that a Revision's traffic takes at least so long to move, and has all moved by some time.
func completes(n int, least, by time.Duration) Expectation {
	return func(t Trial) error {
		v := version(t, n)
		if done := v.First(0, func(s State) bool { return s.Percent == 100 }); done > by || done-v.RoutedAt() < least-second {
			return fmt.Errorf("v%d's traffic begins at %v, and has all come at %v", n, v.RoutedAt(), done)
		}
		return nil
	}
}

func gets(n, percent int) Expectation {
	return func(t Trial) error {
		if last := version(t, n).At(Never); last.Percent != percent {
			return fmt.Errorf("v%d ends as %v", n, last)
		}
		return nil
	}
}

func ends(n int, pods int32) Expectation {
	return func(t Trial) error {
		if last := version(t, n).At(Never); last.Asked != pods || last.ReadyPods != pods {
			return fmt.Errorf("v%d ends as %v", n, last)
		}
		return nil
	}
}

func neverGrows(n int) Expectation {
	return func(t Trial) error {
		moments := version(t, n).Between(0, Never)
		for i, m := range moments[1:] {
			if m.Asked > moments[i].Asked {
				return fmt.Errorf("v%d takes a pod back at %v", n, m.At)
			}
		}
		return nil
	}
}

func warns(n int, reason string, wanted bool) Expectation {
	return func(t Trial) error {
		if at := version(t, n).First(0, func(s State) bool { return strings.Contains(s.Warnings, reason) }); (at != Never) != wanted {
			return fmt.Errorf("v%d has the Warning %s: %v", n, reason, !wanted)
		}
		return nil
	}
}

func has(pods int32, by time.Duration) Expectation {
	return func(t Trial) error {
		if at := version(t, 1).First(0, func(s State) bool { return s.ReadyPods >= pods }); at > by {
			return fmt.Errorf("it has %d pods at %v", pods, at)
		}
		return nil
	}
}

// bufferKeeps demands that the buffer goes down to just so many pods, and comes back.
func bufferKeeps(least int32) Expectation {
	return func(t Trial) error {
		buffer := t.Headroom.Services[idleApp].Revisions[0]
		if asked, _ := buffer.Asked(0, Never); buffer.At(0).ReadyPods != 5 || asked != least || buffer.At(Never).ReadyPods != 5 {
			return fmt.Errorf("the buffer goes from %d pods by %d to %d", buffer.At(0).ReadyPods, asked, buffer.At(Never).ReadyPods)
		}
		return nil
	}
}

func neverFails(service string) Expectation {
	return func(t Trial) error {
		if at := t.Headroom.Services[service].Revisions[0].First(0, func(s State) bool { return s.Ready == "False" }); at != Never {
			return fmt.Errorf("%s is failed at %v", service, at)
		}
		return nil
	}
}

func says(service, text string) Expectation {
	return func(t Trial) error {
		if t.Headroom.Services[service].Revisions[0].First(0, func(s State) bool { return strings.Contains(s.Room, text) }) == Never {
			return fmt.Errorf("explain never says %q of %s", text, service)
		}
		return nil
	}
}
