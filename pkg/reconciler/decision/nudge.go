package decision

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/internal/cluster"
	"github.com/headroom/headroom/internal/kube"
)

// nudge makes a ReplicaSet try its refused pods again at once. Kubernetes copies the Deployment's annotations to it, and Knative leaves this one alone.
func (r *reconciler) nudge(ctx context.Context, key types.NamespacedName) error {
	deployment, value := r.view.Deployment(key), r.view.Nudge(key)
	if deployment == nil || value == "" {
		return nil
	}
	if err := kube.Annotate(ctx, r.clients.Kube.AppsV1().Deployments(key.Namespace), deployment.Name, "", map[string]string{cluster.NudgeKey: value}); kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("ending the backoff of refused pods: %w", err)
	}
	return nil
}
