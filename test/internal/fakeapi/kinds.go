package fakeapi

import (
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	cachingv1alpha1 "knative.dev/caching/pkg/apis/caching/v1alpha1"
	netv1alpha1 "knative.dev/networking/pkg/apis/networking/v1alpha1"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// kinds are those that the Server holds. To a client, any other is not installed.
var kinds = []kind{
	kindOf[corev1.ConfigMap, corev1.ConfigMapList](corev1.SchemeGroupVersion),
	kindOf[corev1.Endpoints, corev1.EndpointsList](corev1.SchemeGroupVersion), //nolint:staticcheck // Knative 1.21 uses them.
	kindOf[corev1.Event, corev1.EventList](corev1.SchemeGroupVersion),
	kindOf[corev1.LimitRange, corev1.LimitRangeList](corev1.SchemeGroupVersion),
	kindOf[corev1.Namespace, corev1.NamespaceList](corev1.SchemeGroupVersion),
	kindOf[corev1.Secret, corev1.SecretList](corev1.SchemeGroupVersion),
	kindOf[nodev1.RuntimeClass, nodev1.RuntimeClassList](nodev1.SchemeGroupVersion),
	kindOf[corev1.Node, corev1.NodeList](corev1.SchemeGroupVersion),
	kindOf[corev1.Pod, corev1.PodList](corev1.SchemeGroupVersion),
	kindOf[corev1.ResourceQuota, corev1.ResourceQuotaList](corev1.SchemeGroupVersion),
	kindOf[corev1.Service, corev1.ServiceList](corev1.SchemeGroupVersion),
	kindOf[appsv1.Deployment, appsv1.DeploymentList](appsv1.SchemeGroupVersion),
	kindOf[servingv1.Service, servingv1.ServiceList](servingv1.SchemeGroupVersion),
	kindOf[servingv1.Configuration, servingv1.ConfigurationList](servingv1.SchemeGroupVersion),
	kindOf[servingv1.Revision, servingv1.RevisionList](servingv1.SchemeGroupVersion),
	kindOf[servingv1.Route, servingv1.RouteList](servingv1.SchemeGroupVersion),
	kindOf[autoscalingv1alpha1.PodAutoscaler, autoscalingv1alpha1.PodAutoscalerList](autoscalingv1alpha1.SchemeGroupVersion),
	kindOf[autoscalingv1alpha1.Metric, autoscalingv1alpha1.MetricList](autoscalingv1alpha1.SchemeGroupVersion),
	kindOf[netv1alpha1.Certificate, netv1alpha1.CertificateList](netv1alpha1.SchemeGroupVersion),
	kindOf[netv1alpha1.Ingress, netv1alpha1.IngressList](netv1alpha1.SchemeGroupVersion),
	kindOf[netv1alpha1.ServerlessService, netv1alpha1.ServerlessServiceList](netv1alpha1.SchemeGroupVersion),
	kindOf[cachingv1alpha1.Image, cachingv1alpha1.ImageList](cachingv1alpha1.SchemeGroupVersion),
	kindOf[v1alpha1.FiberPool, unstructured.UnstructuredList](v1alpha1.SchemeGroupVersion),
	kindOf[fiberd.CapacityGrant, unstructured.UnstructuredList](kube.Grants.Resource.GroupVersion()),
}

type kind struct {
	schema.GroupVersionKind
	resource schema.GroupVersionResource
	// goType is that of a pointer to an object.
	goType  reflect.Type
	newList func() runtime.Object
}

func kindOf[T, List any](version schema.GroupVersion) kind {
	k := kind{GroupVersionKind: version.WithKind(reflect.TypeFor[T]().Name()), goType: reflect.TypeFor[*T]()}
	k.resource, _ = meta.UnsafeGuessKindToResource(k.GroupVersionKind)
	k.newList = func() runtime.Object { return any(new(List)).(runtime.Object) }
	return k
}

func (k kind) groupResource() schema.GroupResource { return k.resource.GroupResource() }
func (k kind) newObject() Object                   { return reflect.New(k.goType.Elem()).Interface().(Object) }

func (k kind) toUnstructured(object Object) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(k.GroupVersionKind)
	return u, err
}

// typed returns an object as the Server stores it.
func (k kind) typed(object runtime.Object) (Object, error) {
	u, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object.(Object), nil
	}
	converted := k.newObject()
	return converted, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, converted)
}
