package settings

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheNearestSoundValueWins(t *testing.T) {
	configMap := map[string]string{"scaler-mode": "stock", "scale-buffer": "1", "scale-buffer-min": "1", "inherit-scale": "false", "stable-window": "10s"}
	levels := Annotations{
		Namespace: map[string]string{LevelPrefix + "scaler-mode": "active", LevelPrefix + "scale-buffer": "2", LevelPrefix + "scale-buffer-min": "2", LevelPrefix + "warm-for-percentage": "5"},
		Service:   map[string]string{LevelPrefix + "scaler-mode": "watch", LevelPrefix + "scale-buffer": "3", LevelPrefix + "scale-buffer-min": "3", LevelPrefix + "min-scale": "1"},
		Revision:  map[string]string{Prefix + "scale-buffer": "4%"},
	}
	defaults, _ := FromConfigMap(configMap)
	s, problems := defaults.WithLevels(levels)
	if s.Mode != Observe || s.Buffer.Size != (Amount{4, true}) || s.Buffer.Min != 3 || s.Inherit.Enabled || s.Inherit.WarmFor != 0 {
		t.Errorf("The settings are %+v", s)
	}
	if diff := cmp.Diff([]Origin{
		{"inherit-scale", "false", OnConfigMap, "", ""}, {"scale-buffer", "4%", OnRevision, "", ""}, {"scale-buffer-min", "3", OnService, "", ""},
		{"scaler-mode", "observe", OnService, `headroom.dev/scaler-mode: "watch"`, ""},
	}, levels.Origins(configMap)); diff != "" {
		t.Error(diff)
	}
	var keys []string
	for _, level := range []Level{OnRevision, OnService, OnNamespace} {
		for _, problem := range problems[level] {
			keys = append(keys, fmt.Sprint(level, " ", problem.Key))
		}
	}
	if diff := cmp.Diff([]string{"Service headroom.dev/min-scale", "Service headroom.dev/scaler-mode", "Namespace headroom.dev/warm-for-percentage"}, keys); diff != "" {
		t.Error(diff)
	}
}
