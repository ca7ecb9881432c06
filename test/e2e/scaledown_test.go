//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/serving/pkg/apis/serving"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/test/internal/kit"
)

var trials = flag.Int("trials", 1, "how often TestIdlePodsGoFirst scales down, and spare pods give way to each kind of waiter")

// busyPods returns the pods whose queue-proxy has a request.
func busyPods(s *kit.Space) (busy []*corev1.Pod) {
	for _, pod := range kit.Must(kube.List[corev1.Pod](s.Context(), s.Kube.CoreV1().Pods(s.Namespace), serving.RevisionLabelKey)) {
		var stat asmetrics.Stat
		body, err := s.Kube.CoreV1().Pods(s.Namespace).ProxyGet("http", pod.Name, "9090", "/metrics", nil).DoRaw(s.Context())
		if err == nil && stat.Unmarshal(body) == nil && stat.AverageConcurrentRequests > 0 {
			busy = append(busy, pod)
		}
	}
	return busy
}

// occupy fills every pod, then ends all but some of the requests, so that the busy pods are a random few.
func occupy(s *kit.Space, random *rand.Rand, pods, keep int) (leave func()) {
	ctx, leave := context.WithCancel(s.Context())
	brief, endBrief := context.WithCancel(ctx)
	for _, place := range random.Perm(pods) {
		go s.Get(map[bool]context.Context{true: ctx, false: brief}[place < keep], kit.Name, 4*time.Minute)
		time.Sleep(20 * time.Millisecond)
	}
	time.Sleep(300 * time.Millisecond)
	endBrief()
	s.Eventually(patience, func() error { return kit.Equal("the number of busy pods", len(busyPods(s)), keep) })
	return leave
}

// Stock has no buffer to shrink, so min-scale makes the step for both.
func TestIdlePodsGoFirst(t *testing.T) {
	s, random := moving(t), rand.New(rand.NewPCG(1, 0))
	revision := s.Deploy(kit.Sleeper(0, kit.Settings{
		"scale-buffer": "1", "min-scale": "10", "target-utilization-percentage": "100", "window": "6s", "panic-threshold-percentage": "1000",
	}))
	s.AwaitServing(revision)
	spoiled := 0
	for range *trials {
		s.Set(revision, kit.Settings{"min-scale": "10"})
		s.Eventually(patience, s.Has(revision, 10))
		time.Sleep(2 * time.Second) // The activator probes new pods before it uses them.
		leave := occupy(s, random, 10, 4)
		time.Sleep(2 * time.Second)
		s.Set(revision, kit.Settings{"min-scale": "6"})
		s.Eventually(patience, s.Has(revision, 6))
		if spared := slices.DeleteFunc(busyPods(s), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }); len(spared) < 4 {
			spoiled++
		}
		leave()
	}
	if result := fmt.Sprintf("A busy pod was chosen in %d of %d trials", spoiled, *trials); spoiled > 0 {
		t.Error(result)
	} else {
		t.Log(result)
	}
}

func TestADrainingRequestKeepsItsSlot(t *testing.T) {
	s := together(t)
	revision := s.Deploy(kit.Sleeper(0, kit.Settings{"scale-buffer": "2", "target-utilization-percentage": "100", "window": "6s"}))
	s.AwaitServing(revision)
	s.Eventually(patience, s.Has(revision, 2))
	ctx, leave := context.WithCancel(s.Context())
	defer leave()
	answered := make(chan kit.Result, 1)
	go func() { answered <- s.Get(ctx, kit.Name, 4*time.Minute) }()
	s.Eventually(patience, s.Has(revision, 3))
	s.Run("delete", "pod", busyPods(s)[0].Name, "--wait=false")
	// Past the 30 s after which the queue-proxy begins to close its ports.
	s.Consistently(35*time.Second, func() error { return kit.Equal("keeping 3 pods", s.State(revision).Asked >= 3, true) })
	s.Eventually(patience, s.Has(revision, 3))
	s.Check(kit.Equal("the number of answers", len(answered), 0))

	// The activator lets as many run as there are ready pods, so the buffer of two takes all three.
	if waited := s.Replay(kit.Name, []kit.Arrival{{Work: 5 * time.Second}, {Work: 5 * time.Second}}).Wait().Waited(3 * time.Second); len(waited) > 0 {
		t.Errorf("The buffer was not free: %v", waited)
	}
	leave()
	s.Eventually(patience, s.Has(revision, 2))
}
