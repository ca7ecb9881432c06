package lampyr

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"
	"knative.dev/serving/pkg/apis/autoscaling"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	asconfig "knative.dev/serving/pkg/autoscaler/config"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/fiber/resize"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/internal/lampyr/governor"
	"github.com/headroom/headroom/internal/lampyr/limit"
	"github.com/headroom/headroom/pkg/apis/settings"
)

const (
	servingNamespace = "knative-serving"
	longestBackoff   = 6 * time.Hour
)

// followed is what is kept of a Revision between steps.
type followed struct {
	uid types.UID
	// gaps is how many rounds of scrapes had failed at the Revision's last step.
	gaps int
	// governor is dropped, with all the load that it has seen, after an outage or a gap in the metrics.
	governor *governor.Governor
	// options are parsed from the Revision's annotations and from defaults, and again when either changes.
	options governor.Options
	// usable means that the options have a valid max-fibers.
	usable   bool
	defaults *corev1.ConfigMap
	// unsettledAt is when the home was last seen not to serve.
	unsettledAt time.Time
	// staleVersion is the resource version that our last write replaced. While the cache still has it, steps are skipped.
	staleVersion string
	// ignored is the record that the last Warning was about.
	ignored string
	// said holds the last few messages logged.
	said []string
}

func limitOf(value string) int32 {
	if n, err := strconv.ParseInt(value, 10, 32); err == nil {
		return int32(n)
	}
	return governor.DefaultLimit
}

// step is one look at one Revision.
type step struct {
	*reconciler
	*followed
	revision *servingv1.Revision
	// annotations are the Revision's, with the settings that it has from elsewhere.
	annotations map[string]string
	// inheritedCeiling is the max-fibers that it has from its predecessor.
	inheritedCeiling string
	lever            resize.Lever
	limit            int32
	// DryRun hides the flag of that name. It is also set by a scaler-mode other than active, unless a change is still in progress.
	DryRun bool
	record record
	known  bool
	// disbelief is why the Revision's record counts as absent.
	disbelief error
	now       time.Time
}

func (r *reconciler) newStep(revision *servingv1.Revision, f *followed, now time.Time) *step {
	s := &step{reconciler: r, followed: f, revision: revision, now: now.Truncate(time.Millisecond)}
	s.lever, _ = resize.For(r.clients, revision) // It has Lampyr's template.
	s.limit = limitOf(s.lever.Value())
	s.record, s.known, s.disbelief = r.read(revision, now)
	s.annotations, s.inheritedCeiling = r.settingsOf(revision, s.record, now)
	s.DryRun = r.DryRun || s.record.Change == nil && r.modeOf(revision) != settings.Active
	return s
}

func (s *step) run(ctx context.Context, load samples) error {
	if text := s.revision.Annotations[stored.Key]; s.disbelief != nil && text != s.ignored {
		s.ignored = text
		s.tell(ctx, true, "StateIgnored", fmt.Sprintf("Ignoring the annotation %s, which only Headroom may set: %v", stored.Key, s.disbelief))
	}
	switch {
	case !s.known && !optedIn(s.annotations):
		return nil
	case s.known && s.record.Limit != s.limit && !s.DryRun:
		s.tell(ctx, false, "LimitLeftAlone", fmt.Sprintf("Someone else changed max-scale from %d to %d; leaving it alone for %v", s.record.Limit, s.limit, s.LeaveAlone))
		return s.write(ctx, s.lever.Value(), record{Limit: s.limit, LeaveUntil: s.now.Add(s.LeaveAlone)})
	case s.record.Change != nil && !s.DryRun:
		return s.follow(ctx)
	}
	s.readOptions(ctx)
	if !s.usable {
		return nil
	}
	if !s.known {
		if choice, inherits := s.inherited(s.options.Settings); inherits {
			return s.begin(ctx, choice)
		} else if !s.DryRun {
			return s.write(ctx, s.lever.Value(), record{Limit: s.limit})
		}
	}

	if !s.serves() {
		s.unsettledAt = s.now
	}
	if s.now.Sub(s.unsettledAt) < governor.Aftermath {
		s.governor = nil // The load is now mostly retries, which would overstate demand.
		return nil
	}
	if load == nil {
		return nil
	}
	sample := load[types.NamespacedName{Namespace: s.revision.Namespace, Name: s.revision.Name}]
	if sample.Unknown {
		s.governor = nil
		s.log(ctx, "Deciding nothing: a router's metrics for it are absurd")
		return nil
	}
	if s.governor == nil {
		s.governor = governor.New(s.options, s.now)
	}
	choice := s.governor.Observe(sample, s.now)
	switch {
	case choice.To == s.limit:
		s.log(ctx, fmt.Sprintf("Keeping the limit of %d: %s", s.limit, choice.Reason))
	case s.now.Before(s.record.LeaveUntil):
		s.log(ctx, fmt.Sprintf("Leaving the limit of %d alone until %s, though %d would suit better", s.limit, s.record.LeaveUntil.Format(time.RFC3339), choice.To))
	default:
		return s.begin(ctx, choice)
	}
	return nil
}

// readOptions parses the Revision's settings if they have changed. Without a valid max-fibers it has not opted in.
func (s *step) readOptions(ctx context.Context) {
	cm := s.reconciler.defaults.Get(servingNamespace, asconfig.ConfigName)
	if cm == s.followed.defaults && maps.Equal(s.options.Annotations, s.annotations) {
		return
	}
	var data map[string]string
	if cm != nil {
		data = cm.Data
	}
	o := governor.Options{Limit: s.limit, Annotations: s.annotations, Calm: s.Calm, IdleRequests: float64(s.IdleRequests)}
	var err error
	if o.Knative, err = asconfig.NewConfigFromMap(data); err != nil {
		o.Knative, _ = asconfig.NewConfigFromMap(nil)
	}
	defaults, _ := settings.FromConfigMap(data)
	var problems []settings.Problem
	o.Settings, problems = defaults.WithAnnotations(o.Annotations)

	s.governor, s.followed.defaults, s.options = nil, cm, o
	// A max-fibers that a lock overrules still opts in, with the locked ceiling.
	s.usable = optedIn(s.annotations) && s.limit > 0 && !slices.ContainsFunc(problems, func(p settings.Problem) bool { return p.Key == resize.MaxFibers && !p.Locked })
	for _, problem := range problems {
		s.emit(ctx, kube.Event{Warning: true, Reason: problem.Reason(), Message: problem.Message, Subject: problem.Message})
	}
}

// inherited returns the limit of the Revision that this new one replaces, if that is higher.
func (s *step) inherited(own settings.Settings) (limit.Choice, bool) {
	choice := limit.Choice{To: s.limit}
	if !own.Inherit.Enabled || s.revision.IsReady() {
		return choice, false
	}
	for _, other := range s.revisions.List(s.revision.Namespace) {
		if other.Labels[serving.ConfigurationLabelKey] != s.revision.Labels[serving.ConfigurationLabelKey] ||
			other.Name == s.revision.Name || other.GetRoutingState() != servingv1.RoutingStateActive {
			continue
		}
		theirs := limitOf(autoscaling.MaxScaleAnnotation.Value(other.Annotations))
		if theirs = min(theirs, own.Fibers.Max, settings.HomeLimit); theirs > choice.To {
			choice = limit.Choice{To: theirs, Reason: "inherited from " + other.Name}
		}
	}
	return choice, choice.To > s.limit
}

// serves reports whether the home is ready at the current limit, by the cached grant alone. Just after a change
// that can be wrong, so follow uses Lever.Check, which reads the Deployment too.
func (s *step) serves() bool {
	grant := s.grants.Get(s.revision.Namespace, s.revision.Name)
	return grant != nil && grant.Spec.Fibers.Max == s.limit && meta.IsStatusConditionTrue(grant.Status.Conditions, fiberd.ConditionReady)
}

func (s *step) begin(ctx context.Context, choice limit.Choice) error {
	if s.DryRun {
		s.log(ctx, fmt.Sprintf("Would change the limit from %d to %d", s.limit, choice.To))
		return nil
	}
	next := record{Limit: choice.To, Failures: s.record.Failures, Change: &change{Previous: s.lever.Value(), Since: s.now}}
	if err := s.write(ctx, resize.Format(choice.To), next); err != nil || s.staleVersion != s.revision.ResourceVersion {
		return err
	}
	s.tell(ctx, false, "LimitChanged", fmt.Sprintf("Changing the limit from %d to %d: %s", s.limit, choice.To, choice.Reason))
	return nil
}

// follow finishes a change or puts it back. It needs nothing but the record, so a restart can do it too.
func (s *step) follow(ctx context.Context) error {
	s.unsettledAt = s.now
	progress := s.lever.Check(ctx, s.limit, s.record.Change.Since, s.now)
	switch {
	case progress.Done:
		return s.write(ctx, s.lever.Value(), record{Limit: s.limit})
	case progress.Failed:
	case s.now.Sub(s.record.Change.Since) < resize.Timeout:
		return nil
	default:
		progress.Message = fmt.Sprintf("it was not in force after %v (%s)", resize.Timeout, progress.Message)
	}
	previous, wait := s.record.Change.Previous, kube.Backoff(s.Backoff, max(longestBackoff, s.Backoff), s.record.Failures)
	s.tell(ctx, true, "LimitPutBack", fmt.Sprintf("Putting the limit back from %d to %d, and leaving it for %v: %s", s.limit, limitOf(previous), wait, progress.Message))
	return s.write(ctx, previous, record{Limit: limitOf(previous), Failures: min(s.record.Failures+1, mostFailures), LeaveUntil: s.now.Add(wait)})
}

func (s *step) write(ctx context.Context, value string, r record) error {
	r.UID, r.MaxFibers = s.revision.UID, s.inheritedCeiling
	text, err := stored.Format(r)
	if err == nil {
		err = s.lever.Set(ctx, value, map[string]string{stored.Key: text})
	}
	if apierrors.IsConflict(err) {
		return nil // The newer version gets a step of its own.
	} else if err == nil {
		s.staleVersion = s.revision.ResourceVersion
	}
	return err
}

// tell emits an Event. The stored record is part of its Subject, so that the same
// message about a later change is not taken for a repeat.
func (s *step) tell(ctx context.Context, warning bool, reason, message string) {
	s.emit(ctx, kube.Event{Warning: warning, Reason: reason, Message: message, Subject: s.revision.Annotations[stored.Key] + message})
}

func (s *step) emit(ctx context.Context, event kube.Event) {
	s.log(ctx, event.Message)
	if s.DryRun {
		return
	}
	r := s.revision
	event.About = corev1.ObjectReference{APIVersion: servingv1.SchemeGroupVersion.String(), Kind: "Revision", Namespace: r.Namespace, Name: r.Name, UID: r.UID}
	s.events.Emit(event)
}

// log leaves out what it has said lately, since a step runs every second.
func (s *step) log(ctx context.Context, message string) {
	const remembered = 3
	if !slices.Contains(s.said, message) {
		s.said = append(s.said[max(len(s.said)-remembered+1, 0):], message)
		logging.FromContext(ctx).Infof("%s/%s: %s", s.revision.Namespace, s.revision.Name, message)
	}
}
