//go:build e2e

package e2e

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/headroom/headroom/test/internal/kit"
)

// burst is 6 requests at once for 6 s, which a 10 s window takes for fewer and then forgets.
func burst(s *kit.Space) kit.Results {
	var arrivals []kit.Arrival
	for i := range 18 {
		arrivals = append(arrivals, kit.Arrival{At: time.Duration(i) * time.Second / 3, Work: 1900 * time.Millisecond})
	}
	return s.Replay(kit.Name, arrivals).Wait()
}

func TestAutoRemembersBursts(t *testing.T) {
	long(t)
	s := alone(t)
	template := kit.Sleeper(4*time.Second, kit.Settings{"scale-buffer": "auto"})
	first := s.Deploy(template)
	s.AwaitServing(first)
	t.Log("The first burst shows how long a request takes:", burst(s))
	time.Sleep(15 * time.Second)
	t.Log("The second shows how large a burst is:", burst(s))
	s.Eventually(patience, func() error { return kit.Equal("having 6 pods", s.State(first).Pods >= 6, true) })
	time.Sleep(25 * time.Second)
	settled := time.Now()
	wantPrompt(t, burst(s))
	// The first two came before requests were timed well, so their queues got stock's 21 pods. Those must not be remembered.
	if most := s.MostAsked(first, settled); most > 16 {
		t.Errorf("It asked for %d pods", most)
	}

	time.Sleep(15 * time.Second)
	s.Kubectl("-n", kit.System, "delete", "pod", "-l", "app=autoscaler", "--wait=false")
	s.AwaitAutoscaler()
	s.Consistently(20*time.Second, func() error { return kit.Equal("having 6 pods after a restart", s.State(first).Pods >= 6, true) })

	// The predecessor is idle at this moment, so what the successor has is what was learned.
	second := s.Deploy(template)
	s.AwaitServing(second)
	wantPrompt(t, burst(s))
	t.Log(s.Run("get", "podautoscaler", second, "-o", `jsonpath={.metadata.annotations.headroom\.dev/state}`))
}

func TestAutoWithThreeActivators(t *testing.T) {
	long(t)
	const warmup, length, work = 2 * time.Minute, 10 * time.Minute, 2 * time.Second
	s := alone(t)
	s.ScaleActivators(3)
	s.AtRandom = true
	revision := s.Deploy(kit.Sleeper(4*time.Second, kit.Settings{"scale-buffer": "auto", "window": "60s"}))
	s.AwaitServing(revision)
	var arrivals []kit.Arrival
	random := rand.New(rand.NewPCG(1, 0))
	for at := time.Duration(0); at < warmup+length; at += time.Duration(random.ExpFloat64() / 2.5 * float64(time.Second)) {
		arrivals = append(arrivals, kit.Arrival{At: at, Work: work})
	}
	estimate := func() float64 {
		for _, sample := range s.Scrape()["headroom_revision_requests_waited_total"] {
			if sample.Labels["k8s_namespace_name"] == s.Namespace {
				return sample.Value
			}
		}
		t.Fatal("No metric tells of waiting")
		return 0
	}
	load := s.Replay(kit.Name, arrivals)
	time.Sleep(warmup)
	start, before := time.Now(), estimate()
	var pods, looks float64
	for ; time.Since(start) < length; time.Sleep(time.Second) {
		pods, looks = pods+float64(s.State(revision).Asked), looks+1
	}
	results := load.Wait().Since(start)
	wantAnswered(t, results)
	// The way through the proxies takes some milliseconds, so a shorter wait cannot be seen. The estimate counts those too.
	late := results.Where(func(r kit.Result) bool { return r.Took > work+20*time.Millisecond })
	waited, estimated := 100*float64(len(late))/float64(len(results)), 100*(estimate()-before)/float64(len(results))
	t.Logf("%.2f%% waited, on %.1f pods. The estimate is %.2f%%.", waited, pods/looks, estimated)
	if waited > 2 || pods/looks > 14 {
		t.Error("Want at most 2% on at most 14 pods")
	}
	if math.Abs(waited-estimated) > 0.3 && max(waited, estimated) > 1.5*min(waited, estimated) {
		t.Error("Want an estimate within a factor of 1.5, or 0.3 points")
	}
}
