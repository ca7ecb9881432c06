package scaler

import (
	"time"

	"github.com/headroom/headroom/internal/decide"
	"github.com/headroom/headroom/internal/ledger"
	"github.com/headroom/headroom/pkg/policy/inherit"
	"github.com/headroom/headroom/pkg/policy/room"
)

// World is what a Scaler can know beyond metrics. No method may block.
type World interface {
	// Revision is read for every decision.
	Revision() Revision
	// Traffic is read only where inheritance is on.
	Traffic() inherit.Traffic
	// Room is read only when Headroom has pods to add, or to give up.
	Room() room.Snapshot
}

// world adapts a World to the Scaler's own.
type world struct {
	World
	obstacles ledger.Obstacles
}

func (w *world) Look(time.Time) decide.Surroundings {
	around := decide.Surroundings{Revision: w.Revision()}
	if decide.FollowsTraffic(around.Revision.Settings) {
		around.Traffic = w.Traffic()
	}
	return around
}

func (w *world) Claim(claim ledger.Claim, now time.Time) ledger.Allowance {
	if claim.AsStock() {
		return ledger.Unlimited()
	}
	return w.obstacles.Allow(w.Room(), now)
}
