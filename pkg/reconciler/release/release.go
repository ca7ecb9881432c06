// Package release frees a pod's room without the 30 s that its queue-proxy waits when a pod is deleted.
// The program keeps its whole grace period. Each step can be read from the pod, so any autoscaler can take the next.
//
//  1. The pod leaves its Service and its ReplicaSet, and gets an owner and a deadline.
//  2. Once no request reaches it, its program's image is changed to one that cannot run. The kubelet then stops
//     that container alone, and for that the queue-proxy waits only a second.
//  3. Once only the queue-proxy runs, the pod is deleted at once.
//
// Where a step is refused, the pod drains as usual.
package release

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	revisionresources "knative.dev/serving/pkg/reconciler/revision/resources"

	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// stopped makes an image's name invalid, so that nothing is pulled or started. A policy on registries still finds its prefix.
const stopped = "#released"

// Begin takes the first step. The caller must lower the replica count next.
func Begin(ctx context.Context, pods corev1client.PodInterface, pod *corev1.Pod) error {
	owner := metav1.OwnerReference{
		APIVersion: servingv1.SchemeGroupVersion.String(), Kind: "Revision", Name: pod.Labels[serving.RevisionLabelKey], UID: types.UID(pod.Labels[serving.RevisionUID]),
	}
	patch, _ := json.Marshal(map[string]any{ // Strings and numbers always marshal.
		"metadata": map[string]any{"resourceVersion": pod.ResourceVersion, "labels": map[string]string{serving.RevisionUID: kube.ReleasedUID}, "ownerReferences": []any{owner}},
		"spec":     map[string]int64{"activeDeadlineSeconds": lastingTo(pod)},
	})
	if _, err := pods.Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("releasing %s: %w", pod.Name, err)
	}
	return nil
}

// CanReplace fails unless the API server would admit another pod like this one, which its ReplicaSet is going to ask for.
func CanReplace(ctx context.Context, pods corev1client.PodInterface, pod *corev1.Pod) error {
	twin := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: pod.GenerateName, Labels: pod.Labels, Annotations: pod.Annotations, OwnerReferences: pod.OwnerReferences}, Spec: pod.Spec,
	}
	twin.Spec.NodeName, twin.Spec.EphemeralContainers = "", nil
	if _, err := pods.Create(ctx, twin, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
		return fmt.Errorf("a pod in the place of %s: %w", pod.Name, err)
	}
	return nil
}

// lastingTo returns an active deadline that no request outlasts. It counts from the pod's start, and Knative makes the request timeout the grace period.
func lastingTo(pod *corev1.Pod) int64 {
	age := max(time.Since(ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp).Time), 0)
	return int64((age + decide.DrainTime).Seconds()) + ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)
}

// nextToStop returns the indexes of the containers that run beside the queue-proxy: the program's, or after
// them any that were injected, as by a mesh. Knative gives only the program's its hook.
func nextToStop(pod *corev1.Pod) []int {
	var programs, injected []int
	for i, c := range pod.Spec.Containers {
		switch runs := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name && s.State.Running != nil }); {
		case !runs || c.Name == revisionresources.QueueContainerName:
		case c.Lifecycle != nil && c.Lifecycle.PreStop != nil && c.Lifecycle.PreStop.HTTPGet != nil:
			programs = append(programs, i)
		default:
			injected = append(injected, i)
		}
	}
	if len(programs) > 0 {
		return programs
	}
	return injected
}

func isStopped(c corev1.Container) bool { return strings.HasSuffix(c.Image, stopped) }

// stop takes the second step for those of some containers that have not had it.
func stop(ctx context.Context, pods corev1client.PodInterface, pod *corev1.Pod, containers []int) error {
	var changes []map[string]string
	for _, i := range containers {
		if c := pod.Spec.Containers[i]; !isStopped(c) {
			changes = append(changes, map[string]string{"op": "replace", "path": fmt.Sprintf("/spec/containers/%d/image", i), "value": c.Image + stopped})
		}
	}
	if changes == nil {
		return nil
	}
	patch, _ := json.Marshal(changes) // Strings always marshal.
	_, err := pods.Patch(ctx, pod.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	return err
}

// remove takes the third step. The first delete has the kubelet kill the queue-proxy, which takes 3 s, and the second
// frees the room meanwhile. That one is left out where the kubelet has yet to give a device back, or to stop a sidecar.
func remove(ctx context.Context, pods corev1client.PodInterface, pod *corev1.Pod) error {
	hasSidecar := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.RestartPolicy != nil })
	switch {
	case !kube.Deleted(pod):
		return deleteWithin(ctx, pods, pod, ptr.To[int64](1))
	case *pod.DeletionGracePeriodSeconds == 1 && kubeletKnows(pod) && !hasSidecar && len(pod.Spec.ResourceClaims) == 0:
		return deleteWithin(ctx, pods, pod, ptr.To[int64](0))
	}
	return nil
}

// isReplacement reports whether a pod was made in the place of a released one, and deleted before it ran. If it has found a node,
// the kubelet may start it all the same and then let it drain, unless its grace period is cut first.
func isReplacement(pod *corev1.Pod, siblings []*corev1.Pod) bool {
	const longestLife = 2 * time.Second // The API's times are whole seconds.
	if !kube.Deleted(pod) || *pod.DeletionGracePeriodSeconds <= 1 || pod.Status.Phase != corev1.PodPending {
		return false
	}
	deletedAt := pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
	return deletedAt.Sub(pod.CreationTimestamp.Time) <= longestLife && slices.ContainsFunc(siblings, kube.Released)
}

// kubeletKnows reports whether the kubelet has acted on the pod's latest change, such as a delete. Before Kubernetes 1.34 it does not tell.
func kubeletKnows(pod *corev1.Pod) bool {
	return pod.Status.ObservedGeneration > 0 && pod.Status.ObservedGeneration >= pod.Generation
}

// deleteWithin deletes with a grace period, or with the pod's own if that is nil.
func deleteWithin(ctx context.Context, pods corev1client.PodInterface, pod *corev1.Pod, seconds *int64) error {
	return kube.IgnoreNotFound(pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: seconds, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}))
}
