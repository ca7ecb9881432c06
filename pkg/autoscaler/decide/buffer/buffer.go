// Package buffer decides how much spare capacity stands above demand.
package buffer

import (
	"fmt"
	"sort"

	"github.com/headroom/headroom/pkg/apis/settings"
)

// Spare is a number of spare pods or fibers, with its reason.
type Spare struct {
	Count  int32
	Reason string
}

// Enabled reports whether the settings ever ask for spare capacity.
func Enabled(b settings.Buffer) bool {
	return b.Auto || b.Size.Value > 0 || b.Size.Percent && b.Min > 0
}

// For returns the buffer of a reachable Revision at the given demand. For auto, which package auto sizes, it is 0.
func For(b settings.Buffer, demand int32) Spare {
	switch {
	case !Enabled(b):
		return Spare{}
	case demand == 0 && b.ReleaseWhenIdle:
		return Spare{0, "released while idle"}
	case !b.Size.Percent:
		return Capped(b, Spare{int32(b.Size.Value), "scale-buffer"})
	}
	return Bounded(b, Spare{b.Size.Of(demand), fmt.Sprintf("%g%% of %d", b.Size.Value, demand)})
}

// Bounded applies scale-buffer-min and scale-buffer-max.
func Bounded(b settings.Buffer, spare Spare) Spare {
	if spare.Count < b.Min {
		spare = Spare{b.Min, "scale-buffer-min"}
	}
	return Capped(b, spare)
}

// Capped applies scale-buffer-max, which bounds every kind of buffer.
func Capped(b settings.Buffer, spare Spare) Spare {
	if spare.Count > b.Max {
		return Spare{b.Max, "scale-buffer-max"}
	}
	return spare
}

// Without returns the largest demand that fits in total together with its
// buffer. It tells a restarted autoscaler which of the running pods are spare.
func Without(b settings.Buffer, total int32) int32 {
	return int32(sort.Search(int(total), func(i int) bool {
		demand := int32(i) + 1
		return demand+For(b, demand).Count > total
	}))
}
