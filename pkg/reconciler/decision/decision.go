// Package decision writes what a Scaler decided to the API: its state on the
// PodAutoscaler, its fibers as a FiberPool, and its reasons as Events.
package decision

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"

	"github.com/headroom/headroom/internal/knative/cluster"
	"github.com/headroom/headroom/internal/knative/decision"
	"github.com/headroom/headroom/pkg/scaler"
)

// NewController returns the controller. It needs no elector of its own, because only a Revision's leader has a Report for it.
func NewController(ctx context.Context, watcher configmap.Watcher, view *cluster.View, scalers cluster.Scalers) *controller.Impl {
	return decision.NewController(ctx, watcher, view, scalers)
}

// Notices returns what holds for a Revision now: its Report's notices, and what is wrong with its settings.
func Notices(view *cluster.View, pa *autoscalingv1alpha1.PodAutoscaler, report *scaler.Report) []scaler.Notice {
	return decision.Notices(view, pa, report)
}

// Notify returns the scaler.Options.OnReport that wakes the controller when there may be something to write.
func Notify(impl *controller.Impl, key types.NamespacedName) func(previous, current *scaler.Report) {
	return decision.Notify(impl, key)
}
