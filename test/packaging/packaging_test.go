//go:build e2e

// Package packaging tests that the chart and the Kustomize component hold just what the plain manifests do. Run it with make packaging.
package packaging

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/headroom/headroom/test/internal/kit"
)

func image(program string) string {
	return "example.com:5000/" + program + ":v1@sha256:" + strings.Repeat("a", 64)
}

func read(path ...string) string { return string(kit.Must(os.ReadFile(filepath.Join(path...)))) }

// objects maps the objects in some texts by kind and name.
func objects(t *testing.T, texts ...string) map[string]map[string]any {
	t.Helper()
	all := map[string]map[string]any{}
	for document := range strings.SplitSeq(strings.Join(texts, "\n---\n"), "\n---\n") {
		var o unstructured.Unstructured
		if err := yaml.UnmarshalStrict([]byte(document+"\n"), &o.Object); err != nil {
			t.Fatalf("%v in:\n%s", err, document)
		} else if o.Object != nil {
			all[o.GetKind()+"/"+o.GetName()] = o.Object
		}
	}
	return all
}

func template(t *testing.T, dist string, values ...string) string {
	t.Helper()
	output, err := kit.Command("helm", "template", filepath.Join(dist, "headroom-chart.tgz"), "--set", strings.Join(values, ","))
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return output
}

func TestTheChartHoldsTheManifests(t *testing.T) {
	dist := kit.Release(t, t.TempDir(), "v1.2.3", image)
	plain := strings.Replace(read(dist, "headroom.yaml"), "  annotations:\n", "  annotations:\n    helm.sh/resource-policy: keep\n", 1)
	if diff := cmp.Diff(objects(t, plain), objects(t, template(t, dist))); diff != "" {
		t.Errorf("With the defaults (-manifests +chart):\n%s", diff)
	}

	got := objects(t, template(t, dist, "sidecar.enabled=true", "networkPolicy.enabled=true", "networkPolicy.controlPlane={192.0.2.0/24}",
		"monitoring.alerts=true", "monitoring.dashboard=true"))
	want := objects(t, plain, read(dist, "grant-sidecar.yaml"), read(dist, "monitoring", "network-policy.yaml"),
		`{apiVersion: monitoring.coreos.com/v1, kind: PrometheusRule, metadata: {namespace: knative-serving, name: headroom, labels: {app.kubernetes.io/name: headroom}}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: knative-serving, name: headroom-dashboard, labels: {app.kubernetes.io/name: headroom, grafana_dashboard: "1"}}}`)
	want["PrometheusRule/headroom"]["spec"] = objects(t, read(dist, "monitoring", "alerts.yaml"))["/"]
	want["ConfigMap/headroom-dashboard"]["data"] = map[string]any{"headroom.json": read(dist, "monitoring", "dashboard.json")}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("With all on (-manifests +chart):\n%s", diff)
	}
}

func TestTheChartsValues(t *testing.T) {
	dist := kit.Release(t, t.TempDir(), "v1.2.3", image)
	all := objects(t, template(t, dist, "systemNamespace=serving", "sidecar.enabled=true", "sidecar.imagePullSecrets[0].name=pull",
		"fibers.small-home-fibers=2000000", "fibers.device=a: b", "fibers.caller-secret=mine", "monitoring.alerts=true", "monitoring.labels.release=prom",
		"networkPolicy.enabled=true", "networkPolicy.prometheusNamespace=metrics", "networkPolicy.controlPlane={10.0.0.1/32,fd00::/64}"))
	got := fmt.Sprint(all)
	for _, want := range []string{
		"imagePullSecrets:[map[name:pull]]", "small-home-fibers:2000000", "device:a: b", "resourceNames:[mine]", "release:prom", "ports:[map[port:8010]]", "metadata.name:metrics",
		"map[ipBlock:map[cidr:10.0.0.1/32]] map[ipBlock:map[cidr:fd00::/64]]", "subjects:[map[kind:ServiceAccount name:grant-sidecar namespace:serving]]",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("The objects lack %s", want)
		}
	}
	for _, key := range []string{"Role/headroom-explain", "Service/headroom-explain"} {
		if namespace, _, _ := unstructured.NestedString(all[key], "metadata", "namespace"); namespace != "serving" {
			t.Errorf("%s is in the namespace %q", key, namespace)
		}
	}
	if strings.Contains(got, "knative-serving") {
		t.Errorf("Something stays in knative-serving: %s", got)
	}

	for value, want := range map[string]string{
		"sidecar.enabeld=true": "enabeld", "networkPolicy.enabled=true": "needs networkPolicy.controlPlane",
		"sidecar.enabled=true": "needs images.grantSidecar", "networkPolicy.controlPlane={master}": "controlPlane",
	} {
		if output, err := kit.Command("helm", "template", filepath.Join(kit.Root(), "charts", "headroom"), "--set", value); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %v: %.500s", value, err, output)
		}
	}
}

func TestAnyVersionGivesAChart(t *testing.T) {
	for version, want := range map[string]string{"v1.2.3": "1.2.3", "v1.2.3-rc.a.1": "1.2.3-rc.a.1", "0123456": "0.0.0-g0123456", "v1.02_x": "0.0.0-gv1-02-x"} {
		output, err := kit.Command("helm", "show", "chart", filepath.Join(kit.Release(t, t.TempDir(), version, image), "headroom-chart.tgz"))
		if err != nil || !strings.Contains(output, "\nversion: "+want+"\n") {
			t.Errorf("%s: got %v: %s", version, err, output)
		}
	}
}

func TestTheComponentHoldsTheManifests(t *testing.T) {
	dist := kit.Release(t, t.TempDir(), "v1.2.3", image)
	serving := strings.TrimSpace(kit.Must(kit.Command("go", "list", "-mod=readonly", "-m", "-f", "{{.Dir}}", "knative.dev/serving")))
	knative := read(serving, "config", "core", "deployments", "autoscaler.yaml")
	want := objects(t, strings.Replace(knative, "ko://knative.dev/serving/cmd/autoscaler", image("autoscaler"), 1), read(dist, "headroom.yaml"))
	if diff := cmp.Diff(want, objects(t, kit.Kustomize(t, dist, knative, "kustomize"))); diff != "" {
		t.Errorf("(-manifests +component):\n%s", diff)
	}

	containers := func(deployment map[string]any) []any {
		found, _, _ := unstructured.NestedSlice(deployment, "spec", "template", "spec", "containers")
		return found
	}
	const key = "Deployment/autoscaler"
	both := append(containers(want[key]), containers(objects(t, read(dist, "sidecar-patch.yaml"))[key])[1])
	if diff := cmp.Diff(both, containers(objects(t, kit.Kustomize(t, dist, knative, "kustomize", "kustomize/sidecar"))[key])); diff != "" {
		t.Errorf("With the sidecar (-manifests +component):\n%s", diff)
	}
}
