package simulator

import (
	"bytes"
	"math"
)

const (
	// fewestActivators is how many Knative puts in a path at least, if the cluster has them.
	fewestActivators = 2
	// Up to this concurrency an activator fills its pods from the first. Above it they take turns.
	fillsFromFirst = 3
)

// path is the way of requests to a Revision's pods.
type path struct {
	// activators are all the cluster's, of which the first inPath get requests, unless the ingress sends them to the pods.
	activators []*activator
	inPath     int
	bypassed   bool
	// proxiedAt is when the activators last came back into the path.
	proxiedAt float64
	// inFlight counts the requests that wait or run, and onDraining those of them that run on pods on their way out.
	inFlight, onDraining int
	// nextClone is when the homes' rate limit would let a Clone through, if it had no burst.
	nextClone float64
}

// activator is one activator's part in one Revision. It knows nothing of what others have sent to a pod.
type activator struct {
	reporter
	// It is one of so many that divide the pods, as it last saw itself in the path.
	index, among int
	// pods is its share, and full has a 1 for each that it has filled. Next is the turn among them.
	pods []*pod
	full []byte
	next int
	// sent counts its requests on all pods, draining ones too. It sends no more than the limit.
	sent, limit int
	queue       []int
}

// link is what an activator knows of a pod: the requests that it has there, and its place in the share, if it is in that.
type link struct{ sent, place int32 }

// route sends a request to the address that a draw from 0 to 1 picks.
func (v *revision) route(request int, draw float64) {
	s, now := v.service, v.replay.now
	if v.bypassed && len(v.ready) > 0 && !v.fibers() {
		p := v.ready[int(draw*float64(len(v.ready)))]
		v.inFlight, v.scraper.active = v.inFlight+1, true
		p.direct.add(1, now)
		v.proxy(flight{request, p, nil})
		return
	}
	a := v.activators[int(draw*float64(v.inPath))]
	if v.fibers() && v.readySlots >= v.limit() && v.inFlight-v.onDraining >= v.readySlots {
		s.endWait(request, now, refused)
		a.meter.arrivals++
		return
	}
	v.inFlight++
	a.meter.add(1, now)
	a.queue = append(a.queue, request)
	if v.dispatch(a); len(a.queue) > 0 && s.Options.Timeout > 0 {
		v.replay.timers.Push(s.deadline(request), func() { v.expire(a, v.replay.now) })
	}
	v.reportFirst(a)
}

// expire times out the requests in an activator's queue whose deadline is no later than a time.
func (v *revision) expire(a *activator, deadline float64) {
	for ; len(a.queue) > 0 && v.service.deadline(a.queue[0]) <= deadline; a.queue = a.queue[1:] {
		v.service.endWait(a.queue[0], v.replay.now, expired)
		v.inFlight, v.service.busyAt = v.inFlight-1, v.replay.now
		a.meter.add(-1, v.replay.now)
	}
}

// dispatch sends on the requests for which an activator sees a free slot.
func (v *revision) dispatch(a *activator) {
	for a != nil && len(a.queue) > 0 && a.sent < a.limit {
		place := a.pick()
		if place < 0 {
			return
		}
		f := flight{a.queue[0], a.pods[place], a}
		if len(a.queue) == 1 {
			a.queue = a.queue[:0] // Keeps the array for the next arrival.
		} else {
			a.queue = a.queue[1:]
		}
		if f.pod.class.slots > fillsFromFirst && !v.fibers() {
			a.next = place + 1
		}
		a.count(f.pod, 1)
		v.proxy(f)
	}
}

func (a *activator) pick() int {
	if a.next < len(a.full) {
		if i := bytes.IndexByte(a.full[a.next:], 0); i >= 0 {
			return a.next + i
		}
	}
	return bytes.IndexByte(a.full, 0)
}

func (a *activator) count(p *pod, requests int32) {
	l := &p.links[a.index]
	l.sent, a.sent = l.sent+requests, a.sent+int(requests)
	if int(l.place) < len(a.pods) && a.pods[l.place] == p {
		if a.full[l.place] = 0; int(l.sent) >= p.class.slots {
			a.full[l.place] = 1
		}
	}
}

// divide gives each activator its share of the ready pods, as Knative's assignSlice does.
func (v *revision) divide() {
	concurrency := int(v.pa.Spec.ContainerConcurrency)
	for _, a := range v.activators {
		if a.index < v.inPath {
			a.among = v.inPath
		} else if len(a.queue) == 0 {
			continue // It gets its share when it is back in the path.
		}
		switch all, each := v.ready, len(v.ready)/a.among; {
		case len(all) == 0 || concurrency == 0:
			a.pods = append(a.pods[:0], all...)
		case each == 0:
			a.pods = append(a.pods[:0], all[a.index%len(all)])
		default:
			a.pods = append(a.pods[:0], all[a.index*each:][:each]...)
			if rest := all[a.among*each:]; a.index < len(rest) {
				a.pods = append(a.pods, rest[a.index])
			}
		}
		if a.limit = math.MaxInt; concurrency > 0 {
			a.limit = concurrency * len(a.pods)
		}
		a.full = append(a.full[:0], make([]byte, len(a.pods))...)
		for place, p := range a.pods {
			p.links[a.index].place = int32(place)
			a.count(p, 0)
		}
		v.dispatch(a)
	}
	v.service.plotCapacity()
}

// choosePath does what Knative's reconciler does with the ServerlessService, or what Headroom has it do.
func (v *revision) choosePath(wanted int32) {
	count, bypassed := fewestActivators, wanted > 0 && v.excess >= 0
	if burst := v.spec.TargetBurstCapacity; burst != 0 {
		count = max(count, int(math.Ceil((float64(v.readyPods())*v.spec.TotalValue+max(burst, 0))/v.spec.ActivatorCapacity)))
	}
	if v.headroom != nil {
		if path := v.headroom.Report().Path; path.Activators > 0 {
			count, bypassed = int(path.Activators), bypassed && !path.Stays
		}
	}
	if v.bypassed && !bypassed {
		v.proxiedAt = v.replay.now
	}
	v.bypassed = bypassed
	if count = min(count, len(v.activators)); count != v.inPath {
		v.inPath = count
		v.divide()
	}
}
