package decision

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"

	"github.com/headroom/headroom/internal/decide"
	"github.com/headroom/headroom/internal/kube"
)

// turnReady writes the condition that a hold has kept back, where Knative's reconciler would not write it again.
func (r *reconciler) turnReady(ctx context.Context, pa *autoscalingv1alpha1.PodAutoscaler, report *decide.Report) error {
	if !report.OwedReadiness || pa.Status.IsScaleTargetInitialized() {
		return nil
	}
	ready := pa.DeepCopy()
	ready.Status.MarkScaleTargetInitialized()
	if err := kube.Autoscalers.In(r.client, pa.Namespace).UpdateStatus(ctx, ready); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("ending a hold: %w", err)
	}
	return nil
}
