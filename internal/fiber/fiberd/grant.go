// Package fiberd holds what Headroom knows of fiberd and its Kubernetes
// controller: the CapacityGrant, its conventions, and how to read its status.
package fiberd

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Conventions of fiberd's controller.
const (
	LongestGrantName = 56
	// WorkloadPrefix turns a grant's name into that of its Deployment and Service.
	WorkloadPrefix = "fiberd-"
	GrantLabel     = "fiberd.io/grant"
	GrantUIDLabel  = "fiberd.io/grant-uid"
	ManagedByLabel = "app.kubernetes.io/managed-by"
	ControllerName = "fiberd-k8s-controller"
	// WorkloadSelector selects the Deployments and Pods of all grants.
	WorkloadSelector = ManagedByLabel + "=" + ControllerName

	ConditionReady       = "Ready"
	ConditionProgressing = "Progressing"
	ReasonRolledOut      = "NewReplicaSetAvailable"
)

// CapacityGrant is fiberd.io/v1alpha1's request for one home.
//
// +kubebuilder:object:generate=true
// +kubebuilder:object:root=true
type CapacityGrant struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   GrantSpec   `json:"spec"`
	Status GrantStatus `json:"status,omitzero"`
}

// GrantSpec describes a home. Any change replaces its Pod and kills its fibers.
//
// +kubebuilder:object:generate=true
type GrantSpec struct {
	Zygote           Zygote                 `json:"zygote"`
	Fibers           GrantFibers            `json:"fibers"`
	WriteBudget      *resource.Quantity     `json:"writeBudget,omitempty"`
	CallerThumbprint string                 `json:"callerThumbprint"`
	Runtime          string                 `json:"runtime,omitempty"`
	HelperImage      string                 `json:"helperImage,omitempty"`
	PodTemplate      corev1.PodTemplateSpec `json:"podTemplate"`
}

// Zygote is the program that fibers are copied from.
type Zygote struct {
	Digest            string `json:"digest"`
	Registry          string `json:"registry,omitempty"`
	SealKeySecretName string `json:"sealKeySecretName,omitempty"`
}

// GrantFibers is a home's number of slots, and how many are restored in advance.
type GrantFibers struct {
	Max  int32 `json:"max"`
	Warm int32 `json:"warm,omitempty"`
}

// GrantStatus is the controller's report on a home.
//
// +kubebuilder:object:generate=true
type GrantStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}
