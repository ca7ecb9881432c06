// Command bench sets scale-buffer: auto, untuned, against two references and against stock Knative, and prints a Markdown table.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/headroom/headroom/internal/sim/recommend"
	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
	"github.com/headroom/headroom/test/internal/synthetic"
)

type settings = map[string]string

var autoSettings = settings{"min-scale": "1", "scale-buffer": "auto"}

// row is a load with a start-up time. All requests wait in one queue, on stock too.
type row struct {
	synthetic.Load
	startup time.Duration
}

func main() {
	seed := flag.Uint64("seed", 1, "the seed of the synthetic loads")
	folder := flag.String("days", "test/bench/days", "a folder of CSV files with the columns second and requests, each of five days or more")
	firstDay := flag.Int("first-day", 0, "how many days of those files to skip")
	only := flag.String("only", "", "days or hours, for just those loads")
	named := regexp.MustCompile("")
	flag.TextVar(named, "load", named, "a regular expression for the names of the loads")
	flag.Parse()
	var rows []row
	if *only != "hours" {
		rows = days(*folder, *firstDay, *seed)
	}
	if *only != "days" {
		rows = append(rows, hours(*seed)...)
	}
	fmt.Println("| Load | Start-up | `auto` | Fitted | Known rate | Stock's defaults | Second half: `auto` | Stock, tuned on the first | Missed |")
	fmt.Println("| --- | ---: | --- | ---: | ---: | --- | --- | --- | --- |")
	for _, r := range rows {
		if named.MatchString(r.Name) {
			r.compare()
		}
	}
}

func hours(seed uint64) (rows []row) {
	for _, name := range []string{"conv", "code"} {
		read, err := trace.Bundled(name, trace.DefaultOptions())
		if err != nil {
			log.Fatal(err)
		}
		rows = append(rows, row{synthetic.Load{Name: name, Requests: read.Requests, Warmup: 5 * time.Minute}, 30 * time.Second})
	}
	for _, load := range synthetic.All(seed) {
		for _, startup := range []time.Duration{5 * time.Second, 30 * time.Second, 5 * time.Minute} {
			rows = append(rows, row{load, startup})
		}
	}
	return rows
}

func (r row) options(warmup time.Duration, stock bool, s settings) simulator.Options {
	return simulator.Options{Startup: r.startup, Concurrency: 1, Warmup: warmup, Stock: stock, Settings: s}
}

func (r row) replay(warmup time.Duration, stock bool, s settings) cost {
	result, err := simulator.Run(r.Requests, r.options(warmup, stock, s))
	if err != nil {
		log.Fatal(err)
	}
	return cost{result.WaitedPercent, result.MeanPods}
}

func (r row) compare() {
	var best cost
	var known string
	var references sync.WaitGroup
	references.Go(func() { best, known = fitted(r.Load, r.startup), knownRate(r.Load, r.startup) })
	advice, err := recommend.Recommend(r.Requests, r.options(r.Warmup, true, nil), 100*mayWait, func() {})
	if err != nil {
		log.Fatal(err)
	}
	tuned := advice.Picks[0].Settings
	auto, untuned := r.replay(r.Warmup, false, autoSettings), r.replay(r.Warmup, true, settings{"min-scale": "1"})
	autoLater, stockLater := r.replay(advice.HeldOutFrom, false, autoSettings), r.replay(advice.HeldOutFrom, true, tuned)
	references.Wait()

	var missed []string
	if auto.waitedPercent > 1.2*100*mayWait {
		missed = append(missed, "share")
	}
	if auto.meanPods > 1.05*best.meanPods {
		missed = append(missed, "pods")
	}
	if stockLater.meanPods < autoLater.meanPods && stockLater.waitedPercent < autoLater.waitedPercent {
		missed = append(missed, "stock")
	}
	fmt.Printf("| %s | %.0f s | %v | %.1f | %s | %v | %v | %v (%s) | %s |\n",
		r.Name, r.startup.Seconds(), auto, best.meanPods, known, untuned, autoLater, stockLater, describe(tuned), strings.Join(missed, ", "))
}

func describe(s settings) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, name+" "+s[name])
	}
	return strings.NewReplacer("target-utilization-percentage", "utilisation", "scale-down-delay", "delay").Replace(strings.Join(parts, ", "))
}
