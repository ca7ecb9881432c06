package decision

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/pkg/logging"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"

	"github.com/headroom/headroom/internal/cluster"
	"github.com/headroom/headroom/internal/knative/state"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

const reasonNoFibers = "FibersUnavailable"

// Notices returns what holds for a Revision now: its Report's notices, and what is wrong with its settings.
func Notices(view *cluster.View, pa *autoscalingv1alpha1.PodAutoscaler, report *decide.Report) (notices []decide.Notice) {
	inForce, problems := view.Settings(pa)
	for _, problem := range problems[settings.OnRevision] {
		notices = append(notices, invalid(problem))
	}
	// A bad setting on a Service or a Namespace is not told again on each Revision that no Route names.
	if pa.Spec.Reachability != autoscalingv1alpha1.ReachabilityUnreachable {
		for _, level := range []settings.Level{settings.OnService, settings.OnNamespace} {
			for _, problem := range problems[level] {
				problem.Message = "On its " + string(level) + ": " + problem.Message
				notices = append(notices, invalid(problem))
			}
		}
	}
	for _, key := range view.Reserved(types.NamespacedName{Namespace: pa.Namespace, Name: pa.Name}) {
		notices = append(notices, decide.Notice{Warning: true, Reason: "ReservedAnnotation", Message: state.Reserved(key), Subject: key})
	}
	if inForce.Fibers.Template != "" {
		if err := poolObstacle(view, pa); err != nil {
			notices = append(notices, fibersUnavailable(err))
		}
	}
	if estimate := report.IfActive; estimate != nil {
		// In observe mode only the estimate reads the gauges. Its other notices are about pods that do not exist.
		for _, notice := range estimate.Notices {
			if notice.Reason == decide.GaugeUnavailable {
				notices = append(notices, notice)
			}
		}
	}
	return append(notices, report.Notices...)
}

func invalid(problem settings.Problem) decide.Notice {
	return decide.Notice{Warning: true, Reason: problem.Reason(), Message: problem.Message, Subject: problem.Message}
}

func fibersUnavailable(err error) decide.Notice {
	return decide.Notice{Warning: true, Reason: reasonNoFibers, Message: "No FiberPool can be written: " + err.Error()}
}

func event(about corev1.ObjectReference, n decide.Notice) kube.Event {
	return kube.Event{About: about, Warning: n.Warning, Reason: n.Reason, Message: n.Message, Subject: n.Subject}
}

// tell emits the notices that are new, as Events on the Revision.
func (r *reconciler) tell(ctx context.Context, m *memory, pa *autoscalingv1alpha1.PodAutoscaler, notices []decide.Notice) {
	owner := metav1.GetControllerOf(pa)
	about := corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pa.Namespace, Name: owner.Name, UID: owner.UID}
	before := m.told
	if m.told = nil; len(notices) > 0 {
		m.told = sets.New[kube.EventKey]()
	}
	for _, notice := range notices {
		e := event(about, notice)
		if !before.Has(e.Key()) {
			r.events.Emit(e)
			logging.FromContext(ctx).Infof("%s: %s", e.Reason, e.Message)
		}
		m.told.Insert(e.Key())
	}
}
