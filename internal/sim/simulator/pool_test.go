package simulator_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// member has a request of 10 s at each of some times, and is stock's without settings.
func member(name string, settings set, times ...float64) simulator.Member {
	m := simulator.Member{Name: name, Options: simulator.Options{Startup: time.Minute, Concurrency: 1, Stock: settings == nil}}
	m.Options.Settings = set{"target-utilization-percentage": "100"}
	maps.Copy(m.Options.Settings, settings)
	for _, at := range times {
		m.Requests = append(m.Requests, simulator.Request{Arrival: at, Duration: 10})
	}
	return m
}

func runPool(t *testing.T, gpus int, members ...simulator.Member) *simulator.PoolResult {
	t.Helper()
	pool, err := simulator.RunPool(members, gpus, 100)
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

func TestWhoGetsTheOnlyGPU(t *testing.T) {
	for name, c := range map[string]struct {
		holder set
		// at is when the other Service gets a request, and wait how long that waits, to within 2 s.
		at, wait float64
	}{
		"a free one":                       {nil, 1000, 60},
		"stock's, after window and drain":  {nil, 100, 64 + 60},
		"a warm pod's, released":           {set{"keep-warm": "2h"}, 1000, 5 + 60},
		"a buffer's, released":             {set{"scale-buffer": "1"}, 1000, 5 + 60},
		"a warm pod's that does not yield": {set{"keep-warm": "30m", "scale-buffer-yield": "false"}, 1000, 870 + 34 + 60},
	} {
		if got := runPool(t, 1, member("holder", c.holder, 0), member("other", nil, c.at)); math.Abs(got.Services[1].WaitedSeconds-c.wait) > 2 || got.Total.PeakPods != 1 {
			t.Errorf("%s: it waits %v s, want %v; %d pods at the peak", name, got.Services[1].WaitedSeconds, c.wait, got.Total.PeakPods)
		}
	}
}

func TestTheLongestUnusedWarmPodGivesWay(t *testing.T) {
	warm := set{"keep-warm": "2h"}
	got := runPool(t, 2, member("recent", warm, 0, 900, 2000), member("unused", warm, 300, 2500), member("new", warm, 1500))
	if recent, unused := got.Services[0], got.Services[1]; recent.Waited != 1 || unused.Waited != 2 {
		t.Errorf("Cold starts: %d for the one used recently, %d for the other", recent.Waited, unused.Waited)
	}
}

func TestABufferReturnsWhenThereIsRoom(t *testing.T) {
	got := runPool(t, 1, member("buffered", set{"scale-buffer": "1"}, 0, 1400), member("other", nil, 1000))
	if starts := got.Services[0].Starts; starts[1] != 1400 {
		t.Errorf("Its requests begin at %v", starts)
	}
}

func TestAWarmPodEndsInASilence(t *testing.T) {
	if got := runPool(t, 0, member("warm", set{"keep-warm": "2h"}, 0, 86400)); math.Abs(got.GPUHours-2) > 0.05 || got.Total.Waited != 2 {
		t.Errorf("%.2f GPU-hours, and %d waited", got.GPUHours, got.Total.Waited)
	}
}

func TestRequestsThatNeverGetAGPUTimeOut(t *testing.T) {
	got := runPool(t, 2, member("holder", set{"min-scale": "3"}, 0), member("starved", set{}, 10, 20))
	if total := got.Total; total.TimedOut != 2 || total.Waited != 2 || total.MeanPods != 2 {
		t.Errorf("got %+v", total)
	}
}

func TestAPoolAddsUp(t *testing.T) {
	members := []simulator.Member{member("unused", set{"min-scale": "1"})}
	for i, settings := range []set{nil, {"keep-warm": "10m"}, {"scale-buffer": "2"}, {"scale-buffer": "auto"}} {
		m := member(fmt.Sprint("model", i), settings)
		m.Requests, m.Options.Activators, m.Options.SlowestStartup = atRandom(0.1/float64(1+i*i*i), 10, float64(100+i), 7200), 2, 2*time.Minute
		members = append(members, m)
	}
	got := runPool(t, 8, members...)
	if diff := cmp.Diff(got, runPool(t, 8, members...), cmpopts.EquateNaNs()); diff != "" {
		t.Errorf("Two replays differ:\n%s", diff)
	}
	if _, err := json.Marshal(got); err != nil {
		t.Error(err)
	}
	var hours, waits float64
	span, width := got.GPUHours*3600/got.Total.MeanPods, got.Holders[1].At
	for i, s := range got.Services {
		var plotted float64
		for _, h := range got.Holders {
			plotted += h.GPUs[i] * min(width, span-h.At) / 3600
		}
		if hours, waits = hours+s.GPUHours, waits+s.WaitedSeconds; math.Abs(plotted-s.GPUHours) > 1e-6 || s.Requests != len(members[i].Requests) {
			t.Errorf("%s has %d requests and %v GPU-hours, and %v are plotted", s.Name, s.Requests, s.GPUHours, plotted)
		}
	}
	if math.Abs(hours-got.GPUHours) > 1e-6 || math.Abs(waits-got.Total.WaitedSeconds) > 1e-6 || got.Total.PeakPods != 8 {
		t.Errorf("The Services have %v GPU-hours and wait %v s; the pool has %v and %+v", hours, waits, got.GPUHours, got.Total)
	}
}

func TestPoolErrors(t *testing.T) {
	for want, change := range map[string]func(*simulator.Member){
		"b: request 2 has a negative":   func(m *simulator.Member) { m.Requests[1].Arrival = -1 },
		"b: the warm-up must be that":   func(m *simulator.Member) { m.Options.Warmup = time.Second },
		"b: a rollout cannot":           func(m *simulator.Member) { m.Options.RolloutAt = time.Second },
		"b: fibers cannot":              func(m *simulator.Member) { m.Options.Settings["fiber-template"] = template },
		"b: the slowest start-up of 1s": func(m *simulator.Member) { m.Options.SlowestStartup = time.Second },
		"b: the number of activators":   func(m *simulator.Member) { m.Options.Activators = 65 },
		"b: the timeout":                func(m *simulator.Member) { m.Options.Timeout = -1 },
		"longer than the limit":         func(m *simulator.Member) { m.Requests = []simulator.Request{{1e9, 1}} },
	} {
		b := member("b", set{}, 0, 10)
		change(&b)
		if _, err := simulator.RunPool([]simulator.Member{member("a", nil, 0), b}, 2, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for gpus, want := range map[int]string{-1: "number of GPUs", 1: "no requests"} {
		if _, err := simulator.RunPool(nil, gpus, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
