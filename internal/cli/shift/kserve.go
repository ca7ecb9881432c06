package shift

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/kube"
)

var inferenceServices = schema.GroupVersionResource{Group: "serving.kserve.io", Version: "v1beta1", Resource: "inferenceservices"}

const (
	inferenceService, componentLabel = "InferenceService", "component"
	canaryField, rolledOutField      = "canaryTrafficPercent", "latestRolledoutRevision"
)

// findComponent returns the preferred Service if it is one of the InferenceService's, or else the predictor's, or "".
func (s *Shift) findComponent(ctx context.Context, preferred string) (name string, err error) {
	services, err := kube.List[servingv1.Service](ctx, s.Serving.ServingV1().Services(s.Namespace), kube.InferenceServiceLabel)
	for _, service := range services {
		if service.Labels[kube.InferenceServiceLabel] == s.Name && (service.Name == preferred || name == "" && service.Labels[componentLabel] == "predictor") {
			name = service.Name
		}
	}
	return name, err
}

// planCanary moves the traffic by canaryTrafficPercent, since KServe overwrites its Service. That is the
// latest Revision's percentage, and KServe chooses the one that gets the rest.
func (s *Shift) planCanary(ctx context.Context, p *plan, service *servingv1.Service, name string, deploying bool) error {
	owner, err := s.Dynamic.Resource(inferenceServices).Namespace(s.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	component, latest, newest := service.Labels[componentLabel], service.Status.LatestReadyRevisionName, service.Status.LatestCreatedRevisionName
	status := func(field string) string {
		revision, _, _ := unstructured.NestedString(owner.Object, "status", "components", component, field)
		return revision
	}
	// Once KServe sees that both of its targets are the newest Revision, it gives the rest to the one before.
	stable := status(rolledOutField)
	if earlier := status("previousRolledoutRevision"); stable == latest && latest == newest && earlier != "" {
		stable = earlier
	}
	alone, canary := stable == latest || stable == "", s.Percent
	switch {
	case p.revision != latest && alone:
		return fmt.Errorf("KServe can route only to %s now: for %s, put its spec back into the InferenceService %s", latest, p.revision, name)
	case p.revision != latest && p.revision != stable:
		return fmt.Errorf("KServe can route only to %s and %s: for %s, put its spec back into the InferenceService %s", stable, latest, p.revision, name)
	case alone && s.Percent < 100:
		return fmt.Errorf("KServe has no other Revision than %s to take the other %d%%", latest, 100-s.Percent)
	case s.To == stable && (!alone || deploying):
		canary = 100 - s.Percent
	case s.To == latest && deploying && s.Percent > 0:
		return fmt.Errorf("KServe would pass the traffic of %s on to the Revision that is being deployed: if that is meant, use --to %s", latest, Latest)
	}

	p.traffic, p.resume = targets{target("", canary), target(stable, 100-canary)}, canaryField+" is raised or removed"
	p.edit = edit{resource: inferenceServices, kind: inferenceService, name: name, generation: owner.GetGeneration(), field: []string{component, canaryField}}
	if before, set, _ := unstructured.NestedInt64(owner.Object, "spec", component, canaryField); set {
		p.edit.before = before
	}
	if canary < 100 {
		p.edit.after = canary
	}
	if canary < 100 && stable != status(rolledOutField) {
		p.stepBack = fmt.Appendf(nil, `{"status":{"components":{%q:{%q:%q}}}}`, component, rolledOutField, stable)
	}
	return nil
}

// stepBackInRollout makes KServe's step back for it. Knative's status can show a gradual rollout's end for a moment, and KServe
// then records the new Revision as rolled out. It takes that back only after the rollout, which meanwhile goes on.
func (s *Shift) stepBackInRollout(ctx context.Context, p plan) (waitingFor string, err error) {
	_, err = s.Dynamic.Resource(inferenceServices).Namespace(s.Namespace).Patch(ctx, p.edit.name, types.MergePatchType, p.stepBack, metav1.PatchOptions{}, "status")
	if apierrors.IsForbidden(err) {
		return "KServe goes back only once the gradual rollout has ended, unless you may patch inferenceservices/status", nil
	}
	return "KServe has yet to go back", err
}
