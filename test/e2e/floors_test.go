//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/utils/ptr"

	"github.com/headroom/headroom/test/internal/kit"
)

// It runs alone, since ten pods start more slowly beside other tests' than the one that was measured.
func TestAWindowOpensWithAStep(t *testing.T) {
	long(t)
	s := alone(t)
	opens := time.Now().Add(4 * time.Minute).Truncate(time.Minute)
	local := opens.In(time.FixedZone("", 5*3600+45*60))
	revision := s.Deploy(kit.Sleeper(10*time.Second, kit.Settings{
		"scale-schedule": fmt.Sprintf(`[{start: "%d %d * * *", duration: 20s, timeZone: Asia/Kathmandu, min-scale: 10}]`, local.Minute(), local.Hour()),
	}))
	s.AwaitServing(revision)
	s.Eventually(time.Until(opens), func() error {
		explain, output := headroom(s, "explain", kit.Name)
		s.Check(explain.Run())
		return kit.Contains("the explanation", output.String(), "Parked")
	})
	wantPrompt(t, s.Replay(kit.Name, slices.Repeat([]kit.Arrival{{At: time.Until(opens), Work: 3 * time.Second}}, 10)).Wait())
	s.Eventually(patience, s.Has(revision, 0))
}

func TestASplitHoldsServiceMinScaleOnce(t *testing.T) {
	long(t)
	s := together(t)
	first := s.Deploy(kit.Sleeper(0, nil))
	s.AwaitServing(first)
	s.Run("annotate", "services.serving.knative.dev", kit.Name, "headroom.dev/service-min-scale=4")
	s.Eventually(patience, s.Has(first, 4))
	second := s.Deploy(kit.Sleeper(0, nil), kit.To(first, 50), kit.To("", 50))
	s.Eventually(patience, s.Has(second, 2))
	s.Eventually(patience, s.Has(first, 2))
	s.Split(kit.To("", 100))
	s.Eventually(patience, s.Has(second, 4))
	s.Eventually(patience, s.Has(first, 0))
}

// Six requests at once are nothing to Knative's target of 100, and fill one and a half engines.
func TestScaleOn(t *testing.T) {
	long(t)
	s := together(t)
	template := kit.Sleeper(0, kit.Settings{"scale-on": "vllm:num_requests_waiting=40, vllm:kv_cache_usage_perc=0.6", "max-scale": "3"}, "-engine=4")
	template.Spec.ContainerConcurrency = ptr.To[int64](0)
	first := s.Deploy(template)
	s.AwaitServing(first)
	s.Eventually(patience, s.Has(first, 0))
	load := s.Load(kit.Name, 3, 2*time.Second)
	s.Eventually(patience, s.Has(first, 3))
	time.Sleep(15 * time.Second)
	second := s.Deploy(template)
	s.AwaitServing(second)
	wantSize(t, s, second, 3)
	s.Set(second, kit.Settings{"scale-on-endpoint": ":8000"})
	s.AwaitEvent("GaugeUnavailable", "at :8000/metrics, nothing listens")
	s.Check(s.Has(second, 3)())
	wantAnswered(t, load.Stop())
	s.Set(second, kit.Settings{"scale-on-endpoint": kit.Unset})
	s.Eventually(patience, s.Has(second, 0))
}

// The traffic targets are those that KServe writes for a canaryTrafficPercent of 10, and then for none.
func TestKServePromotesACanary(t *testing.T) {
	long(t)
	s := moving(t)
	template := steady(3*time.Second, kit.Settings{"min-scale": "1"})
	old, load := s.Busy(template, 6, 4)
	start, prev := time.Now(), kit.To(old, 90)
	prev.Tag = "prev"
	canary := s.Deploy(template, kit.To("", 10), prev)
	s.Eventually(patience, func() error { return s.Serves(canary, 10) })
	time.Sleep(20 * time.Second)
	s.Split(kit.To("", 100))
	s.AwaitServing(canary)
	time.Sleep(20 * time.Second)
	wantPrompt(t, load.Stop().Since(start))
	s.Eventually(patience, s.Has(old, 0))
}
