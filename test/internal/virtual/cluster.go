// Package virtual plays a Scenario on a cluster in virtual time.
//
// Real are Headroom's wiring and grant sidecar, or stock's wiring, and Knative's Service, Configuration, Revision, Route,
// labeler, ServerlessService, KPA and Metric reconcilers. They see the rest only through the API and stats.
// That rest is modelled: Kubernetes, the ingress, activators, queue-proxies, gateways, fiberd, scraping and the election.
package virtual

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/system"

	"github.com/headroom/headroom/internal/base/minheap"
	"github.com/headroom/headroom/test/internal/fakeapi"
	"github.com/headroom/headroom/test/internal/scenario"
)

// step is how often the models look at the API and write to it. The controllers react within
// milliseconds, so whichever way their races go, the next step mostly finds the same.
const step = 100 * time.Millisecond

// The load stays after a Scenario's Length until all has settled, for no longer than its longestEpilogue.
// A Service that stock has not settled after stockEpilogue is taken to swing for ever, and is not waited for.
func stockEpilogue(s scenario.Scenario) time.Duration { return max(4*time.Minute, 2*s.Slowest()) }

func longestEpilogue(s scenario.Scenario) time.Duration {
	return max(15*time.Minute, s.LongestDeadline()+stockEpilogue(s)+time.Minute)
}

// longestRun is in real time. A loop in an autoscaler stops the virtual clock, and so every timeout in the run.
const longestRun = 5 * time.Minute

// cluster is one run.
type cluster struct {
	scenario.Scenario
	t       *testing.T
	api     *fakeapi.Server
	wire    wiring
	outcome *scenario.Outcome
	// ctx ends with the run, and origin is the Scenario's time 0.
	ctx    context.Context
	origin time.Time

	// mu guards the models against scrapes. Nobody sleeps with it, which would stop the clock.
	mu sync.Mutex
	// now is the time of the event or the step that is being handled.
	now time.Duration
	// times holds each key of events once. Those of one time happen in the order in which they were scheduled.
	times  minheap.Heap[time.Duration]
	events map[time.Duration][]func()
	// story holds the Events that are still to come.
	story []scenario.Event
	// telling is set while one of them happens.
	telling     bool
	seenVersion int64

	services  []*service
	revisions []*revision
	nodes     []*node
	jobs      []*jobPod
	quotas    map[string]int
	// written has the pods that an autoscaler has written to in this step.
	written []*pod
	// unscheduled has, for each pod without a node, a try to place it, which reports whether that is the last.
	unscheduled []func() bool
	replicas    []*replica
	leases      []*lease
	killSidecar context.CancelFunc
	// metricsLostUntil is the end of a LoseMetrics, and scrapedAt the time of the last scrape.
	metricsLostUntil, scrapedAt time.Duration
	// silentUntil is the end of a SilenceActivator.
	silentUntil time.Duration
	// posts counts what has been sent to autoscalers in this step, to keep two stats of one activator in order.
	posts int
	// undecided counts the requests that count and have no Result yet.
	undecided int
}

// run plays a Scenario with one kind of autoscaler. Patience is how long after its Length to wait for a Service to settle.
func run(t *testing.T, s scenario.Scenario, wire wiring, patience func(service string) time.Duration) *scenario.Outcome {
	t.Helper()
	setUpProcess()
	defer time.AfterFunc(longestRun, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("%s hangs, with seed %d:\n%v", t.Name(), s.Seed, s))
	}).Stop()
	outcome := &scenario.Outcome{Services: map[string]*scenario.History{}}
	synctest.Test(t, func(t *testing.T) {
		// Steps keep clear of whole seconds, to which the API and the metric windows round.
		time.Sleep(step/2 + phase(s.Seed, "story"))
		start := s.Start()
		ctx, stop := context.WithCancel(t.Context())
		defer stopAll(stop)
		c := &cluster{
			Scenario: s, t: t, api: fakeapi.New(webhookContext()), wire: wire, outcome: outcome, ctx: ctx,
			origin: time.Now().Add(-start), now: start, story: slices.Clone(s.Story), metricsLostUntil: start, silentUntil: start,
			events: map[time.Duration][]func(){}, quotas: map[string]int{},
		}
		maps.Copy(c.quotas, s.Cluster.Quotas)
		c.install()
		c.beginServices(s.Prelude())
		latest := s.Length + longestEpilogue(s)
		c.runUntil(func() bool { return c.now >= s.Length && c.settled(patience) || c.now >= latest })
		outcome.End = c.now
		for _, service := range c.services {
			service.history.StillStarting = slices.ContainsFunc(service.revisions, (*revision).podStarts)
		}
		c.deleteServices()
	})
	return outcome
}

func (c *cluster) install() {
	c.putConfigMaps()
	c.putActivators()
	c.addNodes()
	c.startController()
	c.startAutoscalers()
	if c.hasFibers() {
		c.installFibers()
	}
	c.every(time.Second, phase(c.Seed, "queue-proxies"), c.reportQueueProxies)
	c.every(explainPeriod, 0, func() {
		for _, r := range c.revisions {
			r.explainDue = true
		}
	})
}

// phase is some steps of a second. Whether a report comes before or after a tick decides what a short window holds.
func phase(seed uint64, of ...any) time.Duration {
	return time.Duration(scenario.Chance(seed, of...) * float64(time.Second)).Truncate(step)
}

// at schedules something.
func (c *cluster) at(t time.Duration, f func()) {
	if t = max(t, c.now); c.events[t] == nil {
		c.times.Push(float64(t), t)
	}
	c.events[t] = append(c.events[t], f)
}

func (c *cluster) after(d time.Duration, f func()) { c.at(c.now+d, f) }

func (c *cluster) every(period, first time.Duration, f func()) {
	c.after(first, func() {
		f()
		c.every(period, period, f)
	})
}

func (c *cluster) clock() time.Time { return c.origin.Add(c.now) }

func (c *cluster) runUntil(done func() bool) {
	for finished := false; !finished; {
		next := c.now + step
		time.Sleep(time.Until(c.origin.Add(next)))
		c.mu.Lock()
		c.posts = 0
		for c.times.Least() <= float64(next) {
			c.now = c.times.Pop()
			due := c.events[c.now]
			delete(c.events, c.now)
			for _, f := range due {
				f()
			}
		}
		c.now = next
		c.tellStory()
		c.sync()
		finished = done()
		c.mu.Unlock()
	}
}

// sync is one pass of all that Kubernetes and the ingress do.
func (c *cluster) sync() {
	c.api.CollectGarbage()
	c.startContainers()
	for _, p := range c.written {
		c.followWrites(p)
	}
	c.written = nil
	changed := c.api.Version() != c.seenVersion
	for _, r := range c.revisions {
		if r.dirty = r.dirty || changed; r.dirty {
			c.syncReplicaSet(r)
		}
		if changed && c.usesFibers(r) {
			c.syncHomes(r)
		}
		c.serveFibers(r)
	}
	c.unscheduled = slices.DeleteFunc(c.unscheduled, func(place func() bool) bool { return place() })
	if changed {
		for _, s := range c.services {
			for route := range s.routeNames() {
				c.syncIngress(s, route)
			}
		}
	}
	for _, r := range c.revisions {
		dirty := r.dirty
		if r.dirty = false; dirty {
			c.putDeploymentStatus(r)
			c.putPods(r)
			c.syncEndpoints(r)
		}
		if dirty || r.explainDue {
			c.record(r)
		}
	}
	c.putQuotas()
	c.seenVersion = c.api.Version()
}

// settled means that nothing has happened for a while, and that nothing is on its way.
func (c *cluster) settled(patience func(string) time.Duration) bool {
	for _, s := range c.services {
		if c.now < c.Length+patience(s.Name) && (s.history.WritesSince(c.now-scenario.Calm) > 0 || slices.ContainsFunc(s.revisions, (*revision).podStarts) || slices.ContainsFunc(s.revisions, (*revision).queueIsStranded)) {
			return false
		}
	}
	for _, r := range c.revisions {
		// A single pod that has no room may wait for good.
		onARetry := r.state.Stage == "Starting" && (r.state.Asked > 1 || r.state.Placed > 0) && r.state.Ready == corev1.ConditionFalse &&
			r.timeline.First(0, func(s scenario.State) bool { return strings.Contains(s.Warnings, "Retrying") }) != scenario.Never
		if (r.state.Moving || onARetry || r.state.Ready == corev1.ConditionUnknown) && !r.state.Stopped() {
			return false
		}
	}
	return c.undecided == 0
}

// queueIsStranded means that requests wait for fibers of a Revision that has lost its traffic, so only their timeout ends that.
func (r *revision) queueIsStranded() bool {
	return r.state.Percent == 0 && r.state.Wanted > 0 && r.state.Working == 0
}

// noteWrite hears of an autoscaler's writes. All that belongs to a Revision has a name that begins with the Revision's.
func (c *cluster) noteWrite(key types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.revisions {
		if r.key.Namespace != key.Namespace || !strings.HasPrefix(key.Name, r.key.Name) {
			continue
		}
		if c.outcome.End == 0 {
			r.service.history.Writes = append(r.service.history.Writes, c.now)
		}
		if i := slices.IndexFunc(r.pods, func(p *pod) bool { return p.name == key.Name && !p.written }); i >= 0 {
			r.pods[i].written, c.written = true, append(c.written, r.pods[i])
		}
	}
}

// deleteServices waits for the pods to drain, and notes what is left then.
func (c *cluster) deleteServices() {
	c.mu.Lock()
	for _, s := range c.services {
		c.deleteService(s)
	}
	c.deleteJobs()
	c.mu.Unlock()
	var left []string
	deadline := c.now + c.LongestDeadline() + time.Minute
	for at := c.now; at < deadline; {
		at += 10*time.Second + c.Cluster.WatchLag
		c.runUntil(func() bool { return c.now >= at })
		if left = c.leftovers(); len(left) == 0 {
			break
		}
	}
	c.outcome.Leftovers = left
}

const leftScraper = "a scraper"

func (c *cluster) leftovers() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	left := c.api.Names(func(object fakeapi.Object) bool {
		switch object.(type) {
		case *corev1.Event, *corev1.ResourceQuota, *corev1.Node, *corev1.Secret, *corev1.Namespace:
			return false
		}
		return object.GetNamespace() != system.Namespace()
	})
	if c.now-c.scrapedAt < 2*time.Second {
		left = append(left, leftScraper)
	}
	return left
}
