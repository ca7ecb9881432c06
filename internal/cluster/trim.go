package cluster

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"knative.dev/networking/pkg/apis/networking"
	netv1alpha1 "knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/pkg/apis"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/knative/quota"
	"github.com/headroom/headroom/internal/knative/state"
	"github.com/headroom/headroom/internal/kube"
)

// Stock Knative's autoscaler caches none of these kinds, so only the fields that are read are kept.

func trim[T any](f func(*T) *T) cache.TransformFunc {
	return func(object any) (any, error) {
		if typed, ok := object.(*T); ok {
			return f(typed), nil
		}
		return object, nil
	}
}

func trimMeta(m *metav1.ObjectMeta, labels []string, annotations ...string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion, Generation: m.Generation,
		Labels: only(m.Labels, labels), Annotations: only(m.Annotations, annotations),
	}
}

func only(values map[string]string, keys []string) map[string]string {
	var kept map[string]string
	for _, key := range keys {
		if value, ok := values[key]; ok {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

func onlyReady(ready *apis.Condition) []apis.Condition {
	if ready == nil {
		return nil
	}
	return []apis.Condition{{Type: ready.Type, Status: ready.Status}}
}

func trimDeployment(d *appsv1.Deployment) *appsv1.Deployment {
	kept := &appsv1.Deployment{ObjectMeta: trimMeta(&d.ObjectMeta, []string{serving.RevisionLabelKey}, NudgeKey)}
	kept.Spec.Replicas, kept.Spec.ProgressDeadlineSeconds = d.Spec.Replicas, d.Spec.ProgressDeadlineSeconds
	for _, c := range d.Status.Conditions {
		switch c.Type {
		case appsv1.DeploymentReplicaFailure:
			kept.Status.Conditions = append(kept.Status.Conditions, c)
		case appsv1.DeploymentProgressing:
			kept.Status.Conditions = append(kept.Status.Conditions, appsv1.DeploymentCondition{Type: c.Type, Reason: c.Reason})
		default:
		}
	}
	kept.Spec.Template.Spec = quota.Charged(&d.Spec.Template.Spec)
	return kept
}

// asLeaving shows a released pod as terminating, to Headroom and to Knative's parts alike. It is gone by its active deadline.
func asLeaving(pod *corev1.Pod) *corev1.Pod {
	if kube.Released(pod) && pod.DeletionTimestamp == nil {
		end := ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp).Add(seconds(ptr.Deref(pod.Spec.ActiveDeadlineSeconds, 0)))
		pod.DeletionTimestamp = &metav1.Time{Time: end}
	}
	return pod
}

func trimRevision(r *servingv1.Revision) *servingv1.Revision {
	kept := &servingv1.Revision{
		ObjectMeta: trimMeta(&r.ObjectMeta, []string{serving.ConfigurationLabelKey, serving.ConfigurationGenerationLabelKey}, state.Keys...),
	}
	for key := range kept.Annotations {
		kept.Annotations[key] = "" // That it is there is all that counts.
	}
	kept.Spec.TimeoutSeconds = r.Spec.TimeoutSeconds
	kept.Status.ObservedGeneration = r.Status.ObservedGeneration
	kept.Status.Conditions = onlyReady(r.Status.GetCondition(apis.ConditionReady))
	return kept
}

func trimRoute(r *servingv1.Route) *servingv1.Route {
	kept := &servingv1.Route{ObjectMeta: trimMeta(&r.ObjectMeta, nil, serving.RolloutDurationAnnotation...), Spec: r.Spec}
	kept.Annotations = withSettings(kept.Annotations, r.Annotations)
	kept.Status.ObservedGeneration, kept.Status.Traffic = r.Status.ObservedGeneration, r.Status.Traffic
	kept.Status.Conditions = onlyReady(r.Status.GetCondition(apis.ConditionReady))
	return kept
}

func trimNamespace(n *corev1.Namespace) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.Name, ResourceVersion: n.ResourceVersion, Annotations: withSettings(nil, n.Annotations)}}
}

func trimIngress(i *netv1alpha1.Ingress) *netv1alpha1.Ingress {
	return &netv1alpha1.Ingress{ObjectMeta: trimMeta(&i.ObjectMeta, nil, networking.RolloutAnnotationKey)}
}
