package virtual

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	eventrecord "k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/retry"
	deploymentinformer "knative.dev/pkg/client/injection/kube/informers/apps/v1/deployment"
	filteredfactory "knative.dev/pkg/client/injection/kube/informers/factory/filtered"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/network"
	"knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"
	"knative.dev/serving/pkg/activator"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	apiconfig "knative.dev/serving/pkg/apis/config"
	"knative.dev/serving/pkg/apis/serving"
	"knative.dev/serving/pkg/client/injection/ducks/autoscaling/v1alpha1/podscalable"
	"knative.dev/serving/pkg/reconciler/configuration"
	"knative.dev/serving/pkg/reconciler/labeler"
	revisionreconciler "knative.dev/serving/pkg/reconciler/revision"
	"knative.dev/serving/pkg/reconciler/route"
	"knative.dev/serving/pkg/reconciler/serverlessservice"
	servicereconciler "knative.dev/serving/pkg/reconciler/service"

	"github.com/headroom/headroom/internal/knative/autoscaler"
	"github.com/headroom/headroom/test/internal/fakeapi"
)

// setUpProcess changes globals, most of which would reach outside a bubble.
var setUpProcess = sync.OnceFunc(func() {
	utilruntime.Must(os.Setenv(system.NamespaceEnvKey, "knative-serving"))
	callerCertificate()     // Its dates are by the real clock.
	debug.SetGCPercent(800) // A run makes much garbage, and keeps little.
	// One of the ErrorHandlers sleeps until a millisecond after the last error, which it dates by the real clock.
	utilruntime.ErrorHandlers = nil
	// Knative waits this long after a conflict, and chance would reorder what follows.
	retry.DefaultRetry.Jitter = 0
	// Before it scales to zero, Knative asks whether the activator is in the path. It has put it there by then.
	network.DialWithBackOff = func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			if _, err := http.ReadRequest(bufio.NewReader(server)); err == nil {
				_, _ = io.WriteString(server, "HTTP/1.0 200 OK\r\n\r\n"+activator.Name)
			}
		}()
		return client, nil
	}
})

const longestTimeoutSeconds = 24 * 60 * 60

// webhookContext holds Knative's default configuration, which is costly to make for each object.
var webhookContext = sync.OnceValue(func() context.Context {
	config := apiconfig.FromContextOrDefaults(context.Background())
	config.Autoscaler.AllowZeroInitialScale, config.Defaults.MaxRevisionTimeoutSeconds = true, longestTimeoutSeconds
	return apiconfig.ToContext(context.Background(), config)
})

// configMaps returns Knative's, with its defaults but for an initial-scale of 0 and long timeouts being allowed, and the Scenario's settings.
func (c *cluster) configMaps() (all []*corev1.ConfigMap) {
	for _, name := range []string{"autoscaler", "defaults", "deployment", "domain", "features", "gc", "logging", "network", "observability"} {
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: system.Namespace(), Name: "config-" + name}}
		cm.Data = map[string]map[string]string{
			"deployment": {"queue-sidecar-image": "dev.local/queue"}, "autoscaler": {"allow-zero-initial-scale": "true"},
			"defaults": {"max-revision-timeout-seconds": fmt.Sprint(longestTimeoutSeconds)},
			"network":  {"rollout-duration": fmt.Sprint(c.Cluster.RolloutDuration.Seconds())},
		}[name]
		if name == "autoscaler" {
			maps.Copy(cm.Data, c.Cluster.Settings)
		}
		all = append(all, cm)
	}
	return all
}

func (c *cluster) putConfigMaps() {
	for _, cm := range c.configMaps() {
		c.api.Put(cm)
	}
}

// process is the context of a program that has been through Knative's injection.
// That makes every informer of the test's binary, so the context notes which ones the program takes.
type process struct {
	context.Context
	name    string
	watcher configmap.Watcher

	mu        sync.Mutex
	informers []controller.Informer
}

func (c *cluster) newProcess(ctx context.Context, client fakeapi.Client) *process {
	ctx = filteredfactory.WithSelectors(c.api.Connect(ctx, client), serving.RevisionUID)
	for _, inject := range injection.Default.GetInformerFactories() {
		ctx = inject(ctx)
	}
	for _, inject := range injection.Default.GetInformers() {
		ctx, _ = inject(ctx)
	}
	for _, inject := range injection.Default.GetFilteredInformers() {
		ctx, _ = inject(ctx)
	}
	ctx = controller.WithEventRecorder(logging.WithLogger(ctx, zap.NewNop().Sugar()), &eventrecord.FakeRecorder{})
	return &process{Context: ctx, name: client.Name, watcher: configmap.NewStaticWatcher(c.configMaps()...)}
}

func (p *process) Value(key any) any {
	value := p.Context.Value(key)
	if typed, ok := value.(interface {
		Informer() cache.SharedIndexInformer
	}); ok {
		p.mu.Lock()
		defer p.mu.Unlock()
		if informer := controller.Informer(typed.Informer()); !slices.Contains(p.informers, informer) {
			p.informers = append(p.informers, informer)
		}
	}
	return value
}

// startInformers returns false if the process has ended meanwhile.
func (p *process) startInformers() bool {
	p.mu.Lock()
	informers := p.informers
	p.mu.Unlock()
	wait, err := controller.RunInformers(p.Done(), informers...)
	if err != nil {
		wait()
	}
	return err == nil
}

// workers is so many that no key waits for one. Which key did would be left to chance.
const workers = 16

// run runs controllers that are in a team until the process ends. A panic ends only its reconciliation, so that other runs go on.
func (p *process) run(controllers []*controller.Impl, onPanic func(fault any)) {
	for i, impl := range controllers {
		impl.Reconciler = &orderly{Reconciler: impl.Reconciler, impl: impl, name: p.name + impl.Name, onPanic: onPanic}
		// They stop one after the other, for the reason that stopAll gives.
		ctx, stop := context.WithCancel(context.WithoutCancel(p.Context))
		context.AfterFunc(p.Context, func() { time.AfterFunc(fakeapi.Latency(p.name, i), stop) })
		go func() { _ = impl.RunContext(ctx, workers) }() // Only a controller's own election can fail.
	}
}

// stopping is shared by all runs, as the number of processors is.
var stopping sync.Mutex

// stopAll ends a run's processes. A work queue that shuts down spins until another of its goroutines has run.
// Without an idle processor for that one, the spinning would take a third of all the time.
func stopAll(stop context.CancelFunc) {
	stopping.Lock()
	defer stopping.Unlock()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2))
	stop()
	time.Sleep(time.Minute) // The bubble must not end while anything sleeps.
}

// orderly takes the chance out of a controller. If two handlers add a key at one instant, a worker may or may
// not come between them, and so reconcile twice or once. Here the worker first puts the key back and waits.
type orderly struct {
	controller.Reconciler
	impl    *controller.Impl
	name    string
	waited  sync.Map
	onPanic func(fault any)
}

func (o *orderly) Reconcile(ctx context.Context, key string) error {
	defer func() {
		if fault := recover(); fault != nil {
			o.onPanic(fault)
		}
	}()
	if _, waited := o.waited.LoadAndDelete(key); waited {
		return o.Reconciler.Reconcile(ctx, key)
	}
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return err
	}
	o.waited.Store(key, true)
	o.impl.EnqueueKey(name.AsNamespacedName())
	time.Sleep(fakeapi.Latency(o.name, key))
	// Any other answer would reset the key's backoff, or add to it. No run lasts this long.
	return controller.NewRequeueAfter(1000 * time.Hour)
}

// startController runs Knative's controller.
func (c *cluster) startController() {
	p := c.newProcess(c.ctx, fakeapi.Client{Name: "controller"})
	var controllers []*controller.Impl
	for _, construct := range []injection.ControllerConstructor{
		servicereconciler.NewController, configuration.NewController, revisionreconciler.NewController,
		route.NewController, labeler.NewController, serverlessservice.NewController,
	} {
		controllers = append(controllers, construct(withScalables(p), p.watcher))
	}
	team := autoscaler.NewTeam(&reconciler.LeaderAwareFuncs{}, controllers)
	go func() {
		if p.startInformers() {
			utilruntime.Must(team.Promote(reconciler.UniversalBucket(), nil))
		}
		p.run(controllers, func(fault any) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.outcome.ControllerPanic = fmt.Sprint(fault)
		})
	}()
}

// withScalables shows Deployments as Knative's duck type. Its own informer for that leaves a goroutine behind.
func withScalables(ctx context.Context) context.Context {
	return context.WithValue(ctx, podscalable.Key{}, scalables{deploymentinformer.Get(ctx).Informer()})
}

type scalables struct{ deployments cache.SharedIndexInformer }

func (s scalables) Get(_ context.Context, resource schema.GroupVersionResource) (cache.SharedIndexInformer, cache.GenericLister, error) {
	return s.deployments, cache.NewGenericLister(scalableIndexer{s.deployments.GetIndexer()}, resource.GroupResource()), nil
}

type scalableIndexer struct{ cache.Indexer }

func (i scalableIndexer) GetByKey(key string) (any, bool, error) {
	object, exists, err := i.Indexer.GetByKey(key)
	if d, ok := object.(*appsv1.Deployment); ok {
		object = &autoscalingv1alpha1.PodScalable{
			ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name},
			Spec:       autoscalingv1alpha1.PodScalableSpec{Replicas: d.Spec.Replicas, Selector: d.Spec.Selector},
		}
	}
	return object, exists, err
}
