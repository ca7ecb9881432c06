//go:build e2e

package e2e

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/headroom/headroom/test/internal/kit"
)

// TestImageAlone swaps the image and installs nothing else: no CRD and no right beyond stock's.
func TestImageAlone(t *testing.T) {
	c := kit.Connect(t)
	c.RemoveManifests()
	c.RemoveSidecar()
	c.Configure("config-observability", map[string]any{"metrics-protocol": "prometheus"})
	c.Kubectl("-n", kit.System, "rollout", "restart", "deployment/autoscaler")
	c.SetImage(kit.Stock)

	s := c.Space()
	template := steady(0, kit.Settings{"scale-buffer": "2"})
	first, load := s.Busy(template, 3, 1.8)
	s.Consistently(3*time.Second, s.Has(first, 3))
	stockMetrics := metricNames(c)

	start := time.Now()
	c.SetImage(kit.Headroom)
	s.Eventually(patience, s.Has(first, 5))
	s.Eventually(patience, func() error { return explains(s, `Buffer +\+2`) })
	diagnoses(s, true, `ok +image +\S+ is Headroom.*advice +explain +There is no Service`)

	limited, fibers := c.Space(), c.Space()
	limited.Quota(3)
	squeezed := limited.Deploy(kit.Sleeper(0, kit.Settings{"scale-buffer": "8"}))
	fibers.Deploy(kit.Sleeper(0, kit.Settings{"fiber-template": kit.Template("any")}))

	second := s.Deploy(template)
	s.AwaitServing(second)
	wantSize(t, s, second, 5)
	ours := metricNames(c)
	if lacking := slices.DeleteFunc(stockMetrics, func(name string) bool { return slices.Contains(ours, name) }); len(lacking) > 0 {
		t.Errorf("Stock has metrics that Headroom lacks: %s", cmp.Diff(lacking, []string(nil)))
	}

	// Without the right to read quotas, the first refused pod ends the growth.
	limited.AwaitEvent("BufferLimited", "exceeded quota")
	limited.Eventually(patience, func() error { return errors.Join(limited.Has(squeezed, 3)(), limited.Serves(squeezed, 100)) })
	fibers.AwaitEvent("FibersUnavailable", "fiberpools")

	// The sidecar has nothing that it needs, and must only say so.
	c.AddSidecar()
	c.AwaitAutoscaler()
	c.Eventually(patience, func() error {
		return kit.Contains("the sidecar's log", c.AutoscalerLog("grant-sidecar"), "Waiting to read fiberpools.headroom.dev")
	})
	if restarts := c.Kubectl("-n", kit.System, "get", "pods", "-l", "app=autoscaler", "-o", "jsonpath={..restartCount}"); regexp.MustCompile("[1-9]").MatchString(restarts) {
		t.Errorf("The autoscaler's containers have restarted: %s", restarts)
	}

	c.SetImage(kit.Stock)
	s.Eventually(patience, s.Has(second, 3))
	wantAnswered(t, load.Stop().Since(start))
}

func metricNames(c *kit.Cluster) []string {
	names := slices.Sorted(maps.Keys(c.Scrape()))
	if !slices.Contains(names, "kn_revision_pods_desired") {
		c.Fatalf("The scrape lacks kn_revision_pods_desired: %v", names)
	}
	return names
}

func TestWakesFromZero(t *testing.T) {
	s := together(t)
	revision := s.Deploy(kit.Sleeper(0, kit.Settings{"window": "6s", "scale-buffer": "2", "scale-buffer-idle": "release"}))
	s.AwaitServing(revision)
	s.Eventually(patience, s.Has(revision, 0))
	if most := s.MostAsked(revision, time.Time{}); most != 1 {
		t.Errorf("An idle Revision with a released buffer asked for %d pods", most)
	}
	s.Eventually(patience, func() error { return explains(s, "Parked") })
	start := time.Now()
	load := s.Load(kit.Name, 2, 50*time.Millisecond)
	s.Eventually(patience, s.Has(revision, 3))
	if moments := s.History(revision, start); moments[1].Asked < 3 {
		t.Errorf("It woke with %d pods, want its buffer at once", moments[1].Asked)
	}
	wantAnswered(t, load.Stop())
}

// The HPA class has another controller, which this cluster lacks. So nothing at all may happen.
func TestLeavesTheHPAClassAlone(t *testing.T) {
	s := together(t)
	revision := s.Deploy(kit.Sleeper(0, kit.Settings{
		"class": "hpa.autoscaling.knative.dev", "metric": "cpu", "target": "50", "window": kit.Unset,
		"scale-buffer": "3", "min-fibers": "ten", "fiber-template": kit.Template("any"),
	}))
	s.Eventually(patience, s.Has(revision, 1))
	s.Consistently(8*time.Second, s.Has(revision, 1))
	if status := s.Run("get", "podautoscaler", revision, "-o", "jsonpath={.status}"); status != "" || s.Pool(revision).Name != "" || s.Events("InvalidSetting") != nil {
		t.Errorf("The Revision was touched: status %s, pool %+v, Events %v", status, s.Pool(revision), s.Events("InvalidSetting"))
	}
}
