package settings

import (
	"slices"
	"strings"
	"testing"
)

// onLevel returns the mode, the problems and the origins that come of some values on one level.
func onLevel(level Level, written values) (Mode, []Problem, []Origin) {
	on := map[Level]values{level: written}
	levels := Annotations{on[OnRevision], on[OnService], on[OnNamespace]}
	defaults, problems := FromConfigMap(on[OnConfigMap])
	s, others := defaults.WithLevels(levels)
	return s.Mode, append(problems, others[level]...), levels.Origins(on[OnConfigMap])
}

func TestAModeThatCannotBeReadCountsAsObserve(t *testing.T) {
	for _, level := range []Level{OnConfigMap, OnNamespace, OnService, OnRevision} {
		right := level.prefix() + "scaler-mode"
		unreadable := [][2]string{{right, "observer"}, {right, ""}, {right, " "}, {level.prefix() + "scaler_mode", "stock"}, {level.prefix() + "Scaler-Mode", "active"}}
		for _, prefix := range []string{"", Prefix, LevelPrefix, "Headroom.dev/", "headrom.dev/", "autoscaler.knative.dev/"} {
			if prefix != level.prefix() {
				unreadable = append(unreadable, [2]string{prefix + "scaler-mode", "observe"})
			}
		}
		for _, c := range unreadable {
			key, value := c[0], c[1]
			mode, problems, origins := onLevel(level, values{key: value})
			if mode != Observe || len(problems) != 1 || problems[0].Key != key || !strings.HasPrefix(problems[0].Message, key) || !strings.Contains(problems[0].Message, "counts as observe") {
				t.Errorf("%s, %q: the mode is %v, with the problems %v", level, c, mode, problems)
			}
			if want := []Origin{{"scaler-mode", "observe", level, key + `: "` + value + `"`, ""}}; !slices.Equal(origins, want) {
				t.Errorf("%s, %q: the origins are %v", level, c, origins)
			}
		}

		mode, problems, origins := onLevel(level, values{right: " ACTIVE", level.prefix() + "scaler_mode": "stock"})
		if mode != Active || len(problems) != 1 || !strings.HasPrefix(problems[0].Message, "Ignoring") || len(origins) != 1 || origins[0].Unreadable != "" {
			t.Errorf("%s: beside the right key, a near miss gives %v, %v and %v", level, mode, problems, origins)
		}
		if mode, _, origins := onLevel(level, values{"example.com/scaler-mode": "off", level.prefix() + "fiber_mode": "reuse"}); mode != Active || origins != nil {
			t.Errorf("%s: other keys give %v and %v", level, mode, origins)
		}
	}
}

func TestTheNearestModeWinsWhetherOrNotItCanBeRead(t *testing.T) {
	for _, c := range []struct {
		cluster, service string
		want             Mode
	}{{"observer", "Active", Active}, {"", "stock", Stock}, {"active", "stok", Observe}} {
		defaults, _ := FromConfigMap(values{"scaler-mode": c.cluster})
		levels := Annotations{Service: values{LevelPrefix + "scaler-mode": c.service}}
		s, _ := defaults.WithLevels(levels)
		if origins := levels.Origins(values{"scaler-mode": c.cluster}); s.Mode != c.want || len(origins) != 1 || origins[0].Level != OnService {
			t.Errorf("%+v: the mode is %v, from %v", c, s.Mode, origins)
		}
	}
}
