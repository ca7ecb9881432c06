package scaling

import (
	"cmp"
	"math"
)

// fewestActivators is what Knative's reconciler puts in a path at the least, and what a cluster is taken to have if that is not known.
const fewestActivators = 2

func (s *Scaler) hasOneQueue() bool { return s.report != nil && s.report.Path.Activators == 1 }

// isBlind reports whether Knative would take the activators out of the path, so that the ingress picks pods at random.
func (s *Scaler) isBlind() bool {
	return s.excess >= 0 && s.around.Revision.Pods.Ready > 0 && !s.report.Path.Stays
}

// activators returns how many would be in the path. Knative's reconciler has this rule, and does not export it.
func (s *Scaler) activators() int32 {
	if s.isBlind() {
		return 0
	}
	wanted := float64(s.report.Path.Activators)
	if wanted == 0 {
		capacity := float64(s.around.Revision.Pods.Ready)*s.spec.TotalValue + max(s.spec.TargetBurstCapacity, 0)
		wanted = max(math.Ceil(capacity/max(s.spec.ActivatorCapacity, 1)), fewestActivators)
	}
	return int32(min(wanted, float64(cmp.Or(s.around.ClusterActivators, fewestActivators))))
}
