package decision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking"

	"github.com/headroom/headroom/internal/knative/rollout"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// pace applies a Report's pace to the Ingresses, and hands those that it no longer paces back to Knative's timer.
func (r *reconciler) pace(ctx context.Context, m *memory, key types.NamespacedName, report *decide.Report) error {
	fractions, lease := report.Pace, rollout.Lease
	if report.Stopped {
		lease = rollout.LongLease
	}
	routes := slices.AppendSeq(slices.Clone(m.paced), maps.Keys(fractions))
	slices.Sort(routes)
	m.paced = nil
	var errs []error
	for _, route := range slices.Compact(routes) {
		fraction, wanted := fractions[route]
		routeKey := types.NamespacedName{Namespace: key.Namespace, Name: route}
		err := r.editRollout(ctx, routeKey, func(text string) string {
			if text = rollout.Cut(text, key.Name, r.view.PercentOfLatest(routeKey, key)); !wanted {
				return rollout.Release(text, key.Name, time.Now())
			}
			if text = rollout.Pace(text, key.Name, fraction, lease, time.Now()); report.State.Plan.WentBack {
				return rollout.Rewind(text, key.Name)
			}
			return text
		})
		if err != nil {
			errs = append(errs, fmt.Errorf("pacing the rollout of Route %s: %w", route, err))
		}
		if wanted || err != nil {
			m.paced = append(m.paced, route)
		}
	}
	return errors.Join(errs...)
}

func (r *reconciler) editRollout(ctx context.Context, route types.NamespacedName, edit func(string) string) error {
	if cached := r.view.Rollout(route); edit(cached) == cached {
		return nil
	}
	// Knative writes the Ingress with each step, so a patch with the cache's resource version would keep conflicting.
	ingresses := r.networking.NetworkingV1alpha1().Ingresses(route.Namespace)
	ingress, err := ingresses.Get(ctx, route.Name, metav1.GetOptions{})
	if err == nil {
		text := ingress.Annotations[networking.RolloutAnnotationKey]
		if edited := edit(text); edited != text {
			err = kube.Annotate(ctx, ingresses, route.Name, ingress.ResourceVersion, map[string]string{networking.RolloutAnnotationKey: edited})
		}
	}
	return kube.IgnoreNotFound(err)
}
