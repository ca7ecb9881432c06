// Package cluster is the autoscaler's view of the cluster. It turns informer caches into
// what a scaling.World provides, and shapes what Knative's KPA reconciler reads and writes.
package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	ingressinformer "knative.dev/networking/pkg/client/injection/informers/networking/v1alpha1/ingress"
	netconfig "knative.dev/networking/pkg/config"
	deploymentinformer "knative.dev/pkg/client/injection/kube/informers/apps/v1/deployment/filtered"
	podinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/pod/filtered"
	"knative.dev/pkg/configmap"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	asconfig "knative.dev/serving/pkg/autoscaler/config"
	"knative.dev/serving/pkg/autoscaler/config/autoscalerconfig"
	painformer "knative.dev/serving/pkg/client/injection/informers/autoscaling/v1alpha1/podautoscaler"
	revisioninformer "knative.dev/serving/pkg/client/injection/informers/serving/v1/revision"
	routeinformer "knative.dev/serving/pkg/client/injection/informers/serving/v1/route"

	"github.com/headroom/headroom/internal/knative/placement"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// Index names. Their keys are namespace/name.
const byRevision, byConfiguration = "revision", "configuration"

// byOwner is an index whose keys are UIDs.
const byOwner = "owner"

// Scalers is what this replica knows first-hand.
type Scalers interface {
	// Report returns the latest decision for a Revision that this replica scales, or nil.
	Report(types.NamespacedName) *decide.Report
	// Owns reports whether this replica is the one to scale a Revision.
	Owns(types.NamespacedName) bool
}

// View reads the cluster.
type View struct {
	// ReadGauges, if set before then, tells the gauges of scale-on over some pods.
	ReadGauges func([]*corev1.Pod, settings.Floors, time.Time) []decide.Gauge

	// Pools, quotas and nodes need rights that stock Knative lacks, so they may be unreadable.
	Pools  *kube.Cache[v1alpha1.FiberPool]
	quotas *kube.Cache[corev1.ResourceQuota]
	nodes  nodeBook
	// limitRanges and runtimeClasses need such rights too. They tell what admission adds to a pod.
	limitRanges    *kube.Cache[corev1.LimitRange]
	runtimeClasses *kube.Cache[nodev1.RuntimeClass]
	// refusals has the Events about pods that could not be created.
	refusals *kube.Cache[corev1.Event]
	// activators has the Endpoints of their Service.
	activators     *kube.Cache[corev1.Endpoints] //nolint:staticcheck // Stock's rights include them in every supported release.
	activatorCount atomic.Int32
	// namespaces has only their settings.
	namespaces *kube.Cache[corev1.Namespace]

	autoscalers, pods, deployments, revisions, routes, ingresses cache.SharedIndexInformer

	scalers         Scalers
	config          atomic.Pointer[config]
	rolloutDuration atomic.Int64
	history         *utilcache.Expiring

	// parsed has each Revision's *parsed.
	parsed sync.Map
	// claims has the lastClaim of each Revision that this replica scales.
	claims sync.Map
	// books has the *book of each namespace with a quota or a spare-limit.
	books sync.Map
	// spareLimits has the parsedLimit of each Namespace with settings.
	spareLimits sync.Map

	listenersMu sync.RWMutex
	listeners   []func(types.NamespacedName)
}

// config is config-autoscaler, as Knative and as Headroom read it.
type config struct {
	knative  *autoscalerconfig.Config
	defaults settings.Settings
	data     map[string]string
}

// NewView sets up the injected informers, which must not be running yet.
func NewView(ctx context.Context, watcher configmap.Watcher, scalers Scalers) (*View, error) {
	clients, all := kube.Injected(ctx), metav1.ListOptions{}
	core := clients.Kube.CoreV1()
	v := &View{
		Pools:          kube.FiberPools.In(clients.Dynamic, "").Cache(all),
		quotas:         kube.NewCache[corev1.ResourceQuota]("resourcequotas", core.ResourceQuotas(""), all),
		limitRanges:    kube.NewCache[corev1.LimitRange]("limitranges", core.LimitRanges(""), all),
		runtimeClasses: kube.NewCache[nodev1.RuntimeClass]("runtimeclasses.node.k8s.io", clients.Kube.NodeV1().RuntimeClasses(), all),
		autoscalers:    painformer.Get(ctx).Informer(),
		pods:           podinformer.Get(ctx, serving.RevisionUID).Informer(),
		deployments:    deploymentinformer.Get(ctx, serving.RevisionUID).Informer(),
		revisions:      revisioninformer.Get(ctx).Informer(),
		routes:         routeinformer.Get(ctx).Informer(),
		ingresses:      ingressinformer.Get(ctx).Informer(),
		scalers:        scalers,
		history:        utilcache.NewExpiring(),
	}
	v.nodes.cache, v.nodes.surveys = kube.NewCache[corev1.Node]("nodes", core.Nodes(), all), utilcache.NewExpiring()
	v.nodes.cache.Trim = placement.TrimNode
	v.nodes.watchOutsiders(core)
	v.watchRefusals(core)
	v.watchActivators(core)
	v.namespaces = kube.NewCache[corev1.Namespace]("namespaces", core.Namespaces(), all)
	v.namespaces.Trim = trimNamespace
	v.setAutoscalerConfig(&corev1.ConfigMap{})
	watcher.Watch(asconfig.ConfigName, v.setAutoscalerConfig)
	watcher.Watch(netconfig.ConfigMapName, v.setNetworkConfig)

	kube.OnChange(v.deployments, v.deploymentChanged)
	v.watchAccounts()
	v.watchLevels()
	kube.OnChange(v.routes, v.routeChanged)
	kube.OnChange(v.ingresses, v.ingressChanged)
	kube.OnChange(v.revisions, v.revisionChanged)
	kube.OnChange(v.autoscalers, v.autoscalerChanged)
	v.Pools.OnChange(func(pool *v1alpha1.FiberPool) { v.announce(pool.Namespace, pool.Name) })
	return v, errors.Join(
		v.autoscalers.AddIndexers(cache.Indexers{byOwner: indexOwner}),
		v.pods.AddIndexers(cache.Indexers{byRevision: byLabel(serving.RevisionLabelKey), unschedulable: indexUnschedulable}),
		v.deployments.AddIndexers(cache.Indexers{byRevision: byLabel(serving.RevisionLabelKey)}),
		v.revisions.AddIndexers(cache.Indexers{byConfiguration: byLabel(serving.ConfigurationLabelKey)}),
		v.routes.AddIndexers(cache.Indexers{byRevision: byTarget(revisionName), byConfiguration: byTarget(configurationName)}),
		v.pods.SetTransform(trim(asLeaving)),
		v.deployments.SetTransform(trim(trimDeployment)),
		v.revisions.SetTransform(trim(trimRevision)),
		v.routes.SetTransform(trim(trimRoute)),
		v.ingresses.SetTransform(trim(trimIngress)),
	)
}

// Start runs the optional caches, and gives them a moment so that the first decisions can use them.
func (v *View) Start(ctx context.Context) {
	go v.Pools.Run(ctx)
	go v.quotas.Run(ctx)
	go v.limitRanges.Run(ctx)
	go v.runtimeClasses.Run(ctx)
	go v.nodes.cache.Run(ctx)
	go v.namespaces.Run(ctx)
	go v.nodes.outsiders.Run(ctx)
	go v.nodes.homes.Run(ctx)
	go v.refusals.Run(ctx)
	go v.activators.Run(ctx)
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) {
		return v.Pools.Answered() && v.quotas.Answered() && v.limitRanges.Answered() && v.runtimeClasses.Answered() && v.nodes.cache.Answered(), nil
	})
	// These may say that a Revision is not Headroom's to decide, and stock's rights include them.
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return v.namespaces.Answered(), nil })
}

// OnChange registers f, before the informers start, to hear of each Revision
// whose levels of settings, Routes, FiberPool, siblings, room, Claim or reserved annotations have changed.
func (v *View) OnChange(f func(types.NamespacedName)) {
	v.listenersMu.Lock()
	defer v.listenersMu.Unlock()
	v.listeners = append(v.listeners, f)
}

func (v *View) announce(namespace, revision string) {
	v.listenersMu.RLock()
	defer v.listenersMu.RUnlock()
	for _, f := range v.listeners {
		f(types.NamespacedName{Namespace: namespace, Name: revision})
	}
}

func (v *View) setAutoscalerConfig(cm *corev1.ConfigMap) {
	next := &config{data: cm.Data}
	next.defaults, _ = settings.FromConfigMap(cm.Data) // The decision reconciler reports the problems.
	var err error
	if next.knative, err = asconfig.NewConfigFromMap(cm.Data); err != nil {
		next.knative = v.config.Load().knative // Knative logs the error, and keeps its last values too.
	}
	v.config.Store(next)
}

func (v *View) setNetworkConfig(cm *corev1.ConfigMap) {
	if network, err := netconfig.NewConfigFromMap(cm.Data); err == nil {
		v.rolloutDuration.Store(int64(network.RolloutDurationSecs) * int64(time.Second))
	}
}

// Autoscaler returns a Revision's PodAutoscaler, or nil.
func (v *View) Autoscaler(key types.NamespacedName) *autoscalingv1alpha1.PodAutoscaler {
	return get[autoscalingv1alpha1.PodAutoscaler](v.autoscalers, key)
}

// AutoscalerOf returns the PodAutoscaler of the Revision that has a UID, or nil.
func (v *View) AutoscalerOf(revision types.UID) *autoscalingv1alpha1.PodAutoscaler {
	for _, pa := range kube.ByIndex[autoscalingv1alpha1.PodAutoscaler](v.autoscalers.GetIndexer(), byOwner, string(revision)) {
		return pa
	}
	return nil
}

// Revision returns a Revision, without its containers, or nil.
func (v *View) Revision(key types.NamespacedName) *servingv1.Revision {
	return get[servingv1.Revision](v.revisions, key)
}

// Pods returns a Revision's pods.
func (v *View) Pods(key types.NamespacedName) []*corev1.Pod {
	return kube.ByIndex[corev1.Pod](v.pods.GetIndexer(), byRevision, key.String())
}

// Pod returns one of Knative's pods, or nil.
func (v *View) Pod(key types.NamespacedName) *corev1.Pod { return get[corev1.Pod](v.pods, key) }

// Probe returns once it has read from each cache that a decision uses.
func (v *View) Probe(key types.NamespacedName) {
	for _, informer := range []cache.SharedIndexInformer{v.autoscalers, v.pods, v.deployments, v.revisions, v.routes, v.ingresses} {
		get[struct{}](informer, key)
	}
	v.Pools.Get(key.Namespace, key.Name)
	v.quotas.Get(key.Namespace, key.Name)
}

// Deployment returns the few fields that are cached of a Revision's Deployment, or nil.
func (v *View) Deployment(key types.NamespacedName) *appsv1.Deployment {
	for _, deployment := range kube.ByIndex[appsv1.Deployment](v.deployments.GetIndexer(), byRevision, key.String()) {
		return deployment
	}
	return nil
}

func (v *View) deploymentsIn(namespace string) []*appsv1.Deployment {
	return kube.ByIndex[appsv1.Deployment](v.deployments.GetIndexer(), cache.NamespaceIndex, namespace)
}

func (v *View) revisionsOf(namespace, configuration string) []*servingv1.Revision {
	return kube.ByIndex[servingv1.Revision](v.revisions.GetIndexer(), byConfiguration, namespace+"/"+configuration)
}

func get[T any](informer cache.SharedIndexInformer, key types.NamespacedName) *T {
	object, _, _ := informer.GetStore().GetByKey(key.String())
	found, _ := object.(*T)
	return found
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// revisionOf returns the Revision that a pod or a Deployment belongs to.
func revisionOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetLabels()[serving.RevisionLabelKey]}
}

func indexOwner(object any) ([]string, error) {
	if owner := metav1.GetControllerOfNoCopy(object.(metav1.Object)); owner != nil && owner.UID != "" {
		return []string{string(owner.UID)}, nil
	}
	return nil, nil
}

func byLabel(label string) cache.IndexFunc {
	return func(object any) ([]string, error) {
		o := object.(metav1.Object)
		return []string{o.GetNamespace() + "/" + o.GetLabels()[label]}, nil
	}
}
