package simulator

import (
	"time"

	deploymentconfig "knative.dev/serving/pkg/deployment"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

const (
	// deactivation is how long Knative takes to remove the last pod when the activator is in the path already.
	deactivation = 3 * time.Second
	// activationTimeout is how long it keeps pods that are no longer wanted, if none of them gets ready.
	activationTimeout = deploymentconfig.ProgressDeadlineDefault + 30*time.Second
	// unknown is Knative's answer without metrics.
	unknown = -1
)

// activity is the PodAutoscaler's condition Active.
type activity int

const (
	inactive activity = iota
	activating
	active
)

// status is what Knative's reconciler keeps of a Revision. That reads the wall clock, and so cannot be replayed.
type status struct {
	replicas      int32
	initialized   bool
	initializedAt time.Time
	activity      activity
	activityAt    float64
}

// reconcile is what a pod's readiness sets off. Only a Revision that waits to turn Ready needs a new decision for it.
func (v *revision) reconcile() {
	if v.headroom != nil && !v.initialized {
		v.refresh()
	} else {
		v.apply()
	}
}

func (v *revision) apply() {
	wanted, applies := v.bounded()
	if applies {
		v.replicas = wanted
	}
	if v.fibers() {
		f := v.headroom.Report().Fibers
		v.pool.Spec = v1alpha1.FiberPoolSpec{Fibers: f.Total, Homes: f.Homes, HomeSize: f.HomeSize, MaxFibers: v.settings.Fibers.Max}
	}
	v.choosePath(wanted)
	v.resize(false)

	enough := v.readyPods() >= v.leastPods(1) && (v.initialized || v.headroom == nil || !v.headroom.Report().State.Plan.HoldsReadiness())
	next := activating
	if wanted == 0 || wanted == unknown && v.activity == inactive {
		next = inactive
	} else if enough {
		next = active
	}
	if next != v.activity {
		v.activity, v.activityAt = next, v.replay.now
	}
	if s := v.service; enough && !v.initialized {
		v.initialized, v.initializedAt = true, v.replay.clock()
		s.serving.setReachable(false)
		s.serving = v
		s.plotCapacity()
	}
}

func (v *revision) leastPods(least int32) int32 {
	if !v.initialized {
		return max(v.minScale, v.spec.InitialScale, 1)
	}
	return max(v.minScale, least)
}

// bounded returns the replica count that Knative makes of the answer, and whether it sets that yet.
func (v *revision) bounded() (pods int32, applies bool) {
	if v.desired == unknown && v.activity != activating {
		return unknown, false
	}
	if pods = max(v.desired, v.leastPods(0)); v.maxScale > 0 {
		pods = min(pods, v.maxScale)
	}
	if pods > 0 || v.headroom != nil && (v.headroom.Report().Release.Last || v.headroom.Report().RemovesPods) {
		return pods, true
	}
	lasted := func(since float64, d time.Duration) bool { return v.replay.now-since >= d.Seconds() }
	switch grace := v.config.ScaleToZeroGracePeriod; {
	case v.activity == activating && !lasted(v.activityAt, activationTimeout):
		return unknown, false
	case v.activity == activating:
		return 0, true
	case v.activity == active && !lasted(v.activityAt, v.spec.StableWindow):
		return 1, true
	case v.activity == active:
		return 0, false
	default:
		return 0, lasted(v.activityAt, max(v.retention, deactivation)) && lasted(v.proxiedAt, grace)
	}
}
