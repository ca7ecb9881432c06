package decide

import (
	"cmp"
	"slices"
	"time"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// A queue is not load. Stock asks for a pod for each request that waits, although most of
// those pods come when the queue is long gone. Here it gets the replicas that will still be of use.

const (
	// clearingShare is the part of a start-up within which a queue is to be gone, once the replicas for it are ready.
	clearingShare = 0.1
	// overshoot is how many times its load a Revision may have for a queue in any case. Chance makes short
	// queues all the time, and the pods that stock has for those are what keeps them short.
	overshoot = 2
)

// backlog is the Memory of the requests that wait for a replica.
type backlog struct {
	// at is the time of the last tick, and queuedAt that of the last with a queue.
	at, queuedAt time.Time
	// blindAt is the last with a queue of requests whose duration was not known.
	blindAt time.Time
	// replicas is how many it takes to clear the queue, without a buffer. It is 0 if those for the load do.
	replicas int32
	// ready is the ready replicas, and headStart the seconds for which those that are starting have done so, in sum.
	ready     int32
	headStart float64
}

// ForKPA returns the load to show the KPA for pods, which runs before Decide. It is never more than stock's would see.
func ForKPA(s Snapshot, m Memory, now time.Time) (signals.Signal[signals.Averages], Memory) {
	f := &facts{s, m, now}
	load := f.load()
	if !Mends(f.Revision.Settings) {
		m.backlog = backlog{}
		return load, m
	}
	m.backlog = m.backlog.follow(f)
	// The windows count in whole seconds, and a stat is up to a Life old.
	inWindows := now.Sub(m.backlog.queuedAt) < f.Spec.StableWindow+signals.LostAfter
	if !inWindows || !f.tellsQueueFromLoad() || f.Spec.ScalingMetric == autoscaling.RPS || HasFibers(f.Revision.Settings) {
		return load, m
	}
	target := f.Spec.TargetValue
	most := max(overshoot*max(f.arrivals()*f.Duration.Seconds(), target), float64(m.backlog.replicas)*target)
	if !m.backlog.queuedAt.Equal(now) {
		most = max(most, f.InFlight/f.Spec.TotalValue*target) // Those that run keep their pods, and may be the last of the queue.
	}
	averages, _ := load.Value()
	return load.With(signals.Averages{Stable: min(averages.Stable, most), Panic: min(averages.Panic, most)}), m
}

// tellsQueueFromLoad reports whether enough is known for that. If not, the queue counts as on stock.
func (f *facts) tellsQueueFromLoad() bool {
	return f.Duration > 0 && f.Profile.Startup > 0 && f.RPS.Fresh(f.now)
}

// arrivals is in requests a second, and errs towards more. Those of a window say little if they are few.
func (f *facts) arrivals() float64 {
	rps, _ := f.RPS.Value()
	return max(rps.Panic, rps.Stable, min(f.Profile.Arrivals, rps.Stable+3/f.Spec.StableWindow.Seconds()))
}

func (b backlog) follow(f *facts) backlog {
	r, pods, startup := f.servers(), &f.Revision.Pods, f.Profile.Startup.Seconds()
	starting, each := float64(pods.Starting-pods.Lapsed-pods.Stuck), float64(f.Revision.Concurrency)
	if r.areFibers {
		starting, each = float64(r.asked-r.ready), r.capacity
	}
	b.headStart += starting*min(f.lasted(b.at).Seconds(), startup) - float64(max(r.ready-b.ready, 0))*startup
	b.headStart, b.ready, b.at = max(min(b.headStart, starting*startup), 0), r.ready, f.now

	queue := f.InFlight - float64(r.ready)*each
	if r.auto && f.Duration > 0 {
		// Requests that will begin within scale-buffer-wait-time are no reason for more replicas.
		queue -= float64(r.ready) * each * f.goal(&r).Time.Seconds() / f.Duration.Seconds()
	}
	if queue <= 0 || each == 0 && r.ready > 0 {
		b.replicas = 0
		return b
	}
	if b.queuedAt = f.now; !f.tellsQueueFromLoad() {
		// A later queue has a rough duration to go by. Short bursts alone may take many to be timed well.
		if b.replicas = r.stock; !f.Timed && (slices.ContainsFunc(f.Seconds, signals.Second.NoneEnded) || f.blind()) {
			b.blindAt = f.now
		}
		return b
	}
	// Work is in seconds of one slot. Of all that has come by the time that a new replica is ready, some is left.
	duration, slots := f.Duration.Seconds(), cmp.Or(each, r.capacity)
	work := (queue + f.arrivals()*startup) * duration
	var more int32
	if left := work - slots*(float64(r.ready)*startup+b.headStart); left > 0 {
		// The smaller that part, the longer it may take. Stock too takes a request's time, and a stat's.
		clearing := clearingShare*startup*work/left + duration + signals.Life.Seconds()
		more = round.Up((f.arrivals()*duration+left/clearing)/slots) - r.asked
	}
	base := r.before.base
	if r.auto {
		base = r.asked - f.Revision.Settings.Buffer.Min // Its buffer fills up to a total, and does not come on top.
	}
	if more > 0 {
		b.replicas = max(b.replicas, base+more)
	} else if b.replicas > 0 {
		b.replicas = min(b.replicas, base) // Those that it has asked for stay until the queue is gone.
	} else if !r.auto {
		b.replicas = base
	}
	return b
}

// blind reports whether requests that queued before their duration was known still wait or run. They say nothing of the load.
func (f *facts) blind() bool {
	b := &f.backlog
	return !b.blindAt.IsZero() && f.now.Sub(b.blindAt) <= f.Profile.Longest+signals.LostAfter
}

// lastingRequests gives each request that will outlast a start-up its pod at once. A window's average would only come to the same, later.
func lastingRequests(f *facts, s size) []Limit {
	if p := &f.Profile; !f.holdsBack() || s.auto || !s.buffered || s.metric != autoscaling.Concurrency || p.Startup == 0 || p.Usual <= p.Startup {
		return nil
	}
	return []Limit{{Effect: KeepsDemand, Count: round.Up(f.InFlight / s.capacity), Reason: "a place for each request, since they outlast a start-up"}}
}
