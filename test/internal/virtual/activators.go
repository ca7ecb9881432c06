package virtual

import (
	"cmp"
	"slices"

	netstats "knative.dev/networking/pkg/http/stats"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

// activatorIPs has an address for as many activators as there can be.
var activatorIPs = []string{"10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4"}

// activatorQueue is how many requests one activator lets wait for one Revision.
const activatorQueue = 10000

// balancer is the way of requests to a Revision.
type balancer struct {
	// percent is the Revision's share in the ingress, on each Route.
	percent [2]int
	// public and private are the addresses in its two Endpoints.
	public, private []string
	privateWritten  bool
	// throttlers has one for each activator.
	throttlers []throttler
}

// throttler is one activator's part in one Revision.
type throttler struct {
	// index is its place among the count activators that were last seen in the public Endpoints.
	index, count int
	// pods is its share of the healthy ones, and next the turn among them.
	pods []*pod
	next int
	// sent counts its requests on each pod, and inFlight on all, terminating ones too.
	sent     map[*pod]int
	inFlight int
	waiting  []*request

	// stats is nil while the activator has no requests to report. first is 1 until the report after the first of them.
	stats   *netstats.RequestStats
	first   float64
	holding int
}

func (c *cluster) activators() int { return max(c.Cluster.Activators, 1) }

func (r *revision) podAt(ip string) *pod {
	if i := slices.IndexFunc(r.pods, func(p *pod) bool { return p.ip == ip }); i >= 0 {
		return r.pods[i]
	}
	return nil
}

// divide gives each activator its share of the pods.
func (c *cluster) divide(r *revision) {
	healthy := slices.DeleteFunc(r.livePods(), func(p *pod) bool { return !p.healthy })
	slices.SortFunc(healthy, func(a, b *pod) int { return cmp.Compare(a.ip, b.ip) })
	for i := range r.throttlers {
		t := &r.throttlers[i]
		if index := slices.Index(r.public, activatorIPs[i]); index >= 0 {
			t.index, t.count = index, len(r.public)
		}
		switch each := len(healthy) / max(t.count, 1); {
		case t.count <= 1 || len(healthy) <= 1 || r.ContainerConcurrency() == 0:
			t.pods = healthy
		case each == 0:
			t.pods = []*pod{healthy[t.index%len(healthy)]}
		default:
			t.pods = slices.Clone(healthy[t.index*each:][:each])
			if rest := healthy[t.count*each:]; t.index < len(rest) {
				t.pods = append(t.pods, rest[t.index])
			}
		}
		c.dispatch(r, t)
	}
}

func (c *cluster) throttle(q *request, activator int) {
	r := q.revision
	t := &r.throttlers[activator]
	if t.stats == nil {
		// The first request is reported at once, to wake the Revision.
		t.stats, t.first = netstats.NewRequestStats(c.clock()), 1
		c.sendStat(r.key, asmetrics.Stat{PodName: activatorIPs[activator], AverageConcurrentRequests: 1, RequestCount: 1})
	}
	t.stats.HandleEvent(netstats.ReqEvent{Time: c.clock(), Type: netstats.ReqIn})
	q.throttler, t.holding = t, t.holding+1
	if t.holding-t.inFlight > activatorQueue {
		c.finish(q, false)
		return
	}
	t.waiting = append(t.waiting, q)
	c.dispatch(r, t)
}

func (c *cluster) dispatch(r *revision, t *throttler) {
	for len(t.waiting) > 0 {
		q := t.waiting[0]
		if q.done {
			t.waiting = t.waiting[1:]
			continue
		}
		p := t.pick(r.ContainerConcurrency())
		if p == nil {
			return
		}
		if t.sent == nil {
			t.sent = map[*pod]int{}
		}
		t.waiting, t.sent[p], t.inFlight = t.waiting[1:], t.sent[p]+1, t.inFlight+1
		c.proxy(q, p)
	}
}

// pick returns a pod with a free slot, or nil. Up to a concurrency of 3 that is the first one, and above it they take turns.
// Without a limit they take turns too, where the real activator takes the less busy of two at random.
func (t *throttler) pick(concurrency int) *pod {
	if concurrency > 0 && t.inFlight >= concurrency*len(t.pods) {
		return nil
	}
	if concurrency > 0 && concurrency <= 3 {
		t.next = 0
	}
	for range t.pods {
		p := t.pods[t.next%len(t.pods)]
		if t.next = t.next%len(t.pods) + 1; concurrency == 0 || t.sent[p] < concurrency {
			return p
		}
	}
	return nil
}

func (c *cluster) leaveActivator(q *request) {
	t := q.throttler
	if t == nil {
		return
	}
	t.stats.HandleEvent(netstats.ReqEvent{Time: c.clock(), Type: netstats.ReqOut})
	if t.holding--; q.pod != nil {
		t.sent[q.pod], t.inFlight = t.sent[q.pod]-1, t.inFlight-1
		c.dispatch(q.revision, t)
	}
}

func (c *cluster) reportActivator(activator int) {
	for _, r := range c.revisions {
		t := &r.throttlers[activator]
		if t.stats == nil {
			continue
		}
		report := t.stats.Report(c.clock())
		c.sendStat(r.key, asmetrics.Stat{
			PodName: activatorIPs[activator], AverageConcurrentRequests: max(report.AverageConcurrency-t.first, 0), RequestCount: report.RequestCount - t.first,
		})
		if t.first = 0; report.AverageConcurrency == 0 && t.holding == 0 {
			t.stats = nil
		}
	}
}
