package settings

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// field is one setting. Its functions change nothing when they refuse a value.
type field struct {
	allowed        string
	annotationOnly bool
	set            func(s *Settings, text string) bool
	// parse takes the place of set and allowed where a value can be wrong in many ways.
	parse func(s *Settings, text string) error
}

func (f field) apply(s *Settings, text string) error {
	if f.parse != nil {
		return f.parse(s, text)
	}
	if !f.set(s, text) {
		return errors.New("it must be " + f.allowed)
	}
	return nil
}

var fields = map[string]field{
	modeName: {}, // It is never ignored, so setMode reads it.

	"scale-buffer":                 bufferSize(),
	"scale-buffer-wait-percentage": {allowed: "a number from 0.01 to 50", set: setWaitPercent},
	"scale-buffer-min":             count(0, largestCount, func(s *Settings) *int32 { return &s.Buffer.Min }),
	"scale-buffer-max":             count(0, largestCount, func(s *Settings) *int32 { return &s.Buffer.Max }),
	"scale-buffer-idle":            either("keep", "release", func(s *Settings, release bool) { s.Buffer.ReleaseWhenIdle = release }),
	"scale-buffer-yield":           either("true", "false", func(s *Settings, off bool) { s.Buffer.KeepsRoom = off }),

	"inherit-scale":         either("true", "false", func(s *Settings, off bool) { s.Inherit.Enabled = !off }),
	"inherit-scale-timeout": duration(func(s *Settings) *time.Duration { return &s.Inherit.Timeout }),
	"inherit-scale-surge":   amount(func(s *Settings, a Amount) { s.Inherit.Surge = &a }),
	"inherit-scale-pace":    either("true", "false", func(s *Settings, off bool) { s.Inherit.Unpaced = off }),
	"warm-for-percentage":   {allowed: "a number from 0 to 100", annotationOnly: true, set: setWarmFor},
	"warm-for-promotion":    either("true", "false", func(s *Settings, off bool) { s.Inherit.ColdCanary = off }),

	"service-min-scale": count(0, largestCount, func(s *Settings) *int32 { return &s.Floors.ServiceMin }),
	"scale-schedule":    {parse: setSchedule},
	"scale-on":          {parse: setScaleOn},
	"scale-on-endpoint": {parse: setEndpoint},

	"fiber-template":     {allowed: "an image pinned by digest, as registry/path@sha256:…, whose registry has a dot or a port", annotationOnly: true, set: setTemplate},
	"min-fibers":         count(0, FiberLimit, func(s *Settings) *int32 { return &s.Fibers.Min }),
	"max-fibers":         count(1, FiberLimit, func(s *Settings) *int32 { return &s.Fibers.Max }),
	"fibers-per-home":    count(1, FiberLimit, func(s *Settings) *int32 { return &s.Fibers.PerHome }),
	"requests-per-fiber": count(1, largestCount, func(s *Settings) *int32 { return &s.Fibers.RequestsPerFiber }),
	"fiber-memory":       {allowed: "a quantity of whole bytes from 1Ki to 1Ti, such as 64Mi", set: setMemory},
	"fiber-idle-timeout": duration(func(s *Settings) *time.Duration { return &s.Fibers.IdleTimeout }),
	"fiber-mode": either("fresh", "reuse", func(s *Settings, reuse bool) {
		s.Fibers.Mode = v1alpha1.FiberModeFresh
		if reuse {
			s.Fibers.Mode = v1alpha1.FiberModeReuse
		}
	}),
}

// Known reports whether a name, without the Prefix, is that of a setting.
func Known(name string) bool {
	_, known := fields[name]
	return known
}

// FromConfigMap returns the cluster's defaults, given the data of config-autoscaler.
func FromConfigMap(data map[string]string) (Settings, []Problem) {
	s := Settings{
		Buffer:  Buffer{Max: math.MaxInt32, WaitPercent: 1},
		Inherit: Inherit{Enabled: true, Timeout: time.Minute},
		Fibers: Fibers{
			Max: 100, PerHome: 100, Mode: v1alpha1.FiberModeFresh, RequestsPerFiber: 1, IdleTimeout: 30 * time.Second,
		},
	}
	problems := s.apply(data, OnConfigMap)
	// Conflicts stay unresolved in the defaults, since an annotation may settle them.
	resolved := s
	return s, append(problems, resolved.resolveConflicts(data, "")...)
}

// WithAnnotations returns the settings of a Revision, where s holds the cluster's defaults.
func (s Settings) WithAnnotations(annotations map[string]string) (Settings, []Problem) {
	s, problems := s.WithLevels(Annotations{Revision: annotations})
	return s, problems[OnRevision]
}

func (s *Settings) apply(values map[string]string, level Level) []Problem {
	var problems []Problem
	prefix, modeKey := level.prefix(), level.ModeKey(values)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		report := func(format string, args ...any) {
			problems = append(problems, Problem{key, "Ignoring " + written(key, values[key]) + ": " + fmt.Sprintf(format, args...)})
		}
		name, prefixed := strings.CutPrefix(key, prefix)
		f, known := fields[name]
		switch {
		case key == modeKey && key != "":
			problems = append(problems, s.setMode(level, key, values[key])...)
		case !prefixed || !known:
			if meant := nearMiss(key, prefix); meant != "" {
				report("did you mean %s?", prefix+meant)
			} else if prefixed && prefix == LevelPrefix {
				report("Headroom has no such setting, and Knative's own go on the Revision, after %s", Prefix)
			}
		case f.annotationOnly && prefix != Prefix:
			report("it can only be set on a Revision, as %s", Prefix+name)
		default:
			if err := f.apply(s, strings.TrimSpace(values[key])); err != nil {
				report("%v", err)
			}
		}
	}
	return problems
}

// resolveConflicts lowers each value that another forbids. It reports only
// values set at this level: overruling a default is what annotations are for.
func (s *Settings) resolveConflicts(values map[string]string, prefix string) []Problem {
	var problems []Problem
	limit := func(name string, value *int32, most int32, why string) {
		if *value <= most {
			return
		}
		key := prefix + name
		if text, set := values[key]; set && strings.TrimSpace(text) == strconv.Itoa(int(*value)) {
			problems = append(problems, Problem{key, fmt.Sprintf("Using %d for %s: %q: %s", most, key, text, why)})
		}
		*value = most
	}
	limit("scale-buffer-min", &s.Buffer.Min, s.Buffer.Max, "it must not exceed scale-buffer-max")
	limit("min-fibers", &s.Fibers.Min, s.Fibers.Max, "it must not exceed the limit on fibers")
	if s.Fibers.Mode != v1alpha1.FiberModeReuse {
		limit("requests-per-fiber", &s.Fibers.RequestsPerFiber, 1, "more than 1 needs fiber-mode: reuse")
	}
	return problems
}
