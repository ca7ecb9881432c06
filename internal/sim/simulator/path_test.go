package simulator_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// Four pods are half busy. By Erlang's C formula 17.4% wait in one queue, 33.3% in two and 50% in four.
func TestWhereRequestsQueue(t *testing.T) {
	const oneQueue, twoQueues = 17.4, 33.3
	requests, random := atRandom(2, 0, 0, 20000), rand.New(rand.NewPCG(1, 1))
	for i := range requests {
		requests[i].Duration = random.ExpFloat64()
	}
	for name, c := range map[string]struct {
		stock      bool
		activators int
		settings   set
		want       float64
	}{
		"one activator":                         {true, 1, set{}, oneQueue},
		"two of them":                           {true, 2, set{}, twoQueues},
		"four, with room for a burst of 400":    {true, 4, set{"target-burst-capacity": "400"}, 50},
		"four, of which Knative needs only two": {true, 4, set{"target-burst-capacity": "-1"}, twoQueues},
		"none in the path":                      {true, 1, set{"target-burst-capacity": "0"}, 50},
		"Headroom's one queue":                  {false, 4, set{}, oneQueue},
		"Headroom without":                      {false, 4, set{"one-queue": "false", "target-burst-capacity": "400"}, 50},
	} {
		c.settings["min-scale"], c.settings["max-scale"] = "4", "4"
		if got := run(t, requests, simulator.Options{Stock: c.stock, Activators: c.activators, Settings: c.settings}); math.Abs(got.WaitedPercent-c.want) > 1.5 {
			t.Errorf("%s: %.1f%% wait, want %.1f%%", name, got.WaitedPercent, c.want)
		}
	}
}

func TestPodsReportWhatNoActivatorSees(t *testing.T) {
	o := simulator.Options{Stock: true, Concurrency: 20, Warmup: 10 * time.Minute, Settings: set{"target-burst-capacity": "0"}}
	if got := run(t, even(135, 2, 0, 1200), o); math.Abs(got.MeanPods-20) > 0.5 {
		t.Errorf("%.1f pods for 270 requests at once", got.MeanPods)
	}
}

func TestAPodRefusesWhatItsQueueCannotHold(t *testing.T) {
	got := run(t, even(1000, 5, 0, 0.02), simulator.Options{Settings: set{"target-burst-capacity": "0", "max-scale": "1"}})
	if got.Refused != 9 || got.Waited != 19 {
		t.Errorf("Of 20, %d were refused and %d waited", got.Refused, got.Waited)
	}
}

func TestTimeouts(t *testing.T) {
	// The first is cut off at 10 s and the second at 11 s, when the third has yet to begin.
	requests := []simulator.Request{{0, 60}, {1, 60}, {1, 1}, {5, 1}}
	for _, burst := range []string{"-1", "0"} {
		got := run(t, requests, simulator.Options{Timeout: 10 * time.Second, Settings: set{"max-scale": "1", "target-burst-capacity": burst}})
		if got.TimedOut != 3 || got.Waited != 3 || got.WaitedSeconds != 9+10+6 || got.Starts[3] != 11 {
			t.Errorf("target-burst-capacity %s: %+v", burst, got)
		}
	}
	got := run(t, []simulator.Request{{0, 1}, {1000, 1}, {1025, 1}}, simulator.Options{Timeout: 10 * time.Second})
	if got.TimedOut != 1 || !math.IsNaN(got.Starts[1]) || got.Starts[2] != 1030 {
		t.Errorf("In a cold start: %+v", got)
	}
}

func TestShortWaitsDoNotCount(t *testing.T) {
	for _, stock := range []bool{false, true} {
		o := simulator.Options{Stock: stock, Settings: set{"max-scale": "1", "scale-buffer-wait-time": "3s"}}
		if got := run(t, []simulator.Request{{0, 3}, {0, 3}, {0, 3}}, o); got.Waited != 1 || got.WaitedSeconds != 9 {
			t.Errorf("stock %v: %+v", stock, got)
		}
	}
}

func TestStartupsSpreadEvenly(t *testing.T) {
	requests := slices.Concat(even(1, 1, 0, 1), even(1e6, 1000, 500, 500.0002))
	o := simulator.Options{Stock: true, SlowestStartup: 130 * time.Second, Settings: set{"activation-scale": "200", "max-scale": "200"}}
	starts := run(t, requests, o).Starts[1:]
	if first, median, last := starts[0], starts[100], starts[199]; first < 530 || first > 533 || math.Abs(median-580) > 8 || last < 627 || last > 630.1 {
		t.Errorf("Pods that are asked for at 500 s are ready from %v s to %v s, half of them by %v s", first, last, median)
	}
}
