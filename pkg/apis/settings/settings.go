// Package settings parses Headroom's annotations on Revisions, Services and Namespaces, and
// their defaults in config-autoscaler. A bad value never fails: it is reported as a
// Problem and the next level applies. Only a bad scaler-mode has an effect: it counts as observe.
package settings

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// Prefix turns the name of a setting into its annotation.
const Prefix = "autoscaling.knative.dev/"

// LevelPrefix takes the place of Prefix on a Namespace, and on a Service's own metadata, where Knative's webhook refuses that.
const LevelPrefix = "headroom.dev/"

// FiberLimit is the most fibers that one Revision can have.
const FiberLimit = 4096

// HomeLimit is the most fibers in one home. Each takes one of the ports from 30000 to 32767.
const HomeLimit = 2768

// Settings are the values in force for one Revision.
type Settings struct {
	Buffer  Buffer
	Inherit Inherit
	Fibers  Fibers
	Mode    Mode
	Floors  Floors
	Queue   Queue
	// SpareLimit is the most that the pods which give way may hold in the Revision's namespace. It may be nil.
	SpareLimit *SpareLimit
	Locks      Locks
}

// SpareLimit has a quantity for each resource that it limits, by the name that a pod's requests have for it, or "pods".
type SpareLimit struct{ Most corev1.ResourceList }

// Queue is a value of one-queue.
type Queue int

const (
	// OneWhereItHelps has one activator in the path where the division of pods would make requests wait.
	OneWhereItHelps Queue = iota
	// One has one there while it can carry the load.
	One
	// Divided leaves the activators to Knative.
	Divided
)

// Floors are the settings that ask for replicas regardless of how many requests there are.
type Floors struct {
	// ServiceMin is for all the Revisions of a Service together.
	ServiceMin int32
	// Schedule is nil without a scale-schedule.
	Schedule *Schedule
	// ScaleOn is nil without a scale-on.
	ScaleOn  *ScaleOn
	Endpoint Endpoint
}

// Mode says whether the other settings apply.
type Mode int

const (
	// Active applies the settings.
	Active Mode = iota
	// Observe leaves the decisions to stock Knative, and estimates what Active would do.
	Observe
	// Stock leaves the decisions to stock Knative, and learns nothing.
	Stock
)

var modeNames = []string{Active: "active", Observe: "observe", Stock: "stock"}

// String returns the value of scaler-mode.
func (m Mode) String() string { return modeNames[m] }

// Amount is a count, or a percentage of something.
type Amount struct {
	Value   float64
	Percent bool
}

// Of returns the count, or the percentage of whole rounded up.
func (a Amount) Of(whole int32) int32 {
	if a.Percent {
		return round.Up(float64(whole) * a.Value / 100)
	}
	return int32(a.Value)
}

// Buffer is the spare capacity to keep above demand.
type Buffer struct {
	// Size is zero with Auto.
	Size Amount
	// Auto sizes the buffer so that about WaitPercent of the requests wait.
	Auto        bool
	WaitPercent float64
	// WaitTime is how long a request may wait before it counts as waiting: for Auto, and in all figures.
	WaitTime time.Duration
	// Min is the least that a percentage or Auto comes to.
	Min int32
	// Max is the most that any buffer comes to, or math.MaxInt32 for no bound.
	Max int32
	// ReleaseWhenIdle lets a Revision without demand go to zero.
	ReleaseWhenIdle bool
	// KeepsRoom means that spare pods do not give their room to other Revisions' pods.
	KeepsRoom bool
	// KeepWarm is how long after its last request a Revision keeps its last pod, as spare.
	KeepWarm time.Duration
}

// Inherit governs how a Revision is sized for traffic that it takes over.
type Inherit struct {
	Enabled bool
	// Timeout is how long to wait for pods, beyond their start-up, before going on with fewer.
	Timeout time.Duration
	// Surge is how many more pods than the load needs a gradual rollout may have. Nil is no limit.
	Surge *Amount
	// Unpaced leaves the steps of a gradual rollout to Knative's timer, whatever the pods.
	Unpaced bool
	// WarmFor is the percentage of its Service's load that the Revision is kept sized for.
	WarmFor float64
	// ColdCanary sizes the two Revisions of a KServe canary for their shares alone, and not for a promotion or a rollback.
	ColdCanary bool
}

// Fibers governs fiberd capacity.
type Fibers struct {
	// Template is the zygote, as registry/path@sha256:…. Empty turns fibers off.
	Template         string
	Min, Max         int32
	PerHome          int32
	Memory           *resource.Quantity
	Mode             v1alpha1.FiberMode
	RequestsPerFiber int32
	IdleTimeout      time.Duration
}

// Problem is a setting that was ignored or overruled.
type Problem struct {
	// Key is the annotation or ConfigMap key as the user wrote it.
	Key string
	// Message names the key, the value and what is allowed.
	Message string
	// Locked means that a farther level's lock has overruled it.
	Locked bool
}

// Reason is that of the Problem's Warning.
func (p Problem) Reason() string {
	if p.Locked {
		return "SettingLocked"
	}
	return "InvalidSetting"
}

// HomeSize is the most fibers that one of the Revision's homes gets.
func (f Fibers) HomeSize() int32 { return min(f.PerHome, f.Max, HomeLimit) }
