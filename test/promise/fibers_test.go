package promise

import (
	"fmt"
	"maps"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
)

func init() { maps.Copy(named, fiberStories) }

// onFibers has 8 requests at once, on homes of 5 fibers that take 20 s to start.
func onFibers(expect Expectation, story ...Event) Scenario {
	return Scenario{Story: story, Length: 3 * minute, Expect: expect, Services: []Service{{Name: app, Load: steady(8), Template: Template{
		Startup: second, HomeStartup: 20 * second, Concurrency: Unlimited, Settings: Settings{"fiber-template": Zygote, "fibers-per-home": "5"},
	}}}}
}

var fiberStories = map[string]Scenario{
	"a rollout of fibers":               onFibers(all(noneWaits, gets(2, 100)), at(minute, Deploy{On: app})),
	"a rollout whose homes never start": onFibers(all(noneWaits, gets(1, 100)), at(minute, Deploy{On: app, With: Template{Flaw: HomesNeverStart}})),
	"the sidecar answers late, and the homes never start": late(onFibers(all(noneWaits, gets(1, 100)),
		at(minute, Deploy{On: app, With: Template{Flaw: HomesNeverStart}}))),
	"an idle Service's next homes never start": idleAtFirst(onFibers(all(noneFails, gets(1, 100)), at(0, Deploy{On: app, With: Template{Flaw: HomesNeverStart}}))),
	"an idle Service's next homes start":       idleAtFirst(onFibers(all(noneFails, routedWithAHome), at(0, Deploy{On: app}))),
	"a home is killed":                         onFibers(hasRoomAgain(25*second), at(minute, KillHome{On: app})),
	"a home yields":                            onFibers(hasRoomAgain(45*second), at(minute, YieldHome{On: app})),
	"every home yields while the sidecar is down": onFibers(hasRoomAgain(70*second), at(minute, Restart{Down: 30 * second}),
		at(minute, YieldHome{On: app}), at(minute, YieldHome{On: app}), at(minute, YieldHome{On: app})),
}

// late puts the autoscaler's watches behind, each by its own time.
func late(s Scenario) Scenario {
	s.Cluster.WatchLag = 3 * second
	return s
}

// idleAtFirst brings a little load only after two minutes.
func idleAtFirst(s Scenario) Scenario {
	s.Services[0].Load, s.Story = Load{}, append(s.Story, at(2*minute, SetLoad{On: app, Load: steady(0.2)}))
	return s
}

func noneFails(t Trial) error {
	failed := t.Headroom.Services[app].Failed()
	return faultIf(failed > 0, "%d requests fail", failed)
}

func routedWithAHome(t Trial) error {
	v := version(t, 2)
	routed := v.RoutedAt()
	return faultIf(routed == Never || v.At(routed).Working == 0, "v2 is routed at %v, as %v", routed, v.At(routed))
}

// hasRoomAgain wants a loss of fibers a minute into the story, and all of them back within a time.
func hasRoomAgain(within time.Duration) Expectation {
	return func(t Trial) error {
		timeline := version(t, 1)
		before, after := timeline.At(minute-second).Working, timeline.At(minute+within).Working
		if lost := timeline.At(minute + 2*second).Working; lost >= before || after < before {
			return fmt.Errorf("there is room for %d fibers, then for %d, and %v later for %d", before, lost, within, after)
		}
		return nil
	}
}
