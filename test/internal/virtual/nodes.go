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
	startsPerSecond = 3
	podsPerNode     = 250
)

// poolLabel is on each node, and pods select nodes by it.
const poolLabel = "pool"

type node struct {
	name               string
	freeGPUs, freePods int
	// Hostile Services have a pool of their own, so that they can disturb others only through an autoscaler. So do gateways.
	pool     string
	starting []*pod
}

func (c *cluster) addNodes() {
	for _, gpus := range c.Cluster.GPUs {
		c.nodes = append(c.nodes, &node{freeGPUs: gpus, freePods: podsPerNode, pool: "shared"})
	}
	if len(c.nodes) == 0 {
		c.nodes = []*node{{freePods: podsPerNode, pool: "shared"}}
	}
	c.nodes = append(c.nodes, &node{freePods: podsPerNode, pool: "hostile"})
	if slices.ContainsFunc(c.Services, scenario.Service.HasFibers) {
		c.nodes = append(c.nodes, &node{freePods: podsPerNode, pool: "gateways"})
	}
	for i, n := range c.nodes {
		n.name = fmt.Sprint("node-", i)
		amount := func(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
		c.api.Put(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: map[string]string{poolLabel: n.pool}},
			Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
				scenario.GPU: amount(n.freeGPUs), corev1.ResourcePods: amount(n.freePods), corev1.ResourceCPU: amount(n.freePods),
			}},
		})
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
	return "shared"
}

// schedule places pods in order of creation, each on the node with the fewest pods that has room.
func (c *cluster) schedule() {
	c.unscheduled = slices.DeleteFunc(c.unscheduled, func(p *pod) bool {
		if p.gone {
			return true
		}
		for _, n := range c.nodes {
			if n.admits(p.revision) && (p.node == nil || n.freePods > p.node.freePods) {
				p.node = n
			}
		}
		if n := p.node; n != nil {
			p.placedAt = c.now
			n.freePods, n.freeGPUs, n.starting = n.freePods-1, n.freeGPUs-p.revision.GPUs, append(n.starting, p)
		}
		// The scheduler does not report on a pod again unless something has changed that concerns it.
		if p.node != nil {
			p.unschedulable = ""
			p.changed()
		} else if p.unschedulable == "" {
			p.unschedulable = c.verdict(p.revision)
			p.changed()
		}
		return p.node != nil
	})
}

func (n *node) admits(r *revision) bool {
	return r.Flaw != scenario.MissingVolume && len(n.objections(r)) == 0
}

// objections are in the scheduler's words. It looks at resources only on nodes that the pod selects.
func (n *node) objections(r *revision) (all []string) {
	if n.pool != r.pool() {
		return []string{"node(s) didn't match Pod's node affinity/selector"}
	}
	if n.freeGPUs < r.GPUs {
		all = append(all, "Insufficient "+scenario.GPU)
	}
	if n.freePods <= 0 {
		all = append(all, "Too many pods")
	}
	return all
}

// verdict is the scheduler's message about a pod that no node admits.
func (c *cluster) verdict(r *revision) string {
	reasons := []string{`persistentvolumeclaim "model" not found`}
	if r.Flaw != scenario.MissingVolume {
		nodes := map[string]int{}
		for _, n := range c.nodes {
			for _, objection := range n.objections(r) {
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
		len(c.nodes), strings.Join(reasons, ", "))
}

func (n *node) release(p *pod) {
	n.freePods, n.freeGPUs = n.freePods+1, n.freeGPUs+p.revision.GPUs
	n.starting = slices.DeleteFunc(n.starting, func(other *pod) bool { return other == p })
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
