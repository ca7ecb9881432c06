package kube

import (
	corev1 "k8s.io/api/core/v1"
	"knative.dev/serving/pkg/apis/serving"
)

// ReleasedUID takes the place of the Revision's UID in the labels of a Pod that is being released. The Pod then belongs
// to neither its Service nor its ReplicaSet, and stays in the caches that select all of Knative's Pods.
const ReleasedUID = "released"

// Released reports whether a Pod has that label.
func Released(pod *corev1.Pod) bool { return pod.Labels[serving.RevisionUID] == ReleasedUID }

// Deleted reports whether the API server has been asked to delete a Pod. The caches give a released one a deletion time before that.
func Deleted(pod *corev1.Pod) bool { return pod.DeletionGracePeriodSeconds != nil }
