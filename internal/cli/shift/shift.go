// Package shift moves a Service's traffic once the Revisions that gain have the pods for it.
package shift

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/apis"

	"github.com/headroom/headroom/internal/kube"
)

// Latest stands for the latest Revision, whichever that is, as in kn.
const Latest = "@latest"

var same = equality.Semantic.DeepEqual

// Shift is one move.
type Shift struct {
	kube.Clients
	// SystemNamespace is Knative's.
	SystemNamespace string
	// Name is a Service's or an InferenceService's.
	Namespace, Name string
	// To is a Revision's name, or Latest.
	To             string
	Percent        int64
	Timeout, Poll  time.Duration
	DryRun, NoWarm bool
	Progress       func(line string)

	service  string
	warmings map[string]warming
}

// Run makes the move, and returns the outcome in words. However it ends, it ends the warming.
func (s *Shift) Run(ctx context.Context) (outcome string, err error) {
	if s.service, err = s.findService(ctx); err != nil {
		return "", err
	}
	p, err := s.plan(ctx)
	if err != nil {
		return "", err
	}
	if err := s.check(ctx, p); err != nil {
		return "", err
	}
	if s.DryRun {
		return s.describe(p), nil
	}

	s.Progress(fmt.Sprintf("Moving from %v to %v", p.now, p.after))
	s.warmings = map[string]warming{}
	defer func() { err = errors.Join(err, s.endWarming(context.WithoutCancel(ctx))) }()
	var uncertain bool
	if err := s.await(ctx, func() (string, error) { return s.moveIfWarm(ctx, p, &uncertain) }); err != nil {
		if uncertain {
			return "", fmt.Errorf("%w\nA write to %s got no clear answer, so look at its traffic", err, p.edit.object())
		}
		return "", fmt.Errorf("%w\nNo traffic was moved", err)
	}
	if err := s.await(ctx, func() (string, error) { return s.routed(ctx, p) }); err != nil {
		return "", fmt.Errorf("%w\nThe change to %s was made, and has not been taken back", err, p.edit.object())
	}
	return fmt.Sprintf("The traffic of %s is now %v.%s", s.Name, p.after, p.note()), nil
}

// check finds what would make the move fail, before anything is written.
func (s *Shift) check(ctx context.Context, p plan) error {
	gaining := p.gaining()
	for _, name := range gaining.revisions() {
		if revision, err := s.revision(ctx, name); err != nil {
			return err
		} else if !revision.IsReady() {
			return notReady(revision)
		}
	}
	// A missing right, or a webhook's refusal, should not show only after the pods have started.
	if err := s.apply(ctx, p.edit, metav1.DryRunAll); err != nil && !apierrors.IsConflict(err) {
		return err
	}
	if s.NoWarm || len(gaining) == 0 {
		return nil
	}
	return s.checkWarmable(ctx, gaining)
}

func (s *Shift) describe(p plan) string {
	text := fmt.Sprintf("Would move from %v to %v.\n", p.now, p.after)
	if gaining := p.gaining(); len(gaining) > 0 && !s.NoWarm {
		text += fmt.Sprintf("Would first warm %v.\n", gaining)
	}
	value, _ := json.Marshal(p.edit.after) // The check has sent it.
	return text + fmt.Sprintf("Would set spec.%s of %s to %s.%s", strings.Join(p.edit.field, "."), p.edit.object(), value, p.note())
}

func (p plan) note() string {
	if p.traffic.feedsLatest() {
		return ""
	}
	return "\nA new deploy gets no traffic until " + p.resume + ", as with --to " + Latest + "."
}

// moveIfWarm plans anew each time, so that the write rests on what is true at that moment.
func (s *Shift) moveIfWarm(ctx context.Context, first plan, uncertain *bool) (waitingFor string, err error) {
	p, err := s.plan(ctx)
	switch {
	case err != nil:
		return "", err
	case *uncertain && same(p.edit.before, first.edit.after):
		return "", nil
	case !same(p.edit.before, first.edit.before):
		return "", p.edit.overtaken()
	case !maps.Equal(p.after, first.after):
		return "", fmt.Errorf("%s has another latest Revision meanwhile, so the traffic would be %v", s.Name, p.after)
	}
	var missing []string
	if gaining := p.gaining(); !s.NoWarm {
		for _, name := range gaining.revisions() {
			if lacks, err := s.warm(ctx, name, gaining[name]); err != nil {
				return "", err
			} else if lacks != "" {
				missing = append(missing, lacks)
			}
		}
	}
	if len(missing) > 0 || ctx.Err() != nil {
		return strings.Join(missing, "; "), ctx.Err()
	}
	// An interrupt must not cut the write short: it would be unknown whether the traffic has moved.
	err = s.apply(context.WithoutCancel(ctx), p.edit)
	*uncertain = *uncertain || passing(err) && !apierrors.IsConflict(err)
	return "", err
}

func (s *Shift) routed(ctx context.Context, p plan) (waitingFor string, err error) {
	route, err := s.Serving.ServingV1().Routes(s.Namespace).Get(ctx, s.service, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	ready := route.Status.GetCondition(apis.ConditionReady)
	// A failure from before the change, as of the Revision that is left, has nothing to say.
	if route.IsFailed() && same(targets(route.Spec.Traffic).shares(Latest), p.traffic.shares(Latest)) {
		return "", fmt.Errorf("the Route has failed: %s", ready.Message)
	}
	if now := targets(route.Status.Traffic).shares(""); now[p.revision] != s.Percent {
		switch again, err := s.plan(ctx); {
		case err != nil: // The write is made, so what would stand against another is of no account.
		case !same(again.edit.before, p.edit.after):
			return "", p.edit.overtaken()
		case again.stepBack != nil && ready.GetReason() == "RolloutInProgress":
			return s.stepBackInRollout(ctx, again)
		}
		return fmt.Sprintf("the Route has %v", now), nil
	}
	if !route.IsReady() {
		return "the Route is not ready yet", nil
	}
	return "", nil
}

// await repeats a step until it waits for nothing. A wait of minutes outlasts errors that may pass.
func (s *Shift) await(ctx context.Context, step func() (waitingFor string, err error)) error {
	for start, last := time.Now(), ""; ; {
		waitingFor, err := step()
		if passing(err) {
			waitingFor, err = err.Error(), nil
		}
		switch {
		case err == nil && waitingFor == "":
			return nil
		case ctx.Err() != nil:
			return errors.New("interrupted")
		case err != nil:
			return err
		case time.Since(start) >= s.Timeout:
			return fmt.Errorf("after %v, %s; headroom explain %s and headroom doctor may tell why", s.Timeout, waitingFor, s.service)
		case waitingFor != last:
			last = waitingFor
			s.Progress("Waiting: " + last)
		}
		select {
		case <-ctx.Done():
		case <-time.After(s.Poll):
		}
	}
}

func passing(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) || errors.As(err, new(net.Error))
}
