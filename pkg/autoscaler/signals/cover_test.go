package signals

import (
	"testing"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

func TestEachSecondCountsOnce(t *testing.T) {
	const load, seconds = 10, 30
	// Each returns the seconds that are written on the stats which come in one.
	for name, delivered := range map[string]func(second int64) []int64{
		"a failover delays them": func(second int64) []int64 {
			if second < 4 {
				return nil
			} else if second == 4 {
				return []int64{2, 0, 4, 1, 3}
			}
			return []int64{second}
		},
		"another replica's clock is behind": func(second int64) []int64 { return []int64{second - 3} },
	} {
		var cover Cover
		var last asmetrics.Stat
		origin, windows := time.Unix(1000, 0), map[int64]float64{}
		for second := range int64(seconds) {
			now := origin.Add(time.Duration(second) * time.Second)
			scrape := cover.Scrape(now, asmetrics.Stat{AverageConcurrentRequests: load, AverageProxiedConcurrentRequests: load}, false)
			windows[second] += scrape.AverageConcurrentRequests - scrape.AverageProxiedConcurrentRequests
			for _, of := range delivered(second) {
				var forWindows asmetrics.Stat
				last, forWindows = cover.Activator(now.Add(time.Second/2), asmetrics.Stat{PodName: "a", Timestamp: origin.Unix() + of, AverageConcurrentRequests: load})
				windows[of] += forWindows.AverageConcurrentRequests
			}
		}
		for second := range int64(seconds - 3) {
			if windows[second] != load {
				t.Errorf("%s: second %d has a load of %v, want %d", name, second, windows[second], load)
			}
		}
		if last.AverageConcurrentRequests != load {
			t.Errorf("%s: the scrape still stands in for the activator, whose stat has become %v", name, last)
		}
	}
}
