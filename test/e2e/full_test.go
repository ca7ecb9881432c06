//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

// sixOfEight begins a gradual rollout of six pods that serve 2 requests a second of 2 s, with room for eight.
func sixOfEight(s *kit.Space, inQuota bool) (next string, load *kit.Load, start time.Time) {
	template := steady(10*time.Second, kit.Settings{"window": "60s"})
	if inQuota {
		s.Quota(8)
	} else {
		template = s.Devices(8)(template, 1)
	}
	primed := *template.DeepCopy()
	primed.Annotations["autoscaling.knative.dev/min-scale"] = "6"
	old := s.Deploy(primed)
	s.AwaitServing(old)
	s.Eventually(patience, s.Has(old, 6))
	load = s.Load(kit.Name, 2, 2*time.Second)
	time.Sleep(time.Minute)
	s.Set(old, kit.Settings{"min-scale": kit.Unset})
	s.Edit(func(service *servingv1.Service) { service.Annotations[serving.RolloutDurationKey] = "45s" })
	time.Sleep(5 * time.Second)
	start = time.Now()
	return s.Deploy(template), load, start
}

func TestPacedRollout(t *testing.T) {
	long(t)
	t.Parallel()
	for name, inQuota := range map[string]bool{"on a full node": false, "in a quota": true} {
		t.Run(name, func(t *testing.T) {
			s := moving(t)
			next, load, start := sixOfEight(s, inQuota)
			limit := 100 * time.Second
			if inQuota {
				// Each round is a release and a start-up. The load can take seven pods, which leaves one free place and so six rounds.
				limit = 6 * (underAQuota + 10*time.Second)
			}
			s.Eventually(8*time.Minute, func() error { return s.Serves(next, 100) })
			took := time.Since(start)
			time.Sleep(time.Until(start.Add(max(took, 4*time.Minute))))
			results := load.Stop().Since(start)
			late := results.Where(func(r kit.Result) bool { return r.Took > r.Work+5*time.Second })
			t.Logf("It took %.0f s; %d of %d requests waited over 5 s, and %d failed", took.Seconds(), len(late), len(results), len(results.Failed()))
			if took < 45*time.Second || took > limit || 100*len(late) > len(results) || len(results.Failed()) > 0 || s.Events("RolloutTooFast") != nil {
				t.Errorf("Want from 45 s to %v, with at most 1%% late and no Warning: %v", limit, s.Events("RolloutTooFast"))
			}
		})
	}
}

func TestAPacedRolloutOutlivesItsAutoscaler(t *testing.T) {
	long(t)
	s := alone(t) // A new autoscaler would begin other tests' delays anew.
	next, load, start := sixOfEight(s, false)
	s.Eventually(2*time.Minute, func() error { return kit.Equal("ready pods", s.State(next).Pods >= 3, true) })
	s.Kubectl("-n", "knative-serving", "delete", "pod", "-l", "app=autoscaler", "--grace-period=1")
	s.Eventually(patience, func() error { return s.Serves(next, 100) })
	t.Logf("It took %.0f s; %v", time.Since(start).Seconds(), load.Stop().Since(start))
}

func TestAServicesOwnBufferIsTheRoomForItsRollout(t *testing.T) {
	long(t)
	s := together(t)
	template := s.Devices(8)(steady(10*time.Second, kit.Settings{"scale-buffer": "4"}), 1)
	_, load := s.Busy(template, 8, fourPods)
	start := time.Now()
	next := s.Deploy(template)
	// The first pod and then the others each wait for a release and a start-up, which is less than two drains.
	s.Eventually(2*drain, func() error { return s.Serves(next, 100) })
	t.Logf("It is routed after %.0f s, with %d pods", time.Since(start).Seconds(), s.PodsWhenReady(next))
	s.Eventually(patience, s.Has(next, 8))
	wantNoneDelayed(t, "The rollout", load.Stop().Since(start))
}

func TestASparePodGivesWay(t *testing.T) { sparePodsGiveWay(t, 1) }

func TestSparePodsGiveWay(t *testing.T) {
	long(t)
	sparePodsGiveWay(t, 3)
}

// sparePodsGiveWay has a Service need more pods, and then a Job one. It runs alone, since other tests' pods would slow their start.
func sparePodsGiveWay(t *testing.T, more int32) {
	var idle *kit.Space
	if kit.StockOnly {
		idle = kit.Connect(t).InstallStock().Space()
	} else {
		idle = alone(t)
	}
	s, withDevices := idle.Space(), idle.Devices(6)
	lives, spareLives := s.Lives(), idle.Lives()
	template := steady(3*time.Second, kit.Settings{"min-scale": "1", "max-scale": strconv.Itoa(int(1 + more))})
	// With Knative's own probe, a pod that just misses the kubelet's first look is ready 10 s later.
	template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{}}}
	busy := s.Deploy(withDevices(template, 1))
	s.AwaitServing(busy)
	spare := idle.Deploy(withDevices(steady(0, kit.Settings{"scale-buffer": "5"}, slowExit), 1))
	if !kit.StockOnly {
		idle.Eventually(patience, idle.Has(spare, 5))
	}
	s.Eventually(patience, s.Has(busy, 1))

	// It has no load before, since two activators count a trickle as enough for a second pod.
	start, load := time.Now(), s.Load(kit.Name, 2.5, time.Second)
	s.Eventually(patience, s.Has(busy, 1+more))
	took := time.Since(start)
	t.Logf("It has %d pods after %.0f s", 1+more, took.Seconds())
	if took > (5+3+3+15)*time.Second {
		t.Error("That is over a quick release, a shutdown, a start-up and 15 s")
	}
	if kit.StockOnly {
		return
	}
	lives.AwaitRoom(s, busy, 1+more) // No pod is placed that the kubelet then does not run.
	var waits []time.Duration
	for _, life := range lives.Past(busy, kit.Rejected, start) {
		waits = append(waits, life.At[kit.Placed].Sub(life.At[kit.Rejected]))
	}
	s.Check(kit.Equal("the number of pods that waited for room", len(waits), int(more)))
	wantWithin(t, kit.Neighbour, onANode+shutdown, waits...)
	idle.AwaitEvent("Yielding", "a Revision of another namespace waits for example.com/")
	s.AwaitEvent("WaitingForRoom", "gave way")
	if events := strings.Join(idle.Events("Yielding"), "\n"); strings.Contains(events, s.Namespace) {
		t.Errorf("An Event names another namespace: %s", events)
	}
	idle.Eventually(patience, func() error { return kit.Equal("the pods asked for", idle.State(spare).Asked, 5) })
	if slices.ContainsFunc(idle.History(spare, start), func(m kit.Moment) bool { return m.Asked < 5-more }) {
		t.Errorf("More than %d spare pods gave way: %v", more, idle.History(spare, start))
	}

	job := kit.Door{Space: s, Lives: lives, Template: withDevices(steady(0, nil), 1), Pods: 1}.Send(kit.Job)
	wantWithin(t, kit.Job, onANode+shutdown, job.Await())
	s.Check(spareLives.ExitedWell(idle, spare))
	t.Log(load.Stop().Since(start))
	job.Leave()
	idle.Eventually(2*patience, idle.Has(spare, 5))
}

func TestAPodThatFitsNowhereCostsAtMostOneSparePod(t *testing.T) {
	long(t)
	idle := together(t)
	s, withDevices := idle.Space(), idle.Devices(3)
	spare := idle.Deploy(withDevices(steady(0, kit.Settings{"scale-buffer": "3"}), 1))
	idle.Eventually(patience, idle.Has(spare, 3))
	s.Deploy(withDevices(steady(0, kit.Settings{"initial-scale": "3"}), 4))
	s.AwaitEvent("WaitingForRoom", "no spare pod can give way")
	// Headroom may read the node here, and so does not even try.
	idle.Consistently(15*time.Second, idle.Has(spare, 3))
}

func TestABufferThatGivesUpItsLastPodStaysReady(t *testing.T) {
	long(t)
	idle := together(t)
	s, withDevices := idle.Space(), idle.Devices(1)
	spare := idle.Deploy(withDevices(steady(0, kit.Settings{"scale-buffer": "1"}), 1))
	idle.AwaitServing(spare)
	time.Sleep(5 * time.Second)
	busy := s.Deploy(withDevices(steady(0, kit.Settings{"min-scale": "1"}), 1))
	s.Eventually(drain, s.Has(busy, 1))
	idle.Consistently(15*time.Second, func() error { return idle.Serves(spare, 100) })
	s.Set(busy, kit.Settings{"min-scale": kit.Unset})
	idle.Eventually(2*patience, idle.Has(spare, 1))
}

func TestAFirstRevisionThatCrashesMakesWayForItsFix(t *testing.T) {
	s := moving(t)
	withDevices := s.Devices(1)
	s.Deploy(withDevices(steady(0, nil, "-broken"), 1))
	time.Sleep(10 * time.Second)
	start := time.Now()
	fix := s.Deploy(withDevices(steady(0, nil), 1))
	s.Eventually(patience, func() error { return s.Serves(fix, 100) })
	t.Logf("The fix serves after %.0f s", time.Since(start).Seconds())
}

func TestARevisionThatCrashesAsItWakesLosesItsPods(t *testing.T) {
	long(t)
	s := moving(t)
	breaks := time.Now().Add(30 * time.Second)
	old := s.Deploy(steady(0, kit.Settings{"max-scale": "4"}, fmt.Sprint("-broken-after=", breaks.Unix())))
	s.AwaitServing(old)
	s.Eventually(2*patience, s.Has(old, 0))
	time.Sleep(time.Until(breaks.Add(time.Second)))
	load := s.Load(kit.Name, 1, time.Second)
	s.Eventually(patience, func() error { return kit.Equal("the pods asked for", s.State(old).Asked, 4) })
	time.Sleep(10 * time.Second)
	s.AwaitServing(s.Deploy(steady(0, nil)))
	start := time.Now()
	go load.Stop()
	s.Eventually(30*time.Second, func() error { return kit.Equal("the pods asked for", s.State(old).Asked, 0) })
	t.Logf("Its pods go %.0f s after it is replaced", time.Since(start).Seconds())
}
