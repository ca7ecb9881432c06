package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	podinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/pod/filtered"
	"knative.dev/pkg/kmap"
	"knative.dev/serving/pkg/apis/autoscaling"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	asinformers "knative.dev/serving/pkg/client/informers/externalversions/autoscaling/v1alpha1"
	painformer "knative.dev/serving/pkg/client/injection/informers/autoscaling/v1alpha1/podautoscaler"
	aslisters "knative.dev/serving/pkg/client/listers/autoscaling/v1alpha1"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"

	"github.com/headroom/headroom/pkg/policy/inherit"
)

// WithReadinessGate returns a context for Knative's KPA reconciler, in which a
// Revision that Headroom holds has no ready pods. Nothing is written to hold
// it, so stock Knative lets it go the moment that Headroom is removed.
func (v *View) WithReadinessGate(ctx context.Context) context.Context {
	pods := podinformer.Get(ctx, serving.RevisionUID)
	ctx = context.WithValue(ctx, podinformer.Key{Selector: serving.RevisionUID},
		gatedPodInformer{pods, podLister{pods.Lister(), v.gatedPods}})
	return context.WithValue(ctx, painformer.Key{}, autoscalerInformer{painformer.Get(ctx), v})
}

// PodLister returns a lister that finds a Revision's pods by index, not by a scan of the namespace.
func (v *View) PodLister() corelisters.PodLister {
	return podLister{corelisters.NewPodLister(v.pods.GetIndexer()), v.Pods}
}

func (v *View) gatedPods(key types.NamespacedName) []*corev1.Pod {
	pods := v.Pods(key)
	if report := v.scalers.Report(key); report != nil && report.State.Plan.HoldsReadiness() && starting(v.Autoscaler(key)) {
		for i, pod := range pods {
			unready := *pod
			unready.Status.Conditions = nil
			pods[i] = &unready
		}
	}
	return pods
}

// needsThreshold reports whether a Revision must be held although its
// initial-scale is 0, at which Knative calls it Ready without any pod.
func (v *View) needsThreshold(pa *autoscalingv1alpha1.PodAutoscaler) bool {
	// This runs in Knative's reconciler, which a fault must not end. The Scaler meets the same fault, and reports it.
	defer func() { _ = recover() }()
	if !starting(pa) || kparesources.GetInitialScale(v.config.Load().knative, pa) > 0 {
		return false
	}
	if report := v.scalers.Report(keyOf(pa)); report != nil {
		return report.State.Plan.Active()
	}
	around := v.World(keyOf(pa)).Look(v.now())
	return around.Revision.Settings.Inherit.Enabled && inherit.Plan{}.Follow(around.Traffic, 0, 0, v.now()).Active()
}

type gatedPodInformer struct {
	coreinformers.PodInformer
	lister podLister
}

func (i gatedPodInformer) Lister() corelisters.PodLister { return i.lister }

type podLister struct {
	corelisters.PodLister
	ofRevision func(types.NamespacedName) []*corev1.Pod
}

func (l podLister) Pods(namespace string) corelisters.PodNamespaceLister {
	return podNamespaceLister{l.PodLister.Pods(namespace), namespace, l.ofRevision}
}

type podNamespaceLister struct {
	corelisters.PodNamespaceLister
	namespace  string
	ofRevision func(types.NamespacedName) []*corev1.Pod
}

func (l podNamespaceLister) List(selector labels.Selector) ([]*corev1.Pod, error) {
	requirements, _ := selector.Requirements()
	if revision, found := selector.RequiresExactMatch(serving.RevisionLabelKey); found && len(requirements) == 1 {
		return l.ofRevision(types.NamespacedName{Namespace: l.namespace, Name: revision}), nil
	}
	return l.PodNamespaceLister.List(selector)
}

type autoscalerInformer struct {
	asinformers.PodAutoscalerInformer
	view *View
}

func (i autoscalerInformer) Lister() aslisters.PodAutoscalerLister {
	return autoscalerLister{i.PodAutoscalerInformer.Lister(), i.view}
}

type autoscalerLister struct {
	aslisters.PodAutoscalerLister
	view *View
}

func (l autoscalerLister) PodAutoscalers(namespace string) aslisters.PodAutoscalerNamespaceLister {
	return autoscalerNamespaceLister{l.PodAutoscalerLister.PodAutoscalers(namespace), l.view}
}

type autoscalerNamespaceLister struct {
	aslisters.PodAutoscalerNamespaceLister
	view *View
}

func (l autoscalerNamespaceLister) Get(name string) (*autoscalingv1alpha1.PodAutoscaler, error) {
	pa, err := l.PodAutoscalerNamespaceLister.Get(name)
	if err != nil || !l.view.needsThreshold(pa) {
		return pa, err
	}
	raised := *pa
	raised.Annotations = kmap.Union(pa.Annotations, map[string]string{autoscaling.InitialScaleAnnotationKey: "1"})
	return &raised, nil
}
