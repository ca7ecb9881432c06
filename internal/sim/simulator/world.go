package simulator

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// world is all that a UniScaler learns of the replay beyond its metrics. It
// holds only what a cluster would show: no duration, and nothing of the future.
type world struct{ *revision }

var sidecarAtWork = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}

func (w world) ReadyCount() (int, error)    { return int(w.readyPods()), nil }
func (w world) NotReadyCount() (int, error) { return int(w.replicas - w.readyPods()), nil }

func (w world) Look(now time.Time) decide.Surroundings {
	return decide.Surroundings{Revision: w.state(), Traffic: w.traffic(), Split: w.split(), Gauges: w.gauges(now), Timeout: w.service.Options.Timeout}
}

func (w world) Claim(claim ledger.Claim, now time.Time) ledger.Allowance {
	if w.replay.gpus.limit == 0 {
		return ledger.Unlimited()
	}
	if claim != w.claim {
		w.claim, w.replay.gpus.news = claim, true
	}
	pods := w.pods()
	return w.claimant.Claim(claim, ledger.Situation{
		Pods: ledger.Pods{Asked: w.replicas, Existing: int32(w.asked()), Ready: pods.Ready, Unplaced: pods.Unplaced, Terminating: pods.Terminating},
		Wait: w.onNodes.Wait, Yield: w.onNodes.Yield,
	}, now)
}

func (w world) pods() decide.Pods {
	if w.fibers() {
		return decide.Pods{Ready: w.replicas, LastReady: w.lastReady}
	}
	pods := decide.Pods{
		Ready: w.count[ready], Starting: w.count[starting], Unplaced: w.count[pending], Terminating: w.count[draining] + w.count[drained], LastReady: w.lastReady,
	}
	if pods.Unplaced > 0 {
		pods.Unschedulable, pods.Lacks = "Insufficient "+gpu, gpu
	}
	return pods
}

func (w world) state() decide.Revision {
	rev := decide.Revision{
		Settings: w.settings, MinScale: w.minScale, MaxScale: w.maxScale, Retention: w.retention, Replicas: w.replicas, Pods: w.pods(),
		Concurrency: int32(w.pa.Spec.ContainerConcurrency), Initialized: w.initialized, InitializedAt: w.initializedAt, Activating: w.activity == activating,
	}
	if w.headroom != nil {
		rev.Stored = w.headroom.Report().State // The Meter takes from it what it has not measured.
	}
	if w.activity == active {
		rev.ActiveSince = timeAt(w.activityAt)
	}
	var startup time.Duration
	if o := &w.service.Options; len(w.ready) > 0 || w.initialized { // Its deploy has shown it.
		startup = max((o.Startup+o.slowestStartup())/2, time.Second) // The median. A cluster's timestamps hold whole seconds.
	}
	if w.fibers() {
		w.pool.Status = v1alpha1.FiberPoolStatus{
			ReadyHomes: w.count[ready], ReadyFibers: int32(w.readySlots) / w.settings.Fibers.RequestsPerFiber,
			HomeStartupSeconds: int64(startup.Seconds()), Conditions: sidecarAtWork,
		}
		rev.Pool = &w.pool
	} else {
		rev.Pods.Startup = startup
	}
	return rev
}

func (w world) traffic() inherit.Traffic {
	revisions := w.service.revisions
	t := inherit.Traffic{Revision: w.key.Name, Routes: []inherit.Route{{Spec: revisions[len(revisions)-1].allTraffic, Status: w.service.serving.allTraffic, Ready: true}}}
	if w.revision == revisions[0] {
		return t
	}
	t.Sources = map[string]inherit.Source{}
	for _, v := range revisions {
		if v.headroom != nil {
			t.Sources[v.key.Name] = v.headroom.Report().Source
		}
	}
	return t
}
