package simulator_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
)

const officeHours = `[{start: "0 9 * * 1-5", duration: 1h, timeZone: Europe/Berlin, min-scale: 10}]`

func TestAScheduleFollowsTheDates(t *testing.T) {
	// One request on Friday at 12:00 UTC, and a step on Monday at 9:00 in Berlin, where summer time has begun meanwhile.
	const monday = 67 * 3600
	friday := time.Date(2026, 3, 27, 12, 0, 0, 0, time.UTC)
	requests := slices.Concat(even(1, 1, 0, 1), even(10, 0.95, monday, monday+60))
	for name, settings := range map[string]map[string]string{
		"pods": {"scale-schedule": officeHours}, "fibers": {"scale-schedule": officeHours, "fiber-template": "a.com/b@sha256:" + strings.Repeat("1", 64)},
	} {
		o := simulator.Options{Startup: 5 * time.Minute, Start: friday, Settings: settings}
		if r := run(t, requests, o); r.Waited > 0 || r.MeanPods > 0.03 {
			t.Errorf("%s: %d wait, on %.3f pods", name, r.Waited, r.MeanPods)
		}
		o.Start = friday.Add(-time.Hour)
		if r := run(t, requests, o); r.Waited == 0 {
			t.Errorf("%s: none waits an hour before the window", name)
		}
		o.Start = friday.Add(monday * time.Second)
		if r := run(t, requests[1:], o); r.Waited > 0 {
			t.Errorf("%s: %d wait in a trace that begins with the window", name, r.Waited)
		}
	}
}

func TestSilenceHidesNoWindow(t *testing.T) {
	const week = 7 * 24 * 3600
	r := run(t, []simulator.Request{{Duration: 1}, {Arrival: week, Duration: 1}},
		simulator.Options{Start: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), Settings: map[string]string{"scale-schedule": officeHours}})
	if hours := r.MeanPods * week / 3600; math.Abs(hours-5*10*(1+1.0/60)) > 0.5 { // Each pod also starts and drains.
		t.Errorf("Five windows of 10 pods cost %.1f pod-hours", hours)
	}
}

func TestLampyrsLimitRisesBeforeAWindow(t *testing.T) {
	r, err := simulator.RunLampyr(slices.Concat(even(1, 1, 0, 1), even(100, 3, 3600, 3660)), simulator.Options{
		Startup: 30 * time.Second, Start: time.Date(2026, 3, 2, 8, 0, 0, 0, time.UTC),
		Settings: map[string]string{"max-fibers": "1000", "scale-schedule": `[{start: "0 9 * * *", duration: 1h, min-scale: 400}]`},
	})
	if err != nil || r.LostPercent > 0 || r.Changes != 1 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestMinScaleIsNamedAsTheReason(t *testing.T) {
	if got := run(t, even(1, 1, 0, 100), simulator.Options{Settings: set{"min-scale": "9"}}); !strings.HasSuffix(got.FinalReason, "(min-scale)") {
		t.Error(got.FinalReason)
	}
}

func TestOtherFloors(t *testing.T) {
	for name, c := range map[string]struct {
		simulator.Options
		want string
	}{
		"service-min-scale": {simulator.Options{RolloutAt: time.Minute, Settings: map[string]string{"service-min-scale": "9"}}, "raised to 9 (100% of service-min-scale 9)"},
		"scale-on":          {simulator.Options{Settings: map[string]string{"scale-on": "vllm:kv_cache_usage_perc=0.25"}}, "raised to 8 (scale-on vllm:kv_cache_usage_perc=0.25)"},
	} {
		c.Concurrency = 10
		if r := run(t, even(20, 1, 0, 600), c.Options); !strings.Contains(r.FinalReason, c.want) || r.FinalPods > 9 {
			t.Errorf("%s: %s, and %d pods in all", name, r.FinalReason, r.FinalPods)
		}
	}
}

func TestAFloorThatCannotBeReplayedIsRefused(t *testing.T) {
	for want, settings := range map[string]map[string]string{
		"with --start": {"scale-schedule": officeHours}, "a trace does not tell gpu_load": {"scale-on": "gpu_load=1"}, "--concurrency": {"scale-on": "vllm:num_requests_waiting=1"},
	} {
		if _, err := simulator.Run(even(1, 1, 0, 1), simulator.Options{Settings: settings}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
