package cluster

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"knative.dev/serving/pkg/apis/autoscaling"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/resources"

	"github.com/headroom/headroom/internal/knative/state"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/policy/buffer"
	"github.com/headroom/headroom/pkg/policy/inherit"
)

const warmAnnotation = settings.Prefix + "warm-for-percentage"

func (w *world) Traffic() inherit.Traffic {
	t := inherit.Traffic{Revision: w.key.Name}
	revision := w.View.Revision(w.key)
	if revision == nil {
		return t
	}
	namespace, configuration := w.key.Namespace, configurationOf(revision)
	named := w.routesBy(byRevision, namespace, revision.Name)
	found := slices.Concat(named, w.routesBy(byConfiguration, namespace, configuration))
	if w.settings.Inherit.WarmFor > 0 {
		for _, sibling := range w.siblings(namespace, configuration) {
			found = append(found, w.routesBy(byRevision, namespace, sibling.Name)...)
		}
	}
	routes := map[string]inherit.Route{}
	add := func(found []*servingv1.Route) {
		for _, route := range found {
			if _, have := routes[route.Name]; !have {
				routes[route.Name] = w.shares(route, revision)
			}
		}
	}
	add(found)

	t.Sources = map[string]inherit.Source{revision.Name: w.source(w.key)}
	for _, route := range slices.Collect(maps.Values(routes)) {
		for _, shares := range []inherit.Shares{route.Status, route.Before} {
			for name := range shares {
				key := types.NamespacedName{Namespace: namespace, Name: name}
				if member := w.View.Revision(key); member != nil && configurationOf(member) == configuration {
					route.Sibling = true
				}
				if _, have := t.Sources[name]; !have {
					t.Sources[name] = w.source(key)
					add(w.routesBy(byRevision, namespace, name))
				}
			}
		}
		routes[route.Name] = route
	}
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		t.Routes = append(t.Routes, routes[name])
	}
	// A Route that names the Revision waits for it, whatever comes after it.
	t.Superseded = len(named) == 0 && starting(w.Autoscaler(w.key)) &&
		slices.ContainsFunc(w.siblings(namespace, configuration), func(sibling *servingv1.Revision) bool {
			return generation(sibling) > generation(revision) && !sibling.IsFailed()
		})
	return t
}

// source returns the best that is known of a Revision's load: this replica's
// measurement, another replica's, or a guess from its pods.
func (v *View) source(key types.NamespacedName) inherit.Source {
	pa := v.Autoscaler(key)
	if pa == nil {
		return inherit.Source{}
	}
	source := inherit.Source{Quality: inherit.Guessed}
	if report := v.scalers.Report(key); report != nil {
		source = report.Source
	} else {
		if load, published := state.Load.Read(pa.Annotations); published && v.OursToWrite(key, state.Load.Key) {
			source = inherit.Source{Load: load}
		}
		stored := v.storedOn(pa)
		if source.Learned = stored.Learned; stored.Plan.Phase == inherit.Holding {
			source.Claims = stored.Plan.Claims
		}
	}
	if source.Quality == inherit.Guessed {
		source.Load = v.guess(pa)
		if source.Load == (inherit.Load{}) && pa.Status.GetActualScale() <= 0 || pa.Class() != autoscaling.KPA {
			source.Quality = inherit.Measured // No better answer will come.
		}
	}
	source.Pods = v.replicas(pa)
	source.MinScale, _ = pa.ScaleBounds(v.config.Load().knative)
	return source
}

// guess takes a Revision's ready pods, less its buffer, for its demand.
func (v *View) guess(pa *autoscalingv1alpha1.PodAutoscaler) inherit.Load {
	pods := max(min(pa.Status.GetActualScale(), v.replicas(pa)), 0)
	if pa.Class() != autoscaling.KPA {
		return inherit.Load{Pods: float64(pods)} // Its target is CPU or memory, which no KPA scales on.
	}
	s, _ := v.Settings(pa)
	pool := v.pool(keyOf(pa))
	if pool == nil {
		pods = buffer.Without(s.Buffer, pods)
	}
	target, total := kparesources.ResolveMetricTarget(pa, v.config.Load().knative)
	concurrency, rps := float64(pods)*target, 0.0
	if pa.Metric() == autoscaling.RPS {
		concurrency, rps = rps, concurrency
	}
	load := inherit.Measure(pa.Metric(), target, concurrency, rps, pods)
	if pool != nil && pods > 0 {
		load.InFlight = float64((pool.Spec.Fibers-pool.Spec.SpareFibers)*pool.Spec.RequestsPerFiber) * target / total
	}
	return load
}

func (v *View) plan(pa *autoscalingv1alpha1.PodAutoscaler) inherit.Plan {
	if report := v.scalers.Report(keyOf(pa)); report != nil {
		return report.State.Plan
	}
	return v.storedOn(pa).Plan
}

// Watched reports whether a Revision that another replica scales needs this one's load.
func (v *View) Watched(key types.NamespacedName) bool {
	watcher := func(name string, gains bool) bool {
		other := types.NamespacedName{Namespace: key.Namespace, Name: name}
		if v.scalers.Owns(other) {
			return false
		}
		pa := v.Autoscaler(other)
		return pa != nil && (gains || starting(pa) || pa.Annotations[warmAnnotation] != "" || v.plan(pa).Active())
	}
	revision := v.Revision(key)
	if revision == nil {
		return false
	}
	routes := v.routesBy(byRevision, key.Namespace, key.Name)
	if _, moved := v.history.Get(key.Namespace); moved {
		for _, route := range kube.ByIndex[servingv1.Route](v.routes.GetIndexer(), cache.NamespaceIndex, key.Namespace) {
			if v.sharesBefore(route)[key.Name] > 0 {
				routes = append(routes, route)
			}
		}
	}
	for _, route := range routes {
		shares := v.shares(route, nil)
		for name, share := range shares.Spec {
			if watcher(name, share > shares.Status[name] || shares.Before != nil && share > shares.Before[name]) {
				return true
			}
		}
	}
	return len(routes) > 0 && slices.ContainsFunc(v.siblings(key.Namespace, configurationOf(revision)),
		func(sibling *servingv1.Revision) bool { return watcher(sibling.Name, false) })
}

// autoscalerChanged tells the Revisions that serve when a sibling begins or ceases to need their load.
func (v *View) autoscalerChanged(previous, pa *autoscalingv1alpha1.PodAutoscaler) {
	needs := func(pa *autoscalingv1alpha1.PodAutoscaler) bool {
		return pa != nil && (starting(pa) || pa.Annotations[warmAnnotation] != "")
	}
	if needs(previous) == needs(pa) {
		return
	}
	for _, sibling := range v.siblings(pa.Namespace, pa.Labels[serving.ConfigurationLabelKey]) {
		for _, route := range v.routesBy(byRevision, pa.Namespace, sibling.Name) {
			for name := range statusShares(route) {
				v.announce(pa.Namespace, name)
			}
		}
	}
}
