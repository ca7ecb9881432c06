package scenario

import (
	"slices"
	"time"
)

func (d dice) tellStory(s *Scenario) {
	startup := largest(s.Services, Service.LongestStartup)
	var at, over time.Duration
	// The commonest story is a rollout that nothing disturbs.
	if d.chance(25) {
		for _, service := range s.Services {
			s.Story = append(s.Story, Event{0, Deploy{On: On(service.Name)}})
		}
		at = 3*startup + 20*time.Second
	}
	for range 1 + d.IntN(4) {
		events := d.events(s, oneOf(d, s.Services...), at)
		for _, event := range events {
			outage, _ := event.outage()
			over = max(over, event.At, outage.until)
		}
		s.Story = append(s.Story, events...)
		if gap := d.seconds(0.5, 2, 12, 20, 30, 60); (d.slowStarts || d.slowRequests) && d.chance(60) {
			at += time.Duration(oneOf(d, 0.3, 0.6, 1.2) * float64(s.Slowest())).Round(time.Second)
		} else {
			at += gap
		}
	}
	// Requests count for as long as the last Revision may be kept unready, and a while after.
	s.Length = max(at, over) + max(2*startup, startup+s.Slowest()) + time.Minute + d.seconds(10, 60)
	// A neighbour that the story leaves alone may come late.
	if last := &s.Services[len(s.Services)-1]; d.chance(30) && !slices.ContainsFunc(s.Story, func(e Event) bool { return e.Target() == last.Name }) {
		last.From = d.seconds(1, 15)
	}
}

// events returns one thing that happens, and any that undoes it later.
func (d dice) events(s *Scenario, service Service, at time.Duration) []Event {
	on, templates := On(service.Name), s.Templates(service)
	revisions := len(templates)
	var action Action
	switch roll := d.IntN(100); {
	case roll < 38:
		action = Deploy{on, d.change(s)}
	case roll < 48 && revisions > 1:
		old, percent := 1+d.IntN(revisions-1), oneOf(d, 100, 100, 50, 10)
		action = Split{on, map[int]int{old: percent, Latest: 100 - percent}}
	case roll < 52 && templates[revisions-1].Flaw != "":
		action = Cure{on, revisions}
	case roll < 44:
		return []Event{{at, Canary{on, revisions, oneOf(d, 10, 50)}}, {at, Deploy{on, d.change(s)}}}
	case roll < 62:
		action = SetLoad{on, d.load()}
	case roll < 66:
		action = Edit{on, 1 + d.IntN(revisions), d.edit()}
	case roll < 70 && !d.off:
		action = Annotate{on, d.chance(50), d.setting()}
	case roll < 74:
		action = Hang{on, revisions}
	case roll < 77:
		action = KillPod{on}
	case roll < 80:
		action = StickPod{on}
	case roll < 83:
		return d.changeNodes(s, at)
	case roll < 86:
		action = Job{service.Namespace(), oneOf(d, 1, 3), service.GPUs, d.seconds(30, 120, 1800)}
	case roll < 88:
		action = LoseLease{Replica: d.IntN(s.Cluster.Autoscalers), For: d.outage(5, 40)}
	case roll < 93:
		action = Restart{Replica: d.IntN(s.Cluster.Autoscalers), Down: d.outage(2, 15, 60), Deaf: d.seconds(0, 3, 12)}
	case roll < 95:
		action = SilenceActivator{d.outage(10, 45, 120)}
	default:
		action = LoseMetrics{d.outage(10, 45, 120, 240)}
	}
	return []Event{{at, action}}
}

// outage is one of some lengths, and now and then far longer.
func (d dice) outage(seconds ...float64) time.Duration {
	if d.chance(8) || (d.slowStarts || d.slowRequests) && d.chance(50) {
		return d.minutes(5, 10, 30)
	}
	return d.seconds(seconds...)
}

func (d dice) changeNodes(s *Scenario, at time.Duration) []Event {
	nodes := max(len(s.Cluster.GPUs), 1)
	lost := d.IntN(nodes)
	added := AddNode{}
	if len(s.Cluster.GPUs) > 0 {
		added.GPUs = s.Cluster.GPUs[lost]
	}
	switch {
	case added.GPUs > 0 && d.chance(30):
		return []Event{{at, added}}
	case nodes > 1 && d.chance(40):
		return []Event{{at, LoseNode{lost}}}
	}
	return []Event{{at, LoseNode{lost}}, {at + d.seconds(5, 60, 180), added}}
}

// change is what a deploy changes.
func (d dice) change(s *Scenario) (t Template) {
	switch gpus := s.Cluster.GPUs; {
	case len(gpus) > 0 && d.chance(10):
		t.GPUs = oneOf(d, 2, 2, slices.Max(gpus)+1)
	case len(gpus) > 0 && d.chance(10):
		t.Flaw = oneOf(d, WrongSelector, MissingVolume)
	case d.chance(30):
		t.Flaw = oneOf(d, NeverStarts, Crashes, LaterPodsCrash, FirstPodFlaps)
	}
	if d.chance(12) {
		t.Concurrency = oneOf(d, 1, 1, 4, Unlimited)
	}
	return t
}

func (d dice) edit() Settings {
	knatives := oneOf(d, Settings{"min-scale": oneOf(d, "0", "2")}, Settings{"max-scale": "6"}, Settings{"scale-down-delay": "1m"})
	if d.off {
		return knatives
	}
	return oneOf(d, knatives, d.setting(), Settings{"warm-for-percentage": oneOf(d, "50", "100")})
}

// Forged is annotations of Headroom's own, with values that no autoscaler wrote.
var Forged = []map[string]string{
	{"headroom.dev/state": `{"version":1,"value":{"learned":{"level":1,"peak":1,"serviceSeconds":1,"startupSeconds":1e10}}}`},
	{"headroom.dev/state": `{"version":1,"value":{"plan":{"phase":"Growing","claims":{"app":{"load":{"pods":1e300},"share":1}}}}}`},
	{"headroom.dev/load": `{"version":1,"value":{"pods":1e9}}`, "headroom.dev/warm": "100"},
	{"headroom.dev/state": "{"},
}

const hostileService, fiberService = "hostile/app", "fibers/app"

func (d dice) addHostile(s *Scenario) {
	s.Services = append(s.Services, Service{
		Name: hostileService, Hostile: true, Load: Load{PerSecond: 1, Work: time.Second},
		Template: Template{Startup: 2 * time.Second, Settings: Settings{"scale-buffer": "auto", "window": "10s"}, Annotations: oneOf(d, Forged...)},
	})
	s.Story = append(s.Story, Event{s.Story[len(s.Story)-1].At + time.Second, Deploy{On: hostileService}})
}

// addFibers adds a fiber Service with a story of its own, within the time of the rest.
func (d dice) addFibers(s *Scenario) {
	t := Template{
		Startup: time.Second, HomeStartup: d.seconds(2, 10, 30, 90), Concurrency: Unlimited, ProgressDeadline: d.seconds(0, 240),
		Settings: Settings{"fiber-template": Zygote, "fibers-per-home": oneOf(d, "2", "5", "100")},
	}
	d.maybe(t.Settings, 50, "window", "10s", "30s")
	d.maybe(t.Settings, 40, "max-fibers", 16, 30)
	d.maybe(t.Settings, 20, "min-fibers", 1, 6)
	d.maybe(t.Settings, 15, "fiber-memory", "64Mi")
	if d.maybe(t.Settings, 40, "fiber-mode", "reuse"); t.Settings["fiber-mode"] != "" {
		d.maybe(t.Settings, 40, "requests-per-fiber", 2)
		d.maybe(t.Settings, 40, "fiber-idle-timeout", "5s")
	}
	d.maybe(t.Settings, 10, "inherit-scale", false)
	d.addBuffer(t.Settings, 2, 5, "50%", "auto")
	s.Services = append(s.Services, Service{Name: fiberService, Template: t, Load: d.load()})
	revisions := 1
	for at, events := time.Duration(0), 1+d.IntN(4); events > 0 && at < s.Length; at, events = at+d.seconds(0.5, 5, 20, 60), events-1 {
		var action Action
		switch roll := d.IntN(100); {
		case roll < 35:
			action, revisions = Deploy{fiberService, Template{Flaw: oneOf(d, "", "", HomesNeverStart)}}, revisions+1
		case roll < 45 && revisions > 1:
			percent := oneOf(d, 100, 50)
			action = Split{fiberService, map[int]int{1: percent, Latest: 100 - percent}}
		case roll < 65:
			action = YieldHome{fiberService}
		case roll < 80:
			action = KillHome{fiberService}
		default:
			action = SetLoad{fiberService, d.load()}
		}
		s.Story = append(s.Story, Event{at, action})
	}
}
