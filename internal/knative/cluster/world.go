package cluster

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/decide"
	"github.com/headroom/headroom/internal/knative/scaler"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/policy/buffer"
)

// world is the View as one Scaler sees it. Only that Scaler calls it, one call at a time.
type world struct {
	*View
	key types.NamespacedName

	// The annotations are parsed again only when one of these two is another object.
	parsedFrom *autoscalingv1alpha1.PodAutoscaler
	parsedWith *config
	settings   settings.Settings
	stored     decide.State
}

// World returns the surroundings of one Revision.
func (v *View) World(key types.NamespacedName) scaler.World { return &world{View: v, key: key} }

func (w *world) Look(time.Time) decide.Surroundings {
	around := decide.Surroundings{Revision: w.revision()}
	if decide.FollowsTraffic(around.Revision.Settings) {
		around.Traffic = w.Traffic()
	}
	around.Room = w.Room()
	return around
}

func (w *world) revision() decide.Revision {
	pa, config := w.Autoscaler(w.key), w.config.Load()
	rev := decide.Revision{Pods: summarize(w.Pods(w.key), w.now())}
	if pa == nil {
		return rev
	}
	if pa != w.parsedFrom || config != w.parsedWith {
		w.parsedFrom, w.parsedWith = pa, config
		w.settings, _ = config.defaults.WithAnnotations(pa.Annotations)
		w.stored = w.storedOn(pa)
	}
	rev.Settings, rev.Stored = w.settings, w.stored
	rev.MinScale, rev.MaxScale = pa.ScaleBounds(config.knative)
	rev.Replicas = w.replicas(pa)
	rev.Initialized, rev.Failed = pa.Status.IsScaleTargetInitialized(), failed(pa)
	if hasPodBuffer(w.settings) && w.DrainingLoad != nil {
		rev.Pods.DrainingLoad = w.DrainingLoad(w.key)
	}
	if w.settings.Fibers.Template != "" && w.Pools.Err() == nil {
		if rev.Pool = w.pool(w.key); rev.Pool == nil {
			rev.Pool = &v1alpha1.FiberPool{}
		}
	}
	return rev
}

func hasPodBuffer(s settings.Settings) bool {
	return buffer.Enabled(s.Buffer) && s.Fibers.Template == ""
}

// Buffered returns the replica count and bounds of a Revision that has a buffer of pods, and false for any other.
func (v *View) Buffered(key types.NamespacedName) (replicas, minScale, maxScale int32, ok bool) {
	pa := v.Autoscaler(key)
	if pa == nil {
		return 0, 0, 0, false
	}
	s, _ := v.Settings(pa)
	minScale, maxScale = pa.ScaleBounds(v.config.Load().knative)
	return v.replicas(pa), minScale, maxScale, hasPodBuffer(s)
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
		if c := kube.Unschedulable(pod); c != nil {
			summary.Unschedulable = max(summary.Unschedulable, c.Message)
		}
		ready := kube.Ready(pod)
		if ready == nil {
			continue
		}
		summary.Ready++
		if ready.LastTransitionTime.After(summary.LastReady) {
			summary.LastReady = plausible.NotAfter(ready.LastTransitionTime.Time, now)
		}
		// A pod that got ready a second time says nothing about starting.
		const longestStartup = time.Hour
		took := ready.LastTransitionTime.Sub(pod.CreationTimestamp.Time)
		if took < longestStartup && !slices.ContainsFunc(pod.Status.ContainerStatuses, restarted) {
			startups = append(startups, max(took, time.Second))
		}
	}
	if len(startups) > 0 {
		slices.Sort(startups)
		summary.Startup = startups[(len(startups)-1)/2]
	}
	return summary
}

func restarted(status corev1.ContainerStatus) bool { return status.RestartCount > 0 }
