package cluster_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	podinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/pod/filtered"
	"knative.dev/serving/pkg/apis/serving"
	"knative.dev/serving/pkg/client/injection/ducks/autoscaling/v1alpha1/podscalable"
	painformer "knative.dev/serving/pkg/client/injection/informers/autoscaling/v1alpha1/podautoscaler"
	"knative.dev/serving/pkg/resources"

	"github.com/headroom/headroom/internal/decide"
	"github.com/headroom/headroom/internal/knative/cluster/clustertest"
	"github.com/headroom/headroom/internal/kube/kubetest"
	"github.com/headroom/headroom/pkg/policy/inherit"
)

const toLatest = `{configurationName: app, latestRevision: true, percent: 100}`

var (
	key, revision = clustertest.Key, clustertest.Revision
	onFirst       = []string{clustertest.Route(toLatest, `{revisionName: app-1, latestRevision: true, percent: 100}`)}
)

func traffic(t *testing.T, name string, scalers clustertest.Scalers, objects ...[]string) inherit.Traffic {
	t.Helper()
	_, view := clustertest.New(t, kubetest.New(t), scalers, slices.Concat(objects...)...)
	return view.World(key(name)).Look(time.Now()).Traffic
}

func TestWhoTheLatestRevisionIs(t *testing.T) {
	first, second := revision(1, "True", 9, ""), revision(2, "Unknown", 1, "")
	for name, c := range map[string]struct {
		objects    [][]string
		share      float64
		superseded bool
	}{
		"the newest":            {[][]string{onFirst}, 1, false},
		"a newer one starts":    {[][]string{onFirst, revision(3, "Unknown", 1, "")}, 1, true},
		"the newer one failed":  {[][]string{onFirst, revision(3, "False", 1, "")}, 1, false},
		"the Route is stuck":    {[][]string{onFirst, revision(3, "True", 9, "")}, 0, true},
		"the newer one serves":  {[][]string{{clustertest.Route(toLatest, `{revisionName: app-3, latestRevision: true, percent: 100}`)}, revision(3, "True", 9, "")}, 0, true},
		"the traffic is pinned": {[][]string{{clustertest.Route(`{revisionName: app-1, percent: 100}`, `{revisionName: app-1, percent: 100}`)}}, 0, false},
		"a Route waits for it":  {[][]string{{clustertest.Route(`{revisionName: app-2, percent: 100}`, `{revisionName: app-1, percent: 100}`)}, revision(3, "Unknown", 1, "")}, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got, share := traffic(t, "app-2", nil, append(c.objects, first, second)...), 0.0
			for _, route := range got.Routes {
				share += route.Spec["app-2"]
			}
			if share != c.share || got.Superseded != c.superseded {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestWhereAPredecessorsLoadComesFrom(t *testing.T) {
	const buffered, published = `autoscaling.knative.dev/scale-buffer: "4"`, `, headroom.dev/load: '{"version":1,"value":{"pods":3}}'`
	for name, c := range map[string]struct {
		scalers     clustertest.Scalers
		annotations string
		pods        float64
		quality     inherit.Quality
	}{
		"this replica":    {clustertest.Scalers{"app-1": {Source: inherit.Source{Load: inherit.Load{Pods: 2}}}}, buffered + published, 2, inherit.Measured},
		"another replica": {nil, buffered + published, 3, inherit.Measured},
		"the status":      {nil, buffered, 5, inherit.Guessed},
	} {
		got := traffic(t, "app-2", c.scalers, onFirst, revision(1, "True", 9, c.annotations), revision(2, "Unknown", 1, "")).Sources["app-1"]
		if got.Load.Pods != c.pods || got.Quality != c.quality {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestGradualRolloutIsReadFromTheIngress(t *testing.T) {
	got := traffic(t, "app-2", nil, revision(1, "True", 9, ""), revision(2, "True", 1, ""), []string{
		`{apiVersion: serving.knative.dev/v1, kind: Route, metadata: {namespace: shop, name: app, annotations: {serving.knative.dev/rollout-duration: 100s}},
			spec: {traffic: [` + toLatest + `]}, status: {traffic: [{revisionName: app-1, latestRevision: true, percent: 95}, {revisionName: app-2, latestRevision: true, percent: 5}]}}`,
		`{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Ingress, metadata: {namespace: shop, name: app, annotations: {networking.internal.knative.dev/rollout:
			'{"configurations": [{"configurationName": "app", "percent": 100, "revisions": [{"revisionName": "app-1", "percent": 95}, {"revisionName": "app-2", "percent": 5}],
			"stepParams": {"nextStepTime": 7000000000, "stepDuration": 2000000000, "stepSize": 2}}]}'}}}`,
	}).Routes[0].Gradual
	if diff := cmp.Diff(&inherit.Gradual{Duration: 100 * time.Second, NextStep: time.Unix(7, 0), StepEvery: 2 * time.Second, StepShare: 0.02}, got); diff != "" {
		t.Error(diff)
	}
}

func TestReadinessGate(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: pod, labels: {serving.knative.dev/revision: app-2}},
		status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`
	for phase, want := range map[inherit.Phase]int{inherit.Growing: 0, inherit.Holding: 1} {
		scalers := clustertest.Scalers{"app-2": {State: decide.State{Plan: inherit.Plan{Phase: phase}}}}
		ctx, view := clustertest.New(t, kubetest.New(t), scalers, append(revision(2, "Unknown", 1, `autoscaling.knative.dev/initial-scale: "0"`), pod)...)
		ctx = view.WithReadinessGate(ctx)
		gated, _ := resources.NewPodAccessor(podinformer.Get(ctx, serving.RevisionUID).Lister(), "shop", "app-2").ReadyCount()
		actual, _ := resources.NewPodAccessor(view.PodLister(), "shop", "app-2").ReadyCount()
		if _, err := painformer.Get(ctx).Lister().PodAutoscalers("shop").Get("app-2"); gated != want || actual != 1 || err != nil {
			t.Errorf("%s: Knative sees %d of %d ready pods; %v", phase, gated, actual, err)
		}
	}
}

func TestReplicaCountsNeedNoCacheOfTheirOwn(t *testing.T) {
	client := kubetest.New(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: unlabelled}, spec: {replicas: 2}}`)
	ctx, view := clustertest.New(t, client, nil, revision(1, "True", 9, "")...)
	factory := podscalable.Get(view.WithReplicaCounts(podscalable.WithDuck(ctx)))
	for name, want := range map[string]int32{"app-1": 9, "unlabelled": 2, "absent": -1} {
		scalable, err := resources.GetScaleResource("shop", corev1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: name},
			func(resource schema.GroupVersionResource) (cache.GenericLister, error) {
				_, lister, err := factory.Get(ctx, resource)
				return lister, err
			})
		if want < 0 && !apierrors.IsNotFound(err) || want >= 0 && (err != nil || scalable.Name != name || *scalable.Spec.Replicas != want) {
			t.Errorf("%s gives %+v, %v", name, scalable, err)
		}
	}
}
