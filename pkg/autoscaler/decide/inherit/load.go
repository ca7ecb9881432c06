// Package inherit sizes a Revision for the traffic that it is about to take
// over, and says when it may turn Ready and when it may shrink again.
package inherit

import (
	"time"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// Load is traffic, in each of the units that a successor may scale on. It is
// stored on PodAutoscalers, so its JSON is a format to keep.
type Load struct {
	// Pods is how many pods the load needs where it runs now.
	Pods float64 `json:"pods,omitempty"`
	// Concurrency and RPS size pods. They are as observed, or 0 if unknown, and not
	// rounded to pods: one pod without a limit on concurrency may carry next to nothing.
	Concurrency float64 `json:"concurrency,omitempty"`
	RPS         float64 `json:"rps,omitempty"`
	// InFlight and Arrivals are requests at once and a second too. They size fibers
	// and scale-buffer: auto, and tell a backlog from growth.
	InFlight float64 `json:"inFlight,omitempty"`
	Arrivals float64 `json:"arrivals,omitempty"`
	// Gauged is the pods that the gauges of scale-on ask for.
	Gauged float64 `json:"gauged,omitempty"`
	// Capped means that far more came than the ready pods could carry, so the true load is higher by an unknown amount.
	Capped bool `json:"capped,omitempty"`
}

// Measure returns what a Revision passes on, given its stable concurrency and
// rps. It is capped by the ready pods, so a backlog is not passed on.
func Measure(metric string, target, concurrency, rps float64, ready int32) Load {
	load := Load{Concurrency: concurrency, RPS: rps, InFlight: concurrency, Arrivals: rps}
	needed := round.Up(*load.of(metric) / target)
	pods := min(needed, ready)
	if pods == 0 {
		return Load{}
	}
	if load.Pods = float64(pods); pods < needed {
		carried := load.Pods * target
		load.Capped = *load.of(metric) > max(1.25*carried, carried+target)
		*load.of(metric) = carried
		load.InFlight = load.Concurrency
	}
	return load
}

// PodsAt returns how many pods serve the load, each at the given target.
func (l Load) PodsAt(metric string, target float64) int32 {
	if value := *l.of(metric); value > 0 {
		return round.Up(max(value/target, l.Gauged))
	}
	return round.Up(l.Pods)
}

// Collapsed reports whether requests take so much less time than they did that they cannot be doing the same work.
// An error comes at once, but rare requests seem to take up to a stat's time.
func Collapsed(now, before signals.Profile) bool {
	return 0 < now.Usual && now.Usual < min(before.Usual/10, signals.Life)
}

// lasting returns the load of the same arrivals if each request takes so long.
func (l Load) lasting(duration time.Duration) Load {
	l.InFlight = l.Arrivals * duration.Seconds()
	l.Concurrency = l.InFlight
	return l
}

// Times returns a share of the load.
func (l Load) Times(share float64) Load {
	return l.combine(l, func(a, _ float64) float64 { return a * share })
}

func (l Load) plus(other Load) Load {
	return l.combine(other, func(a, b float64) float64 { return a + b })
}

func (l Load) atLeast(other Load) Load {
	return l.combine(other, func(a, b float64) float64 { return max(a, b) })
}

func (l Load) combine(o Load, f func(a, b float64) float64) Load {
	pods := f(l.Pods, o.Pods)
	return Load{
		Pods: pods, Concurrency: f(l.Concurrency, o.Concurrency), RPS: f(l.RPS, o.RPS),
		InFlight: f(l.InFlight, o.InFlight), Arrivals: f(l.Arrivals, o.Arrivals), Gauged: f(l.Gauged, o.Gauged),
		Capped: pods > 0 && (l.Capped || o.Capped),
	}
}

func (l *Load) of(metric string) *float64 {
	if metric == autoscaling.RPS {
		return &l.RPS
	}
	return &l.Concurrency
}
