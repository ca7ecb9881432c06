package main

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/controller"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/test/internal/standin"
)

type reconciler struct {
	client dynamic.Interface
	kube   kubernetes.Interface
	grants *kube.Cache[fiberd.CapacityGrant]
	ca     standin.Files
}

// Reconcile reports on the Deployment as it was before this pass applied
// anything. So the first status after an edit is stale, as the real one is.
func (r *reconciler) Reconcile(ctx context.Context, key string) error {
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return err
	}
	grant := r.grants.Get(name.Namespace, name.Name)
	if grant == nil || grant.DeletionTimestamp != nil {
		return nil
	}
	existing, err := r.kube.AppsV1().Deployments(grant.Namespace).Get(ctx, fiberd.WorkloadPrefix+grant.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		existing = nil
	} else if err != nil {
		return err
	}
	ready, progressing := observe(existing)
	var result error
	block := func(reason, message string) {
		ready, progressing = condition(metav1.ConditionFalse, reason, message), condition(metav1.ConditionUnknown, reason, message)
		result = controller.NewRequeueAfter(time.Minute)
	}
	_, forbidden := r.kube.CoreV1().ServiceAccounts(grant.Namespace).Get(ctx, "fiberd-grant", metav1.GetOptions{})
	switch invalid := validate(grant); {
	case existing != nil && !metav1.IsControlledBy(existing, grant):
		block("DeploymentConflict", "The Deployment belongs to something else.")
	case invalid != nil && existing != nil:
		ready = condition(metav1.ConditionFalse, "InvalidSpec", invalid.Error())
	case invalid != nil:
		block("InvalidSpec", invalid.Error())
	case apierrors.IsNotFound(forbidden):
		block("Forbidden", "The namespace is not set up for grants: "+forbidden.Error())
	default:
		if err := r.apply(ctx, grant, existing); err != nil {
			return err
		}
	}

	status := fiberd.GrantStatus{ObservedGeneration: grant.Generation, Conditions: slices.Clone(grant.Status.Conditions)}
	ready.Type, progressing.Type = fiberd.ConditionReady, fiberd.ConditionProgressing
	for _, c := range []metav1.Condition{ready, progressing} {
		c.ObservedGeneration = grant.Generation
		meta.SetStatusCondition(&status.Conditions, c)
	}
	if !equality.Semantic.DeepEqual(status, grant.Status) {
		if err := kube.Grants.In(r.client, grant.Namespace).Replace(ctx, grant.Name, "status", status); err != nil {
			return err
		}
	}
	return result
}

func condition(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Status: status, Reason: reason, Message: message}
}

func observe(d *appsv1.Deployment) (ready, progressing metav1.Condition) {
	if d == nil {
		return condition(metav1.ConditionFalse, "Pending", ""), condition(metav1.ConditionUnknown, "Pending", "")
	}
	ready, progressing = condition(metav1.ConditionFalse, "Unavailable", ""), condition(metav1.ConditionTrue, "Pending", "")
	if d.Status.AvailableReplicas > 0 {
		ready = condition(metav1.ConditionTrue, "Available", "")
	}
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentProgressing && d.Status.ObservedGeneration == d.Generation {
			progressing = condition(metav1.ConditionStatus(c.Status), c.Reason, c.Message)
		}
	}
	return ready, progressing
}

func (r *reconciler) apply(ctx context.Context, grant *fiberd.CapacityGrant, existing *appsv1.Deployment) error {
	deployments := r.kube.AppsV1().Deployments(grant.Namespace)
	if existing != nil && existing.Spec.Template.Annotations[hashAnnotation] == hash(grant) {
		return nil
	}
	deployment, service := build(grant, r.ca)
	if _, err := r.kube.CoreV1().Services(grant.Namespace).Create(ctx, service, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if existing == nil {
		_, err := deployments.Create(ctx, deployment, metav1.CreateOptions{})
		return err
	}
	_, err := deployments.Update(ctx, deployment, metav1.UpdateOptions{})
	return err
}
