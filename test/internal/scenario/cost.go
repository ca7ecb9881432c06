package scenario

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sort"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// cost compares the pod-seconds for as long as both runs last with stock's plus what the settings ask for.
// Fibers count in the place of their gateways.
func (c comparison) cost() Finding {
	const samples = 400
	end := min(c.Headroom.End, c.Stock.End)
	if c.baseline != c.stock {
		end = min(c.Headroom.End, c.OnDemand.End)
	}
	period := max(end/samples, time.Second)
	var ours, stock, allowed float64
	for i, revision := range c.headroom.Revisions {
		var asked []budget
		for at := -c.linger(i+1, 0).Truncate(period); at < end; at += period {
			b, onStock := c.budget(i+1, at, period), c.baseline.Revisions[i].At(at)
			b.sooner = float64(max(min(revision.At(at).Placed, onStock.Asked)-onStock.Placed, 0))
			if asked = append(asked, b); at < 0 {
				continue
			}
			// What has been asked for stays until the windows have forgotten it, and has drained.
			recent := asked[max(len(asked)-2-int((at-c.lastKnown(i+1, at))/period), 0):]
			theirs := float64(c.size(onStock))
			ours, stock = ours+float64(c.size(revision.At(at))), stock+theirs
			// A pod that waits for its place on stock may get that sooner, and then has to drain.
			sooner := largest(asked[max(len(asked)-2-int(drain/period), 0):], func(b budget) float64 { return b.sooner })
			allowed += max(theirs+sooner, largest(recent, func(b budget) float64 { return b.base })) + largest(recent, func(b budget) float64 { return b.spare })
			allowed += largest(recent, func(b budget) float64 { return b.fleet })
		}
	}
	s := period.Seconds()
	return c.measured(Cost, "", (ours-allowed)*s, "it has %.0f pod-seconds, but stock %.0f, and its settings and moves allow %.0f", ours*s, stock*s, allowed*s)
}

// podsLeftOver compares what the Revisions that no Route names keep for good. That cost has no end, so no allowance covers it.
func (c comparison) podsLeftOver() Finding {
	var ours, stock int32
	for i, revision := range c.headroom.Revisions {
		f, since := c.at(i+1, Never), c.Headroom.End-Calm
		// A new autoscaler keeps the pods that it finds for a window, which a run may not outlast.
		lately := span{c.Headroom.End - f.Window() - reaction, Never}
		// The newest one may be on a retry, with a pod that waits for room and holds none.
		last := revision.At(Never)
		waits := i == len(c.headroom.Revisions)-1 && last.Ready == corev1.ConditionFalse && last.Asked == 1 && last.Placed == 0
		if !waits && !c.named(i+1, since) && !c.named(i+1, Never) && f.ours.Inherit.WarmFor == 0 && !c.hasOutage(lately) {
			least, _ := revision.Asked(since, Never)
			_, most := c.stock.Revisions[i].Asked(since, Never)
			ours, stock = ours+least, stock+most
		}
	}
	return c.measured(Cost, Leftovers, float64(ours-stock), "Revisions that no Route names end with %d pods, but on stock with %d", ours, stock)
}

func (c comparison) size(s State) int32 {
	if c.baseline != c.stock {
		return s.Wanted
	}
	return s.Pods
}

// linger is how long a Revision has a pod that nothing asks for any more.
func (c comparison) linger(n int, at time.Duration) time.Duration {
	f := c.at(n, at)
	delay := f.duration("scale-down-delay", 0)
	if delay != c.at(n, -Never).duration("scale-down-delay", 0) {
		// Knative at most halves a size in each delay. Stock's pods show that, unless the delay was edited, which stock ignores.
		_, most := c.headroom.Revisions[n-1].Asked(-Never, Never)
		delay *= time.Duration(bits.Len32(uint32(most)))
	}
	return f.Window() + delay + max(drain, c.work) + 2*reaction
}

// lastKnown returns the earliest time whose size a Revision may still have. Missing data stops the clock, and leaves the windows stale for as long as they are.
func (c comparison) lastKnown(n int, at time.Duration) time.Duration {
	linger := c.linger(n, at)
	from := at - linger
	for _, event := range slices.Backward(c.until(at)) {
		outage, is := event.outage()
		if is && c.named(n, at-linger) && outage.until+c.at(n, at).Window() >= from {
			from = min(from, outage.from-linger)
		}
	}
	return from
}

// budget is the pods that may be there. Stock's own take the place of the base where they are more.
type budget struct{ base, spare, fleet, sooner float64 }

// budget returns what the load, the settings and any move ask of a Revision in the period up to a time.
func (c comparison) budget(n int, at, period time.Duration) (b budget) {
	f, ours := c.at(n, at), c.headroom.Revisions[n-1]
	state, named := ours.At(at), c.named(n, at)
	if state == (State{}) || !f.on() {
		return b
	}
	load, share := c.loads(c.service, at, at)[0], c.share(n, at)
	load.PerSecond *= share
	b.base = f.podsFor(load, c.inFlight(at))
	if f.ours.Inherit.Enabled && c.routeAsks(n, at) > ours.At(at-period).Percent {
		for _, other := range c.headroom.Revisions {
			if before := other.At(at - period); other != ours && before.Percent > 0 {
				b.fleet = max(b.fleet, b.base, float64(c.size(before)))
			}
		}
	}
	if state.Ready != corev1.ConditionTrue && n == len(c.deployedBy(at)) || state.Ready == corev1.ConditionUnknown {
		b.base = max(b.base, float64(f.firstPods())) // One that has failed is tried again.
	}
	if !named {
		return b
	}
	if c.hasOutage(span{at, at}) {
		// The size that missing data keeps may be an overshoot that stock had too.
		b.base = max(b.base, float64(c.size(c.baseline.Revisions[n-1].At(at))))
	}
	b.base = max(b.base, float64(f.count("min-scale")), math.Ceil(share*float64(f.ours.Floors.ServiceMin)))
	if f.HasFibers() {
		b.base = max(b.base, float64(f.ours.Fibers.Min), 1)
	}
	// Its time counts from the last request, from its readiness, or from the start of an autoscaler that knows neither.
	if lately := (span{at - f.ours.Buffer.KeepWarm - c.work - f.RequestTimeout(), at}); f.ours.Buffer.KeepWarm > 0 && (ours.At(lately.from).Ready != corev1.ConditionTrue ||
		largest(c.loads(c.service, lately.from, at), Load.inFlight) > 0 || c.hasOutage(lately)) {
		b.base = max(b.base, 1)
	}
	// A window begins over a start-up before it opens.
	windows := c.windows(f, at, at+2*f.LongestStartup()+drain)
	for _, w := range windows {
		b.base = max(b.base, float64(w.MinScale))
	}
	whole := int32(max(b.base, float64(c.size(c.baseline.Revisions[n-1].At(at)))))
	for _, w := range windows {
		b.spare = max(b.spare, float64(min(w.Buffer.Of(whole), f.ours.Buffer.Max)))
	}
	switch buffer := f.ours.Buffer; {
	case buffer.Auto:
		b.spare = max(b.spare, float64(min(max(c.autoPods(f, at)-int32(b.base), buffer.Min), buffer.Max)))
	case buffer.ReleaseWhenIdle && whole == 0:
	case buffer.Size.Percent:
		b.spare = max(b.spare, float64(min(max(buffer.Size.Of(whole), buffer.Min), buffer.Max)))
	default:
		b.spare = max(b.spare, buffer.Size.Value)
	}
	// A pod that runs but is unready is made up for twice, and once for each further activator, for as long as a request may take.
	if lapsed := largest(ours.Between(at-f.RequestTimeout(), at), func(m Moment) int32 { return m.Lapsed }); lapsed > 0 {
		b.spare += float64(2*lapsed + int32(max(c.Cluster.Activators, 1)))
	}
	return b
}

// podsFor returns the most that Knative's settings and scale-on ask for under a load, with so many requests in flight.
func (f inForce) podsFor(l Load, inFlight float64) float64 {
	if l.PerSecond == 0 {
		return 0
	}
	pods, crowd := math.Ceil(f.need(l)), math.Ceil(l.inFlight())
	if l.Random {
		pods, crowd = pods+max(1, pods/10), crowd+3*math.Sqrt(crowd) // One pod, or a tenth, stays while chance explains a fall.
	}
	if crowd = max(crowd, inFlight); f.Settings["metric"] == "rps" {
		pods = max(pods, math.Ceil(crowd/cmp.Or(float64(f.ContainerConcurrency()), crowd)))
	}
	if scaleOn := f.ours.Floors.ScaleOn; scaleOn != nil && !f.HasFibers() {
		for _, gauge := range scaleOn.Gauges {
			switch {
			case strings.HasSuffix(gauge.Name, "running"):
				pods = max(pods, math.Ceil(crowd/gauge.Target))
			case strings.HasSuffix(gauge.Name, "waiting"):
				pods = max(pods, math.Ceil((crowd-l.inFlight())/gauge.Target))
			case strings.HasSuffix(gauge.Name, "usage_perc"):
				size := 1 + 99*min(3*l.Heavy, 1)
				pods = max(pods, math.Ceil(crowd*size/float64(cmp.Or(f.Cache, f.ContainerConcurrency(), 100))/gauge.Target))
			}
		}
	}
	return max(pods, float64(f.count("activation-scale")))
}

// inFlight returns the Service's requests at the last arrival before a time.
func (c comparison) inFlight(at time.Duration) float64 {
	if i := sort.Search(len(c.arrivals), func(i int) bool { return c.arrivals[i].At > at }); i > 0 && at < c.Length {
		return float64(c.arrivals[i-1].InFlight)
	}
	return 0
}

// autoPods is a generous size for auto, by square-root staffing: the highest load that it remembers, three standard deviations of the
// requests at each activator, and a pod for each to round up. A burst may be remembered as half as large again.
func (c comparison) autoPods(f inForce, at time.Duration) int32 {
	loads := c.loads(c.service, at-max(30*time.Minute, 10*f.LongestStartup()), at)
	load, queues := largest(loads, Load.inFlight), float64(max(c.Cluster.Activators, 1))
	if len(loads) > 1 || c.service.From > 0 {
		load *= 1.5
	}
	if f.Settings["metric"] == "rps" && !f.HasFibers() {
		load = largest(loads, func(l Load) float64 { return l.PerSecond })
	}
	return int32(math.Ceil((load+3*math.Sqrt(load*queues))/f.capacity()) + queues)
}

// deployedBy returns the Revisions that exist at a time.
func (c comparison) deployedBy(at time.Duration) []*Timeline {
	n := len(c.headroom.Revisions)
	for n > 0 && c.headroom.Revisions[n-1].At(at) == (State{}) {
		n--
	}
	return c.headroom.Revisions[:n]
}

// split returns the Route's spec at a time.
func (c comparison) split(at time.Duration) (percent map[int]int, canary bool) {
	percent = map[int]int{Latest: 100}
	for _, event := range c.until(at) {
		if split, ok := event.Action.(Split); ok && event.Target() == c.service.Name {
			percent, canary = split.Percent, false
		} else if kserve, ok := event.Action.(Canary); ok && event.Target() == c.service.Name {
			percent, canary = map[int]int{Latest: kserve.Percent, kserve.Prev: 100 - kserve.Percent}, true
		}
	}
	return percent, canary
}

// mayBeLatest reports whether a Revision is the latest ready one, or is on its way to that.
func (c comparison) mayBeLatest(n int, at time.Duration) bool {
	ready := func(t *Timeline) bool { return t.At(at).Ready == corev1.ConditionTrue }
	return !slices.ContainsFunc(c.headroom.Revisions[n:], ready) && c.headroom.Revisions[n-1].At(at).Ready != corev1.ConditionFalse
}

// named reports whether a Route names a Revision, if only with 0%.
func (c comparison) named(n int, at time.Duration) bool {
	percent, _ := c.split(at)
	_, byName := percent[n]
	_, asLatest := percent[Latest]
	return byName || (asLatest || c.service.SecondRoute) && c.mayBeLatest(n, at) || c.headroom.Revisions[n-1].At(at).Percent > 0
}

// routeAsks returns the percentage that a Revision is to have.
func (c comparison) routeAsks(n int, at time.Duration) int {
	percent, _ := c.split(at)
	if c.mayBeLatest(n, at) {
		return percent[n] + percent[Latest]
	}
	return percent[n]
}

// share is the part of the load that a Revision has, is about to take over, or is kept warm for.
func (c comparison) share(n int, at time.Duration) float64 {
	f := c.at(n, at)
	if _, canary := c.split(at); c.named(n, at) && (c.service.SecondRoute || canary && !f.ours.Inherit.ColdCanary) {
		return 1
	}
	return max(float64(c.routeAsks(n, at)), float64(c.headroom.Revisions[n-1].At(at).Percent), f.ours.Inherit.WarmFor) / 100
}
