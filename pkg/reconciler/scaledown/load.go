package scaledown

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	netheader "knative.dev/networking/pkg/http/header"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/networking"

	"github.com/headroom/headroom/internal/base/plausible"
)

const scrapeTimeout = time.Second

var transport = &http.Transport{DisableKeepAlives: true}

// scrapeQueueProxy returns one pod's load in the last second. Knative's collector keeps no figure for a single pod.
func scrapeQueueProxy(ctx context.Context, pod *corev1.Pod) (asmetrics.Stat, error) {
	var stat asmetrics.Stat
	url := "http://" + net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(networking.AutoscalingQueueMetricsPort)) + "/metrics"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return stat, err
	}
	request.Header.Set("Accept", netheader.ProtobufMIMEType)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return stat, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	if err != nil || response.StatusCode != http.StatusOK {
		return stat, fmt.Errorf("the queue-proxy answered %s", response.Status)
	}
	return stat, stat.Unmarshal(body)
}

// scrapeAll leaves out the pods that give no plausible answer in time.
func (d *Deciders) scrapeAll(ctx context.Context, pods []*corev1.Pod) map[types.UID]asmetrics.Stat {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	stats := map[types.UID]asmetrics.Stat{}
	var mu sync.Mutex
	var scrapes errgroup.Group
	scrapes.SetLimit(parallelism)
	for _, pod := range pods {
		scrapes.Go(func() error {
			stat, err := d.scrape(ctx, pod)
			if err == nil && plausible.Stat(stat) == nil {
				mu.Lock()
				defer mu.Unlock()
				stats[pod.UID] = stat
			}
			return nil
		})
	}
	_ = scrapes.Wait()
	return stats
}
