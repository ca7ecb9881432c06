package release

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	sksinformer "knative.dev/networking/pkg/client/injection/informers/networking/v1alpha1/serverlessservice"
	netlisters "knative.dev/networking/pkg/client/listers/networking/v1alpha1"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	podinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/pod/filtered"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"
	"knative.dev/serving/pkg/apis/serving"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/internal/cluster"
	"github.com/headroom/headroom/internal/knative/scrape"
	"github.com/headroom/headroom/internal/kube"
)

const (
	pollPeriod = 250 * time.Millisecond
	// A pod must have had no request for so long since it left the Endpoints. A queue-proxy's report is up to a second
	// old, and the activators watch the Endpoints themselves. An ingress hears of them through its controller.
	quietBehindActivator, quietBehindIngress = 2 * time.Second, 4 * time.Second
	// ingressLag is how long after the activator has been put in the path the ingress may still go past it.
	ingressLag = 10 * time.Second
	// longestSilence is how long a queue-proxy may give no answer before its pod drains as usual.
	longestSilence = 5 * time.Second
	// workers is so many that the scrapes of a fleet's pods, of up to a second each, do not wait for each other.
	workers = 16
)

type reconciler struct {
	client   kubernetes.Interface
	view     *cluster.View
	scalers  cluster.Scalers
	services netlisters.ServerlessServiceLister
	load     scrape.Load
	// watches has the watch of each pod that is between the first step and the second.
	watches sync.Map
}

// watch is what has been seen of a released pod's requests.
type watch struct {
	// quietSince is zero while Endpoints list it.
	quietSince, heardAt time.Time
}

// NewController returns the controller for the steps after Begin. A Revision's leader takes them.
func NewController(ctx context.Context, view *cluster.View, scalers cluster.Scalers) *controller.Impl {
	r := &reconciler{client: kubeclient.Get(ctx), view: view, scalers: scalers, services: sksinformer.Get(ctx).Lister(), load: scrape.LoadFrom(ctx)}
	impl := controller.NewContext(ctx, r, controller.ControllerOptions{WorkQueueName: "headroom.release", Logger: logging.FromContext(ctx).Named("release"), Concurrency: workers})
	kube.OnChange(podinformer.Get(ctx, serving.RevisionUID).Informer(), func(_, pod *corev1.Pod) {
		if kube.Released(pod) || kube.Deleted(pod) && view.HasQuota(pod.Namespace) {
			impl.EnqueueKey(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
		}
	})
	return impl
}

// Reconcile implements controller.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, name string) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = controller.NewPermanentError(fmt.Errorf("a fault in Headroom: %v\n%s", fault, debug.Stack()))
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, pkgreconciler.DefaultTimeout)
	defer cancel()
	key, err := cache.ParseObjectName(name)
	if err != nil {
		return controller.NewPermanentError(err)
	}
	pod := r.view.Pod(key.AsNamespacedName())
	if pod == nil {
		r.watches.Delete(name)
		return nil
	}
	var pending bool
	switch revision := (types.NamespacedName{Namespace: pod.Namespace, Name: pod.Labels[serving.RevisionLabelKey]}); {
	case !r.scalers.Owns(revision):
		return controller.NewRequeueAfter(time.Second) // This replica may be the next to lead.
	case kube.Released(pod):
		pending, err = r.advance(ctx, name, revision, pod)
	case kube.Deleted(pod):
		pending, err = r.discharge(ctx, revision, pod)
	}
	if pending && err == nil {
		return controller.NewRequeueAfter(pollPeriod)
	}
	return err
}

// advance takes a released pod's next step, and reports whether it waits for something of which no event tells.
func (r *reconciler) advance(ctx context.Context, name string, revision types.NamespacedName, pod *corev1.Pod) (pending bool, err error) {
	pods, running := r.client.CoreV1().Pods(pod.Namespace), nextToStop(pod)
	drain := func(why error) (bool, error) {
		logging.FromContext(ctx).Infof("%s drains as usual: %v", name, why)
		return false, deleteWithin(ctx, pods, pod, nil)
	}
	switch {
	case len(running) == 0:
		return false, remove(ctx, pods, pod)
	case kube.Deleted(pod):
		return false, nil // It drains.
	case !slices.ContainsFunc(pod.Spec.Containers, isStopped):
		if quiet, err := r.isQuiet(ctx, name, revision, pod); err != nil {
			return drain(err)
		} else if !quiet {
			return true, nil
		}
	}
	if err := stop(ctx, pods, pod, running); err != nil {
		return drain(err)
	}
	return false, nil
}

// isQuiet reports whether the pod has no request, and will get none. It fails if that cannot be known.
func (r *reconciler) isQuiet(ctx context.Context, name string, revision types.NamespacedName, pod *corev1.Pod) (bool, error) {
	entry, _ := r.watches.LoadOrStore(name, &watch{heardAt: time.Now()})
	w := entry.(*watch)
	if w.quietSince.IsZero() {
		if listed, err := r.isListed(ctx, revision, pod); listed || err != nil {
			return false, err
		}
		w.quietSince, w.heardAt = time.Now(), time.Now()
	}
	asked := time.Now()
	stat, err := r.load(ctx, pod)
	switch {
	case err != nil && time.Since(w.heardAt) > longestSilence:
		return false, err
	case err != nil:
		return false, nil
	case !isIdle(stat):
		w.quietSince = time.Now()
	}
	w.heardAt = time.Now()
	if sks, err := r.services.ServerlessServices(revision.Namespace).Get(revision.Name); err == nil && sks.Status.ProxyFor() > ingressLag {
		return asked.Sub(w.quietSince) >= quietBehindActivator, nil
	}
	return asked.Sub(w.quietSince) >= quietBehindIngress, nil
}

func isIdle(stat asmetrics.Stat) bool {
	return stat.AverageConcurrentRequests == 0 && stat.RequestCount == 0
}

// isListed reports whether any of the Revision's Endpoints still has the pod's address.
func (r *reconciler) isListed(ctx context.Context, revision types.NamespacedName, pod *corev1.Pod) (bool, error) {
	list, err := r.client.CoreV1().Endpoints(pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: serving.RevisionLabelKey + "=" + revision.Name, ResourceVersion: "0"})
	if err != nil {
		return false, err
	}
	for _, endpoints := range list.Items {
		for _, subset := range endpoints.Subsets {
			if slices.ContainsFunc(slices.Concat(subset.Addresses, subset.NotReadyAddresses), func(a corev1.EndpointAddress) bool { return a.IP == pod.Status.PodIP }) {
				return true, nil
			}
		}
	}
	return false, nil
}
