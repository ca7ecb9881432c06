package manifest

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/headroom/headroom/pkg/apis/settings"
)

// target is the object that a patch is for. Without a name, it is every one of its kind.
type target struct{ Group, Kind, Name, Namespace string }

// operation is a step of a JSON patch.
type operation struct {
	Op, Path string
	Value    yaml.Node
}

// apiGroups has those of the checked kinds that a target may leave out.
var apiGroups = map[string]string{"ConfigMap": "v1", "Namespace": "v1", "KnativeServing": "operator.knative.dev", inferenceService: "serving.kserve.io"}

// readKustomization takes all that a kustomization itself sets for patches. What else is wrong with it is for Kustomize to say.
func (s *Set) readKustomization(file string, content []byte) {
	type patch struct {
		Path   string
		Patch  yaml.Node
		Target target
	}
	var k struct {
		Patches    []patch
		JSON       []patch     `yaml:"patchesJson6902"`
		Merged     []yaml.Node `yaml:"patchesStrategicMerge"`
		Common     values      `yaml:"commonAnnotations"`
		Generators []struct {
			Name     string
			Literals []yaml.Node
		} `yaml:"configMapGenerator"`
	}
	if document := firstDocument(content); document != nil {
		_ = document.Decode(&k)
	}
	if s.patches == nil {
		s.patches = map[string]target{}
	}
	s.patches[filepath.Clean(file)] = target{}
	for _, merged := range k.Merged {
		k.Patches = append(k.Patches, patch{Path: merged.Value, Patch: merged}) // It may be either.
	}
	for _, p := range append(k.Patches, k.JSON...) {
		s.patches[filepath.Join(filepath.Dir(file), p.Path)] = p.Target
		if inline := firstDocument([]byte(p.Patch.Value)); inline != nil {
			moveDown(inline, p.Patch.Line)
			var operations []operation
			if inline.Decode(&operations) == nil {
				s.addOperations(file, p.Target, operations)
			} else {
				_ = s.add(file, inline, false)
			}
		}
	}
	if maps.DeleteFunc(k.Common, func(key string, _ yaml.Node) bool { return !strings.HasPrefix(key, settings.LevelPrefix) }); len(k.Common) > 0 {
		s.objects = append(s.objects, object{file: file, kind: "Namespace", name: "commonAnnotations", values: k.Common})
	}
	for _, generator := range k.Generators {
		data := values{}
		for _, literal := range generator.Literals {
			key, value, _ := strings.Cut(literal.Value, "=")
			literal.SetString(strings.Trim(value, `"'`))
			data[key] = literal
		}
		if generator.Name == autoscalerConfig && len(data) > 0 {
			s.objects = append(s.objects, object{file: file, kind: "ConfigMap", name: generator.Name, configures: generator.Name, values: data})
		}
	}
}

func (s *Set) isPatch(file string) bool {
	_, is := s.patches[filepath.Clean(file)]
	return is
}

// firstDocument returns nil for what cannot be read.
func firstDocument(content []byte) *yaml.Node {
	if checkSize(content) != nil {
		return nil
	}
	if document, err := documents(content)(); err == nil && divideLargeMaps(document) == nil {
		return document
	}
	return nil
}

func moveDown(node *yaml.Node, lines int) {
	node.Line += lines
	for _, child := range node.Content {
		moveDown(child, lines)
	}
}

// noteOperations keeps a JSON patch until its kustomization has been read.
func (s *Set) noteOperations(file string, document *yaml.Node) {
	var first operation
	if document.Kind != yaml.SequenceNode || len(document.Content) == 0 || document.Content[0].Decode(&first) != nil || first.Op == "" {
		return
	}
	if s.operations == nil {
		s.operations = map[string][]operation{}
	}
	var operations []operation
	_ = document.Decode(&operations)
	s.operations[filepath.Clean(file)] = operations
}

// addFilesOfOperations takes the JSON patches that are files of their own.
func (s *Set) addFilesOfOperations() {
	for _, file := range slices.Sorted(maps.Keys(s.operations)) {
		s.addOperations(file, s.patches[file], s.operations[file])
	}
	s.operations = nil
}

// addOperations takes a JSON patch for the object that has only the values which it sets.
func (s *Set) addOperations(file string, to target, operations []operation) {
	const deepest = 8
	patch := map[string]any{
		"apiVersion": cmp.Or(to.Group, apiGroups[to.Kind], "serving.knative.dev"), "kind": to.Kind, "metadata": map[string]any{"name": to.Name, "namespace": to.Namespace},
	}
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	for _, o := range operations {
		if o.Op == "remove" {
			o.Value = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
		}
		if o.Value.IsZero() || o.Op == "test" {
			continue
		}
		steps := strings.SplitN(strings.TrimPrefix(o.Path, "/"), "/", deepest)
		parent := patch
		for _, step := range steps[:len(steps)-1] {
			child := map[string]any{}
			switch earlier := parent[step].(type) {
			case map[string]any:
				child = earlier
			case *yaml.Node:
				for pair := range slices.Chunk(earlier.Content, 2) {
					child[pair[0].Value] = pair[len(pair)-1]
				}
			}
			parent[step], parent = child, child
		}
		parent[unescape.Replace(steps[len(steps)-1])] = &o.Value
	}
	_ = s.add(file, nodeOf(patch), false)
}
