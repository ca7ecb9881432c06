// Package explanation is the autoscaler's answer to headroom explain. The JSON of its types is a format to keep.
package explanation

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// Where the autoscaler answers. The port serves nothing else, so the right to reach it gives nothing else away.
const (
	Scheme = "http"
	Port   = "8010"
	Path   = "/headroom/v1/decisions"
	// Service leads to the port, and the Role of the same name to the Service.
	Service = "headroom-explain"
	// Replicas selects the autoscaler's Pods. Any of them answers for all.
	Replicas = "app=autoscaler"
)

const (
	// UIDs is the query's parameter: those of Revisions, with commas. Only one who may read a Revision knows its UID.
	UIDs = "uids"
	// MostUIDs keeps a query's URL within the 8 kB that proxies take.
	MostUIDs = 150
)

// Answer has the Decisions for those of a query's Revisions that some replica scales.
type Answer struct {
	Decisions map[types.UID]*Decision `json:"decisions"`
	// Failures name the replicas whose Decisions may be missing, and say why.
	Failures []string `json:"failures,omitempty"`
}

// Decision is the autoscaler's latest for one Revision.
type Decision struct {
	// Autoscaler is the Pod that made it.
	Autoscaler string         `json:"autoscaler,omitempty"`
	Pods       decide.Sum     `json:"pods"`
	Fibers     *decide.Fibers `json:"fibers,omitempty"`
	Pool       *Pool          `json:"pool,omitempty"`
	Move       *Move          `json:"move,omitempty"`
	// WaitingFor says what keeps the Revision unready, if Headroom does.
	WaitingFor string `json:"waitingFor,omitempty"`
	// Room tells of pods that wait for room on the nodes, and of spare pods that give way.
	Room []string `json:"room,omitempty"`
	// Ranks divides the pods that it asks for by how firmly they hold their room.
	Ranks decide.Ranks `json:"ranks,omitzero"`
	// Path is empty where the activators are left to Knative.
	Path decide.Path `json:"path,omitzero"`
	Gain
	// Stage is empty while Headroom has failed.
	Stage   string  `json:"stage,omitempty"`
	Profile Profile `json:"profile,omitzero"`
	Auto    *Auto   `json:"auto,omitempty"`
	// Schedule tells of the next window of scale-schedule.
	Schedule decide.Outlook `json:"schedule,omitzero"`
	// Gauges are those of scale-on.
	Gauges []decide.Reading `json:"gauges,omitempty"`
	// WarmFor is the warm-for-percentage whose pods are all ready.
	WarmFor  float64   `json:"warmFor,omitempty"`
	Parked   bool      `json:"parked,omitempty"`
	Warnings []Warning `json:"warnings,omitempty"`
	// Mode is the scaler-mode.
	Mode string `json:"mode,omitempty"`
	// Settings says where each comes from.
	Settings []settings.Origin `json:"settings,omitempty"`
	// IfActive is set in observe mode.
	IfActive *Estimate `json:"ifActive,omitempty"`
	// IfStock is set in active mode, once a Revision without fibers has had pods or requests. Its totals are for the time of the Decision's.
	IfStock *Estimate `json:"ifStock,omitempty"`
}

// Gain is how requests have fared and what that has cost, by which to compare two modes.
type Gain struct {
	// Waits is nil until a request has come.
	Waits *signals.Waits `json:"waits,omitempty"`
	// Cost is nil while Headroom has failed.
	Cost *decide.Cost `json:"cost,omitempty"`
}

// Estimate is what a Revision would have in another mode.
type Estimate struct {
	Pods   decide.Sum     `json:"pods"`
	Fibers *decide.Fibers `json:"fibers,omitempty"`
	Gain
}

// Profile is what is known of the workload. A term that is not known is left out.
type Profile struct {
	RequestsPerSecond float64 `json:"requestsPerSecond,omitempty"`
	UsualSeconds      float64 `json:"usualSeconds,omitempty"`
	LongestSeconds    float64 `json:"longestSeconds,omitempty"`
	StartupSeconds    float64 `json:"startupSeconds,omitempty"`
}

// Auto is what scale-buffer: auto has learned.
type Auto struct {
	// ServiceSeconds is 0 until a request has ended.
	ServiceSeconds float64 `json:"serviceSeconds,omitempty"`
	StartupSeconds float64 `json:"startupSeconds"`
	// Margin is how many times as many requests have waited as were expected to. Above 1 it widens the margin.
	Margin  float64  `json:"margin"`
	Seasons []Season `json:"seasons,omitempty"`
}

// Season is a period at which the load rises.
type Season struct {
	PeriodSeconds float64 `json:"periodSeconds"`
	// Next is when its next rise begins.
	Next time.Time `json:"next"`
	// Rise is how much load that adds.
	Rise float64 `json:"rise"`
}

// Pool is what the grant sidecar has made of the decision on fibers.
type Pool struct {
	ReadyFibers int32 `json:"readyFibers"`
	ReadyHomes  int32 `json:"readyHomes"`
	// WaitingFor is why not all homes serve.
	WaitingFor string `json:"waitingFor,omitempty"`
}

// Move is a traffic move towards the Revision.
type Move struct {
	Phase string    `json:"phase"`
	Since time.Time `json:"since"`
	From  []string  `json:"from"`
	// Deadline is when the phase ends at the latest.
	Deadline time.Time `json:"deadline,omitzero"`
	// WaitingFor says what keeps a gradual rollout from its next step, if Headroom does.
	WaitingFor string `json:"waitingFor,omitempty"`
}

// Warning is something that is wrong now. Its Reason is that of an Event.
type Warning struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}
