package scaling

import (
	"testing"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// After a step from 1 to 11 the weighted average has nearly got there, and the plain one is halfway.
func TestTheShadowAveragesAsTheRevisionAsks(t *testing.T) {
	for algorithm, want := range map[string][2]float64{"linear": {5, 7}, "weighted-exponential": {10, 11}} {
		r := newRig(t, set{"scaler-mode": "observe", "metric-aggregation-algorithm": algorithm}, func(r *rig) { r.spec.StableWindow = time.Minute })
		for second := range 90 {
			r.now = r.now.Add(time.Second)
			load := float64(1 + 10*(second/60))
			r.Record(r.now, asmetrics.Stat{PodName: "activator", AverageConcurrentRequests: load, RequestCount: load})
			r.Scale(quiet, r.now)
		}
		if got := r.Report().IfActive.Pods.Load; got < want[0] || got > want[1] {
			t.Errorf("%s: the shadow has a load of %v", algorithm, got)
		}
	}
}

// busyFor sends stats of two requests at once for so many ticks.
func (r *rig) busyFor(ticks int) {
	r.load(2)
	for range ticks {
		for _, at := range []time.Time{r.now, r.now.Add(time.Second)} {
			r.Record(at, asmetrics.Stat{PodName: "activator", AverageConcurrentRequests: 2, RequestCount: 2})
		}
		r.step()
	}
}

func TestTheEstimateForStockCoversTheTimeOfTheTotals(t *testing.T) {
	r := newRig(t, set{"scale-buffer": "3", "one-queue": "false"}, running(5))
	for name, begin := range map[string]func(){
		"a restart": r.restart,
		"a change of mode": func() {
			r.set(set{"scale-buffer": "3", "scaler-mode": "stock"})
			if r.busyFor(1); r.Report().IfStock != nil {
				t.Error("stock mode has an estimate for itself")
			}
			r.set(set{"scale-buffer": "3", "one-queue": "false"})
			r.step()
		},
	} {
		r.busyFor(10)
		begin()
		began := r.now
		r.busyFor(20)
		ours, stock := r.Report(), r.Report().IfStock
		if stock == nil || !stock.Cost.Since.Equal(began) || !ours.Cost.Since.Equal(began) || stock.Waits.Requests != ours.Waits.Requests || ours.Pods.Total-stock.Pods.Total != 3 {
			t.Errorf("after %s: %+v, and if stock %+v", name, ours, stock)
		}
	}
}

func TestAnIdleRevisionHasNoShadowAndKeepsItsTotals(t *testing.T) {
	r := newRig(t, nil, running(0), (*rig).noData)
	if r.pods(0, 0, 0); r.shadow != nil {
		t.Error("it has one from the start")
	}
	var before decide.Report
	for range 2 {
		r.busyFor(1)
		r.Record(r.now, asmetrics.Stat{PodName: "activator"})
		r.load(0)
		for range 100 {
			r.step()
		}
		stock := r.Report().IfStock
		if r.shadow != nil || r.restingTicks < ticksToRest || stock.Waits.Waited != before.Waits.Waited+4 || stock.Cost.PodHours < 1.5*before.Cost.PodHours {
			t.Fatalf("after four more requests at zero: %+v, with the shadow %v", stock, r.shadow)
		}
		before = *stock
	}
}

func TestFibersHaveNoEstimateForStock(t *testing.T) {
	r := newRig(t, nil)
	r.rev.Settings.Fibers.Template = "a template"
	if r.busyFor(2); r.Report().IfStock != nil {
		t.Errorf("%+v", r.Report().IfStock)
	}
}

func TestAFaultInTheEstimateForStockEndsOnlyThat(t *testing.T) {
	r := newRig(t, set{"scale-buffer": "3"})
	r.busyFor(2)
	r.shadow.windows = nil
	r.load(7)
	if r.pods(10, 10); r.Report().IfStock != nil {
		t.Error("the estimate goes on with a gap")
	}
}
