package settings

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"knative.dev/serving/pkg/apis/autoscaling"
)

// Level is a place where settings are written.
type Level string

// The levels. A value on an earlier one wins.
const (
	OnRevision  Level = "Revision"
	OnService   Level = "Service"
	OnNamespace Level = "Namespace"
	OnConfigMap Level = "ConfigMap"
)

func (l Level) prefix() string {
	switch l {
	case OnRevision:
		return Prefix
	case OnConfigMap:
		return ""
	}
	return LevelPrefix
}

// Annotations are those of a Revision, and of the Service and the Namespace that it belongs to.
type Annotations struct{ Revision, Service, Namespace map[string]string }

// WithLevels returns the settings of a Revision, where s holds the cluster's defaults. A level without problems is absent from the map.
func (s Settings) WithLevels(a Annotations) (Settings, map[Level][]Problem) {
	var problems map[Level][]Problem
	apply := func(level Level, values map[string]string) {
		found := s.apply(values, level)
		// Conflicts stay unresolved until the end, since a later level may settle them.
		resolved := s
		if found = append(found, resolved.resolveConflicts(values, level.prefix())...); len(found) > 0 {
			if problems == nil {
				problems = map[Level][]Problem{}
			}
			problems[level] = found
		}
	}
	apply(OnNamespace, a.Namespace)
	if limit, set := maxScale(a.Revision); set {
		s.Fibers.Max = limit
	}
	apply(OnService, a.Service)
	apply(OnRevision, a.Revision)
	s.resolveConflicts(nil, "")
	return s, problems
}

// maxScale stands in for max-fibers, as in Lampyr, unless the Revision or its Service has that.
func maxScale(annotations map[string]string) (int32, bool) {
	limit, err := strconv.ParseInt(autoscaling.MaxScaleAnnotation.Value(annotations), 10, 32)
	return int32(min(limit, FiberLimit)), err == nil && limit > 0
}

// Origin is a value that someone has set, and that no other overrules. Its JSON is a format to keep.
type Origin struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Level Level  `json:"level"`
	// Unreadable is the key and the value as they were written, if Value only stands in for them.
	Unreadable string `json:"unreadable,omitempty"`
}

// Origins says where a Revision's settings come from, by name, given the data of config-autoscaler. Defaults are left out.
func (a Annotations) Origins(configMap map[string]string) []Origin {
	origins := map[string]Origin{}
	note := func(level Level, values map[string]string) {
		for key, value := range values {
			name, prefixed := strings.CutPrefix(key, level.prefix())
			value = strings.TrimSpace(value)
			if f, known := fields[name]; prefixed && known && name != modeName && (level == OnRevision || !f.annotationOnly) && f.apply(&Settings{}, value) == nil {
				origins[name] = Origin{Name: name, Value: value, Level: level}
			}
		}
		if key := level.ModeKey(values); key != "" {
			origins[modeName] = modeOrigin(level, key, values[key])
		}
	}
	note(OnConfigMap, configMap)
	note(OnNamespace, a.Namespace)
	if limit, set := maxScale(a.Revision); set && a.Revision[Prefix+"fiber-template"] != "" {
		origins["max-fibers"] = Origin{Name: "max-fibers", Value: strconv.Itoa(int(limit)), Level: OnRevision}
	}
	note(OnService, a.Service)
	note(OnRevision, a.Revision)
	return slices.SortedFunc(maps.Values(origins), func(a, b Origin) int { return strings.Compare(a.Name, b.Name) })
}
