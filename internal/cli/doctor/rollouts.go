package doctor

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netconfig "knative.dev/networking/pkg/config"

	"github.com/headroom/headroom/internal/kube"
)

// rollouts weighs a cluster-wide rollout-duration. With it every rollout is paced, and so needs little free room.
func (e *exam) rollouts(ctx context.Context) error {
	config, err := e.Kube.CoreV1().ConfigMaps(e.SystemNamespace).Get(ctx, netconfig.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	network, err := netconfig.NewConfigFromMap(config.Data)
	if err != nil {
		return nil // The check of the activators has reported it.
	}
	safe, fault := e.knative.SplitsSafelyInRollouts(), "the controller of Knative "+e.knative.String()+" can panic if a split changes in a gradual rollout"
	if !e.knative.Known() {
		fault = "the controller of an unknown release may panic if a split changes in a gradual rollout"
	}
	if network.RolloutDurationSecs > 0 {
		if safe {
			e.find(OK, "All are paced, by the rollout-duration in "+config.Name, "")
		} else {
			e.find(Advice, config.Name+" has a rollout-duration, and "+fault,
				"In a rollout, lower a latestRevision target, or canaryTrafficPercent on an InferenceService, only to 0. headroom shift keeps to that")
		}
		return nil
	}
	// The advice harms no cluster without GPUs, so it is not worth a right to the nodes.
	nodes, err := kube.List[corev1.Node](ctx, e.Kube.CoreV1().Nodes(), "")
	switch {
	case !apierrors.IsForbidden(err) && !slices.ContainsFunc(nodes, hasGPUs):
		return err
	case safe:
		e.find(Advice, "Without a rollout-duration, a rollout needs free GPUs for all of its pods at once",
			e.kubectl(`patch configmap config-network -p '{"data": {"rollout-duration": "10"}}'`))
	default:
		e.find(OK, "A cluster-wide rollout-duration would help where GPUs are short, but is not advised: "+fault, "")
	}
	return nil
}

func hasGPUs(node *corev1.Node) bool {
	for name, amount := range node.Status.Allocatable {
		if !amount.IsZero() && (strings.Contains(string(name), "gpu") || strings.HasPrefix(string(name), "nvidia.com/")) {
			return true
		}
	}
	return false
}
