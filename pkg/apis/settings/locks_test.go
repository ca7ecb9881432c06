package settings

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// on returns a level's annotations, given names and values in turn.
func on(level Level, pairs ...string) values {
	annotations := values{}
	for pair := range slices.Chunk(pairs, 2) {
		annotations[level.prefix()+pair[0]] = pair[1]
	}
	return annotations
}

func TestEverySettingCanBeLocked(t *testing.T) {
	samples := values{"fiber-template": "example.com/a" + digest, "scale-schedule": `[{start: "0 9 * * *", duration: 1h, min-scale: 1}]`, "spare-limit": "pods=1"}
	open, _ := FromConfigMap(values{"fiber-mode": "reuse"})
	for _, name := range slices.DeleteFunc(slices.Clone(sortedNames), func(name string) bool { return name == lockedName }) {
		locked, _ := FromConfigMap(values{"fiber-mode": "reuse", "locked": name})
		changes := 0
		for _, value := range []string{samples[name], "7", "7s", "7Mi", "false", "stock", "release", "fresh", "a=1", ":80"} {
			for level, a := range map[Level]Annotations{
				OnRevision: {Revision: on(OnRevision, name, value)}, OnService: {Service: on(OnService, name, value)}, OnNamespace: {Namespace: on(OnNamespace, name, value)},
			} {
				if s, _ := open.WithLevels(a); s == open {
					continue
				}
				changes++
				if s, problems := locked.WithLevels(a); s != locked || len(problems[level]) != 1 || problems[level][0].Reason() != "SettingLocked" {
					t.Errorf("%s=%q on the %s gives %+v with the problems %v", name, value, level, s, problems)
				}
			}
		}
		if changes == 0 {
			t.Errorf("No value here changes %s", name)
		}
	}
}

func TestLocks(t *testing.T) {
	fibers := func(pairs ...string) values {
		return on(OnRevision, append(pairs, "fiber-template", "example.com/a"+digest)...)
	}
	for name, c := range map[string]struct {
		config values
		Annotations
		// inForce gives the same settings from a Revision's annotations alone.
		inForce  values
		problems []string
	}{
		"a level's own value stands, and the others stay open": {
			values{"scale-buffer-max": "9"},
			Annotations{Namespace: on(OnNamespace, "locked", "scale-buffer-max", "scale-buffer-max", "2"), Service: on(OnService, "scale-buffer-max", "50", "scale-buffer", "1")},
			on(OnRevision, "scale-buffer-max", "2", "scale-buffer", "1"), []string{`Ignoring headroom.dev/scale-buffer-max: "50": the Namespace has locked scale-buffer-max`},
		},
		"an inherited value": {
			values{"scale-buffer-max": "9"}, Annotations{Namespace: on(OnNamespace, "locked", "scale-buffer-max"), Revision: on(OnRevision, "scale-buffer-max", "many")},
			on(OnRevision, "scale-buffer-max", "9"), []string{`"many": the Namespace has locked`},
		},
		"a Namespace unlocks nothing": {
			values{"locked": "keep-warm"}, Annotations{Namespace: on(OnNamespace, "locked", "none"), Service: on(OnService, "keep-warm", "1h")},
			nil, []string{"the ConfigMap has locked keep-warm"},
		},
		"any spelling, and a slip spoils no other name": {
			nil, Annotations{
				Namespace: on(OnNamespace, "locked", " Headroom.dev/Keep-Warm,, scale-bufer\n autoscaling.knative.dev/one-queue ,min-scale,"),
				Service:   on(OnService, "keep-warm", "1h", "one-queue", "true", "scale-buffer", "1"),
			},
			on(OnRevision, "scale-buffer", "1"),
			[]string{`headroom.dev/locked: Headroom has no setting "scale-bufer" (did you mean scale-buffer?) or "min-scale"; any`, "locked keep-warm", "locked one-queue"},
		},
		"a list in JSON": {values{"locked": `["keep-warm"]`}, Annotations{Service: on(OnService, "keep-warm", "1h")}, nil, []string{"locked keep-warm"}},
		"the same values in other words": {
			values{"locked": "scaler-mode, keep-warm, fiber-memory, scale-schedule, inherit-scale, max-fibers", "keep-warm": "1d", "fiber-memory": "1Gi", "scale-schedule": `[{start: "0 9 * * *", duration: 1h, min-scale: 1}]`},
			Annotations{Revision: fibers("scaler-mode", "Active", "keep-warm", "24h", "fiber-memory", "1024Mi", "inherit-scale", "true", "max-scale", "100", "scale-schedule", `[{min-scale: 1, start: "0 9 * * *", duration: 60m}]`)},
			fibers("keep-warm", "1d", "fiber-memory", "1Gi", "scale-schedule", `[{start: "0 9 * * *", duration: 1h, min-scale: 1}]`), nil,
		},
		"a mode that cannot be read": {
			values{"locked": "scaler-mode"}, Annotations{Namespace: on(OnNamespace, "scaler-mode", ""), Service: values{"scaler_mode": "stock"}, Revision: on(OnRevision, "scaler-mode", "off")},
			nil, []string{"locked scaler-mode", `Ignoring scaler_mode: "stock": the ConfigMap has locked scaler-mode`, "locked scaler-mode"},
		},
		"max-scale for max-fibers": {
			values{"locked": "max-fibers"}, Annotations{Revision: fibers("maxScale", "4000")},
			fibers(), []string{`autoscaling.knative.dev/maxScale: "4000" does not stand in for max-fibers: the ConfigMap has locked max-fibers`},
		},
		"max-scale for pods":          {values{"locked": "max-fibers"}, Annotations{Revision: on(OnRevision, "max-scale", "4000")}, nil, nil},
		"max-scale beside max-fibers": {values{"locked": "max-fibers"}, Annotations{Revision: fibers("max-scale", "3", "max-fibers", "100")}, fibers(), nil},
		"a bound on a locked value": {
			values{"locked": "scale-buffer-min, min-fibers, requests-per-fiber", "scale-buffer-min": "5", "min-fibers": "5", "requests-per-fiber": "5", "fiber-mode": "reuse"},
			Annotations{Service: on(OnService, "scale-buffer-max", "5"), Revision: fibers("scale-buffer-max", "4", "max-scale", "4", "fiber-mode", "fresh")},
			fibers("scale-buffer-min", "5", "scale-buffer-max", "5", "min-fibers", "5", "requests-per-fiber", "5", "fiber-mode", "reuse"),
			[]string{"it would lower min-fibers, which the ConfigMap has locked", "lower requests-per-fiber", "lower scale-buffer-min"},
		},
		"a minimum above a locked maximum": {
			values{"locked": "scale-buffer-max", "scale-buffer-max": "2"}, Annotations{Revision: on(OnRevision, "scale-buffer-min", "9")},
			on(OnRevision, "scale-buffer-min", "2", "scale-buffer-max", "2"), []string{"Using 2 for"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			defaults, problems := FromConfigMap(c.config)
			got, byLevel := defaults.WithLevels(c.Annotations)
			want, _ := builtIn.WithAnnotations(c.inForce)
			if want.Locks = got.Locks; !got.sameAs(want) {
				t.Errorf("got %+v\nwant %+v", got, want)
			}
			problems = slices.Concat(problems, byLevel[OnNamespace], byLevel[OnService], byLevel[OnRevision])
			if !slices.EqualFunc(problems, c.problems, func(p Problem, want string) bool { return strings.Contains(p.Message, want) }) {
				t.Errorf("The problems are %v, want %q", problems, c.problems)
			}
		})
	}
}

func TestANamespaceMayRepeatALockedLimit(t *testing.T) {
	defaults, _ := FromConfigMap(values{"locked": "spare-limit", "spare-limit": "pods=2, memory=1Gi"})
	if _, problems := defaults.WithLevels(Annotations{Namespace: on(OnNamespace, "spare-limit", "memory=1024Mi,count/pods=2")}); problems != nil {
		t.Error(problems)
	}
}

func TestOriginsNameTheLock(t *testing.T) {
	a := Annotations{
		Namespace: on(OnNamespace, "locked", "keep-warm, scale-buffer-max, max-fibers"),
		Revision:  on(OnRevision, "keep-warm", "1h", "scale-buffer-max", "9", "max-scale", "7", "fiber-template", "a.com/b"+digest),
	}
	if diff := cmp.Diff([]Origin{
		{Name: "fiber-template", Value: "a.com/b" + digest, Level: OnRevision},
		{Name: "keep-warm", LockedBy: OnConfigMap},
		{Name: "max-fibers", LockedBy: OnNamespace},
		{Name: "scale-buffer-max", Value: "9", Level: OnConfigMap, LockedBy: OnNamespace},
	}, a.Origins(values{"locked": "keep-warm", "scale-buffer-max": "9"})); diff != "" {
		t.Error(diff)
	}
}
