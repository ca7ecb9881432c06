package virtual

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/test/internal/fakeapi"
	"github.com/headroom/headroom/test/internal/scenario"
	"github.com/headroom/headroom/test/internal/standin/program"
)

// inContainer returns the requests that the queue-proxy has passed on.
func (p *pod) inContainer() []*request {
	return p.requests[:min(len(p.requests), cmp.Or(p.revision.ContainerConcurrency(), len(p.requests)))]
}

// runEngine begins the requests that fit into the cache, first come first served.
func (c *cluster) runEngine(p *pod) {
	used := 0
	for _, q := range p.inContainer() {
		if used += q.Size; used > p.revision.Cache {
			return
		}
		if q.began == scenario.Never {
			c.begin(q)
		}
	}
}

// OpenMetrics implements scrape.QueueProxies. A pod that is no engine has a cache for as many requests as it may get.
func (q queueProxies) OpenMetrics(_ context.Context, object *corev1.Pod, _ settings.Endpoint) (io.ReadCloser, error) {
	time.Sleep(fakeapi.Latency(object.Namespace, object.Name))
	q.mu.Lock()
	defer q.mu.Unlock()
	q.scrapedAt = q.now
	for _, r := range q.revisions {
		p := r.podAt(object.Status.PodIP)
		if r.key.Namespace != object.Namespace || r.key.Name != object.Labels[serving.RevisionLabelKey] || p == nil || q.now < q.metricsLostUntil {
			continue
		}
		var running, used int
		for _, request := range p.inContainer() {
			if request.began != scenario.Never {
				running, used = running+1, used+request.Size
			}
		}
		var text bytes.Buffer
		program.WriteGauges(&text, running, len(p.inContainer())-running, float64(used)/float64(cmp.Or(r.Cache, r.ContainerConcurrency(), 100)))
		return io.NopCloser(&text), nil
	}
	return nil, errNoAnswer
}
