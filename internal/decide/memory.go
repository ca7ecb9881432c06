package decide

import (
	"github.com/headroom/headroom/pkg/policy/auto"
	"github.com/headroom/headroom/pkg/policy/inherit"
	"github.com/headroom/headroom/pkg/policy/room"
)

// Memory is all that outlives a decision. Its zero value is that of a Revision about which nothing is known.
type Memory struct {
	move     move
	backlog  inherit.Backlog
	learning learning
	room     room.Memory
	// proven means that a pod has been ready.
	proven bool
}

// State is the part of the Memory that must outlive an autoscaler. Its JSON is a format to keep.
type State struct {
	Plan inherit.Plan `json:"plan,omitzero"`
	// Learned is the memory of scale-buffer: auto.
	Learned auto.Summary `json:"learned,omitzero"`
}

// Recall returns the Memory with which an autoscaler takes a Revision up.
func Recall(rev Revision) Memory { return Memory{move: move{plan: rev.Stored.Plan}} }
