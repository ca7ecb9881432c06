package release

import (
	"context"
	"errors"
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
	"k8s.io/utils/ptr"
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
	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

const (
	// A pod is looked at again after a twentieth of the time that it has taken so far, within these bounds.
	pollPeriod, longestPollPeriod = 250 * time.Millisecond, 5 * time.Second
	// These allow for requests that still come after a pod has left the Endpoints, and for the report of them.
	// The activators watch the Endpoints themselves. An ingress hears of them through its controller.
	lagOfActivators, lagOfIngress = 2 * time.Second, 4 * time.Second
	// reportPeriod is a queue-proxy's. Two reports in a row must be idle, in case the lag is longer.
	reportPeriod = time.Second
	// switchTime is how long after the activator has been put in the path the ingress may still go past it.
	switchTime = 10 * time.Second
	// longestSilence is how long a queue-proxy may give no answer before its pod drains as usual.
	longestSilence = 5 * time.Second
	// workers is so many that the scrapes of a fleet's pods, of up to a second each, do not wait for each other.
	workers = 64
)

type reconciler struct {
	client   kubernetes.Interface
	view     *cluster.View
	scalers  cluster.Scalers
	services netlisters.ServerlessServiceLister
	load     scrape.Load
	// watches has the watch of each pod that has been looked at.
	watches sync.Map
}

// watch is what has been seen of a pod's requests.
type watch struct {
	since time.Time
	// droppedAt is zero while Endpoints list it.
	droppedAt time.Time
	// Its queue-proxy last answered at heardAt, and last told of a request at busyAt.
	heardAt, busyAt time.Time
}

// NewController returns the controller for the steps after Begin. A Revision's leader takes them.
func NewController(ctx context.Context, view *cluster.View, scalers cluster.Scalers) *controller.Impl {
	r := &reconciler{client: kubeclient.Get(ctx), view: view, scalers: scalers, services: sksinformer.Get(ctx).Lister(), load: scrape.LoadFrom(ctx)}
	impl := controller.NewContext(ctx, r, controller.ControllerOptions{WorkQueueName: "headroom.release", Logger: logging.FromContext(ctx).Named("release"), Concurrency: workers})
	kube.OnChange(podinformer.Get(ctx, serving.RevisionUID).Informer(), func(_, pod *corev1.Pod) {
		if kube.Released(pod) || kube.Deleted(pod) && (pod.Status.Phase == corev1.PodPending || view.HasQuota(pod.Namespace)) {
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
	entry, _ := r.watches.LoadOrStore(name, &watch{since: time.Now()})
	w, pending := entry.(*watch), false
	switch revision := (types.NamespacedName{Namespace: pod.Namespace, Name: pod.Labels[serving.RevisionLabelKey]}); {
	case !r.scalers.Owns(revision):
		return controller.NewRequeueAfter(time.Second) // This replica may be the next to lead.
	case kube.Released(pod):
		pending, err = r.advance(ctx, w, revision, pod)
	case isReplacement(pod, r.view.Pods(revision)):
		err = deleteWithin(ctx, r.client.CoreV1().Pods(pod.Namespace), pod, ptr.To[int64](1))
	case kube.Deleted(pod):
		pending, err = r.discharge(ctx, revision, pod)
	}
	if pending && err == nil {
		return controller.NewRequeueAfter(min(max(time.Since(w.since)/20, pollPeriod), longestPollPeriod))
	}
	return err
}

// advance takes a released pod's next step, and reports whether it waits for something of which no event tells.
func (r *reconciler) advance(ctx context.Context, w *watch, revision types.NamespacedName, pod *corev1.Pod) (pending bool, err error) {
	pods, running := r.client.CoreV1().Pods(pod.Namespace), nextToStop(pod)
	drain := func(why error) (bool, error) {
		logging.FromContext(ctx).Infof("%s/%s drains as usual: %v", pod.Namespace, pod.Name, why)
		return false, deleteWithin(ctx, pods, pod, nil)
	}
	switch {
	case len(running) == 0:
		return false, remove(ctx, pods, pod)
	case kube.Deleted(pod):
		return false, nil // It drains.
	case !slices.ContainsFunc(pod.Spec.Containers, isStopped):
		if quiet, err := r.isQuiet(ctx, w, revision, pod); err != nil {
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
func (r *reconciler) isQuiet(ctx context.Context, w *watch, revision types.NamespacedName, pod *corev1.Pod) (bool, error) {
	if w.droppedAt.IsZero() {
		if listed, err := r.isListed(ctx, revision, pod); listed && time.Since(w.since) >= decide.DrainTime {
			return false, errors.New("it is still in the Endpoints")
		} else if listed || err != nil {
			return false, err
		}
		w.droppedAt, w.heardAt = time.Now(), time.Now()
	}
	asked := time.Now()
	stat, err := r.load(ctx, pod)
	switch {
	case err != nil && time.Since(w.heardAt) > longestSilence:
		return false, err
	case err != nil:
		return false, nil
	case !isIdle(stat):
		w.busyAt = time.Now()
	}
	w.heardAt = time.Now()
	lag := lagOfIngress
	if sks, err := r.services.ServerlessServices(revision.Namespace).Get(revision.Name); err == nil && sks.Status.ProxyFor() > switchTime {
		lag = lagOfActivators
	}
	return asked.Sub(w.droppedAt) >= lag && asked.Sub(w.busyAt) >= reportPeriod, nil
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
