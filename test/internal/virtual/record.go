package virtual

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/apis"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
	"github.com/headroom/headroom/test/internal/fakeapi"
	"github.com/headroom/headroom/test/internal/scenario"
)

// explainPeriod is how often headroom explain is asked about a Revision that does not change.
const explainPeriod = 5 * time.Second

// record adds to the Revision's Timeline if its State has changed.
func (c *cluster) record(r *revision) {
	if c.outcome.End > 0 {
		return
	}
	state := scenario.State{Answer: -1, Asked: r.asked, ReadyPods: int32(len(r.private)), Percent: r.percent[0], Ready: corev1.ConditionUnknown, Explanation: r.state.Explanation}
	for _, p := range r.pods {
		state.Pods, state.Placed = state.Pods+int32(oneIf(p.node != nil)), state.Placed+int32(oneIf(p.node != nil && !p.leaving()))
		state.Lapsed += int32(oneIf(p.wasReady && !p.ready && !p.leaving()))
	}
	if pa := fakeapi.Get[*autoscalingv1alpha1.PodAutoscaler](c.api, r.key.Namespace, r.key.Name); pa != nil {
		state.Answer = pa.Status.GetDesiredScale()
	}
	if object := fakeapi.Get[*servingv1.Revision](c.api, r.key.Namespace, r.key.Name); object != nil {
		if ready := object.Status.GetCondition(apis.ConditionReady); ready != nil {
			state.Ready = ready.Status
		}
	}
	if c.usesFibers(r) {
		state.Fibers = c.fiberState(r)
	}
	if state != r.state || r.explainDue {
		state.Explanation, r.explainDue = c.explain(r), false
	}
	if state != r.state {
		r.state, r.timeline.Moments = state, append(r.timeline.Moments, scenario.Moment{At: c.now, State: state})
	}
	r.recordRefusal(c.now)
}

// noteBusyRemoval looks only at what has been so for longer than an autoscaler takes to choose its pods.
func (c *cluster) noteBusyRemoval(r *revision, going, staying []*pod) {
	chosenAt := c.now - 5*time.Second - 2*c.Cluster.WatchLag
	busy := func(p *pod) bool { return p.ready && len(p.requests) > 0 && p.requests[0].began < chosenAt }
	idle := func(p *pod) bool { return p.ready && len(p.requests) == 0 && max(p.idleSince, p.readyAt) < chosenAt }
	if history := r.service.history; slices.ContainsFunc(going, busy) && slices.ContainsFunc(staying, idle) {
		history.BusyRemovals = append(history.BusyRemovals, c.now)
	}
}

func (c *cluster) explain(r *revision) scenario.Explanation {
	leader := c.leaseOf(r.key).leader
	if leader == nil {
		return scenario.Explanation{Leaderless: true}
	}
	object := fakeapi.Get[*servingv1.Revision](c.api, r.key.Namespace, r.key.Name)
	if leader.explain == nil || object == nil {
		return scenario.Explanation{}
	}
	response, query := httptest.NewRecorder(), url.Values{"uids": {string(object.UID)}}
	leader.explain.ServeHTTP(response, &http.Request{Method: http.MethodGet, URL: &url.URL{Path: explanation.Path, RawQuery: query.Encode()}})
	var answer explanation.Answer
	if err := json.Unmarshal(response.Body.Bytes(), &answer); err != nil {
		c.t.Errorf("headroom explain of %s: %v", r.key, err)
	}
	d := answer.Decisions[object.UID]
	if d == nil {
		return scenario.Explanation{}
	}
	c.accrue(&r.timeline.Estimated, &r.estimated, d.Gain)
	if d.IfActive != nil {
		c.accrue(&r.timeline.IfActive, &r.ifActive, d.IfActive.Gain)
	}
	if d.IfStock != nil {
		c.accrue(&r.timeline.IfStock, &r.ifStock, d.IfStock.Gain)
	}
	var reasons, warnings []string
	if d.Pods.Floor > d.Pods.Demand {
		reasons = append(reasons, d.Pods.FloorReason)
	}
	if d.Pods.Buffer > 0 {
		reasons = append(reasons, d.Pods.BufferReason)
	}
	if d.Pods.Total > max(d.Pods.Demand, d.Pods.Floor)+d.Pods.Buffer && d.Pods.Total > 1 {
		reasons = append(reasons, d.Pods.Bound)
	}
	for _, warning := range d.Warnings {
		warnings = append(warnings, warning.Reason)
	}
	return scenario.Explanation{
		Demand: d.Pods.Demand, Total: d.Pods.Total, Bound: d.Pods.Bound, WaitingFor: d.WaitingFor, Stage: d.Stage, Moving: d.Move != nil, Parked: d.Parked, Room: strings.Join(d.Room, "; "),
		Reasons: strings.Join(reasons, ", "), Warnings: strings.Join(slices.Compact(warnings), ", "),
	}
}

// accrue adds what explain's totals have grown by, while requests count.
func (c *cluster) accrue(sum, last *scenario.Gain, totals explanation.Gain) {
	waits := ptr.Deref(totals.Waits, signals.Waits{})
	now := scenario.Gain{Waited: waits.Waited, Seconds: waits.Seconds, PodHours: ptr.Deref(totals.Cost, decide.Cost{}).PodHours}
	if c.now > 0 && c.now <= c.Length {
		sum.Waited, sum.PodHours = sum.Waited+max(now.Waited-last.Waited, 0), sum.PodHours+max(now.PodHours-last.PodHours, 0)
		sum.Seconds += max(now.Seconds-last.Seconds, 0)
	}
	*last = now
}
