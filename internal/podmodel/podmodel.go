// Package podmodel is how pods, or fiber homes, come and go in an estimate, where there are no real ones.
// All take equally long to start, and none fails. Times are in seconds from any beginning.
package podmodel

import (
	"math"
	"slices"

	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

// Fleet is the pods of one Deployment. It holds them in batches, so a million cost no more than one.
type Fleet struct {
	// Startup is how long a pod takes to get ready. A change applies to those that are starting too.
	Startup float64
	Ready   int32
	// starting and leaving are in order of time.
	starting, leaving []batch
}

// batch is pods that began to start, or to leave, together.
type batch struct {
	pods  int32
	since float64
}

func count(batches []batch) (pods int32) {
	for _, b := range batches {
		pods += b.pods
	}
	return pods
}

// Asked is the replica count.
func (f *Fleet) Asked() int32 { return f.Ready + count(f.starting) }

// Pods returns what a decision would see.
func (f *Fleet) Pods() decide.Pods {
	return decide.Pods{Ready: f.Ready, Starting: count(f.starting), Terminating: count(f.leaving)}
}

// NextReady is infinite if no pod is starting.
func (f *Fleet) NextReady() float64 {
	if len(f.starting) == 0 {
		return math.Inf(1)
	}
	return f.starting[0].since + f.Startup
}

// Advance moves the time on, and reports whether pods have got ready.
func (f *Fleet) Advance(now float64) bool {
	before := f.Ready
	for f.NextReady() <= now {
		f.Ready, f.starting = f.Ready+f.starting[0].pods, f.starting[1:]
	}
	f.leaving = slices.DeleteFunc(f.leaving, func(b batch) bool { return now-b.since >= decide.DrainTime.Seconds() })
	return f.Ready > before
}

// Resize sets the replica count. As in Kubernetes, pods that are starting go first, the newest of them before the others.
func (f *Fleet) Resize(now float64, pods int32) {
	surplus := f.Asked() - pods
	if surplus < 0 {
		f.starting = append(f.starting, batch{-surplus, now})
	} else if surplus > 0 {
		f.leaving = append(f.leaving, batch{surplus, now})
	}
	for surplus > 0 && len(f.starting) > 0 {
		newest := &f.starting[len(f.starting)-1]
		gone := min(newest.pods, surplus)
		if newest.pods, surplus = newest.pods-gone, surplus-gone; newest.pods == 0 {
			f.starting = f.starting[:len(f.starting)-1]
		}
	}
	f.Ready -= max(surplus, 0)
}

// Grow adds the pods that are missing to a replica count, and has them ready at once.
func (f *Fleet) Grow(pods int32) { f.Ready += max(pods-f.Asked(), 0) }
