package decision

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"

	"github.com/headroom/headroom/internal/decide"
	"github.com/headroom/headroom/internal/kube"
)

// removeAbandonedPods is a scaling that Knative's reconciler cannot be asked for:
// to a Revision that is activating, an answer of 0 means no change until its progress deadline.
func (r *reconciler) removeAbandonedPods(ctx context.Context, pa *autoscalingv1alpha1.PodAutoscaler, report *decide.Report) error {
	key := types.NamespacedName{Namespace: pa.Namespace, Name: pa.Name}
	if !report.Abandoned || report.Pods.Total > 0 || !pa.Status.IsActivating() {
		return nil
	}
	return r.removePods(ctx, key)
}

// endRetry does what Knative does when a first start times out. The status comes first, or Knative would put the min-scale back.
func (r *reconciler) endRetry(ctx context.Context, pa *autoscalingv1alpha1.PodAutoscaler, report *decide.Report) error {
	switch {
	case !report.RetryOver || pa.Status.IsScaleTargetInitialized():
		return nil
	case pa.Status.IsInactive():
		return r.removePods(ctx, types.NamespacedName{Namespace: pa.Namespace, Name: pa.Name})
	}
	return r.markStatus(ctx, pa, "ending a retry", func(status *autoscalingv1alpha1.PodAutoscalerStatus) {
		status.MarkInactive("TimedOut", "The target could not be activated.")
	})
}

func (r *reconciler) removePods(ctx context.Context, key types.NamespacedName) error {
	name, replicas := r.view.Deployment(key)
	if replicas == 0 {
		return nil
	}
	if err := kube.Deployments.In(r.client, key.Namespace).Replace(ctx, name, "spec/replicas", 0); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("removing pods that do not start: %w", err)
	}
	return nil
}
