//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

func TestBuffer(t *testing.T) {
	t.Parallel()
	for name, set := range map[string]kit.Settings{
		"concurrency":        {},
		"rps, never scraped": {"metric": "rps", "target": "1", "target-burst-capacity": "-1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := together(t)
			revision := s.Deploy(kit.Sleeper(0, set.With(kit.Settings{"scale-buffer": "3"})))
			s.AwaitServing(revision)
			s.Eventually(patience, s.Has(revision, 3))
			s.Consistently(12*time.Second, s.Has(revision, 3))

			// 1.8 at once, at 70% utilisation, is a demand of 3.
			load := s.Load(kit.Name, 1.8, time.Second)
			s.Eventually(patience, s.Has(revision, 6))
			s.Set(revision, kit.Settings{"scale-buffer": "50%"})
			s.Eventually(patience, s.Has(revision, 5))
			s.Set(revision, kit.Settings{"max-scale": "4"})
			s.Eventually(patience, s.Has(revision, 4))
			wantAnswered(t, load.Stop())

			s.Set(revision, kit.Settings{"scale-buffer-min": "2"})
			s.Eventually(patience, s.Has(revision, 2))
			s.AwaitServing(s.Deploy(kit.Sleeper(0, nil)))
			s.Eventually(patience, s.Has(revision, 0))
		})
	}
}

func TestBufferFitsTheQuotaAndMakesWay(t *testing.T) {
	s := together(t)
	s.Quota(4)
	template := kit.Sleeper(0, kit.Settings{"scale-buffer": "50"})
	first := s.Deploy(template)
	s.Eventually(patience, s.Has(first, 4))
	s.AwaitEvent("BufferLimited", "ResourceQuota limit (pods)")
	s.Consistently(6*time.Second, func() error { return errors.Join(s.Has(first, 4)(), s.Serves(first, 100)) })

	// The buffer has filled the quota, and must not keep the next Revision out.
	second := s.Deploy(template)
	s.AwaitServing(second)
	s.Eventually(patience, func() error { return kit.Equal("the new Revision growing", s.State(second).Pods >= 3, true) })
	if s.Reported(first, "FailedCreate") {
		t.Errorf("%s reported FailedCreate", first)
	}
}

func TestBufferFromTheConfigMap(t *testing.T) {
	s := alone(t)
	t.Cleanup(func() { s.Configure("config-autoscaler", map[string]any{"scale-buffer": nil, "scale-bufer-min": nil}) })
	revision := s.Deploy(kit.Sleeper(0, nil))
	s.AwaitServing(revision)
	s.Configure("config-autoscaler", map[string]any{"scale-buffer": "3", "scale-bufer-min": "1"})
	s.Eventually(patience, s.Has(revision, 3))
	s.Set(revision, kit.Settings{"scale-buffer": "2"})
	s.Eventually(patience, s.Has(revision, 2))
	s.Set(revision, kit.Settings{"scale-buffer": "two"})
	s.Eventually(patience, s.Has(revision, 3))
	s.Check(kit.Contains("the ConfigMap's Events", s.Kubectl("-n", kit.System, "get", "events", "--field-selector=reason=InvalidSetting"), "did you mean scale-buffer-min?"))
}

func TestBadValues(t *testing.T) {
	s := together(t)
	revision := s.Deploy(kit.Sleeper(0, kit.Settings{"min-scale": "1"}))
	s.AwaitServing(revision)
	bad := [][2]string{
		{"scale-buffer", "-1"}, {"scale-buffer", "ten"}, {"scale-buffer", "10 %%"}, {"scale-buffer", "1e9"}, {"scale-buffer", ""}, {"max-fibers", "5000"},
	}
	for _, setting := range bad {
		s.Set(revision, kit.Settings{setting[0]: setting[1]})
		s.AwaitEvent("InvalidSetting", fmt.Sprintf("Warning %s: Ignoring autoscaling.knative.dev/%s: %q: it must be", revision, setting[0], setting[1]))
	}
	load := s.Load(kit.Name, 1.8, time.Second)
	s.Eventually(patience, func() error { return kit.Equal("scaling up", s.State(revision).Pods >= 3, true) })
	wantAnswered(t, load.Stop())
	if events := s.Events("InvalidSetting"); len(events) != len(bad) {
		t.Errorf("Want one Warning for each of %d values:\n%s", len(bad), strings.Join(events, "\n"))
	}
}

func TestStateInATemplateIsNeitherBelievedNorFoughtOver(t *testing.T) {
	s := together(t)
	const key = "headroom.dev/state"
	const forged = `{"version":1,"value":{"learned":{"level":1,"peak":1,"serviceSeconds":1,"startupSeconds":1e10}}}`
	template := kit.Sleeper(0, kit.Settings{"scale-buffer": "auto", "max-scale": "2"})
	template.Annotations[key] = forged
	revision := s.Deploy(template)
	s.AwaitServing(revision)
	s.AwaitEvent("ReservedAnnotation", key)
	load := s.Load(kit.Name, 2, 100*time.Millisecond)
	s.Consistently(10*time.Second, func() error {
		pa := kit.Must(s.Serving.AutoscalingV1alpha1().PodAutoscalers(s.Namespace).Get(s.Context(), revision, metav1.GetOptions{}))
		return kit.Equal(key, pa.Annotations[key], forged)
	})
	if results := load.Stop(); len(results.Failed()) > 0 {
		t.Error(results)
	}
}
