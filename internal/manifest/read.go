// Package manifest finds what is wrong with the autoscaling settings in Kubernetes manifests.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// largestFile is far above any manifest: the API server takes no object of more than 3 MiB.
const largestFile = 32 << 20

// Problem is one finding. Line is 0 where it concerns the whole file.
type Problem struct {
	File    string
	Line    int
	Message string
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
	objects  []object
	problems []Problem
	skipped  int
}

// object is a manifest of a kind that is checked. Its values stay nodes, which know their lines and types.
type object struct {
	file, kind, name string
	line             int
	// values are the Revision's annotations, or the ConfigMap's data.
	values values
	// misplaced are annotations that do not reach the Revision.
	misplaced values
}

type metadata struct {
	Name        string
	Annotations values
}

// Checked returns how many objects of the checked kinds were read.
func (s *Set) Checked() int { return len(s.objects) }

// Skipped returns how many others were.
func (s *Set) Skipped() int { return s.skipped }

// Fail notes a file that cannot be read.
func (s *Set) Fail(file string, err error) {
	s.problems = append(s.problems, Problem{File: file, Message: strings.Join(strings.Fields(err.Error()), " ")})
}

// Read adds a file of YAML documents or JSON.
func (s *Set) Read(file string, r io.Reader) {
	content, err := io.ReadAll(io.LimitReader(r, largestFile+1))
	if err == nil && len(content) > largestFile {
		err = fmt.Errorf("it is larger than %d MiB", largestFile>>20)
	}
	empty := true
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); err == nil; {
		var document yaml.Node
		if err = decoder.Decode(&document); err != nil || document.Content[0].ShortTag() == "!!null" {
			continue
		}
		empty = false
		if err := s.add(file, document.Content[0], true); err != nil {
			s.Fail(file, err)
		}
	}
	if !errors.Is(err, io.EOF) {
		s.Fail(file, err)
	} else if empty {
		// Most likely the command that was to fill a pipe has failed.
		s.Fail(file, errors.New("it has no manifest"))
	}
}

func (s *Set) add(file string, node *yaml.Node, outermost bool) error {
	var header struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Items      yaml.Node
	}
	if node.Kind != yaml.MappingNode && node.Kind != yaml.AliasNode {
		return fmt.Errorf("line %d: this is no Kubernetes object", node.Line)
	}
	if err := node.Decode(&header); err != nil {
		return err
	}
	knative := strings.HasPrefix(header.APIVersion, "serving.knative.dev/")
	switch kind := header.Kind; {
	case outermost && strings.HasSuffix(kind, "List") && header.Items.Kind == yaml.SequenceNode:
		var errs []error
		for _, item := range header.Items.Content {
			errs = append(errs, s.add(file, item, false))
		}
		return errors.Join(errs...)
	case knative && (kind == "Service" || kind == "Configuration" || kind == "Revision"), header.APIVersion == "v1" && kind == "ConfigMap":
		return s.addObject(object{file: file, kind: kind, line: node.Line}, node)
	case kind == "" || header.APIVersion == "":
		return fmt.Errorf("line %d: this is no Kubernetes object: it needs apiVersion and kind", node.Line)
	}
	s.skipped++
	return nil
}

func (s *Set) addObject(o object, node *yaml.Node) error {
	var fields struct {
		Metadata metadata
		Data     values
		Spec     struct{ Template struct{ Metadata metadata } }
	}
	if err := node.Decode(&fields); err != nil {
		return err
	}
	switch o.name = fields.Metadata.Name; {
	case o.kind == "Revision":
		o.values = fields.Metadata.Annotations
	case o.kind != "ConfigMap":
		o.values, o.misplaced = fields.Spec.Template.Metadata.Annotations, fields.Metadata.Annotations
	case o.name == autoscalerConfig || o.name == fibersConfig:
		o.values = fields.Data
	default:
		s.skipped++
		return nil
	}
	s.objects = append(s.objects, o)
	return nil
}

// values are annotations or a ConfigMap's data.
type values map[string]yaml.Node
