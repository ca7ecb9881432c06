package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/pkg/apis/settings"
)

const inferenceService = "InferenceService"

// componentNames are the parts of an InferenceService. KServe makes a Knative Service of each.
var componentNames = []string{"predictor", "transformer", "explainer"}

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
		var component struct {
			Annotations values
			MinReplicas yaml.Node `yaml:"minReplicas"`
			MaxReplicas yaml.Node `yaml:"maxReplicas"`
		}
		if err := node.Decode(&component); err != nil {
			return err
		}
		template := values{autoscaling.MinScaleAnnotationKey: {Kind: yaml.ScalarNode, Tag: "!!str", Value: "1"}}
		maps.Copy(template, own)
		maps.Copy(template, component.Annotations)
		for key, count := range map[string]yaml.Node{autoscaling.MinScaleAnnotationKey: component.MinReplicas, autoscaling.MaxScaleAnnotationKey: component.MaxReplicas} {
			if count = resolve(count); count.Kind == yaml.ScalarNode && count.ShortTag() != "!!null" {
				template[key] = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: count.Value, Line: count.Line}
			}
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
