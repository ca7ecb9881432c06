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
	return decide.Surroundings{Revision: w.state(), Traffic: w.traffic(), Split: w.split(), Gauges: w.gauges(now)}
}

func (world) Claim(ledger.Claim, time.Time) ledger.Allowance { return ledger.Unlimited() }

func (w world) state() decide.Revision {
	rev := decide.Revision{
		Settings: w.settings, MinScale: w.minScale, MaxScale: w.maxScale, Replicas: w.replicas, Initialized: w.initialized,
		Concurrency: int32(w.pa.Spec.ContainerConcurrency), Pods: decide.Pods{Ready: w.replicas}, InitializedAt: w.initializedAt, ActiveSince: w.activeAt,
	}
	if !w.fibers() && len(w.classes) > 0 {
		rev.Pods = w.classes[0].Pods()
	}
	rev.Pods.LastReady = w.lastReady
	var startup time.Duration
	if w.ready > 0 {
		startup = max(w.replay.options.Startup, time.Second) // A cluster's timestamps hold whole seconds.
	}
	if w.fibers() {
		w.pool.Status = v1alpha1.FiberPoolStatus{
			ReadyHomes: int32(w.ready), ReadyFibers: int32(w.readySlots) / w.settings.Fibers.RequestsPerFiber,
			HomeStartupSeconds: int64(startup.Seconds()), Conditions: sidecarAtWork,
		}
		rev.Pool = &w.pool
	} else {
		rev.Pods.Startup = startup
	}
	return rev
}

func (w world) traffic() inherit.Traffic {
	t, revisions := inherit.Traffic{Revision: w.key.Name}, w.replay.revisions
	if len(revisions) == 1 || w.revision == revisions[0] {
		return t
	}
	t.Routes = []inherit.Route{{Spec: inherit.Shares{w.key.Name: 1}, Status: inherit.Shares{w.replay.serving.key.Name: 1}, Ready: true}}
	t.Sources = map[string]inherit.Source{}
	for _, v := range revisions {
		if v.headroom != nil {
			t.Sources[v.key.Name] = v.headroom.Report().Source
		}
	}
	return t
}
