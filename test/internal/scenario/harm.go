package scenario

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// drain is how long an idle pod takes to go, and tick how often an autoscaler decides.
	drain, tick = 30 * time.Second, 2 * time.Second
	// reaction is from a change of the load until the pods for it are asked for: Knative's panic window, and a tick.
	reaction = 6*time.Second + tick
)

// noHarm compares failures and waiting with stock's. Fibers are compared with homes that follow the demand alone.
func (c comparison) noHarm() []Finding {
	where := "on stock"
	if c.baseline != c.stock {
		where = "with homes for the demand alone"
	}
	return c.harm(NoHarm, c.headroom.Requests, c.baseline.Requests, where)
}

// harm finds by how much some requests have fared worse than others, beyond the costs that are part of the promise.
func (c comparison) harm(check Check, ours, theirs []Result, where string) []Finding {
	allowed := c.allowedLoss(ours, theirs)
	a, b := c.lossOf(ours), c.lossOf(theirs)
	return []Finding{
		c.measured(check, Failures, a.failed-b.failed-allowed.failed,
			"%.0f of %d requests fail, but %s %.0f%s", a.failed, len(ours), where, b.failed, excused(allowed.failed, "")),
		c.measured(check, Waiting, a.seconds-b.seconds-allowed.seconds,
			"requests wait %.0f s in all, but %s %.0f s%s", a.seconds, where, b.seconds, excused(allowed.seconds, " s")),
	}
}

func excused(amount float64, unit string) string {
	if amount < 1 {
		return ""
	}
	return fmt.Sprintf(", and %.0f%s are allowed for", amount, unit)
}

// loss is what some requests have suffered. One that fails counts as waiting for its whole timeout, so that failing fast is no gain.
// One that the Story kills counts on neither side, since it would have been safer in a queue.
type loss struct{ failed, seconds float64 }

func (l loss) plus(other loss) loss { return loss{l.failed + other.failed, l.seconds + other.seconds} }

func (c comparison) lossOf(requests []Result) (sum loss) {
	for _, r := range requests {
		if r.Failed && !r.Killed {
			sum = sum.plus(loss{1, c.service.RequestTimeout().Seconds()})
		} else if r.Waited > Noticeable {
			sum.seconds += r.Waited.Seconds()
		}
	}
	return sum
}

// allowedLoss adds up the costs that are part of the promise. docs/promise.md lists them, and there are no others.
func (c comparison) allowedLoss(ours, theirs []Result) (allowed loss) {
	broken, rest := c.beforeABreakIsSeen(ours)
	allowed = c.lossOf(broken)
	theirQueues, late := queues(theirs), c.latePlaces()
	for _, q := range queues(rest) {
		var delay time.Duration
		if slices.ContainsFunc(late, q.meets) {
			delay += c.placeDelay()
		}
		if slices.ContainsFunc(theirQueues, func(their queue) bool { return q.meets(their.span) }) {
			delay += c.startup / 10
		}
		if c.stockHasOvershot(q.from) {
			delay += c.startup + reaction
		}
		if c.roomIsKept(q.span) {
			delay = c.Length + c.service.RequestTimeout()
		}
		allowed = allowed.plus(c.lossFromDelay(q, delay))
	}
	// A new Service has no queue: its requests fail until its first pod is ready.
	allowed = allowed.plus(c.lossOf(slices.DeleteFunc(slices.Clone(rest), func(r Result) bool {
		return r.InFlight > 0 || !slices.ContainsFunc(late, func(s span) bool { return span{s.until - c.placeDelay() - c.startup, s.until}.has(r.At) })
	})))
	allowed.seconds += c.waitingThatAutoMay(rest)
	return allowed
}

// queue is a stretch of time in which some request always waits, with those that do.
type queue struct {
	span
	requests []Result
}

func byArrival(a, b Result) int { return cmp.Compare(a.At, b.At) }

func queues(requests []Result) (all []queue) {
	requests = slices.DeleteFunc(slices.Clone(requests), func(r Result) bool { return r.Waited <= Noticeable })
	slices.SortStableFunc(requests, byArrival)
	for _, r := range requests {
		if len(all) == 0 || r.At > all[len(all)-1].until {
			all = append(all, queue{span: span{from: r.At}})
		}
		q := &all[len(all)-1]
		q.until, q.requests = max(q.until, r.At+r.Waited), append(q.requests, r)
	}
	return all
}

// lossFromDelay is the most that a queue loses if its pods come later: each request waits that much longer, and those that come meanwhile may fail.
func (c comparison) lossFromDelay(q queue, delay time.Duration) (allowed loss) {
	mayFail := math.Ceil(delay.Seconds() * largest(c.loads(c.service, q.from, q.until), func(l Load) float64 { return l.PerSecond }))
	for _, r := range q.requests {
		if r.Failed && allowed.failed < mayFail {
			allowed = allowed.plus(c.lossOf([]Result{r}))
		} else if !r.Failed {
			allowed.seconds += min(r.Waited, delay).Seconds()
		}
	}
	return allowed
}

// placeDelay is how much later than on stock a needed pod may get its place.
func (c comparison) placeDelay() time.Duration { return c.placeDelayIn(c.service.Namespace()) }

// placeDelayIn is the time to notice and to release a spare pod. Where both nodes and quotas are limited, that pod may have to drain.
func (s Scenario) placeDelayIn(namespace string) time.Duration {
	delay := 10 * time.Second
	if s.HasQuota(namespace) {
		delay = 15 * time.Second
	}
	if len(s.Cluster.GPUs) > 0 && slices.ContainsFunc(s.Services, func(service Service) bool { return s.HasQuota(service.Namespace()) }) {
		delay += drain
	}
	return delay
}

// shortages returns, for each needed pod that lacked a place, the time until it had one or was needed no more.
func (c comparison) shortages(h *History) (all []span) {
	for i, revision := range h.Revisions {
		since := map[int32]time.Duration{}
		for _, m := range append(revision.Between(-Never, Never), Moment{At: Never / 2}) {
			needed := c.needed(i+1, m)
			for pod, from := range since {
				if pod <= m.Placed || pod > needed {
					if delete(since, pod); m.At-from > tick {
						all = append(all, span{from, m.At})
					}
				}
			}
			for pod := m.Placed + 1; pod <= needed; pod++ {
				if _, waits := since[pod]; !waits {
					since[pod] = m.At
				}
			}
		}
	}
	return all
}

// needed leaves out spare pods, and includes those that are not asked for because a quota would refuse them.
func (c comparison) needed(n int, m Moment) int32 {
	if m.Total == 0 {
		return m.Asked
	}
	f := c.at(n, m.At)
	if m.Ready == "Unknown" {
		return f.bounded(max(m.Demand, f.firstPods()))
	}
	return f.bounded(max(m.Demand, min(f.count("min-scale"), m.Asked)))
}

// latePlaces returns when requests may have missed a needed pod that got its place no more than the placeDelay later than on stock.
func (c comparison) latePlaces() (late []span) {
	onStock := c.shortages(c.baseline)
	for _, s := range c.shortages(c.headroom) {
		lastDelay := span{s.until - c.placeDelay(), s.until}
		if lastDelay.has(s.from) || slices.ContainsFunc(onStock, lastDelay.meets) {
			late = append(late, span{s.from, s.until + c.startup})
		}
	}
	return late
}

// roomIsKept reports whether needed pods lacked a place while scale-buffer-yield kept spare ones in theirs.
func (c comparison) roomIsKept(while span) bool {
	// First pods are needed, although no demand shows that.
	firstPodsWait := func(t *Timeline) bool {
		return t.ever(while.from-c.startup, while.until, func(s State) bool { return s.Stage == "Starting" && s.Placed < s.Asked })
	}
	return c.someKeepRoom && (slices.ContainsFunc(c.shortages(c.headroom), span{while.from - c.startup, while.until}.meets) || slices.ContainsFunc(c.headroom.Revisions, firstPodsWait))
}

// stockHasOvershot reports whether stock has over twice the pods that the load has needed so far.
func (c comparison) stockHasOvershot(at time.Duration) bool {
	for i, revision := range c.baseline.Revisions {
		needed := math.Ceil(largest(c.loads(c.service, -Never, at-reaction), c.at(i+1, at).need))
		if state := revision.At(at); state.Percent > 0 && float64(c.size(state)) > 2*max(needed, float64(c.at(i+1, at).count("min-scale")), 1) {
			return true
		}
	}
	return false
}

// beforeABreakIsSeen separates the requests that a hold has left with a predecessor that was breaking.
func (c comparison) beforeABreakIsSeen(requests []Result) (broken, rest []Result) {
	var breaks []span
	for _, event := range c.Story {
		loads := c.loads(c.service, event.At, event.At)
		work, load := largest(loads, Load.longestWork), loads[len(loads)-1]
		if target := event.Target(); load.PerSecond == 0 || target != "" && target != c.service.Name {
			continue
		}
		switch event.Action.(type) {
		case Hang:
			// It shows once several requests have come, and none has ended for several times their length.
			seen := max(3*work, time.Duration(3/load.PerSecond*float64(time.Second))) + 10*time.Second
			breaks = append(breaks, span{event.At, event.At + seen})
		case KillPod, StickPod, LoseNode, KillHome, YieldHome:
			breaks = append(breaks, span{event.At - work, event.At + c.startup + reaction})
		}
	}
	for _, r := range requests {
		if slices.ContainsFunc(breaks, func(b span) bool { return b.has(r.At) }) && c.keptBack(r.At) {
			broken = append(broken, r)
		} else {
			rest = append(rest, r)
		}
	}
	return broken, rest
}

// keptBack reports whether a newer Revision has less of the traffic than on stock.
func (c comparison) keptBack(at time.Duration) bool {
	for i, revision := range slices.Backward(c.headroom.Revisions) {
		if ours, theirs := revision.At(at).Percent, c.baseline.Revisions[i].At(at).Percent; ours != theirs {
			return ours < theirs
		}
	}
	return false
}

// waitingThatAutoMay is that of the share of requests which the user lets wait. With scale-buffer-max, that is all of them.
// The others may wait for scale-buffer-wait-time.
func (c comparison) waitingThatAutoMay(requests []Result) (seconds float64) {
	share := largest(c.ever, func(f inForce) float64 {
		switch b := f.ours.Buffer; {
		case !b.Auto:
			return 0
		case b.Max < math.MaxInt32:
			return 1
		default:
			return b.WaitPercent / 100
		}
	})
	mayWait := int(math.Ceil(share * float64(len(requests))))
	requests = slices.DeleteFunc(slices.Clone(requests), func(r Result) bool { return r.Failed })
	slices.SortFunc(requests, func(a, b Result) int { return cmp.Compare(b.Waited, a.Waited) })
	waitTime := largest(c.ever, func(f inForce) time.Duration {
		if !f.ours.Buffer.Auto {
			return 0
		}
		return f.ours.Buffer.WaitTime
	})
	for i := mayWait; i < len(requests); i++ {
		requests[i].Waited = min(requests[i].Waited, waitTime)
	}
	return c.lossOf(requests).seconds
}

// JobsName stands for all Jobs where a Violation names a Service.
const JobsName = "the Jobs"

// jobsHarm allows each pod of a Job the delay that any needed pod may have.
func (t Trial) jobsHarm() Finding {
	var ours, stock time.Duration
	for i, wait := range t.Headroom.JobWaits {
		ours, stock = ours+wait, stock+t.Stock.JobWaits[i]
	}
	excess := ours - stock
	for _, event := range t.Story {
		if job, is := event.Action.(Job); is {
			excess -= time.Duration(job.Pods) * t.placeDelayIn(job.Namespace)
		}
	}
	if t.keepsRoom() {
		excess = min(excess, 0)
	}
	detail := fmt.Sprintf("their pods wait %s for a place, but on stock %s", seconds(ours), seconds(stock))
	return Finding{Violation: Violation{NoHarm, JobsName, detail}, Aspect: Waiting, Excess: excess.Seconds()}
}

func (s Scenario) keepsRoom() bool {
	return slices.ContainsFunc(s.Services, func(service Service) bool {
		return slices.ContainsFunc(s.everInForce(service), func(f inForce) bool { return f.ours.Buffer.KeepsRoom })
	})
}
