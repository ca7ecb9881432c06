package cluster

import (
	"context"
	"fmt"

	"knative.dev/pkg/kmap"
	"knative.dev/serving/pkg/apis/autoscaling"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	informers "knative.dev/serving/pkg/client/informers/externalversions/autoscaling/v1alpha1"
	painformer "knative.dev/serving/pkg/client/injection/informers/autoscaling/v1alpha1/podautoscaler"
	listers "knative.dev/serving/pkg/client/listers/autoscaling/v1alpha1"
)

// WithMinScales returns a context in which Knative's KPA reconciler sees the min-scale that a decision has lowered.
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
	if report := g.view.scalers.Report(keyOf(pa)); report != nil && report.MinScale != nil {
		pa = pa.DeepCopy()
		pa.Annotations = kmap.Union(pa.Annotations, map[string]string{autoscaling.MinScaleAnnotationKey: fmt.Sprint(*report.MinScale)})
	}
	return pa, nil
}
