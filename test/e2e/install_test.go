//go:build e2e

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/headroom/headroom/test/internal/kit"
)

// withoutHeadroom returns a Service at one pod, on stock Knative with nothing of Headroom's. Its buffer is 2.
func withoutHeadroom(t *testing.T) (s *kit.Space, revision string) {
	t.Helper()
	long(t)
	c := kit.Connect(t)
	c.RemoveManifests()
	c.RemoveSidecar()
	c.SetImage(kit.Stock)
	s = c.Space()
	revision = s.Deploy(kit.Roomy(kit.Settings{"scale-buffer": "2", "min-scale": "1"}))
	s.AwaitServing(revision)
	return s, revision
}

// twoReleases returns the folders of the last release and of this one. The older has this one's manifests, as it had no chart.
func twoReleases(t *testing.T) (older, newer string) {
	return kit.Release(t, t.TempDir(), "v0.1.0", func(program string) string {
		return kit.Image(strings.Replace(program, kit.Headroom, kit.Released, 1))
	}), kit.Release(t, t.TempDir(), "v0.2.0", kit.Image)
}

// diagnoses waits until headroom doctor prints a match of the pattern.
func diagnoses(s *kit.Space, passes bool, pattern string) {
	s.Helper()
	s.Eventually(time.Minute, func() error {
		command, output := headroom(s, "doctor")
		if err := command.Run(); (err == nil) != passes || !regexp.MustCompile("(?s)"+pattern).Match(output.Bytes()) {
			return errors.New("headroom doctor says:\n" + output.String())
		}
		s.Logf("headroom doctor:\n%s", output)
		return nil
	})
}

func wantNothingLeft(s *kit.Space) {
	s.Helper()
	s.Check(kit.Equal("what is left", s.Kubectl("get", "clusterroles,clusterrolebindings,roles,rolebindings,configmaps,deployments,serviceaccounts,services,networkpolicies",
		"--all-namespaces", "--selector", "app.kubernetes.io/name=headroom", "-o", "name"), ""))
}

func TestInstallWithKustomize(t *testing.T) {
	s, revision := withoutHeadroom(t)
	diagnoses(s, false, `problem +image +\S+ is not Headroom.*advice +rights +The autoscaler may not list/watch resourcequotas.*ok +crd +Not installed`)
	older, newer := twoReleases(t)
	knative := string(kit.Must(os.ReadFile(os.Getenv("HEADROOM_KNATIVE_MANIFESTS"))))
	apply := func(dist string, components ...string) {
		s.Pipe(kit.Kustomize(t, dist, knative, components...), "apply", "--server-side", "--force-conflicts", "-f", "-")
		s.AwaitAutoscaler()
	}
	load := s.Load(kit.Name, 1, 10*time.Millisecond)

	apply(older, "kustomize")
	s.Eventually(patience, s.Has(revision, 3))
	s.Configure("config-fibers", map[string]any{"runtime": "gvisor"})

	apply(newer, "kustomize", "kustomize/sidecar")
	diagnoses(s, true, `ok +image +\S+ is Headroom: `+kit.Image(kit.Headroom)+`.*ok +rights.*ok +crd +FiberPools.* sidecar +(It|Capacity).*ok +activators.*ok +explain`)
	s.Check(s.Has(revision, 3)())
	s.Check(kit.Equal("the user's key", s.Kubectl("-n", kit.System, "get", "configmap", "config-fibers", "-o", "jsonpath={.data.runtime}"), "gvisor"))

	apply(newer)
	s.Kubectl("delete", "-f", filepath.Join(newer, "headroom.yaml"))
	s.Eventually(patience, s.Has(revision, 1))
	s.Check(kit.Equal("the images", s.Kubectl("-n", kit.System, "get", "deployment", "autoscaler", "-o", "jsonpath={..image}"), kit.Image(kit.Stock)))
	wantNothingLeft(s)
	wantAnswered(t, load.Stop())
}

func TestInstallWithHelm(t *testing.T) {
	s, revision := withoutHeadroom(t)
	older, newer := twoReleases(t)
	helm := func(args ...string) string {
		output, err := kit.Command("helm", append(args, "--namespace", kit.System, "--wait")...)
		if err != nil {
			t.Fatalf("helm %s: %v: %s", args, err, output)
		}
		return output
	}
	// install follows the chart's notes, as a user would.
	install := func(dist string, args ...string) {
		notes := helm(append([]string{"upgrade", "--install", "headroom", filepath.Join(dist, "headroom-chart.tgz")}, args...)...)
		s.Kubectl(strings.Fields(regexp.MustCompile(`kubectl (.*set image.*)`).FindStringSubmatch(notes)[1])...)
		s.AwaitAutoscaler()
	}
	load := s.Load(kit.Name, 1, 10*time.Millisecond)

	s.Kubectl("apply", "-f", filepath.Join(older, "headroom.yaml"))
	install(older, "--take-ownership")
	s.Eventually(patience, s.Has(revision, 3))
	s.Configure("config-fibers", map[string]any{"runtime": "gvisor"})

	install(newer, "--set", "sidecar.enabled=true,monitoring.dashboard=true,networkPolicy.enabled=true,networkPolicy.controlPlane={10.244.0.1/32}",
		"--set", "fibers.image="+os.Getenv("HEADROOM_HOME_IMAGE"))
	diagnoses(s, true, `ok +image +\S+ is Headroom: `+kit.Image(kit.Headroom)+`.*ok +rights.*ok +crd +FiberPools.* sidecar +(It runs|Capacity)`)
	s.Check(s.Has(revision, 3)())
	s.Check(kit.Equal("the user's key", s.Kubectl("-n", kit.System, "get", "configmap", "config-fibers", "-o", "jsonpath={.data.runtime}"), "gvisor"))

	s.SetImage(kit.Stock)
	helm("uninstall", "headroom")
	s.Eventually(patience, s.Has(revision, 1))
	wantNothingLeft(s)
	s.Kubectl("delete", "crd", "fiberpools.headroom.dev")
	wantAnswered(t, load.Stop())
}
