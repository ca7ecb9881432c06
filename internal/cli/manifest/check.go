package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	asconfig "knative.dev/serving/pkg/autoscaler/config"

	"github.com/headroom/headroom/internal/fiber/homeconfig"
	"github.com/headroom/headroom/internal/knative/annotations"
	"github.com/headroom/headroom/pkg/apis/settings"
)

const autoscalerConfig, fibersConfig = asconfig.ConfigName, homeconfig.Name

// Check returns all problems, in the order of files and lines.
func (s *Set) Check() []Problem {
	cluster, namespaces := annotations.AnyCluster(), map[string]map[string]string{}
	var homes *homeconfig.Config
	for _, o := range s.objects {
		switch {
		case o.configures == autoscalerConfig:
			cluster = annotations.ClusterWith(o.values.texts())
		case o.configures == fibersConfig:
			if config, err := homeConfig(o.values.texts()); err == nil {
				homes = &config
			}
		case o.kind == "Namespace":
			namespaces[o.name] = o.values.texts()
		}
	}
	problems := slices.Clone(s.problems)
	for _, o := range s.objects {
		flaws := slices.Clone(o.flaws)
		add := func(in values, found []settings.Problem) {
			for _, p := range found {
				flaws = append(flaws, flaw{cmp.Or(in[p.Key].Line, o.values[p.Key].Line), p.Message})
			}
		}
		levels := settings.Annotations{Namespace: namespaces[o.namespace]}
		if o.kind == "Service" {
			levels.Service = o.values.texts()
			// "off" is no number, but is allowed here: on Lampyr it turns the autoscaling off.
			maps.DeleteFunc(levels.Service, func(key, value string) bool {
				return key == settings.LevelPrefix+"max-fibers" && strings.EqualFold(value, "off")
			})
		}
		add(o.values, o.checkOwn(cluster, levels))
		for _, template := range o.templates {
			levels.Revision = template.texts()
			add(template, o.pointToSource(template, slices.Concat(template.checkTypes(settings.Prefix), cluster.Check(levels), cluster.Contradictions(levels))))
			if fibers := cluster.Settings(levels).Fibers; fibers.Template != "" {
				for _, piece := range s.missing(o.namespace, fibers, homes) {
					flaws = append(flaws, flaw{template[settings.Prefix+"fiber-template"].Line, "for its fibers, " + piece})
				}
			}
		}
		// The components of an InferenceService share its annotations, and would each report the same flaw.
		seen := map[flaw]bool{}
		for _, f := range flaws {
			if !seen[f] {
				seen[f], problems = true, append(problems, Problem{o.file, cmp.Or(f.line, o.line), fmt.Sprintf("%s %q: %s", o.kind, o.name, f.message)})
			}
		}
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return problems
}

// checkOwn checks the values that are in no template.
func (o object) checkOwn(cluster annotations.Cluster, levels settings.Annotations) []settings.Problem {
	texts := o.values.texts()
	var problems []settings.Problem
	switch {
	case o.kind == "Namespace":
		return append(o.values.checkTypes(settings.LevelPrefix), cluster.CheckLevel(settings.Annotations{Namespace: texts}, settings.OnNamespace)...)
	case o.configures == "":
		return append(o.values.checkTypes(settings.LevelPrefix), cluster.CheckLevel(levels, settings.OnService)...)
	case o.configures == autoscalerConfig:
		problems = annotations.CheckConfigMap(texts)
	default:
		if _, err := homeConfig(texts); err != nil {
			problems = []settings.Problem{{Message: strings.Join(strings.Fields(err.Error()), " ")}}
		}
	}
	return append(o.values.checkTypes(""), problems...)
}

// checkTypes finds the numbers and booleans, under keys with a prefix, that the API server refuses where it wants strings.
func (v values) checkTypes(prefix string) (problems []settings.Problem) {
	for _, key := range slices.Sorted(maps.Keys(v)) {
		switch node := resolve(v[key]); {
		case node.ShortTag() == "!!str" || node.ShortTag() == "!!null" || !strings.HasPrefix(key, prefix):
		case node.Kind == yaml.ScalarNode:
			problems = append(problems, settings.Problem{Key: key, Message: fmt.Sprintf("%.120q must be a string: write %.80q, with the quotes", key, node.Value)})
		default:
			problems = append(problems, settings.Problem{Key: key, Message: fmt.Sprintf("%.120q must be a string, not a list or a map", key)})
		}
	}
	return problems
}

func (v values) texts() map[string]string {
	texts := make(map[string]string, len(v))
	for key, node := range v {
		if node = resolve(node); node.ShortTag() == "!!null" {
			texts[key] = ""
		} else if node.Kind == yaml.ScalarNode {
			texts[key] = node.Value
		}
	}
	return texts
}

// resolve follows a YAML alias, such as *name.
func resolve(node yaml.Node) yaml.Node {
	if node.Kind == yaml.AliasNode {
		return *node.Alias
	}
	return node
}
