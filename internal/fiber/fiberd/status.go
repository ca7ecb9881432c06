package fiberd

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// refusals are the reasons for which the controller will not act on a grant.
var refusals = []string{"InvalidSpec", "Forbidden", "DeploymentConflict", "ServiceConflict"}

// Serves reports whether the home runs the grant's current spec. Just after an edit, the grant's
// status can pair the new generation with the old Pod's finished rollout, so the Deployment must
// agree. That should have been read after the grant, and may be nil.
func (g *CapacityGrant) Serves(d *appsv1.Deployment) bool {
	progressing := meta.FindStatusCondition(g.Status.Conditions, ConditionProgressing)
	return g.Status.ObservedGeneration == g.Generation && meta.IsStatusConditionTrue(g.Status.Conditions, ConditionReady) &&
		progressing != nil && progressing.Status == metav1.ConditionTrue && progressing.Reason == ReasonRolledOut &&
		d != nil && metav1.IsControlledBy(d, g) && d.Status.ObservedGeneration == d.Generation &&
		d.Status.Replicas == 1 && d.Status.UpdatedReplicas == 1 && d.Status.AvailableReplicas == 1
}

// Failure returns the condition that says that the grant was refused or its rollout given up, or nil.
func (g *CapacityGrant) Failure() *metav1.Condition {
	if g.Status.ObservedGeneration != g.Generation {
		return nil
	}
	if c := meta.FindStatusCondition(g.Status.Conditions, ConditionReady); c != nil && slices.Contains(refusals, c.Reason) {
		return c
	}
	if c := meta.FindStatusCondition(g.Status.Conditions, ConditionProgressing); c != nil && c.Status == metav1.ConditionFalse {
		return c
	}
	return nil
}
