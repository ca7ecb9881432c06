package cluster

import (
	"maps"

	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"

	"github.com/headroom/headroom/internal/decide"
	"github.com/headroom/headroom/internal/knative/state"
	"github.com/headroom/headroom/internal/ledger"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// parsed is what a PodAutoscaler's annotations say. It is never changed, and made anew when they or the ConfigMap are.
type parsed struct {
	from map[string]string
	with *config

	settings settings.Settings
	problems []settings.Problem
	// These may come from a template: ask OursToWrite. The two pointers are nil where nothing is published.
	stored decide.State
	load   *state.PublishedLoad
	claim  *ledger.Claim
}

func (v *View) parse(pa *autoscalingv1alpha1.PodAutoscaler) *parsed {
	key, config := keyOf(pa), v.config.Load()
	if entry, found := v.parsed.Load(key); found {
		if p := entry.(*parsed); p.with == config && maps.Equal(p.from, pa.Annotations) {
			return p
		}
	}
	p := &parsed{from: pa.Annotations, with: config}
	p.settings, p.problems = config.defaults.WithAnnotations(pa.Annotations)
	p.stored, _ = state.Stored.Read(pa.Annotations)
	if load, published := state.Load.Read(pa.Annotations); published {
		p.load = &load
	}
	if claim, published := state.Claim.Read(pa.Annotations); published {
		p.claim = &claim
	}
	// The deletion may have been heard of already.
	if v.parsed.Store(key, p); v.Autoscaler(key) == nil {
		v.parsed.Delete(key)
	}
	return p
}

// Settings returns what is in force for a Revision, and what is wrong with its annotations.
func (v *View) Settings(pa *autoscalingv1alpha1.PodAutoscaler) (settings.Settings, []settings.Problem) {
	p := v.parse(pa)
	return p.settings, p.problems
}
