package autoscaler

import (
	"cmp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/internal/cluster"
	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/reconciler/decision"
)

// explainer tells of this replica's decisions, to headroom explain and as metrics.
type explainer struct {
	view    *cluster.View
	scalers interface {
		cluster.Scalers
		Keys() []types.NamespacedName
		Parked(types.NamespacedName) bool
	}
}

// decision returns nil for a Revision that this replica does not scale.
func (e explainer) decision(key types.NamespacedName) *explanation.Decision {
	report, pa := e.scalers.Report(key), e.view.Autoscaler(key)
	if report == nil || pa == nil {
		return nil
	}
	d := &explanation.Decision{Pods: report.Pods, Fibers: report.Fibers, WaitingFor: report.Waiting, Room: report.Room, Path: report.Path, WarmFor: report.WarmFor, Parked: e.scalers.Parked(key)}
	d.Gain, d.Auto, d.Mode, d.Ranks = gain(report), learned(report), report.Mode.String(), report.Ranks
	p := report.Source.Profile
	d.Stage, d.Profile = report.Stage.String(), explanation.Profile{
		RequestsPerSecond: p.Arrivals, UsualSeconds: p.Usual.Seconds(), LongestSeconds: p.Longest.Seconds(), StartupSeconds: p.Startup.Seconds(),
	}
	ahead := cmp.Or(report.IfActive, report)
	d.Schedule, d.Gauges = ahead.Outlook, ahead.Readings
	if estimate := report.IfActive; estimate != nil {
		d.IfActive = &explanation.Estimate{Pods: estimate.Pods, Fibers: estimate.Fibers, Gain: gain(estimate)}
	}
	if estimate := report.IfStock; estimate != nil {
		d.IfStock = &explanation.Estimate{Pods: estimate.Pods, Gain: gain(estimate)}
	}
	if plan := report.State.Plan; plan.Active() {
		d.Move = &explanation.Move{Phase: string(plan.Phase), Since: plan.Since, From: plan.From(), Deadline: plan.Deadline, WaitingFor: report.Pacing}
	}
	if pool := e.view.Pools.Get(key.Namespace, key.Name); pool == nil && d.Fibers != nil {
		d.Pool = &explanation.Pool{WaitingFor: "its FiberPool is not written; if that lasts, the Event FibersUnavailable says why"}
	} else if d.Fibers != nil {
		d.Pool = &explanation.Pool{ReadyFibers: pool.Status.ReadyFibers, ReadyHomes: pool.Status.ReadyHomes}
		if ready := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionReady); ready == nil {
			d.Pool.WaitingFor = decide.NoSidecar
		} else if ready.Status != metav1.ConditionTrue {
			d.Pool.WaitingFor = strings.TrimSuffix(ready.Reason+": "+ready.Message, ": ")
		}
	}
	for _, notice := range decision.Notices(e.view, pa, report) {
		if notice.Warning {
			d.Warnings = append(d.Warnings, explanation.Warning{Reason: notice.Reason, Message: notice.Message})
		}
	}
	return d
}

func gain(report *decide.Report) (g explanation.Gain) {
	if report.Waits.Requests > 0 {
		g.Waits = &report.Waits
	}
	if !report.Cost.Since.IsZero() {
		g.Cost = &report.Cost
	}
	return g
}

func learned(report *decide.Report) *explanation.Auto {
	if report.Learner == nil {
		return nil
	}
	summary := report.State.Learned
	a := &explanation.Auto{ServiceSeconds: summary.ServiceSeconds, StartupSeconds: summary.StartupSeconds, Margin: summary.Margin}
	for _, s := range report.Learner.Seasons(time.Now()) {
		a.Seasons = append(a.Seasons, explanation.Season{PeriodSeconds: s.Period.Seconds(), Next: s.Next, Rise: s.Rise})
	}
	return a
}

// decisionOf is the decision for the Revision that has a UID, with the origins of its settings.
func (e explainer) decisionOf(revision types.UID) *explanation.Decision {
	pa := e.view.AutoscalerOf(revision)
	if pa == nil {
		return nil
	}
	d := e.decision(types.NamespacedName{Namespace: pa.Namespace, Name: pa.Name})
	if d != nil {
		d.Settings = e.view.Origins(pa)
	}
	return d
}
