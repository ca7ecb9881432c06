package signals

import (
	"testing"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

func TestRequestsWaitWhenTheFirstPodIsLaterThanTheWaitTime(t *testing.T) {
	m := NewMeter(Revision{Replicas: 1, Concurrency: 1, Startup: 20 * time.Second, WaitTime: time.Minute}, epoch)
	for second := range 100 {
		now := epoch.Add(time.Duration(second) * time.Second)
		m.Record(now, asmetrics.Stat{PodName: "activator", AverageConcurrentRequests: float64(second + 1), RequestCount: 1})
		if got, want := m.Take(now).Waits.Waited, max(second-59, 0); got != float64(want) {
			t.Fatalf("after %d s, %v have waited, want %d", second, got, want)
		}
	}
}
