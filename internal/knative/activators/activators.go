// Package activators makes Knative's KPA reconciler put a decision's Path into the ServerlessService. Each activator
// takes its own share of the pods, so with several a request waits at one while another's pods stand idle.
//
// Only that reconciler insists on two. It is made to ask for just two, shown two if the count is right, and its write is corrected.
package activators

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	netv1alpha1 "knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/networking/pkg/client/clientset/versioned"
	typed "knative.dev/networking/pkg/client/clientset/versioned/typed/networking/v1alpha1"
	informers "knative.dev/networking/pkg/client/informers/externalversions/networking/v1alpha1"
	netclient "knative.dev/networking/pkg/client/injection/client"
	sksinformer "knative.dev/networking/pkg/client/injection/informers/networking/v1alpha1/serverlessservice"
	listers "knative.dev/networking/pkg/client/listers/networking/v1alpha1"
	"knative.dev/serving/pkg/autoscaler/scaling"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"

	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// knativesFewest is what the reconciler asks for with a target-burst-capacity of 0.
const knativesFewest = 2

// Path returns the latest decision for a Revision, or nil.
type Path func(types.NamespacedName) *decide.Report

func (p Path) of(namespace, name string) decide.Path {
	if report := p(types.NamespacedName{Namespace: namespace, Name: name}); report != nil {
		return report.Path
	}
	return decide.Path{}
}

// Deciders wraps the reconciler's.
func (p Path) Deciders(inner kparesources.Deciders) kparesources.Deciders { return deciders{inner, p} }

// Context returns one for the reconciler.
func (p Path) Context(ctx context.Context) context.Context {
	ctx = context.WithValue(ctx, sksinformer.Key{}, informer{sksinformer.Get(ctx), p})
	return context.WithValue(ctx, netclient.Key{}, clients{netclient.Get(ctx), p})
}

type deciders struct {
	kparesources.Deciders
	path Path
}

func (d deciders) Get(ctx context.Context, namespace, name string) (*scaling.Decider, error) {
	return d.withPath(d.Deciders.Get(ctx, namespace, name))
}

func (d deciders) Create(ctx context.Context, decider *scaling.Decider) (*scaling.Decider, error) {
	return d.withPath(d.Deciders.Create(ctx, decider))
}

// Update is called by the reconciler to undo Get's change, so the KPA keeps the true spec.
func (d deciders) Update(ctx context.Context, decider *scaling.Decider) (*scaling.Decider, error) {
	return d.withPath(d.Deciders.Update(ctx, decider))
}

func (d deciders) withPath(decider *scaling.Decider, err error) (*scaling.Decider, error) {
	if err != nil {
		return nil, err
	}
	if path := d.path.of(decider.Namespace, decider.Name); path.Activators > 0 {
		decider = decider.DeepCopy()
		if decider.Spec.TargetBurstCapacity = 0; path.Stays {
			decider.Status.ExcessBurstCapacity = -1
		}
	}
	return decider, nil
}

type informer struct {
	informers.ServerlessServiceInformer
	path Path
}

func (i informer) Lister() listers.ServerlessServiceLister {
	return lister{i.ServerlessServiceInformer.Lister(), i.path}
}

type lister struct {
	listers.ServerlessServiceLister
	path Path
}

func (l lister) ServerlessServices(namespace string) listers.ServerlessServiceNamespaceLister {
	return namespaceLister{l.ServerlessServiceLister.ServerlessServices(namespace), l.path}
}

type namespaceLister struct {
	listers.ServerlessServiceNamespaceLister
	path Path
}

func (l namespaceLister) Get(name string) (*netv1alpha1.ServerlessService, error) {
	sks, err := l.ServerlessServiceNamespaceLister.Get(name)
	if err != nil {
		return nil, err
	}
	shown := *sks
	if wanted := l.path.of(sks.Namespace, name).Activators; wanted > 0 {
		if shown.Spec.NumActivators = 0; sks.Spec.NumActivators == wanted {
			shown.Spec.NumActivators = knativesFewest
		}
	}
	return &shown, nil
}

type clients struct {
	versioned.Interface
	path Path
}

func (c clients) NetworkingV1alpha1() typed.NetworkingV1alpha1Interface {
	return group{c.Interface.NetworkingV1alpha1(), c.path}
}

type group struct {
	typed.NetworkingV1alpha1Interface
	path Path
}

func (g group) ServerlessServices(namespace string) typed.ServerlessServiceInterface {
	return client{g.NetworkingV1alpha1Interface.ServerlessServices(namespace), g.path}
}

type client struct {
	typed.ServerlessServiceInterface
	path Path
}

func (c client) Update(ctx context.Context, sks *netv1alpha1.ServerlessService, options metav1.UpdateOptions) (*netv1alpha1.ServerlessService, error) {
	sks.Spec.NumActivators = cmp.Or(c.path.of(sks.Namespace, sks.Name).Activators, sks.Spec.NumActivators)
	return c.ServerlessServiceInterface.Update(ctx, sks, options)
}
