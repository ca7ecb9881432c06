package cluster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"knative.dev/networking/pkg/apis/networking"
	netv1alpha1 "knative.dev/networking/pkg/apis/networking/v1alpha1"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/knative/rollout"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// historyLife is how long a Route's previous split is remembered: long enough for the Revisions
// concerned to make their plans for the move, and too short to start a second plan after the first.
const historyLife = 5 * time.Second

// sharesBefore returns a Route's split from before a change within historyLife, or nil. A move to a Ready
// Revision reaches the status within milliseconds, so no tick sees the spec and the status disagree.
func (v *View) sharesBefore(route *servingv1.Route) inherit.Shares {
	entry, _ := v.history.Get(keyOf(route))
	before, _ := entry.(inherit.Shares)
	return before
}

func (v *View) routeChanged(previous, route *servingv1.Route) {
	if previous == nil {
		return
	}
	before, status := v.statusShares(previous), v.statusShares(route)
	moved := !maps.Equal(before, status)
	if moved {
		v.history.Set(keyOf(route), before, historyLife)
		v.history.Set(route.Namespace, nil, historyLife) // Watched searches only the namespaces that are marked so.
	}
	if moved || previous.Generation != route.Generation {
		concerned := v.shares(route, nil).Spec
		maps.Copy(concerned, before)
		maps.Copy(concerned, status)
		for name := range concerned {
			v.announce(route.Namespace, name)
		}
	}
}

// byTarget indexes Routes by one of the names that their targets can have.
func byTarget(name func(servingv1.TrafficTarget) string) cache.IndexFunc {
	return func(object any) (keys []string, _ error) {
		route := object.(*servingv1.Route)
		for _, target := range slices.Concat(route.Spec.Traffic, route.Status.Traffic) {
			if name(target) != "" {
				keys = append(keys, route.Namespace+"/"+name(target))
			}
		}
		return keys, nil
	}
}

func revisionName(target servingv1.TrafficTarget) string { return target.RevisionName }

// configurationName is empty in a status, which names only Revisions.
func configurationName(target servingv1.TrafficTarget) string { return target.ConfigurationName }

func (v *View) routesBy(index, namespace, name string) []*servingv1.Route {
	return kube.ByIndex[servingv1.Route](v.routes.GetIndexer(), index, namespace+"/"+name)
}

// statusShares returns where a Route's traffic is.
func (v *View) statusShares(route *servingv1.Route) inherit.Shares {
	// Clip keeps the append from writing to the cache's object.
	return fractions(append(slices.Clip(route.Status.Traffic), v.stepsToCome(route)...), revisionName)
}

// stepsToCome corrects a status that is ahead of the Ingress. When one of Knative's writes fails in
// a gradual rollout, as on a conflict, the status shows the rollout's end until the next pass.
func (v *View) stepsToCome(route *servingv1.Route) (corrections []servingv1.TrafficTarget) {
	if route.IsReady() || v.rolloutDurationOf(route) == 0 {
		return nil
	}
	for _, target := range rollout.Read(v.Rollout(keyOf(route))) {
		newest := rollout.Towards(target)
		shown, _ := percentAsLatest(route, newest)
		if newest == "" || target.Tag != "" || shown < int64(target.Percent) {
			continue
		}
		for _, older := range target.Revisions[:len(target.Revisions)-1] {
			corrections = append(corrections,
				servingv1.TrafficTarget{RevisionName: older.RevisionName, Percent: ptr.To(int64(older.Percent))},
				servingv1.TrafficTarget{RevisionName: newest, Percent: ptr.To(-int64(older.Percent))})
		}
	}
	return corrections
}

// fractions adds up whole percentages first, so that equal splits compare equal.
func fractions(targets []servingv1.TrafficTarget, revision func(servingv1.TrafficTarget) string) inherit.Shares {
	shares := inherit.Shares{}
	for _, target := range targets {
		if name := revision(target); name != "" {
			shares[name] += float64(ptr.Deref(target.Percent, 0))
		}
	}
	for name := range shares {
		shares[name] = plausible.Within(shares[name]/100, 1)
	}
	return shares
}

// shares reads a Route. Sized is the family of the Revision that is being decided on, or nil.
func (v *View) shares(route *servingv1.Route, sized *family) inherit.Route {
	r := inherit.Route{Name: route.Name, Status: v.statusShares(route), Before: v.sharesBefore(route), Ready: route.IsReady(), Canary: isCanary(route)}
	r.Spec = fractions(route.Spec.Traffic, func(target servingv1.TrafficTarget) string {
		if target.RevisionName != "" {
			return target.RevisionName
		}
		name := v.latest(route, target.ConfigurationName, sized)
		if sized != nil && name == sized.self.Name && ptr.Deref(target.Percent, 0) > 1 {
			r.Gradual = v.gradual(route, target, name)
		}
		return name
	})
	for _, target := range route.Status.Traffic {
		if target.Tag != "" {
			r.Tagged = append(r.Tagged, target.RevisionName)
		}
	}
	return r
}

// isCanary reports whether a Route's spec is what KServe makes of a canaryTrafficPercent.
func isCanary(route *servingv1.Route) bool {
	targets := route.Spec.Traffic
	return len(targets) == 2 &&
		slices.ContainsFunc(targets, func(t servingv1.TrafficTarget) bool { return t.RevisionName == "" }) &&
		slices.ContainsFunc(targets, func(t servingv1.TrafficTarget) bool {
			return t.RevisionName != "" && t.Tag == "prev" && ptr.Deref(t.Percent, 0) > 0
		})
}

// split returns the shares on the Route of a Revision's Service. Without a Service, the Route that gives it the most stands in.
func (v *View) split(pa *autoscalingv1alpha1.PodAutoscaler) decide.Split {
	s, service := decide.Split{Revision: pa.Name}, pa.Labels[serving.ServiceLabelKey]
	routes := v.routesBy(byRevision, pa.Namespace, pa.Name)
	slices.SortFunc(routes, func(a, b *servingv1.Route) int { return cmp.Compare(a.Name, b.Name) })
	for _, route := range routes {
		if shares := v.statusShares(route); (service == "" || service == route.Name) && shares[pa.Name] > s.Shares[pa.Name] {
			s.Shares = shares
		}
	}
	return s
}

// latest returns the Revision that a latestRevision target stands for. That is the sized one whenever turning Ready would
// give it the traffic, even if a newer one is starting or it looks failed for a moment: it must not get the traffic undersized.
func (v *View) latest(route *servingv1.Route, configuration string, sized *family) string {
	var newest *servingv1.Revision
	var others []*servingv1.Revision
	ours := sized != nil && configurationOf(sized.self) == configuration
	if ours {
		newest, others = sized.self, sized.newer()
	} else {
		others = v.revisionsOf(route.Namespace, configuration)
	}
	for _, revision := range others {
		if _, routed := percentAsLatest(route, revision.Name); routed || revision.IsReady() || !ours && !revision.IsFailed() {
			if newest == nil || kube.Generation(revision) > kube.Generation(newest) {
				newest = revision
			}
		}
	}
	if newest == nil {
		return ""
	}
	return newest.Name
}

// percentAsLatest returns what a Route's status gives a Revision for being the latest, and whether it lists it as such at all.
func percentAsLatest(route *servingv1.Route, revision string) (percent int64, listed bool) {
	for _, target := range route.Status.Traffic {
		if target.RevisionName == revision && ptr.Deref(target.LatestRevision, false) {
			percent, listed = percent+ptr.Deref(target.Percent, 0), true
		}
	}
	return percent, listed
}

// PercentOfLatest returns what a Route's spec gives the latest Revision of a Revision's Configuration.
func (v *View) PercentOfLatest(routeKey, revisionKey types.NamespacedName) (percent int) {
	if route, revision := get[servingv1.Route](v.routes, routeKey), v.Revision(revisionKey); route != nil && revision != nil {
		for _, target := range route.Spec.Traffic {
			if target.RevisionName == "" && target.ConfigurationName == configurationOf(revision) {
				percent += int(ptr.Deref(target.Percent, 0))
			}
		}
	}
	return percent
}

// rolloutDurationOf is 0 for a Route that moves its traffic at once.
func (v *View) rolloutDurationOf(route *servingv1.Route) time.Duration {
	return max(cmp.Or(route.RolloutDuration().Truncate(time.Second), time.Duration(v.rolloutDuration.Load())), 0)
}

// Rollout returns the text of a Route's schedule for gradual rollouts.
func (v *View) Rollout(route types.NamespacedName) string {
	if ingress := get[netv1alpha1.Ingress](v.ingresses, route); ingress != nil {
		return ingress.Annotations[networking.RolloutAnnotationKey]
	}
	return ""
}

// ingressChanged announces the Revisions to which gradual rollouts are moving. The first step comes a second after it is scheduled.
func (v *View) ingressChanged(previous, ingress *netv1alpha1.Ingress) {
	if previous == nil || maps.Equal(previous.Annotations, ingress.Annotations) {
		return
	}
	for _, target := range rollout.Read(ingress.Annotations[networking.RolloutAnnotationKey]) {
		if revision := rollout.Towards(target); revision != "" {
			v.announce(ingress.Namespace, revision)
		}
	}
}

// gradual returns the pace at which a latestRevision target moves to a new Revision, or nil if at once.
func (v *View) gradual(route *servingv1.Route, target servingv1.TrafficTarget, revision string) *inherit.Gradual {
	duration := v.rolloutDurationOf(route)
	if duration == 0 {
		return nil
	}
	// Without a schedule that can be read, Knative has nothing to step from either.
	for _, c := range rollout.Read(v.Rollout(keyOf(route))) {
		if c.ConfigurationName != target.ConfigurationName || c.Tag != "" || len(c.Revisions) == 0 || c.Percent <= 0 {
			continue
		}
		g := &inherit.Gradual{Duration: duration, Target: float64(c.Percent) / 100}
		switch step, newest := c.StepParams, c.Revisions[len(c.Revisions)-1]; {
		case newest.RevisionName != revision:
			return g
		case len(c.Revisions) > 1:
			g.NextStep, g.StepEvery, g.StepShare = time.Unix(0, step.NextStepTime), time.Duration(step.StepDuration), float64(step.StepSize)/100
			g.Moved = float64(newest.Percent) / float64(c.Percent)
			return g
		}
	}
	return nil
}

func configurationOf(revision *servingv1.Revision) string {
	return revision.Labels[serving.ConfigurationLabelKey]
}
