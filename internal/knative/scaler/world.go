// Package scaler joins Headroom's policies to Knative's autoscaler. A Scaler
// decides for one Revision, around an unchanged KPA, and writes nothing: the
// cluster and the simulator each give it a World and act on its Report.
package scaler

import (
	"time"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/policy/auto"
	"github.com/headroom/headroom/pkg/policy/buffer"
	"github.com/headroom/headroom/pkg/policy/inherit"
	"github.com/headroom/headroom/pkg/policy/room"
)

// World is what a Scaler can know beyond metrics. No method may block.
type World interface {
	// Revision is read for every decision.
	Revision() Revision
	// Traffic is read only where inheritance is on.
	Traffic() inherit.Traffic
	// Room is read only when Headroom has pods to add.
	Room() room.Snapshot
}

// Revision is the state of the Revision that is being scaled.
type Revision struct {
	Settings settings.Settings
	// MinScale and MaxScale are Knative's bounds in force. A MaxScale of 0 is none.
	MinScale, MaxScale int32
	// Replicas is the Deployment's replica count.
	Replicas int32
	Pods     Pods
	// Initialized means that Knative has let the Revision turn Ready.
	Initialized bool
	// Failed means that Knative gave up waiting for that.
	Failed bool
	// Pool is the Revision's FiberPool. It is empty if there is none yet, and nil if that cannot be known.
	Pool *v1alpha1.FiberPool
	// Stored is what an earlier autoscaler left. It is read once.
	Stored State
}

// Pods sums up a Revision's pods.
type Pods struct {
	Ready int32
	// Startup is how long its pods took from creation to readiness, or 0 if none is ready.
	Startup time.Duration
	// LastReady is when the latest pod got ready.
	LastReady time.Time
	// Unschedulable is the scheduler's message about a pod that it cannot place.
	Unschedulable string
	// DrainingLoad is the requests that an activator counts although terminating pods serve them.
	DrainingLoad float64
}

// State is what must outlive an autoscaler. Its JSON is a format to keep.
type State struct {
	Plan inherit.Plan `json:"plan,omitzero"`
	// Learned is the memory of scale-buffer: auto.
	Learned auto.Summary `json:"learned,omitzero"`
}

// bound applies max-scale.
func (r Revision) bound(pods int32) int32 {
	if r.MaxScale > 0 {
		return min(pods, r.MaxScale)
	}
	return pods
}

func (r Revision) hasFibers() bool { return r.Settings.Fibers.Template != "" }

// asStock reports whether nothing of Headroom's is turned on.
func (r Revision) asStock() bool {
	return !r.Settings.Inherit.Enabled && !buffer.Enabled(r.Settings.Buffer) && !r.hasFibers()
}

// podBuffer is the buffer of pods: on a fiber Revision, scale-buffer counts fibers.
func (r Revision) podBuffer() settings.Buffer {
	if r.hasFibers() {
		return settings.Buffer{}
	}
	return r.Settings.Buffer
}
