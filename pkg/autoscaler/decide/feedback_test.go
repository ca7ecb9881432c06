package decide

import (
	"slices"
	"testing"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

func TestOnlyWaitingThatABufferCouldPreventRaisesTheMargin(t *testing.T) {
	for name, c := range map[string]struct {
		settings map[string]string
		change   func(s *Snapshot, step int32)
		rises    bool
	}{
		"nothing in the way":                     {rises: true},
		"max-scale":                              {change: func(s *Snapshot, _ int32) { s.Revision.MaxScale = 10 }},
		"scale-buffer-max":                       {settings: map[string]string{"scale-buffer-max": "1"}},
		"a scale-buffer-max that is just enough": {settings: map[string]string{"scale-buffer-max": "100", "scale-buffer-min": "100"}, rises: true},
		"a quota":                                {change: func(s *Snapshot, _ int32) { s.Allowance = ledger.Allowance{Admitted: 10} }},
		"full nodes":                             {change: func(s *Snapshot, _ int32) { s.Revision.Pods.Unplaced = 1 }},
		"pods crash":                             {change: func(s *Snapshot, _ int32) { s.Revision.Pods.Crashed = 1 }},
		"pods turn unready":                      {change: func(s *Snapshot, step int32) { s.Revision.Pods.Ready -= step % 2 }},
		"cold starts":                            {change: func(s *Snapshot, step int32) { s.Revision.Pods.Ready *= step % 2 }},
		"a soft target":                          {change: func(s *Snapshot, _ int32) { s.Revision.Concurrency = 0 }},
	} {
		values := map[string]string{"scale-buffer": "auto"}
		for name, value := range c.settings {
			values[name] = value
		}
		var decision Decision
		var memory Memory
		for step := range int32(900) {
			s, now := serving(10, values), epoch.Add(time.Duration(step)*10*time.Second)
			s.measure(9, now)
			// The load is well within the capacity, so it does not explain the waiting.
			s.Revision.Concurrency, s.Seconds = 1, slices.Repeat([]signals.Second{{InFlight: 9, Arrivals: 9, Waited: 0.5, Offered: 9, Duration: 1, Timed: true, Capacity: 20}}, 10)
			if c.change != nil {
				c.change(&s, step)
			}
			decision, memory = Decide(s, memory, now)
		}
		if margin := decision.State.Learned.Margin; c.rises && margin < 2 || !c.rises && margin != 1 {
			t.Errorf("%s: %v times as many are taken to have waited as expected", name, margin)
		}
	}
}
