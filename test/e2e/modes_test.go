//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"testing"
	"time"

	decisions "github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/test/internal/kit"
)

// The README's path: observe everywhere, turn one namespace on, read the gain.
func TestOneNamespaceIsActive(t *testing.T) {
	team := alone(t)
	other := team.Space()
	team.Configure("config-autoscaler", map[string]any{"scaler-mode": "observe", "scale-buffer": "2"})
	t.Cleanup(func() { team.Configure("config-autoscaler", map[string]any{"scaler-mode": nil, "scale-buffer": nil}) })
	template := kit.Roomy(kit.Settings{"window": "60s"})
	ours, theirs := team.Deploy(template), other.Deploy(template)
	for _, s := range []*kit.Space{team, other} {
		s.AwaitServing(ours)
		load := s.Load(kit.Name, 1, 100*time.Millisecond)
		defer func() { wantAnswered(t, load.Stop()) }()
	}
	both := func(pods int32) func() error {
		return func() error { return errors.Join(team.Has(ours, pods)(), other.Has(theirs, 1)()) }
	}
	team.Eventually(patience, func() error {
		return explains(team, `stock decides(?s:.*)An estimate .*\n +Pods +demand 1 \+ buffer 2`)
	})
	team.Consistently(4*time.Second, both(1))

	team.Kubectl("annotate", "namespace", team.Namespace, "headroom.dev/scaler-mode=active")
	team.Eventually(patience, both(3))
	team.Run("annotate", "ksvc", kit.Name, "headroom.dev/scale-buffer=3")
	team.Eventually(patience, both(4))
	team.Check(errors.Join(team.Serves(ours, 100), explains(team, `Waited .*\n +Queue +one activator.*\n.*scale-buffer: 3, from the Service\n.*scaler-mode: active, from the Namespace`)))
	command, output := headroom(team, "explain", "-A")
	team.Check(command.Run())
	for _, row := range []string{team.Namespace + ` +app +active +4 `, other.Namespace + ` +app +observe +1 .* 3 pods, [\d.]+% waited`} {
		if !regexp.MustCompile(row).Match(output.Bytes()) {
			t.Errorf("No row matches %s:\n%s", row, output)
		}
	}
	t.Log("\n", output)

	team.Kubectl("annotate", "--overwrite", "namespace", team.Namespace, "headroom.dev/scaler-mode=stock")
	team.Eventually(10*time.Second, both(1))
}

func TestAPodCannotReadOthersDecisions(t *testing.T) {
	s := alone(t)
	revision := s.Deploy(kit.Sleeper(0, kit.Settings{"min-scale": "1"}))
	s.AwaitServing(revision)
	leader := s.Leader(revision, 1)
	address := s.Kubectl("-n", kit.System, "get", "pod", leader, "-o", "jsonpath={.status.podIP}")
	ask := func(pod, query string) string {
		s.Run("run", pod, "--restart=Never", "--image", kit.Image("sleeper"), "--", "-get=http://"+address+":"+decisions.Port+decisions.Path+"?"+query)
		s.Run("wait", "pod/"+pod, "--for=jsonpath={.status.phase}=Succeeded", "--timeout=3m")
		return s.Run("logs", pod)
	}
	s.Check(kit.Contains("the answer", ask("owner", "uids="+s.Run("get", "revision", revision, "-o", "jsonpath={.metadata.uid}")), `"pods"`))
	s.Check(kit.Contains("the answer", ask("stranger", fmt.Sprintf("namespace=%s&revisions=%s&uids=%[2]s", s.Namespace, revision)), `{"decisions":{}}`))
}
