package settings

import (
	"fmt"
	"slices"
	"strings"
)

const modeName = "scaler-mode"

// ModeKey returns the key that decides the mode among the level's values: the right one, or else
// the first that nearly is. It is empty if the level leaves the mode to the next.
func (l Level) ModeKey(values map[string]string) (found string) {
	if _, set := values[l.prefix()+modeName]; set {
		return l.prefix() + modeName
	}
	for key := range values {
		if (found == "" || key < found) && nearest(key, l.prefix(), modeName) != "" {
			found = key
		}
	}
	return found
}

// setMode takes what it cannot read for Observe. Whoever writes a mode most likely wants to hold
// Headroom back, and ignoring the mistake would do the opposite, since the default is Active.
func (s *Settings) setMode(level Level, key, value string) []Problem {
	mode := slices.Index(modeNames, strings.ToLower(strings.TrimSpace(value)))
	why := "it must be active, observe or stock, and counts as observe"
	if right := level.prefix() + modeName; key != right {
		why = "did you mean " + right + "? As it is, it counts as observe"
	} else if mode >= 0 {
		s.Mode = Mode(mode)
		return nil
	}
	s.Mode = Observe
	return []Problem{{key, written(key, value) + ": " + why}}
}

// modeOrigin takes a key that ModeKey has returned.
func modeOrigin(level Level, key, value string) Origin {
	if new(Settings).setMode(level, key, value) != nil {
		return Origin{Name: modeName, Value: Observe.String(), Level: level, Unreadable: written(key, value)}
	}
	return Origin{Name: modeName, Value: strings.TrimSpace(value), Level: level}
}

func written(key, value string) string { return fmt.Sprintf("%s: %.80q", key, value) }
