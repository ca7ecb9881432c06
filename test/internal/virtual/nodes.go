package virtual

import (
	"slices"
	"time"
)

// These are the test cluster's. Its node starts many pods side by side, each the slower the more there are.
const (
	fastestStart    = 800 * time.Millisecond
	startsPerSecond = 3
	podsPerNode     = 250
)

type node struct {
	freeGPUs, freePods int
	// hostile means that the node is for hostile Services alone, so that they can disturb others only through an autoscaler.
	hostile  bool
	starting []*pod
}

func (c *cluster) addNodes() {
	for _, gpus := range c.Cluster.GPUs {
		c.nodes = append(c.nodes, &node{freeGPUs: gpus, freePods: podsPerNode})
	}
	if len(c.nodes) == 0 {
		c.nodes = []*node{{freePods: podsPerNode}}
	}
	c.nodes = append(c.nodes, &node{freePods: podsPerNode, hostile: true})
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
		if p.unschedulable != (p.node == nil) {
			p.unschedulable = p.node == nil
			p.changed()
		}
		return p.node != nil
	})
}

func (n *node) admits(r *revision) bool {
	return n.freePods > 0 && n.freeGPUs >= r.GPUs && n.hostile == r.service.Hostile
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
