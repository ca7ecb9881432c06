package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/knative/annotations"
)

// GPU is the extended resource that nodes offer.
const GPU = "example.com/gpu"

// Spec returns the template as the API takes it, for an image with the flags of test/images/sleeper.
func (t Template) Spec(image string) servingv1.RevisionTemplateSpec {
	container := corev1.Container{Image: image, Args: []string{fmt.Sprint("-startup=", t.Startup)}}
	container.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("5m")}
	if t.GPUs > 0 {
		container.Resources.Limits = corev1.ResourceList{GPU: *resource.NewQuantity(int64(t.GPUs), resource.DecimalSI)}
	}
	if !t.DefaultProbe {
		container.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{}}}
	}
	var spec servingv1.RevisionTemplateSpec
	spec.Annotations = union(annotations.Prefixed(t.Settings), t.Annotations)
	if t.ProgressDeadline > 0 {
		spec.Annotations[serving.ProgressDeadlineAnnotationKey] = t.ProgressDeadline.String()
	}
	if t.Timeout > 0 {
		spec.Spec.TimeoutSeconds = ptr.To(int64(t.Timeout.Seconds()))
	}
	spec.Spec.Containers, spec.Spec.ContainerConcurrency = []corev1.Container{container}, ptr.To(int64(t.ContainerConcurrency()))
	return spec
}

// ContainerConcurrency returns the Concurrency as Knative spells it.
func (t Template) ContainerConcurrency() int { return max(cmp.Or(t.Concurrency, 1), 0) }

// ProbePeriod is how often the kubelet asks whether a pod is ready.
func (t Template) ProbePeriod() time.Duration {
	if t.DefaultProbe {
		return 10 * time.Second
	}
	return time.Second
}

// LongestStartup is from a pod's creation to its readiness, on a node that is not busy.
func (t Template) LongestStartup() time.Duration {
	const containers = 2 * time.Second
	return containers + t.Startup + t.Spread + t.ProbePeriod() + t.HomeStartup
}

// Window is the stable window.
func (t Template) Window() time.Duration { return t.duration("window", time.Minute) }

func (t Template) duration(setting string, fallback time.Duration) time.Duration {
	d, _ := time.ParseDuration(t.Settings[setting])
	return cmp.Or(d, fallback)
}

func (t Template) count(setting string) int32 {
	n, _ := strconv.ParseInt(t.Settings[setting], 10, 32)
	return int32(n)
}

// Primed returns the first template with a min-scale that carries the load, so that the
// story does not begin in the panic of a cold start. It is taken off again before time 0.
func (s Service) Primed() Template {
	t := s.Template
	gateway := t.With(Template{Settings: Settings{"fiber-template": ""}})
	pods := int32(math.Ceil(inForce{Template: gateway}.need(s.Load)))
	if pods = min(pods, cmp.Or(t.count("max-scale"), pods)); s.From == 0 && pods > t.count("min-scale") {
		t.Settings = union(t.Settings, Settings{"min-scale": fmt.Sprint(pods)})
		delete(t.Settings, "activation-scale") // Knative refuses one below min-scale.
	}
	return t
}

// RevisionName returns the name of a Service's nth Revision.
func (s Service) RevisionName(n int) string { return fmt.Sprintf("%s-%05d", s.ShortName(), n) }

// Targets returns the Split as the API takes it.
func (s Split) Targets(service Service) (targets []servingv1.TrafficTarget) {
	for _, n := range slices.Sorted(maps.Keys(s.Percent)) {
		target := servingv1.TrafficTarget{LatestRevision: ptr.To(n == Latest), Percent: ptr.To(int64(s.Percent[n]))}
		if n != Latest {
			target.RevisionName = service.RevisionName(n)
		}
		if n == Latest && service.Tagged {
			target.Tag = "latest"
		}
		targets = append(targets, target)
	}
	return targets
}

// Targets returns the Canary as KServe writes it.
func (c Canary) Targets(service Service) []servingv1.TrafficTarget {
	targets := Split{Percent: map[int]int{Latest: c.Percent, c.Prev: 100 - c.Percent}}.Targets(service)
	targets[1].Tag = "prev"
	return targets
}

// Start is the time at which a run begins. The virtual clock then shows midnight in UTC.
func (s Scenario) Start() time.Duration {
	p := s.Prelude()
	return -(time.Second + p.Starting + p.Primed + p.Unprimed).Round(time.Second)
}

// Daily returns a cron expression for the first whole minute after a time, and that minute to within a second.
func (s Scenario) Daily(after time.Duration) (cron string, at time.Duration) {
	minute := (after - s.Start()).Truncate(time.Minute) + time.Minute
	return fmt.Sprintf("%d %d * * *", minute%time.Hour/time.Minute, minute/time.Hour), minute + s.Start()
}

// Prelude is how the Services come to run steadily. Its parts follow each other, and end at time 0.
type Prelude struct {
	// Starting is from the creation of the Services to the first request.
	Starting time.Duration
	// Primed fills the stable windows and the pods. Unprimed lets each Service find its own size.
	Primed, Unprimed time.Duration
}

// Prelude returns one that is long enough for the slowest Service. Hostile and fiber Services leave the times of others as they are.
func (s Scenario) Prelude() (p Prelude) {
	for _, service := range s.Services {
		if !service.Hostile && (!service.HasFibers() || len(s.Services) == 1) {
			p.Starting = max(p.Starting, 2*service.LongestStartup()+10*time.Second)
			p.Primed = max(p.Primed, service.Window()+3*time.Second, service.Work)
			// One without load is then at zero.
			if p.Unprimed = max(p.Unprimed, service.LongestStartup()); service.PerSecond == 0 {
				p.Unprimed = max(p.Unprimed, time.Minute+10*time.Second)
			}
		}
	}
	return p
}
