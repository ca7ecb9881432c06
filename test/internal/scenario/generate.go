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
type dice struct {
	*rand.Rand
	// slowStarts and slowRequests mean that those take minutes. Such a Scenario lasts hours, so it has few requests.
	slowStarts, slowRequests bool
	// off means that nothing of Headroom's is turned on.
	off bool
}

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

func (d dice) seconds(values ...float64) time.Duration {
	return time.Duration(oneOf(d, values...) * float64(time.Second))
}

func (d dice) minutes(values ...float64) time.Duration { return 60 * d.seconds(values...) }

// maybe sets a setting to one of some values.
func (d dice) maybe(s Settings, percent int, name string, values ...any) {
	if d.chance(percent) {
		s[name] = fmt.Sprint(oneOf(d, values...))
	}
}

// Generate returns a seed's Scenario. It knows what can happen to a cluster, and nothing of what Headroom gets wrong.
func Generate(seed uint64) Scenario {
	d := dice{Rand: rand.New(rand.NewPCG(seed, 0))}
	// Of any ten seeds in a row, one is slow for certain.
	if d.off = d.chance(8); seed%10 == 0 || d.chance(3) {
		kind := d.IntN(3)
		d.slowStarts, d.slowRequests = kind != 0, kind != 1
	}
	s := Scenario{Seed: seed, Cluster: Cluster{Activators: oneOf(d, 1, 1, 1, 2, 2, 3, 4), Autoscalers: oneOf(d, 1, 1, 1, 2, 3)}}
	if d.chance(25) {
		s.Cluster.WatchLag = d.seconds(0.3, 1, 3)
	}
	if !d.off && d.chance(8) {
		s.Cluster.Settings = d.setting()
	}
	gpus := oneOf(d, 0, 0, 1)
	for i := range oneOf(d, 1, 1, 1, 2, 2, 3) {
		s.Services = append(s.Services, d.service(fmt.Sprintf("%s/app%d", oneOf(d, "shop", "shop", "lab"), i+1), gpus))
	}
	d.limitRoom(&s, gpus > 0)
	d.tellStory(&s)
	if !d.off && d.chance(10) {
		d.addHostile(&s)
	}
	if !d.off && d.chance(20) {
		d.addFibers(&s)
	}
	if !d.off {
		d.addFloors(&s)
		d.addSetUps(&s)
		d.addSharing(&s)
		for _, service := range s.Services {
			if service.Settings["scale-buffer"] == "auto" {
				d.maybe(service.Settings, 30, "scale-buffer-wait-time", "2s", "1m")
			}
		}
	}
	slices.SortStableFunc(s.Story, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
	allowForWork(&s)
	return s
}

// addSetUps varies the activators' part, the cluster's rollouts and the releases.
func (d dice) addSetUps(s *Scenario) {
	for _, service := range s.Services {
		d.maybe(service.Settings, 12, "one-queue", true, false)
	}
	if d.chance(8) {
		s.Cluster.RolloutDuration = d.seconds(5, 10)
	}
	for i, event := range s.Story {
		switch action := event.Action.(type) {
		case Deploy:
			if action.With.Flaw == "" && action.Target() != fiberService && d.chance(4) {
				action.With.Flaw = AnswersErrors
				s.Story[i].Action = action
			}
		case Canary:
			if d.chance(20) {
				action.Percent = 0
				s.Story[i].Action = action
			}
		}
	}
}

// addSharing keeps models warm, and has an administrator set bounds.
func (d dice) addSharing(s *Scenario) {
	for _, service := range s.Services {
		d.maybe(service.Settings, 15, "keep-warm", "2m", "12h")
	}
	first, at := s.Services[0], time.Duration(d.Float64()*float64(s.Length)/2).Truncate(time.Second)
	if d.chance(8) {
		s.Story = append(s.Story, Event{at, Annotate{On(first.Name), true, oneOf(d,
			Settings{"spare-limit": "pods=2"}, Settings{"spare-limit": GPU + "=1"}, Settings{"scale-buffer-max": "1", "locked": "scale-buffer-max, scale-buffer-yield"})}})
	}
	if _, limited := s.Cluster.Quotas[first.Namespace()]; !limited && d.chance(4) {
		s.Story = append(s.Story, Event{at, SetQuota{first.Namespace(), oneOf(d, 4, 8, 16)}})
	}
}

func (d dice) service(name string, gpus int) Service {
	s := Service{Name: name, Template: d.template(), Load: d.load()}
	if s.GPUs = gpus; d.chance(25) {
		s.RolloutDuration, s.Tagged, s.SecondRoute = d.seconds(20, 45, 120), d.chance(25), d.chance(15)
	}
	if s.Cache > 0 {
		s.Heavy = oneOf(d, 0, 0.3)
	}
	return s
}

func (d dice) load() Load {
	load := Load{PerSecond: oneOf(d, 0.2, 0.5, 1, 1, 2, 3, 5), Work: d.seconds(0.01, 0.1, 0.5, 1, 1, 2, 3), Random: d.chance(40)}
	switch {
	case d.chance(12):
		return Load{}
	case d.slowRequests:
		load.Work = d.minutes(1.5, 1.5, 3, 6, 12, 30)
	case d.slowStarts:
		load.PerSecond, load.Work = oneOf(d, 0.02, 0.05, 0.1), d.seconds(0.01, 1, 10, 30)
		return load
	case d.chance(15):
		load.Work = d.seconds(10, 20, 45)
	default:
		return load
	}
	load.PerSecond = oneOf(d, 0.5, 2, 3, 5, 8) / load.Work.Seconds()
	return load
}

// allowForWork makes each timeout long enough for the Service's requests.
func allowForWork(s *Scenario) {
	for i, service := range s.Services {
		if work := largest(s.loads(service, -Never, Never), Load.longestWork); service.RequestTimeout() < 2*work {
			s.Services[i].Timeout = (2 * work).Round(time.Second)
		}
	}
}

func (d dice) template() Template {
	t := Template{
		Startup: d.seconds(1, 2, 5, 5, 10, 20, 45), Spread: d.seconds(0, 0, 2, 10), Concurrency: oneOf(d, 0, 0, 0, 0, 0, 2, 10, Unlimited),
		Timeout: d.seconds(0, 0, 15, 60), DefaultProbe: d.chance(10), UnreadyWhileBusy: d.chance(2), Settings: d.knativeSettings(),
	}
	t.ProgressDeadline = oneOf(d, 0, 2*t.LongestStartup(), 3*time.Minute).Round(time.Second)
	if d.slowStarts {
		t.Startup, t.Timeout = d.minutes(1.5, 1.5, 3, 5, 8, 15), d.minutes(0, 1, 10, 30)
		t.Spread = oneOf(d, 0, t.Startup/10)
		// Knative's default is ten minutes, and a first Revision must start.
		if t.ProgressDeadline = oneOf(d, 0, 2*t.Startup, 4*t.Startup); t.ProgressDeadline == 0 && t.LongestStartup() >= 10*time.Minute {
			t.ProgressDeadline = 2 * t.Startup
		}
	}
	if t.Concurrency == Unlimited && d.chance(30) {
		t.Cache = 400
	}
	if d.off {
		t.Settings["inherit-scale"] = "false"
		return t
	}
	d.maybe(t.Settings, 5, "inherit-scale", false)
	d.maybe(t.Settings, 15, "inherit-scale-timeout", "20s", "20s", "5m")
	d.maybe(t.Settings, 8, "inherit-scale-surge", 1, "50%")
	d.maybe(t.Settings, 8, "inherit-scale-pace", false)
	d.maybe(t.Settings, 15, "warm-for-promotion", false)
	d.maybe(t.Settings, 3, "scaler-mode", "observe", "stock")
	d.addBuffer(t.Settings, 1, 2, 5, 10, "50%", "auto", "auto")
	return t
}

func (d dice) knativeSettings() Settings {
	s := Settings{}
	d.maybe(s, 50, "window", "10s", "30s")
	d.maybe(s, 60, "max-scale", 8, 12, 20)
	d.maybe(s, 15, "min-scale", 1, 2)
	d.maybe(s, 20, "initial-scale", 3, 6)
	d.maybe(s, 25, "target-burst-capacity", -1, -1, 0)
	d.maybe(s, 10, "scale-down-delay", "30s")
	d.maybe(s, 8, "target-utilization-percentage", 50, 90)
	d.maybe(s, 5, "panic-window-percentage", 40)
	d.maybe(s, 4, "activation-scale", 2, 3)
	d.maybe(s, 3, "scale-to-zero-pod-retention-period", "1m")
	d.maybe(s, 3, "metric-aggregation-algorithm", "weighted-exponential")
	if d.chance(3) {
		s["metric"], s["target"] = "rps", "1"
	}
	return s
}

func (d dice) addBuffer(s Settings, sizes ...any) {
	if d.maybe(s, 55, "scale-buffer", sizes...); s["scale-buffer"] != "" {
		d.maybe(s, 30, "scale-buffer-idle", "release")
		d.maybe(s, 6, "scale-buffer-yield", false)
		d.maybe(s, 10, "scale-buffer-min", 2)
		d.maybe(s, 10, "scale-buffer-max", 2, 6)
		d.maybe(s, 20, "scale-buffer-wait-percentage", 5)
	}
}

// setting returns one that can stand on any level.
func (d dice) setting() Settings {
	return oneOf(d,
		Settings{"scale-buffer": oneOf(d, "0", "2", "50%", "auto")}, Settings{"scale-buffer": "3"}, Settings{"service-min-scale": oneOf(d, "0", "3")},
		Settings{"scaler-mode": oneOf(d, "active", "observe", "stock")}, Settings{"inherit-scale": "false"})
}

// addFloors draws windows that open once, since one that recurs would never let a Service settle.
func (d dice) addFloors(s *Scenario) {
	for _, service := range s.Services {
		d.maybe(service.Settings, 12, "service-min-scale", 1, 3, 4)
		d.maybe(service.Settings, 12, "scale-on", "vllm:num_requests_running=0.5", "vllm:num_requests_waiting=4, vllm:kv_cache_usage_perc=0.6", "no_such_gauge=1")
		d.maybe(service.Settings, 4, "scale-on-endpoint", ":8000/metrics")
		if d.chance(12) {
			start, _ := s.Daily(d.seconds(-60, 0, 60))
			service.Settings["scale-schedule"] = fmt.Sprintf("[{start: %q, duration: %s, %s}]",
				start, oneOf(d, "30s", "2m", "12h"), oneOf(d, "min-scale: 3", "min-scale: 6", "scale-buffer: 2", "min-scale: 2, scale-buffer: 50%"))
		}
	}
}

// limitRoom leaves from the pods that stock needs at time 0 to several times as many.
func (d dice) limitRoom(s *Scenario, gpus bool) {
	needed, all := map[string]int{}, 0
	for _, service := range s.Services {
		pods := int(service.Primed().firstPods())
		needed[service.Namespace()], all = needed[service.Namespace()]+pods, all+pods
	}
	roomFor := func(pods int) int { return 1 + int(math.Ceil(float64(pods)*oneOf(d, 1, 1.3, 2, 3))) }
	if gpus {
		room := roomFor(all)
		s.Cluster.GPUs, s.Cluster.HiddenNodes = oneOf(d, []int{room}, []int{room}, []int{room / 2, room - room/2}, []int{room / 2, room - room/2}, []int{all}), d.chance(40)
	}
	for _, namespace := range slices.Sorted(maps.Keys(needed)) {
		if d.chance(25) {
			s.Cluster.Quotas = union(s.Cluster.Quotas, map[string]int{namespace: roomFor(needed[namespace])})
		}
	}
}
