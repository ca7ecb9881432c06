package settings

import (
	"slices"
	"strings"
)

const modeName = "scaler-mode"

// ModeKey returns the key among a level's values that decides the mode: scaler-mode as that level spells it, or else
// the first misspelling of it. It is empty if the level leaves the mode to the next.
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

// readMode counts a misspelt key or value as Observe. Whoever writes a mode most likely wants to hold
// Headroom back, and ignoring the mistake would do the opposite, since the default is Active.
func (r *reader) readMode(level Level, key, value string) []Problem {
	mode, why := slices.Index(modeNames, strings.ToLower(strings.TrimSpace(value))), ""
	if right := level.prefix() + modeName; key != right {
		why = "did you mean " + right + "? As it is, it counts as observe"
	} else if mode < 0 {
		why = "it must be active, observe or stock, and counts as observe"
	}
	changed, origin := r.settings, Origin{Name: modeName, Value: strings.TrimSpace(value), Level: level}
	if changed.Mode = Mode(mode); why != "" {
		changed.Mode, origin.Value, origin.Unreadable = Observe, Observe.String(), written(key, value)
	}
	if obstacle := r.take(changed, origin, why == ""); obstacle != "" {
		return []Problem{overruled(key, value, obstacle)}
	} else if why != "" {
		return []Problem{{Key: key, Message: written(key, value) + ": " + why}}
	}
	return nil
}
