package promise

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
	"github.com/headroom/headroom/test/internal/virtual"
)

var wholeGrid = flag.Bool("grid", false, "hold the estimate for stock against stock in every case, and tuned stock against Headroom")

// draws is how many runs each figure is the mean of.
const draws = 5

// fleetStory has a load that stock needs so many pods for, at its peak.
func fleetStory(shape string, activators, pods int, work time.Duration) Scenario {
	load := func(part float64) Load { return random(part*0.7*float64(pods)/work.Seconds(), work) }
	// A peak is long enough for its load to build up.
	peak := max(minute, 2*work)
	s := Scenario{
		// With few nodes, an overshoot's pods would start more slowly than those that Headroom has timed.
		Cluster: Cluster{Activators: activators, GPUs: make([]int, 20)}, Length: max(16*minute, 8*peak),
		Services: []Service{{Name: app, Template: Template{
			Startup: 20 * second, Timeout: max(5*minute, 6*work), Settings: Settings{"scale-buffer": fmt.Sprint(max(pods/4, 2)), "max-scale": fmt.Sprint(max(4*pods, 30))},
		}}},
	}
	between := map[string]Load{"steady": load(1), "bursty": load(0.3), "from zero": {}}[shape]
	s.Services[0].Load = between
	for begin := peak / 2; shape != "steady" && begin < s.Length; begin += 4*peak + 80*second {
		s.Story = append(s.Story, at(begin, SetLoad{On: app, Load: load(1)}), at(begin+peak, SetLoad{On: app, Load: between}))
	}
	return s
}

// figure has a value for each draw.
type figure []float64

func (f figure) mean() (sum float64) {
	for _, value := range f {
		sum += value / float64(len(f))
	}
	return sum
}

// fares is the percentage of the requests that waited, the seconds that one did on average, and the mean pods.
type fares struct{ waited, seconds, pods figure }

func (f *fares) add(g Gain, requests int, length time.Duration) {
	each := 1 / float64(max(requests, 1))
	f.waited, f.seconds, f.pods = append(f.waited, 100*each*g.Waited), append(f.seconds, each*g.Seconds), append(f.pods, g.PodHours/length.Hours())
}

func (f *fares) String() string {
	return fmt.Sprintf("%.2f%% wait, %.3f s a request, on %.1f pods", f.waited.mean(), f.seconds.mean(), f.pods.mean())
}

func sumOver(h *History, of func(*Timeline) Gain) (sum Gain) {
	for _, revision := range h.Revisions {
		g := of(revision)
		sum = Gain{Waited: sum.Waited + g.Waited, Seconds: sum.Seconds + g.Seconds, PodHours: sum.PodHours + g.PodHours}
	}
	return sum
}

func ifStock(t *Timeline) Gain { return t.IfStock }

func holdAgainstStock(t *testing.T, s Scenario) {
	t.Parallel()
	var stock, estimate fares
	waitTime, _ := time.ParseDuration(s.Services[0].Settings["scale-buffer-wait-time"])
	for s.Seed = *firstSeed; s.Seed < *firstSeed+draws; s.Seed++ {
		theirs, ours := virtual.PlayStock(t, s).Services[app], virtual.PlayHeadroom(t, s).Services[app]
		stock.add(Gain{Waited: float64(theirs.WaitedOver(waitTime)), Seconds: theirs.Waiting().Seconds(), PodHours: theirs.PodSeconds(s.Length) / 3600}, len(theirs.Requests), s.Length)
		estimate.add(sumOver(ours, ifStock), len(ours.Requests), s.Length)
	}
	t.Logf("Stock: %v. If stock: %v.", &stock, &estimate)
	got, want := estimate.waited.mean(), stock.waited.mean()
	if max(got, want) > 1.5*min(got, want) && math.Abs(got-want) > max(0.3, slices.Max(stock.waited)-slices.Min(stock.waited)) {
		t.Error("The share that waits is not within a factor of 1.5, 0.3 points or the spread of the draws")
	}
	if math.Abs(estimate.pods.mean()/stock.pods.mean()-1) > 0.1 {
		t.Error("The pods are not within 10%")
	}
}

func TestIfStockIsWhatStockDoes(t *testing.T) {
	onlyFigures(t)
	few := []string{"steady,2,15,2s", "bursty,4,3,100ms", "from zero,1,15,30s"}
	for _, shape := range []string{"steady", "bursty", "from zero"} {
		for _, activators := range []int{1, 2, 4} {
			for _, pods := range []int{3, 15, 60} {
				for _, work := range []time.Duration{second / 10, 2 * second, 30 * second, 10 * minute} {
					if name := fmt.Sprintf("%s,%d,%d,%v", shape, activators, pods, work); *wholeGrid || slices.Contains(few, name) {
						t.Run(name, func(t *testing.T) { holdAgainstStock(t, fleetStory(shape, activators, pods, work)) })
					}
				}
			}
		}
	}
}

func TestIfStockInOtherStories(t *testing.T) {
	onlyFigures(t)
	const length = 10 * minute
	sparse := []Event{}
	for begin := minute; begin < length; begin += 3 * minute {
		sparse = append(sparse, oneRequest(begin, 5*second)...)
	}
	for name, c := range map[string]struct {
		// always means that it is played without -grid too.
		always bool
		gpus   int
		Template
		Load
		story []Event
	}{
		"a rollout":          {always: true, Template: Template{Settings: Settings{"max-scale": "40"}}, Load: random(3, 2*second), story: []Event{at(2*minute, Deploy{On: app})}},
		"a warm pod":         {always: true, Template: Template{Settings: Settings{"keep-warm": "10m"}}, story: sparse},
		"a pod is retained":  {Template: Template{Settings: Settings{"keep-warm": "10m", "scale-to-zero-pod-retention-period": "45s"}}, story: sparse},
		"max-scale":          {Template: Template{Settings: Settings{"scale-buffer": "4", "max-scale": "9"}}, Load: random(3, 2*second)},
		"full nodes":         {gpus: 9, Template: Template{GPUs: 1, Settings: Settings{"scale-buffer": "4"}}, Load: random(3, 2*second)},
		"auto":               {Template: Template{Settings: Settings{"scale-buffer": "auto"}}, Load: random(5, 2*second)},
		"short waits":        {always: true, Template: Template{Settings: Settings{"scale-buffer": "auto", "scale-buffer-wait-time": "1s", "max-scale": "40"}}, Load: random(5, 2*second)},
		"concurrency 4":      {Template: Template{Concurrency: 4, Settings: Settings{"scale-buffer": "2"}}, Load: random(10, 2*second)},
		"past the activator": {Template: Template{Settings: Settings{"scale-buffer": "4", "target-burst-capacity": "0"}}, Load: random(5, 2*second)},
		"a restart":          {Template: Template{Settings: Settings{"scale-buffer": "4"}}, Load: random(5, 2*second), story: []Event{at(3*minute, Restart{Down: 5 * second})}},
		"lost metrics":       {Template: Template{Settings: Settings{"scale-buffer": "4"}}, Load: random(5, 2*second), story: []Event{at(3*minute, LoseMetrics{For: 20 * second})}},
	} {
		s := Scenario{Cluster: Cluster{Activators: 2, GPUs: make([]int, 20)}, Services: []Service{{Name: app, Template: c.Template, Load: c.Load}}, Story: c.story, Length: length}
		if s.Services[0].Startup, s.Cluster.GPUs[0] = 20*second, c.gpus; c.always || *wholeGrid {
			t.Run(name, func(t *testing.T) { holdAgainstStock(t, s) })
		}
	}
}

// Stock's answer is then the real one, so any gain is an error of the estimate.
func TestWhereHeadroomChangesNothingItGainsNothing(t *testing.T) {
	onlyFigures(t)
	for _, shape := range []string{"steady", "from zero"} {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			s := fleetStory(shape, 2, 15, 2*second)
			s.Services[0].Settings = Settings{"inherit-scale": "false", "max-scale": "60"}
			revision := virtual.PlayHeadroom(t, s).Services[app].Revisions[0]
			ours, stock := revision.Estimated, revision.IfStock
			t.Logf("%+v, and if stock %+v", ours, stock)
			if max(math.Abs(ours.Waited/stock.Waited-1), math.Abs(ours.Seconds/stock.Seconds-1), math.Abs(ours.PodHours/stock.PodHours-1)) > 0.1 {
				t.Error("They differ by over a tenth")
			}
		})
	}
}
