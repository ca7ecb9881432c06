package cluster

import (
	"cmp"
	"math"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/apis"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	deploymentconfig "knative.dev/serving/pkg/deployment"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/knative/placement"
	"github.com/headroom/headroom/internal/knative/quota"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/scaling"
)

// world is the View as one Scaler sees it. Only that Scaler calls it, one call at a time.
type world struct {
	*View
	key      types.NamespacedName
	startups startups
	claimant ledger.Claimant
	// family is kept from a Look for the Claim of the same decision.
	family family
}

// World returns the surroundings of one Revision.
func (v *View) World(key types.NamespacedName) scaling.World {
	return &world{View: v, key: key, startups: startups{}, claimant: ledger.NewClaimant(key.Name)}
}

// Look implements scaling.World.
func (w *world) Look(now time.Time) decide.Surroundings {
	pods := w.Pods(w.key)
	around := decide.Surroundings{Revision: decide.Revision{Pods: countPods(pods, now).Pods}}
	pa := w.Autoscaler(w.key)
	if around.Gone = pa == nil; around.Gone {
		return around
	}
	rev, parsed := &around.Revision, w.parse(pa)
	s := parsed.settings
	rev.Settings, rev.Stored, rev.Replicas = parsed.chosen, w.storedOn(pa, now), w.replicas(pa)
	rev.MinScale, rev.MaxScale = pa.ScaleBounds(w.config.Load().knative)
	config := w.config.Load().knative
	rev.Retention, rev.StaysUp = config.ScaleToZeroPodRetentionPeriod, !config.EnableScaleToZero
	if own, set := pa.ScaleToZeroPodRetention(); set {
		rev.Retention = own
	}
	rev.Concurrency = int32(plausible.Within(pa.Spec.ContainerConcurrency, plausible.LargestLoad))
	rev.Initialized, rev.Failed = pa.Status.IsScaleTargetInitialized(), failed(pa)
	rev.Activating = (!rev.Initialized || rev.Pods.Ready < max(rev.MinScale, 1)) && pa.Status.IsActivating()
	noteTimes(rev, pa, now)
	if rev.Pods.Unplaced > 0 {
		rev.Pods.Lacks = strings.Join(placement.Lacks(rev.Pods.Unschedulable), " and ")
	}
	rev.Pods.OverQuota = !rev.Initialized && quota.Exceeded(kube.Refusal(w.Deployment(w.key)))
	if decide.HasFibers(s) && w.Pools.Err() == nil {
		rev.Pool, around.HomeYield = cmp.Or(w.pool(w.key), &v1alpha1.FiberPool{}), w.nodeAnswer(homesOf(w.key), now).Yield
	}
	around.Deployment = w.progress(pa, now)
	rev.Pods.Startup = w.startups.median(pods, firstStart(rev, around.Deployment))
	around.Metric, around.ClusterActivators = parsed.metric, w.activatorCount.Load()
	around.Remote = s.Mode == settings.Observe && !w.scalers.Owns(w.key)
	if w.family = w.familyOf(w.key); w.family.self != nil {
		around.Timeout = seconds(ptr.Deref(w.family.self.Spec.TimeoutSeconds, 0))
		if name := pa.Labels[kube.InferenceServiceLabel]; name != "" {
			rev.Owner = "the InferenceService " + name // KServe overwrites its Service.
		}
		rev.Pods.Lapsed, rev.Pods.Stuck = countLapsed(pods, rev.Pods, around.Timeout, now)
		if parsed.chosen.Mode != settings.Stock && !decide.Off(parsed.chosen) {
			around.Traffic = w.family.traffic(parsed.chosen, now)
		}
		if !decide.Off(s) {
			around.Family = w.family.summary(pa, rev.Pods.Ready, now)
		}
	}
	if len(pods) == 0 {
		w.family = family{} // It may be parked, and then no Claim follows to free the list.
	}
	if chosen := parsed.chosen; chosen.Mode != settings.Stock {
		if chosen.Floors.ServiceMin > 0 {
			around.Split = w.split(pa)
		}
		if decide.ScalesOnGauges(chosen) && w.ReadGauges != nil && w.scalers.Owns(w.key) {
			around.Gauges = w.ReadGauges(ownPods(pa, pods), chosen.Floors, now)
		}
	}
	return around
}

// noteTimes reads when the PodAutoscaler's conditions last changed.
func noteTimes(rev *decide.Revision, pa *autoscalingv1alpha1.PodAutoscaler, now time.Time) {
	if rev.Initialized {
		rev.InitializedAt = changedAt(pa, autoscalingv1alpha1.PodAutoscalerConditionScaleTargetInitialized, now)
	}
	if at := changedAt(pa, autoscalingv1alpha1.PodAutoscalerConditionActive, now); rev.Failed {
		rev.FailedAt = at
	} else if pa.Status.IsActive() {
		rev.ActiveSince = at
	}
}

// changedAt returns when a condition last changed. A time in the future counts as unknown, and gives zero:
// if it were taken for the present, no wait that counts from it would ever end.
func changedAt(pa *autoscalingv1alpha1.PodAutoscaler, kind apis.ConditionType, now time.Time) time.Time {
	// GetCondition would copy it, on every tick.
	for i := range pa.Status.Conditions {
		if c := &pa.Status.Conditions[i]; c.Type == kind && c.LastTransitionTime.Inner.Sub(now) < plausible.Skew {
			return c.LastTransitionTime.Inner.Time
		}
	}
	return time.Time{}
}

// progress reads a Revision's Deployment, which the cache may not have yet.
func (v *View) progress(pa *autoscalingv1alpha1.PodAutoscaler, now time.Time) decide.Deployment {
	d := decide.Deployment{
		Created: plausible.NotAfter(pa.CreationTimestamp.Time, now), ProgressDeadline: deploymentconfig.ProgressDeadlineDefault,
		Progressing: !pa.Status.IsScaleTargetInitialized(),
	}
	if deployment := v.Deployment(keyOf(pa)); deployment != nil {
		d.ProgressDeadline = cmp.Or(seconds(int64(ptr.Deref(deployment.Spec.ProgressDeadlineSeconds, 0))), d.ProgressDeadline)
		if completed, known := kube.Completed(deployment); known {
			d.Progressing = !completed
		}
	}
	// A Revision that began to activate after its first deadline had passed is on a retry.
	if at := changedAt(pa, autoscalingv1alpha1.PodAutoscalerConditionActive, now); starting(pa) && at.Sub(d.Created) > d.ProgressDeadline {
		d.Retried = at
	}
	return d
}

// deploymentChanged announces a Revision whose pods have all been ready for the first time, or whose new size is outdated.
func (v *View) deploymentChanged(previous, deployment *appsv1.Deployment) {
	if previous == nil {
		return
	}
	before, _ := kube.Completed(previous)
	if completed, _ := kube.Completed(deployment); completed && !before || v.isOutdated(previous, deployment) {
		v.announce(deployment.Namespace, revisionOf(deployment).Name)
	}
}

// isOutdated reports whether a decision has gone back on a change of size before the cache showed that change.
// Knative's reconciler has then found nothing to do, and does not watch Deployments.
func (v *View) isOutdated(previous, deployment *appsv1.Deployment) bool {
	key, before := revisionOf(deployment), replicasOf(previous)
	if before == replicasOf(deployment) {
		return false
	}
	report := v.scalers.Report(key)
	return report != nil && report.Pods.Total == before && v.Mends(key)
}

func seconds(n int64) time.Duration {
	return time.Duration(plausible.Within(n, math.MaxInt32)) * time.Second
}

// Buffered returns the replica count and bounds of a Revision, and whether it has a buffer of pods.
func (v *View) Buffered(key types.NamespacedName) (replicas, minScale, maxScale int32, ok bool) {
	pa := v.Autoscaler(key)
	if pa == nil {
		return 0, 0, 0, false
	}
	s, _ := v.Settings(pa)
	minScale, maxScale = pa.ScaleBounds(v.config.Load().knative)
	if report := v.scalers.Report(key); report != nil {
		minScale = min(minScale, ptr.Deref(report.Least, minScale))
	}
	return v.replicas(pa), minScale, maxScale, decide.BuffersPods(s)
}

// Release says how a Revision that this replica scales is to give pods up.
func (v *View) Release(key types.NamespacedName) decide.Release {
	if report := v.scalers.Report(key); report != nil {
		return report.Release
	}
	return decide.Release{}
}

// Mends reports whether Headroom corrects stock Knative's faults for a Revision.
func (v *View) Mends(key types.NamespacedName) bool {
	pa := v.Autoscaler(key)
	return pa != nil && decide.Mends(v.parse(pa).settings)
}

func (v *View) replicas(pa *autoscalingv1alpha1.PodAutoscaler) int32 {
	if deployment := v.Deployment(keyOf(pa)); deployment != nil {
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
