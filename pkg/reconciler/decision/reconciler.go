package decision

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"

	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/scaler"
)

// revisitPeriod paces the look at things that end without an event, such as a published load.
const revisitPeriod = 5 * time.Second

// Reconcile implements controller.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, pkgreconciler.DefaultTimeout)
	defer cancel()
	parsed, err := cache.ParseObjectName(name)
	if err != nil {
		return controller.NewPermanentError(err)
	}
	key := parsed.AsNamespacedName()
	pa, report := r.view.Autoscaler(key), r.scalers.Report(key)
	if pa == nil || report == nil || pa.DeletionTimestamp != nil || metav1.GetControllerOf(pa) == nil {
		r.told.Delete(key)
		return controller.NewSkipKey(name)
	}
	inForce, problems := r.view.Settings(pa)
	revisit, annotateErr := r.annotate(ctx, pa, report)
	notices, poolErr := r.reconcilePool(ctx, pa, inForce.Fibers, report)
	if err := errors.Join(annotateErr, poolErr, r.tell(ctx, pa, problems, append(notices, report.Notices...))); err != nil {
		return err
	}
	if revisit || len(notices) > 0 {
		return controller.NewRequeueAfter(revisitPeriod)
	}
	return nil
}

// tell emits the Events that are new, on the Revision.
func (r *reconciler) tell(ctx context.Context, pa *autoscalingv1alpha1.PodAutoscaler, problems []settings.Problem, notices []scaler.Notice) error {
	owner := metav1.GetControllerOf(pa)
	about := corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pa.Namespace, Name: owner.Name, UID: owner.UID}
	var events []kube.Event
	for _, problem := range problems {
		events = append(events, problemEvent(about, problem))
	}
	for _, n := range notices {
		events = append(events, kube.Event{About: about, Warning: n.Warning, Reason: n.Reason, Message: n.Message, Subject: n.Subject})
	}

	key := types.NamespacedName{Namespace: pa.Namespace, Name: pa.Name}
	entry, _ := r.told.LoadAndDelete(key)
	before, _ := entry.(sets.Set[string])
	told := sets.New[string]()
	var errs []error
	for _, event := range events {
		if !before.Has(event.Name()) {
			if err := event.Emit(ctx, r.client, r.now()); err != nil {
				errs = append(errs, err)
				continue
			}
			logging.FromContext(ctx).Infof("%s: %s", event.Reason, event.Message)
		}
		told.Insert(event.Name())
	}
	if len(told) > 0 {
		r.told.Store(key, told)
	}
	return errors.Join(errs...)
}

func problemEvent(about corev1.ObjectReference, problem settings.Problem) kube.Event {
	return kube.Event{About: about, Warning: true, Reason: "InvalidSetting", Message: problem.Message, Subject: problem.Message}
}
