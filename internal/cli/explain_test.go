package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/headroom/headroom/internal/cli/explain"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/test/kubetest"
)

type answer struct {
	body string
	err  error
}

func (a answer) DoRaw(context.Context) ([]byte, error)       { return []byte(a.body), a.err }
func (answer) Stream(context.Context) (io.ReadCloser, error) { return nil, errors.ErrUnsupported }

// decided is the answer with some members of its decisions.
func decided(members string) answer { return answer{body: `{"decisions": {` + members + `}}`} }

// proxied has a client's requests through the API server's proxy answered by the name of the Service or the Pod.
func proxied(client kubetest.Client, ask func(name string) answer) kube.Clients {
	client.Core.PrependProxyReactor("*", func(action clienttesting.Action) (bool, rest.ResponseWrapper, error) {
		return true, ask(action.(clienttesting.ProxyGetAction).GetName()), nil
	})
	return client.Clients
}

// inRollout is a Service on its way from app-2 to app-3, with the autoscalers one and two behind headroom-explain.
func inRollout(t *testing.T, ask func(name string) answer) connector {
	return connected(connection{Clients: proxied(rolloutObjects(t), ask), namespace: "shop"})
}

func rolloutObjects(t *testing.T) kubetest.Client {
	objects := []string{`{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {namespace: shop, name: app},
		status: {latestCreatedRevisionName: app-3, traffic: [{revisionName: app-2, percent: 100}]}}`}
	for i, state := range []struct {
		condition    string
		asked, ready int
	}{{`status: "True"`, 0, 0}, {`status: "True"`, 20, 15}, {`status: Unknown, reason: Deploying`, 12, 5}} {
		meta := fmt.Sprintf(`metadata: {namespace: shop, name: app-%d, uid: uid-%[1]d, labels: {serving.knative.dev/service: app, serving.knative.dev/revision: app-%[1]d}}`, i+1)
		objects = append(objects,
			fmt.Sprintf(`{apiVersion: serving.knative.dev/v1, kind: Revision, %s, status: {conditions: [{type: Ready, %s}]}}`, meta, state.condition),
			fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, %s, spec: {replicas: %d}, status: {readyReplicas: %d}}`, meta, state.asked, state.ready))
	}
	for _, pod := range []string{"one", "two"} {
		objects = append(objects, `{apiVersion: v1, kind: Pod, metadata: {namespace: knative-serving, name: `+pod+`, labels: {app: autoscaler}},
			status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`)
	}
	return kubetest.New(t, objects...)
}

// These are the autoscaler's decisions as released. Later versions must still read them.
const (
	ofOne = `"uid-2": {"autoscaler": "one", "pods": {"metric": "concurrency", "load": 10, "panicLoad": 13.5, "target": 0.7, "demand": 20, "total": 20}}`
	ofTwo = `"uid-3": {"autoscaler": "two", "waitingFor": "12 pods, with 5 pods ready", "warnings": [{"reason": "InheritanceLimited", "message": "no\u001b[2Jroom"}],
		"pods": {"metric": "concurrency", "target": 0.7, "noData": true, "floor": 15, "floorReason": "inherited from app-2",
			"buffer": 2, "bufferReason": "scale-buffer", "total": 12, "bound": "room", "boundReason": "quota limit (pods)"}}`
)

var (
	notFound = answer{err: apierrors.NewNotFound(schema.GroupResource{}, "")}
	refused  = answer{
		`{"kind": "Status", "code": 503, "message": "error trying to reach service: dial tcp 10.0.0.1:8010: connect: connection refused"}`, apierrors.NewServiceUnavailable(""),
	}
)

func TestExplain(t *testing.T) {
	cluster := inRollout(t, func(string) answer { return decided(ofOne + "," + ofTwo) })
	output, err := execute(newExplain(cluster), "", "app")
	if diff := cmp.Diff(`Service app in shop

app-3: 0% of the traffic, not ready (Deploying)
  Load           -  no metrics; target 0.7 a pod
  Demand         0
  Floor         15  inherited from app-2
  Buffer        +2  scale-buffer
  Bound         12  room: quota limit (pods)
  Pods          12  5 ready
  Waiting  for 12 pods, with 5 pods ready
  Warning  InheritanceLimited: no [2Jroom

app-2: 100% of the traffic, ready
  Load       10.00  requests at once, 13.50 in the panic window; target 0.7 a pod
  Demand        20  the load needs 15; the rest is panic mode, a delayed or gradual scale-down, or activation-scale
  Pods          20  15 ready

Older Revisions without traffic or pods: 1. --all shows them.
`, output); err != nil || diff != "" {
		t.Errorf("%v; output (-want +got):\n%s", err, diff)
	}

	output, err = execute(newExplain(cluster), "", "app", "-o", "json", "--all")
	var service explain.Service
	if err != nil || json.Unmarshal([]byte(output), &service) != nil || len(service.Revisions) != 3 ||
		service.Revisions[0].Decision.Autoscaler != "two" || service.Revisions[2].NoDecision == "" {
		t.Errorf("%v: %s", err, output)
	}
}

// explainManifests returns the Role and the Service that explain needs.
func explainManifests(t *testing.T) (role, service string) {
	text, err := os.ReadFile("../../config/200-explain.yaml")
	if err != nil {
		t.Fatal(err)
	}
	role, service, _ = strings.Cut(string(text), "\n---\n")
	return role, service
}

func TestTheRoleAllowsJustWhatExplainAsks(t *testing.T) {
	client := rolloutObjects(t)
	clients := proxied(client, func(string) answer { return decided(ofOne + "," + ofTwo) })
	client.Fail("*", "pods", forbidden)
	_, err := execute(newExplain(connected(connection{Clients: clients, namespace: "shop"})), "", "app", "--system-namespace", "serving")
	requests := slices.DeleteFunc(client.Core.Actions(), func(action clienttesting.Action) bool {
		_, proxied := action.(clienttesting.ProxyGetAction)
		return !proxied
	})
	if err != nil || len(requests) != 1 {
		t.Fatalf("got %v after %v", err, requests)
	}
	asked := requests[0].(clienttesting.ProxyGetAction)
	role, serviceText := explainManifests(t)
	if diff := cmp.Diff([]rbacv1.PolicyRule{{
		APIGroups: []string{""}, Resources: []string{asked.GetResource().Resource + "/proxy"}, Verbs: []string{"get"},
		ResourceNames: []string{utilnet.JoinSchemeNamePort(asked.GetScheme(), asked.GetName(), asked.GetPort())},
	}}, kubetest.Decode[rbacv1.Role](t, role).Rules); diff != "" || asked.GetNamespace() != "serving" {
		t.Errorf("in %s (-asked +granted):\n%s", asked.GetNamespace(), diff)
	}
	service := kubetest.Decode[corev1.Service](t, serviceText)
	if ports := service.Spec.Ports; service.Name != asked.GetName() || len(ports) != 1 || fmt.Sprint(ports[0].Port) != asked.GetPort() || ports[0].TargetPort.String() != asked.GetPort() {
		t.Errorf("The Service is %+v", service)
	}
}

func TestExplainAsksThePodsIfTheServiceFails(t *testing.T) {
	for _, failure := range []answer{notFound, refused, {err: forbidden}} {
		answers := map[string]answer{"headroom-explain": failure, "one": refused, "two": decided(ofOne + "," + ofTwo)}
		output, err := execute(newExplain(inRollout(t, func(name string) answer { return answers[name] })), "", "app")
		wantMatch(t, output, err, `Floor +15(?s:.*)Load +10.00`)
	}
}

func TestExplainTellsATenantWhatTheServiceLacks(t *testing.T) {
	for cause, failure := range map[string]answer{"The Role headroom-explain": {err: forbidden}, "headroom.yaml": notFound, "is not Headroom": refused} {
		client := rolloutObjects(t)
		client.Fail("*", "pods", forbidden)
		_, err := execute(newExplain(connected(connection{Clients: proxied(client, func(string) answer { return failure }), namespace: "shop"})), "", "app")
		if text := fmt.Sprint(err); !strings.Contains(text, cause) || strings.Contains(text, "The Role") != apierrors.IsForbidden(failure.err) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestExplainNamesAReplicaThatDoesNotAnswer(t *testing.T) {
	cluster := inRollout(t, func(string) answer {
		return answer{body: `{"decisions": {` + ofOne + `}, "failures": ["asking two: timeout"]}`}
	})
	for _, args := range [][]string{{"app"}, {}} {
		output, err := execute(newExplain(cluster), "", args...)
		if fmt.Sprint(err) != "asking two: timeout" {
			t.Errorf("%v: got %v", args, err)
		} else if len(args) > 0 {
			wantMatch(t, output, nil, `could not be asked(?s:.*)Load +10.00`)
		}
	}
}

func TestExplainShowsWhatItCanWithoutTheAutoscaler(t *testing.T) {
	for cause, failure := range map[string]answer{
		"asking one on port 8010: it is not Headroom": refused,
		"The Role headroom-explain":                   {err: forbidden},
		"i/o timeout":                                 {`{"kind": "Status", "message": "dial tcp: i/o timeout"}`, apierrors.NewServiceUnavailable("")},
	} {
		output, err := execute(newExplain(inRollout(t, func(string) answer { return failure })), "", "app")
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(output, "20  15 ready") {
			t.Errorf("got %v, want %q, after:\n%s", err, cause, output)
		}
	}
}

func TestWatchPrintsChangesButNotEveryLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var polls atomic.Int32
		command := newExplain(inRollout(t, func(string) answer {
			n := polls.Add(1)
			return decided(ofTwo + fmt.Sprintf(`, "uid-2": {"pods": {"load": %d, "total": %d}, "waits": {"requests": %[1]d}, "auto": {"margin": %[1]d}}`, n, 20+n/5))
		}))
		ctx, cancel := context.WithTimeout(t.Context(), 7*watchPeriod+time.Second)
		defer cancel()
		command.SetContext(ctx)
		output, err := execute(command, "", "app", "--watch")
		if err != nil || polls.Load() != 8 || strings.Count(output, "Service app") != 2 {
			t.Errorf("%v after %d polls:\n%s", err, polls.Load(), output)
		}
	})
}

func TestPluginsUseTheirHostsName(t *testing.T) {
	for program, want := range map[string]string{"/bin/kubectl-headroom": "kubectl headroom", "kn-headroom.exe": "kn headroom", "headroom": "headroom"} {
		output, err := execute(New(program), "", "explain", "--help")
		wantMatch(t, output, err, `\n  `+want+` explain \[SERVICE\](?s:.*)--context(?s:.*)--kubeconfig`)
	}
}

func TestCheckCommand(t *testing.T) {
	output, err := execute(New("headroom"), "", "check", "-f", "../../config")
	wantMatch(t, output, err, `^No problems. Objects checked: 3;`)

	example, _ := os.ReadFile("../../config/examples/fiber-service.yaml")
	output, err = execute(New("headroom"), string(bytes.ReplaceAll(example, []byte("scale-buffer"), []byte("scalebuffer"))),
		"check", "-f", "-", "-f", filepath.Join(t.TempDir(), "absent.yaml"), "-f", t.TempDir())
	if err == nil || err.Error() != "problems found: 3" {
		t.Errorf("got %v", err)
	}
	wantMatch(t, output, nil, `no such file.*\n.*has no .yaml.*\nstandard input:12: .*did you mean autoscaling.knative.dev/scale-buffer\?\nObjects checked: 1;.*\n$`)

	output, _ = execute(New("headroom"), string(bytes.ReplaceAll(example, []byte("scale-buffer"), []byte("scalebuffer"))), "check", "-f", "-", "-o", "json")
	wantMatch(t, output, nil, `^{\s+"checked": 1,\s+"skipped": 0,\s+"problems": \[\s+{\s+"file": "standard input",\s+"line": 12,\s+"message": "Service`)
}

func TestExplainSaysWhatAutoHasLearned(t *testing.T) {
	next := time.Date(2026, 3, 2, 15, 0, 0, 0, time.Local).Format(time.RFC3339)
	output, err := execute(newExplain(inRollout(t, func(string) answer {
		return decided(`"uid-2": {"waits": {"percent": 0.834}, "auto": {"serviceSeconds": 29.9, "startupSeconds": 240, "margin": 1.2,
			"seasons": [{"periodSeconds": 3600, "next": "` + next + `", "rise": 61.24}]}}`)
	})), "", "app")
	if want := `
  Waited   an estimated 0.83% of the last hour's requests
  Learned  a request takes 29.9 s, a start-up 4 min; 1.20 times as many requests have waited as it expected
  Season   of 60 min; next, the load rises by up to 61.2 on Mon at 15:00:00
`; !strings.Contains(output, want) {
		t.Errorf("%v; the output is\n%s", err, output)
	}
}

func TestExplainShowsTheProfile(t *testing.T) {
	output, err := execute(newExplain(inRollout(t, func(string) answer {
		return decided(`"uid-2": {"profile": {"usualSeconds": 29.9, "longestSeconds": 74, "startupSeconds": 240}}`)
	})), "", "app")
	wantMatch(t, output, err, `\n  Profile  a request takes 29.9 s, the longest lately 74 s, and a start-up 4 min\n`)
}

func TestExplainShowsGaugesAndTheNextWindow(t *testing.T) {
	opens := time.Date(2026, 3, 2, 9, 0, 0, 0, time.Local)
	output, err := execute(newExplain(inRollout(t, func(string) answer {
		return decided(`"uid-2": {"gauges": [{"name": "queue", "target": 4, "sum": 37, "pods": 3}, {"name": "cache", "target": 0.8}],
			"schedule": {"opens": "` + opens.Format(time.RFC3339) + `", "begins": "` + opens.Add(-5*time.Minute).Format(time.RFC3339) + `"}}`)
	})), "", "app")
	wantMatch(t, output, err, `Gauge +37  queue over 3 pods; target 4 a pod\n  Gauge +-  cache from no pod.*\n  Window   the next opens on Mon 2 Mar at 09:00 .*; scaling for it begins 5 min earlier\n`)
}

const observing = `{"pods": {"metric": "concurrency", "load": -1e-15, "target": 0.7, "demand": 20, "total": 20}, "mode": "observe",
	"settings": [{"name": "scaler-mode", "value": "observe", "level": "Namespace"}], "warnings": [{"reason": "InvalidSetting"}],
	"waits": {"requests": 1000, "waited": 50, "percent": 4, "recent": 100}, "cost": {"since": "2026-03-02T15:00:00Z", "podHours": 40, "sparePods": 4.5, "sparePodHours": 9},
	"ifActive": {"pods": {"demand": 20, "buffer": 3, "bufferReason": "auto", "total": 23}, "waits": {"requests": 1000, "waited": 5, "percent": 0.4, "recent": 100},
		"cost": {"since": "2026-03-02T15:00:00Z", "podHours": 46, "sparePods": 7.5, "sparePodHours": 15}}}`

func TestExplainSetsObserveBesideActive(t *testing.T) {
	output, err := execute(newExplain(inRollout(t, func(string) answer { return decided(`"uid-2": ` + observing) })), "", "app")
	wantMatch(t, output, err, `ready; stock decides \(scaler-mode: observe\)\n  Load        0.00 (?s:.*)Spare +4.5 .*\n  Cost     40.00 pod-hours since .*, 9.00 of them spare\n`+
		`  Waited   an estimated 5.00% .* 4.00% (?s:.*)scaler-mode: observe, from the Namespace\n\n  An estimate .*\n  Pods     demand 20 \+ buffer 3 \(auto\) = 23\n(?s:.*)46.00 pod-hours.*\n.* 0.50% `)
}

func TestOverview(t *testing.T) {
	var objects []string
	for _, namespace := range []string{"shop", "lab"} {
		objects = append(objects,
			`{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {namespace: `+namespace+`, name: app}, status: {traffic: [{revisionName: app-1, percent: 100}]}}`,
			`{apiVersion: serving.knative.dev/v1, kind: Revision, metadata: {namespace: `+namespace+`, name: app-1, uid: `+namespace+`, labels: {serving.knative.dev/service: app}},
				spec: {containers: [{resources: {limits: {nvidia.com/gpu: "2"}}}]}, status: {desiredReplicas: 20}}`)
	}
	clients := proxied(kubetest.New(t, objects...), func(string) answer { return decided(`"shop": ` + observing) })
	cluster := connected(connection{Clients: clients, namespace: "lab"})
	output, err := execute(newExplain(cluster), "", "-A")
	wantMatch(t, output, err, `^NAMESPACE .*\nlab +app +- +20 +- .*\nshop +app +observe +20 +4.5 +9.0 +4.00% +23 pods, 0.40% waited +InvalidSetting\n`)
	output, err = execute(newExplain(cluster), "")
	wantMatch(t, output, err, `^NAMESPACE .*\nlab .*\n\n`)
}

// active is a Decision with its waits, their seconds and its pod-hours since a day in March, and the same for stock.
func active(day int, ours, stock [3]float64) string {
	gain := func(g [3]float64) string {
		return fmt.Sprintf(`"waits": {"requests": 1000, "waited": %g, "seconds": %g, "percent": %g, "recent": 100}, "cost": {"since": %q, "podHours": %g}`,
			g[0], g[1], g[0]/10, time.Date(2026, 3, day, 15, 0, 0, 0, time.Local).Format(time.RFC3339), g[2])
	}
	return `{"mode": "active", ` + gain(ours) + `, "ifStock": {"pods": {"total": 17}, ` + gain(stock) + `}}`
}

func TestExplainSetsStockBesideActive(t *testing.T) {
	for _, c := range []struct {
		ours [3]float64
		want string
	}{
		{[3]float64{10, 20, 46}, `90 fewer requests waited, 180 s less waiting, 6.00 pod-hours spent\n\n`},
		{[3]float64{105, 210, 42}, `5 more requests waited, 10 s more waiting, 2.00 pod-hours spent\n\n`},
		{[3]float64{150, 200, 30}, `50 more requests waited, 0 s less waiting, 10.00 pod-hours saved\n +That is negative`},
		{[3]float64{90, 300, 40}, `10 fewer requests waited, 100 s more waiting, 0.00 pod-hours saved\n +That is negative`},
		{[3]float64{100, 200, 50}, `0 fewer requests waited, 0 s less waiting, 10.00 pod-hours spent\n +That is negative`},
	} {
		output, err := execute(newExplain(inRollout(t, func(string) answer { return decided(`"uid-2": ` + active(2, c.ours, [3]float64{100, 200, 40})) })), "", "app")
		wantMatch(t, output, err, `An estimate for stock Knative\n  Pods     17\n(?s:.*)40.00 pod-hours since 2 Mar 15:00.*\n.* 10.00% .*\n  Gain     `+c.want)
	}
}

func TestOverviewSumsUpTheGain(t *testing.T) {
	var objects []string
	for namespace, gpus := range map[string]string{"shop": "2", "lab": "0"} {
		objects = append(objects, `{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {namespace: `+namespace+`, name: app}, status: {traffic: [{revisionName: app-2, percent: 100}]}}`)
		for _, n := range []string{"1", "2"} {
			objects = append(objects, `{apiVersion: serving.knative.dev/v1, kind: Revision, spec: {containers: [{resources: {limits: {nvidia.com/gpu: "`+gpus+`"}}}]},
				metadata: {namespace: `+namespace+`, name: app-`+n+`, uid: `+namespace+n+`, labels: {serving.knative.dev/service: app}}}`)
		}
	}
	clients := proxied(kubetest.New(t, objects...), func(string) answer {
		return decided(`"shop1": ` + active(1, [3]float64{0, 0, 10}, [3]float64{300, 900, 12}) + `, "shop2": ` + active(3, [3]float64{10, 20, 46}, [3]float64{100, 200, 40}) +
			`, "lab2": ` + active(2, [3]float64{50, 70, 5}, [3]float64{20, 30, 8}))
	})
	cluster := connected(connection{Clients: clients, namespace: "lab"})
	output, err := execute(newExplain(cluster), "", "-A")
	wantMatch(t, output, err, `IF STOCK\* .*\nlab .*\nshop +app +active .* 1.00% +17 pods, 10.00% waited +-\n\n`+
		`Against stock Knative since 1 Mar 15:00\*: 360 fewer requests waited, 1040 s less waiting, 8.00 GPU-hours spent, 3.00 pod-hours saved.\n`+
		`The gain is negative for app in lab: 30 more requests waited, 40 s more waiting, 3.00 pod-hours saved.\n\n`)
	output, err = execute(newExplain(cluster), "")
	wantMatch(t, output, err, `\nThe gain is negative in all: `)
	output, err = execute(newExplain(cluster), "", "-o", "json")
	wantMatch(t, output, err, `\n  "saved": {\s+"since": "2026-03-02T[^"]+",\s+"requests": -30,\s+"waitSeconds": -40,\s+"gpuHours": 0,\s+"podHours": 3,\s+"negative": true`)
}

func TestExplainNamesAModeThatCannotBeRead(t *testing.T) {
	misspelt := strings.Replace(observing, `"level"`, `"unreadable": "scaler_mode: \"stock\"", "level"`, 1)
	output, err := execute(newExplain(inRollout(t, func(string) answer { return decided(`"uid-2": ` + misspelt) })), "", "app")
	wantMatch(t, output, err, `Setting  scaler-mode: observe, from the Namespace, where scaler_mode: "stock" cannot be read\n`)
}

func TestExplainNamesTheLocks(t *testing.T) {
	output, err := execute(newExplain(inRollout(t, func(string) answer {
		return decided(`"uid-2": {"settings": [{"name": "scale-buffer-max", "value": "2", "level": "ConfigMap", "lockedBy": "Namespace"}, {"name": "scaler-mode", "lockedBy": "ConfigMap"}]}`)
	})), "", "app")
	wantMatch(t, output, err, `  Setting  scale-buffer-max: 2, from the ConfigMap; locked by the Namespace\n  Setting  scaler-mode: the default; locked by the ConfigMap\n`)
}
