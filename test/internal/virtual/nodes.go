package virtual

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/test/internal/scenario"
)

// These are the test cluster's. Its node starts many pods side by side, each the slower the more there are.
const (
	fastestStart    = 800 * time.Millisecond
	startsPerSecond = 4
	podsPerNode     = 250
)

// poolLabel is on each node, and pods select nodes by it.
const poolLabel, sharedPool = "pool", "shared"

// evictionTime is from the loss of a node until its pods are gone from the API.
const evictionTime = 40 * time.Second

type node struct {
	name               string
	freeGPUs, freePods int
	// Hostile Services have a pool of their own, so that they can disturb others only through an autoscaler. So do gateways.
	pool     string
	starting []*pod
	lost     bool
}

func (c *cluster) addNodes() {
	for _, gpus := range c.Cluster.GPUs {
		c.addNode(sharedPool, gpus)
	}
	if len(c.nodes) == 0 {
		c.addNode(sharedPool, 0)
	}
	c.addNode("hostile", 0)
	if slices.ContainsFunc(c.Services, scenario.Service.HasFibers) {
		c.addNode("gateways", 0)
	}
}

func (c *cluster) addNode(pool string, gpus int) {
	n := &node{name: fmt.Sprint("node-", len(c.nodes)), freeGPUs: gpus, freePods: podsPerNode, pool: pool}
	c.nodes = append(c.nodes, n)
	c.api.Put(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: map[string]string{poolLabel: n.pool}},
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
			scenario.GPU: quantity(n.freeGPUs), corev1.ResourcePods: quantity(n.freePods), corev1.ResourceCPU: quantity(n.freePods),
		}},
	})
}

func quantity(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

// loseNode ends a node's requests at once. Its pods turn unready, and are replaced only once they are evicted.
func (c *cluster) loseNode(number int) {
	shared := slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.pool != sharedPool })
	if number >= len(shared) || shared[number].lost {
		return
	}
	n := shared[number]
	n.lost, n.starting = true, nil
	c.api.Remove(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name}})
	for _, r := range c.revisions {
		pods := slices.DeleteFunc(slices.Clone(r.pods), func(p *pod) bool { return p.node != n })
		for _, p := range pods {
			c.setHealthy(p, false)
			c.after(evictionTime, func() { c.removePod(p) })
		}
		c.divide(r)
		for _, p := range pods {
			c.endRequests(p)
		}
	}
}

// pool is the one that the Revision's pods select.
func (r *revision) pool() string {
	switch {
	case r.Flaw == scenario.WrongSelector:
		return "none"
	case r.service.Hostile:
		return "hostile"
	case r.HasFibers():
		return "gateways"
	}
	return sharedPool
}

// needs is what a pod asks of its node.
type needs struct {
	pool          string
	gpus          int
	missingVolume bool
}

// schedule tries to place a Revision's pod, and reports whether that is the last try.
func (c *cluster) schedule(p *pod) bool {
	if p.gone {
		return true
	}
	wanted := needs{p.revision.pool(), p.revision.GPUs, p.revision.Flaw == scenario.MissingVolume}
	if p.node = c.takeNode(wanted); p.node != nil {
		p.placedAt, p.unschedulable, p.node.starting = c.now, "", append(p.node.starting, p)
		p.changed()
	} else if p.unschedulable == "" {
		// The scheduler does not report on a pod again unless something has changed that concerns it.
		p.unschedulable = c.verdict(wanted)
		p.changed()
	}
	return p.node != nil
}

// takeNode takes room on the node with the fewest pods that has enough, or returns nil.
func (c *cluster) takeNode(wanted needs) (best *node) {
	for _, n := range c.nodes {
		fits := !n.lost && !wanted.missingVolume && n.pool == wanted.pool && n.freeGPUs >= wanted.gpus && n.freePods > 0
		if fits && (best == nil || n.freePods > best.freePods) {
			best = n
		}
	}
	if best != nil {
		best.freePods, best.freeGPUs = best.freePods-1, best.freeGPUs-wanted.gpus
	}
	return best
}

func (n *node) free(gpus int) { n.freePods, n.freeGPUs = n.freePods+1, n.freeGPUs+gpus }

// objections are in the scheduler's words. It looks at resources only on nodes that the pod selects.
func (n *node) objections(wanted needs) (all []string) {
	if n.pool != wanted.pool {
		return []string{"node(s) didn't match Pod's node affinity/selector"}
	}
	if n.freeGPUs < wanted.gpus {
		all = append(all, "Insufficient "+scenario.GPU)
	}
	if n.freePods <= 0 {
		all = append(all, "Too many pods")
	}
	return all
}

// verdict is the scheduler's message about a pod that no node admits.
func (c *cluster) verdict(wanted needs) string {
	present := slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.lost })
	reasons := []string{`persistentvolumeclaim "model" not found`}
	if !wanted.missingVolume {
		nodes := map[string]int{}
		for _, n := range present {
			for _, objection := range n.objections(wanted) {
				nodes[objection]++
			}
		}
		reasons = nil
		for objection, count := range nodes {
			reasons = append(reasons, fmt.Sprint(count, " ", objection))
		}
		slices.Sort(reasons)
	}
	return fmt.Sprintf("0/%d nodes are available: %s. preemption: 0/%[1]d nodes are available: %[1]d Preemption is not helpful for scheduling.",
		len(present), strings.Join(reasons, ", "))
}

// unschedulable returns the conditions of a pod with a verdict, which may be empty.
func unschedulable(verdict string) []corev1.PodCondition {
	if verdict == "" {
		return nil
	}
	return []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: verdict}}
}

// startContainers is one step of each node's work.
func (c *cluster) startContainers() {
	for _, n := range c.nodes {
		progress := step.Seconds() * min(1/fastestStart.Seconds(), startsPerSecond/float64(len(n.starting)))
		n.starting = slices.DeleteFunc(n.starting, func(p *pod) bool {
			if p.started += progress; p.started >= 1 {
				c.run(p)
			}
			return p.running
		})
	}
}
