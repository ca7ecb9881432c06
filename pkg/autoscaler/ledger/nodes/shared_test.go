package nodes

import (
	"fmt"
	"testing"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

func (c *cluster) addJob(name string, gpus float64, pods int32) *Occupant {
	o := c.add(name, gpus, ledger.Claim{Needed: pods}, "")
	o.Outsider = "Job " + o.Key.Name
	return o
}

func TestRoomThatAnOutsiderHasTakenIsNotFree(t *testing.T) {
	c := newCluster()
	buffer := c.add("a/buffer", 1, ledger.Claim{Spare: 4}, "n n n n")
	job := c.addJob("b/train", 1, 2)
	want(t, c.step(), "map[a/buffer:2]")
	want(t, c.answers.For[buffer.Key].Yield.To, "a pod of another namespace")
	placed := []Arrival{{job.Key, "n", job.Requests}}
	buffer.Leaving, job.Unplaced, job.Claim.Needed, c.arrivals = nil, 1, 1, placed
	want(t, c.step(), "map[]") // The room of its other pod is still there.
	c.occupants, c.arrivals = c.occupants[:1], placed
	c.addJob("b/next", 1, 1)
	want(t, c.step(), "map[a/buffer:1]")
}

func TestNothingGivesWayTwiceForANominatedPod(t *testing.T) {
	c := newCluster()
	victim := c.add("a/buffer", 1, ledger.Claim{Spare: 4}, "n n n")
	victim.Leaving = []string{"n"}
	urgent := c.addJob("b/urgent", 1, 1)
	urgent.Unplaced, urgent.Nominated = 0, []string{"n"}
	want(t, c.step(), "map[]")
	c.addJob("c/other", 1, 1) // The room that is on its way is not for this one.
	want(t, c.step(), "map[a/buffer:1]")
}

func TestNoPodGivesWayToOneThatItWouldEvict(t *testing.T) {
	for priority, gone := range map[int32]string{-10: "map[]", 0: "map[a/buffer:1]"} {
		c := newCluster()
		c.add("a/buffer", 1, ledger.Claim{Spare: 2}, "n n")
		c.addJob("b/placeholder", 1, 1).Priority = priority
		want(t, c.step(), gone)
	}
}

func TestClaimedDevicesAreRoom(t *testing.T) {
	c := newCluster()
	c.nodes["n"] = Node{Allocatable: Amounts{"cpu": 8}, Others: Amounts{}}
	c.add("a/plain", 1, ledger.Claim{Spare: 3}, "n n n").Requests = Amounts{"cpu": 1}
	for _, o := range []*Occupant{c.add("a/buffer", 1, ledger.Claim{Spare: 2}, "n n"), c.addJob("b/train", 1, 1)} {
		o.Requests, o.Lacks = Amounts{"cpu": 1, Claims: 1}, []string{Claims}
	}
	want(t, c.step(), "map[a/buffer:1]")
	want(t, c.run(20*time.Second), "0")
}

func TestAJobWithAVolumeGetsAsManyGPUsAsOnePodTakes(t *testing.T) {
	c := newCluster()
	c.nodes["n"] = Node{Allocatable: Amounts{gpu: 4}, Others: Amounts{}}
	c.add("a/buffer", 1, ledger.Claim{Spare: 4}, "n n n n")
	c.addJob("b/train", 2, 2).Constraints = &only{fit: Maybe}
	want(t, c.step(), "map[a/buffer:2]")
	want(t, c.run(40*time.Second), "0")
}

func TestWarmPodsGoFirstByAge(t *testing.T) {
	c := newCluster()
	c.add("a/buffer", 2, ledger.Claim{Needed: 1, Spare: 1}, "m m")
	for name, unusedSince := range map[string]int64{"a/oldest": 100, "a/old": 200, "a/new": 300} {
		c.add(name, 1, ledger.Claim{Spare: 1, UnusedSince: unusedSince}, "n")
	}
	c.addJob("b/train", 2, 1)
	want(t, c.step(), "map[a/old:1 a/oldest:1]")
}

func TestABufferTakesOnlyAWarmPodsRoom(t *testing.T) {
	c := newCluster()
	c.add("a/full", 1, ledger.Claim{Spare: 2}, "n n")
	c.add("a/warm", 1, ledger.Claim{Spare: 1, UnusedSince: 100}, "n")
	short := c.add("b/short", 1, ledger.Claim{Needed: 1, Spare: 3}, "n")
	want(t, c.step(), "map[a/warm:1]")
	want(t, c.answers.For[short.Key].Wait.Pods, "0")
}

func TestAHopelessPodThatIsReplacedGetsNoFurtherTry(t *testing.T) {
	c, gone := newCluster(), 0
	buffer := c.add("a/buffer", 1, ledger.Claim{Spare: 8}, "n n n n n n n n")
	for i := range 4 {
		c.occupants = c.occupants[:1]
		c.addJob(fmt.Sprint("b/cron-", i), 1, 1).Constraints = &only{fit: Maybe}
		gone += c.run(12 * time.Second)
		buffer.Placed, buffer.Leaving = append(buffer.Placed, buffer.Leaving...), nil
	}
	want(t, gone, "1")
}

func TestAPodThatFitsNowhereStopsNeitherFloorsNorProbes(t *testing.T) {
	c := newCluster()
	c.nodes["n"] = Node{Allocatable: Amounts{gpu: 3}, Others: Amounts{}}
	c.add("a/buffer", 1, ledger.Claim{Spare: 3}, "n n n")
	evicted := c.add("a/evicted", 1, ledger.Claim{Spare: 1}, "")
	c.addJob("b/huge", 16, 1)
	c.run(firstProbe + 2*time.Second)
	want(t, c.answers.For[evicted.Key].Yield.Ceiling, "1")
	c.add("c/floor", 1, ledger.Claim{Promised: 1, Standing: 1}, "")
	want(t, c.step(), "map[a/buffer:1]")
}
