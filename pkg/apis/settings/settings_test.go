package settings

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

type values = map[string]string

var digest = "@sha256:" + strings.Repeat("1", 64)

func parse(config, annotations values) (Settings, []Problem) {
	defaults, _ := FromConfigMap(config)
	prefixed := values{}
	for name, value := range annotations {
		prefixed[Prefix+name] = value
	}
	return defaults.WithAnnotations(prefixed)
}

func TestValues(t *testing.T) {
	for name, c := range map[string]struct {
		config, annotations values
		want                func(*Settings)
	}{
		"defaults":        {want: func(*Settings) {}},
		"count":           {nil, values{"scale-buffer": " 10\n"}, func(s *Settings) { s.Buffer.Size = Amount{Value: 10} }},
		"percentage":      {nil, values{"scale-buffer": "12.5 %"}, func(s *Settings) { s.Buffer.Size = Amount{12.5, true} }},
		"annotation wins": {values{"scale-buffer": "25%"}, values{"scale-buffer": "0"}, func(*Settings) {}},
		"auto": {
			values{"scale-buffer": "5"}, values{"scale-buffer": "Auto", "scale-buffer-wait-percentage": "0.5%", "scale-buffer-wait-time": "500ms"},
			func(s *Settings) { s.Buffer.Auto, s.Buffer.WaitPercent, s.Buffer.WaitTime = true, 0.5, time.Second/2 },
		},
		"a count overrules auto": {values{"scale-buffer": "auto"}, values{"scale-buffer": "0"}, func(*Settings) {}},
		"levels combine": {
			values{"scale-buffer-min": "2", "scale-buffer-idle": "Release"}, values{"scale-buffer-max": "9"},
			func(s *Settings) { s.Buffer = Buffer{Min: 2, Max: 9, ReleaseWhenIdle: true, WaitPercent: 1} },
		},
		"inheritance": {
			values{"inherit-scale": "FALSE"}, values{"inherit-scale-timeout": "5m", "inherit-scale-surge": "0", "warm-for-percentage": "50"},
			func(s *Settings) { s.Inherit = Inherit{Timeout: 5 * time.Minute, Surge: &Amount{}, WarmFor: 50} },
		},
		"fibers": {
			values{"requests-per-fiber": "8"},
			values{
				"fiber-template": "example.com:5000/a/b:v1" + digest, "min-fibers": "3", "fibers-per-home": "50",
				"fiber-memory": "1.5Gi", "fiber-mode": "reuse", "fiber-idle-timeout": "2s",
			},
			func(s *Settings) {
				s.Fibers = Fibers{
					Template: "example.com:5000/a/b" + digest, Min: 3, Max: 100, PerHome: 50,
					Memory: ptr.To(resource.MustParse("1536Mi")), Mode: "reuse", RequestsPerFiber: 8, IdleTimeout: 2 * time.Second,
				}
			},
		},
		"max-scale beats the ConfigMap": {values{"max-fibers": "300"}, values{"maxScale": "7"}, func(s *Settings) { s.Fibers.Max = 7 }},
		"max-fibers beats max-scale":    {nil, values{"max-scale": "7", "max-fibers": "9"}, func(s *Settings) { s.Fibers.Max = 9 }},
		"max-scale 0 is no limit":       {values{"max-fibers": "300"}, values{"max-scale": "0"}, func(s *Settings) { s.Fibers.Max = 300 }},
		"max-scale is capped":           {nil, values{"max-scale": "9000"}, func(s *Settings) { s.Fibers.Max = 4096 }},
		"a default is overruled silently": {
			values{"scale-buffer-min": "5"}, values{"scale-buffer-max": "2"}, func(s *Settings) { s.Buffer.Min, s.Buffer.Max = 2, 2 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := Settings{
				Buffer:  Buffer{Max: math.MaxInt32, WaitPercent: 1},
				Inherit: Inherit{Enabled: true, Timeout: time.Minute},
				Fibers:  Fibers{Max: 100, PerHome: 100, Mode: "fresh", RequestsPerFiber: 1, IdleTimeout: 30 * time.Second},
			}
			c.want(&want)
			got, problems := parse(c.config, c.annotations)
			if diff := cmp.Diff(want, got); diff != "" || problems != nil {
				t.Errorf("problems %v, diff (-want +got):\n%s", problems, diff)
			}
		})
	}
}

func TestBadValueGivesOneProblemAndTheNextLevel(t *testing.T) {
	config := values{"scale-buffer": "3", "max-fibers": "200"}
	want, _ := parse(config, nil)
	for name, bad := range map[string][]string{
		"scale-buffer":                 {"-1", "ten", "10 %%", "1e9", "", "1.5", "10001", "1001%", "-5%", "NaN%", "%", "0x10"},
		"scale-buffer-min":             {"-1", "10%"},
		"scale-buffer-wait-percentage": {"0", "51", "-1"},
		"scale-buffer-wait-time":       {"10", "-1s", "25h"},
		"scale-buffer-idle":            {"never", ""},
		"inherit-scale":                {"no"},
		"inherit-scale-timeout":        {"60", "0s", "-1m", "25h"},
		"warm-for-percentage":          {"101", "half", "50%%"},
		"max-fibers":                   {"5000", "0"},
		"min-fibers":                   {"5000"},
		"fiber-memory":                 {"512m", "512", "1024.5", "-1Mi", "2Ti", "1e999999999", "64 MB"},
		"fiber-template":               {"example.com/a:latest", "app" + digest, "a.com/" + strings.Repeat("a", 250) + digest, "host/a" + digest, "a..com/a" + digest, "a.com/a-" + digest, "a.com/a___b" + digest},
	} {
		for _, value := range bad {
			got, problems := parse(config, values{name: value})
			if len(problems) != 1 || problems[0].Key != Prefix+name || !strings.Contains(problems[0].Message, Prefix+name) {
				t.Errorf("%s=%q: problems = %v, want one that names the key", name, value, problems)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s=%q changed the settings:\n%s", name, value, diff)
			}
		}
	}
}

func TestMessages(t *testing.T) {
	defaults, _ := FromConfigMap(nil)
	const meant = ": did you mean autoscaling.knative.dev/scale-buffer?"
	for key, c := range map[string]struct{ value, want string }{
		Prefix + "max-fibers":                 {"5000", `max-fibers: "5000": it must be a whole number from 1 to 4096`},
		Prefix + "min-fibers":                 {"101", `Using 100 for autoscaling.knative.dev/min-fibers: "101"`},
		Prefix + "requests-per-fiber":         {"2", "more than 1 needs fiber-mode: reuse"},
		Prefix + "scale-bufer":                {"1", meant},
		Prefix + "scaleBuffer":                {"1", meant},
		"autoscaler.knative.dev/scale-buffer": {"1", meant},
		"scale_buffer":                        {"1", meant},
	} {
		_, problems := defaults.WithAnnotations(values{key: c.value})
		if len(problems) != 1 || !strings.Contains(problems[0].Message, c.want) {
			t.Errorf("%s: problems = %v, want %q", key, problems, c.want)
		}
	}
	got, problems := FromConfigMap(values{"fiber-template": "example.com/a" + digest, Prefix + "scale-buffer": "1"})
	want := []Problem{
		{Prefix + "scale-buffer", `Ignoring autoscaling.knative.dev/scale-buffer: "1": did you mean scale-buffer?`, false},
		{"fiber-template", `Ignoring fiber-template: "example.com/a` + digest[:67] + `": it can only be set on a Revision, as ` + Prefix + "fiber-template", false},
	}
	if diff := cmp.Diff(want, problems); diff != "" || got.Fibers.Template != "" {
		t.Errorf("template %q, diff (-want +got):\n%s", got.Fibers.Template, diff)
	}
}

func TestOtherNamesAreNoNearMiss(t *testing.T) {
	for _, key := range strings.Fields(`class metric target window min-scale max-scale minScale initial-scale activation-scale
		scale-down-delay target-burst-capacity max-scale-limit stable-window _example example.com/scale-buffer headroom.dev/load`) {
		if meant := nearMiss(key, Prefix); meant != "" {
			t.Errorf("%s is taken for %s", key, meant)
		}
	}
}

func FuzzAnnotation(f *testing.F) {
	for i, value := range []string{"10", "25%", "10 %%", "1e9", "64Mi", "90s", "reuse", "a.com/b" + digest} {
		f.Add(uint8(i), value)
	}
	for name, value := range map[string]string{
		"scale-schedule": `[{start: "*/5 9-17 * * MON", duration: 1h, timeZone: Asia/Tokyo, min-scale: 1, scale-buffer: 5%}]`, "scale-on": "a:b=4, c=0.8", "scale-on-endpoint": ":8000/metrics",
		"keep-warm": "1.5d2h", "spare-limit": "requests.nvidia.com/gpu=4, memory: 0Gi,", "locked": "scaler-mode, Headroom.dev/keep-warm nothing",
	} {
		f.Add(uint8(slices.Index(sortedNames, name)), value)
	}
	untouched, _ := parse(nil, nil)
	f.Fuzz(func(t *testing.T, index uint8, value string) {
		s, problems := parse(nil, values{sortedNames[int(index)%len(sortedNames)]: value})
		if len(problems) > 1 || len(problems) == 1 && strings.HasPrefix(problems[0].Message, "Ignoring") && !cmp.Equal(s, untouched) {
			t.Errorf("settings %+v with problems %v", s, problems)
		}
		size, fibers := s.Buffer.Size.Value, s.Fibers
		if !(size >= 0 && size <= largestCount) || s.Buffer.Min > s.Buffer.Max || fibers.Min > fibers.Max ||
			fibers.Max > FiberLimit || fibers.PerHome < 1 || fibers.RequestsPerFiber < 1 {
			t.Errorf("out of range: %+v", s)
		}

		name := sortedNames[int(index)%len(sortedNames)]
		s, problems = FromConfigMap(values{name: value})
		if warm := s.Buffer.KeepWarm; len(problems) > 1 || warm < 0 || warm > longestKeepWarm || s.SpareLimit != nil && len(s.SpareLimit.Most) == 0 {
			t.Errorf("the ConfigMap gives %+v with problems %v", s, problems)
		}
		if s.SpareLimit != nil {
			for name, most := range s.SpareLimit.Most {
				if again, err := parseResource(string(name)); err != nil || again != name || most.Sign() < 0 {
					t.Errorf("the limit has %s=%v (%v)", name, &most, err)
				}
			}
		}

		locked, _ := FromConfigMap(values{lockedName: name})
		if s, _ = locked.WithLevels(Annotations{Revision: values{Prefix + name: value}, Service: values{LevelPrefix + name: value}}); s != locked {
			t.Errorf("past a lock: %+v", s)
		}
	})
}
