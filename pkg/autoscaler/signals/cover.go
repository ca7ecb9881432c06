package signals

import (
	"slices"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

// Cover stands in for activators whose stats are lost, as after a change of leader. Knative leaves it to them to report
// what they proxy, so busy pods would look idle. Meanwhile the pods' own count of those requests is used.
type Cover struct {
	activators reporters
	// counted is what the latest scrape has counted in the place of lost activators.
	counted report
	// inWindows has the same for each second with such a count, for as long as its stats may yet come.
	inWindows []report
}

// Scrape corrects a scrape. While the autoscaler is deaf, there may be activators that it has never heard.
func (c *Cover) Scrape(now time.Time, scrape asmetrics.Stat, deaf bool) asmetrics.Stat {
	c.activators = slices.DeleteFunc(c.activators, func(r report) bool { return now.Sub(r.at) > longestGap })
	c.inWindows = slices.DeleteFunc(c.inWindows, func(r report) bool { return now.Sub(r.at) > longestGap })
	c.counted = report{at: now}
	if heard := slices.ContainsFunc(c.activators, func(r report) bool { return r.recent(now) }); heard && !deaf && !c.activators.anyLost(now) {
		return scrape
	}
	inFlight, arrivals := c.activators.sum(now, LostAfter)
	c.counted.inFlight, c.counted.arrivals = max(scrape.AverageProxiedConcurrentRequests-inFlight, 0), max(scrape.ProxiedRequestCount-arrivals, 0)
	if c.counted.inFlight > 0 || c.counted.arrivals > 0 {
		c.inWindows = append(c.inWindows, c.counted)
	}
	scrape.AverageProxiedConcurrentRequests = min(scrape.AverageProxiedConcurrentRequests, inFlight)
	scrape.ProxiedRequestCount = min(scrape.ProxiedRequestCount, arrivals)
	return scrape
}

// Activator takes off a stat what a scrape has counted in its place. That is the first of an activator that is heard again,
// and all that are late: after a change of leader, the other replicas deliver those that they could not forward.
// A Meter adds up the latest stats, but Knative's windows only those of the same second.
func (c *Cover) Activator(now time.Time, stat asmetrics.Stat) (forMeter, forWindows asmetrics.Stat) {
	wasHeard := slices.ContainsFunc(c.activators, func(r report) bool {
		return r.name == stat.PodName && r.recent(c.counted.at) && !r.at.After(c.counted.at)
	})
	c.activators = c.activators.with(now, stat)
	late := len(c.inWindows) > 0 && stat.Timestamp <= c.inWindows[len(c.inWindows)-1].at.Unix() && stat.Timestamp < c.counted.at.Unix()
	if wasHeard && !late {
		return stat, stat
	}
	forMeter, forWindows = asmetrics.Stat{PodName: stat.PodName}, stat // One from before the scrapes says nothing of the present.
	if i := slices.IndexFunc(c.inWindows, func(r report) bool { return r.at.Unix() == stat.Timestamp }); i >= 0 {
		forWindows = c.inWindows[i].takeOff(stat)
		forMeter = forWindows
	}
	switch {
	case late:
		return forMeter, forWindows
	case now.Sub(c.counted.at) > Life:
		return stat, forWindows
	}
	return c.counted.takeOff(stat), forWindows
}

// takeOff returns a stat without what the report has, and uses that up.
func (r *report) takeOff(stat asmetrics.Stat) asmetrics.Stat {
	inFlight, arrivals := min(stat.AverageConcurrentRequests, r.inFlight), min(stat.RequestCount, r.arrivals)
	r.inFlight, r.arrivals = r.inFlight-inFlight, r.arrivals-arrivals
	stat.AverageConcurrentRequests, stat.RequestCount = stat.AverageConcurrentRequests-inFlight, stat.RequestCount-arrivals
	return stat
}
