package promise

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/headroom/headroom/test/internal/scenario"
	"github.com/headroom/headroom/test/internal/virtual"
)

var (
	firstSeed  = flag.Uint64("seed", 1, "the first seed")
	modeSeeds  = flag.Uint64("mode-seeds", defaultSeeds/4, "how many seeds are played in observe and stock mode")
	modelHours = flag.Float64("model-hours", 0, "how long 200 models share 20 GPUs")
	show       = flag.Bool("show", false, "print each scenario with its timelines, and take no generated harm for known")
)

type player = func(scenario.Scenario) scenario.Trial

func beside(t *testing.T, play func(*testing.T, scenario.Scenario) scenario.Trial) player {
	return func(s scenario.Scenario) scenario.Trial { return play(t, s) }
}

// A named story is written for its own draw, so nothing in it passes for chance.
func TestNamed(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(named)) {
		t.Run(name, func(t *testing.T) {
			if t.Parallel(); named[name].Length > 2*minute {
				onlyFigures(t)
			}
			trial := virtual.Play(t, named[name])
			if why := trial.Void(); why != "" {
				t.Fatal(why)
			}
			var got []string
			for _, f := range trial.Findings() {
				if f.Excess > 0 {
					got = append(got, causeOf(trial, f))
				}
			}
			if got = slices.Compact(slices.Sorted(slices.Values(got))); len(got) > 0 {
				t.Errorf("It fails for %q.\n\n%v", got, trial)
			} else if *show {
				t.Log(trial)
			}
		})
	}
}

// A failure that cannot be repeated can be neither shrunk nor kept as a story.
func TestARunRepeatsExactly(t *testing.T) {
	t.Parallel()
	s := named["a rollout across replicas that restart"]
	if diff := cmp.Diff(virtual.Play(t, s), virtual.Play(t, s)); diff != "" {
		t.Error(diff)
	}
}
