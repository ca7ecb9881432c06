// Package annotations checks a Revision's autoscaling annotations, Knative's and Headroom's, without a cluster.
package annotations

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"knative.dev/serving/pkg/apis/autoscaling"
	asconfig "knative.dev/serving/pkg/autoscaler/config"
	"knative.dev/serving/pkg/autoscaler/config/autoscalerconfig"

	"github.com/headroom/headroom/internal/base/words"
	"github.com/headroom/headroom/internal/knative/state"
	"github.com/headroom/headroom/pkg/apis/settings"
)

var knativeKeys = slices.Concat[[]string](
	autoscaling.ClassAnnotation, autoscaling.InitialScaleAnnotation, autoscaling.MaxScaleAnnotation, autoscaling.MinScaleAnnotation,
	autoscaling.MetricAnnotation, autoscaling.MetricAggregationAlgorithmAnnotation, autoscaling.ActivationScale,
	autoscaling.PanicThresholdPercentageAnnotation, autoscaling.PanicWindowPercentageAnnotation, autoscaling.ScaleDownDelayAnnotation,
	autoscaling.ScaleToZeroPodRetentionPeriodAnnotation, autoscaling.TargetAnnotation, autoscaling.TargetBurstCapacityAnnotation,
	autoscaling.TargetUtilizationPercentageAnnotation, autoscaling.WindowAnnotation,
)

// knativeConfigKeys are those of config-autoscaler.
var knativeConfigKeys = strings.Fields(`pod-autoscaler-class enable-scale-to-zero allow-zero-initial-scale max-scale-up-rate max-scale-down-rate
	container-concurrency-target-percentage container-concurrency-target-default requests-per-second-target-default target-burst-capacity
	panic-window-percentage activator-capacity panic-threshold-percentage initial-scale min-scale max-scale max-scale-limit stable-window
	scale-down-delay scale-to-zero-grace-period scale-to-zero-pod-retention-period`)

// configKeyFor has the keys of config-autoscaler whose annotations are named otherwise.
var configKeyFor = map[string]string{
	"window": "stable-window", "class": "pod-autoscaler-class", "target": "container-concurrency-target-default",
	"target-utilization-percentage": "container-concurrency-target-percentage",
}

// didYouMean returns the end of a message that names the known key nearest to an unknown one, or "" if none is near.
func didYouMean(key string, known []string) string {
	if meant := words.Nearest(key, known); meant != "" {
		return ": did you mean " + meant + "?"
	}
	return ""
}

// class returns that of the autoscaler which scales a Revision.
func (c Cluster) class(annotations map[string]string) string {
	return cmp.Or(autoscaling.ClassAnnotation.Value(annotations), c.knative.PodAutoscalerClass)
}

// Cluster is the config-autoscaler that annotations are checked against.
type Cluster struct {
	data     map[string]string
	defaults settings.Settings
	knative  *autoscalerconfig.Config
}

// AnyCluster stands for a cluster whose config-autoscaler is not known. It has the defaults, but allows
// an initial-scale of 0, since the real cluster may.
func AnyCluster() Cluster { return ClusterWith(map[string]string{"allow-zero-initial-scale": "true"}) }

// ClusterWith reads the data of config-autoscaler. Where that is wrong, the defaults apply.
func ClusterWith(data map[string]string) (c Cluster) {
	c.data = data
	c.defaults, _ = settings.FromConfigMap(data)
	var err error
	if c.knative, err = asconfig.NewConfigFromMap(data); err != nil {
		c.knative = AnyCluster().knative
	}
	return c
}

// Prefixed returns settings as annotations, whether or not their names have the prefix.
func Prefixed(values map[string]string) map[string]string {
	prefixed := map[string]string{}
	for name, value := range values {
		prefixed[settings.Prefix+strings.TrimPrefix(name, settings.Prefix)] = value
	}
	return prefixed
}

// unapplied takes "Ignoring" off the messages. The values are only being checked, so nothing ignores them yet.
func unapplied(problems []settings.Problem) []settings.Problem {
	for i := range problems {
		problems[i].Message = strings.TrimPrefix(problems[i].Message, "Ignoring ")
	}
	return problems
}

// CheckConfigMap returns what is wrong with the data of config-autoscaler. Knative tells only of its first problem, and of no key.
func CheckConfigMap(data map[string]string) []settings.Problem {
	_, problems := settings.FromConfigMap(data)
	reported := map[string]bool{}
	for _, problem := range problems {
		reported[problem.Key] = true
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if name := strings.TrimPrefix(key, settings.Prefix); !reported[key] && !settings.Known(key) && !slices.Contains(knativeConfigKeys, key) {
			if hint := didYouMean(cmp.Or(configKeyFor[name], name), knativeConfigKeys); hint != "" {
				problems = append(problems, settings.Problem{Key: key, Message: fmt.Sprintf("%.120q is no key of Knative or Headroom%s", key, hint)})
			}
		}
	}
	if _, err := asconfig.NewConfigFromMap(data); err != nil {
		problems = append(problems, settings.Problem{Message: strings.Join(strings.Fields(err.Error()), " ")})
	}
	return unapplied(problems)
}

// Settings returns those of a Revision with the annotations.
func (c Cluster) Settings(a settings.Annotations) settings.Settings {
	s, _ := c.defaults.WithLevels(a)
	return s
}

// CheckLevel returns what is wrong with the annotations of the Service or of the Namespace.
func (c Cluster) CheckLevel(a settings.Annotations, level settings.Level) []settings.Problem {
	_, problems := c.defaults.WithLevels(a)
	return unapplied(problems[level])
}

// Check returns what is wrong with the annotations of the Revision.
func (c Cluster) Check(a settings.Annotations) []settings.Problem {
	annotations, problems := a.Revision, c.CheckLevel(a, settings.OnRevision)
	reported := map[string]bool{}
	for _, problem := range problems {
		reported[problem.Key] = true
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if slices.Contains(state.Keys, key) {
			problems = append(problems, settings.Problem{Key: key, Message: state.Reserved(key)})
		}
		name, ours := strings.CutPrefix(key, settings.Prefix)
		if !ours || settings.Known(name) || slices.Contains(knativeKeys, key) || reported[key] {
			continue
		}
		// Another autoscaler has annotations of its own under this prefix, as KEDA's has.
		if hint := didYouMean(key, knativeKeys); hint != "" || c.class(annotations) == autoscaling.KPA {
			problems = append(problems, settings.Problem{Key: key, Message: fmt.Sprintf("%.120q is no annotation of Knative or Headroom%s", key, hint)})
		}
	}
	if err := autoscaling.ValidateAnnotations(context.Background(), c.knative, annotations); err != nil {
		for _, one := range err.WrappedErrors() {
			problems = append(problems, settings.Problem{Key: append(one.Paths, "")[0], Message: strings.Join(strings.Fields(one.Error()), " ")})
		}
	}
	return problems
}
