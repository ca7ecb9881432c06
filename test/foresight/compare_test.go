//go:build !race

package foresight

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/test/internal/scenario"
	"github.com/headroom/headroom/test/internal/virtual"
)

const (
	draws = 5
	// containerStart is what a node of the virtual cluster adds to a program's start-up.
	containerStart = time.Second
)

// comparison is a Scenario whose Services begin at zero pods. Its figures leave out the warm-up.
type comparison struct {
	scenario.Scenario
	stock  bool
	warmup time.Duration
}

func (c comparison) onStock() comparison {
	c.stock = true
	return c
}

// figures are those of one draw. The shares are in percent of the requests.
type figures struct{ waited, failed, pods float64 }

func (c comparison) check(t *testing.T) {
	t.Parallel()
	var simulated, played []figures
	for c.Seed = 1; c.Seed <= draws; c.Seed++ {
		members, last := c.members()
		simulated, played = append(simulated, c.simulate(t, members)), append(played, c.play(t, last))
	}
	var line string
	for _, figure := range []struct {
		name  string
		of    func(figures) float64
		agree func(simulated, played, spread float64) bool
	}{
		{"% wait", func(f figures) float64 { return f.waited }, sharesAgree},
		{"% fail", func(f figures) float64 { return f.failed }, sharesAgree},
		{" pods", func(f figures) float64 { return f.pods }, func(simulated, played, _ float64) bool { return math.Abs(simulated-played) <= played/10 }},
	} {
		ours, _ := meanAndSpread(simulated, figure.of)
		theirs, spread := meanAndSpread(played, figure.of)
		text := fmt.Sprintf("%.2f%s for %.2f (spread %.2f)", ours, figure.name, theirs, spread)
		if line += text + "; "; !figure.agree(ours, theirs, spread) {
			t.Error("The simulator has " + text)
		}
	}
	t.Log(line)
}

func sharesAgree(simulated, played, spread float64) bool {
	return max(simulated, played) <= 1.5*min(simulated, played) || math.Abs(simulated-played) <= max(0.3, spread)
}

func meanAndSpread(all []figures, of func(figures) float64) (mean, spread float64) {
	least, most := math.Inf(1), math.Inf(-1)
	for _, f := range all {
		mean, least, most = mean+of(f)/float64(len(all)), min(least, of(f)), max(most, of(f))
	}
	return mean, most - least
}

// members returns the Services for the simulator, and the time of the last arrival.
func (c comparison) members() (members []simulator.Member, last time.Duration) {
	first := scenario.Never
	for _, service := range c.Services {
		m := simulator.Member{Name: fmt.Sprint(service.Name, ", draw ", c.Seed), Options: simulator.Options{
			Startup: service.Startup + containerStart, SlowestStartup: service.Startup + service.Spread + containerStart, Timeout: service.Timeout,
			Concurrency: service.ContainerConcurrency(), Activators: c.Cluster.Activators, Settings: maps.Clone(service.Settings), Stock: c.stock,
		}}
		next := c.Arrivals(service, 0)
		for a := next(); a.At < c.Length; a = next() {
			m.Requests = append(m.Requests, simulator.Request{Arrival: a.At.Seconds(), Duration: a.Work.Seconds()})
			first, last = min(first, a.At), max(last, a.At)
		}
		members = append(members, m)
	}
	for i := range members {
		members[i].Options.Warmup = c.warmup - first
	}
	return members, last
}

func (c comparison) simulate(t *testing.T, members []simulator.Member) figures {
	var gpus int
	for _, onNode := range c.Cluster.GPUs {
		gpus += onNode
	}
	pool, err := simulator.RunPool(members, gpus, 0)
	if err != nil {
		t.Fatal(err)
	}
	total := pool.Total
	return figures{total.WaitedPercent, 100 * float64(total.TimedOut+total.Refused) / float64(total.Requests), total.MeanPods}
}

func (c comparison) play(t *testing.T, last time.Duration) (f figures) {
	play := virtual.PlayHeadroom
	if c.stock {
		play = virtual.PlayStock
	}
	var requests float64
	for _, history := range play(t, c.Scenario).Services {
		history.Requests = slices.DeleteFunc(history.Requests, func(r scenario.Result) bool { return r.At < c.warmup })
		requests += float64(len(history.Requests))
		f.waited, f.failed = f.waited+float64(history.WaitedOver(0)), f.failed+float64(history.Failed())
		f.pods += (history.PodSeconds(last) - history.PodSeconds(c.warmup)) / (last - c.warmup).Seconds()
	}
	return figures{100 * f.waited / requests, 100 * f.failed / requests, f.pods}
}
