package promise

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
	"github.com/headroom/headroom/test/internal/virtual"
)

func random(perSecond float64, work time.Duration) Load {
	return Load{PerSecond: perSecond, Work: work, Random: true}
}

func fixedAt(pods string, more ...string) Settings {
	s := Settings{"min-scale": pods, "max-scale": pods}
	for i := 0; i < len(more); i += 2 {
		s[more[i]] = more[i+1]
	}
	return s
}

// onlyFigures marks hours of plain load, in which the race detector meets nothing that the stories lack.
func onlyFigures(t *testing.T) {
	t.Helper()
	if racing {
		t.Skip("It runs with make promise")
	}
}

func TestEstimatedWaitingIsWhatClientsSee(t *testing.T) {
	onlyFigures(t)
	for name, c := range map[string]struct {
		activators int
		Template
		Load
		story []Event
	}{
		"plenty of pods":        {Template: Template{Settings: fixedAt("16")}, Load: random(2.5, 2*second)},
		"a few wait":            {Template: Template{Settings: fixedAt("10")}, Load: random(2.5, 2*second)},
		"many wait":             {Template: Template{Settings: fixedAt("7")}, Load: random(2.5, 2*second)},
		"short requests":        {Template: Template{Settings: fixedAt("4")}, Load: random(15, second/10)},
		"long requests":         {Template: Template{Settings: fixedAt("27")}, Load: random(1, 20*second)},
		"one pod":               {Template: Template{Settings: fixedAt("1")}, Load: random(1, second/5)},
		"even load at capacity": {Template: Template{Settings: fixedAt("5")}, Load: steady(4.5)},
		"concurrency 4":         {Template: Template{Concurrency: 4, Settings: fixedAt("3")}, Load: random(7, second)},
		"no limit":              {Template: Template{Concurrency: Unlimited, Settings: fixedAt("1")}, Load: random(7, second)},
		"two activators":        {activators: 2, Template: Template{Settings: fixedAt("11", "one-queue", "false")}, Load: random(2.5, 2*second)},
		"three activators":      {activators: 3, Template: Template{Settings: fixedAt("13", "one-queue", "false")}, Load: random(2.5, 2*second)},
		"one of three":          {activators: 3, Template: Template{Settings: fixedAt("10")}, Load: random(2.5, 2*second)},
		"more activators than pods": {
			activators: 3, Template: Template{Settings: fixedAt("2", "one-queue", "false")}, Load: random(1, second/2),
		},
		"past the activator": {Template: Template{Settings: fixedAt("12", "target-burst-capacity", "0")}, Load: random(2.5, second)},
		"stock's sizes":      {Load: random(2.5, 2*second)},
		"auto":               {activators: 3, Template: Template{Settings: Settings{"scale-buffer": "auto"}}, Load: random(2.5, 2*second)},
		"a step":             {Template: Template{Settings: Settings{"max-scale": "20"}}, Load: steady(1), story: []Event{at(minute, SetLoad{On: app, Load: steady(6)})}},
		"cold starts":        {Template: Template{Settings: Settings{"window": "6s"}}, Load: random(0.03, second)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.Startup = 5 * second
			history := virtual.PlayHeadroom(t, Scenario{
				Cluster: Cluster{Activators: c.activators}, Services: []Service{{Name: app, Template: c.Template, Load: c.Load}}, Story: c.story, Length: 20 * minute, Seed: *firstSeed,
			}).Services[app]
			all := float64(len(history.Requests))
			seen, estimated := 100*float64(history.WaitedOver(0))/all, 100*history.Revisions[0].Estimated.Waited/all
			figures := fmt.Sprintf("%.2f%% waited, and the estimate is %.2f%%", seen, estimated)
			if t.Log(figures); math.Abs(seen-estimated) > 0.3 && max(seen, estimated) > 1.5*min(seen, estimated) {
				t.Error("That is neither within a factor of 1.5 nor within 0.3 points")
			}
			seen, estimated = history.Waiting().Seconds(), history.Revisions[0].Estimated.Seconds
			if t.Logf("They waited %.0f s, and the estimate is %.0f s", seen, estimated); math.Abs(seen-estimated) > 0.003*all && max(seen, estimated) > 1.5*min(seen, estimated) {
				t.Error("That is neither within a factor of 1.5 nor within 3 ms a request")
			}
		})
	}
}

func TestAutoWithThreeActivators(t *testing.T) {
	t.Parallel()
	history := virtual.PlayHeadroom(t, Scenario{
		Cluster: Cluster{Activators: 3}, Length: 20 * minute, Seed: *firstSeed,
		Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: Settings{"scale-buffer": "auto"}}, Load: random(2.5, 2*second)}},
	}).Services[app]
	waited, pods := 100*float64(history.WaitedOver(0))/float64(len(history.Requests)), 0.0
	for at := time.Duration(0); at < 20*minute; at += second {
		pods += float64(history.Revisions[0].At(at).Asked) / (20 * minute).Seconds()
	}
	if t.Logf("%.2f%% wait, on %.1f pods", waited, pods); waited > 2 || pods > 14 {
		t.Error("Want at most 2% on at most 14")
	}
}

func TestFewerWaitInOneQueue(t *testing.T) {
	t.Parallel()
	waited := func(oneQueue string) int {
		return virtual.PlayHeadroom(t, Scenario{
			Cluster: Cluster{Activators: 4}, Length: 10 * minute, Seed: *firstSeed,
			Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: fixedAt("12", "one-queue", oneQueue)}, Load: random(2.5, 2*second)}},
		}).Services[app].WaitedOver(0)
	}
	if with, without := waited("auto"), waited("false"); 10*with > without {
		t.Errorf("On the same 12 pods, %d wait in one queue and %d in three", with, without)
	}
}

func TestASeasonOutlastsARestartAndARollout(t *testing.T) {
	t.Parallel()
	const period, rounds = 4 * minute, 17
	s := Scenario{
		Cluster: Cluster{Autoscalers: 2}, Length: rounds * period,
		Services: []Service{{Name: app, Template: Template{Startup: 20 * second, Settings: Settings{"scale-buffer": "auto"}}, Load: steady(1)}},
	}
	for round := range time.Duration(rounds) {
		switch begin := round * period; round {
		case 13:
			s.Story = append(s.Story, at(begin+minute, Restart{Down: 5 * second}), at(begin+minute, Restart{Replica: 1, Down: 5 * second}))
		case 15:
			s.Story = append(s.Story, at(begin+minute, Deploy{On: app}))
		}
		s.Story = append(s.Story, at(round*period+200*second, SetLoad{On: app, Load: steady(15)}), at(round*period+230*second, SetLoad{On: app, Load: steady(1)}))
	}
	history := virtual.PlayHeadroom(t, s).Services[app]
	for round, revision := range map[time.Duration]int{12: 0, 13: 0, 14: 0, 16: 1} {
		timeline := history.Revisions[revision]
		between, _ := timeline.Asked(round*period+2*minute, round*period+160*second)
		if before := timeline.At(round*period + 200*second).ReadyPods; between > 7 || before < 15 {
			t.Errorf("In round %d it has %d pods between the bursts, and %d ready for the next", round, between, before)
		}
	}
}

// Frequent bursts look like a noisy load, and rare ones like rises. Either way their pods are there for the next.
func TestBurstsOutlastARestartAndARollout(t *testing.T) {
	onlyFigures(t)
	for _, startup := range []time.Duration{5 * second, 14 * second, 40 * second} {
		for _, gap := range []time.Duration{30 * second, 50 * second, 2 * minute} {
			t.Run(fmt.Sprint("gaps of about ", gap, ", start-up ", startup), func(t *testing.T) {
				t.Parallel()
				s := Scenario{Services: []Service{{Name: app, Template: Template{Startup: startup, Settings: Settings{"scale-buffer": "auto", "window": "10s"}}}}}
				burst := func(begin time.Duration) {
					s.Story = append(s.Story, at(begin, SetLoad{On: app, Load: Load{PerSecond: 3, Work: 1900 * time.Millisecond}}), at(begin+6*second, SetLoad{On: app}))
				}
				var restart time.Duration
				for begin, draws := time.Duration(0), rand.New(rand.NewPCG(*firstSeed, 0)); begin < 12*minute; begin += gap/2 + time.Duration(draws.Int64N(int64(gap))) {
					burst(begin)
					restart = begin + 25*second
				}
				s.Story, s.Length = append(s.Story, at(restart, Restart{Down: 2 * second}), at(restart+25*second, Deploy{On: app})), restart+minute+2*startup
				revisions := virtual.PlayHeadroom(t, s).Services[app].Revisions
				if before, after := revisions[0].At(restart).ReadyPods, revisions[1].At(s.Length).ReadyPods; after < 6 || after > 10 {
					t.Errorf("It had %d pods for bursts of 6, and its successor has %d", before, after)
				}
			})
		}
	}
}
