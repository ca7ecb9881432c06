package promise

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
	"github.com/headroom/headroom/test/internal/virtual"
)

func inMode(mode string) Settings { return Settings{"scaler-mode": mode} }

// Stock knows no fibers, so there is nothing to compare those Services with.
func TestObserveAndStockAskForStocksPods(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*modeSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := Generate(seed).Without(func(service Service) bool { return service.HasFibers() })
			for _, trial := range virtual.PlayModes(t, s, "observe", "stock") {
				if why := trial.Void(); why != "" {
					t.Skip(why)
				}
				for _, v := range trial.Violations() {
					if v.Check == OffIsOff {
						t.Errorf("%v: %v", trial.Cluster, v)
						if *show {
							t.Log(trial)
						}
					}
				}
			}
		})
	}
}

func TestObserveForetellsActive(t *testing.T) {
	onlyFigures(t)
	bursts := func(period time.Duration, low, high Load) (story []Event) {
		for begin := minute; begin < 20*minute; begin += period {
			story = append(story, at(begin, SetLoad{On: app, Load: high}), at(begin+minute, SetLoad{On: app, Load: low}))
		}
		return story
	}
	buffer := func(size string) Settings { return Settings{"scale-buffer": size} }
	for name, c := range map[string]struct {
		activators int
		Template
		Load
		story []Event
	}{
		"no buffer":             {Load: random(2.5, 2*second)},
		"a small buffer":        {Template: Template{Settings: buffer("1")}, Load: random(2.5, 2*second)},
		"a large buffer":        {Template: Template{Settings: buffer("100%")}, Load: random(2.5, 2*second)},
		"auto":                  {Template: Template{Settings: buffer("auto")}, Load: random(2.5, 2*second)},
		"auto, long requests":   {Template: Template{Startup: minute, Settings: buffer("auto")}, Load: random(0.5, 20*second)},
		"auto, short requests":  {Template: Template{Settings: buffer("auto")}, Load: random(15, second/10)},
		"auto, two activators":  {activators: 2, Template: Template{Settings: buffer("auto")}, Load: random(2.5, 2*second)},
		"concurrency 4":         {Template: Template{Concurrency: 4, Settings: buffer("1")}, Load: random(7, second)},
		"bursts and a buffer":   {Template: Template{Settings: buffer("4")}, Load: random(1, 2*second), story: bursts(5*minute, random(1, 2*second), random(4, 2*second))},
		"bursts and auto":       {Template: Template{Settings: buffer("auto")}, Load: random(1, 2*second), story: bursts(5*minute, random(1, 2*second), random(4, 2*second))},
		"stock goes to zero":    {Template: Template{Settings: buffer("2")}, story: bursts(6*minute, Load{}, random(0.5, second))},
		"max-scale leaves less": {Template: Template{Settings: Settings{"scale-buffer": "8", "max-scale": "9"}}, Load: random(2.5, 2*second)},
		"a schedule":            {Template: Template{Settings: Settings{"scale-schedule": `[{start: "*/10 * * * *", duration: 5m, min-scale: 8}]`}}},
		"a schedule, and no scrapes": {
			Template: Template{Settings: Settings{"scale-schedule": `[{start: "*/10 * * * *", duration: 5m, min-scale: 8}]`, "target-burst-capacity": "-1"}},
		},
		"service-min-scale": {Template: Template{Settings: Settings{"service-min-scale": "12"}}, Load: random(2.5, 2*second)},
		"scale-on":          {Template: engine(Settings{"scale-on": "vllm:kv_cache_usage_perc=0.02"}), Load: mixed(6, 0)},
		"scale-on, and a fall": {
			Template: engine(Settings{"scale-on": "vllm:kv_cache_usage_perc=0.01"}), Load: mixed(6, 0), story: []Event{at(2*minute, SetLoad{On: app, Load: mixed(1, 0)})},
		},
		"rollouts": {Load: steady(6), story: []Event{at(2*minute, Deploy{On: app}), at(10*minute, Deploy{On: app})}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.Startup = max(c.Startup, 10*second)
			play := func(mode string) *History {
				return virtual.PlayHeadroom(t, Scenario{
					Cluster:  Cluster{Activators: c.activators, Settings: inMode(mode)},
					Services: []Service{{Name: app, Template: c.Template, Load: c.Load}}, Story: c.story, Length: 20 * minute, Seed: *firstSeed,
				}).Services[app]
			}
			observed, active := play("observe"), play("active")
			var foretold Gain
			var podHours float64
			for i, revision := range observed.Revisions {
				foretold = Gain{Waited: foretold.Waited + revision.IfActive.Waited, PodHours: foretold.PodHours + revision.IfActive.PodHours}
				podHours += active.Revisions[i].Estimated.PodHours
			}
			percent := 100 / float64(max(len(active.Requests), 1))
			waited, estimate := percent*float64(active.WaitedOver(0)), percent*foretold.Waited
			t.Logf("Active: %.2f%% wait on %.1f pods. Foretold: %.2f%% on %.1f. Under stock %.2f%% wait.",
				waited, 3*podHours, estimate, 3*foretold.PodHours, percent*float64(observed.WaitedOver(0)))
			if math.Abs(waited-estimate) > 1 && max(waited, estimate) > 2*min(waited, estimate) {
				t.Error("The waiting is neither within a factor of 2 nor within a point")
			}
			if math.Abs(foretold.PodHours/podHours-1) > 0.15 {
				t.Error("The pods are not within 15%")
			}
		})
	}
}

// asks demands a replica count of the first Revision of a Service, at a time.
func asks(t Trial, service string, at time.Duration, want int32) error {
	if got := t.Headroom.Services[service].Revisions[0].At(at).Asked; got != want {
		return fmt.Errorf("at %v %s asks for %d pods, want %d", at, service, got, want)
	}
	return nil
}

func init() {
	const other = "lab/app"
	quick := Template{Startup: 5 * second, Settings: Settings{"window": "10s"}}
	named["one team opts in, and a buffer changes live"] = Scenario{
		Cluster:  Cluster{Settings: Settings{"scaler-mode": "stock", "scale-buffer": "2"}},
		Services: []Service{{Name: app, Template: quick, Load: steady(2)}, {Name: other, Template: quick, Load: steady(2)}},
		Story: []Event{
			at(0, Annotate{On: app, Namespace: true, Settings: inMode("active")}), at(30*second, Annotate{On: app, Settings: Settings{"scale-buffer": "5"}}),
			at(minute, Annotate{On: app, Settings: inMode("observe")}),
		},
		Length: 2 * minute,
		Expect: func(t Trial) error {
			return errors.Join(asks(t, app, -second, 3), asks(t, app, 2*second, 5), asks(t, app, 32*second, 8), asks(t, other, 50*second, 3), asks(t, app, 66*second, 3))
		},
	}
	named["a Revision at zero hears of its Namespace"] = Scenario{
		Services: []Service{{Name: app, Template: quick}},
		Story:    []Event{at(minute, Annotate{On: app, Namespace: true, Settings: Settings{"scale-buffer": "2"}})},
		Length:   2 * minute,
		Expect:   func(t Trial) error { return errors.Join(asks(t, app, 59*second, 0), asks(t, app, 62*second, 2)) },
	}
	named["observe ends a hold at once"] = Scenario{
		Services: []Service{{Name: app, Template: Template{Startup: 40 * second}, Load: steady(4)}},
		Story:    []Event{at(0, Deploy{On: app}), at(55*second, Annotate{On: app, Settings: inMode("observe")})},
		Length:   3 * minute,
		Expect: func(t Trial) error {
			if next := t.Headroom.Services[app].Revisions[1]; next.At(54*second).WaitingFor == "" || next.RoutedAt() > 58*second || next.At(58*second).Moving {
				return fmt.Errorf("v2 is routed at %v", next.RoutedAt())
			}
			return nil
		},
	}
	named["fibers keep their homes in every mode"] = Scenario{
		Services: []Service{{Name: app, Load: steady(3), Template: Template{
			Startup: second, HomeStartup: 10 * second, Concurrency: Unlimited, Settings: Settings{"fiber-template": Zygote, "fibers-per-home": "5", "scale-buffer": "10"},
		}}},
		Story:  []Event{at(0, Annotate{On: app, Settings: inMode("observe")}), at(2*minute, Annotate{On: app, Settings: inMode("stock")})},
		Length: 4 * minute,
		Expect: func(t Trial) error {
			history := t.Headroom.Services[app]
			wanted := func(at time.Duration) int32 { return history.Revisions[0].At(at).Wanted }
			if history.WaitedOver(Noticeable) > 0 || wanted(-second) != wanted(100*second)+10 || wanted(4*minute) != wanted(100*second) {
				return fmt.Errorf("%d wait, with %d, %d and %d fibers", history.WaitedOver(Noticeable), wanted(-second), wanted(100*second), wanted(4*minute))
			}
			return nil
		},
	}
}

func TestWhatObserveLearnsServesActive(t *testing.T) {
	t.Parallel()
	const period, rounds = 4 * minute, 15
	s := Scenario{
		Cluster: Cluster{Settings: inMode("observe")}, Length: rounds * period,
		Services: []Service{{Name: app, Template: Template{Startup: 20 * second, Settings: Settings{"scale-buffer": "auto", "max-scale": "30"}}, Load: steady(1)}},
	}
	for round := range time.Duration(rounds) {
		if round == rounds-1 {
			s.Story = append(s.Story, at(round*period+2*minute, Annotate{On: app, Namespace: true, Settings: inMode("active")}))
		}
		s.Story = append(s.Story, at(round*period+200*second, SetLoad{On: app, Load: steady(15)}), at(round*period+230*second, SetLoad{On: app, Load: steady(1)}))
	}
	timeline := virtual.PlayHeadroom(t, s).Services[app].Revisions[0]
	if observing, active := timeline.At((rounds-2)*period+200*second).ReadyPods, timeline.At((rounds-1)*period+200*second).ReadyPods; observing > 3 || active < 15 {
		t.Errorf("A burst finds %d pods while it observes, and the first one after that %d", observing, active)
	}
}
