package cluster

import (
	"maps"

	"knative.dev/serving/pkg/apis/autoscaling"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	asresources "knative.dev/serving/pkg/reconciler/autoscaling/resources"

	"github.com/headroom/headroom/internal/knative/state"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// parsed is what a PodAutoscaler's annotations say. It is never changed, and made anew when they or the ConfigMap are.
type parsed struct {
	from settings.Annotations
	with *config

	// chosen are the settings as written.
	chosen settings.Settings
	// settings are those in force, which in observe and stock mode turn everything off.
	settings settings.Settings
	problems map[settings.Level][]settings.Problem
	// metric has only what a shadow's windows go by.
	metric *autoscalingv1alpha1.Metric
	// A tenant can set the last three through a template, so ask OursToWrite before trusting one.
	stored decide.State
	load   *state.PublishedLoad
	claim  *ledger.Claim
}

func (v *View) parse(pa *autoscalingv1alpha1.PodAutoscaler) *parsed {
	key, config, from := keyOf(pa), v.config.Load(), v.levels(pa)
	if entry, found := v.parsed.Load(key); found {
		if p := entry.(*parsed); p.with == config &&
			maps.Equal(p.from.Revision, from.Revision) && maps.Equal(p.from.Service, from.Service) && maps.Equal(p.from.Namespace, from.Namespace) {
			return p
		}
	}
	p := &parsed{from: from, with: config}
	p.chosen, p.problems = config.defaults.WithLevels(from)
	if pa.Class() != autoscaling.KPA {
		p.chosen.Mode = settings.Stock // Another autoscaler scales it, so none of its pods is spare.
	}
	p.settings = decide.InForce(p.chosen)
	p.metric = &autoscalingv1alpha1.Metric{Spec: asresources.MakeMetric(pa, pa.Name, config.knative).Spec}
	p.metric.Annotations = pa.Annotations
	p.stored, _ = state.Stored.Read(pa.Annotations)
	if load, published := state.Load.Read(pa.Annotations); published {
		p.load = &load
	}
	if claim, published := state.Claim.Read(pa.Annotations); published {
		p.claim = &claim
	}
	// If the PodAutoscaler is gone, autoscalerChanged may have run already, and nothing else would drop the entry.
	if v.parsed.Store(key, p); v.Autoscaler(key) == nil {
		v.parsed.Delete(key)
	}
	return p
}

// Settings returns what is in force for a Revision, and what is wrong on each level but the ConfigMap.
func (v *View) Settings(pa *autoscalingv1alpha1.PodAutoscaler) (settings.Settings, map[settings.Level][]settings.Problem) {
	p := v.parse(pa)
	return p.settings, p.problems
}

// Origins says where a Revision's settings come from.
func (v *View) Origins(pa *autoscalingv1alpha1.PodAutoscaler) []settings.Origin {
	p := v.parse(pa)
	return p.from.Origins(p.with.data)
}

// followsTraffic reports whether a Revision, or the estimate of what it would do, is sized for what its Routes are about to send.
func (p *parsed) followsTraffic() bool {
	return p.chosen.Mode != settings.Stock && decide.FollowsTraffic(p.chosen)
}
