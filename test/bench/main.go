// Command bench sets scale-buffer: auto, untuned, against a sweep of stock Knative's settings, and prints Markdown tables.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"time"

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
	days := flag.String("days", "test/bench/days", "a folder of CSV files with the columns second and requests, each of five days or more")
	firstDay := flag.Int("first-day", 0, "how many days of those files to skip")
	only := flag.String("only", "", "days or hours, for just one of the two tables")
	flag.Parse()
	if *only != "hours" {
		compareDays(*days, *firstDay, *seed)
		fmt.Println()
	}
	if *only != "days" {
		compareHours(*seed)
	}
}

func compareHours(seed uint64) {
	fmt.Println("| Load | Start-up | `auto` | Stock defaults | Cheapest stock setting with at most 1% waiting | Stock setting that beats `auto` on both |")
	fmt.Println("| --- | ---: | --- | --- | --- | --- |")
	for _, name := range []string{"conv", "code"} {
		read, err := trace.Bundled(name, trace.DefaultOptions())
		if err != nil {
			log.Fatal(err)
		}
		compare(synthetic.Load{Name: name, Requests: read.Requests, Warmup: 5 * time.Minute}, 30*time.Second)
	}
	for _, load := range synthetic.All(seed) {
		for _, startup := range []time.Duration{5 * time.Second, 30 * time.Second, 5 * time.Minute} {
			compare(load, startup)
		}
	}
}

func replay(load synthetic.Load, startup time.Duration, stock bool, s settings) outcome {
	result, err := simulator.Run(load.Requests, simulator.Options{Startup: startup, Concurrency: 1, Warmup: load.Warmup, Stock: stock, Settings: s})
	if err != nil {
		log.Fatal(err)
	}
	result.Starts = nil
	return outcome{s, result}
}

func with(s settings, name, value string) settings {
	s = maps.Clone(s)
	s[name] = value
	return s
}

func cheapest(outcomes []outcome, qualifies func(outcome) bool) string {
	outcomes = slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool { return !qualifies(o) })
	if len(outcomes) == 0 {
		return "none"
	}
	return slices.MinFunc(outcomes, func(a, b outcome) int { return cmp.Compare(a.MeanPods, b.MeanPods) }).describe()
}

func compare(load synthetic.Load, startup time.Duration) {
	auto := replay(load, startup, false, settings{"min-scale": "1", "scale-buffer": "auto"})
	swept := sweep(load, startup, auto)
	fmt.Printf("| %s | %.0f s | %v | %v | %s | %s |\n", load.Name, startup.Seconds(), auto, replay(load, startup, true, settings{"min-scale": "1"}),
		cheapest(swept, func(o outcome) bool { return o.WaitedPercent <= 1 }),
		cheapest(swept, func(o outcome) bool { return o.MeanPods < auto.MeanPods && o.Waited < auto.Waited }))
}

// sweep returns stock's outcomes. It has hindsight: min-scale is tried at
// fractions of what auto turned out to cost, and at every count in a search for 1% waiting.
func sweep(load synthetic.Load, startup time.Duration, auto outcome) []outcome {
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
	outcomes := each(grid, func(s settings) outcome { return replay(load, startup, true, s) })
	return append(outcomes, searchMinScale(load, startup, 2*auto.PeakPods)...)
}

func searchMinScale(load synthetic.Load, startup time.Duration, most int) (tried []outcome) {
	for low, high := 1, most; low < high; {
		middle := (low + high) / 2
		o := replay(load, startup, true, settings{"min-scale": fmt.Sprint(middle), "target-utilization-percentage": "100"})
		if tried = append(tried, o); o.WaitedPercent <= 1 {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return tried
}
