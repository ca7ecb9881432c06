// Command bench sets scale-buffer: auto, untuned, against a sweep of stock Knative's settings, and prints a Markdown table.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
	"github.com/headroom/headroom/test/internal/synthetic"
)

type settings = map[string]string

type outcome struct {
	settings settings
	*simulator.Result
}

func (o outcome) String() string {
	return fmt.Sprintf("%.2f%%, %.1f, %d", o.WaitedPercent, o.MeanPods, o.PeakPods)
}

func (o outcome) describe() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(o.settings)) {
		parts = append(parts, name+" "+o.settings[name])
	}
	short := strings.NewReplacer("target-utilization-percentage", "utilisation", "scale-down-delay", "delay")
	return fmt.Sprintf("%v (%s)", o, short.Replace(strings.Join(parts, ", ")))
}

func main() {
	seed := flag.Uint64("seed", 1, "the seed of the synthetic loads")
	flag.Parse()
	fmt.Println("| Load | Start-up | `auto` | Stock defaults | Cheapest stock setting with at most 1% waiting | Stock setting that beats `auto` on both |")
	fmt.Println("| --- | ---: | --- | --- | --- | --- |")
	for _, name := range []string{"conv", "code"} {
		requests, err := trace.Bundled(name, trace.DefaultOptions())
		if err != nil {
			log.Fatal(err)
		}
		compare(synthetic.Load{Name: name, Requests: requests, Warmup: 5 * time.Minute}, 30*time.Second)
	}
	for _, load := range synthetic.All(*seed) {
		for _, startup := range []time.Duration{5 * time.Second, 30 * time.Second, 5 * time.Minute} {
			compare(load, startup)
		}
	}
}

func compare(load synthetic.Load, startup time.Duration) {
	run := func(stock bool, s settings) outcome {
		result, err := simulator.Run(load.Requests, simulator.Options{Startup: startup, Concurrency: 1, Warmup: load.Warmup, Stock: stock, Settings: s})
		if err != nil {
			log.Fatal(err)
		}
		result.Starts = nil
		return outcome{s, result}
	}
	auto := run(false, settings{"min-scale": "1", "scale-buffer": "auto"})
	swept := sweep(func(s settings) outcome { return run(true, s) }, auto)

	cheapest := func(qualifies func(outcome) bool) string {
		if i := slices.IndexFunc(swept, qualifies); i >= 0 {
			return swept[i].describe()
		}
		return "none"
	}
	fmt.Printf("| %s | %.0f s | %v | %v | %s | %s |\n", load.Name, startup.Seconds(), auto, run(true, settings{"min-scale": "1"}),
		cheapest(func(o outcome) bool { return o.WaitedPercent <= 1 }),
		cheapest(func(o outcome) bool { return o.MeanPods < auto.MeanPods && o.Waited < auto.Waited }))
}

// sweep returns stock's outcomes, the cheapest first. It has hindsight: min-scale is tried at
// fractions of what auto turned out to cost, and at every count in a search for 1% waiting.
func sweep(run func(settings) outcome, auto outcome) []outcome {
	var grid []settings
	for _, least := range []float64{0, 0.75 * auto.MeanPods, auto.MeanPods - 2, auto.MeanPods - 0.01} {
		for _, utilization := range []string{"50", "60", "70", "80", "90", "100"} {
			for _, window := range []string{"10s", "60s", "300s"} {
				for _, delay := range []string{"0s", "2m", "15m"} {
					grid = append(grid, settings{
						"min-scale": fmt.Sprint(max(int(least), 1)), "target-utilization-percentage": utilization, "window": window, "scale-down-delay": delay,
					})
				}
			}
		}
	}
	outcomes := make([]outcome, len(grid))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, s := range grid {
		group.Go(func() error { outcomes[i] = run(s); return nil })
	}
	_ = group.Wait()
	for low, high := 1, 2*auto.PeakPods; low < high; {
		middle := (low + high) / 2
		o := run(settings{"min-scale": fmt.Sprint(middle), "target-utilization-percentage": "100"})
		if outcomes = append(outcomes, o); o.WaitedPercent <= 1 {
			high = middle
		} else {
			low = middle + 1
		}
	}
	slices.SortStableFunc(outcomes, func(a, b outcome) int { return cmp.Compare(a.MeanPods, b.MeanPods) })
	return outcomes
}
