package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	discoveryfake "k8s.io/client-go/discovery/fake"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	netlisters "knative.dev/networking/pkg/client/listers/networking/v1alpha1"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/test/clustertest"
	"github.com/headroom/headroom/test/kubetest"
)

var revision = clustertest.Key("app-1")

// pod has a program, a queue-proxy and a mesh's proxy. The named ones run.
func pod(t *testing.T, metadata, spec string, running ...string) *corev1.Pod {
	p := kubetest.Decode[corev1.Pod](t, fmt.Sprintf(`{metadata: {namespace: shop, name: pod, generation: 2, %s},
		spec: {nodeName: node, terminationGracePeriodSeconds: 300, containers: [{name: app, image: app, lifecycle: {preStop: {httpGet: {port: 8022}}}}, {name: queue-proxy}, {name: mesh, image: mesh}], %s},
		status: {phase: Running, podIP: 10.0.0.1, observedGeneration: 2}}`, metadata, spec))
	for _, name := range append(running, "queue-proxy") {
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}})
	}
	return p
}

// rig is a reconciler whose queue-proxy is busy, and whose pod is in the Endpoints, until so long after its start.
type rig struct {
	reconciler
	*kubefake.Clientset
	busy, listed    time.Duration
	silent, refuses bool
}

func (r *rig) start(pod *corev1.Pod) {
	began := time.Now()
	r.Clientset = kubefake.NewClientset(pod)
	r.client, r.services = r.Clientset, netlisters.NewServerlessServiceLister(cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil))
	r.load = func(context.Context, *corev1.Pod) (stat asmetrics.Stat, err error) {
		if time.Since(began) < r.busy {
			stat.AverageConcurrentRequests = 0.1
		}
		if r.silent {
			err = errors.New("no answer")
		}
		return stat, err
	}
	r.PrependReactor("list", "endpoints", func(clienttesting.Action) (bool, runtime.Object, error) {
		endpoints := corev1.Endpoints{Subsets: []corev1.EndpointSubset{{NotReadyAddresses: []corev1.EndpointAddress{{IP: "10.0.0.2"}}}}} //nolint:staticcheck // Knative has them.
		if endpoints.Labels = map[string]string{"serving.knative.dev/revision": revision.Name}; time.Since(began) < r.listed {
			endpoints.Subsets[0].NotReadyAddresses[0].IP = pod.Status.PodIP
		}
		return true, &corev1.EndpointsList{Items: []corev1.Endpoints{endpoints}}, nil //nolint:staticcheck // As above.
	})
	r.PrependReactor("patch", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return r.refuses, nil, errors.New("a policy says no")
	})
}

func (r *rig) writes() (all []string) {
	for _, action := range r.Actions() {
		switch a := action.(type) {
		case clienttesting.PatchActionImpl:
			all = append(all, string(a.Patch))
		case clienttesting.DeleteActionImpl:
			if grace := a.DeleteOptions.GracePeriodSeconds; grace != nil {
				all = append(all, fmt.Sprint("delete within ", *grace))
			} else {
				all = append(all, "drain")
			}
		}
	}
	return all
}

func TestTheStepsOfAReleasedPod(t *testing.T) {
	const stopApp, stopMesh = `[{"op":"replace","path":"/spec/containers/0/image","value":"app#released"}]`, `[{"op":"replace","path":"/spec/containers/2/image","value":"mesh#released"}]`
	const deleted, draining = "deletionGracePeriodSeconds: 1", "deletionGracePeriodSeconds: 300"
	withStopped := func(p *corev1.Pod) *corev1.Pod {
		p.Spec.Containers[0].Image += stopped
		return p
	}
	unseen := pod(t, deleted, "")
	unseen.Generation++
	for name, c := range map[string]struct {
		*rig
		pod   *corev1.Pod
		after time.Duration
		want  []string
	}{
		"idle":                     {&rig{}, pod(t, "", "", "app", "mesh"), 4 * time.Second, []string{stopApp}},
		"still in the Endpoints":   {&rig{listed: 10 * time.Second}, pod(t, "", "", "app"), 14 * time.Second, []string{stopApp}},
		"there for good":           {&rig{listed: time.Hour}, pod(t, "", "", "app"), 30 * time.Second, []string{"drain"}},
		"busy":                     {&rig{busy: time.Minute + pollPeriod}, pod(t, "", "", "app"), 61 * time.Second, []string{stopApp}},
		"silent":                   {&rig{silent: true}, pod(t, "", "", "app"), longestSilence + pollPeriod, []string{"drain"}},
		"admission refuses":        {&rig{refuses: true}, pod(t, "", "", "app"), 4 * time.Second, []string{stopApp, "drain"}},
		"the program shuts down":   {&rig{}, withStopped(pod(t, "", "", "app", "mesh")), 0, nil},
		"the program has exited":   {&rig{}, withStopped(pod(t, "", "", "mesh")), 0, []string{stopMesh}},
		"only the queue-proxy":     {&rig{}, pod(t, "", ""), 0, []string{"delete within 1"}},
		"the kubelet kills it":     {&rig{}, pod(t, deleted, ""), 0, []string{"delete within 0"}},
		"the kubelet is behind":    {&rig{}, unseen, 0, nil},
		"it has claimed a device":  {&rig{}, pod(t, deleted, "resourceClaims: [{name: gpu}]"), 0, nil},
		"someone else deletes it":  {&rig{}, pod(t, draining, "", "app"), 0, nil},
		"it drains, and has ended": {&rig{}, pod(t, draining, ""), 0, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			c.start(c.pod)
			began := time.Now()
			w := &watch{since: began}
			for pending := true; pending; {
				if pending, _ = c.advance(t.Context(), w, revision, c.pod); pending {
					time.Sleep(pollPeriod)
				}
			}
			if got := c.writes(); !slices.Equal(got, c.want) || time.Since(began) != c.after {
				t.Errorf("%s: %q after %v, want %q after %v", name, got, time.Since(began), c.want, c.after)
			}
		})
	}
}

func TestAReleasedPodCannotStayForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, p := &rig{}, pod(t, `resourceVersion: "7", labels: {serving.knative.dev/revision: app-1, serving.knative.dev/revisionUID: u}`, "", "app")
		p.CreationTimestamp.Time = time.Now().Add(-time.Hour)
		r.start(p)
		const want = `{"metadata":{"labels":{"serving.knative.dev/revisionUID":"released"},"ownerReferences":[{"apiVersion":"serving.knative.dev/v1","kind":"Revision","name":"app-1","uid":"u"}],` +
			`"resourceVersion":"7"},"spec":{"activeDeadlineSeconds":3930}}`
		if err := Begin(t.Context(), r.CoreV1().Pods("shop"), p); err != nil || !slices.Equal(r.writes(), []string{want}) {
			t.Errorf("%q, %v", r.writes(), err)
		}
	})
}

func TestOnlyAnIdlePodIsDischargedAndOnlyWhereItsProgramKeepsItsTime(t *testing.T) {
	objects := clustertest.Revision(1, "True", 1, "")
	objects[2] = strings.Replace(objects[2], "spec:", `status: {conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate, message: full}]}, spec:`, 1)
	const full = `{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: shop, name: limit}, status: {hard: {pods: "1"}, used: {pods: "1"}}}`
	_, view := clustertest.New(t, kubetest.New(t, full), clustertest.Scalers{"app-1": nil}, objects...)
	kubetest.Await(t, func() bool { return view.QuotaIsPressed("shop") })
	for name, c := range map[string]struct {
		kubernetes string
		busy       time.Duration
		observed   int64
		want       []string
	}{
		"idle":                  {"v1.34.3-eks-1", 0, 2, []string{"delete within 1"}},
		"busy":                  {"v1.34.3", time.Hour, 2, nil},
		"the kubelet is behind": {"v1.34.3", 0, 1, nil},
		"it does not tell":      {"v1.32.0", 0, 0, nil},
		"it may heed a delete":  {"v1.37.0", 0, 2, nil},
	} {
		r, p := &rig{busy: c.busy}, pod(t, `deletionTimestamp: "2999-01-01T00:00:00Z", deletionGracePeriodSeconds: 300`, "", "app")
		r.start(p)
		r.view, p.Status.ObservedGeneration, r.Discovery().(*discoveryfake.FakeDiscovery).FakedServerVersion = view, c.observed, &version.Info{GitVersion: c.kubernetes}
		if _, err := r.discharge(t.Context(), revision, p); err != nil || !slices.Equal(r.writes(), c.want) {
			t.Errorf("%s: %q, %v", name, r.writes(), err)
		}
	}
}

func TestOnlyAReplacementThatHasNotRunLosesItsGracePeriod(t *testing.T) {
	const released = `labels: {serving.knative.dev/revisionUID: released}`
	for name, c := range map[string]struct {
		created, sibling string
		phase            corev1.PodPhase
		want             bool
	}{
		"a replacement":       {"09:59:59", released, corev1.PodPending, true},
		"it runs":             {"09:59:59", released, corev1.PodRunning, false},
		"it loads a model":    {"09:58:00", released, corev1.PodPending, false},
		"nothing is released": {"09:59:59", "", corev1.PodPending, false},
	} {
		p := pod(t, `creationTimestamp: "2030-01-01T`+c.created+`Z", deletionTimestamp: "2030-01-01T10:05:00Z", deletionGracePeriodSeconds: 300`, "")
		if p.Status.Phase = c.phase; isReplacement(p, []*corev1.Pod{p, pod(t, c.sibling, "")}) != c.want {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
}
