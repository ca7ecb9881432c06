package virtual

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/apis"
	"knative.dev/serving/pkg/apis/autoscaling"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/knative/annotations"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/test/internal/fakeapi"
	"github.com/headroom/headroom/test/internal/scenario"
)

// image is from a registry for which Knative resolves no tags.
const image = "dev.local/sleeper"

// service is a Service, and its part of the ingress.
type service struct {
	scenario.Service
	history   *scenario.History
	revisions []*revision
	deleted   bool
	inFlight  int
}

// routeNames begins with the Service's own Route.
func (s *service) routeNames() []string {
	if s.SecondRoute {
		return []string{s.ShortName(), s.ShortName() + "-second"}
	}
	return []string{s.ShortName()}
}

// revision is the models' part of a Revision. It exists from the deploy on, before any of its objects.
type revision struct {
	scenario.Template
	key     types.NamespacedName
	service *service
	timeout time.Duration
	// dirty means that the next step has something to do for it.
	dirty bool
	hangs bool

	replicaSet
	balancer
	gateway

	timeline   *scenario.Timeline
	state      scenario.State
	explainDue bool
	// These are the last totals of explain, which a new leader begins anew.
	estimated, ifActive, ifStock scenario.Gain
}

// beginServices schedules each Service's creation and load.
func (c *cluster) beginServices(prelude scenario.Prelude) {
	for _, described := range c.Services {
		if c.wire.only != nil && !c.wire.only(described) {
			continue
		}
		s := &service{Service: described, history: &scenario.History{}}
		c.services, c.outcome.Services[s.Name] = append(c.services, s), s.history
		created, loaded := c.now+time.Second, -prelude.Primed-prelude.Unprimed
		if s.From > 0 {
			created, loaded = s.From, s.From
		} else {
			c.at(-prelude.Unprimed, func() { c.unprime(s) })
		}
		c.at(created, func() { c.deploy(s, s.Primed()) })
		c.sendLoad(s, c.Arrivals(described, loaded))
	}
}

func (c *cluster) unprime(s *service) {
	if object := fakeapi.Get[*servingv1.Revision](c.api, s.Namespace(), s.RevisionName(1)).DeepCopy(); object != nil {
		delete(object.Annotations, autoscaling.MinScaleAnnotationKey)
		maps.Copy(object.Annotations, s.Spec(image).Annotations)
		c.api.Put(object)
	}
}

// tellStory does one Event for each Service in a step, so that Knative makes a Revision of each deploy.
func (c *cluster) tellStory() {
	var busy []string
	c.telling = true
	defer func() { c.telling = false }()
	c.story = slices.DeleteFunc(c.story, func(event scenario.Event) bool {
		due := event.At <= c.now && !slices.Contains(busy, event.Target())
		if due {
			busy = append(busy, event.Target())
			c.tell(event)
		}
		return due
	})
}

func (c *cluster) tell(event scenario.Event) {
	switch action := event.Action.(type) {
	case scenario.Restart:
		c.restart(action)
	case scenario.LoseLease:
		c.loseLease(action)
	case scenario.LoseMetrics:
		c.metricsLostUntil = max(c.metricsLostUntil, c.now+action.For)
	case scenario.SilenceActivator:
		c.silentUntil = max(c.silentUntil, c.now+action.For)
	case scenario.LoseNode:
		c.loseNode(action.Node)
	case scenario.AddNode:
		c.addNode(sharedPool, action.GPUs)
	case scenario.SetQuota:
		c.quotas[action.Namespace], c.seenVersion = action.Pods, 0
	case scenario.Job:
		c.startJob(action)
	default:
		for _, s := range c.services {
			if s.Name == event.Target() && event.At >= s.From {
				c.act(s, event.Action)
			}
		}
	}
}

func (c *cluster) act(s *service, action scenario.Action) {
	switch action := action.(type) {
	case scenario.Deploy:
		c.deploy(s, s.With(action.With))
	case scenario.Split:
		if slices.Max(slices.Collect(maps.Keys(action.Percent))) <= len(s.revisions) {
			c.apply(s, func(object *servingv1.Service) { object.Spec.Traffic = action.Targets(s.Service) })
		}
	case scenario.Canary:
		if action.Prev <= len(s.revisions) {
			c.apply(s, func(object *servingv1.Service) { object.Spec.Traffic = action.Targets(s.Service) })
		}
	case scenario.Edit:
		if object := fakeapi.Get[*servingv1.Revision](c.api, s.Namespace(), s.RevisionName(action.Revision)).DeepCopy(); object != nil {
			maps.Copy(object.Annotations, annotations.Prefixed(action.Settings))
			c.api.Put(object)
		}
	case scenario.Cure:
		if action.Revision <= len(s.revisions) {
			s.revisions[action.Revision-1].Flaw = ""
		}
	case scenario.Annotate:
		c.annotate(s, action)
	case scenario.Hang:
		if action.Revision <= len(s.revisions) {
			s.revisions[action.Revision-1].hangs = true
		}
	case scenario.KillPod:
		if p := s.oldestPod(); p != nil {
			c.removePod(p)
		}
	case scenario.StickPod:
		if p := s.oldestPod(); p != nil && p.ready {
			c.setHealthy(p, false)
		}
	case scenario.KillHome:
		if h := s.oldestHome(); h != nil {
			c.startHome(h)
		}
	case scenario.YieldHome:
		if h := s.oldestHome(); h != nil {
			c.yieldHome(h)
		}
	case scenario.SetLoad: // It is in the arrivals.
	default:
		c.t.Errorf("The virtual cluster cannot play %q", action)
	}
}

func (s *service) oldestPod() *pod {
	for _, r := range s.revisions {
		for _, p := range r.livePods() {
			return p
		}
	}
	return nil
}

func (c *cluster) annotate(s *service, action scenario.Annotate) {
	set := func(object *metav1.ObjectMeta) {
		for name, value := range action.Settings {
			metav1.SetMetaDataAnnotation(object, settings.LevelPrefix+name, value)
		}
	}
	if !action.Namespace {
		c.apply(s, func(object *servingv1.Service) { set(&object.ObjectMeta) })
		return
	}
	namespace := cmp.Or(fakeapi.Get[*corev1.Namespace](c.api, "", s.Namespace()).DeepCopy(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace()}})
	set(&namespace.ObjectMeta)
	c.api.Put(namespace)
}

func (c *cluster) deploy(s *service, template scenario.Template) {
	r := &revision{
		Template: template, service: s, timeline: &scenario.Timeline{},
		key:     types.NamespacedName{Namespace: s.Namespace(), Name: s.RevisionName(len(s.revisions) + 1)},
		timeout: template.RequestTimeout(),
	}
	r.throttlers = make([]throttler, c.activators())
	s.revisions, s.history.Revisions, c.revisions = append(s.revisions, r), append(s.history.Revisions, r.timeline), append(c.revisions, r)
	c.apply(s, func(object *servingv1.Service) {
		object.Spec.Template = template.Spec(image)
		object.Spec.Template.Labels = map[string]string{"deploy": fmt.Sprint(len(s.revisions))}
	})
}

// apply changes or creates a Service, through what Knative's webhook does.
func (c *cluster) apply(s *service, change func(*servingv1.Service)) {
	old := fakeapi.Get[*servingv1.Service](c.api, s.Namespace(), s.ShortName())
	object, webhook := old.DeepCopy(), apis.WithinUpdate(webhookContext(), old)
	if old == nil {
		webhook = apis.WithinCreate(webhookContext())
		object = &servingv1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace(), Name: s.ShortName()}}
		object.Spec.Traffic = scenario.Split{Percent: map[int]int{scenario.Latest: 100}}.Targets(s.Service)
	}
	if s.RolloutDuration > 0 {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, serving.RolloutDurationKey, s.RolloutDuration.String())
	}
	change(object)
	object.SetDefaults(webhook)
	if err := object.Validate(webhook).Filter(apis.ErrorLevel); err != nil {
		c.t.Errorf("Knative's webhook would refuse %s: %v", s.Name, err)
	}
	c.api.Put(object)
	if old == nil && s.SecondRoute {
		route := &servingv1.Route{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace(), Name: s.routeNames()[1], Annotations: maps.Clone(object.Annotations)}}
		route.Spec.Traffic = []servingv1.TrafficTarget{{ConfigurationName: s.ShortName()}}
		route.SetDefaults(webhook)
		route.Spec.Traffic[0].Percent = ptr.To[int64](100)
		c.api.Put(route)
	}
}

func (c *cluster) deleteService(s *service) {
	s.deleted = true
	for _, name := range s.routeNames()[1:] {
		if route := fakeapi.Get[*servingv1.Route](c.api, s.Namespace(), name); route != nil {
			c.api.Remove(route)
		}
	}
	if extra := s.RevisionName(len(s.revisions) + 1); fakeapi.Get[*servingv1.Revision](c.api, s.Namespace(), extra) != nil {
		c.t.Errorf("Knative has made the Revision %s, for which there was no deploy", extra)
	}
	if object := fakeapi.Get[*servingv1.Service](c.api, s.Namespace(), s.ShortName()); object != nil {
		c.api.Remove(object)
		c.seenVersion = 0
	}
}
