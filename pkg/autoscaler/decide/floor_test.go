package decide

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// course makes one decision after another.
type course struct {
	*testing.T
	Snapshot
	memory Memory
	now    time.Time
	last   Decision
}

// after decides every 2 s for a time, at a steady load, and wants so many pods at the end.
func (c *course) after(d time.Duration, pods int32) {
	c.Helper()
	for end := c.now.Add(d); c.now.Before(end); {
		c.now = c.now.Add(2 * time.Second)
		load, _ := c.Concurrency.Value()
		c.measure(load.Stable, c.now)
		c.last, c.memory = Decide(c.Snapshot, c.memory, c.now)
	}
	if c.last.Pods.Total != pods {
		c.Fatalf("at %s: %v, want %d", c.now.UTC().Format(time.TimeOnly), c.last.Pods, pods)
	}
}

func TestWindows(t *testing.T) {
	c := &course{T: t, now: epoch.Truncate(time.Hour), Snapshot: serving(2, map[string]string{"scale-buffer": "1", "scale-schedule": `[
		{start: "10 1 * * *", duration: 20m, min-scale: 8}, {start: "20 1 * * *", duration: 20m, min-scale: 4, scale-buffer: 50%}]`})}
	c.Profile.Startup = 2 * time.Minute
	c.after(7*time.Minute+28*time.Second, 2+1)
	if got := c.last.Outlook.Opens.Format(time.TimeOnly) + " " + c.last.Outlook.Begins.Format(time.TimeOnly); got != "01:10:00 01:07:30" {
		t.Errorf("it looks forward to %s", got)
	}
	c.after(2*time.Second, 8+1)
	c.Profile.Startup = time.Second // That less lead would have done takes nothing back.
	c.after(2*time.Second, 8+1)
	c.after(15*time.Minute, 8+4)
	c.after(10*time.Minute, 4+2)
	c.Spec.Reachable = false
	c.after(2*time.Second, 2)
	c.Spec.Reachable = true
	c.after(10*time.Minute, 2+1)
}

func TestAStartupThatIsNotMeasuredErrsTowardsLonger(t *testing.T) {
	for initialScale, want := range map[int32]time.Duration{1: 100 * time.Second, 0: 750 * time.Second} {
		s := serving(0, map[string]string{"scale-schedule": `[{start: "0 9 * * *", duration: 1h, min-scale: 1}]`})
		s.Profile.Startup, s.Spec.InitialScale, s.Revision.InitializedAt = 0, initialScale, epoch.Add(-time.Hour)
		s.Deployment = Deployment{Created: s.Revision.InitializedAt.Add(-80 * time.Second), ProgressDeadline: 10 * time.Minute}
		if d, _ := Decide(s, Memory{}, epoch); d.Outlook.Opens.Sub(d.Outlook.Begins) != want {
			t.Errorf("initial-scale %d: %+v, want a lead of %v", initialScale, d.Outlook, want)
		}
	}
}

func TestAGuessedLeadEndsWithAMeasurement(t *testing.T) {
	c := &course{T: t, now: epoch.Truncate(time.Hour), Snapshot: serving(1, map[string]string{"scale-schedule": `[{start: "5 1 * * *", duration: 1h, min-scale: 8}]`})}
	c.Profile.Startup, c.Deployment.ProgressDeadline = 0, 10*time.Minute
	c.after(2*time.Second, 8)
	c.Profile.Startup = 10 * time.Second
	c.after(2*time.Second, 1)
}

func TestARestartTakesAWindowsSparePodsForSpare(t *testing.T) {
	s := serving(9, map[string]string{"scale-schedule": `[{start: "0 1 * * *", duration: 1h, scale-buffer: 6}]`})
	if open, shut := WithoutBuffer(&s.Revision, 9, epoch), WithoutBuffer(&s.Revision, 9, epoch.Add(time.Hour)); open != 3 || shut != 9 {
		t.Errorf("of 9 pods, %d are demand in the window and %d after it", open, shut)
	}
}

func TestThePartsOfAServicesMinimumAddUpToIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		shares, whole, sum := inherit.Shares{}, random.Int32N(30), int32(0)
		for left := 100; left > 0; {
			percent := min(left, []int{0, 1, 25, 33, 50, random.IntN(101)}[random.IntN(6)])
			shares[fmt.Sprint("v", len(shares))], left = float64(percent)/100, left-percent
		}
		for name := range shares {
			percent, part := Split{name, shares}.part(whole)
			if sum += part; 100*part <= whole*percent-100 || 100*part >= whole*percent+100 {
				t.Fatalf("%s of %v gets %d of %d", name, shares, part, whole)
			}
		}
		if sum != whole {
			t.Fatalf("%v get %d of %d", shares, sum, whole)
		}
	}
}

func gauging(t *testing.T, pods int32) *course {
	c := &course{T: t, now: epoch, Snapshot: serving(1, map[string]string{"scale-on": "queue=4, cache=0.5"})}
	c.has(pods, 0, 0)
	c.after(time.Minute, 1)
	return c
}

// has gives it so many ready pods, which all answer.
func (c *course) has(pods int32, queue, cache float64) {
	c.Revision.Replicas, c.Revision.Pods.Ready = pods, pods
	c.Gauges = []Gauge{{Sum: signals.Measured(queue, "the test", c.now), Pods: pods}, {Sum: signals.Measured(cache, "the test", c.now), Pods: pods}}
}

func TestTheLargestGaugeWins(t *testing.T) {
	c := gauging(t, 4)
	c.has(4, 49, 3.2)
	c.after(2*time.Second, 13)
	c.has(13, 0, 3.2)
	c.after(50*time.Second, 13)
	if c.after(20*time.Second, 7); c.last.Pods.FloorReason != "scale-on cache=0.5" || c.last.Source.Load.Gauged != 7 {
		t.Errorf("%v, and it passes on %+v", c.last.Pods, c.last.Source.Load)
	}
	c.measure(0, c.now)
	c.after(2*time.Second, 0)
}

func TestAPodThatDoesNotAnswerIsNotIdle(t *testing.T) {
	c := gauging(t, 6)
	c.has(6, 0, 3)
	c.after(time.Minute, 6)
	c.Gauges = []Gauge{{Failure: "nothing listens"}, {Failure: "nothing listens"}}
	if c.after(time.Hour, 6); !slices.ContainsFunc(c.last.Notices, func(n Notice) bool {
		return n.Warning && n.Message == "cache is unknown for 6 of 6 pods: nothing listens"
	}) {
		t.Errorf("notices = %+v", c.last.Notices)
	}
	c.has(6, 0, 0.5)
	c.Gauges[1].Pods = 4
	c.after(2*time.Minute, 1+2)
	c.has(1, 0, 0.5)
	c.Revision.Pods.Crashed = 2
	c.after(10*time.Minute, 1+2)
}

func TestARestartKeepsThePodsThatGaugesAskedFor(t *testing.T) {
	c := gauging(t, 4)
	c.has(4, 32, 0)
	c.Revision.Replicas = 8
	c.memory = Recall(c.Revision, c.Spec)
	for range 30 {
		c.after(2*time.Second, 8)
	}
}

func TestAnIdlePodThatFlapsDoesNotKeepARevisionFromZero(t *testing.T) {
	c := &course{T: t, now: epoch, Snapshot: serving(1, nil)}
	c.Timeout, c.Revision.Pods = time.Minute, Pods{Starting: 1, Lapsed: 1}
	c.after(2*time.Second, 2)
	c.measure(0, c.now)
	c.after(3*time.Minute, 0)
}

func TestAQueueThatStandsAsksForMoreOnlyStepByStep(t *testing.T) {
	c := gauging(t, 5)
	c.has(5, 24, 0)
	c.after(time.Minute, 6)
	c.has(5, 4000, 0)
	c.Revision.Replicas = 6
	c.after(10*time.Minute, 10)
	c.has(10, 4000, 0)
	c.after(20*time.Second, 10)
	c.after(20*time.Second, 20)
	c.has(20, 4000, 0)
	c.after(2*time.Second, 20)
	c.has(20, 3900, 0) // It has begun to drain.
	c.after(10*time.Minute, 20)
}

func TestPodsThatNeverGetReadyFromZeroGetOneMore(t *testing.T) {
	c := &course{T: t, now: epoch, Snapshot: serving(1, nil)}
	c.after(2*time.Second, 1)
	c.Revision.Pods = Pods{Starting: 1}
	c.after(40*time.Second, 1)
	c.after(4*time.Second, 2)
	c.Revision.Replicas, c.Revision.Pods.Starting = 2, 2
	c.after(time.Hour, 2)
}

func TestARetryWaitsForRoom(t *testing.T) {
	c := &course{T: t, now: epoch, Snapshot: serving(0, nil)}
	c.Revision.Initialized, c.Revision.Failed, c.Revision.FailedAt, c.Deployment.Created = false, true, epoch, epoch.Add(-48*time.Hour)
	c.Family.Awaited, c.Family.Wanted, c.Allowance = true, 3, ledger.Allowance{Now: ledger.Ceilings{Promised: 3, Spare: 2}, Cause: "a quota"}
	c.after(2*time.Hour, 0)
	if c.last.Claim != (ledger.Claim{Promised: 1, Standing: 1, Spare: 2}) || !strings.HasSuffix(c.last.Notices[0].Message, "once there is room: a quota") {
		t.Errorf("it claims %+v, with %+v", c.last.Claim, c.last.Notices)
	}
	c.Allowance = ledger.Unlimited()
	c.after(2*time.Second, 3)
	c.Revision.MaxScale = 2 // Below a min-scale that is the cluster's default.
	if c.after(2*time.Second, 2); !c.last.Steering {
		t.Errorf("Knative is not told of %v", c.last.Pods)
	}
}

func TestAutoKeepsToScaleDownDelay(t *testing.T) {
	c := &course{T: t, now: epoch, Snapshot: serving(5, map[string]string{"scale-buffer": "auto", "scale-buffer-idle": "release"})}
	c.Spec.ScaleDownDelay = 10 * time.Minute
	c.after(2*time.Second, 5)
	c.measure(0, c.now)
	c.after(9*time.Minute, 5)
	c.Revision.Replicas = 1
	c.after(2*time.Minute, 0)
}

func TestARecentPeakIsTheLargestOfItsTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var peak recentPeak
	var counts []int32
	for i := range 2000 {
		counts = append(counts, random.Int32N(20))
		peak = peak.follow(counts[i], 7*time.Second, epoch.Add(time.Duration(i)*time.Second))
		if want := slices.Max(counts[max(i-6, 0):]); peak.count() != want {
			t.Fatalf("step %d: %d, want %d", i, peak.count(), want)
		}
	}
}
