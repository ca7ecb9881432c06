package quota

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Charged returns the parts of a pod's spec by which a quota charges it.
func Charged(spec *corev1.PodSpec) corev1.PodSpec {
	return corev1.PodSpec{
		PriorityClassName: spec.PriorityClassName, RuntimeClassName: spec.RuntimeClassName, Resources: spec.Resources,
		InitContainers: chargedWithout(spec.InitContainers, nil), Containers: chargedWithout(spec.Containers, nil),
	}
}

// Injected returns the containers that admission has added to a template to make a pod, as a mesh does.
func Injected(pod, template *corev1.PodSpec) corev1.PodSpec {
	return corev1.PodSpec{
		InitContainers: chargedWithout(pod.InitContainers, template.InitContainers), Containers: chargedWithout(pod.Containers, template.Containers),
	}
}

func chargedWithout(containers, others []corev1.Container) (kept []corev1.Container) {
	for _, c := range containers {
		if !slices.ContainsFunc(others, func(other corev1.Container) bool { return other.Name == c.Name }) {
			kept = append(kept, corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy})
		}
	}
	return slices.Clip(kept)
}

// Admission is what the API server adds to a template before a quota charges the pod.
type Admission struct {
	LimitRanges []*corev1.LimitRange
	// Overhead is that of the template's RuntimeClass.
	Overhead corev1.ResourceList
	Injected corev1.PodSpec
}

// Pod returns what becomes of a template.
func (a Admission) Pod(template *corev1.PodSpec) *corev1.Pod {
	pod, added := &corev1.Pod{Spec: *template.DeepCopy()}, Injected(a.Injected.DeepCopy(), template)
	spec := &pod.Spec
	spec.InitContainers, spec.Containers = append(spec.InitContainers, added.InitContainers...), append(spec.Containers, added.Containers...)
	spec.Overhead = a.Overhead
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			// A container's own limit stands in for its request before a LimitRange is asked.
			r := &containers[i].Resources
			r.Requests = filled(r.Requests, r.Limits)
			for _, limitRange := range a.LimitRanges {
				for _, item := range limitRange.Spec.Limits {
					if item.Type == corev1.LimitTypeContainer {
						r.Limits, r.Requests = filled(r.Limits, item.Default), filled(r.Requests, item.DefaultRequest)
					}
				}
			}
		}
	}
	return pod
}

func filled(list, defaults corev1.ResourceList) corev1.ResourceList {
	if list == nil {
		list = corev1.ResourceList{}
	}
	for name, amount := range defaults {
		if _, set := list[name]; !set {
			list[name] = amount
		}
	}
	return list
}

// Overdue reports whether a quota has stopped charging for a pod that should have gone, as on a lost node.
// Kubernetes adds the grace period to a deletion time that has it already.
func Overdue(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil &&
		now.Sub(pod.DeletionTimestamp.Time).Seconds() > float64(*pod.DeletionGracePeriodSeconds)
}
