package cluster

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// family is the Revisions of one Configuration, as one of them sees them during one decision.
// There may be a thousand, so they are listed only when a question needs them, and only once.
type family struct {
	*View
	// self is nil if the cache lacks the Revision. The family is then empty.
	self *servingv1.Revision
	// members is nil until they are listed. The newer ones come first.
	members    []*servingv1.Revision
	newerCount int
}

func (v *View) familyOf(key types.NamespacedName) family {
	return family{View: v, self: v.Revision(key)}
}

// all includes the Revision itself.
func (f *family) all() []*servingv1.Revision {
	if f.members == nil && f.self != nil {
		f.members = f.revisionsOf(f.self.Namespace, configurationOf(f.self))
		generation := kube.Generation(f.self)
		for i, member := range f.members {
			if kube.Generation(member) > generation {
				f.members[i], f.members[f.newerCount] = f.members[f.newerCount], member
				f.newerCount++
			}
		}
	}
	return f.members
}

func (f *family) newer() []*servingv1.Revision {
	members := f.all()
	return members[:f.newerCount]
}

func (f *family) has(key types.NamespacedName) bool {
	other := f.Revision(key)
	return other != nil && other.Namespace == f.self.Namespace && configurationOf(other) == configurationOf(f.self)
}

// routesToLatest returns the Routes that follow the Configuration's latest Revision.
func (f *family) routesToLatest() []*servingv1.Route {
	return f.routesBy(byConfiguration, f.self.Namespace, configurationOf(f.self))
}

// routesToMembers returns the Routes that name any of the Revisions.
func (f *family) routesToMembers() (routes []*servingv1.Route) {
	for _, member := range f.all() {
		routes = append(routes, f.routesBy(byRevision, member.Namespace, member.Name)...)
	}
	return routes
}

// summary returns what a decision knows of the family.
func (f *family) summary(pa *autoscalingv1alpha1.PodAutoscaler, readyPods int32, now time.Time) decide.Family {
	routes := f.routesBy(byRevision, pa.Namespace, pa.Name)
	s, gradual := decide.Family{Pinned: pins(routes, pa.Name)}, f.inGradualRollout(routes)
	if least, _ := pa.ScaleBounds(f.config.Load().knative); least > 1 && !s.Pinned {
		s.Successor = f.warming(now)
	}
	if !gradual && readyPods > 0 && !f.arrives(f.self) && !slices.ContainsFunc(f.newer(), f.arrives) {
		return s // The usual case, in which the rest does not matter.
	}
	s.KeepsOne, s.Still = f.keepsOne(pa, len(routes) > 0), true
	s.Awaited = !pa.Status.IsScaleTargetInitialized() && (s.Pinned || len(f.newer()) == 0 && len(f.routesToLatest()) > 0)
	if s.Awaited && failed(pa) {
		s.Wanted = max(f.routedMinScale(pa), min(f.parse(pa).settings.Floors.ServiceMin, 1))
	}
	lacks := ""
	for i, member := range f.all() {
		key := keyOf(member)
		theirs := f.Autoscaler(key)
		if theirs == nil {
			continue
		}
		pods, wait := countPods(f.Pods(key), now), f.nodeAnswer(key, now).Wait
		s.ReadyPods += pods.Ready
		s.Still = s.Still && pods.Starting+pods.Terminating == 0 && (wait.Pods == 0 || wait.NoRoom)
		placed := pods.Ready + pods.Starting + pods.Crashed
		if i >= f.newerCount && theirs.Name != pa.Name && !pa.Status.IsScaleTargetInitialized() && pods.Ready > 0 && f.blocked(key, now) {
			least, _ := theirs.ScaleBounds(f.config.Load().knative)
			s.OlderBlocked = s.OlderBlocked || placed < least
		}
		if i >= f.newerCount || failed(theirs) || pods.Broken() {
			continue
		}
		s.Newer, s.NewerBlocked = true, s.NewerBlocked || f.blocked(key, now)
		chosen, plan, hasFailed := f.parse(theirs).settings.Inherit, f.plan(theirs), pods.Ready == 0 && !f.progress(theirs, now).Retried.IsZero()
		if !s.Pinned && chosen.Enabled && f.arrives(member) && !plan.WentBack && !hasFailed && len(f.routesToLatest()) > 0 {
			wanted := max(f.replicas(theirs), round.Up(plan.Expected().Pods))
			if wanted > placed && f.hasRivals(wait.Resource) {
				wanted = placed // Another Service might get the room.
			}
			s.Successor.Wanted += wanted
			s.Successor.Ready, s.Successor.Held = s.Successor.Ready+pods.Ready, s.Successor.Held || plan.Phase == inherit.Growing
		}
		if gradual && chosen.Enabled && !chosen.Unpaced {
			s.NewerPaced, lacks = true, cmp.Or(lacks, wait.Resource)
			if starting(theirs) {
				s.FirstPodsMissing += pods.Unplaced + f.refusedPods(key, now)
			}
		}
	}
	s.Rivals = s.NewerPaced && s.Still && f.hasRivals(lacks)
	return s
}

// warming returns the older Revisions that are being warmed for a rollback.
func (f *family) warming(now time.Time) (s decide.Successor) {
	members := f.all()
	for _, member := range members[f.newerCount:] {
		if pa := f.Autoscaler(keyOf(member)); pa != nil && member != f.self && f.parse(pa).settings.Inherit.WarmFor > 0 {
			s.Wanted, s.Ready = s.Wanted+f.replicas(pa), s.Ready+countPods(f.Pods(keyOf(pa)), now).Ready
		}
	}
	return s
}

// arrives reports whether a Revision has yet to turn Ready, or to settle with the traffic that it takes over.
func (v *View) arrives(revision *servingv1.Revision) bool {
	pa := v.Autoscaler(keyOf(revision))
	return pa != nil && (starting(pa) || v.plan(pa).Active())
}

func pins(routes []*servingv1.Route, revision string) bool {
	return slices.ContainsFunc(routes, func(route *servingv1.Route) bool {
		return slices.ContainsFunc(route.Spec.Traffic, func(t servingv1.TrafficTarget) bool { return t.RevisionName == revision })
	})
}

// inGradualRollout reports whether the Revision has traffic that a Route would move to a successor in steps. It takes the Routes that name it.
func (f *family) inGradualRollout(routes []*servingv1.Route) bool {
	if len(routes) == 0 {
		// A Route's status can drop a Revision to which its Ingress still sends traffic: see stepsToCome.
		return slices.ContainsFunc(f.routesToLatest(), func(route *servingv1.Route) bool { return f.statusShares(route)[f.self.Name] > 0 })
	}
	return slices.ContainsFunc(routes, func(route *servingv1.Route) bool {
		percent, _ := percentAsLatest(route, f.self.Name)
		return percent > 0 && f.rolloutDurationOf(route) > 0
	})
}

// hasRivals reports whether a Revision outside the family waits for a resource of the nodes, or is refused by a quota of its namespace.
func (f *family) hasRivals(resource string) bool {
	for key, answer := range f.nodes.latest().For {
		if resource != "" && answer.Wait.Resource == resource && answer.Wait.RetryAt.IsZero() && !f.has(key) {
			return true
		}
	}
	for _, deployment := range f.deploymentsIn(f.self.Namespace) {
		if kube.Refusal(deployment) != "" && !f.has(revisionOf(deployment)) {
			return true
		}
	}
	return false
}

// keepsOne reports whether Knative would put a pod back if the Revision had none.
func (v *View) keepsOne(pa *autoscalingv1alpha1.PodAutoscaler, routed bool) bool {
	config := v.config.Load().knative
	// Knative calls a routed Revision unreachable while its pods crash, which suspends its min-scale. That ends when they are gone.
	reachable := routed || pa.Spec.Reachability != autoscalingv1alpha1.ReachabilityUnreachable
	return !config.EnableScaleToZero ||
		reachable && (v.routedMinScale(pa) > 0 || !pa.Status.IsScaleTargetInitialized() && kparesources.GetInitialScale(config, pa) > 1)
}

// routedMinScale is the min-scale that applies once a Route has found a Revision, and while its pods work.
func (v *View) routedMinScale(pa *autoscalingv1alpha1.PodAutoscaler) int32 {
	routed := *pa
	routed.Spec.Reachability = autoscalingv1alpha1.ReachabilityReachable
	minScale, _ := routed.ScaleBounds(v.config.Load().knative)
	return minScale
}
