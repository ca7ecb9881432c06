package scenario

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/headroom/headroom/internal/knative/annotations"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// This file tells what a Scenario has asked for by some time. It takes nothing from a run, and none of Headroom's arithmetic.

// inForce is a Revision's template with its edits, and Headroom's settings from all levels.
type inForce struct {
	Template
	ours settings.Settings
}

// inForce returns that of a Service's nth Revision.
func (s Scenario) inForce(service Service, n int, at time.Duration) inForce {
	f := inForce{Template: s.Templates(service)[n-1]}
	f.Settings = maps.Clone(f.Settings)
	levels := settings.Annotations{Service: map[string]string{}, Namespace: map[string]string{}}
	for _, event := range s.until(at) {
		switch action := event.Action.(type) {
		case Edit:
			if action.Target() == service.Name && action.Revision == n {
				f.Settings = union(f.Settings, action.Settings)
			}
		case Annotate:
			for name, value := range action.Settings {
				if action.Namespace && (Service{Name: action.Target()}).Namespace() == service.Namespace() {
					levels.Namespace[settings.LevelPrefix+name] = value
				} else if !action.Namespace && action.Target() == service.Name {
					levels.Service[settings.LevelPrefix+name] = value
				}
			}
		}
	}
	levels.Revision = annotations.Prefixed(f.Settings)
	defaults, _ := settings.FromConfigMap(s.Cluster.Settings)
	if f.ours, _ = defaults.WithLevels(levels); f.ours.Mode != settings.Active {
		f.ours.Buffer, f.ours.Inherit, f.ours.Floors = settings.Buffer{}, settings.Inherit{}, settings.Floors{}
	}
	if b := &f.ours.Buffer; !b.Size.Percent {
		b.Size.Value = min(b.Size.Value, float64(b.Max))
	}
	return f
}

// HasQuota reports whether a namespace ever has one.
func (s Scenario) HasQuota(namespace string) bool {
	_, limited := s.Cluster.Quotas[namespace]
	return limited || slices.ContainsFunc(s.Story, func(e Event) bool { q, is := e.Action.(SetQuota); return is && q.Namespace == namespace })
}

// until returns the Story up to a time.
func (s Scenario) until(at time.Duration) []Event {
	if i := slices.IndexFunc(s.Story, func(e Event) bool { return e.At > at }); i >= 0 {
		return s.Story[:i]
	}
	return s.Story
}

// everInForce returns all that holds for any of a Service's Revisions at any time.
func (s Scenario) everInForce(service Service) (all []inForce) {
	for n := range s.Templates(service) {
		all = append(all, s.inForce(service, n+1, -Never))
		for _, event := range s.Story {
			switch event.Action.(type) {
			case Edit, Annotate:
				all = append(all, s.inForce(service, n+1, event.At))
			}
		}
	}
	return all
}

// on reports whether anything of Headroom's is turned on.
func (f inForce) on() bool {
	b, floors := f.ours.Buffer, f.ours.Floors
	return f.ours.Inherit.Enabled || f.ours.Inherit.WarmFor > 0 || b.Auto || b.Size.Value > 0 || b.Size.Percent && b.Min > 0 || b.KeepWarm > 0 || f.HasFibers() ||
		floors.ServiceMin > 0 || floors.Schedule != nil || floors.ScaleOn != nil || f.ours.Queue == settings.One
}

// Off reports whether no Revision ever has anything of Headroom's turned on.
func (s Scenario) Off() bool {
	return !slices.ContainsFunc(s.Services, func(service Service) bool { return slices.ContainsFunc(s.everInForce(service), inForce.on) })
}

// firstPods is how many Knative starts a Revision with.
func (t Template) firstPods() int32 {
	return t.bounded(max(t.count("min-scale"), t.count("initial-scale"), 1))
}

func (t Template) bounded(pods int32) int32 { return min(pods, cmp.Or(t.count("max-scale"), pods)) }

func (t Template) number(setting string, fallback float64) float64 {
	x, _ := strconv.ParseFloat(t.Settings[setting], 64)
	return cmp.Or(x, fallback)
}

// capacity is how many requests at once Knative takes a pod, or Headroom a fiber, to hold. Under the metric rps it is requests a second.
func (f inForce) capacity() float64 {
	const defaultConcurrency, defaultRPS = 100, 200
	switch limit := float64(f.ContainerConcurrency()); {
	case f.HasFibers():
		return float64(f.ours.Fibers.RequestsPerFiber)
	case f.Settings["metric"] == "rps":
		return f.number("target", defaultRPS)
	default:
		return min(f.number("target", cmp.Or(limit, defaultConcurrency)), cmp.Or(limit, math.Inf(1)))
	}
}

// need is the pods, or fibers, that a load fills to their target. It is not rounded.
func (f inForce) need(load Load) float64 {
	metric := load.inFlight()
	if f.Settings["metric"] == "rps" && !f.HasFibers() {
		metric = load.PerSecond
	}
	return metric / (f.capacity() * f.number("target-utilization-percentage", 70) / 100)
}

// windows returns those of scale-schedule that are open at any time from one until another.
func (s Scenario) windows(f inForce, from, until time.Duration) (open []settings.Window) {
	if f.ours.Floors.Schedule == nil {
		return nil
	}
	zero := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(-s.Start())
	for _, w := range f.ours.Floors.Schedule.Windows {
		if !w.Opens.Next(zero.Add(from - w.Duration)).After(zero.Add(until)) {
			open = append(open, w)
		}
	}
	return open
}

// inFlight is the mean of the requests at once, if none waits.
func (l Load) inFlight() float64 { return l.PerSecond * l.Work.Seconds() }

func (l Load) longestWork() time.Duration {
	if l.Random {
		return l.Work + l.Work/2
	}
	return l.Work
}

// loads returns those that a Service has at any time from one until another.
func (s Scenario) loads(service Service, from, until time.Duration) []Load {
	loads := []Load{service.Load}
	for _, event := range s.until(until) {
		if change, ok := event.Action.(SetLoad); ok && change.Target() == service.Name {
			if event.At <= from {
				loads = nil
			}
			loads = append(loads, change.Load)
		}
	}
	return loads
}

// largest returns the most that a function makes of any of some values, or zero.
func largest[T any, N cmp.Ordered](values []T, of func(T) N) (most N) {
	for _, value := range values {
		most = max(most, of(value))
	}
	return most
}

// Slowest is the longest start-up or request.
func (s Scenario) Slowest() time.Duration {
	return largest(s.Services, func(service Service) time.Duration {
		return max(largest(s.Templates(service), Template.LongestStartup), largest(s.loads(service, -Never, Never), Load.longestWork))
	})
}

// RequestTimeout is the Timeout, or Knative's default.
func (t Template) RequestTimeout() time.Duration { return cmp.Or(t.Timeout, 5*time.Minute) }

// LongestDeadline is the longest timeout or progress deadline.
func (s Scenario) LongestDeadline() time.Duration {
	return largest(s.Services, func(service Service) time.Duration {
		return largest(s.Templates(service), func(t Template) time.Duration {
			return max(t.RequestTimeout(), cmp.Or(t.ProgressDeadline, 10*time.Minute))
		})
	})
}

// span is a stretch of time.
type span struct{ from, until time.Duration }

func (s span) has(at time.Duration) bool { return s.from <= at && at <= s.until }
func (s span) meets(other span) bool     { return s.from <= other.until && other.from <= s.until }

// outage returns the time in which an Event keeps the autoscalers from knowing the load.
func (e Event) outage() (_ span, is bool) {
	var length time.Duration
	switch action := e.Action.(type) {
	case Restart:
		length = action.Down + action.Deaf
	case LoseLease:
		length = action.For
	case LoseMetrics:
		length = action.For
	case SilenceActivator:
		length = action.For
	default:
		return span{}, false
	}
	return span{e.At, e.At + length}, true
}

func (s Scenario) hasOutage(while span) bool {
	return slices.ContainsFunc(s.Story, func(e Event) bool { outage, is := e.outage(); return is && outage.meets(while) })
}
