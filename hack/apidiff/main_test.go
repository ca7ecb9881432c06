package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	shapes = `package shapes
import "time"
const Most = 4
type Kind string
type Shape struct { Sides int; Kind Kind; Age time.Duration; cache int }
func (s Shape) Area() float64 { return 0 }
type Drawer interface { Draw(*Shape) error }
type Box[T any] struct { Item T }
func (b *Box[T]) Get() T { return b.Item }
func New(Kind) *Shape { return nil }
`
	facade = `package shapes
import "m/internal/shapes"
const Most = shapes.Most
type (
	Kind = shapes.Kind
	Shape = shapes.Shape
	Drawer = shapes.Drawer
	Box[T any] = shapes.Box[T]
)
func New(k Kind) *Shape { return shapes.New(k) }
`
	paint = `package paint
import ("m/pkg/shapes"; "m/internal/wiring")
func Fill(shapes.Shape, shapes.Box[int], *wiring.View) *wiring.Result { return nil }
`
	wiring = "package wiring\ntype View struct { Pods int }\ntype Result struct { Done bool }"
)

type tree = map[string]string

// run writes or compares a module that has the released files, but for the given ones. An empty one is left out.
func run(t *testing.T, export string, release bool, changed tree) error {
	root := t.TempDir()
	files := tree{"go.mod": "module m\ngo 1.25", "pkg/shapes/a.go": shapes, "pkg/paint/a.go": paint, "pkg/empty/a.go": "package empty", "internal/wiring/a.go": wiring}
	for name, text := range changed {
		if files[name] = text; text == "" {
			delete(files, name)
		}
	}
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	module, packages, err := load(root)
	if err != nil {
		t.Fatal(err)
	}
	if release {
		return write(export, flatten(module, packages, true))
	}
	return compare(export, flatten(module, packages, false))
}

func TestChanges(t *testing.T) {
	export := filepath.Join(t.TempDir(), "api.gz")
	if err := run(t, export, true, nil); err != nil {
		t.Fatal(err)
	}
	edited := func(from, to string) tree { return tree{"pkg/shapes/a.go": strings.Replace(shapes, from, to, 1)} }
	moved := func(from, to string) tree {
		return tree{"pkg/shapes/a.go": facade, "internal/shapes/a.go": strings.Replace(shapes, from, to, 1)}
	}
	for name, c := range map[string]struct {
		files tree
		want  string
	}{
		"nothing":                   {},
		"a new field":               {files: edited("cache int", "Color string")},
		"a new package":             {files: tree{"pkg/more/a.go": "package more\nfunc More() {}"}},
		"a move":                    {files: moved("", "")},
		"an internal parameter":     {files: tree{"internal/wiring/a.go": strings.Replace(wiring, "Pods", "Homes", 1)}},
		"an internal result":        {tree{"internal/wiring/a.go": strings.Replace(wiring, "Done", "Over", 1)}, "Result.Done: removed"},
		"a removed package":         {tree{"pkg/empty/a.go": ""}, "pkg/empty: removed"},
		"a removed function":        {edited("func New", "func Make"), "pkg/shapes.New: removed"},
		"a parameter":               {edited("New(Kind)", "New(Kind, int)"), "pkg/shapes.New: changed"},
		"a constant":                {edited("= 4", "= 5"), "pkg/shapes.Most: value changed"},
		"another module's type":     {edited("time.Duration", "time.Month"), "pkg/shapes.Shape.Age: changed"},
		"no longer comparable":      {edited("cache int", "cache []int"), "pkg/shapes.Shape: old is comparable"},
		"a move that loses a field": {moved("Sides int;", ""), "pkg/shapes.Shape.Sides: removed"},
		"or a value's method":       {moved("(s Shape)", "(s *Shape)"), "pkg/shapes.Shape.Area: removed"},
		"or a generic method":       {moved("Get()", "Take()"), "Get: removed"},
		"or widens an interface":    {moved("error }", "error; Erase() }"), "pkg/shapes.Drawer.Erase: added"},
		"a copy in place of an alias": {
			tree{"internal/shapes/a.go": shapes, "pkg/paint/a.go": strings.Replace(paint, "m/pkg/", "m/internal/", 1)}, "pkg/paint.Fill: changed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if err := run(t, export, false, c.files); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}
