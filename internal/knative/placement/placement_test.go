package placement

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/headroom/headroom/pkg/autoscaler/ledger/nodes"
	"github.com/headroom/headroom/test/kubetest"
)

var messages = map[string]string{
	"0/3 nodes are available: 3 cannot allocate all claims. still not schedulable, preemption: 0/3 nodes are available: 3 Preemption is not helpful.":    nodes.Claims,
	"0/1 nodes are available: 1 Insufficient nvidia.com/gpu. preemption: 0/1 nodes are available: 1 No preemption victims found for incoming pod.":       "nvidia.com/gpu",
	"0/9 nodes are available: 1 Too many pods, 2 Insufficient cpu, 3 Insufficient nvidia.com/mig-1g.5gb, 3 node(s) had untolerated taint {a: b}.":        "cpu nvidia.com/mig-1g.5gb pods",
	"0/1 nodes are available: 1 Insufficient memory. no new claims to deallocate, preemption: 0/1 nodes are available: 1 Insufficient cpu.":              "memory",
	"0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector. preemption: 0/2 nodes are available: 2 Preemption is not helpful.":    "",
	`0/2 nodes are available: persistentvolumeclaim "model" not found. preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling.`: "",
}

func TestLacks(t *testing.T) {
	for message, want := range messages {
		if got := strings.Join(Lacks(message), " "); got != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
}

func FuzzLacks(f *testing.F) {
	for message := range messages {
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		if got := Lacks(message); slices.ContainsFunc(got, func(name string) bool { return name == "" || name != nodes.Claims && !strings.Contains(message, name) }) {
			t.Errorf("got %q", got)
		}
	})
}

func TestFit(t *testing.T) {
	const (
		tolerant = `tolerations: [{key: gpu, operator: Exists, effect: NoSchedule}]`
		inZone   = `, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}}`
		volume   = `, volumes: [{name: m, persistentVolumeClaim: {claimName: model}}]`
	)
	node := TrimNode(kubetest.Decode[corev1.Node](t, `{metadata: {labels: {pool: a, zone: a}}, spec: {taints: [{key: gpu, effect: NoSchedule}, {key: x, effect: PreferNoSchedule}]}}`))
	of := func(spec string, proven bool) *Constraints {
		return Of(kubetest.Decode[corev1.Pod](t, `{spec: {`+spec+`}}`), proven, func(string) *corev1.Node { return node })
	}
	neighbour := of(tolerant+`, nodeSelector: {pool: a}`, true)
	for _, c := range []struct {
		spec       string
		proven     bool
		on, beside nodes.Fit
	}{
		{tolerant, false, nodes.Surely, nodes.Surely},
		{``, false, nodes.Never, nodes.Maybe},
		{tolerant + `, nodeSelector: {pool: b}`, false, nodes.Never, nodes.Never},
		{tolerant + `, nodeSelector: {zone: a}`, false, nodes.Surely, nodes.Maybe},
		{tolerant + inZone, false, nodes.Never, nodes.Maybe},
		{tolerant + volume, false, nodes.Maybe, nodes.Maybe},
		{tolerant + volume, true, nodes.Surely, nodes.Surely},
		{tolerant + `, containers: [{ports: [{hostPort: 80}]}]`, true, nodes.Maybe, nodes.Maybe},
	} {
		pod := of(c.spec, c.proven)
		if on, _ := pod.On(""); on != c.on || pod.Beside(neighbour) != c.beside {
			t.Errorf("{%s}: %v on the node, and %v beside its pod", c.spec, on, pod.Beside(neighbour))
		}
	}
}
