package decide

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	knative "knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/internal/base/words"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// waitingFor says what a hold waits for, if there is one.
func (f *facts) waitingFor(progress inherit.Progress) (what string) {
	switch phase := f.move.plan.Phase; {
	case !f.move.plan.HoldsReadiness():
		return ""
	case phase == inherit.Standby:
		what = "a newer Revision to succeed or fail"
	case phase == inherit.Growing:
		what = fmt.Sprintf("%v, with %v ready", progress.Goal, progress.Ready)
	case progress.Ready.Pods == 0:
		what = "its first pod"
	case progress.Proven:
		what = "a measurement of the load that it takes over"
	case progress.Goal.Homes > 0:
		what = "its first home"
	default:
		what = "all of its first pods"
	}
	if progress.Obstacle != "" {
		what += ": " + progress.Obstacle
	}
	return what
}

// moveNotices say what a move is doing, and what keeps it from doing all of it.
func (f *facts) moveNotices(progress inherit.Progress) (notices []Notice) {
	m, plan := &f.move, &f.move.plan
	limited := func(subject, message string) {
		if message != "" {
			notices = append(notices, Notice{Warning: true, Reason: "InheritanceLimited", Subject: subject, Message: message})
		}
	}
	limited("deadline", m.overdue.why)
	limited("pace", m.pace.ended)
	if why := m.pace.stopped; why != "" {
		notices = append(notices, Notice{Warning: true, Reason: "RolloutStopped", Subject: why, Message: why})
	} else if plan.Stalled != "" {
		notices = append(notices, Notice{Warning: true, Reason: "RolloutStopped", Message: fmt.Sprintf(
			"Requests would fail on %v, so %s keeps the traffic until there are more: %s. To move it anyway, set inherit-scale to false",
			progress.Ready, strings.Join(plan.From(), ", "), strings.TrimSuffix(plan.Stalled+": "+progress.Obstacle, ": "))})
	}
	if why := f.cession.blocked; why != "" {
		notices = append(notices, Notice{Warning: true, Reason: "RolloutBlocked", Subject: "no room", Message: "A newer Revision has no room, and " + why + ", so the rollout is left to Knative"})
	}
	if !plan.Active() {
		return notices
	}
	from, final, atOnce := strings.Join(plan.From(), ", "), f.pods().countFor(plan.Final(f.Traffic)), plan.Duration(f.Traffic) == 0
	bounded := f.Revision.bound(final)
	if m.room.warning.Warning && (plan.ArrivedAt.IsZero() || atOnce && f.Revision.Pods.Ready < bounded) {
		notices = append(notices, m.room.warning)
	}
	if plan.Phase != inherit.Growing && plan.Phase != inherit.Settling {
		return notices
	}
	if final > 1 || progress.Goal.Homes > 0 {
		notices = append(notices, Notice{Reason: "Inheriting", Subject: from, Message: fmt.Sprintf("Sizing for the traffic that it takes over from %s: %v", from, progress.Goal)})
	}
	if bounded < final {
		limited(boundMaxScale, fmt.Sprintf("The traffic from %s needs %d pods, but max-scale is %d", from, final, bounded))
	}
	if plan.StoodBy && f.Traffic.Superseded {
		limited("standby", "A newer Revision has neither taken the traffic nor failed in time, so this one goes on")
	}
	if limited("shortfall", plan.Shortfall); plan.Shortfall == "" && plan.Phase == inherit.Settling && atOnce && progress.Possible.Pods < progress.Goal.Pods {
		limited("shortfall", fmt.Sprintf("The traffic from %s needs %v, but there is room for %v: %s", from, progress.Goal, progress.Possible, progress.Obstacle))
	}
	return notices
}

// roomVerdict is the Warning, if any, that a move's pods do not fit beside those of its predecessors.
type roomVerdict struct {
	warning Notice
	// final means that a gradual rollout has been judged. As the old pods go, the room at its start can no longer be told.
	final bool
}

func (v roomVerdict) follow(f *facts, plan inherit.Plan) roomVerdict {
	rev, room := &f.Revision, f.Allowance.Soon.Promised
	pods := rev.bound(f.pods().countFor(plan.Final(f.Traffic)))
	short := f.Allowance.Wait.NoRoom && f.stuck() && rev.Pods.Ready+rev.Pods.Starting < pods || f.history.podsWork && room < pods
	switch atOnce := plan.Duration(f.Traffic) == 0; {
	case atOnce && plan.HoldsReadiness() && pods > 1 && short && !f.Family.Pinned:
		v.warning = Notice{Warning: true, Reason: "RolloutNeedsRoom", Message: fmt.Sprintf(
			"Its %d pods do not fit beside those of %s. To swap them a few at a time, annotate %s with %s=60s",
			pods, strings.Join(plan.From(), ", "), cmp.Or(rev.Owner, "the Service"), knative.RolloutDurationKey)}
	case !atOnce && !v.final && room < pods && plan.ArrivedAt.IsZero() && (plan.Phase == inherit.Growing || plan.Phase == inherit.Settling):
		v = roomVerdict{cmp.Or(f.paceWarning(plan, pods), v.warning), true}
	}
	return v
}

// paceWarning is empty unless a gradual rollout cannot swap its pods as fast as Knative's timer moves the traffic.
func (f *facts) paceWarning(plan inherit.Plan, pods int32) Notice {
	duration, room, cause := plan.Duration(f.Traffic), f.Allowance.Soon.Promised, f.Allowance.Cause
	atATime := max(room, 1)
	needed := time.Duration(round.Up(float64(pods)/float64(atATime))) * (f.drainTime() + plan.Startup).Round(time.Second)
	if duration < needed && !f.paces() {
		return Notice{Warning: true, Reason: "RolloutTooFast", Message: fmt.Sprintf("Replacing %s %d at a time (%s) needs a rollout-duration of at least %[5]v on %[4]s, not %[6]v",
			words.Count(pods, "pod"), atATime, cause, cmp.Or(f.Revision.Owner, "the Service"), needed, duration)}
	}
	return Notice{}
}
