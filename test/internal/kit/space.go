package kit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/pkg/apis/settings"
)

// Patience is how long anything may take that should take seconds. The node has two cores.
const Patience = 3 * time.Minute

// Settings are autoscaling annotations without their prefix.
type Settings map[string]string

// With returns the settings with others on top.
func (s Settings) With(others Settings) Settings {
	merged := Settings{}
	maps.Copy(merged, s)
	maps.Copy(merged, others)
	return merged
}

// Annotations returns the settings with their prefix, but for those that are Unset.
func (s Settings) Annotations() map[string]string {
	annotations := map[string]string{}
	for name, value := range s {
		if value != Unset {
			annotations[settings.Prefix+name] = value
		}
	}
	return annotations
}

// Unset as a setting's value removes the setting.
const Unset = "\x00"

// Space is a namespace that lasts for one test. It has at most one Service, named Name.
type Space struct {
	*Cluster
	Namespace string
	// AtRandom has the test ingress draw an activator or pod for each request, in place of taking them in turn.
	AtRandom  bool
	history   *history
	revisions *int
}

// Name is the name of a Space's Service.
const Name = "app"

// Space makes a namespace, and records what happens to its Revisions.
func (c *Cluster) Space() *Space {
	c.Helper()
	namespace, err := c.Kube.CoreV1().Namespaces().Create(c.Context(), &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "test-", Labels: map[string]string{"headroom.dev/test": "true"}},
	}, metav1.CreateOptions{})
	c.Check(err)
	s := &Space{Cluster: c, Namespace: namespace.Name, history: &history{latest: map[string]State{}, stop: func() {}}, revisions: new(int)}
	s.Record()
	c.Cleanup(func() {
		s.history.stop()
		if c.Failed() {
			s.Describe()
		}
		s.Delete()
	})
	return s
}

// For returns the same namespace as a subtest sees it.
func (s *Space) For(t T) *Space {
	cluster, space := *s.Cluster, *s
	cluster.T, space.Cluster = t, &cluster
	return &space
}

// Delete removes the namespace, without waiting for pods to drain.
func (s *Space) Delete() {
	_ = s.Kube.CoreV1().Namespaces().Delete(s.Background(), s.Namespace, metav1.DeleteOptions{})
	_ = s.Kube.CoreV1().Pods(s.Namespace).DeleteCollection(s.Background(), *metav1.NewDeleteOptions(1), metav1.ListOptions{})
}

// Describe logs what has happened in the namespace.
func (s *Space) Describe() {
	objects, _ := TryKubectl("", "-n", s.Namespace, "get", "revisions,pods")
	autoscalers, _ := TryKubectl("", "-n", s.Namespace, "get", "podautoscalers", "-o", `jsonpath={range .items[*]}{.metadata.annotations}{"\n"}{end}`)
	var lines []string
	for line := range strings.Lines(s.AutoscalerLog("autoscaler") + s.AutoscalerLog("grant-sidecar")) {
		var entry struct{ Timestamp, Caller, Message string }
		if strings.Contains(line, s.Namespace) && json.Unmarshal([]byte(line), &entry) == nil && !strings.HasPrefix(entry.Caller, "kpa/") &&
			!strings.HasPrefix(entry.Message, "Reconcile succeeded") {
			lines = append(lines, entry.Timestamp+" "+entry.Message)
		}
	}
	s.Logf("%s\n%s\n%s\n%s", s.history.String(), objects, autoscalers, strings.Join(lines[max(len(lines)-40, 0):], "\n"))
	s.Logf("%s", s.throttling())
}

// throttling returns the activators' last words on how they share the namespace's pods. A clusterIP there means that one has assumed a mesh.
func (s *Space) throttling() string {
	log, _ := TryKubectl("", "-n", System, "logs", "--selector", "app=activator", "--tail=-1")
	last := map[string]string{}
	for line := range strings.Lines(log) {
		var entry struct {
			Message   string
			Activator string `json:"knative.dev/pod"`
			Revision  string `json:"knative.dev/key"`
		}
		if json.Unmarshal([]byte(line), &entry) != nil || !strings.HasPrefix(entry.Revision, s.Namespace+"/") {
			continue
		}
		for _, kind := range []string{"Updating Revision Throttler", "Set capacity"} {
			if who := entry.Revision + " " + entry.Activator + ": "; strings.HasPrefix(entry.Message, kind) {
				last[who+kind] = who + entry.Message
			}
		}
	}
	return strings.Join(slices.Sorted(maps.Values(last)), "\n")
}

// Run runs kubectl in the namespace.
func (s *Space) Run(args ...string) string {
	s.Helper()
	return s.Kubectl(append([]string{"-n", s.Namespace}, args...)...)
}

// Sleeper returns a template for pods that serve one request at a time, with a short window.
func Sleeper(startup time.Duration, set Settings, args ...string) servingv1.RevisionTemplateSpec {
	var template servingv1.RevisionTemplateSpec
	template.Annotations = Settings{"window": "10s"}.With(set).Annotations()
	template.Spec.ContainerConcurrency = ptr.To[int64](1)
	template.Spec.Containers = []corev1.Container{{Image: Image("sleeper"), Args: append([]string{fmt.Sprint("-startup=", startup)}, args...)}}
	template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("5m")}
	return template
}

// Roomy is Sleeper for pods that serve ten requests at a time, so that a trickle of short ones needs just one.
// It could need two of Sleeper's: an activator that has been idle for a second reports its next request as a whole one.
func Roomy(set Settings) servingv1.RevisionTemplateSpec {
	template := Sleeper(0, set)
	*template.Spec.ContainerConcurrency = 10
	return template
}

// Deploy makes a new Revision and returns its name. Without targets, the traffic stays as it is.
func (s *Space) Deploy(template servingv1.RevisionTemplateSpec, traffic ...servingv1.TrafficTarget) string {
	s.Helper()
	*s.revisions++
	template.Labels = map[string]string{"deploy": fmt.Sprint(*s.revisions)}
	name := cmp.Or(template.Name, fmt.Sprintf("%s-%05d", Name, *s.revisions))
	if *s.revisions > 1 {
		s.Edit(func(service *servingv1.Service) {
			if service.Spec.Template = template; traffic != nil {
				service.Spec.Traffic = traffic
			}
		})
		return name
	}
	service := &servingv1.Service{ObjectMeta: metav1.ObjectMeta{Name: Name}}
	service.Spec.Template, service.Spec.Traffic = template, traffic
	_, err := s.Serving.ServingV1().Services(s.Namespace).Create(s.Context(), service, metav1.CreateOptions{})
	s.Check(err)
	return name
}

// Edit changes the Service.
func (s *Space) Edit(change func(*servingv1.Service)) {
	s.Helper()
	services := s.Serving.ServingV1().Services(s.Namespace)
	s.Check(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		service, err := services.Get(s.Context(), Name, metav1.GetOptions{})
		if err == nil {
			change(service)
			_, err = services.Update(s.Context(), service, metav1.UpdateOptions{})
		}
		return err
	}))
}

// Split sets the Service's traffic.
func (s *Space) Split(traffic ...servingv1.TrafficTarget) {
	s.Helper()
	s.Edit(func(service *servingv1.Service) { service.Spec.Traffic = traffic })
}

// To returns a traffic target. Without a name, it is the latest Revision.
func To(revision string, percent int64) servingv1.TrafficTarget {
	return servingv1.TrafficTarget{RevisionName: revision, LatestRevision: ptr.To(revision == ""), Percent: &percent}
}

// Set edits the annotations of a Revision that runs.
func (s *Space) Set(revision string, set Settings) {
	s.Helper()
	annotations := map[string]any{}
	for name, value := range set {
		if annotations[settings.Prefix+name] = value; value == Unset {
			annotations[settings.Prefix+name] = nil
		}
	}
	patch := Must(json.Marshal(map[string]any{"metadata": map[string]any{"annotations": annotations}}))
	_, err := s.Serving.ServingV1().Revisions(s.Namespace).Patch(s.Context(), revision, types.MergePatchType, patch, metav1.PatchOptions{})
	s.Check(err)
}

// Quota limits the namespace's pods, and waits until the limit is in force.
func (s *Space) Quota(pods int64) {
	s.Helper()
	quotas := s.Kube.CoreV1().ResourceQuotas(s.Namespace)
	_, err := quotas.Create(s.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "limit"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(pods, resource.DecimalSI)}},
	}, metav1.CreateOptions{})
	s.Check(err)
	s.Eventually(Patience, func() error {
		return Equal("lines in the quota's status", len(Must(quotas.Get(s.Context(), "limit", metav1.GetOptions{})).Status.Used), 1)
	})
}

// Serves returns an error unless the Service is ready and gives the Revision that percentage.
func (s *Space) Serves(revision string, percent int64) error {
	service, err := s.Serving.ServingV1().Services(s.Namespace).Get(s.Context(), Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var got int64
	for _, target := range service.Status.Traffic {
		if target.RevisionName == revision {
			got += *target.Percent
		}
	}
	if !service.IsReady() {
		return fmt.Errorf("the Service is not ready: %+v", service.Status.Conditions)
	}
	return Equal("the traffic of "+revision, got, percent)
}

// AwaitServing waits until the Revision has all the traffic.
func (s *Space) AwaitServing(revision string) {
	s.Helper()
	s.Eventually(Patience, func() error { return s.Serves(revision, 100) })
}

// Events returns the messages of Headroom's Events with a reason, once for each time that they were reported.
func (s *Space) Events(reason string) []string {
	var messages []string
	for _, event := range Must(s.Kube.CoreV1().Events(s.Namespace).List(s.Context(), metav1.ListOptions{FieldSelector: "source=headroom,reason=" + reason})).Items {
		messages = append(messages, slices.Repeat([]string{event.Type + " " + event.InvolvedObject.Name + ": " + event.Message}, int(event.Count))...)
	}
	return messages
}

// AwaitEvent waits for an Event with the reason whose text has the part.
func (s *Space) AwaitEvent(reason, part string) {
	s.Helper()
	s.Eventually(Patience, func() error { return Contains("Event "+reason, strings.Join(s.Events(reason), "\n"), part) })
}

// Busy deploys the first Revision and brings it to a steady number of pods under load. It is pinned
// to that number until a whole window has passed without a queue: a stall of the node while the pods
// start would otherwise begin the test in a panic.
func (s *Space) Busy(template servingv1.RevisionTemplateSpec, pods int32, perSecond float64) (string, *Load) {
	s.Helper()
	window, err := time.ParseDuration(template.Annotations[settings.Prefix+"window"])
	s.Check(err)
	template = *template.DeepCopy()
	unpinned := Settings{}
	for _, bound := range []string{"min-scale", "max-scale"} {
		unpinned[bound] = cmp.Or(template.Annotations[settings.Prefix+bound], Unset)
		template.Annotations[settings.Prefix+bound] = fmt.Sprint(pods)
	}
	revision := s.Deploy(template)
	s.AwaitServing(revision)
	load := s.Load(Name, perSecond, time.Second)
	s.Eventually(Patience, func() error { return load.CalmFor(window + 3*time.Second) })
	s.Set(revision, unpinned)
	return revision, load
}
