package simulator

import (
	"math"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

// meter is an account of the present second.
type meter struct {
	inFlight                     int
	at, requestSeconds, arrivals float64
}

func (m *meter) add(requests int, now float64) {
	m.requestSeconds += (now - m.at) * float64(m.inFlight)
	m.at, m.inFlight, m.arrivals = now, m.inFlight+requests, m.arrivals+float64(max(requests, 0))
}

// take ends the second.
func (m *meter) take(now float64) (concurrency, arrivals float64) {
	m.add(0, now)
	concurrency, arrivals, m.requestSeconds, m.arrivals = m.requestSeconds, m.arrivals, 0, 0
	return concurrency, arrivals
}

// reporter is an activator or the scraper.
type reporter struct {
	name  string
	meter meter
	// active is false once it has reported a whole idle second. An activator then reports the next request at once, and ahead is 1.
	active bool
	ahead  float64
}

func (v *revision) reportFirst(a *activator) {
	if a.active {
		return
	}
	a.active, a.ahead = true, 1
	now := v.replay.clock()
	v.hear(now, asmetrics.Stat{PodName: a.name, AverageConcurrentRequests: 1, RequestCount: 1})
	v.record(now, 1, 1)
	v.poke(1)
}

// report gives the autoscaler a second's stats.
func (v *revision) report() {
	var sum asmetrics.Stat
	now, heard := v.replay.clock(), false
	tell := func(name string, concurrency, arrivals float64) {
		v.hear(now, asmetrics.Stat{PodName: name, AverageConcurrentRequests: concurrency, RequestCount: arrivals})
		sum.AverageConcurrentRequests, sum.RequestCount, heard = sum.AverageConcurrentRequests+concurrency, sum.RequestCount+arrivals, true
	}
	for _, a := range v.activators {
		if a.active || a.meter.arrivals > 0 {
			concurrency, arrivals := a.meter.take(v.replay.now)
			tell(a.name, max(concurrency-a.ahead, 0), arrivals-a.ahead)
			a.active, a.ahead = concurrency > 0 || a.meter.inFlight > 0, 0
		}
	}
	// Pods that only activators send to add a zero, which matters only if nobody else reports.
	if v.scraped() && (v.scraper.active || !heard) {
		concurrency, arrivals := v.scrape()
		tell(v.scraper.name, concurrency, arrivals)
	}
	if heard {
		v.record(now, sum.AverageConcurrentRequests, sum.RequestCount)
		v.poke(sum.AverageConcurrentRequests)
	}
}

func (v *revision) hear(now time.Time, stat asmetrics.Stat) {
	if v.headroom != nil {
		v.headroom.Record(now, stat)
	}
}

func (v *revision) record(now time.Time, concurrency, arrivals float64) {
	if v.headroom == nil {
		v.windows.RecordOnly(v.spec.ScalingMetric, now, concurrency, arrivals)
	} else {
		v.windows.Record(now, concurrency, arrivals)
	}
}

// poke is the MultiScaler's: load on a Revision that is to have no pods does not wait for a tick.
func (v *revision) poke(concurrency float64) {
	if v.desired == 0 && concurrency > 0 {
		v.tick()
	}
}

func (v *revision) scraped() bool { return v.readyPods() > 0 && v.spec.TargetBurstCapacity != -1 }

// scrape estimates the requests that have come past the activators, as Knative does: from a sample of the ready pods, old ones first.
func (v *revision) scrape() (concurrency, arrivals float64) {
	if !v.scraper.active {
		return 0, 0
	}
	now, pods := v.replay.now, float64(len(v.ready))
	sample := pods
	if pods > 3 {
		const ofEndlessPods = 1.96 * 1.96 * 100 / 25
		sample = math.Ceil(pods * ofEndlessPods / (pods + ofEndlessPods - 1))
	}
	// Index 0 is for the pods that are older than a window, and 1 for the rest.
	age := func(p *pod) int {
		if now-p.madeAt >= v.spec.StableWindow.Seconds() {
			return 0
		}
		return 1
	}
	var left [2]float64
	for _, p := range v.ready {
		left[age(p)]++
	}
	toAsk := [2]float64{min(sample, left[0]), max(sample-left[0], 0)}
	v.scraper.active = false
	for _, p := range v.ready {
		c, a := p.direct.take(now)
		v.scraper.active = v.scraper.active || c > 0 || p.direct.inFlight > 0
		i := age(p)
		if v.service.samples.Float64()*left[i] < toAsk[i] {
			concurrency, arrivals, toAsk[i] = concurrency+c*pods/sample, arrivals+a*pods/sample, toAsk[i]-1
		}
		left[i]--
	}
	return concurrency, arrivals
}
