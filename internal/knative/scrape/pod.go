package scrape

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	netheader "knative.dev/networking/pkg/http/header"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/networking"

	"github.com/headroom/headroom/internal/base/plausible"
)

// Timeout is how long a queue-proxy may take to answer.
const Timeout = time.Second

// Load returns one pod's load in the last second. Knative's collector keeps no figure for a single pod.
type Load func(context.Context, *corev1.Pod) (asmetrics.Stat, error)

// LoadFrom returns the Load of a context's queue-proxies. It fails on an answer that is late or not plausible.
func LoadFrom(ctx context.Context) Load {
	ask := overHTTP
	if injected := From(ctx); injected != nil {
		ask = injected.Scrape
	}
	return func(ctx context.Context, pod *corev1.Pod) (asmetrics.Stat, error) {
		if pod.Status.PodIP == "" || pod.Spec.HostNetwork {
			return asmetrics.Stat{}, fmt.Errorf("%s has no address of its own", pod.Name)
		}
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		stat, err := ask(ctx, pod)
		if err == nil {
			err = plausible.Stat(stat)
		}
		return stat, err
	}
}

var transport = &http.Transport{DisableKeepAlives: true}

func overHTTP(ctx context.Context, pod *corev1.Pod) (asmetrics.Stat, error) {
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
