package ledger

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const tick, drain = 2 * time.Second, 30 * time.Second

// namespace is Kubernetes with one quota, and one or two autoscaler replicas.
type namespace struct {
	now     time.Time
	hard    float64
	foreign float64
	// spareLimit is in the quota's unit.
	spareLimit []Line
	revisions  []*revision
	books      [2]Book
	// counted is how many Revisions all Censuses have committed.
	counted int
}

type revision struct {
	name    string
	cost    float64
	replica int
	rollout int32
	claim   Claim
	yield   Yield

	allowance       Allowance
	asked, existing int32
	goneAt          []time.Time
	refusals        int
	published       *Claim
}

func newNamespace(hard float64, claims ...Claim) *namespace {
	n := &namespace{now: time.Unix(1e9, 0), hard: hard}
	for replica := range n.books {
		n.books[replica].Count = func(time.Time) Census { return n.census(replica) }
	}
	for i, claim := range claims {
		n.revisions = append(n.revisions, &revision{name: fmt.Sprintf("app-%04d", i), cost: 1, claim: claim})
	}
	return n
}

func (n *namespace) used() float64 {
	used := n.foreign
	for _, r := range n.revisions {
		used += r.cost * float64(int(r.existing)+len(r.goneAt))
	}
	return used
}

func (n *namespace) census(replica int) Census {
	census := Census{Lines: []Line{{Name: "limit (pods)", Hard: n.hard, Used: n.used()}}, SpareLimit: n.spareLimit, Accounts: map[string]*Account{}}
	for _, r := range n.revisions {
		pods := Pods{Asked: r.asked, Existing: r.existing, Terminating: int32(len(r.goneAt))}
		if r.existing < r.asked {
			pods.Refusal = "exceeded quota"
		}
		census.Accounts[r.name] = &Account{Pods: pods, Cost: []float64{r.cost}, Rollout: r.rollout, Remote: r.replica != replica, Published: r.published}
		census.Accounts[r.name].SpareCost = slices.Repeat([]float64{r.cost}, len(n.spareLimit))
	}
	n.counted += len(n.revisions)
	return census
}

// claimAll is a round of ticks, none of which shows in the informers yet.
func (n *namespace) claimAll() {
	for _, r := range n.revisions {
		n.now = n.now.Add(tick / time.Duration(len(n.revisions)))
		claimant := NewClaimant(r.name)
		r.allowance = claimant.Claim(r.claim, Situation{Quotas: &n.books[r.replica], Yield: r.yield}, n.now)
	}
}

// run returns the replica counts after a while.
func (n *namespace) run(length time.Duration) (sizes []int32) {
	for end := n.now.Add(length); n.now.Before(end); {
		n.claimAll()
		used := n.used()
		for _, r := range n.revisions {
			claim := r.claim
			r.asked, r.published = r.allowance.Pods(claim), &claim
			for ; r.existing > r.asked; r.existing-- {
				r.goneAt = append(r.goneAt, n.now.Add(drain))
			}
			for ; r.existing < r.asked && used+r.cost <= n.hard+tolerance; r.existing++ {
				used += r.cost
			}
			if r.existing < r.asked {
				r.refusals++
			}
			r.goneAt = slices.DeleteFunc(r.goneAt, n.now.After)
		}
	}
	for _, r := range n.revisions {
		sizes = append(sizes, r.asked)
	}
	return sizes
}

func (n *namespace) want(t *testing.T, after time.Duration, sizes ...int32) {
	t.Helper()
	if got := n.run(after); !slices.Equal(got, sizes) {
		t.Fatalf("sizes = %v, want %v", got, sizes)
	}
	for _, r := range n.revisions {
		if r.refusals > 0 && r.asked > r.claim.Needed {
			t.Fatalf("%s was refused with %+v", r.name, r.claim)
		}
	}
}

func TestShares(t *testing.T) {
	for name, c := range map[string]struct {
		hard   float64
		claims []Claim
		want   []int32
	}{
		"all fit":                         {20, []Claim{{Needed: 2, Spare: 5}, {Promised: 3}}, []int32{7, 3}},
		"buffers share":                   {7, []Claim{{Spare: 5}, {Spare: 5}}, []int32{4, 3}},
		"a small buffer is met":           {9, []Claim{{Spare: 20}, {Spare: 1}, {Spare: 20}}, []int32{4, 1, 4}},
		"only spare pods are evened out":  {10, []Claim{{Needed: 6, Spare: 5}, {Spare: 5}}, []int32{8, 2}},
		"warm pods come last, by age":     {4, []Claim{{Spare: 1, UnusedSince: 1}, {Spare: 3}, {Spare: 1, UnusedSince: 2}}, []int32{0, 3, 1}},
		"a floor comes before a buffer":   {7, []Claim{{Spare: 5}, {Promised: 6}}, []int32{1, 6}},
		"a need comes before a floor":     {7, []Claim{{Promised: 6}, {Needed: 4}}, []int32{3, 4}},
		"needed pods are never kept back": {7, []Claim{{Spare: 5}, {Needed: 9}}, []int32{0, 9}},
		"but in a move they wait":         {7, []Claim{{Needed: 2}, {Needed: 9, Moving: true}}, []int32{2, 5}},
	} {
		for replicas := range 2 {
			t.Run(fmt.Sprint(name, " on ", replicas+1), func(t *testing.T) {
				n := newNamespace(c.hard, c.claims...)
				n.revisions[1].replica = replicas
				n.run(2 * drain)
				for range 10 {
					n.want(t, drain, c.want...)
				}
			})
		}
	}
}

func TestAFloorGetsABuffersRoomWithoutARefusal(t *testing.T) {
	n := newNamespace(8, Claim{Needed: 2, Spare: 9}, Claim{})
	n.want(t, tick, 8, 0)
	n.revisions[1].claim = Claim{Promised: 5}
	n.want(t, 2*tick, 3, 0)
	if soon := n.revisions[1].allowance.Soon.Promised; soon != 6 {
		t.Errorf("it can soon have %d", soon)
	}
	n.want(t, drain+2*tick, 3, 5)
}

func TestPodsThatGiveWayOnTheNodesLendTheirQuota(t *testing.T) {
	for _, claim := range []Claim{{Spare: 9}, {Promised: 4, Standing: 3}} {
		n := newNamespace(8, claim, Claim{Spare: 9})
		n.want(t, 2*drain, 4, 4)
		n.revisions[0].yield = Yield{Resource: "gpu", Ceiling: 1}
		n.want(t, 2*drain, 1, 7)
		if a := n.revisions[0].allowance; a.Yield.Pods != 3 || a.Cause != "the nodes have too little gpu" {
			t.Errorf("%+v gets %+v", claim, a)
		}
		n.revisions[0].yield = Yield{}
		n.want(t, 2*drain, 4, 4)
	}
}

func TestRoomIsKeptForABusyServicesRollout(t *testing.T) {
	n := newNamespace(8, Claim{Spare: 9})
	n.revisions[0].rollout = 2
	n.want(t, tick, 8)
	n.revisions[0].claim.Needed = 1
	n.want(t, tick, 6)
	if cause := n.revisions[0].allowance.Cause; cause != "ResourceQuota limit (pods), which keeps room for a rollout's first pods" {
		t.Errorf("cause = %q", cause)
	}
	n.revisions[0].claim.Needed = 7
	n.want(t, 2*drain, 7)
}

func TestOnlyNeedsAndFloorsAreAwaited(t *testing.T) {
	for claim, want := range map[Claim]bool{{Spare: 5}: false, {Promised: 3}: false, {Promised: 4}: true, {Needed: 4}: true} {
		n := newNamespace(8, Claim{Needed: 5, Moving: true}, claim)
		if n.run(2 * tick); n.revisions[0].allowance.Awaited != want {
			t.Errorf("beside %+v, awaited = %v", claim, !want)
		}
	}
}

// A quota counts a pod before the pod is seen, and after it is gone.
func TestOnlyLastingUseByOthersCostsAPod(t *testing.T) {
	n := newNamespace(8, Claim{Spare: 9})
	n.want(t, tick, 8)
	for range 5 {
		n.foreign = 3
		n.want(t, 2*tick, 8)
		n.foreign = 0
		n.want(t, tick, 8)
	}
	n.foreign = 3
	n.want(t, watchLag+2*tick, 5)
}

func TestRandomClaims(t *testing.T) {
	for seed := range uint64(120) {
		random := rand.New(rand.NewPCG(seed, 0))
		count := 2 + random.IntN([]int{8, 8, 8, 2 * fewRevisions}[seed%4])
		n := newNamespace(float64(random.IntN(8*count)), make([]Claim, count)...)
		replicas := 1 + random.IntN(2)
		for _, r := range n.revisions {
			r.cost, r.replica = []float64{1, 1, 0.1, 2}[random.IntN(4)], random.IntN(replicas)
		}
		for range 20 {
			n.revisions[random.IntN(count)].claim = Claim{Promised: random.Int32N(2) * random.Int32N(6), Spare: random.Int32N(12)}
			n.run(tick * time.Duration(1+random.IntN(4)))
		}
		sizes := n.run(5 * drain)
		if later := n.run(5 * drain); !slices.Equal(sizes, later) {
			t.Fatalf("seed %d: %v, and later %v", seed, sizes, later)
		}
		for _, a := range n.revisions {
			if a.refusals > 0 {
				t.Fatalf("seed %d: %s was refused, with %d replicas", seed, a.name, replicas)
			}
			if a.asked < a.claim.Total() && n.used()+a.cost <= n.hard {
				t.Fatalf("seed %d: %s lacks a pod that would fit", seed, a.name)
			}
			for _, b := range n.revisions {
				spareA, spareB := a.asked-a.claim.Promised, b.asked-b.claim.Promised
				if a.cost == b.cost && spareB > 0 && a.asked < a.claim.Total() && (spareA < 0 || spareB > spareA+1) {
					t.Fatalf("seed %d: %d of %+v beside %d of %+v", seed, a.asked, a.claim, b.asked, b.claim)
				}
			}
		}
	}
}

// crowded has buffers that want twice the room that there is.
func crowded(revisions int) *namespace {
	n := newNamespace(float64(4*revisions), slices.Repeat([]Claim{{Needed: 2, Spare: 4}}, revisions)...)
	n.run(drain)
	return n
}

func TestARoundCountsEachRevisionAFewTimes(t *testing.T) {
	n := crowded(1000)
	n.counted = 0
	if n.claimAll(); n.counted < 1000 || n.counted > 5*1000 {
		t.Errorf("%d Revisions were counted", n.counted)
	}
}

func TestOldScaleDownsAreNotCharged(t *testing.T) {
	n := newNamespace(10, Claim{}, Claim{})
	for range 4 {
		for _, pods := range []int32{3, 2} {
			n.revisions[0].claim.Needed = pods
			n.run(2 * drain)
		}
	}
	n.revisions[0].claim.Needed, n.revisions[1].claim = 1, Claim{Promised: 8}
	n.want(t, tick, 1, 8)
}

// BenchmarkRound is one tick of each Revision in a namespace, each with a new Claim.
func BenchmarkRound(b *testing.B) {
	for _, revisions := range []int{100, 1000} {
		b.Run(fmt.Sprint(revisions), func(b *testing.B) {
			n := crowded(revisions)
			census, spare := n.census(0), int32(4)
			n.books[0].Count = func(time.Time) Census { return census }
			for b.Loop() {
				spare = 9 - spare
				for _, r := range n.revisions {
					n.now = n.now.Add(tick / time.Duration(revisions))
					claimant := NewClaimant(r.name)
					claimant.Claim(Claim{Needed: 2, Spare: spare}, Situation{Quotas: &n.books[0]}, n.now)
				}
			}
		})
	}
}

func TestASpareLimitBindsAllThatGivesWayAndNothingElse(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		n, limit := newNamespace(1000), random.Int32N(12)
		n.spareLimit = []Line{{Name: "spare-limit (pods)", Hard: float64(limit)}}
		var wanted int32
		for i := range 1 + random.IntN(40) {
			c := Claim{Needed: random.Int32N(3), Promised: random.Int32N(3), Spare: random.Int32N(3), KeepsRoom: random.IntN(4) == 0}
			c.Standing = random.Int32N(c.Promised + 1)
			n.revisions, wanted = append(n.revisions, &revision{name: fmt.Sprint(i), cost: 1, claim: c, replica: random.IntN(2)}), wanted+c.Total()-c.Firm()
		}
		var beyondFirm int32
		for i, size := range n.run(time.Minute) {
			c := n.revisions[i].claim
			if beyondFirm += size - c.Firm(); size < c.Firm() {
				t.Fatalf("seed %d: %d pods for %+v", seed, size, c)
			}
		}
		if beyondFirm != min(limit, wanted) {
			t.Fatalf("seed %d: %d of %d such pods under a limit of %d", seed, beyondFirm, wanted, limit)
		}
	}
}

func TestABufferThatKeepsItsRoomHeedsOnlyTheQuota(t *testing.T) {
	n := newNamespace(5, Claim{Spare: 5, KeepsRoom: true}, Claim{})
	n.want(t, time.Minute, 5, 0)
	n.revisions[1].claim = Claim{Promised: 2}
	n.want(t, time.Minute, 5, 0)
	n.revisions[1].claim, n.hard = Claim{}, 3
	n.want(t, time.Minute, 3, 0)
}

func TestAPodThatTurnsWarmBetweenCensusesIsNotCut(t *testing.T) {
	n := newNamespace(1000, slices.Repeat([]Claim{{Needed: 1}}, 2*fewRevisions)...)
	n.spareLimit = []Line{{Name: "spare-limit (pods)", Hard: 1}}
	n.revisions[0].claim = Claim{Spare: 1, UnusedSince: 1}
	n.run(time.Minute)
	n.revisions[9].claim = Claim{Spare: 1, UnusedSince: 2}
	for range 3 {
		if sizes := n.run(tick); sizes[9] != 1 {
			t.Fatal("its pod has gone")
		}
	}
	if n.revisions[0].asked != 0 {
		t.Error("the older one stays")
	}
}
