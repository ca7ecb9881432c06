// Command ingress is a minimal Knative networking layer for the test cluster.
// It serves the Ingresses of the default class and marks them ready.
package main

import (
	"context"
	"log"
	"net/http"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	ingressinformer "knative.dev/networking/pkg/client/injection/informers/networking/v1alpha1/ingress"
	ingressreconciler "knative.dev/networking/pkg/client/injection/reconciler/networking/v1alpha1/ingress"
	"knative.dev/networking/pkg/config"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection"
	"knative.dev/pkg/reconciler"
	"knative.dev/pkg/signals"
)

const (
	byHost    = "host"
	byService = "service"
)

type alwaysReady struct{}

func (*alwaysReady) ReconcileKind(_ context.Context, ingress *v1alpha1.Ingress) reconciler.Event {
	self := []v1alpha1.LoadBalancerIngressStatus{{DomainInternal: "test-ingress.knative-serving.svc.cluster.local"}}
	ingress.Status.MarkNetworkConfigured()
	ingress.Status.MarkLoadBalancerReady(self, self)
	return nil
}

func main() {
	cfg := injection.ParseAndGetRESTConfigOrDie()
	cfg.QPS, cfg.Burst = 100, 200
	ctx, injected := injection.Default.SetupInformers(signals.NewContext(), cfg)
	ingresses := ingressinformer.Get(ctx).Informer()
	slices := informers.NewSharedInformerFactory(kubeclient.Get(ctx), 0).Discovery().V1().EndpointSlices().Informer()

	must(ingresses.AddIndexers(cache.Indexers{byHost: func(obj any) ([]string, error) {
		var hosts []string
		for _, rule := range obj.(*v1alpha1.Ingress).Spec.Rules {
			hosts = append(hosts, rule.Hosts...)
		}
		return hosts, nil
	}}))
	must(slices.AddIndexers(cache.Indexers{byService: func(obj any) ([]string, error) {
		slice := obj.(*discoveryv1.EndpointSlice)
		return []string{slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]}, nil
	}}))

	impl := ingressreconciler.NewImpl(ctx, &alwaysReady{}, config.IstioIngressClassName)
	_, err := ingresses.AddEventHandler(controller.HandleAll(impl.Enqueue))
	must(err)
	must(controller.StartInformers(ctx.Done(), append(injected, slices)...))

	server := &http.Server{
		Addr:              ":8080",
		Handler:           newRouter(ingresses.GetIndexer(), slices.GetIndexer()),
		ReadHeaderTimeout: time.Minute,
	}
	go func() { log.Fatal(server.ListenAndServe()) }()
	must(impl.RunContext(ctx, 2))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
