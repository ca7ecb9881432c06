// Package clustertest makes a View of objects given as YAML, for tests.
package clustertest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	kubefake "k8s.io/client-go/kubernetes/fake"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	netfake "knative.dev/networking/pkg/client/clientset/versioned/fake"
	netinformers "knative.dev/networking/pkg/client/informers/externalversions"
	ingressinformer "knative.dev/networking/pkg/client/injection/informers/networking/v1alpha1/ingress"
	deploymentinformer "knative.dev/pkg/client/injection/kube/informers/apps/v1/deployment/filtered"
	podinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/pod/filtered"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
	"knative.dev/serving/pkg/apis/serving"
	servingfake "knative.dev/serving/pkg/client/clientset/versioned/fake"
	servinginformers "knative.dev/serving/pkg/client/informers/externalversions"
	painformer "knative.dev/serving/pkg/client/injection/informers/autoscaling/v1alpha1/podautoscaler"
	revisioninformer "knative.dev/serving/pkg/client/injection/informers/serving/v1/revision"
	routeinformer "knative.dev/serving/pkg/client/injection/informers/serving/v1/route"

	"github.com/headroom/headroom/internal/cluster"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/test/kubetest"
)

// Scalers holds the Reports of the Revisions that this replica owns, by name. One without a Scaler yet has nil.
type Scalers map[string]*decide.Report

// Report implements cluster.Scalers.
func (s Scalers) Report(key types.NamespacedName) *decide.Report { return s[key.Name] }

// Owns implements cluster.Scalers.
func (s Scalers) Owns(key types.NamespacedName) bool {
	_, owned := s[key.Name]
	return owned
}

// Key names a Revision of the one namespace.
func Key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "shop", Name: name}
}

// Revision returns the Revision app-GENERATION with its PodAutoscaler and Deployment, whose pods are all ready.
func Revision(generation int, ready string, pods int, annotations string) []string {
	name := fmt.Sprint("app-", generation)
	metadata := fmt.Sprintf(`namespace: shop, name: %s, labels: {serving.knative.dev/revision: %[1]s, serving.knative.dev/configuration: app,
		serving.knative.dev/configurationGeneration: "%d"}`, name, generation)
	return []string{
		fmt.Sprintf(`{apiVersion: serving.knative.dev/v1, kind: Revision, metadata: {%s}, spec: {timeoutSeconds: 42},
			status: {conditions: [{type: Ready, status: "%s"}]}}`, metadata, ready),
		fmt.Sprintf(`{apiVersion: autoscaling.internal.knative.dev/v1alpha1, kind: PodAutoscaler, spec: {containerConcurrency: 1},
			metadata: {%s, annotations: {%s}, ownerReferences: [{kind: Revision, name: %s, uid: %[3]s, controller: true}]},
			status: {actualScale: %d, conditions: [{type: ScaleTargetInitialized, status: "%s"}]}}`, metadata, annotations, name, pods, ready),
		fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {%s}, spec: {replicas: %d}}`, metadata, pods),
	}
}

// Annotated returns the first object of Revision with annotations, as a template puts them there.
func Annotated(revision, annotations string) string {
	return strings.Replace(revision, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

// Route returns the Route app with the given targets.
func Route(spec, status string) string {
	return fmt.Sprintf(`{apiVersion: serving.knative.dev/v1, kind: Route, metadata: {namespace: shop, name: app}, spec: {traffic: [%s]}, status: {traffic: [%s]}}`, spec, status)
}

// New returns a View whose caches have been filled, and the context that it was made with.
func New(t testing.TB, client kubetest.Client, scalers Scalers, objects ...string) (context.Context, *cluster.View) {
	t.Helper()
	typed := map[string][]runtime.Object{}
	for group, add := range map[string]func(*runtime.Scheme) error{"kube": kubescheme.AddToScheme, "serving": servingfake.AddToScheme, "net": netfake.AddToScheme} {
		own := runtime.NewScheme()
		_ = add(own)
		for _, text := range objects {
			u := kubetest.Decode[unstructured.Unstructured](t, text)
			if object, err := own.New(u.GroupVersionKind()); err == nil && runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, object) == nil {
				typed[group] = append(typed[group], object)
			}
		}
	}
	core := informers.NewSharedInformerFactory(kubefake.NewClientset(typed["kube"]...), controller.DefaultResyncPeriod)
	knative := servinginformers.NewSharedInformerFactory(servingfake.NewSimpleClientset(typed["serving"]...), controller.DefaultResyncPeriod)
	networking := netinformers.NewSharedInformerFactory(netfake.NewSimpleClientset(typed["net"]...), controller.DefaultResyncPeriod)
	ctx := logging.WithLogger(client.Inject(t.Context()), zap.NewNop().Sugar())
	for key, value := range map[any]any{
		ingressinformer.Key{}:                                 networking.Networking().V1alpha1().Ingresses(),
		podinformer.Key{Selector: serving.RevisionUID}:        core.Core().V1().Pods(),
		deploymentinformer.Key{Selector: serving.RevisionUID}: core.Apps().V1().Deployments(),
		painformer.Key{}:                                      knative.Autoscaling().V1alpha1().PodAutoscalers(),
		revisioninformer.Key{}:                                knative.Serving().V1().Revisions(), routeinformer.Key{}: knative.Serving().V1().Routes(),
	} {
		ctx = context.WithValue(ctx, key, value)
	}
	view, err := cluster.NewView(ctx, &configmap.ManualWatcher{}, scalers)
	if err != nil {
		t.Fatal(err)
	}
	core.Start(ctx.Done())
	knative.Start(ctx.Done())
	networking.Start(ctx.Done())
	core.WaitForCacheSync(ctx.Done())
	knative.WaitForCacheSync(ctx.Done())
	networking.WaitForCacheSync(ctx.Done())
	view.Start(ctx)
	return ctx, view
}
