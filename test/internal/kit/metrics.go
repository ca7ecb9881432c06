package kit

import (
	"bytes"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Sample is one series of a counter or a gauge.
type Sample struct {
	Labels map[string]string
	Value  float64
}

// Series reads a Prometheus scrape, by metric name.
func Series(text []byte) map[string][]Sample {
	parser, series := expfmt.NewTextParser(model.UTF8Validation), map[string][]Sample{}
	for name, family := range Must(parser.TextToMetricFamilies(bytes.NewReader(text))) {
		for _, m := range family.GetMetric() {
			sample := Sample{map[string]string{}, m.GetCounter().GetValue() + m.GetGauge().GetValue()}
			for _, label := range m.GetLabel() {
				sample.Labels[label.GetName()] = label.GetValue()
			}
			series[name] = append(series[name], sample)
		}
	}
	return series
}

// Scrape returns the metrics of the autoscalers that lead a bucket, from stock's metrics port.
func (c *Cluster) Scrape() map[string][]Sample {
	all, scraped := map[string][]Sample{}, map[string]bool{}
	for _, leader := range c.Leaders() {
		if scraped[leader] {
			continue
		}
		scraped[leader] = true
		for name, samples := range Series(Must(c.Kube.CoreV1().Pods(System).ProxyGet("http", leader, "9090", "/metrics", nil).DoRaw(c.Context()))) {
			all[name] = append(all[name], samples...)
		}
	}
	return all
}
