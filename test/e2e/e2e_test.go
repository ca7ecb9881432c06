//go:build e2e

// Package e2e tests Headroom on a real cluster with real Knative Serving. Run it with make e2e.
// The tests that change the whole cluster, or need the node to themselves, are the ones that are not parallel.
package e2e

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

const patience = kit.Patience

// alone returns a namespace on a cluster with all of Headroom, and no other test running.
func alone(t *testing.T) *kit.Space {
	t.Helper()
	return kit.Connect(t).Install().Space()
}

// together is alone, beside other tests.
func together(t *testing.T) *kit.Space {
	t.Helper()
	t.Parallel()
	return alone(t)
}

// steady is kit.Sleeper with a panic window of 4 s. In one of 1 s, two reports that fall together look like twice the load.
func steady(startup time.Duration, set kit.Settings, args ...string) servingv1.RevisionTemplateSpec {
	return kit.Sleeper(startup, kit.Settings{"panic-window-percentage": "40"}.With(set), args...)
}

// long leaves a test to make e2e-long. These take minutes, or measure latency on a node that other tests keep busy.
func long(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("Run by make e2e-long")
	}
}

// headroom prepares a run of the command in the test's namespace.
func headroom(s *kit.Space, args ...string) (*exec.Cmd, *bytes.Buffer) {
	command, output := exec.CommandContext(s.Context(), filepath.Join(kit.Root(), "bin", "headroom"), append(args, "-n", s.Namespace)...), &bytes.Buffer{}
	command.Stdout, command.Stderr = output, output
	return command, output
}

// wantPrompt fails if a request failed or more than 1% were delayed.
func wantPrompt(t *testing.T, results kit.Results) {
	t.Helper()
	t.Log(results)
	if len(results) == 0 || len(results.Failed()) > 0 || len(results.Delayed())*100 > len(results) {
		t.Errorf("Want no failure and at most 1%% delayed")
	}
}

func wantAnswered(t *testing.T, results kit.Results) {
	t.Helper()
	t.Log(results)
	if len(results) == 0 || len(results.Failed()) > 0 {
		t.Errorf("Want every request answered")
	}
}

// wantSize fails unless a Revision had its size when it turned Ready, and never asked for much more.
// Requests take a little longer than their work, the more so on a busy node, and Knative counts that as load.
func wantSize(t *testing.T, s *kit.Space, revision string, pods int32) {
	t.Helper()
	if ready, most := s.PodsWhenReady(revision), s.MostAsked(revision, time.Time{}); ready < pods || most > pods+max(1, pods/5) {
		t.Errorf("%s turned Ready with %d pods and asked for up to %d, want %d", revision, ready, most, pods)
	}
}
