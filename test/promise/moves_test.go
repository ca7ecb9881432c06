package promise

import (
	"maps"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
)

func init() { maps.Copy(named, moves) }

// move is a story of a Service that needs 15 pods, behind two activators.
func move(service Service, length time.Duration, expect Expectation, story ...Event) Scenario {
	service.Name, service.Startup, service.Load = app, 10*second, steady(10)
	return Scenario{Cluster: Cluster{Activators: 2}, Services: []Service{service}, Story: story, Length: length, Expect: expect}
}

func warm(revision int, percent string) Action {
	return Edit{On: app, Revision: revision, Settings: Settings{"warm-for-percentage": percent}}
}

func split(first, second int) Action {
	return Split{On: app, Percent: map[int]int{1: first, 2: second}}
}

// moves are the kinds of traffic move that the real cluster plays only in make e2e-long. The gradual ones are in full_test.go.
var moves = map[string]Scenario{
	"a rollout behind two activators": move(Service{}, 2*minute, all(hardlyAnyWaits, gets(2, 100)), at(0, Deploy{On: app})),
	"a rollout with a tag":            move(Service{Tagged: true}, 2*minute, all(hardlyAnyWaits, gets(2, 100)), at(0, Deploy{On: app})),
	"a rollout on two Routes":         move(Service{SecondRoute: true}, 2*minute, all(hardlyAnyWaits, gets(2, 100)), at(0, Deploy{On: app})),
	"a rollout of half the traffic": move(Service{Template: Template{Settings: Settings{"scale-buffer": "2"}}}, 2*minute, all(hardlyAnyWaits, gets(2, 50)),
		at(0, Split{On: app, Percent: map[int]int{1: 50, Latest: 50}}), at(second, Deploy{On: app})),
	"a canary is warmed for each step": move(Service{Template: Template{Settings: Settings{"scale-buffer": "2"}}}, 5*minute,
		all(hardlyAnyWaits, gets(2, 100), hadReady(2, 8, 2*minute-second), hadReady(2, 15, 4*minute-second)),
		at(0, Split{On: app, Percent: map[int]int{1: 90, Latest: 10}}), at(second, Deploy{On: app}),
		at(minute, warm(2, "50")), at(2*minute, split(50, 50)), at(3*minute, warm(2, "100")), at(4*minute, split(0, 100))),
	"a rollback to a warmed Revision at zero": move(Service{}, 6*minute, all(hardlyAnyWaits, gets(1, 100), wasAtZero(1, 4*minute-second)),
		at(0, Deploy{On: app}), at(4*minute, warm(1, "100")), at(5*minute, split(100, 0))),
	"a rollback to a Revision at zero": move(Service{}, 5*minute, all(gets(1, 100), wasAtZero(1, 4*minute-second), func(t Trial) error {
		first := version(t, 1).At(4*minute + second).Asked
		_, most := version(t, 1).Asked(4*minute, Never)
		return faultIf(first < 15 || most > 30, "it asks for %d pods at once and for up to %d, want 15 and at most as many for the queue", first, most)
	}), at(0, Deploy{On: app}), at(4*minute, split(100, 0))),
}

func hadReady(n int, pods int32, when time.Duration) Expectation {
	return func(t Trial) error {
		ready := version(t, n).At(when).ReadyPods
		return faultIf(ready < pods, "v%d has %d ready pods at %v, want %d", n, ready, when, pods)
	}
}

func wasAtZero(n int, when time.Duration) Expectation {
	return func(t Trial) error {
		pods := version(t, n).At(when).Asked
		return faultIf(pods > 0, "v%d still has %d pods, so the story shows nothing", n, pods)
	}
}
