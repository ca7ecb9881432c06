package promise

import (
	"flag"
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/headroom/headroom/test/internal/scenario"
	"github.com/headroom/headroom/test/internal/virtual"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many seeds TestGenerated plays")
	modeSeeds = flag.Uint64("mode-seeds", defaultSeeds/4, "how many seeds are played in observe and stock mode")
	soak      = flag.Duration("soak", 0, "how long TestSoak plays seeds")
	soakSeeds = flag.Uint64("soak-seeds", 0, "how many seeds TestSoak plays, in place of a time")
	shrink    = flag.Bool("shrink", true, "look for the smallest scenario that still fails")
	show      = flag.Bool("show", false, "print each scenario with its timelines, and treat no generated failure as known")
)

func TestNamed(t *testing.T) {
	for name := range knownFailures {
		if _, exists := named[name]; !exists {
			t.Errorf("No scenario is named %q", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trial := virtual.Play(t, named[name])
			if why := trial.Void(); why != "" {
				t.Fatal(why)
			}
			if !slices.EqualFunc(trial.Violations(), knownFailures[name], func(v scenario.Violation, reason string) bool {
				return regexp.MustCompile("^" + reason).MatchString(v.String())
			}) {
				t.Errorf("Its known failures are %q. Take off that list what is fixed.\n\n%v", knownFailures[name], trial)
			} else if *show {
				t.Log(trial)
			}
		})
	}
}

func TestGenerated(t *testing.T) {
	known := knownSeeds(t)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			trySeed(t, seed, known[seed])
		})
	}
}

// These faults need a timing that no short story gives.
func TestSeedsThatOnceFailed(t *testing.T) {
	for name, c := range map[string]struct {
		seed  uint64
		check scenario.Check
	}{
		"a pod that the quota refuses is not kept for a random load":        {10196, scenario.NoRefusals},
		"a failed fiber Revision is not routed for its gateway's last word": {10586, scenario.Served},
		"a size that is taken back before the cache shows it is undone":     {21176, scenario.AccountedFor},
		"a fiber Service that turns idle keeps its working Revision":        {20712, scenario.Served},
		"a gateway that Knative gives up on is not started again at once":   {25031, scenario.Settles},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trial := virtual.Play(t, scenario.Generate(c.seed))
			if slices.ContainsFunc(trial.Violations(), func(v scenario.Violation) bool { return v.Check == c.check }) {
				t.Error(trial)
			}
		})
	}
}

func TestSoak(t *testing.T) {
	if *soak == 0 && *soakSeeds == 0 {
		t.Skip("It runs with make soak")
	}
	known, end := knownSeeds(t), time.Now().Add(*soak)
	var drawn, played, failed atomic.Uint64
	more := func() bool {
		if *soakSeeds > 0 {
			return drawn.Add(1) <= *soakSeeds
		}
		return time.Now().Before(end)
	}
	t.Cleanup(func() { t.Logf("%d of %d seeds from %d on failed", failed.Load(), played.Load(), *firstSeed) })
	for worker := range runtime.NumCPU() {
		t.Run(fmt.Sprint("worker ", worker), func(t *testing.T) {
			for t.Parallel(); more(); {
				if seed := *firstSeed + played.Add(1) - 1; !t.Run(fmt.Sprint(seed), func(t *testing.T) { trySeed(t, seed, known[seed]) }) {
					failed.Add(1)
				}
			}
		})
	}
}

var figure = regexp.MustCompile(`\b\d+(\.\d+)?\b`)

// failures returns the Violations without their figures.
func failures(trial scenario.Trial) (all []string) {
	for _, v := range trial.Violations() {
		all = append(all, figure.ReplaceAllString(v.String(), "N"))
	}
	return all
}

// trySeed demands that a seed fails in just the known ways.
func trySeed(t *testing.T, seed uint64, known []string) {
	trial := virtual.Play(t, scenario.Generate(seed))
	if why := trial.Void(); why != "" && known == nil {
		t.Skip(why)
	}
	got := failures(trial)
	if *show {
		if known = nil; len(got) == 0 {
			t.Log(trial)
		}
	}
	if slices.Equal(got, known) {
		return
	}
	t.Errorf("Seed %d fails (-known +now):\n%sRepeat it with: make promise FLAGS='-run Generated -seed %[1]d -seeds 1'", seed, cmp.Diff(known, got))
	news := slices.IndexFunc(got, func(f string) bool { return !slices.Contains(known, f) })
	if news < 0 {
		t.Logf("Take what is fixed off %s.", knownSeedsFile)
		return
	}
	if first := trial.Violations()[news]; *shrink {
		scenario.Shrink(trial.Scenario, func(s scenario.Scenario) bool {
			smaller := virtual.Play(t, s)
			fails := slices.ContainsFunc(smaller.Violations(), func(v scenario.Violation) bool { return v.Check == first.Check && v.Service == first.Service })
			if fails {
				trial = smaller
			}
			return fails
		})
		t.Log("This is the smallest scenario that still fails.")
	}
	t.Logf("\n%v", trial)
}

// A failure that cannot be repeated can be neither shrunk nor kept in a list.
func TestARunRepeatsExactly(t *testing.T) {
	t.Parallel()
	s := named["a rollout across replicas that restart"]
	if diff := cmp.Diff(virtual.Play(t, s), virtual.Play(t, s)); diff != "" {
		t.Error(diff)
	}
}
