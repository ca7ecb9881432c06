package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeversion "k8s.io/apimachinery/pkg/version"
	fakediscovery "k8s.io/client-go/discovery/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/headroom/headroom/internal/knative/release"
	"github.com/headroom/headroom/test/kubetest"
)

// install is a cluster for the doctor. Its objects are YAML, by a name that only the tests use.
type install struct {
	objects    map[string]string
	ports      map[string]answer
	kubernetes string
	// denied are the resources and objects that no ServiceAccount may use, and hidden is a resource that the user may not.
	denied []string
	hidden string
}

func (i *install) edit(object, old, with string) {
	i.objects[object] = strings.ReplaceAll(i.objects[object], old, with)
}

func healthy(t *testing.T) *install {
	crd, err := os.ReadFile("../../config/100-fiberpool.yaml")
	if err != nil {
		t.Fatal(err)
	}
	system := func(kind, name, app, rest string) string {
		return fmt.Sprintf(`{apiVersion: %s, metadata: {namespace: knative-serving, name: %s, labels: {app: %s, app.kubernetes.io/version: 1.22.1}}, %s}`, kind, name, app, rest)
	}
	const deployment, pod, config = "apps/v1, kind: Deployment", "v1, kind: Pod", "v1, kind: ConfigMap"
	const running = `spec: {containers: [{name: autoscaler, image: ours}]}, status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`
	role, service := explainManifests(t)
	digest := "example.com/a@sha256:" + strings.Repeat("a", 64)
	return &install{kubernetes: "v1.34.1", ports: map[string]answer{"8010": {body: "{}"}, "9090": {body: "# TYPE\nheadroom_revisions 0"}}, objects: map[string]string{
		"controller":    system(deployment, "controller", "controller", "spec: {}"),
		"deployment":    system(deployment, "autoscaler", "autoscaler", "spec: {template: {spec: {containers: [{name: autoscaler}]}}}"),
		"sidecar":       system(deployment, "grant-sidecar", "grant-sidecar", "status: {readyReplicas: 1}"),
		"autoscaler":    system(pod, "autoscaler-1", "autoscaler", running),
		"activator":     system(pod, "activator-1", "activator", running),
		"network":       system(config, "config-network", "none", "data: {mesh-compatibility-mode: disabled}"),
		"observability": system(config, "config-observability", "none", "data: {metrics-protocol: prometheus}"),
		"defaults":      system(config, "config-autoscaler", "none", "data: {scaler-mode: Observe, stable-window: 60s}"),
		"namespace":     `{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {headroom.dev/scale-buffer: "2"}}}`,
		"homes":         system(config, "config-fibers", "none", "data: {image: "+digest+"}"),
		"role":          role,
		"service":       service,
		"pools":         string(crd),
		"grants":        `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: capacitygrants.fiberd.io}}`,
		"revision": `{apiVersion: serving.knative.dev/v1, kind: Revision,
			metadata: {namespace: shop, name: app-1, annotations: {autoscaling.knative.dev/fiber-template: ` + digest + `}}}`,
	}}
}

var forbidden = apierrors.NewForbidden(schema.GroupResource{Resource: "things"}, "", errors.New("no right"))

func (i *install) examine(t *testing.T, args ...string) (string, error) {
	client := kubetest.New(t, slices.Collect(maps.Values(i.objects))...)
	core := client.Core
	client.Fail("*", i.hidden, forbidden)
	core.Discovery().(*fakediscovery.FakeDiscovery).FakedServerVersion = &kubeversion.Info{GitVersion: i.kubernetes}
	core.PrependProxyReactor("pods", func(action clienttesting.Action) (bool, rest.ResponseWrapper, error) {
		return true, i.ports[action.(clienttesting.ProxyGetAction).GetPort()], nil
	})
	core.PrependReactor("create", "subjectaccessreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
		review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SubjectAccessReview)
		review.Status.Allowed = !slices.Contains(i.denied, review.Spec.ResourceAttributes.Resource) && !slices.Contains(i.denied, review.Spec.ResourceAttributes.Name)
		return true, review, nil
	})
	defer client.Want(t)
	command := newDoctor(connected(connection{Clients: client.Clients}))
	command.SilenceUsage = true // As under the root command.
	return execute(command, "", args...)
}

func TestDoctorPassesAHealthyInstall(t *testing.T) {
	output, err := healthy(t).examine(t)
	wantMatch(t, output, err, `^ok +versions +Knative Serving 1.22\nok +versions +Kubernetes v1.34.1\nok +image +autoscaler-1 is Headroom: ours\n`+
		`ok +rights .*\nok +settings .*\nok +crd .*\nok +sidecar .*\nok +activators +1 of 1 .*\nok +explain .*\nok +metrics .*\n$`)
	output, err = healthy(t).examine(t, "-o", "json")
	wantMatch(t, output, err, `^{\s+"findings": \[\s+{\s+"check": "versions",\s+"verdict": "ok",\s+"message": "Knative Serving 1.22"\s+},`)
}

func TestDoctorNamesEachFix(t *testing.T) {
	release := func(version string) func(*install) {
		return func(i *install) {
			for name := range i.objects {
				i.edit(name, "1.22.1", version)
			}
		}
	}
	without := func(objects ...string) func(*install) {
		return func(i *install) {
			maps.DeleteFunc(i.objects, func(name, _ string) bool { return slices.Contains(objects, name) })
		}
	}
	edit := func(object, old, with string) func(*install) { return func(i *install) { i.edit(object, old, with) } }
	deny := func(resources ...string) func(*install) { return func(i *install) { i.denied = resources } }
	port := func(port string, a answer) func(*install) { return func(i *install) { i.ports[port] = a } }
	withVariable := func(name, value string) func(*install) {
		return edit("deployment", "[{name: autoscaler}]", fmt.Sprintf("[{name: autoscaler, env: [{name: %s, value: %q}]}]", name, value))
	}
	// Each row is the only finding that is not ok, with its fix, and the harm that gives it.
	for want, harms := range map[string][]func(*install){
		`problem +versions +Knative Serving 1.20 is too old…Upgrade Knative to 1.21 to 1.23`: {release("1.20.0")},
		`advice +versions +Knative Serving 1.24 is newer…newer Headroom`:                     {release("1.24.0")},
		`advice +versions .*names no release…HEADROOM_KNATIVE_VERSION=`:                      {release("devel")},
		`problem +versions .*HEADROOM_KNATIVE_VERSION is "new"…HEADROOM_KNATIVE_VERSION-`:    {withVariable("HEADROOM_KNATIVE_VERSION", "new")},
		`problem +versions .*"1.30.0" is not compatible…Upgrade Kubernetes`:                  {func(i *install) { i.kubernetes = "v1.30.0" }},
		`problem +image +autoscaler-1 is not Headroom, or an older one: ours…kubectl -n knative-serving set image`: {
			port("8010", refused),
		},
		`problem +image +autoscaler-1 is OpenShift Serverless', whose operator undoes…No supported way`: {
			port("8010", refused), edit("autoscaler", "image: ours", "image: example.com/openshift-serverless-1/autoscaler"),
		},
		`unchecked +image +You may not ask…pods/proxy`:   {port("8010", answer{err: forbidden})},
		`unchecked +image .*timeout…reach its port 8010`: {port("8010", answer{err: errors.New("timeout")})},
		`problem +image +No autoscaler runs…describe`:    {without("autoscaler")},
		`problem +image +autoscaler-1 is not ready: autoscaler is in ImagePullBackOff: no \[2J…logs autoscaler-1`: {
			edit("autoscaler", `"True"}]`, `"False"}], containerStatuses: [{name: autoscaler, state: {waiting: {reason: ImagePullBackOff, message: "no\e[2J"}}}]`),
		},
		`advice +rights +The autoscaler may not list/watch resourcequotas, list/watch nodes…headroom.yaml`: {deny("nodes", "resourcequotas")},
		`problem +rights .*create/patch endpointslices…serving-core.yaml`:                                  {deny("endpointslices")},
		`problem +settings +ConfigMap config-autoscaler: scaler-mode: "observer": .*counts as observe…-n knative-serving edit configmap config-autoscaler`: {
			edit("defaults", "Observe", "observer"),
		},
		`problem +settings +ConfigMap config-autoscaler: .*"stable-window"…edit configmap`:                {edit("defaults", "60s", "soon")},
		`problem +settings +Namespace shop: headroom.dev/scale-buffer: "two"…kubectl edit namespace shop`: {edit("namespace", `"2"`, "two")},
		`unchecked +settings .*no right…as a user who has`:                                                {func(i *install) { i.hidden = "namespaces" }},
		`problem +crd +Not installed, but the Revision shop/app-1 uses fibers…headroom.yaml`:              {without("pools")},
		`problem +crd .*drops status.homeRequestsPerSecond…headroom.yaml`:                                 {edit("pools", "homeRequestsPerSecond:", "other:")},
		`problem +sidecar +Not installed, but…sidecar.enabled`:                                            {without("sidecar")},
		`unchecked +sidecar .*no right…as a user who has`:                                                 {without("sidecar"), func(i *install) { i.hidden = "revisions" }},
		`problem +sidecar +The Deployment grant-sidecar has no ready Pod…describe pods`:                   {edit("sidecar", "readyReplicas: 1", "")},
		`problem +sidecar +CapacityGrants are not defined…fiberd's controller`:                            {without("grants")},
		`problem +sidecar +It can make no homes: .*image…edit configmap config-fibers`:                    {edit("homes", "@sha256", "")},
		`advice +sidecar +There is no config-fibers…headroom.yaml`:                                        {without("homes", "revision")},
		`problem +sidecar +It may not .* capacitygrants…headroom.yaml`:                                    {deny("capacitygrants")},
		`problem +sidecar +It may not get secrets fiber-caller…ClusterRole headroom-grant-sidecar`:        {deny("secrets")},
		`problem +sidecar +It may not get/update leases headroom-grant-sidecar…headroom.yaml`:             {deny("headroom-grant-sidecar")},
		`advice +explain +There is no Service headroom-explain…headroom.yaml`:                             {without("service", "role")},
		`advice +explain +No Role headroom-explain allows…headroom.yaml`:                                  {without("role")},
		`problem +explain +The Role headroom-explain allows more…headroom.yaml`: {
			edit("role", "rules:", "rules:\n- {apiGroups: [''], resources: [pods/proxy], verbs: [get]}"),
		},
		`problem +explain .* allows more…headroom.yaml`:                                 {without("service"), edit("role", "resourceNames:", "#")},
		`problem +metrics .*over TLS…METRICS_PROMETHEUS_TLS_CERT-`:                      {withVariable("METRICS_PROMETHEUS_TLS_CERT", "/tls.crt")},
		`problem +activators +0 of 1 are ready…port 8080`:                               {edit("activator", "True", "False")},
		`advice +activators +activator-1 is of Knative 1.21…Finish`:                     {edit("activator", "1.22.1", "1.21.2")},
		`advice +activators +With mesh-compatibility-mode: auto…no mesh.*PROBE_TIMEOUT`: {edit("network", "mesh-compatibility-mode: disabled", "")},
		`advice +activators +In a mesh…enable-mesh-pod-addressability`:                  {edit("network", "disabled", "enabled")},
		`advice +metrics +Knative exports no metrics…"metrics-protocol": "prometheus"`:  {edit("observability", "prometheus", "none")},
		`advice +metrics .*does not answer…rollout restart`:                             {port("9090", answer{err: errors.New("refused")})},
		`problem +metrics +autoscaler-1 has none of Headroom's…image`:                   {port("9090", answer{body: "kn_revision_pods_desired 1"})},
	} {
		i := healthy(t)
		for _, harm := range harms {
			harm(i)
		}
		output, err := i.examine(t)
		others := regexp.MustCompile(`(?m)^ok .*\n`).ReplaceAllString(output, "")
		wantMatch(t, others, nil, "^"+strings.Replace(want, "…", `.*\n +Fix: .*`, 1)+".*\n$")
		if fails := !strings.HasPrefix(want, "advice"); (err != nil) != fails {
			t.Errorf("%s: the command's error is %v", want, err)
		}
	}

	for name, harms := range map[string][]func(*install){
		"no fibers":           {without("pools", "sidecar", "grants", "homes", "revision")},
		"only past fibers":    {without("pools", "sidecar"), edit("revision", "annotations", "labels: {serving.knative.dev/routingState: reserve}, annotations")},
		"1.21 without slices": {release("1.21.2"), deny("endpointslices")},
		"overruled labels":    {release("0.3.0"), withVariable("HEADROOM_KNATIVE_VERSION", "1.22")},
		"pushed metrics":      {edit("observability", "prometheus", "grpc"), port("9090", answer{err: errors.New("refused")})},
	} {
		i := healthy(t)
		for _, harm := range harms {
			harm(i)
		}
		if output, err := i.examine(t); err != nil || strings.Contains(output, "Fix:") {
			t.Errorf("%s: got %v and:\n%s", name, err, output)
		}
	}
}

func TestDoctorAdvisesPacedRolloutsOnlyWhereTheyAreSafe(t *testing.T) {
	defer func(first release.Release) { release.FirstToSplitSafely = first }(release.FirstToSplitSafely)
	const gpus, paced = `nvidia.com/gpu: "4"`, `rollout-duration: "10", `
	known, mended := release.FirstToSplitSafely, release.Release{Major: 1, Minor: 23}
	for name, c := range map[string]struct {
		firstSafe                         release.Release
		version, offered, network, hidden string
		want                              string
	}{
		"1.21":          {known, "1.21.2", gpus, "", "", `ok .*not advised.* Knative 1.21 can panic.*\n`},
		"1.23":          {known, "1.23.0", `amd.com/gpu: "1"`, "", "", `ok .*not advised.* Knative 1.23 can panic.*\n`},
		"1.24":          {known, "1.24.0", `nvidia.com/mig-1g.5gb: "7"`, "", "", `ok .*not advised.*\n`},
		"set":           {known, "1.22.1", "", paced, "", `advice .*can panic.*\n +Fix: .*canaryTrafficPercent on an InferenceService.*\n`},
		"no GPUs":       {mended, "1.23.0", `cpu: "2", nvidia.com/gpu: "0"`, "", "", ``},
		"hidden nodes":  {known, "1.22.1", gpus, "", "nodes", `ok .*not advised.*\n`},
		"mended":        {mended, "1.23.0", gpus, "", "", `advice .*\n +Fix: .*patch configmap config-network .*"rollout-duration": "10".*\n`},
		"mended, set":   {mended, "1.23.0", gpus, paced, "", `ok .*paced.*\n`},
		"before a mend": {mended, "1.22.1", gpus, "", "", `ok .*not advised.*\n`},
		"unknown":       {mended, "devel", gpus, "", "", `ok .*not advised.* an unknown release .*\n`},
	} {
		t.Run(name, func(t *testing.T) {
			i := healthy(t)
			for object := range i.objects {
				i.edit(object, "1.22.1", c.version)
			}
			i.edit("network", "data: {mesh", "data: {"+c.network+"mesh")
			i.objects["node"] = `{apiVersion: v1, kind: Node, metadata: {name: one}, status: {allocatable: {` + c.offered + `}}}`
			i.hidden, release.FirstToSplitSafely = c.hidden, c.firstSafe
			output, err := i.examine(t)
			wantMatch(t, output, err, `\nok +activators .*\n`+c.want+`ok +explain `)
		})
	}
}

func TestDoctorNeedsKnativesNamespace(t *testing.T) {
	for namespace, want := range map[string]string{"serving": "serving has no Deployment autoscaler", "a; ls": "must be a namespace's name"} {
		if _, err := healthy(t).examine(t, "--system-namespace", namespace); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v", namespace, err)
		}
	}
}

func TestDoctorBoundsWhatATenantHasWritten(t *testing.T) {
	i, annotations := healthy(t), `"headroom.dev/$(a)\e[2J`+strings.Repeat("b", 900)+`": "; c", `
	for n := range 100 {
		annotations += fmt.Sprintf("headroom.dev/a%d: b, ", n)
	}
	i.edit("namespace", "annotations: {", "annotations: {"+annotations)
	output, err := i.examine(t, "-o", "json")
	if err == nil || strings.Contains(output, `\u001b`) || strings.Contains(output, strings.Repeat("b", 500)) ||
		strings.Count(output, `"fix"`) != 33 || strings.Count(output, `"fix": "kubectl edit namespace shop"`) != 33 || !strings.Contains(output, "Namespace shop: and 69 more") {
		t.Errorf("got %v and:\n%s", err, output)
	}
}
