package decide

import (
	"time"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/base/queueing"
	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/pkg/apis/settings"
)

const (
	// One activator is given so many of a Revision's requests a second, and so many at once, for each unit of
	// Knative's activator-capacity, which is 100 by default. docs/measurements.md has what it can carry.
	arrivalsPerCapacity, inFlightPerCapacity = 5, 5
	// hop is about what the way through an activator adds to a request.
	hop = time.Millisecond
)

// Path is the way of a Revision's requests to its pods. Its zero value leaves that to Knative. Its JSON is a format to keep.
type Path struct {
	// Activators is how many divide the pods between them.
	Activators int32 `json:"activators"`
	// Stays means that they stay in the path whatever the target-burst-capacity. Without them the ingress picks pods blindly.
	Stays bool `json:"stays"`
}

// path is the Memory of one-queue.
type path struct {
	Path
	// needed is the activators for the load. Each change divides the pods anew, so one leaves only long after it was needed.
	needed recentPeak
}

func (p path) follow(f *facts) path {
	if !f.wantsOneQueue() {
		return path{}
	}
	rps, _ := f.RPS.Value()
	arrivals, inFlight := rps.Panic, f.busy()
	if f.Deaf {
		arrivals, inFlight = max(arrivals, f.Profile.Arrivals), max(inFlight, f.Profile.Arrivals*f.Profile.Usual.Seconds())
	}
	needed := round.Up(max(arrivals/arrivalsPerCapacity, inFlight/inFlightPerCapacity) / max(f.Spec.ActivatorCapacity, 1))
	if pods := f.pods(); f.lacksData(&pods) {
		needed = max(needed, p.Activators)
	}
	p.needed = p.needed.follow(max(needed, 1), max(stabilization, f.Profile.Longest), f.now)
	// One more than have reported may be on its way. If the cluster has too few, they must be free to leave the path.
	p.Path = Path{Activators: p.needed.count(), Stays: p.needed.count() <= max(f.Activators, 1)+1}
	return p
}

func (f *facts) wantsOneQueue() bool {
	rev, spec := &f.Revision, &f.Spec
	switch {
	case !Mends(rev.Settings) || rev.Concurrency == 0 || spec.TargetBurstCapacity == 0 || rev.Settings.Queue == settings.Divided:
		return false
	case f.history.timesOut:
		return false // No pod is idle, and in one long queue every request would time out.
	case rev.Settings.Queue == settings.One || f.storedProfile.Usual == 0:
		return true
	}
	// This goes by the target and the stored Profile, not by the present load, so that it does not go to and fro.
	slots, each := float64(rev.Concurrency), spec.TargetValue
	if spec.ScalingMetric == autoscaling.RPS {
		each *= f.storedProfile.Usual.Seconds()
	} else if rev.Settings.Buffer.Auto {
		each = spec.TotalValue
	}
	return queueing.Blind(each, slots, 0)*f.storedProfile.Usual.Seconds()/slots > hop.Seconds()
}
