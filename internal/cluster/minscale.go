package cluster

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/serving/pkg/apis/autoscaling"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	informers "knative.dev/serving/pkg/client/informers/externalversions/autoscaling/v1alpha1"
	painformer "knative.dev/serving/pkg/client/injection/informers/autoscaling/v1alpha1/podautoscaler"
	listers "knative.dev/serving/pkg/client/listers/autoscaling/v1alpha1"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"
)

// WithMinScales returns a context in which Knative's KPA reconciler sees the min-scale and initial-scale that a decision has lowered.
// It writes only the status of what it sees, so the user's value stays, and applies again the moment that Headroom is removed.
func (v *View) WithMinScales(ctx context.Context) context.Context {
	return context.WithValue(ctx, painformer.Key{}, loweringInformer{painformer.Get(ctx), v})
}

type loweringInformer struct {
	informers.PodAutoscalerInformer
	view *View
}

func (i loweringInformer) Lister() listers.PodAutoscalerLister {
	return loweringLister{i.PodAutoscalerInformer.Lister(), i.view}
}

type loweringLister struct {
	listers.PodAutoscalerLister
	view *View
}

func (l loweringLister) PodAutoscalers(namespace string) listers.PodAutoscalerNamespaceLister {
	return loweringGetter{l.PodAutoscalerLister.PodAutoscalers(namespace), l.view}
}

type loweringGetter struct {
	listers.PodAutoscalerNamespaceLister
	view *View
}

func (g loweringGetter) Get(name string) (*autoscalingv1alpha1.PodAutoscaler, error) {
	pa, err := g.PodAutoscalerNamespaceLister.Get(name)
	if err != nil {
		return nil, err
	}
	report := g.view.scalers.Report(keyOf(pa))
	if report == nil || report.Least == nil {
		return pa, nil
	}
	config, lowered := g.view.config.Load().knative, pa.DeepCopy()
	lower := func(key string, value int32) {
		if value > *report.Least {
			metav1.SetMetaDataAnnotation(&lowered.ObjectMeta, key, fmt.Sprint(*report.Least))
		}
	}
	minScale, _ := pa.ScaleBounds(config)
	// With an initial-scale of 0, Knative would call it Ready.
	if lower(autoscaling.MinScaleAnnotationKey, minScale); *report.Least > 0 && !pa.Status.IsScaleTargetInitialized() {
		lower(autoscaling.InitialScaleAnnotationKey, kparesources.GetInitialScale(config, pa))
	}
	return lowered, nil
}
