package scaler

import (
	"time"

	"github.com/headroom/headroom/internal/decide"
	"github.com/headroom/headroom/pkg/policy/inherit"
	"github.com/headroom/headroom/pkg/policy/room"
)

// World is what a Scaler can know beyond metrics. No method may block.
type World interface {
	// Revision is read for every decision.
	Revision() Revision
	// Traffic is read only where inheritance is on.
	Traffic() inherit.Traffic
	// Room is read only when Headroom has pods to add.
	Room() room.Snapshot
}

// world adapts a World to the Scaler's own.
type world struct{ World }

func (w *world) Look(time.Time) decide.Surroundings {
	around := decide.Surroundings{Revision: w.Revision(), Room: w.Room()}
	if decide.FollowsTraffic(around.Revision.Settings) {
		around.Traffic = w.Traffic()
	}
	return around
}
