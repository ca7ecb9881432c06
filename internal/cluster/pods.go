package cluster

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/knative/quota"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// podCount is one Revision's pods by their state. Those that have finished are left out.
type podCount struct {
	// Pods has the counts by state, LastReady and Unschedulable. Look fills in the rest.
	decide.Pods
	// overdue counts the terminating pods that a quota no longer charges for.
	overdue int32
	// sample is the first pod by name, or nil. It stands for what each of them costs.
	sample *corev1.Pod
}

func countPods(pods []*corev1.Pod, now time.Time) (c podCount) {
	for _, pod := range pods {
		if kube.Finished(pod) {
			continue
		}
		if c.sample == nil || pod.Name < c.sample.Name {
			c.sample = pod
		}
		switch ready, unschedulable := kube.Ready(pod), kube.Unschedulable(pod); {
		case quota.Overdue(pod, now) && (*pod.DeletionGracePeriodSeconds > 1 || pod.Spec.ActiveDeadlineSeconds != nil): // One that is being discharged counts until it has that.
			c.Terminating, c.overdue = c.Terminating+1, c.overdue+1
		case pod.DeletionTimestamp != nil:
			c.Terminating++
		case ready != nil:
			if c.Ready++; ready.LastTransitionTime.After(c.LastReady) {
				c.LastReady = plausible.NotAfter(ready.LastTransitionTime.Time, now)
			}
		case unschedulable != nil:
			c.Unplaced, c.Unschedulable = c.Unplaced+1, max(c.Unschedulable, unschedulable.Message)
		case crashed(pod, now):
			c.Crashed++
		default:
			c.Starting++
		}
	}
	return c
}

func (c podCount) forLedger(deployment *appsv1.Deployment) ledger.Pods {
	return ledger.Pods{
		Asked: replicasOf(deployment), Refusal: kube.Refusal(deployment),
		Existing: c.Ready + c.Starting + c.Crashed + c.Unplaced, Ready: c.Ready, Unplaced: c.Unplaced, Terminating: c.Terminating,
	}
}

func restarted(status corev1.ContainerStatus) bool { return status.RestartCount > 0 }

// crashed reports whether one of an unready pod's containers is down, or in a loop of crashes.
// That includes one that cannot begin to start. Its pod holds its room all the same.
func crashed(pod *corev1.Pod, now time.Time) bool {
	down := func(status corev1.ContainerStatus) bool {
		if running, last := status.State.Running, status.LastTerminationState.Terminated; running != nil {
			// It has crashed repeatedly, has not been ready since, and has yet to outlive its last run.
			return status.RestartCount > 1 && !status.Ready && kube.Lapsed(pod).IsZero() &&
				last != nil && now.Sub(running.StartedAt.Time) <= last.FinishedAt.Sub(last.StartedAt.Time)
		}
		waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{}).Reason
		return !status.Ready && restarted(status) || slices.Contains([]string{"ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"}, waiting)
	}
	return slices.ContainsFunc(pod.Status.ContainerStatuses, down) || slices.ContainsFunc(pod.Status.InitContainerStatuses, down)
}

// countLapsed counts the pods that have been ready and are no longer: for less than a request's timeout, and for longer.
func countLapsed(pods []*corev1.Pod, summary decide.Pods, timeout time.Duration, now time.Time) (lapsed, stuck int32) {
	if summary.Starting+summary.Crashed == 0 {
		return 0, 0
	}
	for _, pod := range pods {
		switch since := kube.Lapsed(pod); {
		case since.IsZero():
		case now.Sub(since).Abs() < timeout:
			lapsed++
		default:
			stuck++
		}
	}
	return lapsed, stuck
}

// ownPods returns the ready pods whose address is the Revision's own. Anyone who can make a pod
// can give it the Revision's labels, and the address of one on the host's network is the node's.
func ownPods(pa *autoscalingv1alpha1.PodAutoscaler, pods []*corev1.Pod) (own []*corev1.Pod) {
	revision := metav1.GetControllerOfNoCopy(pa)
	for _, pod := range pods {
		address, err := netip.ParseAddr(pod.Status.PodIP)
		if err == nil && address.IsGlobalUnicast() && !pod.Spec.HostNetwork && kube.Ready(pod) != nil &&
			revision != nil && pod.Labels[serving.RevisionUID] == string(revision.UID) {
			own = append(own, pod)
		}
	}
	return own
}
