package main

import (
	"fmt"
	"os"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"knative.dev/networking/pkg/apis/networking"
	netv1alpha1 "knative.dev/networking/pkg/apis/networking/v1alpha1"
	netclient "knative.dev/networking/pkg/client/clientset/versioned"
	configinformer "knative.dev/pkg/configmap/informer"
	"knative.dev/pkg/system"
	"knative.dev/serving/pkg/apis/autoscaling"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	asresources "knative.dev/serving/pkg/reconciler/autoscaling/resources"
	revisionconfig "knative.dev/serving/pkg/reconciler/revision/config"
	revisionresources "knative.dev/serving/pkg/reconciler/revision/resources"

	"github.com/headroom/headroom/test/internal/kit"
)

// One Revision in busyEvery has a pod and a steady load.
const busyEvery = 20

// fleet writes the objects that Knative's controller and Kubernetes would, for Services with one Revision each.
type fleet struct {
	*kit.Cluster
	networking netclient.Interface
	config     *revisionconfig.Config
	namespaces int
	size       int
}

func newFleet(c *kit.Cluster, namespaces int) *fleet {
	c.Check(os.Setenv(system.NamespaceEnvKey, kit.System))
	store, watcher := revisionconfig.NewStore(zap.NewNop().Sugar()), configinformer.NewInformedWatcher(c.Kube, kit.System)
	store.WatchConfigs(watcher)
	c.Check(watcher.Start(nil))
	f := &fleet{Cluster: c, networking: netclient.NewForConfigOrDie(c.Config), config: store.Load(), namespaces: namespaces}
	for i := 0; i < namespaces*busyEvery; i += busyEvery {
		c.Kubectl("create", "namespace", f.key(i).Namespace)
		c.Kubectl("-n", f.key(i).Namespace, "create", "serviceaccount", "default")
	}
	return f
}

func (f *fleet) key(i int) types.NamespacedName {
	// A run of busyEvery shares a namespace, so that the busy ones are spread evenly.
	return types.NamespacedName{Namespace: fmt.Sprint("tenant-", i/busyEvery%f.namespaces), Name: fmt.Sprintf("app%d-00001", i)}
}

func busy(i int) bool { return i%busyEvery == 0 }

// prompt Revisions have the activator always in the path. Only for those does a newly started
// stock autoscaler have an answer of zero, and so act on a stat before its next tick.
func prompt(i int) bool { return i%busyEvery == 1 && i < 300 }

// each calls f for every number, several at a time.
func each(numbers []int, f func(int)) {
	var group errgroup.Group
	group.SetLimit(8)
	for _, i := range numbers {
		group.Go(func() error { f(i); return nil })
	}
	_ = group.Wait() // None returns an error.
}

// where returns the numbers of the Revisions that pass a test.
func (f *fleet) where(keep func(int) bool) (numbers []int) {
	for i := range f.size {
		if keep(i) {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

func (f *fleet) growTo(size int) {
	had := f.size
	f.size = size
	each(f.where(func(i int) bool { return i >= had }), f.create)
}

func (f *fleet) create(i int) {
	ctx, key, service := f.Context(), f.key(i), fmt.Sprint("app", i)
	create, update := metav1.CreateOptions{}, metav1.UpdateOptions{}

	revision := &servingv1.Revision{Spec: servingv1.RevisionSpec{PodSpec: kit.Sleeper(0, nil).Spec.PodSpec}, ObjectMeta: metav1.ObjectMeta{
		Namespace: key.Namespace, Name: key.Name,
		Annotations: map[string]string{autoscaling.ClassAnnotationKey: autoscaling.KPA, serving.RoutesAnnotationKey: service},
		Labels: map[string]string{
			serving.ServiceLabelKey: service, serving.ConfigurationLabelKey: service,
			serving.ConfigurationGenerationLabelKey: "1", serving.RoutingStateLabelKey: string(servingv1.RoutingStateActive),
		},
	}}
	if prompt(i) {
		revision.Annotations[autoscaling.TargetBurstCapacityKey] = "-1"
	}
	revision.SetDefaults(ctx)
	revisions := f.Serving.ServingV1().Revisions(key.Namespace)
	revision = kit.Must(revisions.Create(ctx, revision, create))
	revision.Status.ObservedGeneration = 1
	revision.Status.MarkResourcesAvailableTrue()
	revision.Status.MarkContainerHealthyTrue()
	revision = kit.Must(revisions.UpdateStatus(ctx, revision, update))

	deployment := kit.Must(revisionresources.MakeDeployment(revision, f.config))
	deployment.Spec.Replicas = ptr.To(pods(i))
	kit.Must(f.Kube.AppsV1().Deployments(key.Namespace).Create(ctx, deployment, create))
	if busy(i) {
		f.createPod(i, deployment.Spec.Template)
	}

	pa := kit.Must(f.Serving.AutoscalingV1alpha1().PodAutoscalers(key.Namespace).Create(ctx, revisionresources.MakePA(revision, deployment), create))
	f.resetStatus(i, pa)

	services := f.networking.NetworkingV1alpha1().ServerlessServices(key.Namespace)
	sks := kit.Must(services.Create(ctx, asresources.MakeSKS(pa, netv1alpha1.SKSOperationModeProxy, 3), create))
	sks.Status.ObservedGeneration, sks.Status.ServiceName, sks.Status.PrivateServiceName = 1, key.Name, key.Name+"-private"
	sks.Status.MarkActivatorEndpointsPopulated()
	sks.Status.MarkEndpointsReady()
	kit.Must(services.UpdateStatus(ctx, sks, update))

	f.createRoute(key, service)
}

func pods(i int) int32 {
	if busy(i) {
		return 1
	}
	return 0
}

func (f *fleet) createPod(i int, template corev1.PodTemplateSpec) {
	client, pod := f.Kube.CoreV1().Pods(f.key(i).Namespace), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name = f.key(i).Name
	pod = kit.Must(client.Create(f.Context(), pod, metav1.CreateOptions{}))
	// All of 127/8 reaches this process, which answers as the queue-proxies.
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, fmt.Sprintf("127.1.%d.%d", i/250, i%250+1)
	pod.Status.StartTime = &pod.CreationTimestamp
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	kit.Must(client.UpdateStatus(f.Context(), pod, metav1.UpdateOptions{}))
}

func (f *fleet) createRoute(key types.NamespacedName, service string) {
	ctx, meta := f.Context(), metav1.ObjectMeta{Name: service, Labels: map[string]string{serving.ServiceLabelKey: service}}
	route, target := &servingv1.Route{ObjectMeta: meta}, kit.To("", 100)
	target.ConfigurationName = service
	route.Spec.Traffic = []servingv1.TrafficTarget{target}
	routes := f.Serving.ServingV1().Routes(key.Namespace)
	route = kit.Must(routes.Create(ctx, route, metav1.CreateOptions{}))
	target.ConfigurationName, target.RevisionName = "", key.Name
	route.Status.ObservedGeneration, route.Status.Traffic = 1, []servingv1.TrafficTarget{target}
	route.Status.MarkTrafficAssigned()
	kit.Must(routes.UpdateStatus(ctx, route, metav1.UpdateOptions{}))

	meta.Annotations = map[string]string{networking.RolloutAnnotationKey: fmt.Sprintf(
		`{"configurations":[{"configurationName":%q,"percent":100,"revisions":[{"revisionName":%q,"percent":100}],"stepParams":{}}]}`, service, key.Name)}
	kit.Must(f.networking.NetworkingV1alpha1().Ingresses(key.Namespace).Create(ctx, &netv1alpha1.Ingress{
		ObjectMeta: meta, Spec: netv1alpha1.IngressSpec{Rules: []netv1alpha1.IngressRule{{
			Hosts: []string{service + "." + key.Namespace + ".svc.cluster.local"},
			HTTP: &netv1alpha1.HTTPIngressRuleValue{Paths: []netv1alpha1.HTTPIngressPath{{Splits: []netv1alpha1.IngressBackendSplit{{
				IngressBackend: netv1alpha1.IngressBackend{ServiceNamespace: key.Namespace, ServiceName: key.Name, ServicePort: intstr.FromInt(80)},
				Percent:        100,
			}}}}},
		}}},
	}, metav1.CreateOptions{}))
}

func (f *fleet) resetStatus(i int, pa *autoscalingv1alpha1.PodAutoscaler) {
	pa.Status = autoscalingv1alpha1.PodAutoscalerStatus{
		ServiceName: pa.Name, MetricsServiceName: pa.Name + "-private", DesiredScale: ptr.To(pods(i)), ActualScale: ptr.To(pods(i)),
	}
	pa.Status.ObservedGeneration = pa.Generation
	pa.Status.MarkScaleTargetInitialized()
	pa.Status.MarkSKSReady()
	if pa.Status.MarkInactive("NoTraffic", "The target is not receiving traffic."); busy(i) {
		pa.Status.MarkActive()
	}
	kit.Must(f.Serving.AutoscalingV1alpha1().PodAutoscalers(pa.Namespace).UpdateStatus(f.Context(), pa, metav1.UpdateOptions{}))
}

// putToSleep takes a woken Revision back to zero, while no autoscaler runs.
func (f *fleet) putToSleep(i int) {
	key := f.key(i)
	pa := kit.Must(f.Serving.AutoscalingV1alpha1().PodAutoscalers(key.Namespace).Get(f.Context(), key.Name, metav1.GetOptions{}))
	f.resetStatus(i, pa)
	kit.Must(f.Kube.AppsV1().Deployments(key.Namespace).Patch(f.Context(), pa.Spec.ScaleTargetRef.Name,
		types.MergePatchType, []byte(`{"spec": {"replicas": 0}}`), metav1.PatchOptions{}))
}
