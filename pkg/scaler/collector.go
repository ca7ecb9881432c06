package scaler

import (
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

// collector is Knative's, in which a collection can be paused. A paused one is deleted and later
// made anew, which loses nothing if its windows were empty.
type collector struct {
	*asmetrics.MetricCollector

	mu      sync.Mutex
	metrics map[types.NamespacedName]*autoscalingv1alpha1.Metric
	paused  map[types.NamespacedName]bool
}

// tap sees each scrape before it is recorded, and may correct it.
type tap func(types.NamespacedName, asmetrics.Stat) asmetrics.Stat

func newCollector(scrapers asmetrics.StatsScraperFactory, logger *zap.SugaredLogger, tap tap) *collector {
	tapped := func(m *autoscalingv1alpha1.Metric, logger *zap.SugaredLogger) (asmetrics.StatsScraper, error) {
		scraper, err := scrapers(m, logger)
		if scraper == nil || err != nil {
			return nil, err
		}
		return tappedScraper{scraper, types.NamespacedName{Namespace: m.Namespace, Name: m.Name}, tap}, nil
	}
	return &collector{
		MetricCollector: asmetrics.NewMetricCollector(tapped, logger),
		metrics:         map[types.NamespacedName]*autoscalingv1alpha1.Metric{}, paused: map[types.NamespacedName]bool{},
	}
}

func (c *collector) CreateOrUpdate(metric *autoscalingv1alpha1.Metric) error {
	key := types.NamespacedName{Namespace: metric.Namespace, Name: metric.Name}
	c.mu.Lock()
	defer c.mu.Unlock()
	previous := c.metrics[key]
	if c.metrics[key] = metric; c.paused[key] && previous.Spec == metric.Spec {
		return nil
	}
	delete(c.paused, key)
	return c.MetricCollector.CreateOrUpdate(metric)
}

func (c *collector) Delete(namespace, name string) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.metrics, key)
	delete(c.paused, key)
	c.MetricCollector.Delete(namespace, name)
}

func (c *collector) Record(key types.NamespacedName, now time.Time, stat asmetrics.Stat) {
	c.resume(key)
	c.MetricCollector.Record(key, now, stat)
}

func (c *collector) pause(key types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.metrics[key] != nil && !c.paused[key] {
		c.paused[key] = true
		c.MetricCollector.Delete(key.Namespace, key.Name)
	}
}

func (c *collector) resume(key types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.paused[key] {
		return
	}
	delete(c.paused, key)
	if c.MetricCollector.CreateOrUpdate(c.metrics[key]) != nil {
		c.Inform(key) // The Metric reconciler meets the same error, and reports it.
	}
}

type tappedScraper struct {
	asmetrics.StatsScraper
	key types.NamespacedName
	tap tap
}

func (t tappedScraper) Scrape(window time.Duration) (asmetrics.Stat, error) {
	stat, err := t.StatsScraper.Scrape(window)
	if stat != (asmetrics.Stat{}) {
		stat = t.tap(t.key, stat)
	}
	return stat, err
}
