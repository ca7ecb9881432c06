// Package scrape lets a context replace the way to the queue-proxies, as Knative's
// injection replaces the way to the API. Without it, the autoscaler uses HTTP.
package scrape

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/resources"

	"github.com/headroom/headroom/pkg/apis/settings"
)

// QueueProxies answers in the place of the real ones.
type QueueProxies interface {
	// Scraper returns the scraper of a Revision's ready pods.
	Scraper(*autoscalingv1alpha1.Metric, resources.PodAccessor) asmetrics.StatsScraper
	// Scrape returns one pod's load in the last second.
	Scrape(context.Context, *corev1.Pod) (asmetrics.Stat, error)
	// OpenMetrics is for the container beside the queue-proxy.
	OpenMetrics(context.Context, *corev1.Pod, settings.Endpoint) (io.ReadCloser, error)
}

// OpenMetrics returns the text of a pod's metrics.
type OpenMetrics func(context.Context, *corev1.Pod, settings.Endpoint) (io.ReadCloser, error)

type key struct{}

// With returns a context in which an autoscaler asks the given queue-proxies.
func With(ctx context.Context, q QueueProxies) context.Context {
	return context.WithValue(ctx, key{}, q)
}

// From returns what With was given, or nil.
func From(ctx context.Context) QueueProxies {
	q, _ := ctx.Value(key{}).(QueueProxies)
	return q
}
