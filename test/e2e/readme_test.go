//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/headroom/headroom/test/internal/kit"
)

var clone = flag.String("clone", "", "a clone with a release in dist/ and its CLI in cli/, as hack/try-readme.sh makes it")

// TestTheReadme runs the README's own lines, but for the one that pushes and the one that needs a week of metrics.
func TestTheReadme(t *testing.T) {
	if *clone == "" {
		t.Skip("Run by make readme")
	}
	s := kit.Connect(t).Space()
	readme := string(kit.Must(os.ReadFile(filepath.Join(*clone, "README.md"))))
	line := func(pattern string) string {
		found := regexp.MustCompile(pattern).FindString(readme)
		if found == "" {
			t.Fatalf("The README has no %s", pattern)
		}
		return strings.ReplaceAll(found, "shop", s.Namespace)
	}
	shell := func(script, want string) error {
		output, err := kit.Command("bash", "-c", `cd "$0" && PATH=$PWD/cli:$PATH && `+script, *clone)
		if err != nil || !regexp.MustCompile(want).MatchString(output) {
			return fmt.Errorf("%s: want %s, got %v:\n%s", script, want, err, output) //nolint:errorlint // It may be nil.
		}
		t.Logf("$ %s\n%s", script, output)
		return nil
	}
	s.Check(shell(line(`(?m)^headroom simulate .*`), `Headroom, scale-buffer=auto`))
	s.Check(shell("for image in dist/images/*.tar; do ctr -n k8s.io images import $image || exit; done", ""))

	revision := s.Deploy(kit.Sleeper(0, kit.Settings{"window": "60s", "min-scale": "1"}))
	s.AwaitServing(revision)
	s.Check(shell(line(`(?s)kubectl apply -f dist/headroom.yaml .*?images.txt\)`), "image updated"))
	s.AwaitAutoscaler()
	s.Check(shell(line("headroom doctor"), `is Headroom: registry.example.com/headroom/autoscaler:`))
	load := s.Load(kit.Name, 2.4, time.Second)
	s.Eventually(patience, func() error { return shell(line("headroom explain -A"), `app +observe .* \d+ pods, [\d.]+% waited`) })

	s.Check(shell(line("kubectl annotate namespace .*"), "annotated"))
	s.Eventually(patience, func() error { return shell(line("headroom explain -n shop app"), `Buffer +\+[1-9]\d* +auto`) })
	s.Check(shell(line("headroom explain -A"), `app +active`))
	s.SetImage(kit.Stock)
	wantAnswered(t, load.Stop())
}
