package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/apis"
	"knative.dev/serving/pkg/apis/autoscaling"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/fiber/resize"
	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/internal/kube"
)

// namesPerQuery keeps a URL well within what proxies take.
const namesPerQuery = 50

// Gatherer reads explanations from a cluster. It writes nothing.
type Gatherer struct {
	Client dynamic.Interface
	// Proxy reaches the autoscaler's Pods through the API server.
	Proxy corev1client.PodsGetter
	// SystemNamespace is Knative's.
	SystemNamespace string
	// All includes the older Revisions that have neither traffic nor pods.
	All bool
}

// Gather explains a Service. If only the autoscalers cannot be asked, it returns the rest along with the error.
func (g Gatherer) Gather(ctx context.Context, namespace, name string) (*Service, error) {
	service, err := kube.Services.In(g.Client, namespace).Get(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("in the namespace %s: %w", namespace, err)
	}
	own := serving.ServiceLabelKey + "=" + name
	revisions, err := kube.Revisions.In(g.Client, namespace).List(ctx, own)
	if err != nil {
		return nil, err
	}
	deployments, err := kube.Deployments.In(g.Client, namespace).List(ctx, own)
	if err != nil {
		return nil, err
	}
	deploymentOf := map[string]*appsv1.Deployment{}
	for _, deployment := range deployments {
		deploymentOf[deployment.Labels[serving.RevisionLabelKey]] = deployment
	}
	slices.SortFunc(revisions, func(a, b *servingv1.Revision) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})

	s := &Service{Namespace: namespace, Name: name, Revisions: []Revision{}}
	for _, revision := range revisions {
		r, routed := g.describe(service, revision, deploymentOf[revision.Name])
		if g.All || routed || r.AskedPods > 0 || revision.Name == service.Status.LatestCreatedRevisionName {
			s.Revisions = append(s.Revisions, r)
		} else {
			s.Omitted++
		}
	}
	return s, g.addDecisions(ctx, s)
}

func (g Gatherer) describe(service *servingv1.Service, revision *servingv1.Revision, deployment *appsv1.Deployment) (r Revision, routed bool) {
	r = Revision{Name: revision.Name, Ready: revision.IsReady()}
	if c := revision.Status.GetCondition(apis.ConditionReady); c != nil && !r.Ready {
		r.NotReady = strings.TrimSuffix(c.Reason+": "+c.Message, ": ")
	}
	for _, target := range service.Status.Traffic {
		if target.RevisionName == revision.Name {
			r.TrafficPercent, routed = r.TrafficPercent+ptr.Deref(target.Percent, 0), true
		}
	}
	if deployment != nil {
		r.AskedPods, r.ReadyPods = ptr.Deref(deployment.Spec.Replicas, 1), deployment.Status.ReadyReplicas
	}
	if class := autoscaling.ClassAnnotation.Value(revision.Annotations); class != "" && class != autoscaling.KPA {
		r.NoDecision = "its class is " + class + ", which Headroom leaves alone"
	} else if lever, err := resize.For(g.Client, revision); err == nil && lever.Lampyr {
		r.NoDecision = "it runs on Lampyr with max-scale " + cmp.Or(lever.Value(), "unset") + "; the Revision's Events tell of each change"
	}
	return r, routed
}

// addDecisions asks every replica, since each knows only the Revisions of its buckets.
func (g Gatherer) addDecisions(ctx context.Context, s *Service) error {
	var names []string
	for _, r := range s.Revisions {
		if r.NoDecision == "" {
			names = append(names, r.Name)
		}
	}
	if names == nil {
		return nil
	}
	decisions := map[string]*explanation.Decision{}
	pods, err := kube.Pods.In(g.Client, g.SystemNamespace).List(ctx, "app=autoscaler")
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return kube.Ready(pod) == nil })
	if err == nil && len(pods) == 0 {
		err = fmt.Errorf("no autoscaler is ready in the namespace %s; --system-namespace names another", g.SystemNamespace)
	}
	for _, pod := range pods {
		err = errors.Join(err, g.ask(ctx, pod.Name, s.Namespace, names, decisions))
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w\nThe Role headroom-explain in %s has the rights to ask the autoscaler", err, g.SystemNamespace)
	}

	var missed error
	for i := range s.Revisions {
		switch r := &s.Revisions[i]; {
		case r.NoDecision != "":
		case decisions[r.Name] != nil:
			r.Decision = decisions[r.Name]
		case err != nil:
			r.NoDecision, missed = "the autoscaler could not be asked", err
		default:
			r.NoDecision = "no autoscaler has taken it up: it is new, its bucket has no leader, or the default class is not the KPA"
		}
	}
	return missed
}

func (g Gatherer) ask(ctx context.Context, pod, namespace string, names []string, into map[string]*explanation.Decision) error {
	for some := range slices.Chunk(names, namesPerQuery) {
		body, err := g.Proxy.Pods(g.SystemNamespace).ProxyGet("http", pod, explanation.Port, explanation.Path,
			map[string]string{"namespace": namespace, "revisions": strings.Join(some, ",")}).DoRaw(ctx)
		var answer map[string]explanation.Decision
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("the autoscaler %s is not Headroom, or has just ended", pod)
		} else if err == nil {
			err = json.Unmarshal(body, &answer)
		}
		// The client leaves the API server's own words, such as a failure to connect, in the body.
		if status := (metav1.Status{}); err != nil && json.Unmarshal(body, &status) == nil && status.Message != "" {
			err = &apierrors.StatusError{ErrStatus: status}
		}
		if err != nil {
			return fmt.Errorf("asking %s on port %s: %w", pod, explanation.Port, err)
		}
		for name, decision := range answer {
			decision.Autoscaler = pod
			into[name] = &decision
		}
	}
	return nil
}
