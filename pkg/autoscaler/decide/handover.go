package decide

// A predecessor hands its successor the pods that it does not need. It ranks them as spare, so they go only if their room is wanted.

// minScale is the part of its min-scale that the Revision must have itself. In a move, the other Revision's pods count towards the rest.
func (f *facts) minScale() int32 {
	rev, next := &f.Revision, f.Family.Successor
	least := rev.MinScale
	switch {
	case f.stage == Abandoned && f.history.madeRoom:
		return 0
	case !rev.Settings.Inherit.Enabled:
	case f.isLeft():
		return 0
	case f.move.plan.WentBack:
		least = 1
	case f.move.fits > 0 && f.move.awaitsTraffic():
		least = f.move.fits
	case rev.Initialized && next.Ready > 0:
		least -= next.Wanted
	case rev.Initialized && next.Wanted > 0:
		least-- // A broken image costs no more.
	case f.history.sharedMinimum:
		least = rev.Replicas // The rest come back as there is room, since a quota's refusal would make it unready.
	}
	return min(max(least, 1), rev.MinScale)
}

func minScale(f *facts, _ size) (limits []Limit) {
	least, whole := f.minScale(), Limit{Effect: Keeps, Count: f.Revision.MinScale, Rank: Promised, Kind: boundMinScale}
	if least > 0 {
		limits = []Limit{{Effect: KnativeKeeps, Count: least, Rank: Needed, Kind: boundMinScale}}
	}
	if f.sharesMinimum() {
		whole.Rank, whole.Reason = Spare, "where room is short, the pods of both Revisions in the move count"
	}
	if least < whole.Count && f.stage == Serving {
		limits = append(limits, whole)
	}
	return limits
}

func (f *facts) sharesMinimum() bool {
	return f.Revision.Initialized && f.Family.Successor.Wanted > 0 || f.isLeft() || f.move.plan.WentBack || f.move.fits > 0 && f.move.awaitsTraffic()
}

// isLeft reports whether its traffic has gone. Knative keeps its min-scale until the Route is Ready, which may wait for that very room.
func (f *facts) isLeft() bool {
	return f.Revision.Settings.Inherit.Enabled && f.Revision.Initialized && !f.Traffic.Routed() && !f.Traffic.Wanted()
}

// hasAllThatFit reports whether the rest of its first pods can come only once the predecessor has gone, while the two have enough together.
func (f *facts) hasAllThatFit() bool {
	pods, first := &f.Revision.Pods, f.startSize()
	return f.stuck() && 0 < pods.Ready && pods.Ready < first && pods.Crashed == 0 && !f.Family.Pinned && f.Family.ReadyPods >= first
}

// strain lets the pods run fuller than their target, if only that gives a held successor enough to take the traffic without failing requests.
type strain struct{ begun bool }

func (m strain) apply(f *facts, s size) ([]Limit, rule) {
	next := f.Family.Successor
	if !next.Held || f.Family.NewerPaced || !f.Revision.Settings.Inherit.Enabled || !f.trusts(s.replicas) {
		return nil, nil
	}
	load := f.ownLoad().Load
	fewest := max(load.PodsAt(s.metric, f.strainedTarget()), f.filledPods(), 1)
	fails := func(pods int32) bool { return f.wouldFail(load, pods, 0) }
	if m.begun = m.begun || f.stuck() && fails(next.Ready) && !fails(next.Ready+s.ready-fewest); !m.begun || fewest >= s.Demand {
		return nil, m
	}
	const why = "its pods run fuller, to make room for its successor"
	return []Limit{{Effect: SetsDemand, Count: fewest, Reason: why, Notice: Notice{Reason: "Releasing", Subject: "strain", Message: "Giving up pods early: " + why}}}, m
}
