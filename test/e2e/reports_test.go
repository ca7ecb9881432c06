//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

// These are the faults that users have reported in knative/serving, by the number of their issue there.

// sizes returns the replica counts that a Revision has had since a time.
func sizes(s *kit.Space, revision string, since time.Time) (all []int32) {
	for _, m := range s.History(revision, since) {
		all = append(all, m.Asked)
	}
	return slices.Compact(all)
}

func asks(s *kit.Space, revision string, pods int32) func() error {
	return func() error { return kit.Equal("the pods asked for", s.State(revision).Asked, pods) }
}

func probed(template servingv1.RevisionTemplateSpec) servingv1.RevisionTemplateSpec {
	template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		PeriodSeconds: 1, FailureThreshold: 1, ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready"}},
	}
	return template
}

func TestReport14017ActivationScaleHoldsOnTheWayDown(t *testing.T) {
	long(t)
	s := moving(t)
	revision := s.Deploy(kit.Sleeper(0, kit.Settings{"activation-scale": "2", "initial-scale": "2"}))
	s.AwaitServing(revision)
	for range 2 {
		s.Check(s.Get(s.Context(), kit.Name, 100*time.Millisecond).Err)
		s.Eventually(patience, s.Has(revision, 0))
	}
	if got := sizes(s, revision, time.Time{}); slices.Contains(got, 1) {
		t.Errorf("Its sizes are %v", got)
	}
}

func TestReport10327MinScaleAtZeroAfterARestart(t *testing.T) {
	s := alone(t)
	revision := s.Deploy(kit.Sleeper(0, nil))
	s.AwaitServing(revision)
	s.Eventually(2*patience, s.Has(revision, 0))
	s.Kubectl("-n", kit.System, "rollout", "restart", "deployment/autoscaler")
	s.AwaitAutoscaler()
	s.Set(revision, kit.Settings{"min-scale": "2"})
	s.Eventually(patience, s.Has(revision, 2))
}

func TestReport16223AFailedFirstStartIsTriedAgain(t *testing.T) {
	long(t)
	s := moving(t)
	template := kit.Sleeper(0, kit.Settings{"min-scale": "1"}, fmt.Sprint("-broken-until=", time.Now().Add(75*time.Second).Unix()))
	template.Annotations[serving.ProgressDeadlineAnnotationKey] = "30s"
	revision := s.Deploy(template)
	s.Eventually(patience, asks(s, revision, 1))
	s.Eventually(patience, asks(s, revision, 0))
	s.AwaitServing(revision)
	s.Check(s.Get(s.Context(), kit.Name, 0).Err)
	s.AwaitEvent("Retrying", "tried again at")
}

func TestReport16223ATryThatHangsEnds(t *testing.T) {
	long(t)
	s := moving(t)
	template := kit.Sleeper(time.Hour, kit.Settings{"min-scale": "1"})
	template.Annotations[serving.ProgressDeadlineAnnotationKey] = "10s"
	revision := s.Deploy(template)
	for _, pods := range []int32{1, 0, 1, 0} {
		s.Eventually(patience, asks(s, revision, pods))
	}
	time.Sleep(20 * time.Second)
	s.Check(asks(s, revision, 0)())
}

func TestReport10355ScaleDownDelayHoldsForInitialScale(t *testing.T) {
	long(t)
	s := moving(t)
	revision := s.Deploy(kit.Sleeper(0, kit.Settings{"initial-scale": "3", "scale-down-delay": "2m"}))
	s.AwaitServing(revision)
	ready := time.Now()
	time.Sleep(110 * time.Second)
	if got := sizes(s, revision, ready); !slices.Equal(got, []int32{3}) {
		t.Errorf("Its sizes are %v", got)
	}
	s.Eventually(patience, s.Has(revision, 0))
}

func TestReport15619ScaleDownDelayAppliesLive(t *testing.T) {
	long(t)
	s := moving(t)
	revision, load := s.Busy(steady(0, kit.Settings{"max-scale": "3"}), 3, 2)
	s.Set(revision, kit.Settings{"scale-down-delay": "1m"})
	time.Sleep(5 * time.Second)
	load.Stop()
	idle := time.Now()
	time.Sleep(50 * time.Second)
	if got := sizes(s, revision, idle); !slices.Equal(got, []int32{3}) {
		t.Errorf("Its sizes are %v", got)
	}
	s.Set(revision, kit.Settings{"scale-down-delay": kit.Unset})
	s.Eventually(patience, s.Has(revision, 0))
}

func TestReport15861BusyPodsCountAsLoad(t *testing.T) {
	long(t)
	s := moving(t)
	revision := s.Deploy(probed(kit.Sleeper(0, kit.Settings{"scale-buffer": "1", "min-scale": "1"}, "-busy-unready")))
	s.AwaitServing(revision)
	var jobs []kit.Arrival
	for i := range 8 {
		jobs = append(jobs, kit.Arrival{At: time.Duration(i+1) * 15 * time.Second, Work: 70 * time.Second})
	}
	wantPrompt(t, s.Replay(kit.Name, jobs).Wait())
	t.Logf("It asked for up to %d pods", s.MostAsked(revision, time.Time{}))
}

func TestReport10765AnUnreadyPodIsReplaced(t *testing.T) {
	long(t)
	s := moving(t)
	template := probed(kit.Sleeper(0, kit.Settings{"min-scale": "1"}, "-stick-unready"))
	template.Spec.ContainerConcurrency, template.Spec.TimeoutSeconds = ptr.To[int64](0), ptr.To[int64](40)
	revision := s.Deploy(template)
	s.AwaitServing(revision)
	first := s.Get(s.Context(), kit.Name, time.Millisecond)
	s.Eventually(patience, func() error { return kit.Equal("the ready pods", s.State(revision).Pods, 0) })
	time.Sleep(3 * time.Second)
	if next := s.Get(s.Context(), kit.Name, 0); next.Err != nil || next.Server == first.Server {
		t.Errorf("After %+v came %+v", first, next)
	}
	s.Eventually(patience, s.Has(revision, 1))
}

func TestReport7350ALongRequestKeepsItsPod(t *testing.T) {
	long(t)
	s := moving(t)
	revision := s.Deploy(kit.Sleeper(0, kit.Settings{"metric": "rps"}))
	s.AwaitServing(revision)
	result := s.Get(s.Context(), kit.Name, 100*time.Second)
	if got := sizes(s, revision, result.Sent.Add(5*time.Second)); result.Err != nil || slices.Contains(got, 0) {
		t.Errorf("Its sizes are %v, and the request ends with %v", got, result.Err)
	}
	s.Eventually(patience, s.Has(revision, 0))
}

func TestReport12765ALoadNearTheTargetDoesNotFlap(t *testing.T) {
	long(t)
	s := moving(t)
	template := kit.Sleeper(0, kit.Settings{"panic-window-percentage": "60"})
	template.Spec.ContainerConcurrency = ptr.To[int64](10)
	revision := s.Deploy(template)
	s.AwaitServing(revision)
	var arrivals []kit.Arrival
	random := rand.New(rand.NewPCG(1, 0))
	for at := time.Duration(0); at < 110*time.Second; at += time.Duration(random.ExpFloat64() / (0.96 * 7) * float64(time.Second)) {
		arrivals = append(arrivals, kit.Arrival{At: at, Work: time.Second})
	}
	start := time.Now()
	wantAnswered(t, s.Replay(kit.Name, arrivals).Wait())
	got := sizes(s, revision, start)
	if t.Logf("Its sizes are %v", got); len(got) > 3 {
		t.Error("Want at most 2 changes")
	}
}

func TestReport12551MinScaleFillsTheNode(t *testing.T) {
	long(t)
	s := moving(t)
	template := s.Devices(4)(steady(5*time.Second, kit.Settings{"min-scale": "4"}), 1)
	template.Spec.ContainerConcurrency = ptr.To[int64](4)
	old, load := s.Busy(template, 4, 1)
	s.Edit(func(service *servingv1.Service) { service.Annotations[serving.RolloutDurationKey] = "60s" })
	start := time.Now()
	next := s.Deploy(template)
	s.Eventually(2*patience, func() error { return errors.Join(s.Serves(next, 100), s.Has(next, 4)(), s.Has(old, 0)()) })
	t.Logf("It took %.0f s", time.Since(start).Seconds())
	wantAnswered(t, load.Stop().Since(start))
}
