package decide

import (
	"fmt"

	"github.com/headroom/headroom/pkg/policy/inherit"
)

// warmFloors keep a Revision ready for a part of its Service's load.
func warmFloors(d *pass, r replicas) []Floor {
	load, percent := d.warmLoad()
	if percent == 0 {
		return nil
	}
	return []Floor{{Kind: "warmth", Count: r.countFor(load), Arrivals: load.Arrivals, Reason: fmt.Sprintf("warm-for-percentage %g", percent)}}
}

func (d *pass) warmLoad() (load inherit.Load, percent float64) {
	if percent = d.Revision.Settings.Inherit.WarmFor; percent > 0 {
		load = d.Traffic.Whole().Times(percent / 100)
	}
	return load, percent
}

// warmth returns the warm-for-percentage if its pods and homes are all ready, and otherwise 0.
func (d *pass) warmth() float64 {
	load, percent := d.warmLoad()
	if percent == 0 || !d.Traffic.Known() {
		return 0
	}
	if pods := d.pods(); pods.ready < min(pods.countFor(load), pods.most) || !d.homesReadyFor(load) {
		return 0
	}
	return percent
}
