package annotations

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/serving/pkg/apis/autoscaling"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide/buffer"
)

// Contradictions returns the values that are sound alone, but that another leaves without effect.
// It reports only those on the Revision or its Service: a default need not suit every Revision.
func (c Cluster) Contradictions(a settings.Annotations) (problems []settings.Problem) {
	s, origins := c.Settings(a), map[string]settings.Origin{}
	for _, origin := range a.Origins(c.data) {
		origins[origin.Name] = origin
	}
	report := func(name, format string, args ...any) {
		origin := origins[name]
		if prefix, own := map[settings.Level]string{settings.OnRevision: settings.Prefix, settings.OnService: settings.LevelPrefix}[origin.Level]; own {
			problems = append(problems, settings.Problem{Key: prefix + name, Message: fmt.Sprintf("%s: %.80q: ", prefix+name, origin.Value) + fmt.Sprintf(format, args...)})
		}
	}
	if class := c.class(a.Revision); class != autoscaling.KPA {
		for _, name := range slices.Sorted(maps.Keys(origins)) {
			if name != "scaler-mode" {
				report(name, "Headroom leaves the class %s alone", class)
			}
		}
		return problems
	}

	pa := autoscalingv1alpha1.PodAutoscaler{ObjectMeta: metav1.ObjectMeta{Annotations: a.Revision}}
	least, most := pa.ScaleBounds(c.knative)
	lower, upper := "min-scale", "max-scale"
	if s.Fibers.Template != "" {
		least, most, lower, upper = s.Fibers.Min, s.Fibers.Max, "min-fibers", "max-fibers"
	}
	counted := !s.Buffer.Auto && !s.Buffer.Size.Percent
	switch {
	case !buffer.Enabled(s.Buffer):
	case s.Buffer.Max == 0 || counted && int32(s.Buffer.Size.Value) > s.Buffer.Max:
		report("scale-buffer", "scale-buffer-max cuts it to %d", s.Buffer.Max)
	case most == 0:
	case least >= most:
		report("scale-buffer", "%s and %s are both %d, which leaves no room for a buffer", lower, upper, most)
	case counted && int32(s.Buffer.Size.Value) >= most:
		report("scale-buffer", "%s is %d, which leaves no room for it above any demand", upper, most)
	case !counted && s.Buffer.Min >= most:
		report("scale-buffer-min", "%s is %d, which leaves no room for it above any demand", upper, most)
	}

	// A scale-buffer that is not among the manifests may yet come from the cluster.
	if size, set := origins["scale-buffer"]; set && !s.Buffer.Auto {
		value := cmp.Or(size.Value, "0") // A default that is locked has no text.
		report("scale-buffer-wait-percentage", "it is for scale-buffer: auto, and that is %q", value)
		if counted {
			report("scale-buffer-min", "it bounds a percentage or auto, and scale-buffer is %q", value)
		}
	}
	switch {
	case s.Buffer.KeepWarm == 0:
	case s.Fibers.Template != "":
		report("keep-warm", "it keeps a pod, and does nothing for a fiber Revision")
	case least > 0:
		report("keep-warm", "min-scale (KServe's minReplicas) is %d, so the last pod never goes and is not spare", least)
	}
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		if (strings.HasPrefix(name, "inherit-scale-") || name == "warm-for-promotion" && !s.Inherit.ColdCanary) && !s.Inherit.Enabled {
			report(name, "inherit-scale is false")
		}
	}

	if most > 0 && s.Floors.ServiceMin > most {
		report("service-min-scale", "%s is %d, so a Revision with all the traffic stays below it", upper, most)
	}
	for i, window := range cmp.Or(s.Floors.Schedule, &settings.Schedule{}).Windows {
		if wanted := window.MinScale + min(window.Buffer.Of(window.MinScale), s.Buffer.Max); most > 0 && wanted > most {
			report("scale-schedule", "window %d asks for %d, but %s is %d", i+1, wanted, upper, most)
		}
	}
	if s.Floors.ScaleOn != nil && s.Fibers.Template != "" {
		report("scale-on", "a fiber Revision's pods are gateways, and have none of the program's gauges")
	}
	return problems
}
