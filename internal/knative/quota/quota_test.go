package quota

import (
	"fmt"
	"math"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/headroom/headroom/test/kubetest"
)

func TestCost(t *testing.T) {
	pod := kubetest.Decode[corev1.Pod](t, `spec: {priorityClassName: high, containers: [
  {resources: {requests: {cpu: 125m, memory: 1Ki, example.com/gpu: 2}, limits: {memory: 2Ki, example.com/gpu: 2}}},
  {resources: {requests: {cpu: 125m}}}]}`)
	const sixPods = `status: {hard: {pods: 10}, used: {pods: 6}}`
	for name, c := range map[string]struct{ quota, want string }{
		"pods":           {sixPods, "[{q (pods) 10 6}] [1]"},
		"all containers": {`status: {hard: {cpu: 2, count/pods: 50}, used: {cpu: 500m}}`, "[{q (count/pods) 50 0} {q (cpu) 2 0.5}] [1 0.25]"},
		"limits":         {`status: {hard: {limits.memory: 9Ki, requests.memory: 9Ki}}`, "[{q (limits.memory) 9216 0} {q (requests.memory) 9216 0}] [2048 1024]"},
		"GPUs":           {`status: {hard: {requests.example.com/gpu: 7}}`, "[{q (requests.example.com/gpu) 7 0}] [2]"},
		"not charged":    {`status: {hard: {secrets: 0, limits.cpu: 0, limits.example.com/gpu: 0}}`, "[0 0 0]"},
		"other scope":    {"spec: {scopes: [BestEffort]}\n" + sixPods, "[0]"},
		"other class":    {"spec: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: NotIn, values: [high]}]}}\n" + sixPods, "[0]"},
		"own class":      {"spec: {scopes: [NotTerminating, NotBestEffort, PriorityClass]}\n" + sixPods, "[1]"},
	} {
		lines := LinesOf([]*corev1.ResourceQuota{kubetest.Decode[corev1.ResourceQuota](t, "metadata: {name: q}\n"+c.quota)})
		var limits []string
		for _, l := range lines.Ledger() {
			limits = append(limits, fmt.Sprint("{", l.Name, " ", l.Hard, l.Used, "}"))
		}
		if got := fmt.Sprint(limits, lines.Cost(pod)); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

const refusal = `(combined from similar events): Error creating: pods "a-1" is forbidden: exceeded quota: q, requested: cpu=500m,requests.a.b/gpu=2, used: cpu=2,requests.a.b/gpu=4, limited: cpu=2,requests.a.b/gpu=4`

func twoQuotas(t testing.TB) Lines {
	const status = `status: {hard: {cpu: 2, pods: 9, requests.a.b/gpu: 4}}}`
	return LinesOf([]*corev1.ResourceQuota{
		kubetest.Decode[corev1.ResourceQuota](t, `{metadata: {name: q}, `+status), kubetest.Decode[corev1.ResourceQuota](t, `{metadata: {name: r}, `+status),
	})
}

func TestRefused(t *testing.T) {
	for message, want := range map[string]string{refusal: "[0.5 0 2 0 0 0]", "Error creating: the webhook says no": "[0 0 0 0 0 0]"} {
		if got := fmt.Sprint(twoQuotas(t).Refused(message)); got != want {
			t.Errorf("%s: got %s, want %s", message, got, want)
		}
	}
}

func FuzzRefused(f *testing.F) {
	f.Add(refusal)
	lines := twoQuotas(f)
	f.Fuzz(func(t *testing.T, message string) {
		for _, amount := range lines.Refused(message) {
			if !(amount >= 0) || math.IsInf(amount, 0) || amount > 0 && !Exceeded(message) {
				t.Errorf("got %v", amount)
			}
		}
	})
}
