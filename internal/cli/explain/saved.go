package explain

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// noise is the part by which two estimates of the same thing may differ.
const noise = 0.1

// Saved is an estimate of what Headroom has saved against stock Knative. A negative figure is what it has added.
type Saved struct {
	// Since is when the first of the Revisions began to count.
	Since time.Time `json:"since"`
	// Requests are those that were spared a wait.
	Requests    float64 `json:"requests"`
	WaitSeconds float64 `json:"waitSeconds"`
	GPUHours    float64 `json:"gpuHours"`
	// PodHours are those of pods without a GPU.
	PodHours float64 `json:"podHours"`
	// Negative means that there was more waiting than on stock, or more cost for no less waiting.
	Negative bool `json:"negative"`

	// stock is what the figures are savings from.
	stock struct{ requests, waitSeconds, gpuHours, podHours float64 }
}

// with returns the savings with those of one more Revision, whose pods have so many GPUs each. It is nil while none has an estimate.
func (s *Saved) with(d *explanation.Decision, gpus float64) *Saved {
	if d == nil || d.Cost == nil || d.IfStock == nil || d.IfStock.Cost == nil {
		return s
	}
	if s = cmp.Or(s, &Saved{Since: d.Cost.Since}); d.Cost.Since.Before(s.Since) {
		s.Since = d.Cost.Since
	}
	add := func(saved, stock *float64, ours, theirs float64) { *saved, *stock = *saved+theirs-ours, *stock+theirs }
	ours, theirs, stock := ptr.Deref(d.Waits, signals.Waits{}), ptr.Deref(d.IfStock.Waits, signals.Waits{}), &s.stock
	add(&s.Requests, &stock.requests, ours.Waited, theirs.Waited)
	add(&s.WaitSeconds, &stock.waitSeconds, ours.Seconds, theirs.Seconds)
	if gpus > 0 {
		add(&s.GPUHours, &stock.gpuHours, gpus*d.Cost.PodHours, gpus*d.IfStock.Cost.PodHours)
	} else {
		add(&s.PodHours, &stock.podHours, d.Cost.PodHours, d.IfStock.Cost.PodHours)
	}

	lost := func(saved, stock, least float64) bool { return -saved > max(noise*stock, least) }
	const minute = 1.0 / 60
	costsMore := lost(s.GPUHours, stock.gpuHours, minute) || lost(s.PodHours, stock.podHours, minute)
	s.Negative = lost(s.Requests, stock.requests, 1) || lost(s.WaitSeconds, stock.waitSeconds, 1) || costsMore && s.Requests < 1 && s.WaitSeconds < 1
	return s
}

// String gives the figures in words, so that no sign can be misread.
func (s *Saved) String() string {
	say := func(saved float64, format, less, more string) string {
		if saved < 0 {
			less = more
		}
		return fmt.Sprintf(format, math.Abs(saved), less)
	}
	parts := []string{say(s.Requests, "%.0f %s requests waited", "fewer", "more"), say(s.WaitSeconds, "%.0f s %s waiting", "less", "more")}
	if s.GPUHours != 0 || s.stock.gpuHours > 0 {
		parts = append(parts, say(s.GPUHours, "%.2f GPU-hours %s", "saved", "spent"))
	}
	if s.PodHours != 0 || s.stock.podHours > 0 {
		parts = append(parts, say(s.PodHours, "%.2f pod-hours %s", "saved", "spent"))
	}
	return strings.Join(parts, ", ")
}

const negative = "more waiting than on stock, or more cost for no less waiting"

// savings gives the totals, and the Services whose gain is negative.
func (o *Overview) savings() string {
	if o.Saved == nil {
		return ""
	}
	var t text
	t.line("")
	t.line("Against stock Knative since %s*: %v.", o.Saved.Since.Local().Format(dayAndTime), o.Saved)
	if o.Saved.Negative {
		t.line("The gain is negative in all: %s.", negative)
	}
	for _, row := range o.Services {
		if row.Saved != nil && row.Saved.Negative {
			t.line("The gain is negative for %s in %s: %v.", row.Name, row.Namespace, row.Saved)
		}
	}
	return t.String()
}
