package virtual

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	netstats "knative.dev/networking/pkg/http/stats"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/resources"

	"github.com/headroom/headroom/test/internal/fakeapi"
	"github.com/headroom/headroom/test/internal/scenario"
)

// queueDepth times the concurrency is how many requests a queue-proxy lets wait.
const queueDepth = 10

var errNoAnswer = errors.New("the queue-proxies do not answer")

type queueProxy struct {
	// requests holds those that run, and then those that wait.
	requests []*request
	stats    *netstats.RequestStats
	// lastSecond is what a scrape gets.
	lastSecond asmetrics.Stat
	// idleSince is when a request last ended.
	idleSince time.Duration
}

// proxy gives a request to a pod, which may be gone.
func (c *cluster) proxy(q *request, p *pod) {
	concurrency := q.revision.ContainerConcurrency()
	if q.pod = p; p == nil || p.gone || p.exited || p.node.lost || concurrency > 0 && len(p.requests) >= (queueDepth+1)*concurrency {
		c.finish(q, false)
		return
	}
	p.stats.HandleEvent(netstats.ReqEvent{Time: c.clock(), Type: q.event(netstats.ProxiedIn, netstats.ReqIn)})
	if p.requests = append(p.requests, q); concurrency == 0 || len(p.requests) <= concurrency {
		c.work(q)
	}
}

func (q *request) event(throughActivator, direct netstats.ReqEventType) netstats.ReqEventType {
	if q.throttler != nil {
		return throughActivator
	}
	return direct
}

func (c *cluster) work(q *request) {
	if r := q.revision; c.usesFibers(r) {
		r.unserved = append(r.unserved, q)
		c.serveFibers(r)
	} else if r.Cache > 0 {
		c.runEngine(q.pod)
	} else if c.begin(q); r.UnreadyWhileBusy {
		c.setHealthy(q.pod, false)
	}
}

func (c *cluster) begin(q *request) {
	if q.began = c.now; q.revision.Flaw == scenario.AnswersErrors {
		c.after(2*time.Millisecond, func() { c.finish(q, false) })
	} else if !q.revision.hangs {
		c.after(q.Work, func() { c.finish(q, true) })
	}
}

func (c *cluster) leaveQueueProxy(q *request) {
	p, concurrency := q.pod, q.revision.ContainerConcurrency()
	if p == nil || !slices.Contains(p.requests, q) {
		return
	}
	p.requests, p.idleSince = slices.DeleteFunc(p.requests, func(other *request) bool { return other == q }), c.now
	p.stats.HandleEvent(netstats.ReqEvent{Time: c.clock(), Type: q.event(netstats.ProxiedOut, netstats.ReqOut)})
	if concurrency > 0 && len(p.requests) >= concurrency && p.requests[concurrency-1].began == scenario.Never && !p.gone && !p.exited && !p.node.lost {
		c.work(p.requests[concurrency-1])
	} else if q.revision.Cache > 0 && !p.gone {
		c.runEngine(p)
	} else if q.revision.UnreadyWhileBusy && len(p.requests) == 0 {
		c.setHealthy(p, true)
	}
	c.exitIfIdle(p)
}

func (c *cluster) reportQueueProxies() {
	now := c.clock()
	for _, r := range c.revisions {
		for _, p := range r.pods {
			if p.running {
				report := p.stats.Report(now)
				p.lastSecond = asmetrics.Stat{
					PodName: p.name, AverageConcurrentRequests: report.AverageConcurrency, AverageProxiedConcurrentRequests: report.AverageProxiedConcurrency,
					RequestCount: report.RequestCount, ProxiedRequestCount: report.ProxiedRequestCount,
				}
			}
		}
	}
}

// queueProxies is the autoscalers' way to them.
type queueProxies struct{ *cluster }

// answers returns the stats of the first so many of a Revision's addresses that answer.
func (q queueProxies) answers(key types.NamespacedName, ips []string, most int) (stats []asmetrics.Stat) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.scrapedAt = q.now
	i := slices.IndexFunc(q.revisions, func(r *revision) bool { return r.key == key })
	if i < 0 || q.now < q.metricsLostUntil {
		return nil
	}
	for _, ip := range ips {
		if p := q.revisions[i].podAt(ip); p != nil && p.running && !p.node.lost && len(stats) < most {
			stats = append(stats, p.lastSecond)
		}
	}
	return stats
}

// Scrape implements scrape.QueueProxies.
func (q queueProxies) Scrape(_ context.Context, pod *corev1.Pod) (asmetrics.Stat, error) {
	time.Sleep(fakeapi.Latency(pod.Namespace, pod.Name))
	key := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Labels[serving.RevisionLabelKey]}
	for _, stat := range q.answers(key, []string{pod.Status.PodIP}, 1) {
		return stat, nil
	}
	return asmetrics.Stat{}, errNoAnswer
}

// Scraper implements scrape.QueueProxies.
func (q queueProxies) Scraper(m *autoscalingv1alpha1.Metric, pods resources.PodAccessor) asmetrics.StatsScraper {
	key := types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
	return scraper{q, key, pods, math.Float64bits(scenario.Chance(q.Seed, "sample", key))}
}

// scraper stands in for Knative's, which takes its HTTP client from a global. Like that, it asks a sample of the ready pods, old ones first.
type scraper struct {
	proxies queueProxies
	key     types.NamespacedName
	pods    resources.PodAccessor
	seed    uint64
}

func (s scraper) Scrape(window time.Duration) (asmetrics.Stat, error) {
	time.Sleep(time.Nanosecond) // A real scrape ends after a tick of the same instant.
	old, young, err := s.pods.PodIPsSplitByAge(window, time.Now())
	ready := float64(len(old) + len(young))
	sample := ready
	if ready > 3 {
		const unlimitedSample = 1.96 * 1.96 * 100 / 25
		sample = math.Ceil(ready * unlimitedSample / (ready + unlimitedSample - 1))
	}
	random := rand.New(rand.NewPCG(s.seed, uint64(time.Now().Unix())))
	for _, ips := range [][]string{old, young} {
		slices.Sort(ips)
		random.Shuffle(len(ips), func(i, j int) { ips[i], ips[j] = ips[j], ips[i] })
	}
	stats := s.proxies.answers(s.key, append(old, young...), int(sample))
	if ready == 0 {
		return asmetrics.Stat{}, err
	} else if len(stats) < int(sample) {
		return asmetrics.Stat{}, errNoAnswer
	}
	sum := asmetrics.Stat{PodName: "service-scraper"}
	for _, stat := range stats {
		sum.AverageConcurrentRequests += stat.AverageConcurrentRequests * ready / sample
		sum.AverageProxiedConcurrentRequests += stat.AverageProxiedConcurrentRequests * ready / sample
		sum.RequestCount += stat.RequestCount * ready / sample
		sum.ProxiedRequestCount += stat.ProxiedRequestCount * ready / sample
	}
	return sum, nil
}
