// Package nodes is the ledger's book for nodes. While the scheduler finds no room for a needed or
// promised pod, it says which spare pods give way. All replicas work the same answers out of the same pods.
package nodes

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// Amounts maps resources to quantities.
type Amounts map[string]float64

// Add adds so many times other Amounts.
func (a Amounts) Add(other Amounts, times float64) {
	for resource, amount := range other {
		a[resource] += times * amount
	}
}

// Claims stands for the devices that pods get by Dynamic Resource Allocation, one for each claim. No node tells how many it has.
const Claims = "resource.k8s.io/claims"

// Fit is whether a node would take a pod if it had the resources.
type Fit int

// The degrees of Fit, in rising order.
const (
	Never Fit = iota
	Maybe
	Surely
)

// Constraints are what a pod demands of a node besides resources.
type Constraints interface {
	// On is the Fit by the node's labels and taints, and false if they are not known.
	On(node string) (Fit, bool)
	// Beside is the Fit on any node that takes another pod.
	Beside(Constraints) Fit
}

// Census is the Revisions that have pods, and the other pods that wait for a node, as the informers show them.
type Census struct {
	// Occupants are in the same order on every replica.
	Occupants []Occupant
	// Arrivals are the Outsiders' pods that have got a node since the last Census.
	Arrivals []Arrival
	// Node returns what is known of a node.
	Node func(name string) Node
	// Claim returns that of any Revision, with pods or without.
	Claim func(types.NamespacedName) ledger.Claim
}

// Arrival is such a pod, with the Key of its Occupant.
type Arrival struct {
	Key      types.NamespacedName
	Node     string
	Requests Amounts
}

// Node has nil for what is not known.
type Node struct {
	Allocatable Amounts
	// Others is what the pods that are not Knative's request. A survey finds that out.
	Others Amounts
}

// Occupant is one Revision in a Census, or its homes, or some pending pods of another kind that are alike.
type Occupant struct {
	Key types.NamespacedName
	// Outsider names the owner of such other pods. Those that get a node are seen no more.
	Outsider string
	Claim    ledger.Claim
	// Unranked means that it has a buffer, and its Claim is not known.
	Unranked bool
	// Remote means that another autoscaler replica scales it.
	Remote bool
	Shape
	// Placed names the node of each pod that stays.
	Placed []string
	// Leaving names the node of each terminating pod.
	Leaving []string
	// Nominated names the node of each pending pod for which the scheduler is making room by itself.
	Nominated []string
	Ready     int32
	// Unplaced counts the pods for which the scheduler finds too little of some resources.
	Unplaced int32
	// Lacks names those resources.
	Lacks []string
	// UnplacedSince is when the oldest of those pods was made.
	UnplacedSince time.Time
}

// Shape is what all pods of a Revision have in common.
type Shape struct {
	Requests    Amounts
	Constraints Constraints
	// Kind is the same for Shapes that the scheduler treats alike.
	Kind string
	// Priority is the pods' own. They evict any pod whose Priority is below Preempts.
	Priority, Preempts int32
}

// Waiting counts the needed and promised pods among the Unplaced.
func (o *Occupant) Waiting() int32 {
	return max(min(o.Unplaced, o.Claim.Unbuffered()-o.housed()), 0)
}

func (o *Occupant) housed() int32 { return int32(len(o.Placed) + len(o.Nominated)) }

// Stranded reports whether all its pods would give way, and none has found a node.
func (o *Occupant) Stranded() bool { return allGiveWay(o.Claim) && o.housed() == 0 && o.Unplaced > 0 }

func allGiveWay(c ledger.Claim) bool { return c.Firm() == 0 && c.Total() > 0 }

func (o *Occupant) requestsOf(resources []string) Amounts {
	requests := Amounts{}
	for _, resource := range resources {
		requests[resource] = o.Requests[resource]
	}
	return requests
}

// CompareKeys is the order of Occupants.
func CompareKeys(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// holds returns one of the resources that its pods request, or "".
func (o *Occupant) holds(resources []string) string {
	for _, resource := range resources {
		if o.Requests[resource] > 0 {
			return resource
		}
	}
	return ""
}

// Answers are the outcome of a Census.
type Answers struct {
	// For leaves out the Revisions that nothing concerns.
	For map[types.NamespacedName]Answer
	// Survey names the nodes whose other pods must be known to tell how few spare pods are enough.
	Survey []string
}

// Answer is for one Revision.
type Answer struct {
	Wait  ledger.Wait
	Yield ledger.Yield
	// Vacancy says which pods a Yield is to take.
	Vacancy Vacancy
	// Shared means that other replicas need to know its Claim.
	Shared bool
}
