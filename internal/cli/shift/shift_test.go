package shift

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/apis"
	"knative.dev/pkg/logging"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	listers "knative.dev/serving/pkg/client/listers/serving/v1"
	"knative.dev/serving/pkg/reconciler/route/traffic"

	"github.com/headroom/headroom/test/kubetest"
)

const (
	knative = "serving.knative.dev/v1"
	ready   = `status: {conditions: [{type: Ready, status: "True"}]}`
)

var (
	services    = servingv1.SchemeGroupVersion.WithResource("services")
	routes      = servingv1.SchemeGroupVersion.WithResource("routes")
	revisions   = servingv1.SchemeGroupVersion.WithResource("revisions")
	autoscalers = schema.GroupVersionResource{Group: "autoscaling.internal.knative.dev", Version: "v1alpha1", Resource: "podautoscalers"}
	ingresses   = schema.GroupVersionResource{Group: "networking.internal.knative.dev", Version: "v1alpha1", Resource: "ingresses"}
)

func serviceWith(spec, latest string) *servingv1.Service {
	s := &servingv1.Service{TypeMeta: metav1.TypeMeta{APIVersion: knative, Kind: "Service"}, ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app", ResourceVersion: "7"}}
	s.Spec.Traffic, s.Status.Traffic = parse(spec), parse(spec)
	s.Status.LatestReadyRevisionName, s.Status.LatestCreatedRevisionName = latest, latest
	for i, t := range s.Status.Traffic {
		s.Status.Traffic[i].RevisionName = cmp.Or(t.RevisionName, latest)
	}
	return s
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// world has the Service app, whose latest Revision is v3, and no controllers: a test plays their part.
type world struct {
	*testing.T
	kubetest.Client
	Shift
	cancel func()
	// waits are called in turn, one each time that the command tells of a wait.
	waits  []func()
	answer answer
}

type answer struct {
	rest.ResponseWrapper
	body string
	err  error
}

func (a answer) DoRaw(context.Context) ([]byte, error) { return []byte(a.body), a.err }

var forbidden = apierrors.NewForbidden(schema.GroupResource{Resource: "things"}, "", errors.New("no right"))

func newWorld(t *testing.T, spec string) *world {
	object := func(version, kind, name, labels, rest string) string {
		return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {namespace: shop, name: %s, uid: %[3]s, labels: {%s}}, %s}`, version, kind, name, labels, rest)
	}
	objects := []string{
		asJSON(serviceWith(spec, "v3")), object(knative, "Route", "app", "", ready), object(knative, "Route", "bare", "", ready),
		object(ingresses.GroupVersion().String(), "Ingress", "app", "", ready), object(knative, "Revision", "foreign", "serving.knative.dev/service: other", ready),
		object(inferenceServices.GroupVersion().String(), inferenceService, "chat", "", "spec: {predictor: {}}"),
		object("v1", "Pod", "autoscaler", "app: autoscaler", strings.Replace(ready, "{", "{phase: Running, ", 1)),
	}
	for _, name := range []string{"v1", "v2", "v3"} {
		objects = append(objects, object(knative, "Revision", name, "serving.knative.dev/service: app", ready), object(autoscalers.GroupVersion().String(), "PodAutoscaler", name, "", ready))
	}
	w := &world{T: t, Client: kubetest.New(t, objects...), answer: answer{err: forbidden}}
	w.Shift = Shift{Clients: w.Client.Clients, Namespace: "shop", Name: "app", To: "v1", Percent: 100, Timeout: 10 * time.Second, Poll: time.Millisecond}
	w.Progress = func(line string) {
		if strings.HasPrefix(line, "Waiting") && len(w.waits) > 0 {
			w.waits[0]()
			w.waits = w.waits[1:]
		}
	}
	w.Core.PrependProxyReactor("*", func(clienttesting.Action) (bool, rest.ResponseWrapper, error) { return true, w.answer, nil })
	// The fake knows no dry runs, and its actions do not show them. The first patch of the traffic is one.
	checked := false
	w.PrependReactor("patch", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		dry := !checked && action.GetResource() != revisions
		checked = checked || dry
		return dry, &unstructured.Unstructured{}, nil
	})
	return w
}

// patch changes an object as someone else would, so that it is not among the command's writes.
func (w *world) patch(resource schema.GroupVersionResource, name, change string) {
	w.Helper()
	patch := asJSON(kubetest.Decode[map[string]any](w.T, change))
	if _, _, err := clienttesting.ObjectReaction(w.Tracker())(clienttesting.NewPatchAction(resource, "shop", name, types.MergePatchType, []byte(patch))); err != nil {
		w.Fatal(err)
	}
}

func (w *world) annotate(resource schema.GroupVersionResource, name, key, value string) {
	w.patch(resource, name, fmt.Sprintf(`{metadata: {annotations: {%q: %q}}}`, key, value))
}

func (w *world) warmed(name, percent string) func() {
	return func() { w.annotate(autoscalers, name, "headroom.dev/warm", percent) }
}

func (w *world) route(status string) func() {
	return func() { w.patch(routes, "app", `{status: {traffic: `+asJSON(parse(status))+`}}`) }
}

func (w *world) split(spec string) func() {
	return func() { w.patch(services, "app", `{spec: {traffic: `+asJSON(parse(spec))+`}}`) }
}

func (w *world) deploy() { w.patch(services, "app", `{status: {latestCreatedRevisionName: v4}}`) }

func (w *world) schedule(r *traffic.Rollout) {
	w.annotate(ingresses, "app", "networking.internal.knative.dev/rollout", asJSON(r))
}

// underKServe makes the Service the predictor of chat.
func (w *world) underKServe(canary, rolledOut, previous string) {
	w.Name = "chat"
	w.patch(services, "app", `{metadata: {labels: {serving.kserve.io/inferenceservice: chat, component: predictor},
		ownerReferences: [{kind: InferenceService, name: chat, controller: true}]}}`)
	w.patch(inferenceServices, "chat", fmt.Sprintf(`{spec: {predictor: {canaryTrafficPercent: %s}},
		status: {components: {predictor: {latestRolledoutRevision: %q, previousRolledoutRevision: %q}}}}`, canary, rolledOut, previous))
}

func (w *world) run() string {
	ctx, cancel := context.WithCancel(w.Context())
	defer cancel()
	w.cancel = cancel
	outcome, err := w.Shift.Run(ctx)
	if err != nil {
		return "error: " + err.Error()
	}
	return outcome
}

// want runs the command. In the outcome and the writes, … stands for any text.
func (w *world) want(outcome string, writes ...string) {
	w.Helper()
	got := w.run()
	rest := got
	for part := range strings.SplitSeq(outcome, "…") {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			w.Errorf("got %q, want %q", got, outcome)
			break
		}
	}
	w.Want(w.T, writes...)
}

const check, move = "patch services app", `patch services app {"metadata":{"resourceVersion":"7"},"spec":{"traffic":`

func warms(revision, value string) string {
	return "patch revisions " + revision + ` …warm-for-percentage":` + value + "}"
}

func TestItWarmsMovesAndCleansUp(t *testing.T) {
	w := newWorld(t, "=100")
	w.waits = []func(){
		func() { w.patch(autoscalers, "v1", `{status: {desiredScale: 4, actualScale: 1}}`) },
		func() {
			w.Want(t, check, warms("v1", `"100"`))
			w.warmed("v1", "100")()
		},
		func() {
			w.Want(t, move+asJSON(parse("v1=100")))
			w.route("v1=100")()
		},
	}
	w.want("The traffic of app is now v1 100%.\nA new deploy gets no traffic until", warms("v1", "null"))
}

func TestLoweringWarmsTheOthers(t *testing.T) {
	w := newWorld(t, "v1=25 v2=25 =50")
	w.To, w.Percent = "v3", 20
	w.annotate(revisions, "v2", warmFor, "10")
	w.waits = []func(){w.warmed("v1", "40"), w.warmed("v2", "40"), w.route("v1=40 v2=40 v3=20")}
	w.want("is now v1 40%, v2 40%, v3 20%.", check, warms("v1", `"40"`), warms("v2", `"40"`), move, warms("v1", "null"), warms("v2", `"10"`))
}

func TestAMoveThatDoesNotComeAbout(t *testing.T) {
	for outcome, happens := range map[string]func(*world){
		"interrupted": func(w *world) { w.cancel() },
		"after 1ns, the autoscaler has yet to call v1 warm for 100%": func(w *world) {
			w.Timeout = 1
			w.warmed("v1", "30")()
		},
		"someone else has changed the traffic of the Service app": func(w *world) {
			w.split("v2=100")()
			w.warmed("v1", "100")()
		},
		"the Revision v1 is not ready: ExitCode1": func(w *world) {
			w.patch(revisions, "v1", `{status: {conditions: [{type: Ready, status: "False", reason: ExitCode1}]}}`)
		},
		"no right": func(w *world) { w.Fail("get", "podautoscalers", forbidden) },
	} {
		t.Run(outcome, func(t *testing.T) {
			w := newWorld(t, "=100")
			w.annotate(revisions, "v1", warmFor, "30")
			w.waits = []func(){func() { happens(w) }}
			w.want("error: …"+outcome+"…No traffic was moved", check, warms("v1", `"100"`), warms("v1", `"30"`))
		})
	}
}

func TestANewLatestRevisionEndsIt(t *testing.T) {
	w := newWorld(t, "v1=100")
	w.To, w.waits = Latest, []func(){func() {
		w.patch(services, "app", `{status: {latestReadyRevisionName: v4, latestCreatedRevisionName: v4}}`)
	}}
	w.want("another latest Revision…No traffic was moved", check, warms("v3", `"100"`), warms("v3", "null"))
}

func TestTheWarmingOfOthersStays(t *testing.T) {
	w := newWorld(t, "=100")
	w.Percent = 50
	w.annotate(revisions, "v1", warmFor, "80")
	w.waits = []func(){w.warmed("v1", "80"), w.route("v1=50 v3=50")}
	w.want("is now v1 50%, v3 50%", check, move)

	w = newWorld(t, "=100")
	w.Percent, w.waits = 50, []func(){func() {
		w.annotate(revisions, "v1", warmFor, "70")
		w.cancel()
	}}
	w.want("interrupted", check, warms("v1", `"50"`))
}

func TestAFailedCleanUpNamesTheCommand(t *testing.T) {
	w := newWorld(t, "=100")
	w.waits = []func(){func() { w.Fail("get", "revisions", forbidden) }}
	w.want(`v1 may still be kept warm…kubectl -n shop annotate --overwrite revision v1 "`+warmFor+`-"`, check, warms("v1", `"100"`))
}

func TestWritesThatFailOnce(t *testing.T) {
	for name, made := range map[string]bool{"a conflict": false, "a lost answer": true} {
		t.Run(name, func(t *testing.T) {
			w, calls, writes := newWorld(t, "=100"), 0, []string{check, move}
			w.NoWarm, w.waits = true, []func(){w.route("v1=100")}
			w.PrependReactor("patch", "services", func(clienttesting.Action) (bool, runtime.Object, error) {
				if calls++; calls == 2 && made {
					w.split("v1=100")()
					return true, nil, apierrors.NewTimeoutError("lost", 0)
				}
				return calls == 2, nil, apierrors.NewConflict(services.GroupResource(), "app", errors.New("changed"))
			})
			if !made {
				writes = append(writes, move)
			}
			w.want("is now v1 100%", writes...)
		})
	}
}

func TestAChangeJustBeforeTheWriteIsKept(t *testing.T) {
	w := newWorld(t, "=100")
	w.waits = []func(){func() {
		w.warmed("v1", "100")()
		// This is the last that is read before the write.
		w.PrependReactor("get", "podautoscalers", func(clienttesting.Action) (bool, runtime.Object, error) {
			w.split("v2=100")()
			w.patch(services, "app", `{metadata: {generation: 2}}`)
			return false, nil, nil
		})
	}}
	w.want("someone else has changed…No traffic was moved", check, warms("v1", `"100"`), warms("v1", "null"))
}

func TestAfterTheWrite(t *testing.T) {
	for outcome, happens := range map[string]func(*world){
		"someone else has changed": func(w *world) { w.split("v2=100")() },
		"after 1ns, the Route is not ready yet": func(w *world) {
			w.Timeout = 1
			w.route("v1=100")()
			w.patch(routes, "app", `{metadata: {generation: 2}}`)
		},
		"the Route has failed: gone": func(w *world) {
			w.patch(routes, "app", `{spec: {traffic: [{revisionName: v1, percent: 100}]}, status: {conditions: [{type: Ready, status: "False", message: gone}]}}`)
		},
	} {
		t.Run(outcome, func(t *testing.T) {
			w := newWorld(t, "=100")
			w.waits = []func(){w.warmed("v1", "100"), func() { happens(w) }}
			w.want(outcome+"…has not been taken back", check, warms("v1", `"100"`), move, warms("v1", "null"))
		})
	}
}

func TestRefusals(t *testing.T) {
	const refused = "connection refused"
	for outcome, c := range map[string]struct {
		set    func(*world)
		writes []string
	}{
		`in the namespace shop: …"v9" not found`: {set: func(w *world) { w.To = "v9" }},
		"foreign does not belong to app":         {set: func(w *world) { w.To = "foreign" }},
		"no Knative Service ap,":                 {set: func(w *world) { w.Name = "ap" }},
		"the Route bare has no Service":          {set: func(w *world) { w.Name = "bare" }},
		"no Revision of app has been ready":      {set: func(w *world) { w.patch(services, "app", `{status: null}`) }},
		"the Revision v1 is not ready: Deploying": {set: func(w *world) {
			w.patch(revisions, "v1", `{status: {conditions: [{type: Ready, status: Unknown, reason: Deploying}]}}`)
		}},
		"no right":                              {func(w *world) { w.Fail("patch", "services", forbidden) }, []string{check}},
		"its scaler-mode is observe; --no-warm": {func(w *world) { w.answer = answer{body: `{"decisions": {"v1": {"mode": "observe"}}}`} }, []string{check}},
		"since it is not Headroom…--no-warm":    {func(w *world) { w.answer = answer{body: refused, err: apierrors.NewServiceUnavailable(refused)} }, []string{check}},
		"the Namespace has locked warm-for-percentage; --no-warm": {func(w *world) {
			w.answer = answer{body: `{"decisions": {"v1": {"mode": "active", "settings": [{"name": "warm-for-percentage", "lockedBy": "Namespace"}]}}}`}
		}, []string{check}},
		"its class is hpa…--no-warm": {func(w *world) { w.annotate(autoscalers, "v1", "autoscaling.knative.dev/class", "hpa") }, []string{check}},
	} {
		t.Run(outcome, func(t *testing.T) {
			w := newWorld(t, "=100")
			c.set(w)
			w.want("error: …"+outcome, c.writes...)
		})
	}
}

func TestADryRun(t *testing.T) {
	w := newWorld(t, "=100")
	w.DryRun, w.Percent = true, 30
	w.want("Would move from v3 100% to v1 30%, v3 70%.\nWould first warm v1 30%.\nWould set spec.traffic of the Service app to "+asJSON(parse("=70 v1=30")), check)
}

func TestCanaryTrafficPercent(t *testing.T) {
	for name, c := range map[string]struct {
		rolledOut, previous, to string
		percent                 int64
		deploying               bool
		want                    string
	}{
		"back after a promotion":  {"v3", "v2", "v2", 100, false, "canaryTrafficPercent of the InferenceService chat to 0.\nA new deploy gets no traffic until canaryTrafficPercent"},
		"partly back":             {"v3", "v2", "v2", 30, false, "chat to 70."},
		"back from a canary":      {"v2", "v1", "v2", 100, false, "chat to 0."},
		"raising a canary":        {"v2", "v1", "v3", 40, false, "chat to 40."},
		"a promotion":             {"v2", "v1", Latest, 100, false, "chat to null."},
		"staying, in a deploy":    {"v3", "v2", "v3", 100, true, "chat to 0."},
		"too far back":            {"v3", "v2", "v1", 100, false, "only to v2 and v3: for v1, put its spec back into the InferenceService chat"},
		"too far behind a canary": {"v2", "v1", "v1", 100, false, "only to v2 and v3"},
		"back, in a deploy":       {"v3", "v2", "v2", 100, true, "only to v3 now"},
		"a canary in a deploy":    {"v2", "v1", "v3", 100, true, "use --to @latest"},
		"a part of the only one":  {"v3", "", "v3", 50, false, "no other Revision than v3"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "=100")
			w.underKServe("null", c.rolledOut, c.previous)
			if w.To, w.Percent, w.DryRun = c.to, c.percent, true; c.deploying {
				w.deploy()
			}
			if got := w.run(); !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestItEditsTheInferenceServiceByEitherName(t *testing.T) {
	const edit = `patch inferenceservices chat …"spec":{"predictor":{"canaryTrafficPercent":0}}}`
	for _, name := range []string{"chat", "app"} {
		w := newWorld(t, "=100")
		w.underKServe("100", "v3", "v2")
		w.Name, w.To, w.waits = name, "v2", []func(){w.warmed("v2", "100"), w.route("v2=100")}
		w.want("is now v2 100%", edit, warms("v2", `"100"`), edit, warms("v2", "null"))
	}
}

func TestKServeHasTakenARolloutForEnded(t *testing.T) {
	const edit, stepBack = "patch inferenceservices chat", `patch inferenceservices/status chat {"status":{"components":{"predictor":{"latestRolledoutRevision":"v2"}}}}`
	for _, allowed := range []bool{true, false} {
		w := newWorld(t, "=100")
		w.underKServe("null", "v3", "v2")
		w.patch(routes, "app", `{status: {conditions: [{type: Ready, status: Unknown, reason: RolloutInProgress}]}}`)
		w.PrependReactor("patch", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return !allowed && action.GetSubresource() == "status", nil, forbidden
		})
		w.To, w.NoWarm, w.waits = "v2", true, []func(){w.route("v2=100"), func() { w.patch(routes, "app", "{"+ready+"}") }}
		w.want("is now v2 100%", edit, edit, stepBack)
	}
}

// knativePanics runs Knative's own code for one pass over a Route.
func knativePanics(t *testing.T, spec targets, latest string, schedule *traffic.Rollout) (panicked bool) {
	indexer := func(objects ...any) cache.Indexer {
		indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
		if err := indexer.Replace(objects, ""); err != nil {
			t.Fatal(err)
		}
		return indexer
	}
	configuration, route := &servingv1.Configuration{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, &servingv1.Route{}
	configuration.Status.LatestReadyRevisionName = latest
	var all []any
	for _, name := range []string{"v1", "v2", "v3", "v4"} {
		revision := &servingv1.Revision{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"serving.knative.dev/configuration": "app"}}}
		revision.Status.SetConditions(apis.Conditions{{Type: apis.ConditionReady, Status: corev1.ConditionTrue}})
		all = append(all, revision)
	}
	for _, target := range spec {
		if followsLatest(target) {
			target.ConfigurationName = "app"
		}
		route.Spec.Traffic = append(route.Spec.Traffic, target)
	}
	config, err := traffic.BuildTrafficConfiguration(listers.NewConfigurationLister(indexer(configuration)), listers.NewRevisionLister(indexer(all...)), route)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { panicked = recover() != nil }()
	config.BuildRollout().Step(logging.WithLogger(t.Context(), zap.NewNop().Sugar()), schedule, 0)
	return false
}

// rolling is a schedule in which the older Revision has a percentage left.
func rolling(older, newer string, left, total int) *traffic.Rollout {
	return &traffic.Rollout{Configurations: []*traffic.ConfigurationRollout{{
		ConfigurationName: "app", Percent: total, Revisions: []traffic.RevisionRollout{{RevisionName: older, Percent: left}, {RevisionName: newer, Percent: total - left}},
	}}}
}

func TestItNeverMakesKnativePanic(t *testing.T) {
	if !knativePanics(t, parse("=50 v1=50"), "v3", rolling("v2", "v3", 1, 100)) {
		t.Fatal("Knative no longer panics: mend release.FirstToSplitSafely")
	}
	for _, spec := range []string{"=100", "=100#new", "v1=50 =50", "=40#new v3=30 v1=30", "v3=30 =40 v1=30", "=2 v3=98", "=0#new v3=50 v2=50"} {
		for _, to := range []string{"v1", "v2", "v3", Latest} {
			for _, percent := range []int64{0, 1, 2, 50, 98, 99, 100} {
				// The rollout is under way, or begins between the command's read and its write.
				for older, newer := range map[string]string{"v2": "v3", "v3": "v4"} {
					w, total := newWorld(t, spec), int(parse(spec).rolledOut(newer))
					if total < 2 {
						continue
					} else if newer == "v4" {
						w.deploy()
					} else {
						w.schedule(rolling(older, newer, total-1, total))
					}
					w.service, w.To, w.Percent = "app", to, percent
					p, err := w.plan(t.Context())
					if err != nil && percent == 100 || err == nil && knativePanics(t, p.traffic, newer, rolling(older, newer, 1, total)) {
						t.Errorf("%d%% to %s from %q, in a rollout to %s: got %q and %v", percent, to, spec, newer, format(p.traffic), err)
					}
				}
			}
		}
	}
}

func TestOnlyARolloutKeepsASplitFromChanging(t *testing.T) {
	const refusal, split = "wait for the end, or give one Revision all the traffic", "to v2 50%, v3 50%"
	for name, c := range map[string]struct {
		set  func(*world)
		want string
	}{
		"not yet reconciled": {func(w *world) { w.patch(services, "app", `{metadata: {generation: 2}}`) }, refusal},
		"under KServe": {func(w *world) {
			w.underKServe("null", "v2", "v1")
			w.schedule(rolling("v2", "v3", 40, 100))
		}, refusal},
		"a hidden Ingress": {func(w *world) { w.Fail("get", "ingresses", forbidden) }, "looking for a gradual rollout"},
		"at rest": {func(w *world) {
			w.schedule(&traffic.Rollout{Configurations: []*traffic.ConfigurationRollout{{Percent: 100, Revisions: []traffic.RevisionRollout{{RevisionName: "v3", Percent: 100}}}}})
		}, split},
		"a failed deploy": {func(w *world) {
			w.patch(services, "app", `{status: {latestCreatedRevisionName: v1}}`)
			w.patch(revisions, "v1", `{status: {conditions: [{type: Ready, status: "False"}]}}`)
		}, split},
	} {
		w := newWorld(t, "=100")
		c.set(w)
		w.To, w.Percent, w.DryRun = "v2", 50, true
		if got := w.run(); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
