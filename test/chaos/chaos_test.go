//go:build e2e

// Package chaos injects faults under load, with two autoscaler replicas. Run it with make chaos.
package chaos

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

var (
	runs      = flag.Int("runs", 20, "how many runs")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first run; each further one has the next")
	sameFault = flag.Bool("same-fault", false, "use only the seeds that give the first run's fault")
)

const (
	buckets  = 8
	patience = kit.Patience
	// 2.6 requests a second of 1 s each need 4 pods at 70% utilisation.
	podRate, podDemand = 2.6, 4
	// Requests of 4 s at these two rates need 29 fibers in 3 homes, and 7 in one.
	fiberWork, highRate, lowRate = 4 * time.Second, 5, 1.2
	highHomes, lowHomes          = 3, 1
	mostHomes                    = 4
)

// run is one rollout of a Service with pods and one fall of a fiber Service's load, with a fault among them.
// Both Services are kept from run to run, so that what a fault leaves behind shows in the later ones.
type run struct {
	*testing.T
	pods, fibers *kit.Space
	random       *rand.Rand
	fiberLoad    *kit.Load
	homes        *homeHistory
	// The pod Service goes from old to next. The fiber Service has one Revision.
	old, next, fiberRevision string
	// loadFellAt is zero while the fiber load is high.
	loadFellAt time.Time
}

func TestChaos(t *testing.T) {
	c := kit.Connect(t).Install()
	c.Replicate(2, buckets)
	pods, fibers := c.Space(), c.Space().AllowFibers()
	fiberRevision := fibers.Deploy(kit.Gateway(kit.Settings{"fibers-per-home": "10", "max-fibers": fmt.Sprint(10 * mostHomes), "panic-window-percentage": "40"}))
	serving, podLoad := pods.Busy(template("", "0"), podDemand, podRate)
	fibers.AwaitServing(fiberRevision)
	fiberLoad, homes := fibers.Load(kit.Name, highRate, fiberWork), watchHomes(fibers, fiberRevision)

	for i := range uint64(*runs) {
		if *sameFault {
			i *= uint64(len(faults))
		}
		seed := *firstSeed + i
		f := faults[seed%uint64(len(faults))]
		t.Run(fmt.Sprintf("seed %d: %s", seed, f.name), func(t *testing.T) {
			r := &run{
				T: t, pods: pods.For(t), fibers: fibers.For(t), random: rand.New(rand.NewPCG(seed, 0)),
				fiberLoad: fiberLoad, homes: homes, old: serving, fiberRevision: fiberRevision,
			}
			defer func() {
				if t.Failed() {
					r.pods.Describe()
					r.fibers.Describe()
				}
			}()
			start := r.prepare()
			serving = r.next
			r.perform(f)
			if !f.stock {
				r.checkPods(start)
			}
			r.checkHomes(homes.since(start))
			podResults, fiberResults := podLoad.SoFar().Since(start), fiberLoad.SoFar().Since(start)
			t.Logf("Pods: %v. Fibers: %v.", podResults, fiberResults)
			if len(podResults) == 0 || len(fiberResults) == 0 || len(podResults.Failed())+len(fiberResults.Failed()) > 0 {
				t.Error("Want every request answered")
			}
		})
	}
	if results := podLoad.Stop(); len(results.Failed()) > 0 {
		t.Errorf("Over all runs and the moves of buckets between them: %v", results)
	}
	fiberLoad.Stop()
	fibers.Eventually(patience, fibers.Runs(0))
	fibers.Run("delete", "ksvc", kit.Name)
	fibers.Eventually(patience, func() error { return kit.Equal("the number of grants left", len(fibers.Grants(fiberRevision)), 0) })
}

// template has a max-scale only so that stock's overshoot leaves the node to the rest.
func template(name, buffer string) servingv1.RevisionTemplateSpec {
	t := kit.Sleeper(4*time.Second, kit.Settings{"window": "30s", "panic-window-percentage": "20", "scale-buffer": buffer, "max-scale": "10"})
	t.Name = name
	return t
}

// prepare waits for the high load's homes, and names a next Revision that the other replica will scale.
func (r *run) prepare() time.Time {
	r.fiberLoad.SetRate(highRate)
	spreadBuckets(r.pods.Cluster)
	r.fibers.Eventually(patience, func() error {
		pool := r.fibers.Pool(r.fiberRevision)
		// The step up queues requests until its homes are there, and at max-fibers refuses some. That is no fault's doing.
		return errors.Join(r.fibers.HasHomes(r.fiberRevision, max(pool.Spec.Homes, highHomes))(),
			kit.Equal("a high demand", pool.Spec.Fibers >= 28, true), r.fiberLoad.CalmFor(fiberWork))
	})
	// How many names it takes depends on who leads, which must not shift the seed's other choices.
	names := rand.New(rand.NewPCG(r.random.Uint64(), 0))
	for r.next == "" || r.pods.Leader(r.next, buckets) == r.pods.Leader(r.old, buckets) {
		r.next = fmt.Sprintf("%s-%06x", kit.Name, names.Uint32()>>8)
	}
	return time.Now()
}

func (r *run) perform(f fault) {
	if f.inDrain {
		r.lowerFiberLoad()
		r.fibers.Eventually(patience, func() error {
			return kit.Contains("the pool", fmt.Sprint(r.fibers.Pool(r.fiberRevision).Status.Homes), "Draining")
		})
	}
	buffer := []string{"0", "1", "25%"}[r.random.IntN(3)]
	r.pods.Deploy(template(r.next, buffer))
	if !f.inDrain {
		r.awaitMoment()
	}
	r.Logf("From %s to %s, which has a buffer of %s and is %+v", r.old, r.next, buffer, r.pods.State(r.next))
	f.inject(r)

	r.pods.AwaitServing(r.next)
	r.pods.AwaitAutoscaler()
	r.lowerFiberLoad()
	r.fibers.Eventually(patience, func() error {
		return errors.Join(r.fibers.HasHomes(r.fiberRevision, lowHomes)(), kit.Equal("the number of homes' Pods", len(r.fibers.HomePods()), lowHomes))
	})
	r.pods.Eventually(patience, func() error { return kit.Equal("having given up its pods", r.pods.State(r.old).Asked <= 1, true) })
}

// awaitMoment returns while the next Revision proves its first pod, while it grows, or as it takes the traffic.
func (r *run) awaitMoment() {
	growing := func(s kit.State) bool { return s.Asked >= podDemand }
	phases := []func(kit.State) bool{func(kit.State) bool { return true }, growing, growing, func(s kit.State) bool { return s.Ready }}
	reached := phases[r.random.IntN(len(phases))]
	r.pods.Eventually(patience, func() error { return kit.Equal("having reached the phase", reached(r.pods.State(r.next)), true) })
	time.Sleep(time.Duration(r.random.Float64() * float64(3*time.Second)))
}

func (r *run) lowerFiberLoad() {
	if r.loadFellAt.IsZero() {
		r.loadFellAt = time.Now()
		r.fiberLoad.SetRate(lowRate)
	}
}

// checkPods wants the old Revision at its demand until the next is Ready, and the next from then on.
func (r *run) checkPods(start time.Time) {
	if pods := r.pods.PodsWhenReady(r.next); pods < podDemand {
		r.Errorf("%s turned Ready with %d pods", r.next, pods)
	}
	var readyAt time.Time
	for _, m := range r.pods.History(r.next, start) {
		if m.Ready && readyAt.IsZero() {
			readyAt = m.At
		}
		if !readyAt.IsZero() && m.Asked < podDemand {
			r.Errorf("%s dropped to %d pods at %v", r.next, m.Asked, m.At.UTC())
		}
	}
	for _, m := range r.pods.History(r.old, start) {
		if m.At.Before(readyAt) && m.Asked < podDemand {
			r.Errorf("%s dropped to %d pods at %v", r.old, m.Asked, m.At.UTC())
		}
	}
}

// checkHomes wants enough homes in service at every moment, and never more than the pool has asked for.
func (r *run) checkHomes(censuses []census) {
	var mostWanted int
	var findings []string
	for _, c := range censuses {
		least := highHomes
		if c.at.After(r.loadFellAt) {
			least = lowHomes
		}
		if mostWanted = max(mostWanted, c.wanted); c.inService < least || c.inService > mostWanted || c.all > mostHomes {
			findings = append(findings, fmt.Sprintf("%s: %d grants, %d of them not draining; want from %d to %d",
				c.at.UTC().Format("15:04:05.0"), c.all, c.inService, least, mostWanted))
		}
	}
	if findings != nil {
		r.Error(strings.Join(findings, "\n"))
	}
}
