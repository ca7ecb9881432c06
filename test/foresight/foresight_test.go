//go:build !race

package foresight

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // Scenarios read as in test/promise.
)

var all = flag.Bool("all", false, "compare every case, not just a few")

// policies has no settings for stock.
var policies = []struct {
	name     string
	settings Settings
}{
	{"stock", nil},
	{"auto", Settings{"scale-buffer": "auto"}},
	{"auto divided", Settings{"scale-buffer": "auto", "one-queue": "false"}},
	{"buffer", Settings{"scale-buffer": "2"}},
	{"buffer divided", Settings{"scale-buffer": "2", "one-queue": "false"}},
}

// oneService has a pause, and then a random load for which stock asks for about so many pods.
// A replay begins with its first request, so another Service gets one before the pause.
func oneService(activators, pods int, work time.Duration, template Template) comparison {
	const app, other, utilization, pause = "shop/app", "shop/other", 0.7, 3 * time.Minute
	load := Load{PerSecond: utilization * float64(pods*max(template.Concurrency, 1)) / work.Seconds(), Work: work, Random: true}
	template = Template{Startup: 10 * time.Second, Timeout: max(5*time.Minute, 6*work)}.With(template)
	// After its cold start a small fleet can swing from panic to panic for minutes, and chance decides for how many.
	warmup := pause + max(15*time.Minute, 3*work)
	if load.PerSecond > 100 {
		warmup = pause + 4*time.Minute
	}
	return comparison{stock: len(template.Settings) == 0, warmup: warmup, Scenario: Scenario{
		// On so many nodes, pods do not slow each other's start.
		Cluster:  Cluster{Activators: activators, GPUs: make([]int, 100)},
		Services: []Service{{Name: app, Template: template}, {Name: other}},
		Story:    append(oneRequest(other, time.Second, time.Second), Event{At: pause, Action: SetLoad{On: app, Load: load}}),
		Length:   warmup + max(4*time.Minute, min(200*work, 15*time.Minute), 6*work),
	}}
}

func oneRequest(to On, at, work time.Duration) []Event {
	return []Event{{At: at - time.Second, Action: SetLoad{On: to, Load: Load{PerSecond: 1, Work: work}}}, {At: at + time.Second/2, Action: SetLoad{On: to}}}
}

func TestGrid(t *testing.T) {
	few := []string{"5s/3 pods/4 activators/stock", "10m0s/3 pods/4 activators/auto", "5s/3 pods/4 activators/buffer divided"}
	for _, work := range []time.Duration{100 * time.Millisecond, 5 * time.Second, 10 * time.Minute} {
		for _, pods := range []int{3, 15, 60} {
			for _, activators := range []int{1, 2, 4} {
				for _, policy := range policies {
					name := fmt.Sprintf("%v/%d pods/%d activators/%s", work, pods, activators, policy.name)
					if (*all || slices.Contains(few, name)) && (activators > 1 || policy.settings["one-queue"] == "") {
						t.Run(name, oneService(activators, pods, work, Template{Settings: policy.settings}).check)
					}
				}
			}
		}
	}
}

func TestOtherPaths(t *testing.T) {
	const work = 2 * time.Second
	blind := Settings{"target-burst-capacity": "0"}
	past := Settings{"target-burst-capacity": "20"}
	for name, c := range map[string]comparison{
		"no activator":           oneService(2, 15, work, Template{Settings: blind}).onStock(),
		"no activator, auto":     oneService(2, 15, work, Template{Settings: blind}.With(Template{Settings: Settings{"scale-buffer": "auto"}})),
		"in and out of the path": oneService(2, 15, work, Template{Concurrency: 5, Settings: past}).onStock(),
		"kept in the path":       oneService(2, 15, work, Template{Concurrency: 5, Settings: past}),
		"pods take turns":        oneService(4, 4, work, Template{Concurrency: 10}),
		"timeouts":               oneService(2, 6, work, Template{Timeout: 4 * time.Second}),
		"timeouts in the pods":   oneService(2, 6, work, Template{Timeout: 4 * time.Second, Settings: blind}).onStock(),
		"start-ups that vary":    oneService(2, 6, work, Template{Spread: 2 * time.Minute}),
	} {
		if *all || name == "timeouts in the pods" {
			t.Run(name, c.check)
		}
	}
}

// pool has a model for each gap, which is the mean of the seconds between its requests.
func pool(gpus int, gaps []float64, settings Settings) comparison {
	const work = 10 * time.Second
	c := comparison{stock: settings == nil, warmup: 5 * time.Minute}
	c.Cluster, c.Length = Cluster{Activators: 2, GPUs: []int{gpus / 2, gpus - gpus/2}}, 20*time.Minute
	for i, gap := range gaps {
		name := fmt.Sprint("lab/model", i)
		c.Services = append(c.Services, Service{Name: name, Template: Template{Startup: 30 * time.Second, GPUs: 1, Timeout: 5 * time.Minute}})
		c.Services[i].Settings = Settings{"initial-scale": "0"}
		maps.Copy(c.Services[i].Settings, settings)
		load := Load{PerSecond: 1 / gap, Work: work, Random: true}
		c.Story = append(c.Story, Event{Action: SetLoad{On: On(name), Load: load}})
	}
	return c
}

func TestPool(t *testing.T) {
	mixed, rare := []float64{5, 20, 45, 80, 125, 180, 245, 320, 405, 500, 605, 720}, slices.Repeat([]float64{300}, 6)
	for name, c := range map[string]comparison{
		"stock":     pool(20, mixed, nil),
		"keep-warm": pool(20, mixed, Settings{"keep-warm": "2h"}),
		"buffer":    pool(20, mixed, Settings{"scale-buffer": "1"}),
		"auto":      pool(20, mixed, Settings{"scale-buffer": "auto"}),
		"in turns":  pool(3, rare, Settings{"keep-warm": "2h", "max-scale": "1"}),
		"scarce":    pool(12, mixed, Settings{"keep-warm": "2h"}),
	} {
		if *all || name == "in turns" {
			t.Run(name, c.check)
		}
	}
}
