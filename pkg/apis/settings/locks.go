package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/equality"
)

const lockedName = "locked"

// Locks are the settings that each of two levels keeps the nearer ones from changing.
type Locks struct{ ConfigMap, Namespace NameSet }

// NameSet has a bit for each setting, which keeps Settings comparable. The bits differ between releases, so never store one.
type NameSet uint64

// setOf is empty for a name that is not Known.
func setOf(name string) NameSet {
	if i, known := slices.BinarySearch(sortedNames, name); known {
		return 1 << i
	}
	return 0
}

// against returns the level whose lock keeps a setting from being changed on another. It is empty if there is none.
func (l Locks) against(level Level, name string) Level {
	switch {
	case l.ConfigMap&setOf(name) != 0 && level != OnConfigMap:
		return OnConfigMap
	case l.Namespace&setOf(name) != 0 && !level.administers():
		return OnNamespace
	}
	return ""
}

// read takes a level's value of locked. Unlike other values it holds in part, so that one slip does not undo every lock.
func (l *Locks) read(level Level, key, text string) []Problem {
	const mostNamed = 5
	locked := &l.Namespace
	if level == OnConfigMap {
		locked = &l.ConfigMap
	}
	var unknown []string
	// Brackets and quotes come with a list that is written as in YAML or JSON.
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,[]"'`, r) }) {
		name := strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(entry), Prefix), LevelPrefix)
		if *locked |= setOf(name); Known(name) || name == none || len(unknown) == mostNamed {
			continue
		}
		quoted := fmt.Sprintf("%.60q", entry)
		if meant := nearMiss(name, Prefix); meant != "" {
			quoted += " (did you mean " + meant + "?)"
		}
		unknown = append(unknown, quoted)
	}
	if unknown == nil {
		return nil
	}
	return []Problem{{Key: key, Message: key + ": Headroom has no setting " + strings.Join(unknown, " or ") + "; any other names are locked"}}
}

// obstacle says which lock forbids a level to make the changed settings by writing one name. It is empty if none does.
func (s Settings) obstacle(level Level, name string, changed Settings) string {
	if by := s.Locks.against(level, name); by != "" {
		return fmt.Sprintf("the %s has locked %s", by, name)
	}
	// A value can also lower another, which it bounds.
	was, is := s.bounded(), changed.bounded()
	for i, b := range is {
		if by := s.Locks.against(level, b.name); by != "" && min(*b.value, b.most) < min(*was[i].value, was[i].most) {
			return fmt.Sprintf("it would lower %s, which the %s has locked", b.name, by)
		}
	}
	return ""
}

// sameAs reports whether two Settings mean the same, however their quantities and schedules were written.
func (s Settings) sameAs(other Settings) bool {
	if equality.Semantic.DeepEqual(s.SpareLimit, other.SpareLimit) {
		s.SpareLimit = other.SpareLimit
	}
	if equality.Semantic.DeepEqual(s.Fibers.Memory, other.Fibers.Memory) {
		s.Fibers.Memory = other.Fibers.Memory
	}
	if a, b := s.Floors.Schedule, other.Floors.Schedule; a != nil && b != nil && (a.Text == b.Text || reflect.DeepEqual(a.Windows, b.Windows)) {
		s.Floors.Schedule = b
	}
	return reflect.DeepEqual(s, other)
}
