//go:build e2e

package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/test/internal/kit"
)

// At 70% utilisation, this many requests a second of 1 s each need 4 pods, with room for overhead.
const fourPods = 2.4

func TestReferenceRollout(t *testing.T) {
	s := alone(t)
	// A window can lack its latest second, and in a shorter one that would cost a pod.
	rollout := s.ReferenceRollout(time.Minute, nil)
	wantPrompt(t, rollout.Results)
	wantSize(t, s, rollout.Revision, 15)
	t.Logf("It asked for at most %d pods", rollout.MostAsked)
}

func TestReferenceRolloutInAQuota(t *testing.T) {
	s := alone(t)
	s.Quota(20)
	// The room depends on the old pods. Left to itself, the KPA has 13 whenever it ticks before a second's last report.
	rollout := s.ReferenceRollout(10*time.Second, kit.Settings{"min-scale": "15", "max-scale": "15"})
	wantAnswered(t, rollout.Results)
	s.AwaitEvent("InheritanceLimited", "Warning "+rollout.Revision+": Taking traffic with 5 pods")
	if s.Reported(rollout.Revision, "FailedCreate") {
		t.Errorf("The new Revision reported FailedCreate")
	}
}

// The first pod and then the others take 8 minutes, of a default progress-deadline of 10.
func TestRolloutWithStartsAndRequestsOfMinutes(t *testing.T) {
	long(t)
	// Four requests run at a time, which at 70% utilisation need six pods.
	const startup, work, gap, pods = 4 * time.Minute, 2 * time.Minute, 30 * time.Second, 6
	s, defaults := together(t), kit.Settings{"window": kit.Unset}
	old := s.Deploy(kit.Sleeper(startup, defaults.With(kit.Settings{"min-scale": strconv.Itoa(pods)})))
	s.Eventually(startup+patience, func() error { return s.Serves(old, 100) })
	var arrivals []kit.Arrival
	for at := time.Duration(0); at < time.Hour; at += gap {
		arrivals = append(arrivals, kit.Arrival{At: at, Work: work})
	}
	load := s.Replay(kit.Name, arrivals)
	time.Sleep(work + 5*time.Second)
	s.Set(old, kit.Settings{"min-scale": kit.Unset})

	start := time.Now()
	next := s.Deploy(kit.Sleeper(startup, defaults))
	s.Eventually(2*startup+patience, func() error { return s.Serves(next, 100) })
	routed := time.Now()
	t.Logf("It is routed after %.0f s, with %d pods", routed.Sub(start).Seconds(), s.PodsWhenReady(next))
	// Only then has its own load built up.
	time.Sleep(work)
	t.Logf("Its sizes are %v", sizes(s, next, start))
	wantSize(t, s, next, pods)
	results := load.Stop().Since(start)
	wantServedBy(t, results, next)
	wantNoneDelayed(t, "The rollout", results)
}

// With min-scale set, Knative cuts a Revision that is still activating back to it whenever it has no answer.
func TestRestartInMidRollout(t *testing.T) {
	s := alone(t)
	_, load := s.Busy(steady(0, nil), 4, fourPods)
	start := time.Now()
	next := s.Deploy(steady(15*time.Second, kit.Settings{"min-scale": "1"}))
	s.Eventually(patience, func() error { return kit.Equal("fanning out", s.State(next).Asked >= 4, true) })
	grown, size := time.Now(), s.State(next).Asked
	s.Kubectl("-n", kit.System, "delete", "pod", "-l", "app=autoscaler", "--wait=false")
	s.AwaitAutoscaler()
	if s.State(next).Pods >= size {
		t.Fatal("The restart took longer than the rollout, so this test shows nothing")
	}
	s.AwaitServing(next)
	time.Sleep(5 * time.Second)
	wantSize(t, s, next, 4)
	for _, moment := range s.History(next, grown) {
		if moment.Asked < size {
			t.Errorf("The restart cut the Revision from %d pods to %d", size, moment.Asked)
		}
	}
	wantPrompt(t, load.Stop().Since(start))
}

func TestInheritsAcrossTargetsAndMetrics(t *testing.T) {
	s := together(t)
	_, load := s.Busy(steady(0, nil), 4, fourPods)
	roomy := steady(0, kit.Settings{"scale-buffer": "1"})
	*roomy.Spec.ContainerConcurrency = 2
	next := s.Deploy(roomy)
	s.AwaitServing(next)
	wantSize(t, s, next, 2+1)
	s.AwaitEvent("Inheriting", "Normal "+next+": Sizing for the traffic that it takes over from app-00001")

	byRate := s.Deploy(steady(0, kit.Settings{"metric": "rps", "target": "1"}))
	s.AwaitServing(byRate)
	wantSize(t, s, byRate, 4)
	wantAnswered(t, load.Stop())
}

func TestIdlePredecessorPassesOnNothing(t *testing.T) {
	s := together(t)
	s.AwaitServing(s.Deploy(steady(0, kit.Settings{"min-scale": "3"})))
	next := s.Deploy(steady(0, nil))
	s.AwaitServing(next)
	if most := s.MostAsked(next, time.Time{}); most != 1 {
		t.Errorf("The new Revision asked for %d pods", most)
	}
}

func TestQuickSuccession(t *testing.T) {
	s := together(t)
	template := steady(4*time.Second, kit.Settings{"scale-buffer": "1"})
	_, load := s.Busy(template, 5, fourPods)
	start := time.Now()

	// The first is superseded while it grows, and the second just after it has taken the traffic.
	overtaken := s.Deploy(template)
	s.Eventually(patience, func() error { return kit.Equal("fanning out", s.State(overtaken).Asked >= 5, true) })
	second := s.Deploy(template)
	s.AwaitServing(second)
	third := s.Deploy(template)
	s.AwaitServing(third)
	time.Sleep(5 * time.Second)

	wantSize(t, s, second, 5)
	wantSize(t, s, third, 5)
	results := load.Stop().Since(start)
	wantAnswered(t, results)
	if served := results.Where(func(r kit.Result) bool { return strings.HasPrefix(r.Server, overtaken) }); len(served) > 0 && s.PodsWhenReady(overtaken) < 5 {
		t.Errorf("%s served %d requests undersized", overtaken, len(served))
	}
	s.Eventually(patience, s.Has(overtaken, 0))
}

func TestBrokenImageCostsOnePod(t *testing.T) {
	s := together(t)
	_, load := s.Busy(steady(0, nil), 4, fourPods)
	broken := s.Deploy(steady(0, kit.Settings{"scale-buffer": "3"}, "-broken"))
	s.Eventually(patience, func() error {
		// Knative watches no pods, and sees a crash only when something else makes it look at the Revision.
		s.Run("annotate", "deployments", "-l", serving.RevisionLabelKey+"="+broken, "--overwrite", "headroom.dev/looked-at="+time.Now().Format(time.TimeOnly))
		return kit.Equal("the Revision's reason", s.State(broken).Reason, "ExitCode1")
	})
	time.Sleep(5 * time.Second)
	mended := s.Deploy(steady(0, nil))
	s.AwaitServing(mended)
	if most := s.MostAsked(broken, time.Time{}); most != 1 {
		t.Errorf("The broken Revision asked for %d pods", most)
	}
	wantSize(t, s, mended, 4)
	wantAnswered(t, load.Stop())
}

func TestSmallerStart(t *testing.T) {
	s := together(t)
	_, load := s.Busy(steady(0, nil), 4, fourPods)
	capped := s.Deploy(steady(0, kit.Settings{"max-scale": "3"}))
	s.AwaitServing(capped)
	s.AwaitEvent("InheritanceLimited", "but max-scale is 3")

	// Two such pods fill the node, through a resource that nothing else asks for.
	device := corev1.ResourceName("headroom.dev/" + s.Namespace)
	s.Offer(string(device), 2)
	hungry := steady(0, kit.Settings{"inherit-scale-timeout": "20s"})
	hungry.Spec.Containers[0].Resources.Limits = corev1.ResourceList{device: resource.MustParse("1")}
	crowded := s.Deploy(hungry)
	s.AwaitServing(crowded)
	s.AwaitEvent("InheritanceLimited", "Warning "+crowded+": Taking traffic with 2 pods")
	s.AwaitEvent("InheritanceLimited", "Insufficient "+string(device))
	wantAnswered(t, load.Stop())
}

func TestInheritsWithInitialScaleZero(t *testing.T) {
	s := together(t)
	s.Configure("config-autoscaler", map[string]any{"allow-zero-initial-scale": "true"})
	_, load := s.Busy(steady(0, nil), 4, fourPods)
	next := s.Deploy(steady(2*time.Second, kit.Settings{"initial-scale": "0"}))
	s.AwaitServing(next)
	wantSize(t, s, next, 4)
	wantAnswered(t, load.Stop())
}
