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
	cluster := annotations.AnyCluster()
	var homes *homeconfig.Config
	for _, o := range s.objects {
		switch o.configures {
		case autoscalerConfig:
			cluster = annotations.ClusterWith(o.values.texts())
		case fibersConfig:
			if config, err := homeConfig(o.values.texts()); err == nil {
				homes = &config
			}
		}
	}
	problems := slices.Clone(s.problems)
	for _, o := range s.objects {
		report := func(line int, message string) {
			problems = append(problems, Problem{o.file, cmp.Or(line, o.line), fmt.Sprintf("%s %q: %s", o.kind, o.name, message)})
		}
		for _, p := range append(o.checkTypes(), o.checkValues(cluster)...) {
			report(o.values[p.Key].Line, p.Message)
		}
		if fibers := cluster.Settings(o.values.texts()).Fibers; o.configures == "" && fibers.Template != "" {
			for _, piece := range s.around.missing(o.namespace, fibers, homes) {
				report(o.values[settings.Prefix+"fiber-template"].Line, "for its fibers, "+piece)
			}
		}
		for _, key := range o.misplaced {
			report(key.Line, fmt.Sprintf("%.120q belongs under %s", key.Value, annotationsPath[o.kind]))
		}
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return problems
}

func (o object) checkValues(cluster annotations.Cluster) (problems []settings.Problem) {
	texts := o.values.texts()
	var err error
	switch o.configures {
	case "":
		return cluster.Check(texts)
	case autoscalerConfig:
		_, problems = settings.FromConfigMap(texts)
		problems = annotations.Unapplied(problems)
		_, err = asconfig.NewConfigFromMap(texts)
	default:
		_, err = homeConfig(texts)
	}
	if err != nil {
		problems = append(problems, settings.Problem{Message: strings.Join(strings.Fields(err.Error()), " ")})
	}
	return problems
}

// checkTypes finds the numbers and booleans that the API server refuses where it wants strings.
func (o object) checkTypes() (problems []settings.Problem) {
	for _, key := range slices.Sorted(maps.Keys(o.values)) {
		switch node := resolve(o.values[key]); {
		case node.ShortTag() == "!!str" || node.ShortTag() == "!!null" || o.configures == "" && !strings.HasPrefix(key, settings.Prefix):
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

func resolve(node yaml.Node) yaml.Node {
	if node.Kind == yaml.AliasNode {
		return *node.Alias
	}
	return node
}
