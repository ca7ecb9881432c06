package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/headroom/headroom/test/internal/synthetic"
)

const (
	day         = 24 * time.Hour
	daysStartup = 2 * time.Minute
)

var errOtherColumns = errors.New("its columns are not second and requests")

// compareDays prints a row for each file of counts in a folder.
func compareDays(folder string, firstDay int, seed uint64) {
	files, _ := filepath.Glob(filepath.Join(folder, "*.csv"))
	if len(files) == 0 {
		log.Fatalf("%s has no CSV files", folder)
	}
	fmt.Println("| Load | `auto` at 0.2 | at 1 | at 5 | Cheapest stock setting with at most 1% waiting |")
	fmt.Println("| --- | --- | --- | --- | --- |")
	for _, file := range files {
		load, err := readDays(file, firstDay, seed)
		if errors.Is(err, errOtherColumns) {
			log.Printf("%s is left out: %v", file, err)
			continue
		} else if err != nil {
			log.Fatalf("%s: %v", file, err)
		}
		auto := each([]string{"0.2", "1", "5"}, func(wait string) outcome {
			return replay(load, daysStartup, false, settings{"min-scale": "1", "scale-buffer": "auto", "scale-buffer-wait-percentage": wait})
		})
		stock := cheapest(bisect(load, auto[1]), func(o outcome) bool { return o.WaitedPercent <= 1 })
		fmt.Printf("| %s | %v | %v | %v | %s |\n", load.Name, auto[0], auto[1], auto[2], stock)
	}
}

// readDays draws five days of arrivals at 1 a second on average, with log-normal durations of a median of 25 s.
func readDays(file string, firstDay int, seed uint64) (synthetic.Load, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return synthetic.Load{}, err
	}
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil {
		return synthetic.Load{}, err
	}
	if len(rows) < 3 || !slices.Equal(rows[0], []string{"second", "requests"}) {
		return synthetic.Load{}, errOtherColumns
	}
	step, err := strconv.Atoi(rows[2][0])
	if err != nil || step <= 0 {
		return synthetic.Load{}, fmt.Errorf("its second row begins at %q, which is no step", rows[2][0])
	}
	from, steps := 1+firstDay*int(day.Seconds())/step, 5*int(day.Seconds())/step
	if firstDay < 0 || len(rows) < from+steps {
		return synthetic.Load{}, fmt.Errorf("it lacks five days from day %d on", firstDay)
	}
	counts := make([]float64, steps)
	for i := range counts {
		if counts[i], err = strconv.ParseFloat(rows[from+i][1], 64); err != nil {
			return synthetic.Load{}, err
		}
	}
	return synthetic.Days(strings.TrimSuffix(filepath.Base(file), ".csv"), seed, func(at float64) float64 { return counts[int(at)/step] }), nil
}

// bisect returns stock's outcomes in a search, for each window, delay and min-scale, for the highest utilisation at which at most 1% wait.
func bisect(load synthetic.Load, auto outcome) []outcome {
	var grid []settings
	for _, least := range []float64{0, 0.75 * auto.MeanPods, 0.9 * auto.MeanPods} {
		for _, window := range []string{"10s", "60s", "300s"} {
			for _, delay := range []string{"0s", "2m", "15m", "1h"} {
				grid = append(grid, settings{"min-scale": fmt.Sprint(max(int(least), 1)), "window": window, "scale-down-delay": delay})
			}
		}
	}
	searches := each(grid, func(s settings) (tried []outcome) {
		for low, high := 10, 100; low <= high; {
			middle := (low + high) / 2
			o := replay(load, daysStartup, true, with(s, "target-utilization-percentage", fmt.Sprint(middle)))
			if tried = append(tried, o); o.WaitedPercent <= 1 {
				low = middle + 1
			} else {
				high = middle - 1
			}
		}
		return tried
	})
	return append(slices.Concat(searches...), searchMinScale(load, daysStartup, 2*auto.PeakPods)...)
}

// each maps a list on all cores.
func each[A, B any](list []A, f func(A) B) []B {
	results := make([]B, len(list))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, a := range list {
		group.Go(func() error { results[i] = f(a); return nil })
	}
	_ = group.Wait()
	return results
}
