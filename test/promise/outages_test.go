package promise

import (
	"errors"
	"maps"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
)

func init() { maps.Copy(named, outages) }

func halfBuffered(settings Settings) []Service {
	template := Template{Startup: 20 * second, Timeout: 15 * second, Settings: Settings{"scale-buffer": "50%"}}
	return []Service{{Name: app, Template: template.With(Template{Settings: settings}), Load: Load{PerSecond: 1, Work: second / 2}}}
}

var (
	deployInAnOutage = []Event{at(0, LoseMetrics{For: 4 * minute}), at(second, Deploy{On: app})}
	// needsEveryPod has a demand that fills a quota of five, so that its buffer gets no room.
	needsEveryPod = Service{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"scale-buffer": "2"}}, Load: Load{PerSecond: 1.5, Work: 2 * second}}
)

// rarelyCalled gets a request just before the autoscaler forgets it, and the next within a stable window.
func rarelyCalled(forget Action) Scenario {
	return Scenario{
		Services: []Service{{Name: app, Template: Template{Startup: 3 * minute, Settings: Settings{"target-burst-capacity": "0"}}, Load: Load{PerSecond: 0.02, Work: second / 100}}},
		Story:    []Event{at(0, forget), at(2*minute, SetLoad{On: app})}, Length: 5 * minute, Expect: all(noneWaits, ends(1, 0)),
	}
}

var outages = map[string]Scenario{
	"a deploy while metrics are lost": {Services: halfBuffered(nil), Story: deployInAnOutage, Length: 260 * second, Expect: noneFails},
	"a deploy while metrics are lost, and the activator is their only source": {
		Services: halfBuffered(Settings{"target-burst-capacity": "-1"}), Story: deployInAnOutage, Length: 260 * second, Expect: noneFails,
	},
	"two deploys while metrics are lost, and the activator is their only source": {
		Services: halfBuffered(Settings{"target-burst-capacity": "-1"}), Length: 10 * minute, Expect: noneFails,
		Story: []Event{at(0, LoseMetrics{For: 9 * minute}), at(second, Deploy{On: app}), at(4*minute, Deploy{On: app})},
	},
	"a restart before a deploy is no outage, where the activator is the only source of metrics": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"target-burst-capacity": "-1"}}, Load: steady(4)}},
		Story:    []Event{at(0, Restart{Down: second}), at(25*second, Deploy{On: app}), at(30*second, SetLoad{On: app})}, Length: 6 * minute,
		Expect: ends(2, 0),
	},
	"the last pod outlasts a lost Lease": rarelyCalled(LoseLease{For: 5 * second}),
	"the last pod outlasts a restart":    rarelyCalled(Restart{Down: 5 * second}),
	"a last pod that is kept after a restart gives way": shared(gpus(1), []Service{{Name: app, Template: Template{Startup: 5 * second, GPUs: 1}, Load: steady(0.5)}}, 2*minute,
		func(t Trial) error { return errors.Join(asks(t, app, 39*second, 1), asks(t, app, 45*second, 0)) },
		at(0, SetLoad{On: app}), at(2*second, Restart{Down: 5 * second}), at(40*second, oneGPUJob)),
	"stats that a failover has delayed do not count twice": {
		Cluster: Cluster{Autoscalers: 3}, Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Concurrency: 10, Settings: Settings{"scale-buffer": "1"}}, Load: steady(12)}},
		Story:  []Event{at(0, Restart{Down: 5 * second, Deaf: 5 * second})},
		Length: 2 * minute, Expect: asksAtMost(1, 3),
	},
	"a deploy without inheritance while metrics are lost": {
		Services: halfBuffered(Settings{"inherit-scale": "false", "scale-buffer": "1", "scale-buffer-idle": "release"}), Story: deployInAnOutage, Length: 260 * second, Expect: noneFails,
	},
	"an inherited size outlasts its move while metrics are lost": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second}, Load: steady(6)}},
		Story:    []Event{at(0, Deploy{On: app}), at(3*second, LoseMetrics{For: 5 * minute})}, Length: 6 * minute,
		Expect: all(noneWaits, ends(1, 0), ends(2, 9)),
	},
	"metrics are lost in a rollout on full nodes": {
		Cluster: gpus(7),
		Services: []Service{{Name: app, Load: Load{PerSecond: 2, Work: 2 * second}, Template: Template{
			Startup: 5 * second, Timeout: minute, GPUs: 1, Settings: Settings{"max-scale": "8"},
		}}},
		Story: []Event{at(0, Deploy{On: app}), at(12*second, LoseMetrics{For: 3 * minute})}, Length: 200 * second,
		Expect: func(t Trial) error {
			ours, stock := t.Headroom.Services[app].Failed(), t.Stock.Services[app].Failed()
			return errors.Join(faultIf(ours > stock, "%d requests fail, and on stock %d", ours, stock), asks(t, app, 3*minute, 0))
		},
	},
	"a restart makes no needed pod spare while metrics are lost": {
		Cluster: Cluster{Quotas: map[string]int{"shop": 5}}, Services: []Service{needsEveryPod}, Length: 150 * second, Expect: noneWaits,
		Story: []Event{at(0, LoseMetrics{For: 2 * minute}), at(10*second, Deploy{On: app}), at(12*second, Restart{Down: 5 * second})},
	},
	"spare pods give way after a restart while metrics are lost": {
		Cluster: gpus(4),
		Services: []Service{
			{Name: idleApp, Template: Template{Startup: 3 * second, GPUs: 1, Settings: Settings{"scale-buffer": "4"}}},
			{Name: app, From: minute, Template: Template{Startup: 3 * second, GPUs: 1}},
		},
		Story: []Event{at(0, LoseMetrics{For: 5 * minute}), at(10*second, Restart{Down: 5 * second})}, Length: 6 * minute,
		Expect: has(1, minute+drain+15*second),
	},
	"an old Revision's buffer goes after a restart while metrics are lost": {
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"scale-buffer": "5"}}, Load: steady(1)}},
		Story:    []Event{at(0, LoseMetrics{For: 4 * minute}), at(second, Restart{Down: 5 * second}), at(10*second, Deploy{On: app})}, Length: 5 * minute,
		Expect: all(noneWaits, func(t Trial) error { return errors.Join(asks(t, app, 40*second, 2), asks(t, app, 3*minute, 0)) }),
	},
	"the demand that is stored for an outage does not follow each swing": {
		Services: []Service{{Name: app, Load: Load{PerSecond: 1.0 / 30, Work: 10 * second}, Template: Template{
			Startup: 2 * second, Settings: Settings{"min-scale": "3", "max-scale": "3", "scale-buffer": "3", "window": "10s"},
		}}},
		Length: 2 * minute,
	},
	"a window closes while metrics are lost": func() Scenario {
		s := window(Template{Startup: 5 * second}, "min-scale: 10")
		opens := s.Length - 6*minute
		s.Story = []Event{at(opens, LoseMetrics{For: 5 * minute}), at(opens+second, SetLoad{On: app, Load: steady(6)})}
		s.Expect = all(noneWaits, func(t Trial) error { return asks(t, app, opens+5*minute, 10) })
		return s
	}(),
	"an idle window closes where the activator is the only source of metrics": func() Scenario {
		s := window(Template{Startup: 5 * second, Settings: Settings{"target-burst-capacity": "-1"}}, "min-scale: 10", oneRequest(0, second)...)
		s.Story = append(s.Story[:2:2], at(5*minute, Restart{Down: 5 * second}))
		s.Expect = func(t Trial) error {
			return errors.Join(asks(t, app, t.Length-4*minute, 10), asks(t, app, t.Length, 0))
		}
		return s
	}(),
}
