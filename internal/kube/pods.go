package kube

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// Finished reports whether a Pod has ended, and so takes no room.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// Ready returns the Ready condition of a Pod that Knative counts as ready, or nil.
func Ready(pod *corev1.Pod) *corev1.PodCondition {
	if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
		return nil
	}
	return podCondition(pod, corev1.PodReady, corev1.ConditionTrue)
}

// Lapsed returns since when a Pod has been unready, if it was ready before and its containers have run all along. Otherwise it returns zero.
func Lapsed(pod *corev1.Pod) time.Time {
	c := podCondition(pod, corev1.PodReady, corev1.ConditionFalse)
	if c == nil || pod.DeletionTimestamp != nil || len(pod.Status.ContainerStatuses) == 0 {
		return time.Time{}
	}
	for i := range pod.Status.ContainerStatuses {
		// The condition of one that has never been ready is older than its containers.
		if running := pod.Status.ContainerStatuses[i].State.Running; running == nil || !c.LastTransitionTime.After(running.StartedAt.Time) {
			return time.Time{}
		}
	}
	return c.LastTransitionTime.Time
}

// Unschedulable returns the scheduler's verdict on a Pod that it cannot place, or nil.
func Unschedulable(pod *corev1.Pod) *corev1.PodCondition {
	c := podCondition(pod, corev1.PodScheduled, corev1.ConditionFalse)
	if c == nil || c.Reason != corev1.PodReasonUnschedulable || pod.DeletionTimestamp != nil {
		return nil
	}
	return c
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == kind && c.Status == status {
			return c
		}
	}
	return nil
}

// Refusal returns why a Deployment cannot create its Pods, or "".
func Refusal(deployment *appsv1.Deployment) string {
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && c.Reason == "FailedCreate" {
			return c.Message
		}
	}
	return ""
}

// UnavailableSince returns since when a Deployment has lacked available Pods. It is zero if it does not, or is nil.
func UnavailableSince(deployment *appsv1.Deployment) time.Time {
	if deployment != nil {
		for _, c := range deployment.Status.Conditions {
			if c.Type == appsv1.DeploymentAvailable && c.Status == corev1.ConditionFalse {
				return c.LastTransitionTime.Time
			}
		}
	}
	return time.Time{}
}

// GaveUp reports whether a Deployment's present rollout has passed its deadline.
func GaveUp(deployment *appsv1.Deployment) bool {
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse {
			return deployment.Status.ObservedGeneration == deployment.Generation
		}
	}
	return false
}

// Completed reports whether a Deployment has had all its Pods ready since its template last changed. From then
// on Kubernetes applies no progress deadline to it, however it is scaled. Nothing is known until its controller has seen it.
func Completed(deployment *appsv1.Deployment) (completed, known bool) {
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentProgressing {
			return c.Reason == "NewReplicaSetAvailable", true
		}
	}
	return false, false
}
