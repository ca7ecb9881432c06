package simulator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// settings returns those in force, with a schedule moved to the replay's clock.
func (o Options) settings(annotations map[string]string) (settings.Settings, error) {
	defaults, _ := settings.FromConfigMap(nil)
	s, _ := defaults.WithAnnotations(annotations) // Options.annotations has reported the problems.
	if s = decide.InForce(s); o.Stock {
		return s, nil
	}
	if schedule := s.Floors.Schedule; schedule != nil {
		switch {
		case o.Start.IsZero():
			return s, errors.New("scale-schedule needs dates, and the trace has none: say when it begins with --start")
		case o.Start.Unix() < 0 || o.Start.After(epoch):
			return s, fmt.Errorf("scale-schedule needs a start from 1970 to %d", epoch.Year()-1)
		}
		shifted := *schedule
		shifted.Windows = slices.Clone(schedule.Windows)
		for i, w := range shifted.Windows {
			shifted.Windows[i].Opens = w.Opens.Shifted(epoch.Sub(o.Start))
		}
		s.Floors.Schedule = &shifted
	}
	if decide.ScalesOnGauges(s) {
		for _, gauge := range s.Floors.ScaleOn.Gauges {
			if modelledGauges[gauge.Name] == nil {
				return s, fmt.Errorf("a trace does not tell %s: scale-on can be replayed for %s", gauge.Name, strings.Join(slices.Sorted(maps.Keys(modelledGauges)), ", "))
			}
		}
		if o.Concurrency == 0 {
			return s, errors.New("scale-on needs a --concurrency above 0: the requests that one pod's engine runs at once")
		}
	}
	return s, nil
}

// modelledGauges are vLLM's, for an engine in which every request takes the same part of the cache.
var modelledGauges = map[string]func(*revision) float64{
	"vllm:num_requests_waiting": func(v *revision) float64 { return float64(v.inFlight-v.onDraining) - v.running() },
	"vllm:num_requests_running": (*revision).running,
	"vllm:kv_cache_usage_perc":  func(v *revision) float64 { return v.running() / float64(v.service.Options.Concurrency) },
}

func (v *revision) running() (requests float64) {
	for _, p := range v.ready {
		requests += float64(p.running)
	}
	return requests
}

func (v *revision) gauges(now time.Time) (all []decide.Gauge) {
	if !decide.ScalesOnGauges(v.settings) {
		return nil
	}
	for _, gauge := range v.settings.Floors.ScaleOn.Gauges {
		measured := decide.Gauge{Pods: v.count[ready]}
		if measured.Pods > 0 {
			measured.Sum = signals.Measured(modelledGauges[gauge.Name](v), "the replay", now)
		}
		all = append(all, measured)
	}
	return all
}

func (v *revision) split() decide.Split {
	if v.settings.Floors.ServiceMin == 0 || v.service.serving != v {
		return decide.Split{}
	}
	return decide.Split{Revision: v.key.Name, Shares: inherit.Shares{v.key.Name: 1}}
}

// startWithFloors gives the first Revision what a window or service-min-scale would have had ready before the trace begins.
func (v *revision) startWithFloors() {
	if floors := v.settings.Floors; floors.Schedule == nil && floors.ServiceMin == 0 {
		return
	}
	report := v.headroom.Report()
	if v.replicas = max(v.replicas, report.Pods.Total); v.fibers() && report.Fibers.Homes > 0 {
		v.pool.Spec.Fibers, v.pool.Spec.Homes, v.pool.Spec.HomeSize = report.Fibers.Total, report.Fibers.Homes, report.Fibers.HomeSize
	}
	v.resize(true)
}
