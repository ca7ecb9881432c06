//nolint:staticcheck // Stock's rights include Endpoints in every supported release.
package cluster

import (
	"cmp"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"knative.dev/pkg/system"
	"knative.dev/serving/pkg/networking"
	"knative.dev/serving/pkg/resources"

	"github.com/headroom/headroom/internal/kube"
)

// watchActivators counts the ready ones. Stock would divide a Revision's pods among them, and with one-queue the stats show only one.
func (v *View) watchActivators(core corev1client.CoreV1Interface) {
	only := metav1.ListOptions{FieldSelector: "metadata.name=" + networking.ActivatorServiceName}
	v.activators = kube.NewCache[corev1.Endpoints]("endpoints", core.Endpoints(cmp.Or(os.Getenv(system.NamespaceEnvKey), "knative-serving")), only)
	v.activators.OnChange(func(e *corev1.Endpoints) { v.activatorCount.Store(int32(resources.ReadyAddressCount(e))) })
}
