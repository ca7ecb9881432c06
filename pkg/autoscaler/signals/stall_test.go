package signals

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

var epoch = time.Unix(1e9, 0)

// meter returns the Signals of each second while requests come at random, from so long before the first second. None waits.
func meter(seed uint64, perSecond float64, before, length, timeout time.Duration, duration func(arrival float64, random *rand.Rand) float64) (all []Signals) {
	random, seconds := rand.New(rand.NewPCG(seed, 0)), length.Seconds()
	inFlight, arrivals := make([]float64, int(seconds)), make([]float64, int(seconds))
	for at := -before.Seconds(); at < seconds; at += random.ExpFloat64() / perSecond {
		end := at + min(duration(at, random), timeout.Seconds())
		for second := max(math.Floor(at), 0); second < min(end, seconds); second++ {
			inFlight[int(second)] += min(end, second+1) - max(at, second)
		}
		if at >= 0 {
			arrivals[int(at)]++
		}
	}
	m := NewMeter(Revision{Replicas: 1, ReadyPods: 1, Capacity: 1e6, Timeout: timeout, StableWindow: time.Minute, Reachable: true}, epoch)
	m.Read(Reading{}, Reading{})
	for second := range inFlight {
		now := epoch.Add(time.Duration(second)*time.Second + time.Second/2)
		m.Record(now, asmetrics.Stat{PodName: "activator", AverageConcurrentRequests: inFlight[second], RequestCount: arrivals[second]})
		all = append(all, m.Take(now))
	}
	return all
}

// hanging returns in which seconds of ten minutes, but for the first, a Revision is taken to hang.
func hanging(seed uint64, perSecond float64, timeout time.Duration, duration func(arrival float64, random *rand.Rand) float64) (seconds []int) {
	for second, s := range meter(seed, perSecond, 10*time.Minute, 10*time.Minute, timeout, duration) {
		if s.Hangs && second >= 60 {
			seconds = append(seconds, second)
		}
	}
	return seconds
}

func TestAHangIsNoticedAndStaysSo(t *testing.T) {
	const from = 200
	for _, timeout := range []time.Duration{15 * time.Second, 5 * time.Minute} {
		for seed := range uint64(20) {
			seconds := hanging(seed, 3, timeout, func(arrival float64, _ *rand.Rand) float64 {
				if arrival >= from {
					return math.Inf(1)
				}
				return 1
			})
			if len(seconds) < 360 || seconds[0] < from || seconds[0] > from+10 {
				t.Errorf("timeout %v, seed %d: it hangs in the seconds %v", timeout, seed, seconds)
			}
		}
	}
}

func TestHealthyLoadsAreHardlyEverTakenToHang(t *testing.T) {
	for _, load := range []struct{ perSecond, seconds float64 }{{0.1, 70}, {1, 25}, {0.5, 3}, {2, 1}, {10, 1}, {50, 0.1}} {
		var seconds int
		for seed := range uint64(20) {
			seconds += len(hanging(seed, load.perSecond, 5*time.Minute, func(_ float64, random *rand.Rand) float64 {
				return load.seconds * math.Exp(0.6*random.NormFloat64())
			}))
		}
		// A hold of a minute should be cut short in no more than one rollout of 30.
		if seconds > 20*540/60/30 {
			t.Errorf("%+v: it hangs for %d s in 3 hours", load, seconds)
		}
	}
}

func TestARareLongRequestIsNoHang(t *testing.T) {
	var s stall
	profile := Profile{Usual: 4 * time.Second, Longest: 30 * time.Second}
	// One pod runs it for 30 s, while a request joins the queue every 5 s.
	for second := range 30 {
		arrived := float64(1 + second/5)
		if s.follow(moment{epoch.Add(time.Duration(second) * time.Second), arrived, arrived}, profile, 0, false); s.hangs {
			t.Fatalf("it hangs after %d s", second)
		}
	}
}

func TestRequestsOfAnUnknownLengthAreNoHang(t *testing.T) {
	for second, s := range meter(1, 0.05, 0, time.Hour, time.Hour, func(float64, *rand.Rand) float64 { return 1800 }) {
		if s.Hangs {
			t.Fatalf("it hangs after %d s", second)
		}
	}
}

func TestOnlyAnswersEndAHang(t *testing.T) {
	const from, until = 600, 1800
	for seed := range uint64(10) {
		all := meter(seed, 0.1, 0, time.Hour, 20*time.Second, func(arrival float64, _ *rand.Rand) float64 {
			if from <= arrival && arrival < until {
				return math.Inf(1)
			}
			return 1
		})
		seen := from + slices.IndexFunc(all[from:], func(s Signals) bool { return s.Hangs })
		if early := slices.IndexFunc(all[seen:until], func(s Signals) bool { return s.Answers }); seen < from || early >= 0 || !all[until+300].Answers {
			t.Errorf("seed %d: it hangs at %d s, answers %d s later, and in the end: %v", seed, seen, early, all[until+300].Answers)
		}
	}
}

func TestJobsThatTakeMuchOfTheirTimeoutAreNoHang(t *testing.T) {
	for _, job := range []float64{300, 360} {
		alarms := 0
		for seed := range uint64(30) {
			all := meter(seed, 1.0/40, 0, time.Hour, 10*time.Minute, func(_ float64, random *rand.Rand) float64 { return job * (0.5 + random.Float64()) })
			if slices.ContainsFunc(all, func(s Signals) bool { return s.Hangs }) {
				alarms++
			}
		}
		if alarms > 1 {
			t.Errorf("jobs of %g s are taken to hang in %d of 30 hours", job, alarms)
		}
	}
}

func TestAFirstImpressionRaisesNoAlarm(t *testing.T) {
	for seed := range uint64(100) {
		all := meter(seed, 1.0/3, 0, 3*time.Minute, 5*time.Minute, func(_ float64, random *rand.Rand) float64 { return 2 + 38*random.Float64() })
		if second := slices.IndexFunc(all, func(s Signals) bool { return s.Hangs }); second >= 0 {
			t.Errorf("seed %d: it hangs after %d s", seed, second)
		}
	}
}
