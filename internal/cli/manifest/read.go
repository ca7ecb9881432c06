// Package manifest finds what is wrong with the autoscaling settings in Kubernetes manifests.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// Problem is one finding. Line is 0 where it concerns the whole file. Its JSON is a format to keep.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// String has the form that editors and CI systems link to.
func (p Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

// Set is manifests that are applied together, so that a config-autoscaler among them gives the others their defaults.
type Set struct {
	objects       []object
	prerequisites []prerequisite
	problems      []Problem
	// patches has the files that a kustomization lays over other manifests, and what it applies each to.
	patches map[string]target
	// operations has the files that are JSON patches.
	operations map[string][]operation
	skipped    int
}

// object is a manifest of a kind that is checked. Its values stay nodes, which know their lines and types.
type object struct {
	file, kind, namespace, name string
	line                        int
	// configures is config-autoscaler or config-fibers, if the object holds that ConfigMap's data.
	configures string
	// values are that data, or else a Service's or a Namespace's own annotations.
	values values
	// templates are the annotations of each Revision that it makes.
	templates []values
	// flaws are what is wrong whatever the other manifests say.
	flaws []flaw
	// madeFrom names the InferenceService from which KServe has made it.
	madeFrom string
}

type flaw struct {
	line    int
	message string
}

// annotationsPath says where each of Knative's kinds has its Revision's annotations.
var annotationsPath = map[string]string{
	"Service": "spec.template.metadata.annotations", "Configuration": "spec.template.metadata.annotations", "Revision": "metadata.annotations",
}

type metadata struct {
	Name, Namespace     string
	Annotations, Labels values
}

// mostInList is how many of a List's items are named as unreadable.
const mostInList = 10

var errNoObject = errors.New("this is no Kubernetes object, which has apiVersion and kind")

// Checked returns how many objects of the checked kinds were read.
func (s *Set) Checked() int { return len(s.objects) }

// Skipped returns how many objects of other kinds were read, and how many files in a folder are no manifests.
func (s *Set) Skipped() int { return s.skipped }

// Fail notes a file that cannot be read.
func (s *Set) Fail(file string, err error) {
	s.problems = append(s.problems, Problem{File: file, Message: strings.Join(strings.Fields(err.Error()), " ")})
}

// Read adds a file of YAML or JSON documents. A file that the user has named must hold manifests.
// One that was only found in a folder may hold anything else, which is skipped.
func (s *Set) Read(file string, r io.Reader, named bool) {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), largestFile+1))
	has := func(text string) bool { return bytes.Contains(content, []byte(text)) }
	if err != nil {
		s.Fail(file, err)
		return
	}
	isKustomization := strings.EqualFold(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)), "kustomization")
	if isKustomization {
		s.readKustomization(file, content)
	}
	before := *s
	// A chart's template may pass for YAML, but its values are not the ones that will be applied.
	inChart := has("{{") && slices.Contains(folders(file), "templates")
	if named || !inChart {
		err = s.addAll(file, content, named)
	}
	switch {
	case !named && (inChart || err != nil && (has("{{") || !has("apiVersion") && !isKustomization)):
		*s = before
		s.skipped++
	case err != nil && has("{{"):
		s.Fail(file, fmt.Errorf("%w; if it is a template, check what helm template makes of it", err))
	case err != nil:
		s.Fail(file, err)
	}
}

// addAll returns what keeps it from reading on.
func (s *Set) addAll(file string, content []byte, named bool) error {
	if err := checkSize(content); err != nil {
		return err
	}
	for next, empty := documents(content), true; ; {
		document, err := next()
		switch {
		case errors.Is(err, io.EOF) && empty && named:
			return errors.New("it has no manifest") // Most likely the command that was to fill a pipe has failed.
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case document.ShortTag() == "!!null":
			continue
		}
		empty = false
		if err := divideLargeMaps(document); err != nil {
			return err
		}
		if err := s.add(file, document, true); errors.Is(err, errNoObject) && !named {
			s.noteOperations(file, document)
			s.skipped++
		} else if err != nil {
			s.Fail(file, err)
		}
	}
}

func (s *Set) add(file string, node *yaml.Node, outermost bool) error {
	var header struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Items      yaml.Node
	}
	if resolve(*node).Kind == yaml.MappingNode {
		if err := node.Decode(&header); err != nil {
			return err
		}
	}
	group, _, _ := strings.Cut(header.APIVersion, "/")
	s.notePrerequisite(file, group, header.Kind, node)
	switch kind := header.Kind; {
	case kind == "" || group == "":
		return fmt.Errorf("line %d: %w", max(node.Line, 1), errNoObject)
	case outermost && strings.HasSuffix(kind, "List") && header.Items.Kind == yaml.SequenceNode:
		var errs []error
		for _, item := range header.Items.Content {
			if err := s.add(file, item, false); err != nil && len(errs) < mostInList {
				errs = append(errs, err)
			}
		}
		return errors.Join(errs...)
	case group == "serving.knative.dev" && annotationsPath[kind] != "", group == "v1" && kind == "ConfigMap",
		group == "operator.knative.dev" && kind == "KnativeServing", group == "v1" && kind == "Namespace",
		(group == "serving.kserve.io" || group == "serving.kubeflow.org") && kind == inferenceService:
		return s.addObject(object{file: file, kind: kind, line: node.Line}, node)
	case group == "serving.knative.dev" && !slices.Contains([]string{"Route", "DomainMapping"}, kind):
		return fmt.Errorf("line %d: Knative Serving has no kind %.80q", max(node.Line, 1), kind)
	}
	s.skipped++
	return nil
}

func (s *Set) addObject(o object, node *yaml.Node) error {
	var fields struct {
		Metadata metadata
		Data     values
		Spec     struct {
			Template struct{ Metadata metadata }
			Config   map[string]values
		}
	}
	if err := node.Decode(&fields); err != nil {
		return err
	}
	for key, value := range fields.Metadata.Labels {
		if name, ours := strings.CutPrefix(key, settings.LevelPrefix); ours && settings.Known(name) {
			o.flaws = append(o.flaws, flaw{value.Line, key + " is a label here, and has an effect only as an annotation"})
		}
	}
	o.madeFrom = fields.Metadata.Labels[kube.InferenceServiceLabel].Value
	switch o.name, o.namespace = fields.Metadata.Name, fields.Metadata.Namespace; {
	case o.kind == "Namespace":
		o.namespace, o.values = o.name, fields.Metadata.Annotations
	case o.kind == inferenceService:
		if err := o.readInferenceService(fields.Metadata.Annotations, node); err != nil {
			return err
		}
		o.findMisplaced(node, "metadata.annotations", "spec.predictor.annotations", "spec.transformer.annotations", "spec.explainer.annotations")
	case o.kind == "Revision":
		o.templates = []values{fields.Metadata.Annotations}
		o.findMisplaced(node, annotationsPath[o.kind])
	case o.kind == "KnativeServing":
		// The Operator takes a ConfigMap's name with or without its prefix.
		if o.configures, o.values = autoscalerConfig, fields.Spec.Config[autoscalerConfig]; o.values == nil {
			o.values = fields.Spec.Config["autoscaler"]
		}
	case o.kind != "ConfigMap":
		if o.templates = []values{fields.Spec.Template.Metadata.Annotations}; o.kind == "Service" {
			o.values = maps.Clone(fields.Metadata.Annotations)
			maps.DeleteFunc(o.values, func(key string, _ yaml.Node) bool { return strings.HasPrefix(key, settings.Prefix) }) // findMisplaced reports these.
		}
		o.findMisplaced(node, annotationsPath[o.kind])
	case o.name == autoscalerConfig || o.name == fibersConfig:
		o.configures, o.values = o.name, fields.Data
	default:
		s.skipped++
		return nil
	}
	s.objects = append(s.objects, o)
	return nil
}

// findMisplaced notes the autoscaling keys that are under none of the paths, and so reach no Revision.
func (o *object) findMisplaced(node *yaml.Node, paths ...string) {
	for _, key := range misplaced(node, paths) {
		message := fmt.Sprintf("%.120q belongs under %s", key.Value, strings.Join(paths[:min(len(paths), 2)], " or "))
		if name := strings.TrimPrefix(key.Value, settings.Prefix); o.kind == "Service" && settings.Known(name) {
			message += "; under metadata.annotations it is " + settings.LevelPrefix + name
		}
		o.flaws = append(o.flaws, flaw{key.Line, message})
	}
}

func misplaced(node *yaml.Node, paths []string) (keys []*yaml.Node) {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if strings.HasPrefix(child.Value, settings.Prefix) {
				keys = append(keys, child)
			}
			continue
		}
		var below []string
		for _, path := range paths {
			if step, rest, _ := strings.Cut(path, "."); node.Kind == yaml.MappingNode && node.Content[i-1].Value == step {
				below = append(below, rest)
			}
		}
		if !slices.Contains(below, "") {
			keys = append(keys, misplaced(child, below)...)
		}
	}
	return keys
}

// values are annotations or a ConfigMap's data.
type values map[string]yaml.Node
