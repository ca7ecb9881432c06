package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/headroom/headroom/internal/cli/explain"
	"github.com/headroom/headroom/test/kubetest"
)

const oneGPU, twoGPUs = `nvidia.com/gpu: "1"`, `nvidia.com/gpu: "2"`

func gpuNode(name, allocatable, spec, ready string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {%s}, status: {allocatable: {%s}, conditions: [{type: Ready, status: "%s"}]}}`, name, spec, allocatable, ready)
}

// gpuPods are on a node, or without one if where is a reason of the condition PodScheduled.
func gpuPods(count int, namespace, uid, where, requests string) (pods []corev1.Pod) {
	for range count {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"serving.knative.dev/revisionUID": uid}}}
		if pod.Spec.NodeName = where; where == corev1.PodReasonUnschedulable || where == corev1.PodReasonSchedulingGated {
			pod.Spec.NodeName, pod.Status.Conditions = "", []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: where}}
		}
		name, amount, _ := strings.Cut(requests, ": ")
		_ = json.Unmarshal(fmt.Appendf(nil, `[{"resources": {"requests": {%q: %s}}}]`, name, amount), &pod.Spec.Containers)
		pods = append(pods, pod)
	}
	return pods
}

func terminating(pods []corev1.Pod) []corev1.Pod {
	pods[0].DeletionTimestamp = &metav1.Time{}
	return pods
}

// gpuCluster has the Service chat in shop, and a Revision without a Service in lab. It serves the pods three to a page.
func gpuCluster(t *testing.T, nodes []string, pods ...[]corev1.Pod) (kubetest.Client, connector) {
	client := kubetest.New(t, append(nodes,
		`{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {namespace: shop, name: chat}, status: {traffic: [{revisionName: chat-1, percent: 100}]}}`,
		`{apiVersion: serving.knative.dev/v1, kind: Revision, metadata: {namespace: shop, name: chat-1, uid: chat, labels: {serving.knative.dev/service: chat}},
			spec: {containers: [{resources: {limits: {`+oneGPU+`}}}]}, status: {desiredReplicas: 6}}`,
		`{apiVersion: serving.knative.dev/v1, kind: Revision, metadata: {namespace: lab, name: embed-1, uid: embed},
			spec: {containers: [{resources: {limits: {`+twoGPUs+`}}}]}, status: {desiredReplicas: 2}}`)...)
	all := slices.Concat(pods...)
	client.Core.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		options := action.(clienttesting.ListActionImpl).ListOptions
		if options.Limit == 0 || options.FieldSelector != "status.phase!=Succeeded,status.phase!=Failed" {
			t.Errorf("Pods are listed with %+v", options)
		}
		from := len(options.Continue)
		page := &corev1.PodList{Items: all[from:min(from+3, len(all))]}
		if from+3 < len(all) {
			page.Continue = options.Continue + "..."
		}
		return true, page, nil
	})
	return client, connected(connection{namespace: "shop", Clients: proxied(client, func(string) answer {
		return decided(`"chat": {"ranks": {"firm": 2, "spare": 4}}, "embed": {"ranks": {"firm": 2, "unasked": 3}}`)
	})})
}

func TestExplainEndsWithTheGPUs(t *testing.T) {
	const rejected, slice = corev1.PodReasonUnschedulable, "nvidia.com/mig-1g.5gb"
	_, cluster := gpuCluster(t,
		[]string{
			gpuNode("a", `nvidia.com/gpu: "12"`, "", "True"), gpuNode("sliced", `nvidia.com/gpu: "0", `+slice+`: "7"`, "", "True"),
			gpuNode("cordoned", `nvidia.com/gpu: "8"`, "unschedulable: true", "True"), gpuNode("down", `nvidia.com/gpu: "8"`, "", "Unknown"), gpuNode("faulty", oneGPU, "", "True"),
		},
		gpuPods(1, "shop", "chat", rejected, oneGPU), terminating(gpuPods(1, "shop", "chat", "a", oneGPU)), gpuPods(5, "shop", "chat", "a", oneGPU),
		gpuPods(1, "shop", "released", "a", oneGPU),
		gpuPods(1, "lab", "embed", rejected, twoGPUs), gpuPods(1, "lab", "embed", "a", twoGPUs), gpuPods(3, "lab", "", "sliced", slice+`: "1"`),
		// These have another namespace's label, and are plain pods all the same.
		gpuPods(3, "batch", "chat", "cordoned", oneGPU), gpuPods(1, "batch", "", "faulty", twoGPUs), gpuPods(1, "batch", "", rejected, `nvidia.com/gpu: "4"`),
		gpuPods(1, "batch", "", corev1.PodReasonSchedulingGated, oneGPU), terminating(gpuPods(1, "batch", "", rejected, oneGPU)), gpuPods(1, "web", "", "a", `cpu: "1"`))
	output, err := execute(newExplain(cluster), "", "-A")
	_, ending, _ := strings.Cut(output, "last hour.\n")
	if diff := cmp.Diff(`
GPUS                    NAMESPACE   NEEDED   SPARE   LEAVING   FREE   WAITED FOR
nvidia.com/gpu          batch       5        0       0         -      4
nvidia.com/gpu          lab         2        0       0         -      8
nvidia.com/gpu          shop        2        3       2         -      0
nvidia.com/gpu          (all)       9        3       2         3      12
nvidia.com/mig-1g.5gb   lab         3        0       0         -      0
nvidia.com/mig-1g.5gb   (all)       3        0       0         4      0

Here, spare GPUs are those whose pods give way to needed ones, busy or not.
`, ending); err != nil || diff != "" {
		t.Errorf("%v; output (-want +got):\n%s", err, diff)
	}

	output, err = execute(newExplain(cluster), "", "-A", "-o", "json")
	var o explain.Overview
	if err != nil || json.Unmarshal([]byte(output), &o) != nil || len(o.Services) != 1 || len(o.GPUs) != 2 || o.GPUs[0].Free != 3 ||
		o.GPUs[0].Namespaces[2] != (explain.NamespaceGPUs{Namespace: "shop", GPUUse: explain.GPUUse{Needed: 2, Spare: 3, Leaving: 2}}) {
		t.Errorf("%v: %s", err, output)
	}
	output, err = execute(newExplain(cluster), "")
	wantMatch(t, output, err, `last hour.\n$`)
}

func TestPodsBeyondTheRanksAreNeededAndNamesStayText(t *testing.T) {
	_, cluster := gpuCluster(t, []string{gpuNode("a", `nvidia.com/gpu: "8"`, "", "True")}, gpuPods(7, "shop", "chat", "a", oneGPU), gpuPods(1, "x\x1b\ty", "", "a", oneGPU))
	output, err := execute(newExplain(cluster), "", "-A")
	wantMatch(t, output, err, `gpu +shop +3 +4 +0 +- +0\nnvidia.com/gpu +x  y +1 `)
}

func TestExplainWithoutGPUsOrTheRightToCountThem(t *testing.T) {
	for _, c := range []struct {
		allocatable, failing string
		with                 error
		ending, err          string
	}{
		{`cpu: "8", nvidia.com/gpu: "0"`, "pods", forbidden, "", "<nil>"},
		{oneGPU, "nodes", forbidden, "\nGPUs are not shown: you lack the right to list nodes in the whole cluster.\n", "<nil>"},
		{oneGPU, "pods", forbidden, "\nGPUs are not shown: you lack the right to list pods in the whole cluster.\n", "<nil>"},
		{oneGPU, "pods", errors.New("timeout"), "", "listing the pods to count GPUs: timeout"},
	} {
		client, cluster := gpuCluster(t, []string{gpuNode("a", c.allocatable, "", "True")})
		client.Core.PrependReactor("list", c.failing, func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, c.with })
		command := newExplain(cluster)
		command.SilenceUsage = true
		output, err := execute(command, "", "-A")
		if table, ending, _ := strings.Cut(output, "last hour.\n"); !strings.Contains(table, "chat") || ending != c.ending || fmt.Sprint(err) != c.err {
			t.Errorf("%+v: got %v after:\n%s", c, err, output)
		}
	}
}
