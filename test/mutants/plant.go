package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// faultVariable names the one fault that is switched on, so that one build serves for all.
const faultVariable = "HEADROOM_FAULT"

var packageClause = regexp.MustCompile(`(?m)^package \w+$`)

// plant returns the files that differ from those under a root once all faults are in them, by path. Nothing is written.
func plant(root string, faults []fault) (map[string]string, error) {
	sources, err := readProduct(root)
	if err != nil {
		return nil, err
	}
	planted := map[string]string{}
	for _, f := range faults {
		var places []string
		for path, source := range sources {
			for range strings.Count(source, f.after) {
				places = append(places, path)
			}
		}
		if len(places) != 1 {
			return nil, fmt.Errorf("%q must stand once in the product, but stands in %v: give %q its new place in test/mutants/faults.go", f.after, places, f.name)
		}
		path := places[0]
		before, rest, _ := strings.Cut(sources[path], f.after)
		line, rest, _ := strings.Cut(rest, "\n")
		sources[path] = fmt.Sprintf("%s%s%s\nif plantedFault == %q { %s }\n%s", before, f.after, line, f.name, f.statement, rest)
		planted[path] = sources[path]
		planted[filepath.Join(filepath.Dir(path), "planted.go")] = fmt.Sprintf("%s\nimport \"os\"\nvar plantedFault = os.Getenv(%q)\n", packageClause.FindString(sources[path]), faultVariable)
	}
	return planted, nil
}

func readProduct(root string) (map[string]string, error) {
	sources := map[string]string{}
	for _, folder := range []string{"internal", "pkg"} {
		err := filepath.WalkDir(filepath.Join(root, folder), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := os.ReadFile(path)
			sources[path] = string(source)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return sources, nil
}
