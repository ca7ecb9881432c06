package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/internal/base/words"
	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

// String sets out each Revision's sum, a term to a line.
func (s *Service) String() string {
	var t text
	t.line("Service %s in %s", s.Name, s.Namespace)
	for _, r := range s.Revisions {
		t.revision(r)
	}
	if s.Omitted > 0 {
		t.line("")
		t.line("Older Revisions without traffic or pods: %d. --all shows them.", s.Omitted)
	}
	return t.String()
}

// Gist is the same for two explanations that differ only in their loads, which change on every tick.
func (s *Service) Gist() string {
	var gist strings.Builder
	for _, r := range s.Revisions {
		d := *cmp.Or(r.Decision, &explanation.Decision{})
		fibers := *cmp.Or(d.Fibers, &decide.Fibers{})
		d.Pods.Load, d.Pods.PanicLoad, fibers.Load, fibers.PanicLoad = 0, 0, 0, 0
		r.Decision, d.Fibers, d.Gain, d.Profile, d.IfStock = &d, &fibers, explanation.Gain{}, explanation.Profile{}, nil
		if d.IfActive != nil {
			d.IfActive = &explanation.Estimate{Pods: decide.Sum{Total: d.IfActive.Pods.Total}}
		}
		if d.Auto != nil {
			d.Auto = &explanation.Auto{Seasons: d.Auto.Seasons}
		}
		_ = json.NewEncoder(&gist).Encode(r) // It came as JSON.
	}
	return gist.String()
}

const dayAndTime = "2 Jan 15:04"

type text struct{ strings.Builder }

// Printable keeps control characters in the cluster's messages from reaching a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func (t *text) line(format string, args ...any) {
	t.WriteString(strings.TrimRight(Printable(fmt.Sprintf(format, args...)), " ") + "\n")
}

func (t *text) term(name string, value any, remark string, args ...any) {
	t.line("  %-8s %7v  %s", name, value, fmt.Sprintf(remark, args...))
}

func (t *text) note(name, format string, args ...any) {
	t.line("  %-8s %s", name, fmt.Sprintf(format, args...))
}

func (t *text) revision(r Revision) {
	state := "ready"
	if !r.Ready {
		state = strings.TrimSuffix("not ready ("+r.NotReady+")", " ()")
	}
	t.line("")
	d := r.Decision
	if d != nil && d.Mode != "" && d.Mode != settings.Active.String() {
		state += "; stock decides (scaler-mode: " + d.Mode + ")"
	}
	t.line("%s: %d%% of the traffic, %s", r.Name, r.TrafficPercent, state)
	if d == nil {
		t.term("Pods", r.AskedPods, "%d ready", r.ReadyPods)
		t.note("No sum", "%s", r.NoDecision)
		return
	}
	t.sum(d.Pods, "pod")
	if r.AskedPods == d.Pods.Total {
		t.term("Pods", d.Pods.Total, "%d ready", r.ReadyPods)
	} else {
		t.term("Pods", d.Pods.Total, "%d ready; the Deployment asks for %d%s", r.ReadyPods, r.AskedPods, knativesPart(r))
	}
	if f := d.Fibers; f != nil {
		pool := cmp.Or(d.Pool, &explanation.Pool{})
		t.line("")
		t.sum(f.Sum, "fiber")
		t.term("Fibers", f.Total, "%d ready", pool.ReadyFibers)
		t.term("Homes", f.Homes, "%d ready; of up to %s each: %s", pool.ReadyHomes, words.Count(f.HomeSize, "fiber"), f.HomesReason)
		if pool.WaitingFor != "" {
			t.note("Waiting", "for homes: %s", pool.WaitingFor)
		}
	}
	for _, g := range d.Gauges {
		if g.Pods == 0 {
			t.term("Gauge", "-", "%s from no pod; target %g a pod", g.Name, g.Target)
		} else {
			t.term("Gauge", fmt.Sprintf("%.4g", g.Sum), "%s over %s; target %g a pod", g.Name, words.Count(g.Pods, "pod"), g.Target)
		}
	}
	if next := d.Schedule; !next.Opens.IsZero() {
		t.note("Window", "the next opens on %s; scaling for it begins %s earlier", next.Opens.Local().Format("Mon 2 Jan at 15:04 MST"), span(next.Opens.Sub(next.Begins).Seconds()))
	}
	if p := d.Profile; d.Auto == nil && p.UsualSeconds > 0 && p.StartupSeconds > 0 {
		t.note("Profile", "a request takes %s, the longest lately %s, and a start-up %s", span(p.UsualSeconds), span(p.LongestSeconds), span(p.StartupSeconds))
	}
	t.gain(d.Gain)
	if d.Auto != nil {
		t.learned(d.Auto)
	}
	if m := d.Move; m != nil {
		phase := strings.Replace(m.Phase, string(inherit.Settling), "Settling", 1) // The JSON keeps the stored name.
		t.note("Move", "from %s; %s since %s%s", strings.Join(m.From, ", "), phase, m.Since.Local().Format(time.TimeOnly), until(m.Deadline))
		if m.WaitingFor != "" {
			t.note("Waiting", "for %s", m.WaitingFor)
		}
	}
	if n := d.Path.Activators; n == 1 {
		t.note("Queue", "one activator has all the pods, so that no request waits beside an idle one (one-queue)")
	} else if n > 1 {
		t.note("Queue", "%d activators divide the pods, since fewer could not carry the load (one-queue)", n)
	}
	for _, line := range d.Room {
		t.note("Room", "%s", line)
	}
	if d.WaitingFor != "" {
		t.note("Waiting", "for %s", d.WaitingFor)
	}
	if d.WarmFor > 0 && d.Pods.Total > 0 {
		t.note("Warm", "for %g%% of the Service's load", d.WarmFor)
	} else if d.WarmFor > 0 {
		t.note("Cold", "since %g%% of the Service's load needs no pod now", d.WarmFor)
	}
	if d.Parked {
		t.note("Parked", "until its next request")
	}
	for _, w := range d.Warnings {
		t.note("Warning", "%s: %s", w.Reason, w.Message)
	}
	for _, origin := range d.Settings {
		t.setting(origin)
	}
	if estimate := d.IfActive; estimate != nil {
		t.line("")
		t.line("  An estimate for scaler-mode: active, if there is room")
		t.note("Pods", "%v", estimate.Pods)
		if estimate.Fibers != nil {
			t.note("Fibers", "%v", estimate.Fibers.Sum)
		}
		t.gain(estimate.Gain)
	}
	if saved := (*Saved)(nil).with(d, 0); saved != nil {
		t.line("")
		t.line("  An estimate for stock Knative")
		t.note("Pods", "%d", d.IfStock.Pods.Total)
		t.gain(d.IfStock.Gain)
		if t.note("Gain", "%v", saved); saved.Negative {
			t.note("", "That is negative: %s.", negative)
		}
	}
}

func (t *text) setting(origin settings.Origin) {
	value := "the default"
	if origin.Level != "" {
		value = strings.Join(strings.Fields(origin.Value), " ") + ", from the " + string(origin.Level)
	}
	if origin.Unreadable != "" {
		value += ", where " + origin.Unreadable + " cannot be read"
	}
	if origin.LockedBy != "" {
		value += "; locked by the " + string(origin.LockedBy)
	}
	t.note("Setting", "%s: %s", origin.Name, value)
}

func (t *text) gain(g explanation.Gain) {
	if c := g.Cost; c != nil {
		t.term("Spare", fmt.Sprintf("%.1f", c.SparePods), "of the ready pods")
		t.note("Cost", "%.2f pod-hours since %s, %.2f of them spare", c.PodHours, c.Since.Local().Format(dayAndTime), c.SparePodHours)
	}
	if w := g.Waits; w != nil && g.Cost != nil && w.Requests > 0 {
		t.note("Waited", "an estimated %.2f%% of the requests since then, and %.2f%% of the last hour's", 100*w.Waited/w.Requests, w.Percent)
	} else if w != nil {
		t.note("Waited", "an estimated %.2f%% of the last hour's requests", w.Percent)
	}
}

func (t *text) learned(a *explanation.Auto) {
	takes := ""
	if a.ServiceSeconds > 0 {
		takes = fmt.Sprintf("a request takes %s, ", span(a.ServiceSeconds))
	}
	t.note("Learned", "%sa start-up %s; %.2f times as many requests have waited as it expected", takes, span(a.StartupSeconds), a.Margin)
	for _, s := range a.Seasons {
		t.note("Season", "of %s; next, the load rises by up to %.3g on %s", span(s.PeriodSeconds), s.Rise, s.Next.Local().Format("Mon at "+time.TimeOnly))
	}
}

// span writes a time in its largest unit.
func span(seconds float64) string {
	switch {
	case seconds >= 2*time.Hour.Seconds():
		return fmt.Sprintf("%.3g h", seconds/time.Hour.Seconds())
	case seconds >= 3*time.Minute.Seconds():
		return fmt.Sprintf("%.3g min", seconds/time.Minute.Seconds())
	}
	return fmt.Sprintf("%.3g s", seconds)
}

func (t *text) sum(s decide.Sum, replica string) {
	unit := "requests at once"
	if s.Metric == autoscaling.RPS {
		unit = "requests a second"
	}
	why := s.DemandReason
	if s.NoData {
		t.term("Load", "-", "no metrics; target %.4g a %s", s.Target, replica)
		if s.Demand > 0 {
			why = cmp.Or(why, "the last one known")
		}
	} else {
		t.term("Load", fmt.Sprintf("%.2f", max(s.Load, 0)), "%s, %.2f in the panic window; target %.4g a %s", unit, max(s.PanicLoad, 0), s.Target, replica)
		why = cmp.Or(why, stockReason(s))
	}
	t.term("Demand", s.Demand, "%s", why)
	if s.Floor > 0 {
		t.term("Floor", s.Floor, "%s%s", s.FloorReason, until(s.FloorUntil))
	}
	if s.Buffer > 0 || s.BufferReason != "" {
		t.term("Buffer", fmt.Sprint("+", s.Buffer), "%s", s.BufferReason)
	}
	if s.Bound != "" {
		t.term("Bound", s.Total, "%s", strings.TrimSuffix(s.Bound+": "+s.BoundReason, ": "))
	}
}

func until(deadline time.Time) string {
	if deadline.IsZero() {
		return ""
	}
	layout := time.TimeOnly
	if time.Until(deadline) > 12*time.Hour {
		layout = "Mon 2 Jan " + layout
	}
	return ", until " + deadline.Local().Format(layout) + " at the latest"
}

// stockReason accounts for the KPA's answer. It keeps its reasons to itself, so this names the possible ones.
func stockReason(s decide.Sum) string {
	if s.Target <= 0 {
		return ""
	}
	switch plain := round.Up(s.Load / s.Target); {
	case s.Demand > plain:
		return fmt.Sprintf("the load needs %d; the rest is panic mode, a delayed or gradual scale-down, or activation-scale", plain)
	case s.Demand < plain:
		return fmt.Sprintf("the load needs %d; max-scale-up-rate, or a backlog that is no demand, keeps it lower", plain)
	}
	return "load ÷ target, rounded up"
}

// knativesPart names the rule that Knative applies after the sum.
func knativesPart(r Revision) string {
	switch {
	case r.AskedPods > r.Decision.Pods.Total && !r.Ready:
		return " (initial-scale)"
	case r.AskedPods > 0 && r.Decision.Pods.Total == 0:
		return " (Knative's rules for scaling to zero)"
	}
	return ""
}
