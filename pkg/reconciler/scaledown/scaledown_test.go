package scaledown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/autoscaler/scaling"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"

	"github.com/headroom/headroom/internal/knative/scrape"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/ledger/nodes"
	"github.com/headroom/headroom/test/kubetest"
)

// fixture is a Revision whose Scaler answers 2. Each pod's name says how it behaves.
type fixture struct {
	kparesources.Deciders
	pods                  atomic.Pointer[[]*corev1.Pod]
	buffered, stockRights bool
	silent                atomic.Bool
	vacancy               nodes.Vacancy
	release               decide.Release
}

func (*fixture) Get(context.Context, string, string) (*scaling.Decider, error) {
	return &scaling.Decider{Status: scaling.DeciderStatus{DesiredScale: 2}}, nil
}

func (f *fixture) Buffered(key types.NamespacedName) (replicas, minScale, maxScale int32, ok bool) {
	return int32(len(f.Pods(key))), 0, 0, f.buffered
}

func (f *fixture) Pods(types.NamespacedName) []*corev1.Pod { return slices.Clone(*f.pods.Load()) }

func (f *fixture) Vacancy(types.NamespacedName) nodes.Vacancy { return f.vacancy }

func (f *fixture) Release(types.NamespacedName) decide.Release { return f.release }

func (*fixture) Autoscaler(types.NamespacedName) *autoscalingv1alpha1.PodAutoscaler { return nil }

func (f *fixture) KnowsQuotas() bool { return !f.stockRights }

func (*fixture) Mends(types.NamespacedName) bool { return false }

func setUp(t *testing.T, metadata ...string) (*fixture, *Deciders, kubetest.Client) {
	f := &fixture{buffered: true}
	var pods []*corev1.Pod
	var texts []string
	for i, m := range metadata {
		texts = append(texts, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {uid: pod%d, %s}, status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`, i, m))
		pods = append(pods, kubetest.Decode[corev1.Pod](t, texts[i]))
	}
	f.pods.Store(&pods)
	client := kubetest.New(t, texts...)
	d := NewDeciders(t.Context(), f, client.Clients, f)
	d.inform = func(types.NamespacedName) {}
	d.scrape = func(ctx context.Context, pod *corev1.Pod) (stat asmetrics.Stat, err error) {
		switch {
		case pod.Name[:4] == "hung":
			<-ctx.Done()
			return stat, ctx.Err()
		case f.silent.Load():
			return stat, errors.New("connection refused")
		case pod.Name[:4] == "busy":
			stat.AverageConcurrentRequests, stat.AverageProxiedConcurrentRequests = 1, 1
		}
		return stat, nil
	}
	t.Cleanup(func() { time.Sleep(time.Minute) })
	return f, d, client
}

func wantAnswer(t *testing.T, d *Deciders, want int32) {
	t.Helper()
	if decider, err := d.Get(t.Context(), "", "app"); err != nil || decider.Status.DesiredScale != want {
		t.Fatalf("answer %+v, %v; want %d", decider.Status, err, want)
	}
}

func TestHoldsUntilIdlePodsAreMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost = `annotations: {controller.kubernetes.io/pod-deletion-cost: `
		_, d, client := setUp(t, "name: busy, "+cost+`"-1000001"}`, "name: hung", "name: idle-new", "name: idle-marked, "+cost+`"-1000001"}`, "name: idle-users, "+cost+`"5"}`)
		wantAnswer(t, d, 5)
		time.Sleep(scrape.Timeout)
		wantAnswer(t, d, 5)
		time.Sleep(2 * propagation)
		wantAnswer(t, d, 2)
		want := []string{
			`patch pods busy {"metadata":{"annotations":{"controller.kubernetes.io/pod-deletion-cost":null}}}`,
			`patch pods idle-new {"metadata":{"annotations":{"controller.kubernetes.io/pod-deletion-cost":"-1000001"}}}`,
		}
		if got := slices.Sorted(slices.Values(client.Writes())); !slices.Equal(got, want) {
			t.Errorf("writes = %q", got)
		}
	})
}

func TestPodsGoWhereTheirRoomIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d, client := setUp(t, "name: busy-wanted", "name: idle-wanted", "name: idle-elsewhere")
		for _, pod := range *f.pods.Load() {
			pod.Spec.NodeName = pod.Name
		}
		f.vacancy.Any = map[string]bool{"busy-wanted": true, "idle-wanted": true}
		wantAnswer(t, d, 3)
		time.Sleep(2 * propagation)
		if got := client.Writes(); len(got) != 1 || !strings.HasPrefix(got[0], "patch pods idle-wanted ") {
			t.Errorf("writes = %q", got)
		}
	})
}

func TestFailedWritesDoNotStopAScaleDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d, client := setUp(t, "name: idle1", "name: idle2", "name: busy")
		client.Fail("patch", "pods", errors.New("forbidden"))
		f.buffered = false
		wantAnswer(t, d, 2)
		f.buffered = true
		wantAnswer(t, d, 3)
		time.Sleep(2 * propagation)
		wantAnswer(t, d, 2)
	})
}

func TestNoMorePodsAreReleasedThanTheQuotaWouldReplace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d, client := setUp(t, "name: idle1", "name: idle2", "name: idle3", "name: busy1", "name: busy2")
		f.release.Quickly = 2
		wantAnswer(t, d, 5)
		time.Sleep(2 * propagation)
		wantAnswer(t, d, 3)
		var got []string
		for _, write := range slices.Sorted(slices.Values(client.Writes())) {
			got = append(got, fmt.Sprint(strings.Fields(write)[2], " ", strings.Contains(write, "released")))
		}
		if want := []string{"idle1 true", "idle2 true"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAQuotaThatCannotBeReadIsTriedInADryRun(t *testing.T) {
	for refusal, want := range map[error]string{nil: "released", errors.New("exceeded quota"): firstToGo} {
		synctest.Test(t, func(t *testing.T) {
			f, d, client := setUp(t, "name: idle", "name: busy1", "name: busy2")
			f.release.Quickly, f.stockRights = 1, true
			client.Core.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
				if len(action.(clienttesting.CreateActionImpl).CreateOptions.DryRun) == 0 {
					t.Error("A pod is made")
				}
				return true, nil, refusal
			})
			wantAnswer(t, d, 3)
			time.Sleep(2 * propagation)
			wantAnswer(t, d, 2)
			client.Want(t, "patch pods idle …"+want)
		})
	}
}
