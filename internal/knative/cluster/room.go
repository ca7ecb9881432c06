package cluster

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	resourcehelper "k8s.io/component-helpers/resource"
	"knative.dev/serving/pkg/apis/serving"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/resources"

	"github.com/headroom/headroom/internal/knative/quota"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/policy/inherit"
	"github.com/headroom/headroom/pkg/policy/room"
)

func (w *world) Room() room.Snapshot {
	deployment, revision := w.deployment(w.key), w.View.Revision(w.key)
	if deployment == nil || revision == nil {
		return room.Snapshot{}
	}
	snapshot, own := w.census(deployment)
	for _, sibling := range w.siblings(w.key.Namespace, configurationOf(revision)) {
		if generation(sibling) <= generation(revision) || !starting(w.Autoscaler(keyOf(sibling))) {
			continue
		}
		snapshot.SuccessorStarting = true
		if theirs := w.deployment(keyOf(sibling)); theirs != nil {
			successor, _ := w.census(theirs)
			snapshot.SuccessorBlocked += successor.Unschedulable
			if successor.Refusal != "" {
				snapshot.SuccessorBlocked += max(successor.Asked-successor.Existing, 0)
			}
		}
	}
	if quotas := w.quotas.List(w.key.Namespace); len(quotas) > 0 && w.quotas.Err() == nil {
		snapshot.Quota = quota.Admit(quotas, own, w.competitors(deployment))
	}
	return snapshot
}

// competitors returns the other Revisions of the namespace that are about to take or free room.
func (v *View) competitors(own *appsv1.Deployment) []quota.Workload {
	var others []quota.Workload
	for _, deployment := range kube.ByIndex[appsv1.Deployment](v.deployments.GetIndexer(), cache.NamespaceIndex, own.Namespace) {
		if deployment.Name == own.Name {
			continue
		}
		_, other := v.census(deployment)
		other.Claimed = v.claimed(revisionKey(deployment))
		if other.Terminating > 0 || max(other.Asked, other.Claimed) > other.Existing {
			others = append(others, other)
		}
	}
	return others
}

// claimed returns the pods that a Revision with a working image needs for the traffic that it takes over.
func (v *View) claimed(key types.NamespacedName) int32 {
	pa := v.Autoscaler(key)
	if pa == nil {
		return 0
	}
	plan := v.plan(pa)
	if plan.Phase != inherit.Growing && plan.Phase != inherit.Holding {
		return 0
	}
	config := v.config.Load().knative
	target, _ := kparesources.ResolveMetricTarget(pa, config)
	pods := plan.Expected().PodsAt(pa.Metric(), target)
	if _, most := pa.ScaleBounds(config); most > 0 {
		return min(pods, most)
	}
	return pods
}

func (v *View) census(deployment *appsv1.Deployment) (room.Snapshot, quota.Workload) {
	s := room.Snapshot{Asked: replicasOf(deployment), Refusal: kube.Refusal(deployment)}
	var sample *corev1.Pod
	for _, pod := range v.Pods(revisionKey(deployment)) {
		if kube.Finished(pod) {
			continue
		}
		sample = pod
		if pod.DeletionTimestamp != nil {
			s.Terminating++
			continue
		}
		s.Existing++
		if kube.Ready(pod) != nil {
			s.Ready++
		} else if kube.Unschedulable(pod) != nil {
			s.Unschedulable++
		}
	}
	if sample == nil {
		sample = &corev1.Pod{Spec: deployment.Spec.Template.Spec}
	}
	return s, quota.Workload{Pod: sample, Existing: s.Existing, Terminating: s.Terminating, Asked: s.Asked, Refused: s.Refusal != ""}
}

func revisionKey(deployment *appsv1.Deployment) types.NamespacedName {
	return types.NamespacedName{Namespace: deployment.Namespace, Name: deployment.Labels[serving.RevisionLabelKey]}
}

// templateResources sums up a pod template, where a missing request means the limit. It changes the pod.
func templateResources(pod *corev1.Pod) corev1.ResourceRequirements {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			requests := corev1.ResourceList{}
			maps.Copy(requests, containers[i].Resources.Limits)
			maps.Copy(requests, containers[i].Resources.Requests)
			containers[i].Resources.Requests = requests
		}
	}
	return corev1.ResourceRequirements{
		Requests: resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}),
		Limits:   resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}),
	}
}
