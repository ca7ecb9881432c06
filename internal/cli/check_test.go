package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func wantFindings(t *testing.T, path string, skipped int, want ...string) {
	t.Helper()
	command, output := New("headroom"), &bytes.Buffer{}
	command.SetArgs([]string{"check", "-o", "json", "-f", path})
	command.SetOut(output)
	command.SetErr(&bytes.Buffer{})
	_ = command.Execute()
	var got findings
	if err := json.Unmarshal(output.Bytes(), &got); err != nil || got.Skipped != skipped || len(got.Problems) != len(want) {
		t.Fatalf("%s gives %v, %.600s", path, err, output)
	}
	for i, problem := range got.Problems {
		if !strings.Contains(problem.String(), want[i]) {
			t.Errorf("Got %v, want %s", problem, want[i])
		}
	}
}

func TestCheckReadsRepositories(t *testing.T) {
	wantFindings(t, "testdata/check/keda.yaml", 0)
	wantFindings(t, "testdata/check/overlays", 0)
	wantFindings(t, "testdata/check/chart", 2)
	wantFindings(t, "testdata/check/chart/templates/account.yaml", 0, "helm template")
	wantFindings(t, "testdata/check/isvc-minScale.yaml", 0, `:6: InferenceService "chat": autoscaling.knative.dev/minScale has no effect, since KServe sets min-scale to "1": set the predictor's minReplicas`)
	wantFindings(t, "testdata/check/configmap-typo.yaml", 0, "did you mean scale-down-delay?")

	service := func(annotations string) string {
		return "{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: app}, spec: {template: {metadata: {annotations: {" +
			strings.ReplaceAll(annotations, "@", "autoscaling.knative.dev/") + "} } } } }"
	}
	config := func(data string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: config-autoscaler}, data: {" + data + "} }"
	}
	var keys strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&keys, "key%d: a, ", i)
	}
	for name, c := range map[string]struct {
		files   map[string]string
		skipped int
		want    []string
	}{
		"a ConfigMap in another folder": {map[string]string{"infra/c.yaml": config(`max-scale-limit: "5", max-scale: "5"`), "apps/a.yaml": service(`@max-scale: "9"`)}, 0, []string{"9 <= 5"}},
		"another overlay's":             {map[string]string{"overlays/prod/c.yaml": config(""), "overlays/dev/a.yaml": service(`@initial-scale: "0"`)}, 0, nil},
		"two that are equally near": {
			map[string]string{"dev/c.yaml": config(`allow-zero-initial-scale: "true"`), "prod/c.yaml": config(""), "base/a.yaml": service(`@initial-scale: "0"`)}, 0, nil,
		},
		"an overlay's on its base's": {
			map[string]string{"base/c.yaml": config(`allow-zero-initial-scale: "true"`), "overlays/dev/c.yaml": config(`initial-scale: "0"`), "overlays/dev/a.yaml": service(`@initial-scale: "0"`)}, 0, nil,
		},
		"a patch": {map[string]string{
			"base/a.yaml":                     service(`@max-fibers: "500", @scale-buffer: auto, @max-scale: "4"`),
			"overlays/dev/p.yaml":             service(`@min-fibers: "200", @scale-buffer: null, @min-scale: "5"`),
			"overlays/dev/kustomization.yaml": "patches: [{path: p.yaml}]",
		}, 1, []string{"max-scale=4 is less than min-scale=5"}},
		"two patches that agree": {map[string]string{
			"base/a.yaml": service(`@max-scale: "4"`), "overlays/dev/p.yaml": service(`@min-scale: "5"`),
			"overlays/dev/q.yaml":             "[{op: replace, path: /spec/template/metadata/annotations/autoscaling.knative.dev~1max-scale, value: '9'}]",
			"overlays/dev/kustomization.yaml": "patches: [{path: p.yaml}, {path: q.yaml, target: {kind: Service, name: app}}]",
		}, 2, nil},
		"what a kustomization itself sets": {map[string]string{"kustomization.yaml": `commonAnnotations: {headroom.dev/keep-wam: 2h}
configMapGenerator: [{name: config-autoscaler, literals: [scaler-mode=obsrve]}]
patches:
- patch: |-
    ` + service(`@scale-bufer: "1"`) + `
- target: {kind: Service}
  patch: |-
    - {op: add, path: /spec/template/metadata/annotations, value: {autoscaling.knative.dev/scale-buffer: lots}}
    - {op: add, path: /spec/template/metadata/annotations/autoscaling.knative.dev~1one-queue, value: two}`,
		}, 1, []string{`:1: Namespace "commonAnnotations"`, `:2: ConfigMap "config-autoscaler": scaler-mode`, `:5: Service "app"`, `:8: Service "": autoscaling.knative.dev/scale-buffer`, `:9: Service "": autoscaling.knative.dev/one-queue`}},
		"a kustomization that cannot be read": {map[string]string{"a.yaml": service(""), "kustomization.yaml": "patches: [{path: p.yaml"}, 0, []string{"kustomization.yaml: yaml: line 1"}},
		"a template that passes for YAML":     {map[string]string{"templates/a.yaml": service(`@min-scale: "{{ .Values.min }}"`)}, 1, nil},
		"a broken file beside a bad one":      {map[string]string{"a.yaml": "apiVersion: [", "b.yaml": "", "c.yaml": service(`@window: 1s`)}, 0, []string{"a.yaml: yaml", "b.yaml: no such file", "c.yaml:1"}},
		"an annotation's name":                {map[string]string{"c.yaml": config("window: 30s, minScale: '1'")}, 0, []string{"did you mean min-scale?", "did you mean stable-window?"}},
		"many keys":                           {map[string]string{"c.yaml": config(keys.String() + "scale-buffer: ten")}, 0, []string{`scale-buffer: "ten"`}},
		"a long flat list":                    {map[string]string{"c.yaml": "apiVersion: [" + strings.Repeat("1,", 2<<20) + "]"}, 0, []string{"limit of 1.5 million values"}},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			for name, text := range c.files {
				path := filepath.Join(root, name)
				err := os.MkdirAll(filepath.Dir(path), 0o700)
				if err == nil && text == "" {
					err = os.Symlink("gone", path)
				} else if err == nil {
					err = os.WriteFile(path, []byte(text), 0o600)
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			wantFindings(t, root, c.skipped, c.want...)
		})
	}
}
