//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/ptr"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/test/internal/kit"
)

// readyAfterFirstPod waits until a Revision is Ready, and returns how long after its first pod that was. On stock it is at once.
func readyAfterFirstPod(s *kit.Space, revision string) time.Duration {
	s.Helper()
	first := func(holds func(kit.Moment) bool) (at time.Time) {
		s.Eventually(patience, func() error {
			moments := s.History(revision, time.Time{})
			i := slices.IndexFunc(moments, holds)
			if i < 0 {
				return fmt.Errorf("%s is %+v", revision, s.State(revision))
			}
			at = moments[i].At
			return nil
		})
		return at
	}
	held := first(func(m kit.Moment) bool { return m.Ready }).Sub(first(func(m kit.Moment) bool { return m.Pods > 0 }))
	s.Logf("%s turned Ready %.1f s after its first pod", revision, held.Seconds())
	return held
}

func wantServedBy(t *testing.T, results kit.Results, revision string) {
	t.Helper()
	if len(results) == 0 || !strings.HasPrefix(results[len(results)-1].Server, revision) {
		t.Errorf("The last request was not served by %s: %v", revision, results)
	}
}

func TestAGoodDeployAndThenOneThatNeverStarts(t *testing.T) {
	long(t)
	s := together(t)
	_, load := s.Busy(steady(0, nil), 4, fourPods)
	start := time.Now()
	good := s.Deploy(steady(10*time.Second, nil))
	time.Sleep(2 * time.Second)
	s.Deploy(steady(time.Hour, nil))
	if held := readyAfterFirstPod(s, good); held > 40*time.Second {
		t.Errorf("It was held for %v, and its pods start in 10 s", held)
	}
	time.Sleep(10 * time.Second)
	wantSize(t, s, good, 4)
	results := load.Stop().Since(start)
	wantServedBy(t, results, good)
	wantPrompt(t, results)
}

func TestRollbackSoonAfterARollout(t *testing.T) {
	long(t)
	s := together(t)
	// With Knative's default window, stock still has four of the five pods 12 s after the traffic has left.
	template := kit.Sleeper(5*time.Second, kit.Settings{"window": "60s"})
	old, load := s.Busy(template, 5, 3)
	s.AwaitServing(s.Deploy(template))
	time.Sleep(12 * time.Second)
	start := time.Now()
	s.Split(kit.To(old, 100))
	time.Sleep(20 * time.Second)
	results := load.Stop().Since(start)
	wantServedBy(t, results, old)
	wantPrompt(t, results)
}

func TestLaterPodsCrashBeforeAShortProgressDeadline(t *testing.T) {
	long(t)
	s := together(t)
	_, load := s.Busy(steady(0, nil), 2, 0.9)
	start := time.Now()
	template := steady(12*time.Second, kit.Settings{"max-scale": "4", "inherit-scale-timeout": "10s"}, fmt.Sprint("-broken-after=", start.Unix()+11))
	template.Annotations[serving.ProgressDeadlineAnnotationKey] = "30s"
	next := s.Deploy(template)
	// The hold outlasts the deadline: a start-up, and then two more and the timeout.
	s.Eventually(80*time.Second, func() error { return s.Serves(next, 100) })
	t.Logf("It is routed after %.0f s", time.Since(start).Seconds())
	s.AwaitEvent("InheritanceLimited", "no more got ready")
	s.Consistently(45*time.Second, func() error { return s.Serves(next, 100) })
	wantServedBy(t, load.Stop(), next)
}

func TestTheFixForARevisionThatHangs(t *testing.T) {
	long(t)
	s := together(t)
	hanging := steady(0, kit.Settings{"max-scale": "6"}, "-hang")
	hanging.Spec.TimeoutSeconds = ptr.To[int64](10)
	s.AwaitServing(s.Deploy(hanging))
	load := s.Load(kit.Name, 1, 100*time.Millisecond)
	time.Sleep(30 * time.Second)
	fix := s.Deploy(steady(17*time.Second, kit.Settings{"max-scale": "6"}))
	if held := readyAfterFirstPod(s, fix); held > 2*time.Second {
		t.Errorf("The fix was held for %v", held)
	}
	s.AwaitEvent("InheritanceLimited", "does not answer its requests")
	s.AwaitServing(fix)
	routed := time.Now()
	time.Sleep(10 * time.Second)
	wantAnswered(t, load.Stop().Since(routed))
}

func TestTheFixForARevisionThatAnswersErrors(t *testing.T) {
	long(t)
	t.Parallel()
	for name, afterAGoodOne := range map[string]bool{"after a good one": true, "from the first": false} {
		t.Run(name, func(t *testing.T) {
			s, buffered := moving(t), kit.Settings{"scale-buffer": "3"}
			var load *kit.Load
			if afterAGoodOne {
				_, load = s.Busy(steady(0, buffered), 4+3, fourPods)
			}
			s.AwaitServing(s.Deploy(steady(0, buffered, "-fail")))
			if !afterAGoodOne {
				load = s.Load(kit.Name, fourPods, time.Second)
			}
			broken := time.Now()
			time.Sleep(30 * time.Second)
			if len(load.SoFar().Since(broken).Failed()) == 0 {
				t.Fatal("No request has failed, so this test shows nothing")
			}
			start := time.Now()
			fix := s.Deploy(steady(20*time.Second, buffered))
			s.AwaitServing(fix)
			routed := time.Now()
			t.Logf("The fix serves after %.0f s", routed.Sub(start).Seconds())
			if held := readyAfterFirstPod(s, fix); held > 2*time.Second {
				t.Errorf("The fix was held for %v", held)
			}
			time.Sleep(10 * time.Second)
			wantAnswered(t, load.Stop().Since(routed))
		})
	}
}

func TestUpgradeInMidRollout(t *testing.T) {
	long(t)
	s := alone(t)
	s.SetImage(kit.Released)
	_, load := s.Busy(steady(0, nil), 4, fourPods)
	start := time.Now()
	next := s.Deploy(steady(40*time.Second, nil))
	s.Eventually(patience, func() error { return kit.Equal("fanning out", s.State(next).Asked >= 4, true) })
	s.SetImage(kit.Headroom)
	if state := s.State(next); state.Ready || state.Pods >= 4 {
		t.Fatalf("After the upgrade the new Revision is %+v", state)
	}
	s.AwaitServing(next)
	time.Sleep(15 * time.Second)
	wantSize(t, s, next, 4)
	wantNoneDelayed(t, "The rollout", load.Stop().Since(start))
}
