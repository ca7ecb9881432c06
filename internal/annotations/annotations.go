// Package annotations checks a Revision's autoscaling annotations, Knative's and Headroom's, without a cluster.
package annotations

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"knative.dev/serving/pkg/apis/autoscaling"
	asconfig "knative.dev/serving/pkg/autoscaler/config"

	"github.com/headroom/headroom/pkg/apis/settings"
)

var knativeKeys = slices.Concat[[]string](
	autoscaling.ClassAnnotation, autoscaling.InitialScaleAnnotation, autoscaling.MaxScaleAnnotation, autoscaling.MinScaleAnnotation,
	autoscaling.MetricAnnotation, autoscaling.MetricAggregationAlgorithmAnnotation, autoscaling.ActivationScale,
	autoscaling.PanicThresholdPercentageAnnotation, autoscaling.PanicWindowPercentageAnnotation, autoscaling.ScaleDownDelayAnnotation,
	autoscaling.ScaleToZeroPodRetentionPeriodAnnotation, autoscaling.TargetAnnotation, autoscaling.TargetBurstCapacityAnnotation,
	autoscaling.TargetUtilizationPercentageAnnotation, autoscaling.WindowAnnotation,
)

// Check returns what is wrong with the annotations, given the cluster's defaults for Headroom's settings.
func Check(defaults settings.Settings, annotations map[string]string) []settings.Problem {
	_, problems := defaults.WithAnnotations(annotations)
	reported := map[string]bool{}
	for i, problem := range problems {
		// Nothing runs yet that could ignore it.
		problems[i].Message, reported[problem.Key] = strings.TrimPrefix(problem.Message, "Ignoring "), true
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		name, ours := strings.CutPrefix(key, settings.Prefix)
		if !ours || settings.Known(name) || slices.Contains(knativeKeys, key) || reported[key] {
			continue
		}
		message := fmt.Sprintf("%.120q is no annotation of Knative or Headroom", key)
		if i := slices.IndexFunc(knativeKeys, func(known string) bool {
			return len(key) < 2*len(known) && levenshtein.ComputeDistance(strings.ToLower(key), known) <= 2
		}); i >= 0 {
			message += ": did you mean " + knativeKeys[i] + "?"
		}
		problems = append(problems, settings.Problem{Key: key, Message: message})
	}
	// What a cluster may allow is allowed.
	config, _ := asconfig.NewConfigFromMap(map[string]string{"allow-zero-initial-scale": "true"})
	if err := autoscaling.ValidateAnnotations(context.Background(), config, annotations); err != nil {
		for _, one := range err.WrappedErrors() {
			problems = append(problems, settings.Problem{Key: append(one.Paths, "")[0], Message: strings.Join(strings.Fields(one.Error()), " ")})
		}
	}
	return problems
}
