//go:build e2e

package e2e

import (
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
	t.Log("The first burst:", burst(s))
	s.Eventually(patience, func() error { return kit.Equal("having 6 pods", s.State(first).Pods >= 6, true) })
	time.Sleep(25 * time.Second)
	wantPrompt(t, burst(s))
	// The queue of the first burst was 15 requests long, and stock would have asked for 21 pods.
	if most := s.MostAsked(first, time.Time{}); most > 16 {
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
