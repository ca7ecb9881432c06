package cluster

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	deploymentconfig "knative.dev/serving/pkg/deployment"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/decide"
	"github.com/headroom/headroom/internal/knative/placement"
	"github.com/headroom/headroom/internal/knative/scaler"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/internal/ledger"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/policy/buffer"
	"github.com/headroom/headroom/pkg/policy/room"
)

// world is the View as one Scaler sees it. Only that Scaler calls it, one call at a time.
type world struct {
	*View
	key types.NamespacedName

	// Only Claim changes these. admitted is that of its last answer.
	obstacles ledger.Obstacles
	admitted  int32
}

// World returns the surroundings of one Revision.
func (v *View) World(key types.NamespacedName) scaler.World {
	return &world{View: v, key: key, admitted: room.Unlimited}
}

// Look implements scaler.World.
func (w *world) Look(now time.Time) decide.Surroundings {
	around := decide.Surroundings{Revision: decide.Revision{Pods: summarize(w.Pods(w.key), now)}}
	pa := w.Autoscaler(w.key)
	if around.Gone = pa == nil; around.Gone {
		return around
	}
	rev, parsed := &around.Revision, w.parse(pa)
	s := parsed.settings
	rev.Settings, rev.Stored, rev.Replicas = parsed.chosen, w.storedOn(pa, now), w.replicas(pa)
	rev.MinScale, rev.MaxScale = pa.ScaleBounds(w.config.Load().knative)
	rev.Concurrency = int32(plausible.Within(pa.Spec.ContainerConcurrency, plausible.LargestLoad))
	rev.Initialized, rev.Failed = pa.Status.IsScaleTargetInitialized(), failed(pa)
	if buffer.Enabled(decide.PodBuffer(s)) && w.DrainingLoad != nil {
		rev.Pods.DrainingLoad = w.DrainingLoad(w.key)
	}
	if decide.HasFibers(s) && w.Pools.Err() == nil {
		rev.Pool = cmp.Or(w.pool(w.key), &v1alpha1.FiberPool{})
	}
	around.Deployment = w.progress(pa, now)
	if s.Mode == settings.Observe {
		around.PanicWindow, around.Remote = parsed.panicWindow, !w.scalers.Owns(w.key)
	}
	if revision := w.Revision(w.key); revision != nil {
		around.Timeout = seconds(ptr.Deref(revision.Spec.TimeoutSeconds, 0))
		if parsed.followsTraffic() {
			around.Traffic = w.traffic(revision, parsed.chosen, now)
		}
		if !decide.Off(s) {
			around.Succession = w.succession(revision, pa, rev.Pods, now)
		}
	}
	return around
}

// progress reads a Revision's Deployment, which the cache may not have yet.
func (v *View) progress(pa *autoscalingv1alpha1.PodAutoscaler, now time.Time) decide.Deployment {
	d := decide.Deployment{
		Created: plausible.NotAfter(pa.CreationTimestamp.Time, now), ProgressDeadline: deploymentconfig.ProgressDeadlineDefault,
		Progressing: !pa.Status.IsScaleTargetInitialized(),
	}
	if deployment := v.deployment(keyOf(pa)); deployment != nil {
		d.ProgressDeadline = cmp.Or(seconds(int64(ptr.Deref(deployment.Spec.ProgressDeadlineSeconds, 0))), d.ProgressDeadline)
		if completed, known := kube.Completed(deployment); known {
			d.Progressing = !completed
		}
	}
	return d
}

// deploymentChanged announces a Revision whose pods have all been ready for the first time.
func (v *View) deploymentChanged(previous, deployment *appsv1.Deployment) {
	if previous == nil {
		return
	}
	before, _ := kube.Completed(previous)
	if completed, _ := kube.Completed(deployment); completed && !before {
		v.announce(deployment.Namespace, revisionKey(deployment).Name)
	}
}

func seconds(n int64) time.Duration {
	return time.Duration(plausible.Within(n, math.MaxInt32)) * time.Second
}

// Buffered returns the replica count and bounds of a Revision that has a buffer of pods, and false for any other.
func (v *View) Buffered(key types.NamespacedName) (replicas, minScale, maxScale int32, ok bool) {
	pa := v.Autoscaler(key)
	if pa == nil {
		return 0, 0, 0, false
	}
	s, _ := v.Settings(pa)
	minScale, maxScale = pa.ScaleBounds(v.config.Load().knative)
	return v.replicas(pa), minScale, maxScale, buffer.Enabled(decide.PodBuffer(s))
}

func (v *View) replicas(pa *autoscalingv1alpha1.PodAutoscaler) int32 {
	if deployment := v.deployment(keyOf(pa)); deployment != nil {
		return replicasOf(deployment)
	}
	return plausible.Within(pa.Status.GetDesiredScale(), plausible.LargestLoad)
}

// failed reports whether Knative has given up on the Revision's first pod.
func failed(pa *autoscalingv1alpha1.PodAutoscaler) bool {
	return !pa.Status.IsScaleTargetInitialized() && pa.Status.IsInactive() && pa.Status.ServiceName != ""
}

// starting reports whether the Revision has yet to turn Ready for the first time, and still can.
func starting(pa *autoscalingv1alpha1.PodAutoscaler) bool {
	return pa != nil && !pa.Status.IsScaleTargetInitialized() && !failed(pa)
}

func summarize(pods []*corev1.Pod, now time.Time) decide.Pods {
	var summary decide.Pods
	var startups []time.Duration
	for _, pod := range pods {
		ready, unschedulable := kube.Ready(pod), kube.Unschedulable(pod)
		switch {
		case kube.Finished(pod):
		case pod.DeletionTimestamp != nil:
			summary.Terminating++
		case ready != nil:
			summary.Ready++
		case unschedulable != nil:
			summary.Unplaced, summary.Unschedulable = summary.Unplaced+1, max(summary.Unschedulable, unschedulable.Message)
		case slices.ContainsFunc(pod.Status.ContainerStatuses, crashed) || slices.ContainsFunc(pod.Status.InitContainerStatuses, crashed):
			summary.Crashed++
		default:
			summary.Starting++
		}
		if ready == nil {
			continue
		}
		if ready.LastTransitionTime.After(summary.LastReady) {
			summary.LastReady = plausible.NotAfter(ready.LastTransitionTime.Time, now)
		}
		// A pod that got ready a second time says nothing about starting.
		const longestStartup = time.Hour
		// The time until a node took it was a wait for room.
		took := ready.LastTransitionTime.Sub(cmp.Or(pod.Status.StartTime, &pod.CreationTimestamp).Time)
		if took < longestStartup && !slices.ContainsFunc(pod.Status.ContainerStatuses, restarted) {
			startups = append(startups, max(took, time.Second))
		}
	}
	if summary.Unplaced > 0 {
		summary.Lacks = strings.Join(placement.Lacks(summary.Unschedulable), " and ")
	}
	if len(startups) > 0 {
		slices.Sort(startups)
		summary.Startup = startups[(len(startups)-1)/2]
	}
	return summary
}

func restarted(status corev1.ContainerStatus) bool { return status.RestartCount > 0 }

// crashed includes a container that cannot begin to start. Its pod holds its room all the same.
func crashed(status corev1.ContainerStatus) bool {
	waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{}).Reason
	return !status.Ready && restarted(status) || slices.Contains([]string{"ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"}, waiting)
}
