// Package quota works out how many pods of a Revision a namespace's ResourceQuotas admit.
package quota

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/headroom/headroom/pkg/policy/room"
)

// Workload is the pods of one Revision.
type Workload struct {
	// Pod is a real one where possible, since admission may add to the template's resources.
	Pod                   *corev1.Pod
	Existing, Terminating int32
	// Asked is the replica count, and Refused whether the missing pods have been refused.
	Asked   int32
	Refused bool
	// Claimed is the size that the Revision needs for traffic that it is taking over.
	Claimed int32
}

// Admit returns the room for own beside the other Revisions, or nil if no quota applies.
func Admit(quotas []*corev1.ResourceQuota, own Workload, others []Workload) *room.Quota {
	var result *room.Quota
	for _, quota := range quotas {
		for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
			each := usage(quota, name, own.Pod)
			if each == 0 {
				continue
			}
			hard, used := quota.Status.Hard[name], quota.Status.Used[name]
			now := hard.AsApproximateFloat64() - used.AsApproximateFloat64()
			soon := now + each*float64(own.Terminating)
			unclaimed := soon
			for _, other := range others {
				theirs := usage(quota, name, other.Pod)
				missing, refused := max(other.Asked-other.Existing, 0), int32(0)
				if other.Refused {
					refused = missing
				}
				now -= theirs * float64(missing)
				soon += theirs * float64(other.Terminating-refused)
				unclaimed += theirs * float64(other.Terminating-max(refused, other.Claimed-other.Existing))
			}
			pods := func(free float64) int32 {
				const tolerance = 1e-6 // 0.3 of a CPU holds three pods of 0.1.
				return int32(min(max(float64(own.Existing)+math.Floor(free/each+tolerance), 0), room.Unlimited))
			}
			result = tighter(result, room.Quota{
				Name: quota.Name + " (" + string(name) + ")", Now: pods(now), Soon: pods(soon), Unclaimed: pods(unclaimed),
			})
		}
	}
	return result
}

func tighter(a *room.Quota, b room.Quota) *room.Quota {
	if a != nil {
		if a.Now < b.Now || a.Now == b.Now && a.Name < b.Name {
			b.Name = a.Name
		}
		b.Now, b.Soon, b.Unclaimed = min(a.Now, b.Now), min(a.Soon, b.Soon), min(a.Unclaimed, b.Unclaimed)
	}
	return &b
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
