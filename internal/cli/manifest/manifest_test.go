package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// service has its first annotation on line 8.
func service(annotations ...string) string {
	return "apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: app}\nspec:\n  template:\n    metadata:\n      annotations:\n        " +
		strings.Join(annotations, "\n        ") + "\n"
}

func configMap(name, data string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata: {" + data + "}\n"
}

func check(text string) (lines []string) {
	var set Set
	set.Read("f", strings.NewReader(text), true)
	for _, problem := range set.Check() {
		lines = append(lines, problem.String())
	}
	return lines
}

func TestCheck(t *testing.T) {
	const ours = "autoscaling.knative.dev/"
	misspelt := service(ours + `scale-bufer: "3"`)
	const suggestion = `f:8: Service "app": ` + ours + `scale-bufer: "3": did you mean ` + ours + `scale-buffer?`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(misspelt)
	for name, c := range map[string]struct {
		text string
		// want holds the beginning of each problem.
		want []string
	}{
		"sound":             {service(ours+`scale-buffer: 25%`, ours+`minScale: "1"`, "example.com/scale-buffer: 1"), nil},
		"misspelt":          {misspelt, []string{suggestion}},
		"Headroom's state":  {service(`headroom.dev/state: "{}"`), []string{`f:8: Service "app": headroom.dev/state is Headroom's own`}},
		"from Windows":      {"\ufeff" + strings.ReplaceAll(misspelt, "\n", "\r\n"), []string{suggestion}},
		"from PowerShell":   {utf16, []string{suggestion}},
		"Knative's, too":    {service(ours + `min-scal: "1"`), []string{`f:8: Service "app": "` + ours + `min-scal" is no annotation of Knative or Headroom: did you mean ` + ours + `min-scale?`}},
		"bad values":        {service(ours+`max-fibers: "5000"`, ours+"window: 1s"), []string{`f:8: Service "app": ` + ours + `max-fibers: "5000": it must be`, `f:9: Service "app": expected 6s <= 1s`}},
		"unquoted":          {service(ours + "inherit-scale: false"), []string{`f:8: Service "app": "` + ours + `inherit-scale" must be a string: write "false"`}},
		"no value":          {service(ours + "scale-buffer:"), []string{`f:8: Service "app": ` + ours + `scale-buffer: "": it must be`}},
		"twice":             {service(ours+"scale-buffer: auto", ours+"scale-buffer: 5%"), []string{`f: yaml: unmarshal errors: line 9: mapping key`}},
		"through an anchor": {service("a: &n ten", ours+"scale-buffer: *n"), []string{`f:9: Service "app": ` + ours + `scale-buffer: "ten"`}},
		"misplaced": {
			strings.Replace(service(), "{name: app}", "{name: app, annotations: {"+ours+"scale-buffer: auto}}", 1),
			[]string{`f:3: Service "app": "` + ours + `scale-buffer" belongs under spec.template.metadata.annotations`},
		},
		"a level too high": {
			strings.Replace(service(ours+"scale-buffer: auto"), "    metadata:\n", "", 1), []string{`f:7: Service "app": "` + ours + `scale-buffer" belongs under`},
		},
		"JSON that is no YAML": {
			`{"apiVersion": "v1", "kind": "Secret", "data": "\ud83d\ude00"} {"apiVersion": "serving.knative.dev\/v1", "kind": "Revision", "metadata": {"annotations": {"` + ours + `min-fibers": 3}}}`,
			[]string{`f: Revision "": "` + ours + `min-fibers" must be a string: write "3"`},
		},
		"Knative's limits": {
			service(ours+`max-scale: "50"`) + "---\n" + configMap("config-autoscaler", `max-scale-limit: "10", max-scale: "5"`), []string{`f:8: Service "app": expected 1 <= 50 <= 10`},
		},
		"the Operator": {
			"{apiVersion: operator.knative.dev/v1beta1, kind: KnativeServing, spec: {config: {autoscaler: {scale-bufer: auto}}}}",
			[]string{`f:1: KnativeServing "": scale-bufer: "auto": did you mean scale-buffer?`},
		},
		"a misspelt kind": {strings.Replace(misspelt, "Service", "service", 1), []string{`f: line 1: Knative Serving has no kind "service"`}},
		"a list in JSON": {
			"{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [\n\t{\"apiVersion\": \"serving.knative.dev/v1\", \"kind\": \"Revision\", \"metadata\": {\"name\": \"r\", \"annotations\": {\"" + ours + "min-fibers\": \"x\"}}}]}",
			[]string{`f: Revision "r": ` + ours + `min-fibers`},
		},
		"KServe": {
			"apiVersion: serving.kserve.io/v1beta1\nkind: InferenceService\nmetadata: {name: llm, annotations: {" + ours + "scale-bufer: auto}}\nspec:\n" +
				"  predictor: {maxReplicas: 2, annotations: {" + ours + "scale-buffer: '2'}}\n  transformer: {annotations: {" + ours + "window: 1s}}",
			[]string{`f:3: InferenceService "llm": ` + ours + `scale-bufer`, `f:5: InferenceService "llm": ` + ours + `scale-buffer: "2": max-scale is 2`, `f:6: InferenceService "llm": expected 6s`},
		},
		"a Service of KServe's": {
			strings.Replace(service(ours+`scale-buffer: "two"`), "{name: app}", "{name: app, labels: {serving.kserve.io/inferenceservice: llm}}", 1),
			[]string{`f:8: Service "app": ` + ours + `scale-buffer: "two": it must be auto, a whole number from 0 to 10000 or a percentage from 0% to 1000% ` +
				`(KServe writes this: edit the InferenceService "llm")`},
		},
		"a Namespace": {
			"{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {headroom.dev/scaler-mode: watch}}}", []string{`f:1: Namespace "shop": headroom.dev/scaler-mode: "watch": it must be active, observe or stock, and counts as observe`},
		},
		"a label": {"{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {headroom.dev/scaler-mode: stock}}}", []string{`f:1: Namespace "shop": headroom.dev/scaler-mode is a label`}},
		"a Service's own level": {
			strings.Replace(service(ours+`min-scale: "3"`, ours+`max-scale: "3"`), "{name: app}", "{name: app, annotations: {headroom.dev/scale-buffer: auto}}", 1),
			[]string{`f:3: Service "app": headroom.dev/scale-buffer: "auto": min-scale and max-scale are both 3`},
		},
		"floors above max-scale": {
			service(ours+`max-scale: "3"`, ours+`service-min-scale: "4"`, ours+`scale-schedule: '[{start: "0 9 * * *", duration: 1h, min-scale: 2, scale-buffer: 2}]'`),
			[]string{`f:9: Service "app": ` + ours + `service-min-scale: "4": max-scale is 3`, `f:10: Service "app": ` + ours + `scale-schedule: `},
		},
		"a lock": {
			strings.Replace(service(ours+`scale-buffer-max: "50"`, ours+`inherit-scale: "true"`), "{name: app}", "{name: app, namespace: shop, annotations: {headroom.dev/scaler-mode: stock}}", 1) +
				"---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {headroom.dev/locked: 'scale-buffer-max, inherit-scale'}}}\n---\n" + configMap("config-autoscaler", "locked: scaler-mode"),
			[]string{
				`f:3: Service "app": headroom.dev/scaler-mode: "stock": the ConfigMap has locked scaler-mode`,
				`f:8: Service "app": ` + ours + `scale-buffer-max: "50": the Namespace has locked scale-buffer-max`,
			},
		},
		"a lock, and keep-warm, with KServe": {
			"apiVersion: serving.kserve.io/v1beta1\nkind: InferenceService\nmetadata: {name: llm, annotations: {headroom.dev/scaler-mode: stock}}\nspec:\n" +
				"  predictor: {annotations: {" + ours + "keep-warm: 2d}}\n---\n" + configMap("config-autoscaler", "locked: scaler-mode"),
			[]string{`f:3: InferenceService "llm": headroom.dev/scaler-mode: "stock": the ConfigMap has locked`, `f:5: InferenceService "llm": ` + ours + `keep-warm: "2d": min-scale (KServe's minReplicas) is 1`},
		},
		"keep-warm from zero": {service(ours + "keep-warm: 2h"), nil},
		"keep-warm for fibers": {
			service(ours+"keep-warm: 2h", ours+"fiber-template: a.com/b@sha256:"+strings.Repeat("1", 64)), []string{`f:8: Service "app": ` + ours + `keep-warm: "2h": it keeps a pod`},
		},
		"a count within its bound": {service(ours+`scale-buffer: "2"`, ours+`scale-buffer-max: "2"`), nil},
		"a count above it":         {service(ours+`scale-buffer: "3"`, ours+`scale-buffer-max: "2"`), []string{`f:8: Service "app": ` + ours + `scale-buffer: "3": scale-buffer-max cuts it to 2`}},
		"a window that it keeps below max-scale": {
			service(ours+`max-scale: "3"`, ours+`scale-buffer-max: "1"`, ours+`scale-schedule: '[{start: "0 9 * * *", duration: 1h, min-scale: 2, scale-buffer: 2}]'`), nil,
		},
		"a bad gauge":              {service(ours + `scale-on: queue`), []string{`f:8: Service "app": ` + ours + `scale-on: "queue": queue needs a target`}},
		"a setting without effect": {service(ours+`inherit-scale: "false"`, ours+`inherit-scale-surge: "2"`), []string{`f:9: Service "app": ` + ours + `inherit-scale-surge: "2": inherit-scale is false`}},
		"other kinds":              {"---\napiVersion: v1\nkind: Service\nspec: {template: 3}\n---\n# nothing\n---\n" + configMap("other", "scale-buffer: ten"), nil},
		"config-autoscaler":        {configMap("config-autoscaler", `scale-buffer: ten, stable-window: soon`), []string{`f:1: ConfigMap "config-autoscaler": failed to parse`, `f:4: ConfigMap "config-autoscaler": scale-buffer: "ten"`}},
		"a key that is nobody's":   {configMap("config-autoscaler", `explain-by-name: perhaps`), nil},
		"config-fibers":            {configMap("config-fibers", `runtime: jvm`), []string{`f:1: ConfigMap "config-fibers": config-fibers: runtime must be`}},
		"a conflict":               {service(ours + `min-fibers: "200"`), []string{`f:8: Service "app": Using 100 for`}},
		"which a default settles":  {service(ours+`min-fibers: "200"`) + "---\n" + configMap("config-autoscaler", `max-fibers: "500"`), nil},
		"broken after a problem":   {misspelt + "---\na: [", []string{"f: yaml: line 10", suggestion}},
		"empty":                    {"\n# nothing\n", []string{"f: it has no manifest"}},
		"no object":                {"time,duration\n1,2\n", []string{"f: line 1: this is no Kubernetes object"}},
	} {
		got := check(c.text)
		for i := range min(len(got), len(c.want)) {
			if strings.HasPrefix(got[i], c.want[i]) {
				got[i] = c.want[i]
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestRefusesWhatIsTooLarge(t *testing.T) {
	var set Set
	set.Read("f", endless{}, true)
	if got := fmt.Sprint(set.Check()); got != "[f: it is larger than 32 MiB]" {
		t.Error(got)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(service("autoscaling.knative.dev/scale-buffer: &a 3", "autoscaling.knative.dev/target: *a"))
	f.Add(configMap("config-fibers", "pod-template: '{}'") + "---\n" + configMap("config-autoscaler", "max-fibers: [1]"))
	f.Add("&a {apiVersion: v1, kind: List, items: [*a]}")
	f.Add(`{patches: [{target: {kind: Service}, patch: "[{op: add, path: /spec, value: {a: 1}}, {op: remove, path: /spec/a/b}]"}], configMapGenerator: [{name: config-autoscaler, literals: [a=b]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var folder Set
		folder.Read("kustomization.yaml", strings.NewReader(text), false)
		folder.Check()
		for _, line := range check(text) {
			if !strings.HasPrefix(line, "f:") || strings.Contains(line, "\n") {
				t.Errorf("the problem %q is not one line that names its file", line)
			}
		}
	})
}

func TestCheckNamesAllThatFibersLack(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("1", 64)
	manifests := func(config, policy, labels, secret, grants string) string {
		return strings.Join([]string{
			strings.Replace(service("autoscaling.knative.dev/fiber-template: example.com/shop/app"+digest, `autoscaling.knative.dev/max-fibers: "500"`), "name: app", "name: app, namespace: shop", 1),
			configMap("config-fibers", `image: "example.com/fiberd:0.4.0`+digest+`", runtime: gvisor, seal-key-secret: seal, `+config),
			"{apiVersion: fiberd.io/v1alpha1, kind: GrantPolicy, metadata: {name: default}, spec: {" + policy + "}}",
			"{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {" + labels + "}}}",
			"{apiVersion: v1, kind: Secret, metadata: {name: seal, namespace: shop}, stringData: {" + secret + ": x}}",
			"{apiVersion: v1, kind: ResourceQuota, metadata: {name: grants, namespace: shop}, spec: {hard: {count/capacitygrants.fiberd.io: " + grants + "}}}",
		}, "\n---\n")
	}
	if got := check(manifests("", "images: [example.com/fiberd], registries: [example.com/shop], runtimes: [gvisor]", `runtimes.fiberd.io/gvisor: "true"`, "seal-key.json", "6")); got != nil {
		t.Errorf("Nothing is missing, but: %q", got)
	}
	got := check(manifests("small-home-ceiling: 2Gi", "images: [example.com/fiber], registries: [example.com/sho]", "pod-security.kubernetes.io/enforce: baseline", "key.json", `"4"`))
	for i := range got {
		got[i] = strings.TrimPrefix(got[i], `f:8: Service "app": for its fibers, `)
	}
	if diff := cmp.Diff([]string{
		`add "example.com/shop/app" to spec.registries of the GrantPolicy default`,
		`add "example.com/fiberd" to spec.images of the GrantPolicy default`,
		`add "gvisor" to spec.runtimes of the GrantPolicy default, or choose another runtime in config-fibers`,
		`label the namespace shop with runtimes.fiberd.io/gvisor=true`,
		`label the namespace shop with pod-security.kubernetes.io/enforce=privileged: "baseline" refuses a home`,
		`raise count/capacitygrants.fiberd.io in the ResourceQuota grants from 4: max-fibers takes 5 homes, and a replacement one more`,
		`add the key seal-key.json to the Secret seal`,
		`a home has 2048 MiB for its 100 fibers, and they can take 106 MiB each: lower fibers-per-home to 18, or raise the memory in config-fibers`,
	}, got); diff != "" {
		t.Error(diff)
	}
}
