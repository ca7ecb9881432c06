//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/headroom/headroom/test/internal/kit"
)

const predictor = "chat-predictor"

// model is an InferenceService under a load that needs 3 pods.
type model struct {
	*kit.Space
	t    *testing.T
	load *kit.Load
}

func newModel(t *testing.T) model {
	t.Helper()
	long(t)
	if os.Getenv("HEADROOM_KSERVE") == "" {
		t.Skip("Run under hack/cluster.sh --kserve")
	}
	m := model{Space: moving(t), t: t}
	m.apply(1, "null")
	m.awaitTraffic(1, 100)
	m.load = m.Load(predictor, 1.9, time.Second)
	t.Cleanup(func() { m.load.Stop() })
	m.Eventually(patience, func() error { return m.load.CalmFor(25 * time.Second) })
	return m
}

func (model) revision(version int) string { return fmt.Sprintf("%s-%05d", predictor, version) }

func (m model) apply(version int, canaryTrafficPercent string) {
	m.Helper()
	m.Pipe(fmt.Sprintf(`
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: chat
  annotations: {autoscaling.knative.dev/window: 10s, autoscaling.knative.dev/panic-window-percentage: "40"}
spec:
  predictor:
    canaryTrafficPercent: %s
    containerConcurrency: 1
    maxReplicas: 6
    containers:
    - name: kserve-container
      image: %s
      args: [-startup=3s]
      env: [{name: VERSION, value: "%d"}]
      resources: {requests: {cpu: 5m, memory: 16Mi}}
`, canaryTrafficPercent, kit.Image("sleeper"), version), "-n", m.Namespace, "apply", "-f", "-")
}

// awaitTraffic waits until KServe reports a percentage for a version as the latest.
func (m model) awaitTraffic(version, percent int) {
	m.Helper()
	m.Eventually(patience, func() error {
		status := m.Run("get", "inferenceservice", "chat", "-o", `jsonpath={.status.conditions[?(@.type=="PredictorReady")].status}`+
			`{range .status.components.predictor.traffic[?(@.latestRevision==true)]} {.revisionName} {.percent}{end}`)
		return kit.Equal("the predictor", status, fmt.Sprintf("True %s %d", m.revision(version), percent))
	})
}

// delaysNone judges the requests from the start of a change until two stable windows after its end.
func (m model) delaysNone(what string, change func()) {
	m.Helper()
	start := time.Now()
	change()
	time.Sleep(20 * time.Second)
	length := time.Since(start)
	time.Sleep(10 * time.Second) // For those that wait.
	wantNoneDelayed(m.t, what, m.load.SoFar().Between(start, length))
}

func TestKServeUpdatesAndShiftGoesBack(t *testing.T) {
	m := newModel(t)
	m.delaysNone("An update", func() {
		m.apply(2, "null")
		m.awaitTraffic(2, 100)
	})
	m.apply(3, "10")
	m.awaitTraffic(3, 10)
	time.Sleep(15 * time.Second)
	m.delaysNone("A promotion from 10%", func() {
		m.apply(3, "null")
		m.awaitTraffic(3, 100)
	})
	if kit.StockOnly {
		return
	}
	time.Sleep(20 * time.Second) // That makes 50 s since the promotion.
	m.Eventually(patience, m.Has(m.revision(2), 0))
	shiftRefuses(m.Space, "KServe can route only to", "chat", "--to", m.revision(1))
	m.delaysNone("Going back", func() { shift(m.Space, "chat", "--to", m.revision(2)) })
	m.awaitTraffic(3, 0)
	m.Check(warmsFor(m.Space, m.revision(2), ""))
	// KServe still routes to it, so it keeps its minReplicas, but no spare pod.
	m.Eventually(patience, m.Has(m.revision(3), 1))
}

func TestKServePromotesFromZero(t *testing.T) {
	m := newModel(t)
	m.apply(2, "0")
	m.awaitTraffic(2, 0)
	time.Sleep(20 * time.Second)
	m.delaysNone("A promotion from 0%", func() {
		m.apply(2, "null")
		m.awaitTraffic(2, 100)
	})
}

func TestShiftGoesBackInARolloutOfAnInferenceService(t *testing.T) {
	m := newModel(t)
	m.Run("annotate", "inferenceservice", "chat", "serving.knative.dev/rollout-duration=600s")
	m.apply(2, "null")
	awaitMidRollout(m.Space, predictor)
	shiftRefuses(m.Space, "can panic", "chat", "--to", m.revision(1), "--percent", "50")
	// KServe records this by itself whenever it sees the rollout's end in Knative's status, which a conflict there shows too early.
	m.Run("patch", "inferenceservice", "chat", "--subresource=status", "--type=merge", "--patch",
		fmt.Sprintf(`{"status": {"components": {"predictor": {"latestRolledoutRevision": %q, "previousRolledoutRevision": %q}}}}`, m.revision(2), m.revision(1)))
	m.delaysNone("Going back in a rollout", func() { shift(m.Space, "chat", "--to", m.revision(1)) })
	m.awaitTraffic(2, 0)
	wantAnswered(t, m.load.Stop())
	wantNoPanic(m.Space)
}
