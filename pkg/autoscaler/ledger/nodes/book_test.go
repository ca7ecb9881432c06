package nodes

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

const gpu = "example.com/gpu"

// only lists the nodes that a pod may run on, or is nil for all. It has the same Fit on each.
type only struct {
	nodes []string
	fit   Fit
}

func (c *only) On(node string) (Fit, bool) {
	if c.nodes != nil && !slices.Contains(c.nodes, node) {
		return Never, true
	}
	return c.fit, true
}

func (c *only) Beside(Constraints) Fit { return c.fit }

// cluster acts on a Book's answers at once, and its pods drain until they are told to go.
type cluster struct {
	Book
	now       time.Time
	occupants []*Occupant
	nodes     map[string]Node
	answers   Answers
	arrivals  []Arrival
}

func newCluster() *cluster { return &cluster{now: time.Unix(1e9, 0), nodes: map[string]Node{}} }

func key(name string) types.NamespacedName {
	namespace, name, _ := strings.Cut(name, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func (c *cluster) add(name string, gpus float64, claim ledger.Claim, placed string) *Occupant {
	o := &Occupant{
		Key: key(name), Claim: claim, Shape: Shape{Requests: Amounts{gpu: gpus}, Constraints: &only{fit: Surely}, Kind: name},
		Placed: strings.Fields(placed), Lacks: []string{gpu}, UnplacedSince: c.now,
	}
	o.Ready, o.Unplaced = int32(len(o.Placed)), claim.Total()-int32(len(o.Placed))
	c.occupants = append(c.occupants, o)
	return o
}

func (c *cluster) answer() {
	census := Census{Node: func(name string) Node { return c.nodes[name] }, Claim: func(key types.NamespacedName) ledger.Claim {
		return c.occupants[slices.IndexFunc(c.occupants, func(o *Occupant) bool { return o.Key == key })].Claim
	}}
	for _, o := range c.occupants {
		census.Occupants = append(census.Occupants, *o)
	}
	census.Arrivals, c.arrivals = c.arrivals, nil
	c.answers = c.Answer(census, c.now)
}

// step returns how many placed pods each buffer gives up.
func (c *cluster) step() (gone map[string]int) {
	c.now, gone = c.now.Add(time.Second), map[string]int{}
	c.answer()
	for _, o := range c.occupants {
		answer := c.answers.For[o.Key]
		if answer.Yield.Resource == "" {
			continue
		}
		o.Unplaced = max(min(o.Unplaced, answer.Yield.Ceiling-int32(len(o.Placed))), 0)
		if n := len(o.Placed) - int(answer.Yield.Ceiling); n > 0 {
			pods := First(answer.Vacancy, o.Placed, func(node string) string { return node })
			o.Leaving, o.Placed, o.Ready, gone[o.Key.String()] = append(o.Leaving, pods[:n]...), pods[n:], answer.Yield.Ceiling, n
		}
	}
	return gone
}

// run lets pods drain for 30 s, and returns how many give way in all. It places none.
func (c *cluster) run(length time.Duration) (all int) {
	for end, last := c.now.Add(length), c.now; c.now.Before(end); {
		for _, n := range c.step() {
			all, last = all+n, c.now
		}
		for _, o := range c.occupants {
			if c.now.Sub(last) == 30*time.Second {
				o.Leaving = nil
			}
		}
	}
	return all
}

func want[V any](t *testing.T, got V, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

func TestTheLargestBufferGivesFirstAndNoMoreThanItTakes(t *testing.T) {
	c := newCluster()
	c.add("a/small", 1, ledger.Claim{Needed: 4, Spare: 2}, "n n n n n n")
	c.add("b/large", 1, ledger.Claim{Spare: 5}, "n n n n n")
	c.add("c/app", 1, ledger.Claim{Needed: 5}, "n")
	want(t, c.step(), "map[a/small:1 b/large:3]")
	want(t, c.run(40*time.Second), "0")
	want(t, c.answers.For[key("c/app")].Wait.GaveWay, "4")
}

func TestPendingSparePodsGoFirstAndComeBack(t *testing.T) {
	c := newCluster()
	buffer := c.add("a/buffer", 1, ledger.Claim{Needed: 1, Spare: 3}, "n")
	app := c.add("b/app", 1, ledger.Claim{Needed: 2}, "n")
	want(t, c.step(), "map[]")
	want(t, buffer.Unplaced, "0")
	app.Placed, app.Unplaced = append(app.Placed, "new"), 0
	c.step()
	want(t, c.answers.For, "map[]")
}

func TestOnlyPodsWhereTheWaiterCouldRunGiveWay(t *testing.T) {
	c := newCluster()
	buffer := c.add("a/buffer", 1, ledger.Claim{Spare: 5}, "other other one two two")
	c.add("a/cpu", 0, ledger.Claim{Spare: 9}, "two two two")
	c.add("b/app", 2, ledger.Claim{Needed: 1}, "").Constraints = &only{[]string{"one", "two"}, Surely}
	c.step()
	want(t, buffer.Leaving, "[two two]")
	want(t, c.answers.For[key("a/cpu")].Yield.Resource, "")
}

func TestASmallPodStaysIfALargeOneIsEnough(t *testing.T) {
	c := newCluster()
	c.add("a/small", 1, ledger.Claim{Spare: 3}, "n m o")
	c.add("b/large", 4, ledger.Claim{Needed: 1, Spare: 1}, "n p")
	c.add("c/app", 4, ledger.Claim{Needed: 1}, "").Constraints = &only{[]string{"n"}, Surely}
	want(t, c.step(), "map[b/large:1]")
}

func TestASurveyShowsThatFewerPodsAreEnough(t *testing.T) {
	for others, gone := range map[float64]string{0: "map[a/buffer:2]", 2: "map[a/buffer:4]", 3: "map[]"} {
		c := newCluster()
		c.nodes["n"] = Node{Allocatable: Amounts{gpu: 8}}
		c.add("a/buffer", 1, ledger.Claim{Spare: 4}, "n n n n")
		c.add("b/app", 6, ledger.Claim{Needed: 1}, "")
		want(t, c.step(), "map[]")
		want(t, c.answers.Survey, "[n]")
		c.nodes["n"] = Node{Allocatable: Amounts{gpu: 8}, Others: Amounts{gpu: others}}
		want(t, c.step(), gone)
	}
}

func TestPodsThatNothingHelpsCostANamespaceOneSparePodATry(t *testing.T) {
	for name, change := range map[string]func(*Occupant){
		"too large":         func(o *Occupant) { o.Requests[gpu] = 90 },
		"unchecked demands": func(o *Occupant) { o.Constraints = &only{fit: Maybe} },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster()
			c.add("a/buffer", 1, ledger.Claim{Spare: 30}, strings.Repeat("n ", 30))
			var tries []int
			// The tenant replaces its Revisions before any try has failed.
			for round := range 12 {
				c.occupants = c.occupants[:1]
				for i := range 100 {
					change(c.add(fmt.Sprint("hostile/app-", round, "-", i), 1, ledger.Claim{Needed: 50}, ""))
				}
				tries = append(tries, c.run(35*time.Second))
				c.occupants[0].Placed = strings.Fields(strings.Repeat("n ", 30))
			}
			want(t, tries, "[1 1 0 0 0 1 0 0 0 0 0 0]")
		})
	}
}

func TestOneNamespaceCannotUseUpTheSearches(t *testing.T) {
	c := newCluster()
	c.add("a/buffer", 1, ledger.Claim{Spare: 2}, "n n")
	for i := range 3 * mostSearches {
		c.add(fmt.Sprint("hostile/app-", i), 1, ledger.Claim{Needed: 1}, "").Constraints = &only{[]string{}, Surely}
	}
	c.step()
	c.add("z/app", 1, ledger.Claim{Needed: 1}, "")
	want(t, c.step(), "map[a/buffer:1]")
}

func TestRoomThatIsNotTakenEndsInBackoff(t *testing.T) {
	c := newCluster()
	buffer := c.add("a/buffer", 1, ledger.Claim{Spare: 9}, strings.Repeat("n ", 9))
	c.add("b/app", 1, ledger.Claim{Needed: 3}, "")
	want(t, c.run(time.Minute), "3")
	want(t, c.answers.For[buffer.Key].Yield.Resource, "")
	want(t, c.run(40*time.Second), "0")
	want(t, c.run(time.Minute), "1")
}

// Kubernetes removes a pod that is not ready first, whichever one was to make room.
func TestABufferThatLosesTheWrongPodIsLeftAloneForAWhile(t *testing.T) {
	c := newCluster()
	c.nodes["a"], c.nodes["b"] = Node{Amounts{gpu: 2}, Amounts{gpu: 0}}, Node{Amounts{gpu: 2}, Amounts{gpu: 1}}
	buffer := c.add("a/buffer", 1, ledger.Claim{Needed: 1, Spare: 1}, "a b")
	c.add("b/app", 2, ledger.Claim{Needed: 1}, "")
	removed := 0
	for range 50 {
		c.now = c.now.Add(time.Second)
		c.answer()
		if yield := c.answers.For[buffer.Key].Yield; yield.Resource == "" {
			buffer.Placed = []string{"a", "b"}
		} else if len(buffer.Placed) > int(yield.Ceiling) {
			buffer.Placed, removed = []string{"a"}, removed+1
		}
	}
	want(t, removed, "3")
	want(t, c.answers.For[key("b/app")].Wait.RetryAt.IsZero(), "false")
}

func TestNoOtherNamespacesNameIsTold(t *testing.T) {
	c := newCluster()
	c.add("a/buffer", 1, ledger.Claim{Spare: 2}, "n n")
	c.add("b/buffer", 1, ledger.Claim{Spare: 2}, "n n")
	c.add("b/secret", 1, ledger.Claim{Needed: 2}, "")
	c.step()
	want(t, c.answers.For[key("a/buffer")].Yield.To+", "+c.answers.For[key("b/buffer")].Yield.To, "a Revision of another namespace, secret")
}

func TestOtherReplicasClaimsAreAwaitedButNotForEver(t *testing.T) {
	c := newCluster()
	c.add("a/buffer", 1, ledger.Claim{Spare: 2}, "n n")
	remote := c.add("b/buffer", 1, ledger.Claim{}, "n n n")
	remote.Unranked, remote.Remote, remote.Unplaced = true, true, 0
	c.add("c/app", 1, ledger.Claim{Needed: 1}, "")
	want(t, c.run(inquiryTime), "0")
	want(t, c.answers.For[key("a/buffer")].Shared, "true")
	want(t, c.step(), "map[a/buffer:1]")
}

// On full nodes, what gives way makes room for whole pods, and costs nobody a needed one.
func TestRandomClusters(t *testing.T) {
	helped := 0
	for seed := range uint64(500) {
		dice, c := rand.New(rand.NewPCG(seed, 0)), newCluster()
		for i := range 1 + dice.IntN(5) {
			placed := ""
			for range 1 + dice.IntN(6) {
				placed += fmt.Sprint(dice.IntN(3), " ")
			}
			pods := int32(len(placed) / 2)
			needed := dice.Int32N(pods + 1)
			c.add(fmt.Sprint("buffer/", i), 1, ledger.Claim{Needed: needed, Spare: pods - needed + dice.Int32N(3)}, placed)
		}
		size, waiting := 1+dice.IntN(3), 1+dice.IntN(4)
		c.add("shop/app", float64(size), ledger.Claim{Needed: int32(waiting)}, "")
		gone := c.run(20 * time.Second)
		freed, room := map[string]int{}, 0
		for _, o := range c.occupants[:len(c.occupants)-1] {
			for _, node := range o.Leaving {
				freed[node]++
			}
			if int32(len(o.Placed)) < o.Claim.Needed {
				t.Fatalf("seed %d: %v keeps %v", seed, o.Claim, o.Placed)
			}
		}
		for gpus := range maps.Values(freed) {
			room += gpus / size
		}
		if helped += min(room, 1); room > waiting || gone != room*size && (room > 0 || gone > 1) {
			t.Fatalf("seed %d: %v give way for %d pods of %d GPUs", seed, freed, waiting, size)
		}
	}
	if helped < 300 {
		t.Errorf("Only %d of 500 get room", helped)
	}
}
