package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"knative.dev/pkg/kmap"
	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/pkg/apis/settings"
)

const inferenceService = "InferenceService"

// componentNames are the parts of an InferenceService. KServe makes a Knative Service of each.
var componentNames = []string{"predictor", "transformer", "explainer"}

// writtenByKServe are the annotations that KServe makes of a component's fields. They win over any spelling of the user's.
var writtenByKServe = []struct {
	keys             kmap.KeyPriority
	field, otherwise string
}{
	{autoscaling.MinScaleAnnotation, "minReplicas", "1"}, {autoscaling.MaxScaleAnnotation, "maxReplicas", ""},
	{autoscaling.TargetAnnotation, "scaleTarget", ""}, {autoscaling.MetricAnnotation, "scaleMetric", ""},
}

// readInferenceService gives the object a template for each component: the object's annotations with the component's on top.
func (o *object) readInferenceService(own values, node *yaml.Node) error {
	var fields struct{ Spec values }
	if err := node.Decode(&fields); err != nil {
		return err
	}
	own = maps.Clone(own)
	for key, field := range map[string]string{autoscaling.MinScaleAnnotationKey: "minReplicas", autoscaling.MaxScaleAnnotationKey: "maxReplicas"} {
		if value, set := own[key]; set {
			o.flaws = append(o.flaws, flaw{value.Line, fmt.Sprintf("KServe drops %s: set the component's %s", key, field)})
			delete(own, key)
		}
	}
	mode := own["serving.kserve.io/deploymentMode"].Value
	for _, name := range componentNames {
		node, present := fields.Spec[name]
		if !present && name != "predictor" {
			continue
		}
		var component values
		var of struct{ Annotations values }
		if err := cmp.Or(node.Decode(&component), node.Decode(&of)); err != nil {
			return err
		}
		template := values{}
		maps.Copy(template, own)
		maps.Copy(template, of.Annotations)
		for _, written := range writtenByKServe {
			value := resolve(component[written.field])
			if value.Kind != yaml.ScalarNode || value.ShortTag() == "!!null" || written.field == "maxReplicas" && value.Value == "0" {
				if value = (yaml.Node{Value: written.otherwise}); value.Value == "" {
					continue
				}
			}
			for _, key := range written.keys {
				if given, set := template[key]; set && resolve(given).Value != value.Value {
					o.flaws = append(o.flaws, flaw{given.Line, fmt.Sprintf("%s has no effect, since KServe sets %s to %.40q: set the %s's %s",
						key, strings.TrimPrefix(written.keys.Key(), settings.Prefix), value.Value, name, written.field)})
				}
				delete(template, key)
			}
			template[written.keys.Key()] = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value.Value, Line: value.Line}
		}
		o.templates = append(o.templates, template)
		for key, value := range template {
			if name, ours := strings.CutPrefix(key, settings.Prefix); ours && settings.Known(name) && slices.Contains([]string{"RawDeployment", "Standard", "ModelMesh"}, mode) {
				o.flaws = append(o.flaws, flaw{value.Line, fmt.Sprintf("%s has no effect: in the deploymentMode %s, Knative does not run it", key, mode)})
			}
		}
	}
	return nil
}

// pointToSource adds where to mend the problems of a template that KServe writes.
func (o object) pointToSource(template values, problems []settings.Problem) []settings.Problem {
	for i, problem := range problems {
		if _, inTemplate := template[problem.Key]; inTemplate && o.madeFrom != "" {
			problems[i].Message += fmt.Sprintf(" (KServe writes this: edit the InferenceService %.80q)", o.madeFrom)
		}
	}
	return problems
}
