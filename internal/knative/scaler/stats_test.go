package scaler

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

// Ten requests are in flight through the activator, whose stats are lost after 20 s.
func TestSilentActivatorIsNoIdleness(t *testing.T) {
	for inherit, want := range map[string][]int32{"true": {10, 10, 8, 10, 10}, "false": {10, 10, 5, 5, 5}} {
		synctest.Test(t, func(t *testing.T) {
			l := newLot(t, set{"inherit-scale": inherit})
			l.change(func() {
				l.rev.Replicas, l.rev.Pods.Ready = 10, 10
				l.scraped = asmetrics.Stat{PodName: "scraper", AverageConcurrentRequests: 10, AverageProxiedConcurrentRequests: 10}
			})
			// Scrapes must not fall on the same instant as ticks, which would leave their order to chance.
			time.Sleep(time.Second / 4)
			l.deciders.Collector().Delete(parkedKey.Namespace, parkedKey.Name)
			l.check(nil, l.deciders.Collector().CreateOrUpdate(l.metric))
			time.Sleep(time.Second / 4)
			var got []int32
			for second := 1; second <= 50; second++ {
				if second <= 20 {
					l.deciders.Accept(t.Context(), statOf(10))
				}
				if time.Sleep(time.Second); second%10 == 0 {
					got = append(got, l.status().DesiredScale)
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("with inherit-scale %s, every 10 s: %v, want %v", inherit, got, want)
			}
		})
	}
}
