package recommend

import (
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/headroom/headroom/internal/sim/simulator"
)

var monday = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

// every returns requests of 10 s, so many at once as atOnce says.
func every(gap, until time.Duration, atOnce func(time.Duration) int) (requests []simulator.Request) {
	for at := time.Duration(0); at <= until; at += gap {
		requests = append(requests, slices.Repeat([]simulator.Request{{Arrival: at.Seconds(), Duration: 10}}, atOnce(at))...)
	}
	return requests
}

func one(time.Duration) int { return 1 }

func TestSplit(t *testing.T) {
	for name, c := range map[string]struct {
		requests []simulator.Request
		simulator.Options
		want time.Duration
	}{
		"an hour":         {requests: every(time.Second, time.Hour, one), want: 30 * time.Minute},
		"after a warm-up": {every(time.Second, time.Hour, one), simulator.Options{Warmup: 10 * time.Minute}, 35 * time.Minute},
		"a week":          {requests: every(time.Minute, 7*day-time.Minute, one), want: 4 * day},
		"few requests":    {requests: every(time.Minute, time.Hour, one)},
		"few start-ups":   {every(time.Second, time.Hour, one), simulator.Options{Startup: 10 * time.Minute}, 0},
		"a rollout":       {every(time.Second, time.Hour, one), simulator.Options{RolloutAt: time.Minute}, 0},
	} {
		if got, before := split(c.requests, c.Options); got != c.want || c.requests[before].Arrival != c.want.Seconds() {
			t.Errorf("%s: split at %v, before request %d; want %v", name, got, before, c.want)
		}
	}
}

func TestTheAdviceDependsOnNeitherTheHeldOutPartNorTheCores(t *testing.T) {
	advise := func(later, cores int) *Advice {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		requests := every(5*time.Second, 20*time.Minute, func(at time.Duration) int { return 1 + later*int(at/(11*time.Minute)) })
		advice, err := Recommend(requests, simulator.Options{Startup: 10 * time.Second, Concurrency: 1}, 1, func() {})
		if err != nil {
			t.Fatal(err)
		}
		return advice
	}
	if diff := cmp.Diff(advise(0, 1), advise(5, 4)); diff != "" {
		t.Error(diff)
	}
}

func TestEverySettingIsTriedOnItsSide(t *testing.T) {
	advice, err := Recommend(every(4*time.Minute, 12*time.Minute, one), simulator.Options{Startup: 30 * time.Second, Concurrency: 1}, 1, func() {})
	if err != nil {
		t.Fatal(err)
	}
	tried := map[bool]map[string]string{true: {}, false: {}}
	for _, trial := range advice.Trials {
		maps.Copy(tried[trial.Stock], trial.Settings)
		if share, _ := strconv.ParseFloat(trial.Settings["scale-buffer-wait-percentage"], 64); share > 1 {
			t.Errorf("auto is tried with a share of %v%%, above the target", share)
		}
	}
	if got := slices.Sorted(maps.Keys(tried[true])); !slices.Equal(got, []string{"min-scale", delay, retention, utilization, "window"}) {
		t.Errorf("stock tries %v", got)
	}
	for _, name := range []string{"scale-buffer", "keep-warm", delay, "min-scale"} {
		if tried[false][name] == "" {
			t.Errorf("Headroom does not try %s", name)
		}
	}
	for i, pick := range advice.Picks {
		if pick.Stock != (i == 0) || pick.Waited > 0 || pick.MeanPods > 1 {
			t.Errorf("%v lets %d wait on %.1f pods, where one pod would do", pick.Settings, pick.Waited, pick.MeanPods)
		}
	}
}

func TestStockIsTunedForTheSameWaits(t *testing.T) {
	o := simulator.Options{Startup: 30 * time.Second, Concurrency: 1, Stock: true, Settings: map[string]string{"scale-buffer-wait-time": "1m"}}
	advice, err := Recommend(every(4*time.Minute, 12*time.Minute, one), o, 1, func() {})
	if err != nil {
		t.Fatal(err)
	}
	if pick := advice.Picks[0]; pick.Waited > 0 || pick.MeanPods > 0.8 {
		t.Errorf("%v lets %d wait on %.1f pods, where each request could wake one", pick.Settings, pick.Waited, pick.MeanPods)
	}
}

func TestSchedulesFollowWhatRepeats(t *testing.T) {
	office := func(at time.Duration) int {
		if at%day >= 9*time.Hour && at%day < 17*time.Hour && at < 5*day {
			return 8
		}
		return 0
	}
	random := rand.New(rand.NewPCG(1, 0))
	for name, c := range map[string]struct {
		length time.Duration
		start  time.Time
		atOnce func(time.Duration) int
		want   string
	}{
		"office hours":  {3 * day, monday, office, `- {start: "0 9 * * *", duration: 8h, min-scale: 4}`},
		"weekdays":      {7 * day, monday, office, `- {start: "0 9 * * 1-5", duration: 8h, min-scale: 4}`},
		"another zone":  {3 * day, time.Date(2026, 3, 2, 0, 0, 0, 0, time.FixedZone("", 90*60)), office, `- {start: "30 7 * * *", duration: 8h, min-scale: 4}`},
		"no dates":      {3 * day, time.Time{}, office, ""},
		"one day":       {day, monday, office, ""},
		"a single rise": {3 * day, monday, func(at time.Duration) int { return office(min(at, day)) }, ""},
		"noise":         {3 * day, monday, func(time.Duration) int { return 8 + random.IntN(2) }, ""},
	} {
		requests := every(time.Minute, c.length, c.atOnce)
		requests = append(requests, simulator.Request{Arrival: c.length.Seconds()})
		start := c.start
		if !start.IsZero() {
			start = start.Add(time.Duration(requests[0].Arrival) * time.Second)
		}
		got := ""
		if steps := measure(requests, simulator.Options{Concurrency: 1, Start: start}).schedules().steps; steps != nil {
			got = steps[0]["scale-schedule"]
		}
		if strings.TrimSpace(got) != c.want {
			t.Errorf("%s: the lowest schedule is %q, want %q", name, got, c.want)
		}
	}
}

func TestAScheduleWinsForARiseByTheClock(t *testing.T) {
	requests := every(time.Minute, 2*day+time.Hour, func(at time.Duration) int {
		if at%day < 5*time.Minute {
			return 6
		}
		return 0
	})
	s := &search{requests: requests, base: simulator.Options{Startup: time.Minute, Concurrency: 1, Start: monday}, target: 1, progress: func() {}}
	s.load = measure(s.requests, s.base)
	// The other families would take minutes.
	if err := s.run(slices.DeleteFunc(s.firstFamilies(), func(f *family) bool { return f.name != "scale-schedule" })); err != nil {
		t.Fatal(err)
	}
	if best := s.leader(false).best; best.Waited > 0 || best.MeanPods > 0.1 {
		t.Errorf("%v lets %d wait on %.2f pods", best.Settings, best.Waited, best.MeanPods)
	}
}

func TestFewestGPUs(t *testing.T) {
	pool := func(minScale string) *Pool {
		var members []simulator.Member
		for range 7 {
			members = append(members, simulator.Member{
				Requests: every(time.Minute, 2*time.Minute, one),
				Options:  simulator.Options{Stock: true, Startup: 5 * time.Second, Concurrency: 1, Settings: map[string]string{"min-scale": minScale, "max-scale": "1"}},
			})
		}
		return NewPool(members)
	}
	for _, c := range []struct{ from, cores int }{{Unlimited, 1}, {2, 8}, {5, 2}, {1000, 8}} {
		// Two of seven Services may go without a GPU, while from zero a third of all requests wait.
		pools := []*Pool{pool("1"), pool("0")}
		before := runtime.GOMAXPROCS(c.cores)
		_, replayErr := Replay(pools, c.from, 0)
		got, err := FewestGPUs(pools, c.from, 30, func() {})
		if runtime.GOMAXPROCS(before); replayErr != nil || err != nil || !slices.Equal(got, []int{5, 0}) {
			t.Errorf("from %d on %d cores: got %v (%v, %v), want 5 and none", c.from, c.cores, got, replayErr, err)
		}
	}
}
