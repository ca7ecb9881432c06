package inherit

import (
	"strings"
	"testing"
	"time"
)

// rollout has "new" take over 9 pods' load from "old". Its first pod takes 10 s, and is ready at the epoch.
type rollout struct {
	*testing.T
	plan     Plan
	traffic  Traffic
	progress Progress
}

func newRollout(t *testing.T) *rollout {
	return &rollout{T: t, traffic: Traffic{
		Revision: "new", Routes: []Route{{Spec: Shares{"new": 1}, Status: Shares{"old": 1}}}, Sources: map[string]Source{"old": {Load: pods(9)}},
	}, progress: Progress{
		Proven: true, Goal: Capacity{Pods: 9}, Possible: Capacity{Pods: 9}, Ready: Capacity{Pods: 1}, Startup: 10 * time.Second, Timeout: time.Minute, Window: time.Minute,
	}}
}

func (r *rollout) at(second int, phase Phase, shortfall string) {
	r.Helper()
	now := epoch.Add(time.Duration(second) * time.Second)
	r.plan = r.plan.Follow(r.traffic, r.progress.Startup, time.Minute, now).Advance(r.traffic, r.progress, now)
	if r.plan.Phase != phase || !strings.Contains(r.plan.Shortfall, shortfall) || shortfall == "" && r.plan.Shortfall != "" {
		r.Fatalf("at %d s: %+v", second, r.plan)
	}
	if r.plan.Active() && phase != Proving && r.plan.Stalled == "" && !r.plan.Deadline.After(now) {
		r.Fatalf("at %d s, its deadline is %v", second, r.plan.Deadline)
	}
}

func TestAHoldGoesOnWhilePodsArrive(t *testing.T) {
	r := newRollout(t)
	r.progress.ProveBy = epoch.Add(20 * time.Second)
	for second := 0; second < 300; second += 75 {
		r.progress.Ready.Pods++
		r.at(second, Growing, "")
	}
	r.at(225+79, Growing, "")
	r.at(225+80, Settling, "5 pods in place of 9 pods: no more got ready in 1m20s")
}

func TestAHoldGoesOnWhileRequestsWouldFail(t *testing.T) {
	r := newRollout(t)
	r.progress.Fails = true
	r.at(0, Growing, "")
	if r.at(3600, Growing, ""); r.plan.Stalled == "" {
		t.Error("It does not say why")
	}
	r.progress.Fails = false
	r.at(3601, Settling, "no more got ready")
}

func TestAFlappingPodRestartsNoClock(t *testing.T) {
	r := newRollout(t)
	for second := 0; second < 78; second += 6 {
		r.progress.Proven, r.progress.Ready.Pods, r.progress.Startup = true, 1, time.Duration(10+second)*time.Second
		r.at(second, Growing, "")
		r.progress.Proven, r.progress.Ready.Pods = false, 0
		r.at(second+3, Growing, "")
	}
	r.at(80, Settling, "no more got ready in 1m20s")
}

func TestOnlyTheFirstPodsHaveAProgressDeadline(t *testing.T) {
	r := newRollout(t)
	r.progress.ProveBy, r.progress.Proven, r.progress.Ready.Pods = epoch.Add(20*time.Second), false, 0
	r.at(0, Proving, "")
	r.at(20, Proving, "")
	r.at(21, "", "at its progress-deadline")
}

func TestStandbyEndsAndComesOnlyOnce(t *testing.T) {
	r := newRollout(t)
	r.traffic.Superseded = true
	r.at(0, Standby, "")
	r.at(69, Standby, "")
	r.at(70, Growing, "")
	r.at(71, Growing, "")
}

func TestAPredecessorInTroubleIsNotWaitedOn(t *testing.T) {
	for _, trouble := range []Trouble{Failing, Hanging, WithoutPods} {
		r := newRollout(t)
		r.traffic.Sources["old"] = Source{Load: pods(9), Trouble: trouble}
		r.progress.Proven, r.progress.Ready.Pods = false, 0
		r.at(-10, Proving, "")
		r.progress.Ready.Pods = 1
		r.at(0, Settling, "1 pod in place of 9 pods: old "+string(trouble))
	}
}

func TestSettlingEnds(t *testing.T) {
	r := newRollout(t)
	r.progress.Ready.Pods = 9
	r.at(0, Settling, "")
	r.at(69, Settling, "")
	r.at(70, "", "The traffic has not come in 1m10s")

	r = newRollout(t)
	r.progress.Initialized, r.progress.Loaded = true, true
	r.traffic.Routes[0].Before, r.traffic.Routes[0].Status = Shares{"old": 1}, Shares{"new": 1}
	r.at(0, Settling, "")
	r.at(119, Settling, "")
	r.at(120, "", "Only 1 pod of 9 pods got ready")
}

func TestAnIdleCanaryIsNoTrouble(t *testing.T) {
	r := newRollout(t)
	r.traffic.Routes[0].Status, r.traffic.Sources["canary"] = Shares{"old": 0.99, "canary": 0.01}, Source{Trouble: WithoutPods}
	r.at(0, Growing, "")
}

func TestAStartupSeenOnStandbyCounts(t *testing.T) {
	r := newRollout(t)
	r.traffic.Superseded, r.progress.Proven, r.progress.Startup = true, false, 0
	r.at(0, Standby, "")
	r.traffic.Superseded, r.progress.Proven, r.progress.Startup = false, true, 5*time.Minute
	r.at(10, Growing, "")
	r.at(500, Growing, "")
}

func TestTheLastStepOfAGradualRolloutIsNotOverdue(t *testing.T) {
	r := newRollout(t)
	route := &r.traffic.Routes[0]
	r.progress.Ready.Pods, route.Gradual = 9, &Gradual{Duration: 10 * time.Minute}
	r.at(0, Settling, "")
	route.Status, route.Gradual = Shares{"new": 0.99, "old": 0.01}, nil
	r.at(600, Settling, "")
}
