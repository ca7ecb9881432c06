// Package quota reads ResourceQuotas as the lines of a ledger, and says what a pod is charged on each.
package quota

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// Lines has one entry for each resource of each quota.
type Lines []line

type line struct {
	quota    *corev1.ResourceQuota
	resource corev1.ResourceName
}

// LinesOf returns the Lines in order of name.
func LinesOf(quotas []*corev1.ResourceQuota) (lines Lines) {
	for _, quota := range quotas {
		for resource := range quota.Status.Hard {
			lines = append(lines, line{quota, resource})
		}
	}
	slices.SortFunc(lines, func(a, b line) int {
		return cmp.Or(cmp.Compare(a.quota.Name, b.quota.Name), cmp.Compare(a.resource, b.resource))
	})
	return lines
}

// LinesOfLimit returns a spare-limit as the Lines of a quota.
func LinesOfLimit(limit *settings.SpareLimit) Lines {
	if limit == nil {
		return nil
	}
	hard := corev1.ResourceList{}
	for resource, most := range limit.Most {
		if resource != corev1.ResourcePods {
			resource = corev1.DefaultResourceRequestsPrefix + resource
		}
		hard[resource] = most
	}
	return LinesOf([]*corev1.ResourceQuota{{ObjectMeta: metav1.ObjectMeta{Name: "spare-limit"}, Status: corev1.ResourceQuotaStatus{Hard: hard}}})
}

// ChargeLike reports whether a pod costs the same on other Lines. A quota's scopes cannot be changed.
func (lines Lines) ChargeLike(others Lines) bool {
	return slices.EqualFunc(lines, others, func(a, b line) bool { return a.quota.UID == b.quota.UID && a.resource == b.resource })
}

// Ledger returns the limit and the use of each.
func (lines Lines) Ledger() []ledger.Line {
	all := make([]ledger.Line, len(lines))
	for i, l := range lines {
		hard, used := l.quota.Status.Hard[l.resource], l.quota.Status.Used[l.resource]
		all[i] = ledger.Line{Name: l.quota.Name + " (" + string(l.resource) + ")", Hard: hard.AsApproximateFloat64(), Used: used.AsApproximateFloat64()}
	}
	return all
}

// Cost returns what a pod is charged on each.
func (lines Lines) Cost(pod *corev1.Pod) []float64 {
	cost := make([]float64, len(lines))
	for i, l := range lines {
		cost[i] = usage(l.quota, l.resource, pod)
	}
	return cost
}

// Admit reports whether all have room for a pod.
func (lines Lines) Admit(pod *corev1.Pod) bool {
	cost := lines.Cost(pod)
	for i, l := range lines.Ledger() {
		if !l.Admits(cost[i]) {
			return false
		}
	}
	return true
}

// Version changes with any of the quotas.
func (lines Lines) Version() string {
	var versions []string
	for _, l := range lines {
		versions = append(versions, l.quota.ResourceVersion)
	}
	return strings.Join(slices.Compact(versions), ",")
}

// usage returns what a pod is charged under one line of a quota.
func usage(quota *corev1.ResourceQuota, name corev1.ResourceName, pod *corev1.Pod) float64 {
	if !inScope(quota, pod) {
		return 0
	}
	if name == corev1.ResourcePods || name == "count/pods" {
		return 1
	}
	amounts := resourcehelper.PodLimits
	resource, isLimit := strings.CutPrefix(string(name), "limits.")
	if !isLimit {
		amounts, resource = resourcehelper.PodRequests, strings.TrimPrefix(resource, "requests.")
	}
	// Kubernetes charges an extended resource only as requests.NAME.
	if strings.Contains(resource, "/") && !strings.HasPrefix(string(name), "requests.") {
		return 0
	}
	amount := amounts(pod, resourcehelper.PodResourcesOptions{})[corev1.ResourceName(resource)]
	return amount.AsApproximateFloat64()
}

func inScope(quota *corev1.ResourceQuota, pod *corev1.Pod) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	if quota.Spec.ScopeSelector != nil {
		scopes = slices.Clone(quota.Spec.ScopeSelector.MatchExpressions)
	}
	for _, name := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !matches(scope, pod) })
}

// matches is false for a scope that it does not know. If such a quota does
// apply, the Deployment's replica failure tells.
func matches(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod) bool {
	switch class := pod.Spec.PriorityClassName; scope.ScopeName {
	case corev1.ResourceQuotaScopeNotTerminating:
		return true // A Deployment's pods can have no active deadline.
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		bestEffort := requests.Cpu().IsZero() && requests.Memory().IsZero()
		return bestEffort == (scope.ScopeName == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopePriorityClass:
		if scope.Operator == corev1.ScopeSelectorOpIn || scope.Operator == corev1.ScopeSelectorOpNotIn {
			return slices.Contains(scope.Values, class) == (scope.Operator == corev1.ScopeSelectorOpIn)
		}
		return (class != "") == (scope.Operator == corev1.ScopeSelectorOpExists)
	default:
		return false
	}
}
