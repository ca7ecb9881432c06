package quota

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/headroom/headroom/internal/kube/kubetest"
	"github.com/headroom/headroom/pkg/policy/room"
)

func TestAdmit(t *testing.T) {
	pod := kubetest.Decode[corev1.Pod](t, `spec: {priorityClassName: high, containers: [
  {resources: {requests: {cpu: 75m, memory: 1Gi, example.com/gpu: 2}, limits: {memory: 2Gi, example.com/gpu: 2}}},
  {resources: {requests: {cpu: 25m}}}]}`)
	flat := func(name string, pods int32) room.Quota {
		return room.Quota{Name: "q (" + name + ")", Now: pods, Soon: pods, Unclaimed: pods}
	}
	const sixPods = `status: {hard: {pods: 10}, used: {pods: 6}}`
	for name, c := range map[string]struct {
		quota  string
		others []Workload
		want   room.Quota
	}{
		"pods":           {sixPods, nil, flat("pods", 6)},
		"all containers": {`status: {hard: {cpu: 700m, count/pods: 50}, used: {cpu: 400m}}`, nil, flat("cpu", 5)},
		"limits":         {`status: {hard: {limits.memory: 9Gi, requests.memory: 9Gi}, used: {limits.memory: 4Gi, requests.memory: 2Gi}}`, nil, flat("limits.memory", 4)},
		"GPUs":           {`status: {hard: {requests.example.com/gpu: 7}, used: {requests.example.com/gpu: 4}}`, nil, flat("requests.example.com/gpu", 3)},
		"overdrawn":      {`status: {hard: {pods: 1}, used: {pods: 9}}`, nil, flat("pods", 0)},
		"not charged":    {`status: {hard: {secrets: 0, limits.cpu: 0, limits.example.com/gpu: 0}}`, nil, room.Quota{}},
		"other scope":    {"spec: {scopes: [BestEffort]}\n" + sixPods, nil, room.Quota{}},
		"other class":    {"spec: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: NotIn, values: [high]}]}}\n" + sixPods, nil, room.Quota{}},
		"own class":      {"spec: {scopes: [NotTerminating, NotBestEffort, PriorityClass]}\n" + sixPods, nil, flat("pods", 6)},
		"others come and go": {
			sixPods, []Workload{{Pod: pod, Terminating: 3}, {Pod: pod, Existing: 1, Asked: 2, Refused: true, Claimed: 5}, {Pod: pod, Asked: 1}},
			room.Quota{Name: "q (pods)", Now: 4, Soon: 8, Unclaimed: 5},
		},
	} {
		quota := kubetest.Decode[corev1.ResourceQuota](t, "metadata: {name: q}\n"+c.quota)
		var got room.Quota
		if admitted := Admit([]*corev1.ResourceQuota{quota}, Workload{Pod: pod, Existing: 2}, c.others); admitted != nil {
			got = *admitted
		}
		if got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}
