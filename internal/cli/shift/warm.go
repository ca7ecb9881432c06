package shift

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"knative.dev/pkg/apis"
	"knative.dev/serving/pkg/apis/autoscaling"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/cli/explain"
	"github.com/headroom/headroom/internal/knative/state"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/settings"
)

const (
	warmFor  = settings.Prefix + "warm-for-percentage"
	noWarmUp = "--no-warm moves the traffic without warming"
	// longestQuestion keeps a firewall before the autoscaler from holding up a rollback.
	longestQuestion = 5 * time.Second
)

// warming is a value of warmFor that this command has set, and the one that it replaced.
type warming struct{ ours, earlier string }

// gaining returns the Revisions that will have more traffic, with their percentages then.
func (p plan) gaining() shares {
	gaining := shares{}
	for revision, percent := range p.after {
		if percent > p.now[revision] {
			gaining[revision] = percent
		}
	}
	return gaining
}

func notReady(revision *servingv1.Revision) error {
	why := "it has no status yet"
	if c := revision.Status.GetCondition(apis.ConditionReady); c != nil {
		why = c.Reason + " " + c.Message
	}
	return fmt.Errorf("the Revision %s is not ready: %s", revision.Name, why)
}

// checkWarmable spares the wait for an autoscaler that will warm nothing. Not everyone may ask it, so no answer is no obstacle.
func (s *Shift) checkWarmable(ctx context.Context, gaining shares) error {
	ctx, cancel := context.WithTimeout(ctx, longestQuestion)
	defer cancel()
	service, err := explain.Gatherer{Clients: s.Clients, SystemNamespace: s.SystemNamespace, All: true}.Gather(ctx, s.Namespace, s.service)
	if errors.Is(err, explain.ErrRefused) {
		return fmt.Errorf("the autoscaler cannot warm a Revision, since %w; %s", explain.ErrRefused, noWarmUp)
	}
	if service == nil {
		return nil
	}
	for _, r := range service.Revisions {
		d := r.Decision
		if gaining[r.Name] == 0 || d == nil {
			continue
		}
		if d.Mode != settings.Active.String() {
			return fmt.Errorf("%s cannot be warmed, since its scaler-mode is %s; %s", r.Name, d.Mode, noWarmUp)
		}
		for _, origin := range d.Settings {
			if settings.Prefix+origin.Name == warmFor && origin.LockedBy != "" {
				return fmt.Errorf("%s cannot be warmed, since the %s has locked %s; %s", r.Name, origin.LockedBy, origin.Name, noWarmUp)
			}
		}
	}
	return nil
}

// warm asks for a Revision's pods, unless someone has, and returns what is still missing.
func (s *Shift) warm(ctx context.Context, name string, percent int64) (missing string, err error) {
	revision, err := s.revision(ctx, name)
	if err != nil {
		return "", err
	} else if revision.IsFailed() {
		return "", notReady(revision)
	}
	pa, err := s.Serving.AutoscalingV1alpha1().PodAutoscalers(s.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	} else if pa.Class() != autoscaling.KPA {
		return "", fmt.Errorf("%s cannot be warmed, since its class is %s; %s", name, pa.Class(), noWarmUp)
	}
	covers := func(value string) bool {
		number, err := strconv.ParseFloat(value, 64)
		return err == nil && number >= float64(percent) && number <= 100
	}
	ready, asked := max(pa.Status.GetActualScale(), 0), pa.Status.GetDesiredScale()
	switch earlier := revision.Annotations[warmFor]; {
	case covers(pa.Annotations[state.WarmKey]) && revision.IsReady():
		return "", nil
	case !covers(earlier):
		// It is noted first and never cut short, since a write that fails may still have been made.
		s.warmings[name] = warming{strconv.FormatInt(percent, 10), earlier}
		err = kube.Annotate(context.WithoutCancel(ctx), s.Serving.ServingV1().Revisions(s.Namespace), name, revision.ResourceVersion, map[string]string{warmFor: s.warmings[name].ours})
	case asked > ready:
		return fmt.Sprintf("%s has %d of %d pods ready", name, ready, asked), nil
	}
	return fmt.Sprintf("the autoscaler has yet to call %s warm for %d%%", name, percent), err
}

// endWarming puts the earlier values back, but leaves one that someone else has set meanwhile.
func (s *Shift) endWarming(ctx context.Context) (failures error) {
	for _, name := range slices.Sorted(maps.Keys(s.warmings)) {
		w := s.warmings[name]
		err := retry.OnError(wait.Backoff{Steps: 5, Duration: s.Poll, Factor: 2}, passing, func() error {
			revision, err := s.revision(ctx, name)
			if err != nil || revision.Annotations[warmFor] != w.ours {
				return kube.IgnoreNotFound(err)
			}
			return kube.Annotate(ctx, s.Serving.ServingV1().Revisions(s.Namespace), name, revision.ResourceVersion, map[string]string{warmFor: w.earlier})
		})
		if err != nil {
			change := "=" + w.earlier
			if w.earlier == "" {
				change = "-"
			}
			failures = errors.Join(failures, fmt.Errorf("%s may still be kept warm: %w\nRun: kubectl -n %s annotate --overwrite revision %[1]s %[4]q", name, err, s.Namespace, warmFor+change))
		}
	}
	return failures
}
