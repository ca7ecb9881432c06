package settings

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// reader takes one level after the other, from the farthest to the nearest, so that each overrules those before it.
type reader struct {
	settings Settings
	// origins has the value that stands so far, by the setting's name.
	origins map[string]Origin
}

func newReader(defaults Settings) *reader { return &reader{defaults, map[string]Origin{}} }

// read takes the values of one level, and returns what is wrong with them.
func (r *reader) read(level Level, values map[string]string) (problems []Problem) {
	prefix, modeKey := level.prefix(), level.ModeKey(values)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		ignore := func(format string, args ...any) {
			problems = append(problems, Problem{Key: key, Message: "Ignoring " + written(key, values[key]) + ": " + fmt.Sprintf(format, args...)})
		}
		name, prefixed := strings.CutPrefix(key, prefix)
		known := prefixed && Known(name)
		if !known {
			name = nearMiss(key, prefix)
		}
		switch {
		case key == modeKey && key != "":
			problems = append(problems, r.readMode(level, key, values[key])...)
		case administratorsOnly(name) && !level.administers():
			ignore("it can only be set on a Namespace, as %s, or in config-autoscaler", LevelPrefix+name)
		case !known && name != "":
			ignore("did you mean %s?", prefix+name)
		case !known:
			if prefixed && prefix == LevelPrefix {
				ignore("Headroom has no such setting, and Knative's own go on the Revision, after %s", Prefix)
			}
		case revisionOnly(name) && level != OnRevision:
			ignore("it can only be set on a Revision, as %s", Prefix+name)
		case name == lockedName:
			problems = append(problems, r.settings.Locks.read(level, key, values[key])...)
		default:
			changed, value := r.settings, strings.TrimSpace(values[key])
			err := changed.setters()[name](value)
			if obstacle := r.take(changed, Origin{Name: name, Value: value, Level: level}, err == nil); obstacle != "" {
				problems = append(problems, overruled(key, values[key], obstacle))
			} else if err != nil {
				ignore("%v", err)
			}
		}
	}
	// A nearer level may yet settle a conflict, as by raising max-fibers. So report it now, but resolve it only in a copy.
	resolved := r.settings
	return append(problems, resolved.resolveConflicts(values, prefix)...)
}

// take puts changed settings in force, unless it returns the lock that is in the way.
// Repeating a locked value changes nothing, and meets no obstacle.
func (r *reader) take(changed Settings, origin Origin, readable bool) (obstacle string) {
	if obstacle = r.settings.obstacle(origin.Level, origin.Name, changed); obstacle != "" {
		if readable && changed.sameAs(r.settings) {
			return ""
		}
	} else if readable || origin.Unreadable != "" {
		r.settings, r.origins[origin.Name] = changed, origin
	}
	return obstacle
}

func overruled(key, value, obstacle string) Problem {
	return Problem{Key: key, Message: "Ignoring " + written(key, value) + ": " + obstacle, Locked: true}
}

// readLevels takes the three levels of annotations. A level without problems is absent from the map.
func (r *reader) readLevels(a Annotations) (problems map[Level][]Problem) {
	note := func(level Level, found []Problem) {
		if len(found) > 0 {
			if problems == nil {
				problems = map[Level][]Problem{} // Nearly all Revisions have none, and the result is kept for each.
			}
			problems[level] = append(problems[level], found...)
		}
	}
	note(OnNamespace, r.read(OnNamespace, a.Namespace))
	note(OnRevision, r.readMaxScale(a))
	note(OnService, r.read(OnService, a.Service))
	note(OnRevision, r.read(OnRevision, a.Revision))
	return problems
}

// readMaxScale lets Knative's max-scale stand in for max-fibers, as in Lampyr. The Service's or the Revision's max-fibers overrules it.
func (r *reader) readMaxScale(a Annotations) []Problem {
	const name = "max-fibers"
	key, text, _ := autoscaling.MaxScaleAnnotation.Get(a.Revision)
	limit, err := strconv.ParseInt(text, 10, 32)
	if err != nil || limit <= 0 {
		return nil
	}
	changed := r.settings
	changed.Fibers.Max = int32(min(limit, FiberLimit))
	// Without fibers, max-scale is about pods: it is no origin of max-fibers, and no lock is worth telling of.
	if a.Revision[Prefix+"fiber-template"] == "" {
		if r.settings.obstacle(OnRevision, name, changed) == "" {
			r.settings = changed
		}
		return nil
	}
	obstacle := r.take(changed, Origin{Name: name, Value: fmt.Sprint(changed.Fibers.Max), Level: OnRevision}, true)
	if obstacle == "" || a.Service[LevelPrefix+name]+a.Revision[Prefix+name] != "" {
		return nil
	}
	return []Problem{{Key: key, Message: written(key, text) + " does not stand in for max-fibers: " + obstacle, Locked: true}}
}

// bound is a value that other settings limit.
type bound struct {
	name  string
	value *int32
	most  int32
	why   string
}

func (s *Settings) bounded() []bound {
	atOnce := int32(1)
	if s.Fibers.Mode == v1alpha1.FiberModeReuse {
		atOnce = largestCount
	}
	return []bound{
		{"scale-buffer-min", &s.Buffer.Min, s.Buffer.Max, "it must not exceed scale-buffer-max"},
		{"min-fibers", &s.Fibers.Min, s.Fibers.Max, "it must not exceed the limit on fibers"},
		{"requests-per-fiber", &s.Fibers.RequestsPerFiber, atOnce, "more than 1 needs fiber-mode: reuse"},
	}
}

// resolveConflicts lowers each value that another forbids. It reports only
// values set at this level: overruling a default is what annotations are for.
func (s *Settings) resolveConflicts(values map[string]string, prefix string) (problems []Problem) {
	for _, b := range s.bounded() {
		key := prefix + b.name
		if text := values[key]; *b.value > b.most && strings.TrimSpace(text) == strconv.Itoa(int(*b.value)) {
			problems = append(problems, Problem{Key: key, Message: fmt.Sprintf("Using %d for %s: %q: %s", b.most, key, text, b.why)})
		}
		*b.value = min(*b.value, b.most)
	}
	return problems
}

// written quotes a key and its value for a message.
func written(key, value string) string { return fmt.Sprintf("%s: %.80q", key, value) }
