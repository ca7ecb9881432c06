// Package scenario describes what happens to a cluster, and judges what stock
// Knative and Headroom made of it. It runs nothing: the virtual cluster and the real one do.
package scenario

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// Scenario is a cluster with Services that have run steadily until time 0, and the story of what happens then.
type Scenario struct {
	Cluster  Cluster
	Services []Service
	// Story is in order of time.
	Story []Event
	// Length is how long requests count. The load then turns even, and stays until the cluster has settled.
	Length time.Duration
	// Seed decides all that is left to chance, and so makes it the same for stock and for Headroom.
	Seed uint64
	// Expect is what this story should show beyond the checks that hold for all.
	Expect Expectation
}

// Cluster is what the Services share.
type Cluster struct {
	// Activators and Autoscalers are replica counts. Zero is one.
	Activators, Autoscalers int
	// GPUs has the number on each node.
	GPUs []int
	// HiddenNodes means that the autoscalers may not read the nodes, as with stock Knative's rights.
	HiddenNodes bool
	// Quotas limits the pods of some namespaces.
	Quotas map[string]int
	// WatchLag is the most that the autoscalers' watches are behind. Each has a lag of its own.
	WatchLag time.Duration
	// Settings are keys of config-autoscaler.
	Settings Settings
	// RolloutDuration is that of config-network, for the Services without one of their own.
	RolloutDuration time.Duration
}

// Service is a Knative Service, with the template of its first Revision and its load at time 0.
type Service struct {
	// Name is namespace/name.
	Name string
	Template
	Load
	RolloutDuration time.Duration
	// Tagged gives the latest Revision a tag. SecondRoute sends half of the load by another Route to the latest Revision.
	Tagged, SecondRoute bool
	// From, if it is set, is when the Service is created and its load begins.
	From time.Duration
	// Hostile means that the Service is there to disturb others. It must share no namespace and no GPUs with them.
	Hostile bool
}

// Unlimited is the Concurrency that Knative spells 0.
const Unlimited = -1

// Template is a Revision, and how its pods behave.
type Template struct {
	// Startup is how long the container takes to listen. A pod may take up to Spread longer.
	Startup, Spread time.Duration
	// HomeStartup is from the creation of a grant until its home is ready.
	HomeStartup time.Duration
	// Concurrency is containerConcurrency. Zero is one.
	Concurrency int
	GPUs        int
	// These are Knative's defaults if they are zero.
	Timeout, ProgressDeadline time.Duration
	// DefaultProbe leaves the readiness probe to Knative, so that the kubelet looks every 10 s in place of every second.
	DefaultProbe bool
	// UnreadyWhileBusy makes a pod fail its probe while it has a request.
	UnreadyWhileBusy bool
	// Cache, if it is set, makes each pod an engine. That runs requests while their Sizes fit into it, and lets the rest wait.
	Cache       int
	Flaw        Flaw
	Settings    Settings
	Annotations map[string]string
}

// Settings are autoscaling annotations without their prefix.
type Settings map[string]string

// Flaw is what is wrong with a Revision's pods.
type Flaw string

// The flaws, worded to follow "a Revision".
const (
	NeverStarts    Flaw = "whose pods never get ready"
	Crashes        Flaw = "whose pods crash"
	LaterPodsCrash Flaw = "whose pods crash but for the first"
	FirstPodFlaps  Flaw = "whose first pod's readiness flaps"
	WrongSelector  Flaw = "whose pods select no node"
	MissingVolume  Flaw = "whose pods lack a volume"
	AnswersErrors  Flaw = "that answers every request with an error at once"
)

// Load is requests that come on their own schedule, however long the earlier ones take.
type Load struct {
	PerSecond float64
	Work      time.Duration
	// Random makes the arrivals a Poisson process, and lets the work vary by half.
	Random bool
	// Heavy is the share of requests whose Size is 100 in place of 1.
	Heavy float64
}

// Event is something that happens at a time.
type Event struct {
	At time.Duration
	Action
}

// Action is one of the types below. One on a Service or Revision that does not exist does nothing.
type Action interface {
	// Target names the Service, or is empty.
	Target() string
	String() string
}

// On names the Service that an Action concerns.
type On string

// Target implements Action.
func (o On) Target() string { return string(o) }

// Latest stands for the latest ready Revision. The others are numbered from 1.
const Latest = 0

type (
	// Deploy makes a Revision from the Service's first template, with the fields that are set here in place of its own.
	Deploy struct {
		On
		With Template
	}
	// Split sets the percentage of each Revision.
	Split struct {
		On
		Percent map[int]int
	}
	// Annotate puts Headroom's settings on the Service itself, or on its Namespace. That makes no Revision.
	Annotate struct {
		On
		Namespace bool
		Settings  Settings
	}
	// Canary is KServe's Split: a percentage for the latest Revision, and the rest for one with the tag prev.
	Canary struct {
		On
		Prev, Percent int
	}
	// Edit changes the settings of a Revision that runs.
	Edit struct {
		On
		Revision int
		Settings Settings
	}
	// Cure takes a Revision's Flaw from the pods that start from now on.
	Cure struct {
		On
		Revision int
	}
	// StickPod makes the oldest pod of the Service fail its probe for good, while it runs on.
	StickPod struct{ On }
	// SetLoad changes the load.
	SetLoad struct {
		On
		Load Load
	}
	// Hang makes a Revision's pods answer no request from now on, although they stay ready.
	Hang struct {
		On
		Revision int
	}
	// KillPod ends the oldest pod of the Service at once, with its requests.
	KillPod struct{ On }
	// Restart kills an autoscaler replica. Its Revisions have no leader while it is Down, and then no stats from activators while it is Deaf.
	Restart struct {
		Replica    int
		Down, Deaf time.Duration
	}
	// LoseLease gives a replica's Revisions to the next replica for a while, although both go on running.
	LoseLease struct {
		Replica int
		For     time.Duration
	}
	// LoseMetrics cuts the autoscalers off from activators and queue-proxies.
	LoseMetrics struct{ For time.Duration }
	// SilenceActivator loses the first activator's stats, while it goes on serving.
	SilenceActivator struct{ For time.Duration }
	// LoseNode ends one of the nodes that the Services share, with its pods. They are counted from 0, added ones too.
	LoseNode struct{ Node int }
	// AddNode adds one to them.
	AddNode struct{ GPUs int }
	// SetQuota limits a namespace's pods from now on.
	SetQuota struct {
		Namespace string
		Pods      int
	}
	// Job makes pods that are not Knative's. They count against a quota, and hold their GPUs For so long once they have a node.
	Job struct {
		Namespace  string
		Pods, GPUs int
		For        time.Duration
	}
)

// Target implements Action.
func (Restart) Target() string { return "" }

// Target implements Action.
func (LoseLease) Target() string { return "" }

// Target implements Action.
func (LoseMetrics) Target() string { return "" }

// Target implements Action.
func (SilenceActivator) Target() string { return "" }

// Target implements Action.
func (LoseNode) Target() string { return "" }

// Target implements Action.
func (AddNode) Target() string { return "" }

// Target implements Action.
func (Job) Target() string { return "" }

// Target implements Action.
func (SetQuota) Target() string { return "" }

// Namespace returns the part of the Name before the slash.
func (s Service) Namespace() string {
	namespace, _, _ := strings.Cut(s.Name, "/")
	return namespace
}

// ShortName returns the part of the Name after the slash.
func (s Service) ShortName() string {
	_, name, _ := strings.Cut(s.Name, "/")
	return name
}

// Templates returns the templates of a Service's Revisions, in order.
func (s Scenario) Templates(service Service) []Template {
	templates := []Template{service.Template}
	for _, event := range s.Story {
		if deploy, ok := event.Action.(Deploy); ok && deploy.Target() == service.Name && event.At >= service.From {
			templates = append(templates, service.With(deploy.With))
		}
	}
	return templates
}

// With returns the template with the fields that are set in another. A flaw is not handed on.
func (t Template) With(o Template) Template {
	return Template{
		Startup: cmp.Or(o.Startup, t.Startup), Spread: cmp.Or(o.Spread, t.Spread), Concurrency: cmp.Or(o.Concurrency, t.Concurrency),
		GPUs: cmp.Or(o.GPUs, t.GPUs), Timeout: cmp.Or(o.Timeout, t.Timeout), ProgressDeadline: cmp.Or(o.ProgressDeadline, t.ProgressDeadline),
		DefaultProbe: o.DefaultProbe || t.DefaultProbe, Flaw: o.Flaw, HomeStartup: cmp.Or(o.HomeStartup, t.HomeStartup),
		UnreadyWhileBusy: o.UnreadyWhileBusy || t.UnreadyWhileBusy, Cache: cmp.Or(o.Cache, t.Cache),
		Settings: union(t.Settings, o.Settings), Annotations: union(t.Annotations, o.Annotations),
	}
}

func union[V any](a, b map[string]V) map[string]V {
	both := map[string]V{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

// Without returns the Scenario without some Services and their Events.
func (s Scenario) Without(unwanted func(Service) bool) Scenario {
	gone := map[string]bool{}
	for _, service := range s.Services {
		gone[service.Name] = unwanted(service)
	}
	s.Services = slices.DeleteFunc(slices.Clone(s.Services), unwanted)
	s.Story = slices.DeleteFunc(slices.Clone(s.Story), func(e Event) bool { return gone[e.Target()] })
	return s
}
