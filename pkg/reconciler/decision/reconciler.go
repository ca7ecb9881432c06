package decision

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// revisitPeriod is how often to look at things that end without an event, such as a published load or the lease on a rollout's timer.
const revisitPeriod = 5 * time.Second

// Reconcile implements controller.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, name string) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			// Left alone, it would end the process, and with it the scaling of every Revision.
			err = controller.NewPermanentError(fmt.Errorf("a fault in Headroom: %v\n%s", fault, debug.Stack()))
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, pkgreconciler.DefaultTimeout)
	defer cancel()
	parsed, err := cache.ParseObjectName(name)
	if err != nil {
		return controller.NewPermanentError(err)
	}
	key := parsed.AsNamespacedName()
	// The Deployment is read first, so that it shows no scaling that is newer than the Report.
	deployment := r.view.Deployment(key)
	pa, report := r.view.Autoscaler(key), r.scalers.Report(key)
	if pa == nil || report == nil || pa.DeletionTimestamp != nil || metav1.GetControllerOf(pa) == nil {
		r.memories.Delete(key)
		return controller.NewSkipKey(name)
	}
	entry, _ := r.memories.Load(key)
	m, _ := entry.(memory)
	defer r.remember(key, &m)

	inForce, _ := r.view.Settings(pa)
	notices := Notices(r.view, pa, report)
	paceErr := r.pace(ctx, &m, key, report)
	revisit, annotateErr := r.annotate(ctx, &m, pa, report)
	poolErr := r.reconcilePool(ctx, &m, pa, inForce.Fibers, report)
	if apierrors.IsForbidden(poolErr) {
		notices, poolErr = append(notices, fibersUnavailable(poolErr)), nil
	}
	r.tell(ctx, &m, pa, notices)
	if err := errors.Join(paceErr, annotateErr, poolErr, r.turnReady(ctx, pa, report), r.removeAbandonedPods(ctx, pa, deployment, report), r.endRetry(ctx, pa, deployment, report), r.nudge(ctx, key)); err != nil {
		return err
	}
	if len(report.Pace) > 0 || slices.ContainsFunc(notices, func(n decide.Notice) bool { return n.Reason == reasonNoFibers }) {
		revisit = revisitPeriod
	}
	if revisit > 0 {
		return controller.NewRequeueAfter(revisit)
	}
	return nil
}

// remember keeps no empty memory, which is that of most Revisions.
func (r *reconciler) remember(key types.NamespacedName, m *memory) {
	if reflect.ValueOf(*m).IsZero() {
		r.memories.Delete(key)
	} else {
		r.memories.Store(key, *m)
	}
}
