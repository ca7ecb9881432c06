package settings

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// Level is a place where settings are written.
type Level string

// The levels. A value on an earlier one wins, unless a later one has locked it.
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

// administers reports whether the level is the administrator's, and not a tenant's.
func (l Level) administers() bool { return l == OnNamespace || l == OnConfigMap }

// Annotations are those of a Revision, and of the Service and the Namespace that it belongs to.
type Annotations struct{ Revision, Service, Namespace map[string]string }

var builtIn = Settings{
	Buffer:  Buffer{Max: math.MaxInt32, WaitPercent: 1},
	Inherit: Inherit{Enabled: true, Timeout: time.Minute},
	Fibers:  Fibers{Max: 100, PerHome: 100, Mode: v1alpha1.FiberModeFresh, RequestsPerFiber: 1, IdleTimeout: 30 * time.Second},
}

// FromConfigMap returns the cluster's defaults, given the data of config-autoscaler.
func FromConfigMap(data map[string]string) (Settings, []Problem) {
	r := newReader(builtIn)
	problems := r.read(OnConfigMap, data)
	return r.settings, problems
}

// WithLevels returns the settings of a Revision, where s holds the cluster's defaults. A level without problems is absent from the map.
func (s Settings) WithLevels(a Annotations) (Settings, map[Level][]Problem) {
	r := newReader(s)
	problems := r.readLevels(a)
	r.settings.resolveConflicts(nil, "")
	return r.settings, problems
}

// WithAnnotations is WithLevels for a Revision whose Service and Namespace are not known.
func (s Settings) WithAnnotations(annotations map[string]string) (Settings, []Problem) {
	s, problems := s.WithLevels(Annotations{Revision: annotations})
	return s, problems[OnRevision]
}

// Origin is a value that someone has set, and that no other overrules. Its JSON is a format to keep.
type Origin struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Level Level  `json:"level"`
	// Unreadable is set for a scaler-mode that is misspelt, and so counts as observe. It has the key and the value as they were written.
	Unreadable string `json:"unreadable,omitempty"`
	// LockedBy is the level that has locked it, if any. A default that is locked has no Value and no Level.
	LockedBy Level `json:"lockedBy,omitempty"`
}

// Origins says where a Revision's settings come from, by name, given the data of config-autoscaler. Defaults are left out, unless locked.
func (a Annotations) Origins(configMap map[string]string) []Origin {
	r := newReader(builtIn)
	r.read(OnConfigMap, configMap)
	r.readLevels(a)
	for _, name := range sortedNames {
		if by := r.settings.Locks.against(OnRevision, name); by != "" {
			origin := r.origins[name]
			origin.Name, origin.LockedBy = name, by
			r.origins[name] = origin
		}
	}
	return slices.SortedFunc(maps.Values(r.origins), func(a, b Origin) int { return strings.Compare(a.Name, b.Name) })
}
