package promise

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/headroom/headroom/test/internal/scenario"
	"github.com/headroom/headroom/test/internal/virtual"
)

var (
	seeds      = flag.Uint64("seeds", defaultSeeds, "how many seeds TestGenerated plays")
	soakFor    = flag.Duration("for", 0, "how long it plays seeds, in place of a number")
	stockSeeds = flag.Uint64("stock-seeds", defaultSeeds/5, "how many seeds TestStockAgainstStock plays")
	shrink     = flag.Bool("shrink", false, "look for the smallest scenario that still does a harm, which takes minutes")
)

// eachSeed runs a subtest for one seed after the other on each processor, for as long as there is more to do.
func eachSeed(t *testing.T, more func(played uint64) bool, test func(t *testing.T, seed uint64)) {
	var begun atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.NumCPU() {
		workers.Go(func() {
			for n := begun.Add(1) - 1; more(n); n = begun.Add(1) - 1 {
				t.Run(fmt.Sprint(*firstSeed+n), func(t *testing.T) { test(t, *firstSeed+n) })
			}
		})
	}
	workers.Wait()
}

// It fails for a harm that has no known cause.
func TestGenerated(t *testing.T) {
	var sums tally
	end := time.Now().Add(*soakFor)
	eachSeed(t, func(played uint64) bool { return *soakFor == 0 && played < *seeds || time.Now().Before(end) }, func(t *testing.T, seed uint64) {
		play := beside(t, virtual.Play)
		v := scenario.Judge(scenario.Generate(seed), play)
		// Among many seeds some harm is still chance, so one that is news must stay in more draws.
		isNews := func(f scenario.Finding) bool { return *show || causeOf(v.Trial, f) == unknownCause }
		suspects := slices.DeleteFunc(slices.Clone(v.Harms), func(f scenario.Finding) bool { return !isNews(f) })
		news := v.Staying(suspects, 1+scenario.Redraws, scenario.MoreRedraws, play)
		v.Harms = append(slices.DeleteFunc(v.Harms, isNews), news...)
		sums.add(v)
		for _, harm := range news {
			t.Errorf("Seed %d does harm (%s): %v", seed, causeOf(v.Trial, harm), harm.Violation)
		}
		switch {
		case len(news) > 0 && *shrink:
			t.Logf("This is the smallest scenario that still does the first.\n%v", smallest(v.Trial, news[0], play))
		case *show:
			t.Log(v.Trial)
		case len(news) > 0:
			t.Logf("See it with: make promise FLAGS='-v -run Generated -seed %d -seeds 1 -show'", seed)
		}
	})
	fmt.Print(sums.report("Headroom"))
}

func smallest(trial scenario.Trial, harm scenario.Finding, play player) scenario.Trial {
	scenario.Shrink(trial.Scenario, func(s scenario.Scenario) bool {
		smaller := play(s)
		suspects := slices.DeleteFunc(smaller.Findings(), func(f scenario.Finding) bool { return f.Excess <= 0 || !f.Same(harm) })
		stays := len(smaller.Staying(suspects, 1, scenario.Redraws, play)) > 0
		if stays {
			trial = smaller
		}
		return stays
	})
	return trial
}

// Whatever the judge finds here is a false alarm.
func TestStockAgainstStock(t *testing.T) {
	var sums tally
	eachSeed(t, func(played uint64) bool { return played < *stockSeeds }, func(t *testing.T, seed uint64) {
		play := beside(t, virtual.PlayStockTwice)
		v := scenario.Judge(scenario.Generate(seed), play)
		sums.add(v)
		for _, harm := range v.Staying(v.Harms, 1+scenario.Redraws, scenario.MoreRedraws, play) {
			t.Errorf("Seed %d stays with further draws: %v", seed, harm.Violation)
		}
	})
	if fmt.Print(sums.report("stock again")); uint64(len(sums.worse)) > (*stockSeeds+299)/300 {
		t.Errorf("Over 1 seed in 300 fails: %v", sums.worse)
	}
}

// tally sums up Verdicts. The sums are of each seed's own draw, without fiber Services, which stock lacks.
type tally struct {
	mu                          sync.Mutex
	better, same, void, unlucky int
	worse                       []uint64
	stock, ours                 sums
	byCause                     map[string][]uint64
}

type sums struct{ waiting, failures, podSeconds float64 }

func (s sums) plus(o sums) sums {
	return sums{s.waiting + o.waiting, s.failures + o.failures, s.podSeconds + o.podSeconds}
}

func sumsOf(t scenario.Trial, o *scenario.Outcome) (all sums) {
	for _, service := range t.Services {
		if h := o.Services[service.Name]; !service.HasFibers() {
			all = all.plus(sums{h.Waiting().Seconds(), float64(h.Failed()), h.PodSeconds(t.Length)})
		}
	}
	return all
}

func (t *tally) add(v scenario.Verdict) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if v.Void() != "" {
		t.void++
		return
	}
	stock, ours := sumsOf(v.Trial, v.Stock), sumsOf(v.Trial, v.Headroom)
	t.stock, t.ours = t.stock.plus(stock), t.ours.plus(ours)
	switch {
	case len(v.Harms) > 0:
		t.worse = append(t.worse, v.Seed)
	case ours.failures < 0.9*stock.failures || ours.failures <= stock.failures && ours.waiting < 0.9*stock.waiting-1:
		t.better++
	default:
		t.same++
	}
	if len(v.Failed) > 0 && len(v.Harms) == 0 {
		t.unlucky++
	}
	if t.byCause == nil {
		t.byCause = map[string][]uint64{}
	}
	for _, harm := range v.Harms {
		if cause := causeOf(v.Trial, harm); !slices.Contains(t.byCause[cause], v.Seed) {
			t.byCause[cause] = append(t.byCause[cause], v.Seed)
		}
	}
}

func (t *tally) report(other string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "Of %d seeds from %d on, %d are better than stock, %d the same and %d worse. %d are void, and %d failed only by chance.\n",
		t.better+t.same+len(t.worse)+t.void, *firstSeed, t.better, t.same, len(t.worse), t.void, t.unlucky)
	fmt.Fprintf(&b, "%-12s %12s %9s %12s\n", "", "waiting (s)", "failures", "pod-seconds")
	for i, s := range []sums{t.stock, t.ours} {
		fmt.Fprintf(&b, "%-12s %12.0f %9.0f %12.0f\n", []string{"stock", other}[i], s.waiting, s.failures, s.podSeconds)
	}
	commonest := func(a, b string) int { return cmp.Or(len(t.byCause[b])-len(t.byCause[a]), cmp.Compare(a, b)) }
	for _, cause := range slices.SortedFunc(maps.Keys(t.byCause), commonest) {
		seeds := slices.Sorted(slices.Values(t.byCause[cause]))
		fmt.Fprintf(&b, "%4d  %s, as in %v\n", len(seeds), cause, seeds[:min(len(seeds), 5)])
	}
	return b.String()
}
