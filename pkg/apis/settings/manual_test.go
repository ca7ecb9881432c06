package settings

import (
	"os"
	"strings"
	"testing"
)

func TestRemovingClearsEveryKeyOfTheConfigMap(t *testing.T) {
	page, err := os.ReadFile("../../../docs/install.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range sortedNames {
		if !revisionOnly(name) && !strings.Contains(string(page), `"`+name+`":null`) {
			t.Errorf("install.md does not remove %s", name)
		}
	}
}
