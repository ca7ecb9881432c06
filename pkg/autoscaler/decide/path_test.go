package decide

import (
	"testing"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

func behindActivators(values map[string]string, concurrency int32, usual time.Duration) Snapshot {
	s := serving(4, values)
	s.Revision.Concurrency, s.Revision.Stored.Profile.Usual, s.Activators = concurrency, usual, 1
	s.Spec.TotalValue, s.Spec.TargetValue = float64(max(concurrency, 1)), 0.7*float64(max(concurrency, 1))
	s.Spec.TargetBurstCapacity, s.Spec.ActivatorCapacity = 211, 100
	return s
}

func TestWhoGetsOneQueue(t *testing.T) {
	type set = map[string]string
	one := Path{Activators: 1, Stays: true}
	direct := behindActivators(set{"one-queue": "true"}, 1, time.Minute)
	direct.Spec.TargetBurstCapacity = 0
	observed := behindActivators(set{"one-queue": "true", "scaler-mode": "observe"}, 1, time.Minute)
	observed.Revision.Settings = InForce(observed.Revision.Settings)
	for name, c := range map[string]struct {
		Snapshot
		want Path
	}{
		"long jobs":                      {behindActivators(nil, 1, time.Minute), one},
		"requests of an unknown length":  {behindActivators(nil, 100, 0), one},
		"many slots and short requests":  {behindActivators(nil, 100, time.Second), Path{}},
		"those, if it is asked for":      {behindActivators(set{"one-queue": "TRUE", "inherit-scale": "false"}, 100, time.Second), one},
		"long jobs, if it is turned off": {behindActivators(set{"one-queue": "false"}, 1, time.Minute), Path{}},
		"nothing is turned on":           {behindActivators(set{"inherit-scale": "false"}, 1, time.Minute), Path{}},
		"no containerConcurrency":        {behindActivators(set{"one-queue": "true"}, 0, time.Minute), Path{}},
		"a target-burst-capacity of 0":   {direct, Path{}},
		"observe mode":                   {observed, Path{}},
	} {
		if d, _ := Decide(c.Snapshot, Recall(c.Revision, c.Spec), epoch); d.Path != c.want {
			t.Errorf("%s: got %+v, want %+v", name, d.Path, c.want)
		}
	}
}

func TestActivatorsJoinAtOnceAndLeaveLate(t *testing.T) {
	s, m := behindActivators(nil, 1, time.Second), Memory{}
	for _, step := range []struct {
		after              time.Duration
		arrivals, inFlight float64
		want               Path
	}{
		{0, 490, 490, Path{1, true}},
		{time.Second, 510, 10, Path{2, true}},
		{time.Minute, 10, 10, Path{2, true}},
		{6 * time.Minute, 10, 10, Path{1, true}},
		{7 * time.Minute, 10, 510, Path{2, true}},
		// Only one has ever reported, so the cluster may lack the others.
		{8 * time.Minute, 10, 1900, Path{4, false}},
	} {
		now := epoch.Add(step.after)
		s.measure(step.inFlight, now)
		s.RPS = s.RPS.With(signals.Averages{Stable: step.arrivals, Panic: step.arrivals})
		var d Decision
		if d, m = Decide(s, m, now); d.Path != step.want {
			t.Errorf("%+v: got %+v", step, d.Path)
		}
	}
}

func TestOnlyRequestsThatTimeOutDivideTheQueue(t *testing.T) {
	s, m := behindActivators(nil, 1, time.Minute), Memory{}
	s.Timeout = 5 * time.Minute
	for minute, hangs := range []bool{true, false, false, false, false, false, true, true, true, true, true, true} {
		var d Decision
		s.Hangs = hangs
		if d, m = Decide(s, m, epoch.Add(time.Duration(minute)*time.Minute)); (d.Path.Activators == 1) != (minute < 11) {
			t.Errorf("in minute %d: %+v", minute, d.Path)
		}
	}
}
