package decide

import (
	"math"
	"time"

	"github.com/headroom/headroom/pkg/apis/settings"
)

// Cost is what a Revision's pods have come to, in one mode and under one autoscaler. A fiber Revision's homes count as pods.
// Its JSON is a format to keep.
type Cost struct {
	Since time.Time `json:"since"`
	// PodHours counts each pod while it holds a node, so also while it starts and drains.
	PodHours float64 `json:"podHours"`
	// SparePods are the ready ones that the last seconds' requests did not fill.
	SparePods     float64 `json:"sparePods"`
	SparePodHours float64 `json:"sparePodHours"`
}

// cost is the Memory of a Cost, with the pods at the time of the last decision.
type cost struct {
	Cost
	mode settings.Mode
	at   time.Time
	pods int32
}

func (c cost) follow(f *facts) cost {
	rev, servers := &f.Revision, f.servers()
	if c.at.IsZero() || c.mode != rev.Settings.Mode {
		c = cost{Cost: Cost{Since: f.now}, mode: rev.Settings.Mode, at: f.now}
	}
	hours := max(f.now.Sub(c.at).Hours(), 0)
	c.PodHours, c.SparePodHours = c.PodHours+hours*float64(c.pods), c.SparePodHours+hours*c.SparePods
	c.at, c.pods = f.now, rev.Pods.Ready+rev.Pods.Starting+rev.Pods.Crashed+rev.Pods.Terminating
	ready := rev.Pods.Ready
	if servers.areFibers {
		c.pods, ready = c.pods+rev.Pool.Spec.Homes, rev.Pool.Status.ReadyHomes
	}
	c.SparePods = f.spareOf(&servers, ready)
	return c
}

// spareOf returns how many of the pods that hold the ready replicas the load leaves unfilled. None does while that is unknown.
func (f *facts) spareOf(r *replicas, pods int32) float64 {
	load, known := r.load.Value()
	if r.ready == 0 || pods == 0 || !known && !f.Idle {
		return 0
	}
	each := r.capacity * float64(r.ready) / float64(pods)
	filled := load.Panic / each
	if each > 1 {
		filled = math.Ceil(filled) // A pod with room to spare is needed all the same.
	}
	return max(float64(pods)-filled, 0)
}

// Account stands in for Decide where only a stock KPA's answer, its waiting and its Cost are of use. It takes a fraction of the time.
func Account(s Snapshot, m Memory, now time.Time) (Report, Memory) {
	f := &facts{s, m, now}
	f.cost = f.cost.follow(f)
	load, known := f.load().Value()
	sum := Sum{Metric: f.Spec.ScalingMetric, Load: load.Stable, PanicLoad: load.Panic, Target: f.Spec.TargetValue, NoData: !known, Demand: f.Stock.Pods}
	sum.Total = f.Revision.bound(max(sum.Demand, f.Revision.MinScale))
	return Report{Pods: sum, Waits: f.Waits, Cost: f.cost.Cost, Mode: f.Revision.Settings.Mode}, f.Memory
}

// WithCost returns the Memory with totals to go on from.
func (m Memory) WithCost(totals Cost) Memory {
	m.cost.Cost = totals
	return m
}
