package kubetest

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic/fake"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	netfake "knative.dev/networking/pkg/client/clientset/versioned/fake"
	netclient "knative.dev/networking/pkg/client/injection/client"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/injection/clients/dynamicclient"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	servingfake "knative.dev/serving/pkg/client/clientset/versioned/fake"
	servingclient "knative.dev/serving/pkg/client/injection/client"

	"github.com/headroom/headroom/internal/kube"
)

// listed are the kinds that a typed client can list even if there is no such object.
var listed = []schema.GroupVersionKind{
	corev1.SchemeGroupVersion.WithKind("ConfigMap"), corev1.SchemeGroupVersion.WithKind("Event"), corev1.SchemeGroupVersion.WithKind("LimitRange"),
	corev1.SchemeGroupVersion.WithKind("Namespace"), corev1.SchemeGroupVersion.WithKind("Node"), corev1.SchemeGroupVersion.WithKind("Pod"),
	corev1.SchemeGroupVersion.WithKind("ResourceQuota"), appsv1.SchemeGroupVersion.WithKind("Deployment"), nodev1.SchemeGroupVersion.WithKind("RuntimeClass"),
	corev1.SchemeGroupVersion.WithKind("Endpoints"), servingv1.SchemeGroupVersion.WithKind("Revision"), servingv1.SchemeGroupVersion.WithKind("Service"),
}

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(errors.Join(kubefake.AddToScheme(s), servingfake.AddToScheme(s), netfake.AddToScheme(s)))
	return s
}()

// withTypedClients adds typed clients that pass each call on to the dynamic one, so that all writes have one order.
func withTypedClients(dynamic *fake.FakeDynamicClient) Client {
	core, serving, networking := kubefake.NewSimpleClientset(), &servingfake.Clientset{}, &netfake.Clientset{}
	c := Client{dynamic, kube.Clients{Kube: core, Serving: serving, Dynamic: dynamic}, core, networking}
	for _, typed := range []*clienttesting.Fake{&core.Fake, &serving.Fake, &networking.Fake} {
		typed.PrependReactor("*", "*", c.react)
		typed.PrependWatchReactor("*", c.watch)
	}
	return c
}

// Inject returns a context with the clients, as from Knative's injection.
func (c Client) Inject(ctx context.Context) context.Context {
	for key, client := range map[any]any{
		kubeclient.Key{}: c.Core, servingclient.Key{}: c.Clients.Serving, netclient.Key{}: c.networking, dynamicclient.Key{}: c.Clients.Dynamic,
	} {
		ctx = context.WithValue(ctx, key, client)
	}
	return ctx
}

func (c Client) react(action clienttesting.Action) (bool, runtime.Object, error) {
	switch a := action.(type) {
	case clienttesting.CreateActionImpl:
		a.Object = toUnstructured(a.Object)
		action = a
	case clienttesting.UpdateActionImpl:
		a.Object = toUnstructured(a.Object)
		action = a
	}
	result, err := c.Invokes(action, nil)
	if result == nil || err != nil {
		return true, nil, err
	}
	if list, ok := action.(clienttesting.ListActionImpl); ok {
		result.GetObjectKind().SetGroupVersionKind(list.Kind.GroupVersion().WithKind(list.Kind.Kind + "List"))
	}
	return true, toTyped(result), nil
}

func (c Client) watch(action clienttesting.Action) (bool, watch.Interface, error) {
	events, err := c.InvokesWatch(action)
	if err != nil {
		return true, nil, err
	}
	return true, watch.Filter(events, func(event watch.Event) (watch.Event, bool) {
		event.Object = toTyped(event.Object)
		return event, true
	}), nil
}

func toUnstructured(object runtime.Object) runtime.Object {
	u := &unstructured.Unstructured{}
	utilruntime.Must(scheme.Convert(object, u, nil))
	return u
}

func toTyped(u runtime.Object) runtime.Object {
	object, err := scheme.New(u.GetObjectKind().GroupVersionKind())
	utilruntime.Must(err)
	utilruntime.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(u.(runtime.Unstructured).UnstructuredContent(), object))
	return object
}
