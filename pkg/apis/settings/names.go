package settings

import (
	"maps"
	"slices"

	"github.com/headroom/headroom/internal/base/scalar"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// WaitTimeName is that of the one setting that also changes the figures of stock Knative.
const WaitTimeName = "scale-buffer-wait-time"

// setters lists every setting by its name, with the field that it sets and the values that it takes.
func (s *Settings) setters() map[string]scalar.Setter {
	isTrue, isFalse := either("true", true, "false", false), either("true", false, "false", true)
	return map[string]scalar.Setter{
		modeName:   nil, // A bad mode is not ignored as other values are, so readMode reads it.
		lockedName: nil, // Its value depends on the level, and holds in part.

		"scale-buffer":                 s.Buffer.setSize,
		"scale-buffer-wait-percentage": scalar.Into(&s.Buffer.WaitPercent, percentage(0.01, 50)),
		WaitTimeName:                   scalar.Into(&s.Buffer.WaitTime, parseWaitTime),
		"scale-buffer-min":             scalar.Into(&s.Buffer.Min, parseCount),
		"scale-buffer-max":             scalar.Into(&s.Buffer.Max, parseCount),
		"scale-buffer-idle":            scalar.Into(&s.Buffer.ReleaseWhenIdle, either("keep", false, "release", true)),
		"scale-buffer-yield":           scalar.Into(&s.Buffer.KeepsRoom, isFalse),
		"keep-warm":                    scalar.Into(&s.Buffer.KeepWarm, parseKeepWarm),
		"spare-limit":                  scalar.Into(&s.SpareLimit, parseSpareLimit),

		"one-queue": scalar.Into(&s.Queue, parseQueue),

		"inherit-scale":         scalar.Into(&s.Inherit.Enabled, isTrue),
		"inherit-scale-timeout": scalar.Into(&s.Inherit.Timeout, scalar.Duration),
		"inherit-scale-surge":   scalar.Into(&s.Inherit.Surge, parseSurge),
		"inherit-scale-pace":    scalar.Into(&s.Inherit.Unpaced, isFalse),
		"warm-for-percentage":   scalar.Into(&s.Inherit.WarmFor, percentage(0, 100)),
		"warm-for-promotion":    scalar.Into(&s.Inherit.ColdCanary, isFalse),

		"service-min-scale": scalar.Into(&s.Floors.ServiceMin, parseCount),
		"scale-schedule":    scalar.Into(&s.Floors.Schedule, parseSchedule),
		"scale-on":          scalar.Into(&s.Floors.ScaleOn, parseScaleOn),
		"scale-on-endpoint": scalar.Into(&s.Floors.Endpoint, parseEndpoint),

		"fiber-template":     scalar.Into(&s.Fibers.Template, parseTemplate),
		"min-fibers":         scalar.Into(&s.Fibers.Min, scalar.Count(0, FiberLimit)),
		"max-fibers":         scalar.Into(&s.Fibers.Max, scalar.Count(1, FiberLimit)),
		"fibers-per-home":    scalar.Into(&s.Fibers.PerHome, scalar.Count(1, FiberLimit)),
		"requests-per-fiber": scalar.Into(&s.Fibers.RequestsPerFiber, scalar.Count(1, largestCount)),
		"fiber-memory":       scalar.Into(&s.Fibers.Memory, parseMemory),
		"fiber-idle-timeout": scalar.Into(&s.Fibers.IdleTimeout, scalar.Duration),
		"fiber-mode":         scalar.Into(&s.Fibers.Mode, either("fresh", v1alpha1.FiberModeFresh, "reuse", v1alpha1.FiberModeReuse)),
	}
}

var sortedNames = slices.Sorted(maps.Keys(new(Settings).setters()))

// Known reports whether a name, without the Prefix, is that of a setting.
func Known(name string) bool { return slices.Contains(sortedNames, name) }

// administratorsOnly reports whether a setting binds a namespace's tenants, and so cannot be on a Service or a Revision.
func administratorsOnly(name string) bool { return name == lockedName || name == "spare-limit" }

// revisionOnly reports whether a setting describes one Revision, and so can have no default on another level.
func revisionOnly(name string) bool { return name == "warm-for-percentage" || name == "fiber-template" }
