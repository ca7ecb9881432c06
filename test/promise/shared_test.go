package promise

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
	"github.com/headroom/headroom/test/internal/virtual"
)

const otherApp = "lab/app"

func init() { maps.Copy(named, sharedClusters) }

func model(name string, settings Settings, load Load) Service {
	return Service{Name: name, Template: Template{Startup: 5 * second, GPUs: 1, Settings: settings}, Load: load}
}

func shared(cluster Cluster, services []Service, length time.Duration, expect Expectation, story ...Event) Scenario {
	services = slices.Clone(services)
	for i := range services {
		services[i].GPUs = min(services[i].GPUs, len(cluster.GPUs))
	}
	return Scenario{Cluster: cluster, Services: services, Story: story, Length: length, Expect: expect}
}

func quota(pods int) Cluster { return Cluster{Quotas: map[string]int{"shop": pods}} }

var (
	oneGPUJob  = Job{Namespace: "shop", Pods: 1, GPUs: 1, For: minute}
	fourSpare  = []Service{model(app, Settings{"scale-buffer": "4"}, Load{})}
	busyBuffer = []Service{model(app, Settings{"scale-buffer": "3"}, steady(0.5))}
	keptWarm   = Settings{"keep-warm": "2h"}
)

// wakesBesideABuffer has an idle buffer on all four GPUs, and a Service at zero whose requests time out after 15 s.
func wakesBesideABuffer(expect Expectation, story ...Event) Scenario {
	waker := model(app, Settings{"initial-scale": "0", "max-scale": "2"}, Load{})
	waker.Timeout = 15 * second
	return shared(gpus(4), []Service{model(idleApp, Settings{"scale-buffer": "4"}, Load{}), waker}, 2*minute, expect, append([]Event{at(0, SetLoad{On: app, Load: steady(1)})}, story...)...)
}

// called gives a Service one request.
func called(service string, when time.Duration) []Event {
	return []Event{at(when-second, SetLoad{On: On(service), Load: steady(1)}), at(when+second/2, SetLoad{On: On(service)})}
}

var sharedClusters = map[string]Scenario{
	"a Service wakes beside a buffer that has every GPU": wakesBesideABuffer(all(noneFails, placed(app, 1, 0, 8*second))),
	"an idle floor gives up its last pod": shared(gpus(3), []Service{model(idleApp, Settings{"service-min-scale": "2"}, Load{}), model(app, Settings{"max-scale": "3"}, steady(0.5))},
		4*minute, all(noneFails, sized(idleApp, minute, 0), sized(idleApp, Never, 2), neverFails(idleApp)), at(0, SetLoad{On: app, Load: steady(2.5)}), at(2*minute, SetLoad{On: app})),
	"an idle Service whose buffer fills its quota is redeployed": shared(quota(4), []Service{{Name: app, Template: Template{Startup: 2 * second, ProgressDeadline: 16 * second, Settings: Settings{"scale-buffer": "5"}}}},
		2*minute, all(completes(2, 0, 30*second), ends(2, 4), giverIsNeverRefused), at(0, Deploy{On: app})),
	"a floor fills a quota, and a canary is deployed": in(quota(4), alone(Template{Startup: 2 * second, ProgressDeadline: 14 * second, Settings: Settings{"service-min-scale": "4"}},
		steady(0.2), 2*minute, at(0, Canary{On: app, Prev: 1, Percent: 10}), at(0, Deploy{On: app}))),
	"a node is lost while a replaced Revision still has pods": alone(Template{Startup: 10 * second, Settings: Settings{"activation-scale": "3"}}, steady(0.5), 4*minute,
		at(0, Deploy{On: app}), at(60*second, LoseNode{}), at(150*second, AddNode{})),
	"a replaced Revision whose pod flaps gives that up": alone(Template{Startup: second, Timeout: minute, ProgressDeadline: 8 * second, Settings: Settings{"max-scale": "8", "window": "10s"}}, Load{PerSecond: 0.5, Work: 3 * second}, 3*minute,
		at(0, Deploy{On: app, With: Template{Flaw: FirstPodFlaps}}), at(20*second, Deploy{On: app})),
	"two buffers want the last GPU": shared(gpus(3), []Service{model(app, Settings{"scale-buffer": "1"}, steady(0.5)), model(otherApp, Settings{"scale-buffer": "1"}, steady(0.5))}, 4*minute, noPodGoes),
	"two idle buffers want the only GPU": shared(gpus(1), []Service{model(app, Settings{"scale-buffer": "1", "initial-scale": "0"}, Load{}), model(otherApp, Settings{"scale-buffer": "1", "initial-scale": "0"}, Load{})},
		4*minute, noPodGoes),
	"two buffers want the last GPU of a quota": shared(quota(5), []Service{model(app, Settings{"scale-buffer": "1"}, steady(0.5)), model("shop/other", Settings{"scale-buffer": "1"}, steady(0.5))}, 4*minute, noPodGoes),
	"a needed pod is killed while a spare one is pending": shared(gpus(3), []Service{model(idleApp, Settings{"scale-buffer": "3"}, Load{}), model(app, Settings{"min-scale": "2"}, steady(0.5))},
		2*minute, placed(app, 2, second, 3*second), at(0, KillPod{On: app})),
	"kserve#1247: a first start finds no GPU before its deadline": shared(gpus(1),
		[]Service{{Name: app, From: 5 * second, Template: Template{Startup: 5 * second, GPUs: 1, ProgressDeadline: minute}}}, 6*minute,
		completes(1, 0, 5*minute+10*second), at(0, Job{Namespace: "lab", Pods: 1, GPUs: 1, For: 5 * minute})),
	"a first start gets its GPU late, and then never gets ready": shared(gpus(1),
		[]Service{{Name: app, From: 5 * second, Template: Template{Startup: 5 * second, GPUs: 1, ProgressDeadline: minute, Flaw: NeverStarts}}}, 10*minute,
		all(sized(app, 5*minute+50*second, 1), sized(app, 10*minute, 0), ends(1, 0)), at(0, Job{Namespace: "lab", Pods: 1, GPUs: 1, For: 5 * minute})),
	"a first start that has its GPU and fails is not tried again": shared(gpus(1),
		[]Service{{Name: app, From: second, Template: Template{Startup: 5 * second, GPUs: 1, ProgressDeadline: minute, Flaw: NeverStarts}}}, 4*minute, warns(1, "Retrying", false)),

	"a Job takes an idle buffer's GPUs": shared(gpus(4), fourSpare, 2*minute, all(jobsWait(8*second), says(app, "a pod of another namespace waits for "+GPU), ends(1, 4)),
		at(0, Job{Namespace: "lab", Pods: 2, GPUs: 1, For: minute})),
	"a Job takes a busy Service's spare GPU": shared(gpus(4), busyBuffer, 2*minute, all(jobsWait(8*second), noneFails, noneWaits, says(app, "Job job-0 waits for "+GPU)), at(0, oneGPUJob)),
	"Jobs come one after another":            shared(gpus(4), fourSpare, 2*minute, jobsWait(8*second), at(0, oneGPUJob), at(10*second, oneGPUJob), at(20*second, oneGPUJob)),
	"a Job takes the GPUs of a buffer in another team's quota": shared(Cluster{GPUs: []int{4}, Quotas: map[string]int{"shop": 5}}, busyBuffer, 2*minute,
		all(jobsWait(10*second), noneFails, giverIsNeverRefused), at(0, Job{Namespace: "lab", Pods: 3, GPUs: 1, For: minute})),
	"a Job takes the GPU of a buffer that fills its quota": shared(Cluster{GPUs: []int{4}, Quotas: map[string]int{"shop": 4}}, fourSpare, 2*minute,
		all(jobsWait(drain+3*second), giverIsNeverRefused), at(0, Job{Namespace: "lab", Pods: 1, GPUs: 1, For: minute})),
	"three warm pods give way in a quota with room for one more": shared(Cluster{GPUs: []int{3}, Quotas: map[string]int{"shop": 4}},
		[]Service{model(app, keptWarm, Load{}), model("shop/b", keptWarm, Load{}), model("shop/c", keptWarm, Load{})}, 2*minute,
		all(jobsWait(10*second), noRefusalsAtAll), at(0, Job{Namespace: "lab", Pods: 3, GPUs: 1, For: minute})),
	"a Job is larger than any node": shared(gpus(2, 2), fourSpare, minute, noPodGoes, at(0, Job{Namespace: "lab", Pods: 1, GPUs: 3, For: minute})),
	"a Job takes a floor's room in a quota": shared(quota(4), []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"service-min-scale": "4"}}}}, 3*minute,
		all(jobsWait(15*second), giverIsNeverRefused, ends(1, 4)), at(0, Job{Namespace: "shop", Pods: 1, For: minute})),
	"a Job takes a buffer's room in a quota": shared(quota(4), fourSpare, 3*minute, all(jobsWait(15*second), giverIsNeverRefused, ends(1, 4)), at(0, Job{Namespace: "shop", Pods: 1, For: minute})),
	"a Service wakes in a quota that a buffer fills": shared(quota(4), append([]Service{model("shop/other", Settings{"initial-scale": "0", "max-scale": "1"}, Load{})}, fourSpare...), 2*minute,
		all(placed("shop/other", 1, 0, 15*second), giverIsNeverRefused), at(0, SetLoad{On: "shop/other", Load: steady(0.5)})),
	"the autoscaler dies just after it has released a pod": shared(gpus(4), busyBuffer, 3*minute, all(noneFails, jobsWait(12*second)), at(0, oneGPUJob), at(1500*time.Millisecond, Restart{Down: 2 * second})),
	"the autoscaler dies while a program stops":            shared(gpus(4), busyBuffer, 3*minute, all(noneFails, jobsWait(12*second)), at(0, oneGPUJob), at(3500*time.Millisecond, Restart{Down: 2 * second})),

	"a warm pod stays for its time": shared(gpus(1), []Service{model(app, Settings{"keep-warm": "4m"}, Load{})}, 8*minute, all(noneWaits, sized(app, 290*second, 1), sized(app, 340*second, 0)), called(app, 60*second)...),
	"a warm pod outlasts a restart, and no longer": shared(gpus(1), []Service{model(app, Settings{"keep-warm": "5m"}, steady(0.5))}, 7*minute, all(sized(app, 290*second, 1), sized(app, 340*second, 0)),
		at(0, SetLoad{On: app}), at(3*minute, Restart{Down: 5 * second})),
	"a warm pod gives way, and is not asked for again":    shared(gpus(1), []Service{model(app, keptWarm, Load{})}, 10*minute, all(jobsWait(8*second), sized(app, 0, 1), sized(app, 10*second, 0), neverGrows(1), neverFails(app)), at(second, oneGPUJob)),
	"a warm pod whose node is lost leaves no pod pending": shared(gpus(1), []Service{model(app, keptWarm, Load{})}, 7*minute, sized(app, 5*minute+50*second, 0), at(5*minute, LoseNode{})),
	"the longest unused warm pod goes first, and before a buffer": shared(gpus(4),
		[]Service{model(app, Settings{"scale-buffer": "1"}, steady(0.5)), model(idleApp, keptWarm, steady(0.5)), model(otherApp, keptWarm, steady(0.5))}, 4*minute,
		all(sized(otherApp, 140*second, 0), sized(idleApp, 140*second, 1), sized(idleApp, 170*second, 0), sized(app, 170*second, 2)),
		at(0, SetLoad{On: otherApp}), at(20*second, SetLoad{On: idleApp}), at(2*minute, oneGPUJob), at(150*second, oneGPUJob)),
	"a buffer takes a warm pod's GPU": shared(gpus(2), []Service{model(app, nil, steady(0.5)), model(idleApp, keptWarm, Load{})}, 2*minute, all(placed(app, 2, 0, 10*second), sized(idleApp, Never, 0)),
		at(0, Edit{On: app, Revision: 1, Settings: Settings{"scale-buffer": "1"}})),
	"a warm Revision is replaced": shared(gpus(4), []Service{model(app, keptWarm, Load{})}, 3*minute, all(ends(1, 0), ends(2, 1)), at(0, Deploy{On: app})),

	"a spare-limit binds buffers, floors and warm pods": shared(gpus(12), []Service{
		model(app, Settings{"scale-buffer": "5", "scale-buffer-yield": "false"}, steady(0.5)), model("shop/floor", Settings{"service-min-scale": "2"}, Load{}), model("shop/warm", keptWarm, Load{}), model(otherApp, keptWarm, Load{}),
	}, 2*minute, all(sized(app, 10*second, 2), sized("shop/floor", Never, 2), sized("shop/warm", 10*second, 0), sized(otherApp, Never, 1), warns(1, "BufferLimited", true)),
		at(0, Annotate{On: app, Namespace: true, Settings: Settings{"spare-limit": GPU + "=3, pods=20"}})),
	"a Namespace locks its settings": shared(gpus(6), []Service{model(app, Settings{"scale-buffer": "5", "scale-buffer-max": "5", "scale-buffer-yield": "false"}, Load{})}, 2*minute,
		all(sized(app, 10*second, 2), jobsWait(8*second), warns(1, "SettingLocked", true)),
		at(0, Annotate{On: app, Namespace: true, Settings: Settings{"scale-buffer-max": "2", "locked": "scale-buffer-max, scale-buffer-yield"}}), at(minute, Job{Namespace: "lab", Pods: 5, GPUs: 1, For: minute})),
	"a quota comes after a buffer that keeps its room": shared(gpus(8), []Service{model(app, Settings{"scale-buffer": "5", "scale-buffer-yield": "false"}, Load{})}, 2*minute,
		all(sized(app, 0, 5), sized(app, 10*second, 3), ends(1, 3)), at(second, SetQuota{Namespace: "shop", Pods: 3})),
}

// sized demands that a Service's first Revision asks for so many pods at a time.
func sized(service string, when time.Duration, pods int32) Expectation {
	return func(t Trial) error {
		state := t.Headroom.Services[service].Revisions[0].At(when)
		return faultIf(state.Asked != pods, "at %v %s asks for %d pods, want %d", when, service, state.Asked, pods)
	}
}

// placed demands that a Service's first Revision has so many pods on nodes, at some moment from one time until another.
func placed(service string, pods int32, from, until time.Duration) Expectation {
	return func(t Trial) error {
		v := t.Headroom.Services[service].Revisions[0]
		asked := max(v.First(from, func(s State) bool { return s.Asked >= pods }), from)
		if v.At(from).Asked >= pods {
			asked = from
		}
		got := v.First(asked, func(s State) bool { return s.Placed >= pods })
		return faultIf(v.At(asked).Placed < pods && got-asked > until-from, "%s asks for %d pods at %v, and they are placed at %v", service, pods, asked, got)
	}
}

func jobsWait(most time.Duration) Expectation {
	return func(t Trial) error {
		for _, wait := range t.Headroom.JobWaits {
			if wait > most {
				return fmt.Errorf("the Jobs' pods wait for %v", t.Headroom.JobWaits)
			}
		}
		return faultIf(len(t.Headroom.JobWaits) == 0, "there is no Job")
	}
}

func giverIsNeverRefused(t Trial) error {
	refusals := version(t, 1).Refusals
	return faultIf(len(refusals) > 0, "v1 is refused: %v", refusals)
}

func noPodGoes(t Trial) error {
	for name, history := range t.Headroom.Services {
		v := history.Revisions[0]
		if when := v.First(0, func(s State) bool { return s.Placed < v.At(0).Placed }); when != Never {
			return fmt.Errorf("%s loses a pod at %v", name, when)
		}
	}
	return nil
}

// manyModels has 200 models on 20 GPUs. A request of 10 s comes every 30 s, for a model that is drawn by Zipf's law.
func manyModels(length time.Duration) Scenario {
	const models, exponent = 200, 1.5
	s := Scenario{Cluster: Cluster{GPUs: []int{4, 4, 4, 4, 4}, Settings: Settings{"keep-warm": "2h"}}, Length: length}
	var weights []float64
	var sum float64
	for i := range models {
		s.Services = append(s.Services, Service{Name: fmt.Sprintf("team%d/model%03d", i%10, i), Template: Template{Startup: minute, GPUs: 1, Settings: Settings{"initial-scale": "0"}}})
		weights = append(weights, math.Pow(float64(i+1), -exponent))
		sum += weights[i]
	}
	random := rand.New(rand.NewPCG(*firstSeed, 0))
	for when := 30 * second; when < length; when += 30 * second {
		i := 0
		for draw := random.Float64() * sum; draw > weights[i] && i < models-1; i++ {
			draw -= weights[i]
		}
		name := On(s.Services[i].Name)
		s.Story = append(s.Story, at(when-second, SetLoad{On: name, Load: Load{PerSecond: 1, Work: 10 * second}}), at(when+second/2, SetLoad{On: name}))
	}
	return s
}

func TestManyModelsOnFewGPUs(t *testing.T) {
	if *modelHours == 0 {
		t.Skip("It runs with make models")
	}
	trial := virtual.PlayModes(t, manyModels(time.Duration(*modelHours*float64(time.Hour))), "active")[0]
	var requests, waited, waitedOnStock int
	for name, ours := range trial.Headroom.Services {
		stock := trial.Stock.Services[name]
		requests, waited, waitedOnStock = requests+len(ours.Requests), waited+ours.WaitedOver(Noticeable), waitedOnStock+stock.WaitedOver(Noticeable)
		if ours.Failed() > stock.Failed() {
			t.Errorf("%s fails %d requests, and %d on stock", name, ours.Failed(), stock.Failed())
		}
	}
	if t.Logf("Of %d requests %d wait, and %d on stock", requests, waited, waitedOnStock); requests == 0 || 2*waited > waitedOnStock {
		t.Error("That is over half as many")
	}
}
