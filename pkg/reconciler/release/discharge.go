package release

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/headroom/headroom/internal/knative/quota"
	"github.com/headroom/headroom/internal/kube"
)

// In a full quota no pod can be released: its ReplicaSet would try to replace it, and the refusal makes the Revision unready.
// So it is deleted as usual, and once it is idle it is discharged. A second delete ends its grace period in the API, after which no
// quota charges for it. The kubelet keeps to the first one, and the scheduler counts the pod until it has gone.

// heedlessUpTo is the last release whose kubelet is known to ignore such a second delete (kubernetes/kubernetes#83916).
// One that heeded it would cut the program's shutdown short. No kubelet is newer than its API server.
var heedlessUpTo = version.MajorMinor(1, 36)

// discharge takes a terminating pod's next step off the quotas, and reports whether any is left.
func (r *reconciler) discharge(ctx context.Context, revision types.NamespacedName, pod *corev1.Pod) (pending bool, err error) {
	pods := r.client.CoreV1().Pods(pod.Namespace)
	switch {
	case pod.Spec.ActiveDeadlineSeconds != nil || pod.Spec.NodeName == "" || kube.Finished(pod) || !r.view.Mends(revision):
		return false, nil
	case quota.Overdue(pod, time.Now()):
		if *pod.DeletionGracePeriodSeconds > 1 {
			return false, nil
		}
		// The quota's controller would notice only minutes later, but counts anew when a pod gets a deadline.
		_, err := pods.Patch(ctx, pod.Name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"activeDeadlineSeconds":%d}}`, lastingTo(pod)), metav1.PatchOptions{})
		return false, kube.IgnoreNotFound(err)
	case *pod.DeletionGracePeriodSeconds <= 1 || !r.view.QuotaIsPressed(pod.Namespace):
		return r.view.HasQuota(pod.Namespace), nil
	case !kubeletKnows(pod):
		return false, nil // It would take the shorter period.
	}
	if stat, err := r.load(ctx, pod); err != nil || !isIdle(stat) {
		return true, nil
	}
	server, err := r.client.Discovery().ServerVersion()
	if err != nil {
		return false, err
	}
	if release, err := version.ParseMajorMinor(server.GitVersion); err != nil || release.GreaterThan(heedlessUpTo) {
		return false, nil
	}
	return true, deleteWithin(ctx, pods, pod, ptr.To[int64](1))
}
