// Package kube gives typed access to API resources that may be missing or
// forbidden, without generated clients and without ever blocking start-up.
package kube

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	netv1alpha1 "knative.dev/networking/pkg/apis/networking/v1alpha1"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// Kind ties a Go type to its API resource.
type Kind[T any] struct {
	Resource schema.GroupVersionResource
	Name     string
}

// The kinds that Headroom reaches through this package.
var (
	FiberPools      = Kind[v1alpha1.FiberPool]{v1alpha1.SchemeGroupVersion.WithResource("fiberpools"), "FiberPool"}
	Grants          = Kind[fiberd.CapacityGrant]{schema.GroupVersionResource{Group: "fiberd.io", Version: "v1alpha1", Resource: "capacitygrants"}, "CapacityGrant"}
	Autoscalers     = Kind[autoscalingv1alpha1.PodAutoscaler]{autoscalingv1alpha1.SchemeGroupVersion.WithResource("podautoscalers"), "PodAutoscaler"}
	Revisions       = Kind[servingv1.Revision]{servingv1.SchemeGroupVersion.WithResource("revisions"), "Revision"}
	Services        = Kind[servingv1.Service]{servingv1.SchemeGroupVersion.WithResource("services"), "Service"}
	Deployments     = Kind[appsv1.Deployment]{appsv1.SchemeGroupVersion.WithResource("deployments"), "Deployment"}
	Pods            = Kind[corev1.Pod]{corev1.SchemeGroupVersion.WithResource("pods"), "Pod"}
	Nodes           = Kind[corev1.Node]{corev1.SchemeGroupVersion.WithResource("nodes"), "Node"}
	Ingresses       = Kind[netv1alpha1.Ingress]{netv1alpha1.SchemeGroupVersion.WithResource("ingresses"), "Ingress"}
	Quotas          = Kind[corev1.ResourceQuota]{corev1.SchemeGroupVersion.WithResource("resourcequotas"), "ResourceQuota"}
	ConfigMaps      = Kind[corev1.ConfigMap]{corev1.SchemeGroupVersion.WithResource("configmaps"), "ConfigMap"}
	Secrets         = Kind[corev1.Secret]{corev1.SchemeGroupVersion.WithResource("secrets"), "Secret"}
	Namespaces      = Kind[corev1.Namespace]{corev1.SchemeGroupVersion.WithResource("namespaces"), "Namespace"}
	ServiceAccounts = Kind[corev1.ServiceAccount]{corev1.SchemeGroupVersion.WithResource("serviceaccounts"), "ServiceAccount"}
	LimitRanges     = Kind[corev1.LimitRange]{corev1.SchemeGroupVersion.WithResource("limitranges"), "LimitRange"}
	RuntimeClasses  = Kind[nodev1.RuntimeClass]{nodev1.SchemeGroupVersion.WithResource("runtimeclasses"), "RuntimeClass"}
	GrantPolicies   = Kind[fiberd.GrantPolicy]{Grants.Resource.GroupVersion().WithResource("grantpolicies"), "GrantPolicy"}
	Events          = Kind[corev1.Event]{corev1.SchemeGroupVersion.WithResource("events"), "Event"}
)

// GroupVersionKind returns the kind as an owner reference names it.
func (k Kind[T]) GroupVersionKind() schema.GroupVersionKind {
	return k.Resource.GroupVersion().WithKind(k.Name)
}

// In returns a client for one namespace, or for all if it is empty.
func (k Kind[T]) In(client dynamic.Interface, namespace string) Client[T] {
	return Client[T]{k, client.Resource(k.Resource).Namespace(namespace)}
}

// Unstructured returns the object as the dynamic client takes it.
func (k Kind[T]) Unstructured(object *T) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(k.GroupVersionKind())
	return u, nil
}

// Client reads and writes one kind.
type Client[T any] struct {
	kind Kind[T]
	raw  dynamic.ResourceInterface
}

// Get reads an object from the API server.
func (c Client[T]) Get(ctx context.Context, name string) (*T, error) {
	return typed[T](c.raw.Get(ctx, name, metav1.GetOptions{}))
}

// List reads the objects that match a label selector from the API server.
func (c Client[T]) List(ctx context.Context, selector string) ([]*T, error) {
	list, err := c.raw.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	objects := make([]*T, len(list.Items))
	for i := range list.Items {
		if objects[i], err = typed[T](&list.Items[i], nil); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Create creates an object.
func (c Client[T]) Create(ctx context.Context, object *T) (*T, error) {
	u, err := c.kind.Unstructured(object)
	if err != nil {
		return nil, err
	}
	return typed[T](c.raw.Create(ctx, u, metav1.CreateOptions{}))
}

// Replace sets the status of an object, its spec or a field of that. It checks no
// resource version, because each has only one writer.
func (c Client[T]) Replace(ctx context.Context, name, field string, value any) error {
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/" + field, "value": value}})
	if err != nil {
		return err
	}
	var subresource []string
	if field == "status" {
		subresource = []string{field}
	}
	_, err = c.raw.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{}, subresource...)
	return err
}

// UpdateStatus writes a status that has other writers too. It fails with a conflict if the object has changed.
func (c Client[T]) UpdateStatus(ctx context.Context, object *T) error {
	u, err := c.kind.Unstructured(object)
	if err == nil {
		_, err = c.raw.UpdateStatus(ctx, u, metav1.UpdateOptions{})
	}
	return err
}

// Annotate sets annotations, and removes those whose value is empty.
func (c Client[T]) Annotate(ctx context.Context, name string, annotations map[string]string) (*T, error) {
	return c.AnnotateVersion(ctx, name, "", annotations)
}

// AnnotateVersion is Annotate, but fails with a conflict unless the object still has the resource version.
func (c Client[T]) AnnotateVersion(ctx context.Context, name, version string, annotations map[string]string) (*T, error) {
	values := map[string]any{}
	for key, value := range annotations {
		if values[key] = value; value == "" {
			values[key] = nil
		}
	}
	metadata := map[string]any{"annotations": values}
	if version != "" {
		metadata["resourceVersion"] = version
	}
	return c.Merge(ctx, name, map[string]any{"metadata": metadata})
}

// Merge applies a JSON merge patch.
func (c Client[T]) Merge(ctx context.Context, name string, changes map[string]any) (*T, error) {
	patch, err := json.Marshal(changes)
	if err != nil {
		return nil, err
	}
	return typed[T](c.raw.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}))
}

// Delete deletes an object after its dependents, so that its name is free only once theirs are.
func (c Client[T]) Delete(ctx context.Context, name string) error {
	foreground := metav1.DeletePropagationForeground
	return c.raw.Delete(ctx, name, metav1.DeleteOptions{PropagationPolicy: &foreground})
}

func typed[T any](u *unstructured.Unstructured, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	object := new(T)
	// Managed fields are large, so they are dropped. A Revision keeps them, since
	// they tell which annotations came from its template.
	if u.GetKind() != Revisions.Name {
		u.SetManagedFields(nil)
	}
	if (u.GetKind() == FiberPools.Name || u.GetKind() == Grants.Name) && hasSlowQuantity(u.Object["spec"], false) {
		return nil, fmt.Errorf("reading %s %s: it has an absurd quantity", u.GetKind(), u.GetName())
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, object); err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", u.GetKind(), u.GetName(), err)
	}
	return object, nil
}
