package scaleon

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/headroom/headroom/pkg/apis/settings"
)

// rankLabels tell apart the processes of one SGLang engine, each of which can report all of its load.
var rankLabels = []string{"tp_rank", "pp_rank", "moe_ep_rank"}

// valueOf returns the sum of a gauge's series, as of a pod with several engines, or the mean of a share's.
func valueOf(gauge settings.Gauge, family *dto.MetricFamily) (total float64, err error) {
	if family == nil {
		return 0, errors.New("there is no such gauge")
	}
	if kind := family.GetType(); kind != dto.MetricType_GAUGE && kind != dto.MetricType_UNTYPED {
		return 0, fmt.Errorf("its type is %v, not GAUGE", kind)
	}
	type series struct {
		labels map[string]string
		number float64
	}
	var picked []series
	// A series with an empty label is the total over that label, as SGLang's queue is over priorities.
	totalOver := map[string]bool{}
	for _, metric := range family.GetMetric() {
		s := series{map[string]string{}, metric.GetGauge().GetValue() + metric.GetUntyped().GetValue()}
		for _, label := range metric.GetLabel() {
			s.labels[label.GetName()] = label.GetValue()
		}
		if slices.ContainsFunc(gauge.Labels, func(l settings.Label) bool { return (s.labels[l.Name] == l.Value) == l.Differs }) {
			continue
		}
		if picked = append(picked, s); !(s.number >= 0 && s.number <= math.MaxInt64/longestKept) {
			return 0, errors.New("its value is negative, vast or no number")
		}
		for name, value := range s.labels {
			totalOver[name] = totalOver[name] || value == ""
		}
	}
	if picked == nil {
		return 0, errors.New("no series has the selector's labels")
	}
	identity := func(labels map[string]string, without ...string) string {
		labels = maps.Clone(labels)
		maps.DeleteFunc(labels, func(name, value string) bool { return value == "" || slices.Contains(without, name) })
		return fmt.Sprintf("%q", labels)
	}
	engines := map[string]float64{}
	for _, s := range picked {
		key := identity(s.labels, rankLabels...)
		engines[key] = max(engines[key], s.number)
	}
	var parts []string
	for _, s := range picked {
		for name, value := range s.labels {
			if !totalOver[name] || value == "" || slices.Contains(rankLabels, name) {
				continue
			}
			if _, hasTotal := engines[identity(s.labels, append(rankLabels, name)...)]; hasTotal {
				parts = append(parts, identity(s.labels, rankLabels...))
				break
			}
		}
	}
	for _, part := range parts {
		delete(engines, part)
	}
	for _, key := range slices.Sorted(maps.Keys(engines)) {
		total += engines[key]
	}
	if gauge.IsShare() {
		total /= float64(len(engines))
	}
	return total, nil
}
