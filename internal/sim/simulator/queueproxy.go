package simulator

import (
	"slices"

	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// queueDepth times the concurrency is how many requests a queue-proxy lets wait.
const queueDepth = 10

// flight is a request that has been sent to a pod, by an activator or, if that is nil, by the ingress.
type flight struct {
	request int
	pod     *pod
	via     *activator
}

// queueProxy is a pod's requests. They wait here if their senders do not know of each other.
type queueProxy struct {
	running int
	queue   []flight
	// links has one for each activator.
	links []link
	// direct counts those that no activator reports.
	direct meter
}

func (v *revision) proxy(f flight) {
	r, s, p := v.replay, v.service, f.pod
	switch slots := p.class.slots; {
	case p.running < slots:
		v.begin(f)
	case len(p.queue) >= queueDepth*slots:
		s.endWait(f.request, s.arrival(f.request), refused)
		v.leave(f)
	default:
		if p.queue = append(p.queue, f); s.Options.Timeout > 0 {
			r.timers.Push(s.deadline(f.request), func() {
				if i := slices.Index(p.queue, f); i >= 0 {
					p.queue = slices.Delete(p.queue, i, i+1)
					s.endWait(f.request, r.now, expired)
					v.leave(f)
					v.dispatch(f.via)
				}
			})
		}
	}
}

// begin runs a request, at once or when its fiber can be cloned.
func (v *revision) begin(f flight) {
	s, at := v.service, v.cloneTime()
	end, how := at+s.Requests[f.request].Duration, served
	if deadline := s.deadline(f.request); at > deadline {
		at, end, how = deadline, deadline, expired
	} else if end > deadline {
		end, how = deadline, cutOff
	}
	if f.pod.running++; f.pod.phase != ready {
		v.onDraining++
	}
	s.endWait(f.request, at, how)
	v.replay.running.Push(end, f)
}

// cloneTime returns when a request that has a slot can begin.
func (v *revision) cloneTime() float64 {
	now := v.replay.now
	if !v.clonesEachRequest() {
		return now
	}
	const burstSeconds = 1
	v.nextClone = max(v.nextClone, now-burstSeconds) + 1/(decide.CloneRate(v.settings.Fibers)*float64(len(v.ready)))
	return max(v.nextClone, now)
}

func (v *revision) finish(f flight) {
	p := f.pod
	if p.running--; p.phase != ready {
		v.onDraining--
	}
	if len(p.queue) > 0 {
		next := p.queue[0]
		p.queue = p.queue[1:]
		v.begin(next)
	}
	v.leave(f)
	v.dispatch(f.via)
	p.exitIfIdle()
}

// leave frees what a request has held at its sender.
func (v *revision) leave(f flight) {
	now := v.replay.now
	v.inFlight, v.service.busyAt = v.inFlight-1, now
	if f.via == nil {
		f.pod.direct.add(-1, now)
		return
	}
	f.via.meter.add(-1, now)
	f.via.count(f.pod, -1)
}
