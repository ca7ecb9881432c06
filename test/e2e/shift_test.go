//go:build e2e

package e2e

import (
	"cmp"
	"syscall"
	"testing"
	"time"

	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

// shift runs the command, which must succeed.
func shift(s *kit.Space, args ...string) {
	s.Helper()
	command, output := headroom(s, append([]string{"shift", "--timeout=3m"}, args...)...)
	err := command.Run()
	s.Logf("%s", output)
	s.Check(err)
}

// shiftRefuses runs the command, which must fail with a message.
func shiftRefuses(s *kit.Space, message string, args ...string) {
	s.Helper()
	command, output := headroom(s, append([]string{"shift", "--timeout=3m"}, args...)...)
	if command.Run() == nil {
		s.Fatalf("It has succeeded: %s", output)
	}
	s.Check(kit.Contains("the output", output.String(), message))
}

func warmsFor(s *kit.Space, revision, want string) error {
	return kit.Equal("warm-for-percentage", s.Run("get", "revision", revision, "-o", `jsonpath={.metadata.annotations.autoscaling\.knative\.dev/warm-for-percentage}`), want)
}

func wantNoneDelayed(t *testing.T, what string, results kit.Results) {
	t.Helper()
	if t.Logf("%s: %v", what, results); len(results) == 0 || len(results.Delayed()) > 0 {
		t.Errorf("%s: want no request delayed", what)
	}
}

// twoRevisions has an earlier Revision without pods, and a later one with 6 that are busy.
func twoRevisions(s *kit.Space, startup time.Duration) (earlier, later string, load *kit.Load) {
	earlier = s.Deploy(steady(startup, nil))
	s.AwaitServing(earlier)
	later, load = s.Busy(steady(3*time.Second, nil), 6, 3.9)
	s.Eventually(patience, s.Has(earlier, 0))
	return earlier, later, load
}

func TestShiftGoesBack(t *testing.T) {
	long(t)
	s := together(t)
	earlier, later, load := twoRevisions(s, 3*time.Second)
	s.Run("create", "rolebinding", "tenant", "--clusterrole=edit", "--user=tenant")
	start := time.Now()
	shift(s, kit.Name, "--to", earlier, "--as=tenant")
	s.Check(s.Serves(earlier, 100))
	s.Check(warmsFor(s, earlier, ""))
	time.Sleep(25 * time.Second)
	wantNoneDelayed(t, "Going back", load.Stop().Since(start))

	// An idle Service needs no pod, so there is nothing to wait for.
	s.Eventually(patience, s.Has(earlier, 0))
	s.Eventually(patience, s.Has(later, 0))
	shift(s, kit.Name, "--to", "@latest", "--percent", "30", "--as=tenant")
	s.Check(s.Serves(later, 30))

	s.Run("annotate", "services.serving.knative.dev", kit.Name, "headroom.dev/scaler-mode=observe")
	time.Sleep(5 * time.Second)
	shiftRefuses(s, "its scaler-mode is observe", kit.Name, "--to", earlier)
	shift(s, kit.Name, "--to", earlier, "--no-warm")
	s.Check(s.Serves(earlier, 100))
}

func TestShiftIsInterrupted(t *testing.T) {
	long(t)
	s := together(t)
	earlier, later, load := twoRevisions(s, 20*time.Second)
	defer load.Stop()
	for signal, before := range map[syscall.Signal]string{syscall.SIGINT: "", syscall.SIGTERM: "5", syscall.SIGHUP: ""} {
		s.Set(earlier, kit.Settings{"warm-for-percentage": cmp.Or(before, kit.Unset)})
		command, output := headroom(s, "shift", kit.Name, "--to", earlier)
		s.Check(command.Start())
		s.Eventually(patience, func() error { return warmsFor(s, earlier, "100") })
		s.Check(command.Process.Signal(signal))
		if command.Wait() == nil {
			t.Errorf("It has succeeded in spite of %v", signal)
		}
		s.Check(kit.Contains("the output", output.String(), "interrupted\nNo traffic was moved"))
		s.Check(warmsFor(s, earlier, before))
	}
	s.Set(earlier, kit.Settings{"warm-for-percentage": kit.Unset})
	shiftRefuses(s, "pods ready", kit.Name, "--to", earlier, "--timeout=5s")
	s.Check(warmsFor(s, earlier, ""))
	s.Check(s.Serves(later, 100))
	s.Eventually(patience, s.Has(earlier, 0))
}

// awaitMidRollout waits until a gradual rollout has run for 30 s.
func awaitMidRollout(s *kit.Space, route string) {
	s.Helper()
	s.Run("wait", "route/"+route, "--timeout=3m", `--for=jsonpath={.status.conditions[?(@.type=="Ready")].reason}=RolloutInProgress`)
	time.Sleep(30 * time.Second)
}

func wantNoPanic(s *kit.Space) {
	s.Helper()
	s.Check(kit.Equal("restarts of Knative's controller",
		s.Kubectl("-n", kit.System, "get", "pods", "--selector", "app=controller", "-o", "jsonpath={..restartCount}"), "0"))
}

func TestShiftGoesBackInARollout(t *testing.T) {
	long(t)
	s := together(t)
	template := steady(3*time.Second, nil)
	earlier, load := s.Busy(template, 3, 1.9)
	s.Edit(func(service *servingv1.Service) { service.Annotations[serving.RolloutDurationKey] = "90s" })
	s.Deploy(template)
	awaitMidRollout(s, kit.Name)
	shiftRefuses(s, "can panic", kit.Name, "--to", earlier, "--percent", "90")
	shift(s, kit.Name, "--to", earlier)
	s.Check(s.Serves(earlier, 100))
	wantAnswered(t, load.Stop())
	wantNoPanic(s)
}
