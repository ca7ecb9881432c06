//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

func init() {
	flag.BoolVar(&kit.StockOnly, "stock", false, "run the traffic moves on the stock autoscaler, for the figures beside Headroom's; they are expected to fail")
}

// moving returns a namespace for a test that can also be run on stock.
func moving(t *testing.T) *kit.Space {
	t.Helper()
	if kit.StockOnly {
		t.Parallel()
		return kit.Connect(t).InstallStock().Space()
	}
	return together(t)
}

// warm asks for a Revision to be warmed, and waits for that as the docs tell a user to.
func warm(s *kit.Space, revision string, percent int64) {
	s.Helper()
	if !kit.StockOnly {
		s.Set(revision, kit.Settings{"warm-for-percentage": fmt.Sprint(percent)})
		s.Run("wait", "podautoscaler/"+revision, "--timeout=3m", fmt.Sprintf(`--for=jsonpath={.metadata.annotations.headroom\.dev/warm}=%d`, percent))
	}
}

// A split is random, so a small share gets bursts that only a buffer absorbs.
func TestCanary(t *testing.T) {
	long(t)
	s := moving(t)
	template := kit.Sleeper(3*time.Second, kit.Settings{"scale-buffer": "2"})
	old, load := s.Busy(template, 8, 4)
	start := time.Now()
	canary := s.Deploy(template, kit.To(old, 90), kit.To("", 10))
	for _, percent := range []int64{10, 50, 100} {
		if percent > 10 {
			warm(s, canary, percent)
			s.Split(kit.To(old, 100-percent), kit.To("", percent))
		}
		s.Eventually(patience, func() error { return s.Serves(canary, percent) })
		if most := s.MostAsked(canary, start); percent == 10 && most > 1+2 {
			t.Errorf("A canary at 10%% of 6 pods, with a buffer of 2, asked for %d", most)
		}
		time.Sleep(15 * time.Second)
	}
	wantPrompt(t, load.Stop().Since(start))
}

func TestTwoRoutesOnOneRevision(t *testing.T) {
	long(t)
	s := moving(t)
	template := kit.Sleeper(3*time.Second, kit.Settings{"min-scale": "6"})
	first := s.Deploy(template)
	s.AwaitServing(first)
	route := &servingv1.Route{ObjectMeta: metav1.ObjectMeta{Name: "second"}}
	route.Spec.Traffic = []servingv1.TrafficTarget{kit.To("", 100)}
	route.Spec.Traffic[0].ConfigurationName = kit.Name
	kit.Must(s.Serving.ServingV1().Routes(s.Namespace).Create(s.Context(), route, metav1.CreateOptions{}))
	s.Run("wait", "route/second", "--for=condition=Ready", "--timeout=3m")
	loads := []*kit.Load{s.Load(kit.Name, 2, time.Second), s.Load("second", 1.9, time.Second)}
	time.Sleep(13 * time.Second)

	start := time.Now()
	next := s.Deploy(kit.Sleeper(3*time.Second, nil))
	s.AwaitServing(next)
	time.Sleep(20 * time.Second)
	wantPrompt(t, append(loads[0].Stop(), loads[1].Stop()...).Since(start))
	wantSize(t, s, next, 6)
}

func TestRollback(t *testing.T) {
	long(t)
	t.Parallel()
	for _, name := range []string{"warmed", "unwarmed"} {
		t.Run(name, func(t *testing.T) {
			s := moving(t)
			template := kit.Sleeper(3*time.Second, nil)
			earlier := s.Deploy(template)
			s.AwaitServing(earlier)
			_, load := s.Busy(template, 6, 3.9)
			s.Eventually(patience, s.Has(earlier, 0))
			if name == "warmed" {
				warm(s, earlier, 100)
			}
			start := time.Now()
			s.Split(kit.To(earlier, 100))
			s.AwaitServing(earlier)
			time.Sleep(40 * time.Second)
			results, most := load.Stop().Since(start), s.MostAsked(earlier, start)
			if t.Logf("It asked for at most %d pods", most); most > 18 || most > 9 && name == "warmed" {
				t.Errorf("Want at most 1.5 times the steady 6, or three times with a queue to clear")
			}
			if name == "warmed" {
				wantPrompt(t, results)
				return
			}
			wantAnswered(t, results)
			if first := s.History(earlier, start)[1]; first.Asked < 6 {
				t.Errorf("It began with %d pods", first.Asked)
			}
		})
	}
}

func TestNoTrafficNoInheritance(t *testing.T) {
	s := together(t)
	pinned, load := s.Busy(kit.Sleeper(0, nil), 4, fourPods)
	tagged := kit.To("", 0)
	tagged.Tag = "next"
	next := s.Deploy(kit.Sleeper(0, nil), kit.To(pinned, 100), tagged)
	s.Eventually(patience, func() error { return kit.Equal("being Ready", s.State(next).Ready, true) })
	time.Sleep(4 * time.Second)
	if most := s.MostAsked(next, time.Time{}); most != 1 {
		t.Errorf("A Revision without traffic asked for %d pods", most)
	}
	wantAnswered(t, load.Stop())
}

func TestSupersededRevisionGoesEarlyOnlyIfItsRoomIsNeeded(t *testing.T) {
	s := together(t)
	old := s.Deploy(kit.Sleeper(0, kit.Settings{"window": "120s", "panic-window-percentage": "5", "max-scale": "4"}))
	s.AwaitServing(old)
	load := s.Load(kit.Name, fourPods, time.Second)
	s.Eventually(patience, s.Has(old, 4))
	s.AwaitServing(s.Deploy(kit.Sleeper(0, nil)))
	s.Consistently(12*time.Second, func() error { return kit.Equal("keeping the way back", s.State(old).Asked >= 3, true) })
	s.Quota(5)
	s.Eventually(20*time.Second, s.Has(old, 0))
	s.AwaitEvent("Releasing", "Normal "+old+": Giving up pods early")
	wantAnswered(t, load.Stop())
}

// Two at a time, six pods take three rounds of a 30 s drain and a start-up of up to 15 s.
func TestGradualRolloutWithLittleRoom(t *testing.T) {
	long(t)
	const duration = 150 * time.Second
	s := moving(t)
	s.Quota(8)
	template := kit.Sleeper(0, nil)
	_, load := s.Busy(template, 6, 3.9)
	s.Edit(func(service *servingv1.Service) { service.Annotations[serving.RolloutDurationKey] = duration.String() })
	start := time.Now()
	next := s.Deploy(template)
	s.Eventually(duration+2*patience, func() error { return s.Serves(next, 100) })
	wantAnswered(t, load.Stop().Since(start))
	if s.Reported(next, "FailedCreate") || s.PodsWhenReady(next) > 2 || s.Events("RolloutTooFast") != nil {
		t.Errorf("FailedCreate: %v; pods at first: %d; Warnings: %v", s.Reported(next, "FailedCreate"), s.PodsWhenReady(next), s.Events("RolloutTooFast"))
	}
}

func TestGradualRolloutStaysAhead(t *testing.T) {
	long(t)
	s := moving(t)
	template := kit.Sleeper(0, kit.Settings{"scale-buffer": "2"})
	_, load := s.Busy(template, 8, 3.9)
	s.Edit(func(service *servingv1.Service) { service.Annotations[serving.RolloutDurationKey] = "60s" })
	start := time.Now()
	next := s.Deploy(template)
	s.AwaitServing(next)
	wantAnswered(t, load.Stop().Since(start))
	if first := s.PodsWhenReady(next); first > 5 || s.State(next).Pods < 8 {
		t.Errorf("It began with %d pods of 8, and had %d when the last of the traffic came", first, s.State(next).Pods)
	}
}
