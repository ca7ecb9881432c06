package decide

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"knative.dev/serving/pkg/autoscaler/scaling"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

var epoch = time.Unix(1e9, 0)

// serving is a Revision with concurrency 1 at 100% utilisation, whose pods are all busy with requests of 1 s.
func serving(pods int32, values map[string]string) Snapshot {
	annotations := map[string]string{}
	for name, value := range values {
		annotations[settings.Prefix+name] = value
	}
	defaults, _ := settings.FromConfigMap(nil)
	s := Snapshot{
		Spec:      scaling.DeciderSpec{ScalingMetric: "concurrency", TargetValue: 1, TotalValue: 1, StableWindow: time.Minute, InitialScale: 1, Reachable: true},
		Allowance: ledger.Unlimited(),
	}
	s.Revision = Revision{Replicas: pods, Pods: Pods{Ready: pods}, Initialized: true}
	s.Profile.Startup = 5 * time.Second
	s.Revision.Settings, _ = defaults.WithAnnotations(annotations)
	s.measure(float64(pods), epoch)
	return s
}

func (s *Snapshot) measure(load float64, asOf time.Time) {
	s.Concurrency = signals.Measured(signals.Averages{Stable: load, Panic: load}, "the test", asOf)
	s.RPS, s.Stock.Pods = s.Concurrency, int32(load)
}

func (s *Snapshot) succeed(pods float64) {
	s.Revision.Initialized = false
	s.Traffic = inherit.Traffic{
		Revision: "new", Routes: []inherit.Route{{Name: "app", Spec: inherit.Shares{"new": 1}, Status: inherit.Shares{"old": 1}, Sibling: true}},
		Sources: map[string]inherit.Source{"old": {Load: inherit.Measure("concurrency", 1, pods, pods, int32(pods))}},
	}
}

func TestDecideChangesNeitherArgument(t *testing.T) {
	everything := cmp.Exporter(func(reflect.Type) bool { return true })
	schedule := serving(0, map[string]string{"scale-schedule": `[{start: "* * * * *", duration: 5s, min-scale: 3}]`}).Revision.Settings.Floors.Schedule
	snapshot := func(step int) Snapshot {
		random := rand.New(rand.NewPCG(uint64(step), 0))
		s := serving(1+random.Int32N(9), map[string]string{"scale-buffer": "auto", "warm-for-percentage": "50", "scale-on": "queue=1"})
		s.Revision.Settings.Floors.Schedule, s.Gauges = schedule, []Gauge{{Sum: signals.Measured(20*random.Float64(), "the test", epoch), Pods: 1}}
		s.Spec.StableWindow = 5 * time.Second
		if step > 20 {
			s.succeed(12)
		}
		s.Seconds = slices.Repeat([]signals.Second{{InFlight: 9 * random.Float64(), Offered: 9 * random.Float64(), Arrivals: 5, Duration: 1, Capacity: 9}}, 60)
		return s
	}
	var memory, twin Memory
	for step := range 40 {
		s, now := snapshot(step), epoch.Add(time.Duration(step)*time.Second)
		first, next := Decide(s, memory, now)
		// The twin has been through the same decisions but this one.
		if !reflect.DeepEqual(s, snapshot(step)) || !reflect.DeepEqual(memory, twin) {
			t.Fatalf("step %d: %s%s", step, cmp.Diff(snapshot(step), s, everything), cmp.Diff(twin, memory, everything))
		}
		var second Decision
		if second, twin = Decide(snapshot(step), twin, now); !reflect.DeepEqual(first, second) {
			t.Fatalf("step %d: %s", step, cmp.Diff(first, second, everything))
		}
		memory = next
	}
}

func TestNothingShrinksOnASignalThatIsNotFresh(t *testing.T) {
	later := epoch.Add(time.Minute)
	for name, c := range map[string]struct {
		values map[string]string
		change func(*Snapshot)
		want   int32
	}{
		"fresh":       {nil, func(s *Snapshot) { s.measure(2, later) }, 2},
		"stale":       {nil, func(s *Snapshot) { s.measure(2, epoch) }, 8},
		"stale, more": {nil, func(s *Snapshot) { s.measure(9, epoch) }, 9},
		"unknown":     {nil, func(s *Snapshot) { s.Concurrency, s.Stock.Pods = signals.Signal[signals.Averages]{}, 2 }, 8},
		"idle":        {nil, func(s *Snapshot) { s.Concurrency, s.Stock.Pods, s.Idle = signals.Signal[signals.Averages]{}, 0, true }, 0},
		"off":         {map[string]string{"inherit-scale": "false"}, func(s *Snapshot) { s.measure(2, epoch) }, 2},
	} {
		s := serving(8, c.values)
		_, memory := Decide(s, Memory{}, epoch)
		c.change(&s)
		if decision, _ := Decide(s, memory, later); decision.Pods.Total != c.want {
			t.Errorf("%s: %v, want %d", name, decision.Pods, c.want)
		}
	}
}

func TestMissingDataKeepsEachPodInItsRank(t *testing.T) {
	s := serving(8, map[string]string{"scale-buffer": "1", "scale-schedule": `[{start: "0 1 * * *", duration: 1h, min-scale: 7}]`})
	s.measure(2, epoch)
	before, memory := Decide(s, Memory{}, epoch)
	s.Concurrency = signals.Signal[signals.Averages]{}
	after, memory := Decide(s, memory, epoch.Add(time.Hour)) // The window has closed.
	if want := (ledger.Claim{Needed: 2, Promised: 5, Standing: 5, Spare: 1}); before.Claim != want || after.Claim != want {
		t.Errorf("it claims %+v, and without data %+v", before.Claim, after.Claim)
	}
	s.Spec.Reachable = false
	for since, want := range map[time.Duration]int32{time.Second: 2, time.Minute + time.Second: 0} {
		if unnamed, _ := Decide(s, memory, epoch.Add(time.Hour+since)); unnamed.Pods.Total != want {
			t.Errorf("%v after the last Route named it: %v", since, unnamed.Pods)
		}
	}
}

func TestDoubtInARevisionThatHearsNothingEnds(t *testing.T) {
	s := serving(8, nil)
	s.succeed(8)
	s.Revision.Initialized, s.Unheard = true, true
	s.Traffic.Sources["old"] = inherit.Source{Load: s.Traffic.Sources["old"].Load, Quality: inherit.Guessed}
	s.measure(0, epoch)
	_, memory := Decide(s, Memory{}, epoch)
	s.Traffic = inherit.Traffic{}
	for after, want := range map[time.Duration]int32{59 * time.Minute: 8, 61 * time.Minute: 0} {
		s.measure(0, epoch.Add(after))
		if decision, _ := Decide(s, memory, epoch.Add(after)); decision.Pods.Total != want {
			t.Errorf("after %v: %v", after, decision.Pods)
		}
	}
}

func TestAFloorNeedsNoCodeOfItsOwnToBeClaimedAndExplained(t *testing.T) {
	s := serving(2, map[string]string{"scale-buffer": "1", "scale-schedule": `[{start: "0 1 * * *", duration: 2h, min-scale: 7}, {start: "30 1 * * *", duration: 3h, min-scale: 5}]`})
	decision, _ := Decide(s, Memory{}, epoch)
	report := decision.Within(ledger.Unlimited())
	if got := report.Pods.String(); got != `demand 2, raised to 7 (scale-schedule "0 1 * * *") + buffer 1 (scale-buffer) = 8` || report.Pods.FloorUntil.Format(time.Kitchen) != "3:00AM" {
		t.Errorf("%s, until %v", got, report.Pods.FloorUntil)
	}
	if decision.Claim != (ledger.Claim{Needed: 2, Promised: 5, Standing: 5, Spare: 1}) {
		t.Errorf("it claims %+v", decision.Claim)
	}
	if !slices.Contains(report.Notices, Notice{Reason: "Raised", Subject: "schedule pods", Message: `Keeping at least 7 pods: scale-schedule "0 1 * * *"`}) {
		t.Errorf("notices = %+v", report.Notices)
	}
}

func TestNothingIsAddedWhileTheProgressDeadlineRuns(t *testing.T) {
	for _, initialized := range []bool{false, true} {
		s := serving(1, map[string]string{"scale-buffer": "5"})
		s.Revision.Initialized = initialized
		var memory Memory
		// A later change of the Deployment's template takes nothing away.
		for i, progressing := range []bool{true, false, true} {
			var decision Decision
			s.Deployment.Progressing = progressing
			if decision, memory = Decide(s, memory, epoch); decision.Pods.Total != []int32{1, 6, 6}[i] {
				t.Errorf("Ready: %v, step %d: %v", initialized, i, decision.Pods)
			}
		}
	}
}

func TestAMoveThatHasPassedItsDeadlineDoesNotBeginAgain(t *testing.T) {
	s := serving(0, nil)
	s.succeed(8)
	s.Revision.Initialized = true
	var memory Memory
	at := func(after time.Duration, pods int32, warned bool) {
		t.Helper()
		var decision Decision
		s.measure(0, epoch.Add(after))
		decision, memory = Decide(s, memory, epoch.Add(after))
		if decision.Pods.Total != pods || slices.ContainsFunc(decision.Notices, func(n Notice) bool { return n.Warning }) != warned {
			t.Fatalf("after %v: %v, %+v", after, decision.Pods, decision.Notices)
		}
	}
	at(0, 8, false)
	at(59*time.Second, 8, false)
	at(time.Minute, 0, true)
	at(time.Hour, 0, true)
	route := &s.Traffic.Routes[0]
	route.Before, route.Status = route.Status, route.Spec
	at(2*time.Hour, 8, false)
}

func TestWarmPodsAreNoLoad(t *testing.T) {
	s := serving(4, map[string]string{"warm-for-percentage": "100"})
	split := inherit.Shares{"new": 0.5, "old": 0.5}
	s.succeed(4)
	s.Revision.Initialized, s.Traffic.Routes[0].Spec, s.Traffic.Routes[0].Status = true, split, split
	decision, memory := Decide(s, Memory{}, epoch)
	// Without metrics, its load is guessed from the pods that it has by now.
	s.Concurrency = signals.Signal[signals.Averages]{}
	s.Traffic.Sources["new"] = inherit.Source{Load: inherit.Load{Pods: 8, Concurrency: 8}, Quality: inherit.Guessed}
	if later, _ := Decide(s, memory, epoch.Add(time.Minute)); decision.Pods.Total != 8 || later.Pods.Total != 8 {
		t.Errorf("%v, and without metrics %v", decision.Pods, later.Pods)
	}
}

func TestAWarningNamesWhatAKServeUserCanEdit(t *testing.T) {
	s := serving(1, nil)
	s.succeed(6)
	s.Revision.Owner, s.Allowance.Soon.Promised = "the InferenceService chat", 2
	d, _ := Decide(s, Memory{}, epoch)
	if !slices.ContainsFunc(d.Notices, func(n Notice) bool { return strings.Contains(n.Message, "annotate the InferenceService chat with") }) {
		t.Errorf("notices = %+v", d.Notices)
	}
}

func TestChanceHoldsNoPodsBackForRequestsThatHang(t *testing.T) {
	for hangs, want := range map[bool]int32{false: 100, true: 95} {
		s := serving(100, nil)
		s.Bunching, s.Hangs = 1, hangs
		_, m := Decide(s, Memory{}, epoch)
		s.measure(95, epoch.Add(time.Second))
		if d, _ := Decide(s, m, epoch.Add(time.Second)); d.Pods.Total != want {
			t.Errorf("hangs is %v: %+v, want %d pods", hangs, d.Pods, want)
		}
	}
}

func TestPodsThatKnativeKeepsAreExplainedWithAllTurnedOff(t *testing.T) {
	s := serving(3, map[string]string{"inherit-scale": "false"})
	s.Revision.Pods, s.Revision.Activating, s.Stock.Answered = Pods{}, true, true
	s.measure(0, epoch)
	d, _ := Decide(s, Memory{}, epoch)
	if r := d.Within(ledger.Unlimited()); r.Pods.Total != 3 || r.Steering {
		t.Errorf("%+v, steering is %v", r.Pods, r.Steering)
	}
}

func TestFirstPodsStayForTheTrafficWhileTheirDeploymentLags(t *testing.T) {
	s := serving(3, nil)
	s.succeed(3)
	s.Spec.InitialScale, s.Deployment.Progressing = 3, true
	s.measure(1, epoch)
	_, m := Decide(s, Memory{}, epoch)
	s.Revision.Initialized = true
	if d, _ := Decide(s, m, epoch.Add(time.Second)); d.Stage != Starting || d.Answer != 3 || !d.Steering {
		t.Errorf("%v with the answer %d: %+v", d.Stage, d.Answer, d.Pods)
	}
}

func TestAutoAppliesActivationScaleOnlyWhereStockDoes(t *testing.T) {
	for _, stock := range []int32{1, 3} {
		s := serving(1, map[string]string{"scale-buffer": "auto"})
		s.Spec.ActivationScale, s.Stock.Pods = 3, stock
		if d, _ := Decide(s, Memory{}, epoch); d.Pods.Demand != stock {
			t.Errorf("stock asks for %d: %+v", stock, d.Pods)
		}
	}
}
