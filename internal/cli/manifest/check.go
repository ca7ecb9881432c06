package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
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
	s.addFilesOfOperations()
	// The objects that others draw on, by what they configure or by their kind and name.
	sources := map[string][]*object{}
	for i := range s.objects {
		o := &s.objects[i]
		if s.isPatch(o.file) {
			o.values = patched(nil, o.values)
		}
		key := cmp.Or(o.configures, o.kind+"/"+o.name)
		sources[key] = append(sources[key], o)
	}
	type scope struct {
		cluster annotations.Cluster
		homes   *homeconfig.Config
	}
	scopes, problems := map[string]scope{}, slices.Clone(s.problems)
	for i, o := range s.objects {
		in, known := scopes[filepath.Dir(o.file)]
		if !known {
			in.cluster = annotations.AnyCluster()
			if data := inForce(o.file, sources[autoscalerConfig]); data != nil {
				in.cluster = annotations.ClusterWith(data)
			}
			if data := inForce(o.file, sources[fibersConfig]); data != nil {
				if config, err := homeConfig(data); err == nil {
					in.homes = &config
				}
			}
			scopes[filepath.Dir(o.file)] = in
		}
		cluster, flaws := in.cluster, slices.Clone(o.flaws)
		add := func(own values, found []settings.Problem) {
			for _, p := range found {
				flaws = append(flaws, flaw{cmp.Or(own[p.Key].Line, o.values[p.Key].Line), p.Message})
			}
		}
		levels := settings.Annotations{Namespace: inForce(o.file, sources["Namespace/"+o.namespace])}
		if o.kind == "Service" {
			levels.Service = o.values.texts()
			// "off" is no number, but is allowed here: on Lampyr it turns the autoscaling off.
			maps.DeleteFunc(levels.Service, func(key, value string) bool {
				return key == settings.LevelPrefix+"max-fibers" && strings.EqualFold(value, "off")
			})
		}
		texts := o.values.texts()
		if o.configures != "" && overlayOf(o.file) != nil {
			whole := inForce(o.file, sources[o.configures])
			maps.DeleteFunc(whole, func(key, _ string) bool { _, own := texts[key]; return own })
			maps.Copy(texts, whole)
		}
		add(o.values, o.checkOwn(cluster, levels, texts))
		for _, own := range o.templates {
			check := func(template values) []settings.Problem {
				levels.Revision = template.texts()
				return o.pointToSource(template, slices.Concat(template.checkTypes(settings.Prefix), cluster.Check(levels), cluster.Contradictions(levels)))
			}
			if s.isPatch(o.file) {
				base := s.baseOf(&s.objects[i], sources[o.kind+"/"+o.name])
				ofBase := check(base)
				add(own, slices.DeleteFunc(check(patched(base, own)), func(p settings.Problem) bool { return slices.Contains(ofBase, p) }))
			} else {
				add(own, check(own))
			}
			if fibers := cluster.Settings(levels).Fibers; fibers.Template != "" {
				for _, piece := range s.missing(o.file, o.namespace, fibers, in.homes) {
					flaws = append(flaws, flaw{own[settings.Prefix+"fiber-template"].Line, "for its fibers, " + piece})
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

// baseOf returns the template that a patch changes, if that is beyond doubt, with the patches beside it.
func (s *Set) baseOf(patch *object, namesakes []*object) values {
	// Each patch looks at all the others.
	const mostNamesakes = 500
	if len(namesakes) > mostNamesakes {
		return nil
	}
	var bases, beside []values
	for _, o := range namesakes {
		switch {
		case len(o.templates) != 1 || nearness(patch.file, o.file) < 0:
		case !s.isPatch(o.file):
			bases = append(bases, o.templates[0])
		case o != patch && slices.Equal(overlayOf(o.file), overlayOf(patch.file)) && (overlayOf(o.file) != nil || filepath.Dir(o.file) == filepath.Dir(patch.file)):
			beside = append(beside, o.templates[0])
		}
	}
	if len(bases) != 1 {
		return nil
	}
	return patched(bases[0], beside...)
}

// checkOwn checks the values that are in no template. Their texts include those that an overlay leaves to its base.
func (o object) checkOwn(cluster annotations.Cluster, levels settings.Annotations, texts map[string]string) []settings.Problem {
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
