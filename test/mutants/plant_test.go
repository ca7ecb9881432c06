package main

import (
	"go/parser"
	"go/token"
	"strings"
	"testing"
)

// This keeps make mutants working: a change that takes a fault's place away fails make test.
func TestEachFaultHasItsPlace(t *testing.T) {
	files, err := plant("../..", faults)
	if err != nil {
		t.Fatal(err)
	}
	var planted int
	for path, source := range files {
		if _, err := parser.ParseFile(token.NewFileSet(), path, source, 0); err != nil {
			t.Error(err)
		}
		planted += strings.Count(source, "if plantedFault ==")
	}
	if planted != len(faults) || planted < 10 {
		t.Errorf("%d of %d faults are planted", planted, len(faults))
	}
}

func TestAFaultWithoutOnePlaceIsRefused(t *testing.T) {
	for _, after := range []string{"no such line", "return nil"} {
		if _, err := plant("../..", []fault{{"lost", after, ""}}); err == nil || !strings.Contains(err.Error(), `"lost"`) {
			t.Errorf("after %q: %v", after, err)
		}
	}
}
