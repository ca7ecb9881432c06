package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// dice is a source of the choices that make up a Scenario.
type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

func (d dice) seconds(values ...float64) time.Duration {
	return time.Duration(oneOf(d, values...) * float64(time.Second))
}

// maybe sets a setting to one of some values.
func (d dice) maybe(s Settings, percent int, name string, values ...any) {
	if d.chance(percent) {
		s[name] = fmt.Sprint(oneOf(d, values...))
	}
}

// Generate returns a seed's Scenario. It knows what can happen to a cluster, and nothing of what Headroom gets wrong.
func Generate(seed uint64) Scenario {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	s := Scenario{Seed: seed, Cluster: Cluster{Activators: oneOf(d, 1, 1, 1, 2, 2, 3, 4), Autoscalers: oneOf(d, 1, 1, 1, 2, 3)}}
	if d.chance(25) {
		s.Cluster.WatchLag = d.seconds(0.3, 1, 3)
	}
	gpus, off := 0, d.chance(10)
	if d.chance(30) {
		gpus = 1
	}
	for i := range oneOf(d, 1, 1, 1, 2, 2, 3) {
		service := Service{Name: fmt.Sprintf("%s/app%d", oneOf(d, "shop", "shop", "lab"), i+1), Template: d.template(off), Load: d.load()}
		if service.GPUs = gpus; d.chance(25) {
			service.RolloutDuration = d.seconds(20, 45, 120)
		}
		s.Services = append(s.Services, service)
	}
	d.limitRoom(&s, gpus > 0)
	d.tellStory(&s)
	if !off && d.chance(10) {
		d.addHostile(&s)
	}
	// These have dice of their own, so that they leave the rest of a seed's story as it is.
	more := dice{rand.New(rand.NewPCG(seed, 1))}
	more.addRoutes(&s)
	if gpus > 0 {
		more.fillNodes(&s)
	}
	if fibers := (dice{rand.New(rand.NewPCG(seed, 2))}); !off && fibers.chance(20) {
		fibers.addFibers(&s)
	}
	if !off {
		dice{rand.New(rand.NewPCG(seed, 3))}.addFloors(&s)
	}
	return s
}

// addFloors draws windows that open once, since one that recurs would never let a Service settle.
func (d dice) addFloors(s *Scenario) {
	for _, service := range s.Services {
		d.maybe(service.Settings, 12, "service-min-scale", 1, 3, 4)
		d.maybe(service.Settings, 12, "scale-on", "vllm:num_requests_running=0.5", "vllm:num_requests_waiting=4, vllm:kv_cache_usage_perc=0.6", "no_such_gauge=1")
		if d.chance(12) {
			start, _ := s.Daily(d.seconds(-60, 0, 60))
			service.Settings["scale-schedule"] = fmt.Sprintf("[{start: %q, duration: %s, %s}]",
				start, oneOf(d, "30s", "2m", "12h"), oneOf(d, "min-scale: 3", "min-scale: 6", "scale-buffer: 2", "min-scale: 2, scale-buffer: 50%"))
		}
	}
}

func (d dice) addRoutes(s *Scenario) {
	for i := range s.Services {
		if service := &s.Services[i]; service.RolloutDuration > 0 {
			service.Tagged, service.SecondRoute = d.chance(25), d.chance(15)
		}
	}
}

// fillNodes may leave no GPU free at time 0, and deploy pods that take more of them or that no node can take.
func (d dice) fillNodes(s *Scenario) {
	s.Cluster.HiddenNodes = d.chance(40)
	if d.chance(20) {
		needed := 0
		for _, service := range s.Services {
			needed += service.GPUs * service.firstPods()
		}
		s.Cluster.GPUs = []int{needed}
	}
	for i, event := range s.Story {
		deploy, ok := event.Action.(Deploy)
		if !ok || deploy.Target() == hostileService || !d.chance(20) {
			continue
		}
		if d.chance(50) {
			deploy.With.GPUs = oneOf(d, 2, 2, slices.Max(s.Cluster.GPUs)+1)
		} else {
			deploy.With.Flaw = oneOf(d, WrongSelector, MissingVolume)
		}
		s.Story[i].Action = deploy
	}
}

// firstPods is the most that stock asks for before time 0.
func (s Service) firstPods() int {
	return int(max(s.Primed().count("min-scale"), s.count("initial-scale"), 1))
}

func (d dice) load() Load {
	if d.chance(12) {
		return Load{}
	}
	return Load{PerSecond: oneOf(d, 0.2, 0.5, 1, 1, 2, 3), Work: d.seconds(0.1, 0.5, 1, 1, 2, 3), Random: d.chance(40)}
}

func (d dice) template(off bool) Template {
	t := Template{
		Startup: d.seconds(2, 5, 5, 10, 20, 45), Spread: d.seconds(0, 0, 2, 10), Concurrency: oneOf(d, 0, 0, 0, 0, 0, 2, 10, Unlimited),
		Timeout: d.seconds(0, 0, 15, 60), DefaultProbe: d.chance(10), Settings: Settings{},
	}
	t.ProgressDeadline = oneOf(d, 0, 2*t.LongestStartup(), 3*time.Minute).Round(time.Second)
	d.maybe(t.Settings, 50, "window", "10s", "30s")
	d.maybe(t.Settings, 60, "max-scale", 8, 12, 20)
	d.maybe(t.Settings, 15, "min-scale", 1, 2)
	d.maybe(t.Settings, 20, "initial-scale", 3, 6)
	d.maybe(t.Settings, 25, "target-burst-capacity", -1, -1, 0)
	d.maybe(t.Settings, 10, "scale-down-delay", "30s")
	if off {
		t.Settings["inherit-scale"] = "false"
		return t
	}
	d.maybe(t.Settings, 5, "inherit-scale", false)
	d.maybe(t.Settings, 15, "inherit-scale-timeout", "20s")
	if d.maybe(t.Settings, 55, "scale-buffer", 1, 2, 5, 10, "50%", "auto", "auto"); t.Settings["scale-buffer"] != "" {
		d.maybe(t.Settings, 30, "scale-buffer-idle", "release")
	}
	return t
}

// limitRoom leaves from one pod more than stock needs at time 0 to several times as many.
func (d dice) limitRoom(s *Scenario, gpus bool) {
	needed, all := map[string]int{}, 0
	for _, service := range s.Services {
		pods := service.firstPods()
		needed[service.Namespace()], all = needed[service.Namespace()]+pods, all+pods
	}
	roomFor := func(pods int) int { return 1 + int(math.Ceil(float64(pods)*oneOf(d, 1, 1.3, 2, 3))) }
	if gpus {
		room := roomFor(all)
		s.Cluster.GPUs = oneOf(d, []int{room}, []int{room / 2, room - room/2})
	}
	for _, namespace := range slices.Sorted(maps.Keys(needed)) {
		if d.chance(25) {
			s.Cluster.Quotas = union(s.Cluster.Quotas, map[string]int{namespace: roomFor(needed[namespace])})
		}
	}
}

func (d dice) tellStory(s *Scenario) {
	deploys, at := map[string]int{}, time.Duration(0)
	for range 1 + d.IntN(4) {
		service := oneOf(d, s.Services...)
		on, revisions := On(service.Name), 1+deploys[service.Name]
		var action Action
		switch roll := d.IntN(100); {
		case roll < 45:
			action, deploys[service.Name] = Deploy{on, d.change()}, revisions
		case roll < 62 && revisions > 1:
			old, percent := 1+d.IntN(revisions-1), oneOf(d, 100, 100, 50, 10)
			action = Split{on, map[int]int{old: percent, Latest: 100 - percent}}
		case roll < 76:
			action = SetLoad{on, d.load()}
		case roll < 82:
			action = Hang{on, revisions}
		case roll < 87:
			action = KillPod{on}
		case roll < 90:
			action = LoseLease{Replica: d.IntN(s.Cluster.Autoscalers), For: d.seconds(5, 40)}
		case roll < 96:
			action = Restart{Replica: d.IntN(s.Cluster.Autoscalers), Down: d.seconds(2, 15, 60), Deaf: d.seconds(0, 3, 12)}
		default:
			action = LoseMetrics{d.seconds(10, 45, 120)}
		}
		s.Story = append(s.Story, Event{at, action})
		at += d.seconds(0.5, 2, 12, 20, 30, 60)
	}
	// Requests count for as long as the last Revision may be kept unready, and a while after.
	slowest := slices.MaxFunc(s.Services, func(a, b Service) int { return cmp.Compare(a.LongestStartup(), b.LongestStartup()) })
	s.Length = at + 2*slowest.LongestStartup() + time.Minute + d.seconds(10, 60)
}

// change is what a deploy changes.
func (d dice) change() (t Template) {
	if d.chance(35) {
		t.Flaw = oneOf(d, NeverStarts, Crashes, LaterPodsCrash, FirstPodFlaps)
	}
	if d.chance(15) {
		t.Concurrency = oneOf(d, 1, 1, 4, Unlimited)
	}
	return t
}

// Forged is annotations of Headroom's own, with values that no autoscaler wrote.
var Forged = []map[string]string{
	{"headroom.dev/state": `{"version":1,"value":{"learned":{"level":1,"peak":1,"serviceSeconds":1,"startupSeconds":1e10}}}`},
	{"headroom.dev/state": `{"version":1,"value":{"plan":{"phase":"Growing","claims":{"app":{"load":{"pods":1e300},"share":1}}}}}`},
	{"headroom.dev/load": `{"version":1,"value":{"pods":1e9}}`, "headroom.dev/warm": "100"},
	{"headroom.dev/state": "{"},
}

const hostileService = "hostile/app"

func (d dice) addHostile(s *Scenario) {
	s.Services = append(s.Services, Service{
		Name: hostileService, Hostile: true, Load: Load{PerSecond: 1, Work: time.Second},
		Template: Template{Startup: 2 * time.Second, Settings: Settings{"scale-buffer": "auto", "window": "10s"}, Annotations: oneOf(d, Forged...)},
	})
	s.Story = append(s.Story, Event{s.Story[len(s.Story)-1].At + time.Second, Deploy{On: hostileService}})
}
