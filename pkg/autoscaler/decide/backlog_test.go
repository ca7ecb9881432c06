package decide

import (
	"testing"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// queued has one pod, on which 5 requests a second of 0.4 s have left a queue of 300. A pod takes a minute to start.
func queued(values map[string]string) Snapshot {
	s := serving(1, values)
	s.measure(300, epoch)
	s.RPS = s.RPS.With(signals.Averages{Stable: 5, Panic: 5})
	s.Revision.Concurrency, s.InFlight, s.Timed, s.Duration, s.Profile.Startup = 1, 300, true, 400*time.Millisecond, time.Minute
	return s
}

func TestWhatTheKPASeesOfAQueue(t *testing.T) {
	for name, c := range map[string]struct {
		change      func(*Snapshot)
		least, most float64
	}{
		// 180 s of work will be left, which 18 pods clear in 10 s. The load needs 2.
		"pods that clear it soon":  {func(*Snapshot) {}, 18, 22},
		"none if those are there":  {func(s *Snapshot) { s.Revision.Replicas, s.Revision.Pods.Ready = 5, 5 }, 4, 4},
		"a pod each for long jobs": {func(s *Snapshot) { s.Duration = time.Hour }, 300, 300},
		"all, without a duration":  {func(s *Snapshot) { s.Duration = 0 }, 300, 300},
		"all, without a start-up":  {func(s *Snapshot) { s.Profile.Startup = 0 }, 300, 300},
		"all, with gaps in stats":  {func(s *Snapshot) { s.RPS = signals.Measured(signals.Averages{}, "the test", time.Time{}) }, 300, 300},
		"all, if pods have no cap": {func(s *Snapshot) { s.Revision.Concurrency = 0 }, 300, 300},
		"all, if Headroom is off":  {func(s *Snapshot) { *s = queued(map[string]string{"inherit-scale": "false"}) }, 300, 300},
		"never more than on stock": {func(s *Snapshot) { s.Concurrency = s.Concurrency.With(signals.Averages{Stable: 3, Panic: 3}) }, 3, 3},
	} {
		s := queued(nil)
		c.change(&s)
		load, _ := ForKPA(s, Memory{ofPods: sizing{base: 1}}, epoch)
		if got, _ := load.Value(); got.Panic < c.least || got.Panic > c.most || got.Stable != got.Panic {
			t.Errorf("%s: got %+v, want %g to %g", name, got, c.least, c.most)
		}
	}
}

func TestAQueueThatIsGoneLeavesTheWindowsAtOnce(t *testing.T) {
	s := queued(nil)
	_, m := ForKPA(s, Memory{}, epoch)
	s.InFlight, s.Revision.Pods.Ready = 2, 20
	for after, want := range map[time.Duration]float64{30 * time.Second: 4, 2 * time.Minute: 300} {
		s.RPS = signals.Measured(signals.Averages{Stable: 5, Panic: 5}, "the test", epoch.Add(after))
		load, _ := ForKPA(s, m, epoch.Add(after))
		if got, _ := load.Value(); got.Stable != want {
			t.Errorf("after %v: got %+v, want %g", after, got, want)
		}
	}
}

func TestARequestThatOutlastsAStartupGetsItsPodAtOnce(t *testing.T) {
	for usual, want := range map[time.Duration]int32{time.Second: 4, time.Minute: 9} {
		s := serving(4, nil)
		s.InFlight, s.Profile.Usual = 9, usual
		if d, _ := Decide(s, Memory{}, epoch); d.Pods.Total != want {
			t.Errorf("requests of %v: %v, want %d", usual, d.Pods, want)
		}
	}
}
