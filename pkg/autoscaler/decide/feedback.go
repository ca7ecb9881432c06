package decide

import (
	"math"
	"time"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// excuse is the Memory of waiting that no buffer could prevent, which must not wind auto's margin up.
type excuse struct {
	// until is when the replicas can have caught up with the last cause.
	until time.Time
	// ready is the ready replicas at the last decision.
	ready int32
}

// follow notes what keeps a larger buffer from coming, or from helping.
func (e excuse) follow(f *facts, r *replicas, slowed bool) excuse {
	pods := &f.Revision.Pods
	bounded := r.ready >= r.most || r.before.bufferCut || f.Allowance.Pods(f.claim) < f.claim.Total() || pods.Unplaced > 0
	failing := pods.Crashed > 0 || r.ready < min(e.ready, r.asked) || f.Hangs || slowed
	if e.until.IsZero() || bounded || failing || r.ready == 0 || f.move.plan.Active() || f.stage.in(unproven) {
		e.renew(f)
	}
	e.ready = r.ready
	return e
}

func (e *excuse) renew(f *facts) { e.until = f.now.Add(f.Profile.Startup + signals.ReconnectTime) }

// sample returns a second for the Learner, with its waiting only if that says something of the buffer.
func (e *excuse) sample(f *facts, r *replicas, s signals.Second) auto.Sample {
	sample := auto.Sample{Second: s}
	excused := f.now.Before(e.until)
	if excused && s.Waited > s.Arrivals/2 {
		e.renew(f) // The queue outlasts its cause.
	}
	sample.Excused = excused || !f.queuesAtCapacity(r)
	if r.metric == autoscaling.RPS && r.buffered {
		// The load is then counted as if each request took a second, and none queued.
		sample.InFlight, sample.Offered, sample.Slowed, sample.Duration, sample.Capacity = s.Arrivals, s.Arrivals, 0, 1, math.Inf(1)
	}
	return sample
}
