package lampyr

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/internal/lampyr/routers"
	"github.com/headroom/headroom/test/kubetest"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

const (
	optIn    = `autoscaling.knative.dev/max-fibers: "1000", `
	router   = `{apiVersion: v1, kind: Pod, metadata: {namespace: lampyr-system, name: router}, status: {phase: Running}}`
	finished = `{type: Ready, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}`
	patch    = "patch revisions app-1 "
)

func revision(name string, limit int, annotations, ready string) string {
	return fmt.Sprintf(`{apiVersion: serving.knative.dev/v1, kind: Revision, status: {conditions: [{type: Ready, status: "%s"}]},
		metadata: {namespace: default, name: %s, uid: %[2]s, resourceVersion: "1", creationTimestamp: "2026-01-01T11:30:00Z",
		labels: {serving.knative.dev/routingState: active, serving.knative.dev/service: app, serving.knative.dev/configurationGeneration: "%[5]s"},
		annotations: {lampyr.dev/fiberd-template: zygote, autoscaling.knative.dev/max-scale: "%[3]d", %s}}}`, ready, name, limit, annotations, name[len(name)-1:])
}

func service(annotations string) string {
	return `{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {namespace: default, name: app, annotations: {` + annotations + `}}}`
}

func oldSpelling(revision string) string {
	return strings.Replace(revision, "max-scale", "maxScale", 1)
}

func recorded(value string) string {
	return `headroom.dev/limit: '{"version":1,"value":{` + value + `}}'`
}

func home(limit int, conditions string) []string {
	return []string{
		fmt.Sprintf(`{apiVersion: fiberd.io/v1alpha1, kind: CapacityGrant, metadata: {namespace: default, name: app-1, uid: grant},
			spec: {fibers: {max: %d}}, status: {conditions: [%s]}}`, limit, conditions),
		`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: default, name: fiberd-app-1, ownerReferences: [{uid: grant, controller: true}]},
			status: {replicas: 1, updatedReplicas: 1, availableReplicas: 1}}`,
	}
}

// created makes a Revision's record one that it has had since its creation, as a template's copy is.
func created(revision string) string {
	return strings.Replace(revision, "metadata: {", `metadata: {managedFields: [{manager: controller,
		fieldsV1: {"f:metadata": {"f:annotations": {"f:headroom.dev/limit": {}}}, "f:spec": {}}}], `, 1)
}

func started(t *testing.T, client kubetest.Client) *reconciler {
	c := newReconciler(kubetest.WithEvents(t.Context(), client), client.Clients, Options{RouterNamespace: "lampyr-system", Calm: time.Hour, LeaveAlone: 30 * time.Minute, Backoff: 10 * time.Minute})
	c.start(t.Context())
	kubetest.Await(t, func() bool {
		return errors.Join(c.revisions.Err(), c.services.Err(), c.grants.Err(), c.routers.Err(), c.defaults.Err()) == nil
	})
	return c
}

// playRound does what Run does every second, with the steps one after another.
func (r *reconciler) playRound(ctx context.Context, now time.Time) {
	r.distribute(r.sample(ctx, now), now, func(key types.NamespacedName) { _ = r.Reconcile(ctx, key.String()) })
}

// Each case is 15 s in which the router sheds 600 requests a second at 100 busy fibers.
func TestWrites(t *testing.T) {
	settled := optIn + recorded(`"limit":100`)
	changing := func(since string) string {
		return optIn + recorded(`"limit":500,"change":{"previous":"100","since":"2026-01-01T`+since+`Z"}`)
	}
	putBack := patch + `…max-scale":"100"…holdUntil\":\"2026-01-01T12:10:01Z\",\"failures\":1`
	ignored := []string{"create events …StateIgnored…Warning", patch + `…max-scale":"100"…"value\":{\"limit\":100,\"uid\":\"app-1\"}}`}
	forged := func(value string) []string {
		return append(home(100, finished), revision("app-1", 100, optIn+recorded(value), "True"))
	}
	const overdue = `"limit":100,"change":{"previous":"7","since":"2026-01-01T11:00:00Z"}`
	for name, c := range map[string]struct {
		objects        []string
		dryRun, broken bool
		writes         []string
	}{
		"raises the limit": {
			objects: append(home(100, finished), revision("app-1", 100, settled, "True")),
			writes:  []string{patch + `…max-scale":"1000"…previous\":\"100…"resourceVersion":"1"`, "create events …from 100 to 1000"},
		},
		"not in a dry run":               {objects: append(home(100, finished), revision("app-1", 100, optIn, "True")), dryRun: true},
		"not while its Service observes": {objects: append(home(100, finished), revision("app-1", 100, settled, "True"), service("headroom.dev/scaler-mode: observe"))},
		"nor with a misspelt mode there": {objects: append(home(100, finished), revision("app-1", 100, settled, "True"), service("headroom.dev/scaler_mode: stock"))},
		"nor with one of its own": {
			objects: append(home(100, finished), revision("app-1", 100, "scaler-mode: stock, "+settled, "True"), service("headroom.dev/scaler-mode: active")),
		},
		"not without a scrape":  {objects: append(home(100, finished), revision("app-1", 100, settled, "True")), broken: true},
		"not during an outage":  {objects: append(home(100, ""), revision("app-1", 100, settled, "True"))},
		"not without opting in": {objects: append(home(100, finished), revision("app-1", 100, "", "True"))},
		"not during a hold": {
			objects: append(home(100, finished), revision("app-1", 100, optIn+recorded(`"limit":100,"holdUntil":"2026-01-01T12:01:00Z"`), "True")),
		},
		"not with a bad ceiling": {
			objects: append(home(100, finished), revision("app-1", 100, `autoscaling.knative.dev/max-fibers: "5000"`, "True")),
			writes:  []string{"create events …max-fibers…InvalidSetting"},
		},
		"leaves someone else's limit": {
			objects: append(home(90, finished), revision("app-1", 90, settled, "True")),
			writes:  []string{"create events …from 100 to 90", patch + `…max-scale":"90"…holdUntil\":\"2026-01-01T12:30:01Z`},
		},
		"inherits": {
			objects: []string{revision("app-0", 2000, "", "True"), revision("app-1", 100, optIn, "Unknown")},
			writes:  []string{patch + `…max-scale":"1000"`, "create events …inherited from app-0"},
		},
		"opts in by its Service": {
			objects: append(home(100, finished), service(`headroom.dev/max-fibers: "700"`), revision("app-1", 100, recorded(`"limit":100`), "True")),
			writes:  []string{patch + `…max-scale":"700"`, "create events …from 100 to 700"},
		},
		"up to a locked ceiling": {
			objects: append(home(100, finished), revision("app-1", 100, settled, "True"), service("headroom.dev/scaler-mode: stock"),
				`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: knative-serving, name: config-autoscaler}, data: {max-fibers: "300", locked: "max-fibers, scaler-mode"}}`),
			writes: []string{"create events …locked max-fibers…SettingLocked", "create events …locked scaler-mode…SettingLocked", patch + `…max-scale":"300"`, "create events …from 100 to 300"},
		},
		"which its own annotation overrules": {
			objects: append(home(100, finished), service(`headroom.dev/max-fibers: "700"`), revision("app-1", 100, settled, "True")),
			writes:  []string{patch + `…max-scale":"1000"`, "create events"},
		},
		"or by its predecessor": {
			objects: []string{revision("app-0", 800, optIn+recorded(`"limit":800`), "True"), revision("app-1", 100, "", "Unknown")},
			writes:  []string{patch + `…max-scale":"800"…maxFibers\":\"1000`, "create events …inherited from app-0"},
		},
		"which has it from another": {
			objects: []string{revision("app-0", 800, recorded(`"limit":800,"maxFibers":"900"`), "True"), revision("app-1", 100, "", "Unknown")},
			writes:  []string{patch + `…max-scale":"800"…maxFibers\":\"900`, "create events"},
		},
		"unless the Service says off": {
			objects: append(home(100, finished), service(`headroom.dev/max-fibers: "off"`), revision("app-1", 100, recorded(`"limit":100,"maxFibers":"900"`), "True")),
		},
		"inherits a maxScale, and keeps that spelling": {
			objects: []string{oldSpelling(revision("app-0", 600, "", "True")), oldSpelling(revision("app-1", 200, optIn, "Unknown"))},
			writes:  []string{patch + `…maxScale":"600"…previous\":\"200`, "create events …from 200 to 600"},
		},
		"keeps to a home's ports": {
			objects: []string{revision("app-0", 4000, "", "True"), revision("app-1", 100, `autoscaling.knative.dev/max-fibers: "4096"`, "Unknown")},
			writes:  []string{patch + `…max-scale":"2768"`, "create events"},
		},
		"finishes after a restart": {
			objects: append(home(500, finished), revision("app-1", 500, changing("11:00:00"), "True")), writes: []string{patch + `…"value\":{\"limit\":500,\"uid\":\"app-1\"}}`},
		},
		"waits for Lampyr": {objects: append(home(100, finished), revision("app-1", 500, changing("11:59:00"), "True"))},
		"but not for ever": {
			objects: append(home(100, finished), revision("app-1", 500, changing("11:56:00"), "True")), writes: []string{"create events …not in force after 4m", putBack},
		},
		"puts a refused change back": {
			objects: append(home(500, `{type: Ready, status: "False", reason: Forbidden, message: no binding}`), revision("app-1", 500, changing("11:59:59"), "True")),
			writes:  []string{"create events …Forbidden: no binding…Warning", putBack},
		},
		"ignores a template's record": {objects: []string{created(revision("app-1", 100, optIn+recorded(overdue), "True"))}, writes: ignored},
		"without opting in too":       {objects: []string{created(revision("app-1", 100, recorded(overdue), "True"))}, writes: ignored[:1]},
		"and another Revision's":      {objects: forged(`"limit":500,"uid":"app-0"`), writes: ignored},
		"negative failures":           {objects: forged(overdue + `,"failures":-1`), writes: ignored},
		"a hold without end":          {objects: forged(`"limit":100,"holdUntil":"9999-01-01T00:00:00Z"`), writes: ignored},
		"a change in the future":      {objects: forged(`"limit":100,"change":{"since":"9999-01-01T00:00:00Z"}`), writes: ignored},
		"a long record":               {objects: forged(`"limit":100` + strings.Repeat(" ", 5000)), writes: ignored},
		"no limit to put back":        {objects: forged(`"limit":100,"change":{"previous":"many"}`), writes: ignored},
		"a Revision that is not Lampyr's": {
			objects: []string{strings.Replace(revision("app-1", 100, recorded(overdue), "True"), "lampyr.dev/", "", 1)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := kubetest.New(t, append(c.objects, router)...)
			controller := started(t, client)
			controller.DryRun = c.dryRun
			for second := 1; second <= 15; second++ {
				controller.scrape = func(context.Context, *corev1.Pod) (routers.Scrape, error) {
					if c.broken && second%5 == 0 {
						return nil, errors.New("timeout")
					}
					return routers.Scrape{types.NamespacedName{Namespace: "default", Name: "app-1"}: {Busy: 100, Shed: 600 * float64(second)}}, nil
				}
				now := noon.Add(time.Duration(second) * time.Second)
				controller.playRound(t.Context(), now)
			}
			client.Want(t, c.writes...)
		})
	}
}
