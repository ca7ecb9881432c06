// Package v1alpha1 holds the FiberPool, which carries a Revision's fiber
// decision from the autoscaler to the grant sidecar and the gateway.
//
// +kubebuilder:object:generate=true
// +groupName=headroom.dev
package v1alpha1

import "k8s.io/apimachinery/pkg/runtime/schema"

// SchemeGroupVersion is the API group and version of this package's types.
var SchemeGroupVersion = schema.GroupVersion{Group: "headroom.dev", Version: "v1alpha1"}
