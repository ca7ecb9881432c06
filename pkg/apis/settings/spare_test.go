package settings

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestKeepWarm(t *testing.T) {
	const before, day = time.Minute, 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"2h": 2 * time.Hour, "2d": 2 * day, "1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour, "365d": 365 * day, "None": 0, "0": 0, "0d": 0,
		"366d": before, "120": before, "-1h": before, "1d-1h": before, "1d0": before, "2ms": before, "d": before, "": before, "true": before, "1d2562047h": before,
	} {
		s, problems := parse(values{"keep-warm": "1m"}, values{"keep-warm": text})
		if s.Buffer.KeepWarm != want || (len(problems) == 1) != (want == before) {
			t.Errorf("%q gives %v with the problems %v, want %v", text, s.Buffer.KeepWarm, problems, want)
		}
	}
}

func limitText(limit *SpareLimit) string {
	if limit == nil {
		return none
	}
	var entries []string
	for name, most := range limit.Most {
		entries = append(entries, fmt.Sprint(name, "=", &most))
	}
	slices.Sort(entries)
	return strings.Join(entries, " ")
}

func TestSpareLimit(t *testing.T) {
	defaults, _ := FromConfigMap(values{"spare-limit": "pods=7"})
	read := func(text string) (string, []Problem) {
		s, problems := defaults.WithLevels(Annotations{Namespace: values{LevelPrefix + "spare-limit": text}})
		return limitText(s.SpareLimit), problems[OnNamespace]
	}
	for text, want := range map[string]string{
		"nvidia.com/gpu=4, pods=20":                     "nvidia.com/gpu=4 pods=20",
		" cpu = 1.5 , Memory=0Gi,":                      "cpu=1500m memory=0",
		"requests.nvidia.com/gpu: \"4\"\ncount/pods: 2": "nvidia.com/gpu=4 pods=2",
		"limits.nvidia.com/GPU=0, requests.cpu=500m":    "cpu=500m nvidia.com/gpu=0",
		"nvidia.com/GA102GL_A10=1, hugepages-2Mi=1.5Gi": "hugepages-2Mi=1536Mi nvidia.com/GA102GL_A10=1",
		"amd.com/gpu=1,nvidia.com/mig-1g.5gb=7":         "amd.com/gpu=1 nvidia.com/mig-1g.5gb=7",
		"None":                                          none,
	} {
		if got, problems := read(text); got != want || problems != nil {
			t.Errorf("%q gives %s with the problems %v, want %s", text, got, problems, want)
		}
	}
	crowd := ""
	for i := range mostResources + 1 {
		crowd += fmt.Sprintf("example.com/a%d=1,", i)
	}
	const gpu = "did you mean nvidia.com/gpu?"
	for text, want := range map[string]string{
		"gpu=4": gpu, "GPUs=4": gpu, "nvidia/gpu=4": gpu, "nvida.com/gpu=4": gpu, "nvidia.com/gpus=4": gpu,
		"pod=4": "did you mean pods?", "memroy=1Gi": "did you mean memory?", "mem=1Gi": "did you mean memory?", "cpus=1": "did you mean cpu?",
		"limits.cpu=4": "only requests count", "count/jobs.batch=1": "no resource of a pod", "storage=1Gi": "no resource of a pod", "=4": "no resource of a pod",
		"pods=1, count/pods=2": "pods twice", "4": "no resource with a quantity", "": "it must be none", ",": "it must be none", crowd: "more than the limit",
		"pods=": "needs a quantity", "pods=-1": "needs a quantity", "pods=.": "needs a quantity", "memory=0GB": "needs a quantity", "pods=1 cpu=2": "a comma",
		"cpu=1e999999999": "needs a quantity", "memory=512m": "whole number", "nvidia.com/gpu=0.5": "whole number",
	} {
		if got, problems := read(text); got != "pods=7" || len(problems) != 1 || !strings.Contains(problems[0].Message, want) {
			t.Errorf("%q gives %s with the problems %v, want %q", text, got, problems, want)
		}
	}
}

func TestATenantCannotSetTheAdministratorsSettings(t *testing.T) {
	defaults, _ := FromConfigMap(values{"spare-limit": "pods=7"})
	for name, value := range (values{"spare-limit": "none", "locked": "keep-warm"}) {
		for _, key := range []string{Prefix + name, LevelPrefix + name} {
			s, problems := defaults.WithLevels(Annotations{Revision: values{key: value}, Service: values{key: value}})
			want := []Problem{{Key: key, Message: "Ignoring " + written(key, value) + ": it can only be set on a Namespace, as headroom.dev/" + name + ", or in config-autoscaler"}}
			if s != defaults || !slices.Equal(problems[OnRevision], want) || !slices.Equal(problems[OnService], want) {
				t.Errorf("%s gives %+v with the problems %v", key, s, problems)
			}
		}
	}
}
