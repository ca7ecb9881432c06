package released_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/headroom/headroom/test/released"
)

type crd struct {
	Group, Scope string
	Names        struct {
		Kind, Plural, Singular string
		ShortNames             []string
	}
	Versions []struct {
		Name         string
		Served       bool
		Subresources map[string]any
		Schema       struct{ OpenAPIV3Schema schema }
	}
}

type schema struct {
	Type, Pattern    string
	Properties       map[string]schema
	Items            *schema
	Required         []string
	Enum             []any
	Minimum, Maximum *float64
}

func readCRD(t *testing.T) crd {
	text, err := os.ReadFile(filepath.Join(released.Root(t), "config", "100-fiberpool.yaml"))
	must(t, err)
	var object struct{ Spec crd }
	must(t, yaml.Unmarshal(text, &object))
	return object.Spec
}

func TestCRD(t *testing.T) {
	c := readCRD(t)
	lines := []string{"kind " + c.Names.Kind, "scope " + c.Scope}
	for _, name := range append(c.Names.ShortNames, c.Names.Plural, c.Names.Singular) {
		lines = append(lines, "name "+name+"."+c.Group)
	}
	for _, version := range c.Versions {
		if !version.Served {
			continue
		}
		for name := range version.Subresources {
			lines = append(lines, version.Name+" subresource "+name)
		}
		lines = append(lines, version.Schema.OpenAPIV3Schema.fields(version.Name+" ")...)
	}
	released.Keep(t, "crd.txt", lines)
}

func (s schema) fields(path string) (lines []string) {
	for _, value := range s.Enum {
		lines = append(lines, fmt.Sprint(path, " may be ", value))
	}
	if s.Items != nil {
		lines = append(lines, s.Items.fields(path+"[]")...)
	}
	for name, field := range s.Properties {
		path := path + "." + name
		if !slices.Contains(s.Required, name) {
			lines = append(lines, path+" is optional")
		}
		if lines = append(lines, field.fields(path)...); field.Type != "" {
			lines = append(lines, path+" "+field.Type)
		}
	}
	return lines
}

// admits fails where the API server would drop a part of a stored value, or refuse its next update.
func (s schema) admits(t *testing.T, path string, value any) {
	t.Helper()
	allowed := s.Enum == nil || slices.Contains(s.Enum, value)
	switch value := value.(type) {
	case map[string]any:
		for _, name := range s.Required {
			if _, present := value[name]; !present {
				t.Errorf("the CRD now requires %s.%s", path, name)
			}
		}
		for name, member := range value {
			if field, known := s.Properties[name]; !known {
				t.Errorf("the CRD drops %s.%s", path, name)
			} else if name != "metadata" {
				field.admits(t, path+"."+name, member)
			}
		}
	case []any:
		if allowed = s.Items != nil; allowed {
			for _, member := range value {
				s.Items.admits(t, path+"[]", member)
			}
		}
	case float64:
		allowed = allowed && (s.Minimum == nil || value >= *s.Minimum) && (s.Maximum == nil || value <= *s.Maximum)
	case string:
		allowed = allowed && regexp.MustCompile(s.Pattern).MatchString(value)
	}
	if !allowed {
		t.Errorf("the CRD refuses %v for %s", value, path)
	}
}
