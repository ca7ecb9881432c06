package decide

// The Kinds of Limits that a Sum shows as its Bound.
const (
	boundMinScale, boundMaxScale   = "min-scale", "max-scale"
	boundMinFibers, boundMaxFibers = "min-fibers", "max-fibers"
	boundRoom, boundStarting       = "room", "starting"
	boundLastPod, boundFirstPods   = "last pod", "first pods"
	boundActivation, boundDelay    = "activation-scale", "scale-down-delay"
	boundSteady, boundMissingData  = "steady", "missing data"
	boundWarm                      = "keep-warm"
)

func upperBound(_ *facts, s size) []Limit {
	if s.areFibers {
		return []Limit{{Effect: Caps, Count: s.most, Kind: boundMaxFibers}}
	}
	return []Limit{{Effect: Caps, Count: s.most, Kind: boundMaxScale}}
}

func minFibers(f *facts, _ size) []Limit {
	if !f.expectsTraffic() {
		return nil
	}
	return []Limit{{Effect: Keeps, Count: f.Revision.Settings.Fibers.Min, Rank: Needed, Kind: boundMinFibers}}
}

// withoutKPA is for a KPA that has never had metrics, and so gives no answer. Knative then changes no size, not even
// for its own bounds, so Headroom answers. Where that is not its business, the Limit tells what Knative does.
func withoutKPA(f *facts, s size) []Limit {
	rev := &f.Revision
	outOfBounds := rev.Replicas != rev.bound(max(rev.Replicas, rev.MinScale))
	switch {
	case f.Stock.Answered || f.steers(s) || s.Total == rev.Replicas:
	case rev.Failed && rev.Replicas == 0:
		return []Limit{{Effect: KnativeSets, Kind: boundStarting, Reason: "its first pods did not get ready"}}
	case !rev.Initialized:
	case Mends(rev.Settings) && (outOfBounds || f.stage.in(working)):
		return []Limit{{Effect: Pins, Count: s.answer}}
	case outOfBounds && !f.Stock.Overruled:
		return []Limit{{Effect: KnativeSets, Count: rev.Replicas, Kind: boundMissingData, Reason: "Knative applies min-scale and max-scale only once it has metrics"}}
	}
	return nil
}

// keptWhileActivating tells of the pods that stay in spite of an answer of 0.
func (f *facts) keptWhileActivating(r *Report) []Limit {
	rev := &f.Revision
	if r.Pods.Total > 0 || rev.Replicas < 2 || !rev.Activating || r.RemovesPods || r.Release.Last || r.RetryOver {
		return nil
	}
	return []Limit{{Effect: KnativeSets, Count: rev.Replicas, Kind: boundFirstPods, Reason: "Knative keeps them while it waits for them to get ready"}}
}
