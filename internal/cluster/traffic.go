package cluster

import (
	"cmp"
	"maps"
	"slices"
	"time"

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
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/buffer"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

const warmAnnotation = settings.Prefix + "warm-for-percentage"

// traffic returns what the Routes say about the Revision, with the loads of the others on them.
func (f *family) traffic(s settings.Settings, now time.Time) inherit.Traffic {
	revision, namespace := f.self, f.self.Namespace
	t := inherit.Traffic{Revision: revision.Name}
	named := f.routesBy(byRevision, namespace, revision.Name)
	found := slices.Concat(named, f.routesToLatest())
	if s.Inherit.WarmFor > 0 {
		found = append(found, f.routesToMembers()...)
	}
	routes := map[string]inherit.Route{}
	add := func(found []*servingv1.Route) {
		for _, route := range found {
			if _, have := routes[route.Name]; !have {
				routes[route.Name] = f.shares(route, f)
			}
		}
	}
	add(found)
	// This is the usual case by far, and no other Revision's load can matter in it.
	if len(routes) == 1 {
		if only := routes[found[0].Name]; only.Before == nil && len(only.Status) == 1 && only.Status[revision.Name] > 0 && s.Inherit.WarmFor == 0 {
			t.Routes = []inherit.Route{only}
			return t
		}
	}

	// Its own last Report is left out, since Decide measures its load anew.
	t.Sources = map[string]inherit.Source{revision.Name: f.source(keyOf(revision), nil, now)}
	for _, route := range slices.Collect(maps.Values(routes)) {
		for _, shares := range []inherit.Shares{route.Status, route.Before} {
			for name := range shares {
				key := types.NamespacedName{Namespace: namespace, Name: name}
				route.Sibling = route.Sibling || f.has(key)
				if _, have := t.Sources[name]; !have {
					source := f.source(key, f.scalers.Report(key), now)
					if starting(f.Autoscaler(keyOf(revision))) {
						source.Good = f.lastGood(key, source.Profile, now)
					}
					t.Sources[name] = source
					add(f.routesBy(byRevision, namespace, name))
				}
			}
		}
		routes[route.Name] = route
	}
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		t.Routes = append(t.Routes, routes[name])
	}
	// A Route that follows the latest Revision skips this one once a newer one works. A Route that names it waits for it.
	t.Superseded = len(named) == 0 && starting(f.Autoscaler(keyOf(revision))) &&
		slices.ContainsFunc(f.newer(), func(member *servingv1.Revision) bool { return f.wouldServe(member, now) })
	return t
}

// lastGood returns the Profile of the Revision before one whose own has collapsed since, or none.
// A release that nobody has replaced within a day is taken to be really that fast.
func (f *family) lastGood(key types.NamespacedName, present signals.Profile, now time.Time) signals.Profile {
	const doubted = 24 * time.Hour
	later, latest := f.Autoscaler(key), f.Revision(key)
	if later == nil || latest == nil {
		return signals.Profile{}
	}
	older := slices.DeleteFunc(slices.Clone(f.all()), func(r *servingv1.Revision) bool { return kube.Generation(r) >= kube.Generation(latest) })
	slices.SortFunc(older, func(a, b *servingv1.Revision) int { return cmp.Compare(kube.Generation(b), kube.Generation(a)) })
	for _, revision := range older {
		pa := f.Autoscaler(keyOf(revision))
		if pa == nil || now.Sub(later.CreationTimestamp.Time) > doubted {
			break
		}
		if before := f.storedOn(pa, now).KnownProfile(); inherit.Collapsed(present, before) {
			return before
		}
		later = pa
	}
	return signals.Profile{}
}

// wouldServe reports whether stock would have called a Revision Ready by now.
func (v *View) wouldServe(revision *servingv1.Revision, now time.Time) bool {
	pa := v.Autoscaler(keyOf(revision))
	return pa != nil && !revision.IsFailed() && (revision.IsReady() || countPods(v.Pods(keyOf(pa)), now).Ready > 0 && !v.progress(pa, now).Progressing)
}

// source returns the best that is known of a Revision's load: a measurement of this replica's, another replica's, or a guess from its pods.
func (v *View) source(key types.NamespacedName, report *decide.Report, now time.Time) inherit.Source {
	pa := v.Autoscaler(key)
	if pa == nil {
		return inherit.Source{}
	}
	source := inherit.Source{Quality: inherit.Guessed}
	if report != nil && !report.Undecided {
		source = report.Source
	} else {
		if published := v.parse(pa).load; published != nil && v.OursToWrite(key, state.Load.Key) {
			source = published.Source()
		}
		stored := v.storedOn(pa, now)
		source.Profile, source.Learned, source.RouteLoads = stored.KnownProfile(), stored.Learned, stored.Plan.Settled()
	}
	if source.Quality == inherit.Guessed {
		source.Load = v.guess(pa, now)
		if source.Load == (inherit.Load{}) && pa.Status.GetActualScale() <= 0 || pa.Class() != autoscaling.KPA {
			source.Quality = inherit.Measured // No better answer will come.
		}
	}
	if revision := v.Revision(key); revision != nil && revision.IsFailed() {
		source.Trouble = inherit.Failing
	} else if countPods(v.Pods(key), now).Ready == 0 {
		source.Trouble = inherit.WithoutPods
	}
	return source
}

// guess takes a Revision's ready pods, less its buffer, for its demand.
func (v *View) guess(pa *autoscalingv1alpha1.PodAutoscaler, now time.Time) inherit.Load {
	pods := max(min(pa.Status.GetActualScale(), v.replicas(pa)), 0)
	if pa.Class() != autoscaling.KPA {
		return inherit.Load{Pods: float64(pods)} // Its target is CPU or memory, which no KPA scales on.
	}
	s, _ := v.Settings(pa)
	pool := v.pool(keyOf(pa))
	if pool == nil {
		pods = max(buffer.Without(s.Buffer, pods), min(v.storedOn(pa, now).Needed, pods))
	}
	target, total := kparesources.ResolveMetricTarget(pa, v.config.Load().knative)
	// Guess the least load that needs so many pods. The last one may carry next to nothing, and if it counted
	// as full, a successor with a smaller target would start many pods for it.
	concurrency, rps := max(float64(pods)-1, 0)*target+min(float64(pods), target, 1)/100, 0.0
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
	return v.storedOn(pa, time.Now()).Plan
}

// Watched reports whether a Revision that another replica scales needs this one's load.
func (v *View) Watched(key types.NamespacedName) bool {
	// One that another replica scales needs it while it starts, warms or follows a plan, and whenever it may gain traffic.
	watcher := func(name string, mayGain bool) bool {
		other := types.NamespacedName{Namespace: key.Namespace, Name: name}
		if v.scalers.Owns(other) {
			return false
		}
		pa := v.Autoscaler(other)
		return pa != nil && v.parse(pa).followsTraffic() && (mayGain || starting(pa) || pa.Annotations[warmAnnotation] != "" || v.plan(pa).Active())
	}
	f := v.familyOf(key)
	if f.self == nil {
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
			if watcher(name, shares.Canary || share > shares.Status[name] || shares.Before != nil && share > shares.Before[name]) {
				return true
			}
		}
	}
	return len(routes) > 0 && slices.ContainsFunc(f.all(), func(member *servingv1.Revision) bool { return watcher(member.Name, false) })
}

// autoscalerChanged forgets a Revision that is gone, and tells the Revisions that serve when a sibling begins or ceases to need their load.
func (v *View) autoscalerChanged(previous, pa *autoscalingv1alpha1.PodAutoscaler) {
	key := keyOf(pa)
	if v.Autoscaler(key) == nil {
		v.parsed.Delete(key)
		v.claims.Delete(key)
	}
	needs := func(pa *autoscalingv1alpha1.PodAutoscaler) bool {
		return pa != nil && (starting(pa) || pa.Annotations[warmAnnotation] != "")
	}
	if needs(previous) == needs(pa) {
		return
	}
	for _, sibling := range v.revisionsOf(pa.Namespace, pa.Labels[serving.ConfigurationLabelKey]) {
		for _, route := range v.routesBy(byRevision, pa.Namespace, sibling.Name) {
			for name := range v.statusShares(route) {
				v.announce(pa.Namespace, name)
			}
		}
	}
}
