package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FiberPool is the fiber capacity of the Revision with the same name. The
// autoscaler writes the spec and the grant sidecar writes the status.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=fp
// +kubebuilder:printcolumn:name="Fibers",type=integer,JSONPath=`.spec.fibers`
// +kubebuilder:printcolumn:name="ReadyFibers",type=integer,JSONPath=`.status.readyFibers`
// +kubebuilder:printcolumn:name="Homes",type=integer,JSONPath=`.spec.homes`
// +kubebuilder:printcolumn:name="ReadyHomes",type=integer,JSONPath=`.status.readyHomes`
// +kubebuilder:printcolumn:name="Limit",type=integer,JSONPath=`.spec.maxFibers`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type FiberPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FiberPoolSpec `json:"spec"`
	// +optional
	Status FiberPoolStatus `json:"status,omitzero"`
}

// FiberMode says how many requests a fiber serves in its life.
// +kubebuilder:validation:Enum=fresh;reuse
type FiberMode string

const (
	// FiberModeFresh clones a new fiber for every request.
	FiberModeFresh FiberMode = "fresh"
	// FiberModeReuse lets a fiber serve many requests.
	FiberModeReuse FiberMode = "reuse"
)

// FiberPoolSpec is the autoscaler's decision, with the settings that the sidecar and the gateway need.
type FiberPoolSpec struct {
	// Fibers is how many fibers there should be room for, spare ones included.
	// +kubebuilder:validation:Minimum=0
	Fibers int32 `json:"fibers"`
	// SpareFibers is how many of them are buffer.
	// +optional
	SpareFibers int32 `json:"spareFibers,omitempty"`
	// MinFibers is the Revision's min-fibers, or 0 while it is unreachable.
	// +optional
	MinFibers int32 `json:"minFibers,omitempty"`
	// MaxFibers limits the sum of the homes that serve.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4096
	MaxFibers int32 `json:"maxFibers"`
	// Homes is how many CapacityGrants should serve.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4096
	Homes int32 `json:"homes"`
	// HomeSize is the number of fibers in a home. The last homes are smaller where maxFibers demands it.
	// +kubebuilder:validation:Minimum=1
	HomeSize int32 `json:"homeSize"`

	// Gateways is how many pods of the Revision share the homes, and so the spare fibers.
	// +optional
	Gateways int32 `json:"gateways,omitempty"`

	// Template is the zygote, as registry/path@sha256:digest.
	Template string `json:"template"`
	// Memory is what one fiber may dirty.
	// +optional
	Memory *resource.Quantity `json:"memory,omitempty"`
	// Mode says whether a fiber serves one request or many.
	Mode FiberMode `json:"mode"`
	// RequestsPerFiber is how many requests a fiber serves at once.
	// +kubebuilder:validation:Minimum=1
	RequestsPerFiber int32 `json:"requestsPerFiber"`
	// IdleTimeoutSeconds is how long an idle fiber above the buffer is kept for reuse.
	IdleTimeoutSeconds int64 `json:"idleTimeoutSeconds"`
	// TimeoutSeconds is the Revision's request timeout, and so the longest that a home drains.
	TimeoutSeconds int64 `json:"timeoutSeconds"`
}

// Bounded returns the spec with each number in a range that is safe to compute with, whatever the CRD has let in.
func (s *FiberPoolSpec) Bounded() FiberPoolSpec {
	const mostFibers, year = 4096, 365 * 24 * 60 * 60
	b := *s
	for _, n := range []*int32{&b.Fibers, &b.SpareFibers, &b.MinFibers, &b.MaxFibers, &b.Homes} {
		*n = min(max(*n, 0), mostFibers)
	}
	b.HomeSize, b.RequestsPerFiber = max(b.HomeSize, 1), max(b.RequestsPerFiber, 1)
	b.IdleTimeoutSeconds, b.TimeoutSeconds = min(max(b.IdleTimeoutSeconds, 0), year), min(max(b.TimeoutSeconds, 0), year)
	return b
}

// HomeSizes returns the number of fibers in each wanted home, largest first.
func (s *FiberPoolSpec) HomeSizes() []int32 {
	var sizes []int32
	b := s.Bounded()
	left := b.MaxFibers
	for homes := min(b.Homes, b.MaxFibers); homes > 0; homes-- {
		size := min(b.HomeSize, left-(homes-1))
		sizes = append(sizes, size)
		left -= size
	}
	return sizes
}

// AnyRate is the HomeRequestsPerSecond of homes whose clone rate is no limit.
const AnyRate = 1_000_000

// ConditionReady is True when every wanted home serves, Unknown while homes
// start, and False with the cause when they cannot.
const ConditionReady = "Ready"

// FiberPoolStatus is what the sidecar has made of the spec.
type FiberPoolStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ReadyFibers is the sum of the homes in phase Ready.
	// +optional
	ReadyFibers int32 `json:"readyFibers"`
	// ReadyHomes is the number of homes in phase Ready.
	// +optional
	ReadyHomes int32 `json:"readyHomes"`
	// HomeStartupSeconds is how long the latest home took from its creation to its readiness.
	// +optional
	HomeStartupSeconds int64 `json:"homeStartupSeconds,omitempty"`
	// HomeRequestsPerSecond is how many requests a home's clone rate allows, as the gateways
	// have measured it. It is a million where requests hardly need Clones, and 0 while unknown.
	// +optional
	HomeRequestsPerSecond int32 `json:"homeRequestsPerSecond,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=name
	Homes []Home `json:"homes,omitempty"`
	// Backoff is set from the failure of a home until all wanted homes serve.
	// +optional
	Backoff *Backoff `json:"backoff,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// HomePhase is where a home is in its life.
type HomePhase string

const (
	// HomeStarting has not served yet.
	HomeStarting HomePhase = "Starting"
	// HomeReady takes new fibers.
	HomeReady HomePhase = "Ready"
	// HomeUnready has served, but does not pass the readiness test now.
	HomeUnready HomePhase = "Unready"
	// HomeDraining takes no new fibers and will be deleted.
	HomeDraining HomePhase = "Draining"
)

// Home is one CapacityGrant of the pool.
type Home struct {
	// Name is the name of the CapacityGrant.
	Name string `json:"name"`
	// Fibers is the most fibers that run there.
	Fibers int32 `json:"fibers"`
	// Phase is Starting, Ready, Unready or Draining.
	Phase HomePhase `json:"phase"`
	// PodUID identifies the home's Pod, and is the grant UID in its tokens.
	// +optional
	PodUID string `json:"podUID,omitempty"`
}

// Backoff delays the next attempt to make a home.
type Backoff struct {
	// Failures is the number of failed attempts in a row.
	Failures int32 `json:"failures"`
	// RetryAt is the earliest time for the next attempt.
	RetryAt metav1.Time `json:"retryAt"`
	// Reason is the cause of the last failure, as one word.
	Reason string `json:"reason"`
	// Message is the cause of the last failure, as its source reported it.
	Message string `json:"message"`
}
