package shift

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking"
	netv1alpha1 "knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	"knative.dev/serving/pkg/reconciler/route/traffic"

	"github.com/headroom/headroom/internal/knative/rollout"
)

// plan is the move, as it would be made from one look at the cluster.
type plan struct {
	revision   string
	now, after shares
	// traffic is what the Service will have.
	traffic targets
	edit    edit
	// resume is what gives later deploys traffic again.
	resume string
	// stepBack is the change that KServe is to make to its status before the traffic can go back, or nil.
	stepBack []byte
}

// edit is a change to the object that decides the traffic.
type edit struct {
	resource      schema.GroupVersionResource
	kind, name    string
	generation    int64
	field         []string
	before, after any
}

func (e edit) object() string { return "the " + e.kind + " " + e.name }

func (e edit) overtaken() error {
	return fmt.Errorf("someone else has changed the traffic of %s meanwhile", e.object())
}

// apply fails with a conflict if the object's spec has changed since it was read. Its status may have: in a rollout, it does so every second.
func (s *Shift) apply(ctx context.Context, e edit, dryRun ...string) error {
	client := s.Dynamic.Resource(e.resource).Namespace(s.Namespace)
	object, err := client.Get(ctx, e.name, metav1.GetOptions{})
	if err != nil {
		return err
	} else if object.GetGeneration() != e.generation {
		return apierrors.NewConflict(e.resource.GroupResource(), e.name, errors.New("its spec has changed"))
	}
	value := e.after
	for _, key := range slices.Backward(e.field) {
		value = map[string]any{key: value}
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": object.GetResourceVersion()}, "spec": value})
	if err == nil {
		_, err = client.Patch(ctx, e.name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	}
	return err
}

// findService returns the name of the Knative Service whose traffic is meant.
func (s *Shift) findService(ctx context.Context) (string, error) {
	var owner string
	if s.To != Latest {
		revision, err := s.revision(ctx, s.To)
		if err != nil {
			return "", fmt.Errorf("in the namespace %s: %w", s.Namespace, err)
		}
		owner = revision.Labels[serving.ServiceLabelKey]
	}
	name := s.Name
	_, err := s.Serving.ServingV1().Services(s.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		name, err = s.findComponent(ctx, owner)
	}
	switch {
	case err != nil:
		return "", err
	case name == "":
		if _, err := s.Serving.ServingV1().Routes(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{}); err == nil {
			return "", fmt.Errorf("the Route %s has no Service: set %s on the Revision, and edit the Route once it is warm", s.Name, warmFor)
		}
		return "", fmt.Errorf("the namespace %s has no Knative Service %s, and no such InferenceService that runs on Knative", s.Namespace, s.Name)
	case s.To != Latest && owner != name:
		return "", fmt.Errorf("the Revision %s does not belong to %s", s.To, s.Name)
	}
	return name, nil
}

func (s *Shift) revision(ctx context.Context, name string) (*servingv1.Revision, error) {
	return s.Serving.ServingV1().Revisions(s.Namespace).Get(ctx, name, metav1.GetOptions{})
}

func (s *Shift) plan(ctx context.Context) (p plan, err error) {
	service, err := s.Serving.ServingV1().Services(s.Namespace).Get(ctx, s.service, metav1.GetOptions{})
	if err != nil {
		return p, err
	}
	latest := service.Status.LatestReadyRevisionName
	if latest == "" {
		return p, fmt.Errorf("no Revision of %s has been ready yet", s.Name)
	}
	if p.revision = s.To; s.To == Latest {
		p.revision = latest
	}
	deploying, err := s.deploying(ctx, service)
	if err != nil {
		return p, err
	}
	if owner := metav1.GetControllerOf(service); owner != nil && owner.Kind == inferenceService {
		err = s.planCanary(ctx, &p, service, owner.Name, deploying)
	} else {
		err = s.planTraffic(&p, service, deploying)
	}
	if err != nil {
		return p, err
	}
	p.now, p.after = targets(service.Status.Traffic).shares(latest), p.traffic.shares(latest)
	return p, s.refuseCutInRollout(ctx, service, p.traffic, deploying)
}

// deploying reports whether a newer Revision is on its way to becoming the latest.
func (s *Shift) deploying(ctx context.Context, service *servingv1.Service) (bool, error) {
	if service.Generation != service.Status.ObservedGeneration {
		return true, nil
	}
	if service.Status.LatestCreatedRevisionName == service.Status.LatestReadyRevisionName {
		return false, nil
	}
	newest, err := s.revision(ctx, service.Status.LatestCreatedRevisionName)
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return err == nil && !newest.IsFailed(), err
}

func (s *Shift) planTraffic(p *plan, service *servingv1.Service, deploying bool) (err error) {
	before, latest := targets(service.Spec.Traffic), service.Status.LatestReadyRevisionName
	// The latest Revision keeps its kind of target, unless a deploy would then take the traffic from it at once.
	follow := s.To == Latest || p.revision == latest && before.feedsLatest() && !deploying
	p.traffic, err = before.giving(p.revision, s.Percent, follow, latest)
	p.edit = edit{servingv1.SchemeGroupVersion.WithResource("services"), "Service", service.Name, service.Generation, []string{"traffic"}, before, p.traffic}
	p.resume = "a target with latestRevision has some"
	return err
}

// refuseCutInRollout keeps Knative's controller from the panic that release.SplitsSafelyInRollouts describes. A schedule moves on while
// this writes, so in a rollout, or before one, only those percentages pass that are safe whatever the schedule.
func (s *Shift) refuseCutInRollout(ctx context.Context, service *servingv1.Service, after targets, deploying bool) error {
	latest := service.Status.LatestReadyRevisionName
	if !slices.ContainsFunc([]string{latest, service.Status.LatestCreatedRevisionName}, func(revision string) bool {
		percent := after.rolledOut(revision)
		return percent > 1 && percent < 100
	}) {
		return nil
	}
	// The Service's status can show a rollout's end too early.
	ingress, err := s.Dynamic.Resource(netv1alpha1.SchemeGroupVersion.WithResource("ingresses")).Namespace(s.Namespace).Get(ctx, service.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("looking for a gradual rollout: %w", err)
	}
	rolling := slices.ContainsFunc(rollout.Read(ingress.GetAnnotations()[networking.RolloutAnnotationKey]), func(target *traffic.ConfigurationRollout) bool {
		return target.Tag == "" && slices.ContainsFunc(target.Revisions, func(r traffic.RevisionRollout) bool { return r.RevisionName != latest })
	})
	if deploying || rolling {
		return fmt.Errorf("%s is rolling out a new Revision, and Knative's controller can panic if the split changes meanwhile: "+
			"wait for the end, or give one Revision all the traffic", s.Name)
	}
	return nil
}
