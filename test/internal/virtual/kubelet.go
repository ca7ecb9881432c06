package virtual

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/internal/knative/quota"
)

// These are the test cluster's, for a program that exits at once.
const (
	// From a change of its image until a program gets its signal, and until the API shows that it has exited.
	stopTime, stopShownTime = 1100 * time.Millisecond, 2 * time.Second
	// killTime is from a delete with a short grace period until the pod is gone.
	killTime = 3100 * time.Millisecond
)

// intervention is what an autoscaler has done to a pod.
type intervention struct {
	// written means that it has just written to the Pod.
	written bool
	// disowned means that neither the Service nor the ReplicaSet selects it.
	disowned bool
	// stopping is set from the change of the program's image, exited from its end, and exitShown once the API says so.
	stopping, exited, exitShown bool
	hasDeadline                 bool
	// uncharged means that the quota has found it overdue.
	uncharged bool
}

// followWrites does what the kubelet and the controllers do about such a write.
func (c *cluster) followWrites(p *pod) {
	object, r := c.podObject(p), p.revision
	p.written, r.dirty = false, true
	if object == nil || object.DeletionGracePeriodSeconds != nil && !p.terminating {
		c.followDelete(p, object)
		return
	}
	if !p.disowned && r.deployment != nil && object.Labels[serving.RevisionUID] != r.deployment.Spec.Template.Labels[serving.RevisionUID] {
		p.disowned, r.podsChanged, r.behind = true, true, true
	}
	if !p.stopping && object.Spec.Containers[0].Image != image {
		p.stopping = true
		c.after(stopTime, func() {
			p.exited = true
			c.setHealthy(p, false)
			c.endRequests(p)
		})
		c.after(stopShownTime, func() {
			p.exitShown = true
			p.changed()
		})
	}
	if deadline := object.Spec.ActiveDeadlineSeconds; deadline != nil && !p.hasDeadline {
		// The quota's controller counts anew when a pod gets one.
		p.hasDeadline, p.uncharged = true, quota.Overdue(object, c.clock())
		c.at(p.placedAt+time.Duration(*deadline)*time.Second, func() {
			if !p.terminating {
				c.terminate(p)
			}
		})
	}
}

// followDelete is for the first delete. The kubelet heeds no later one.
func (c *cluster) followDelete(p *pod, object *corev1.Pod) {
	quick := object == nil || *object.DeletionGracePeriodSeconds < int64(p.revision.timeout.Seconds())
	if quick && p.running && !p.exited && !p.crashed && !p.gone && !p.revision.service.deleted {
		c.t.Errorf("At %v, %s loses its time to shut down", c.now, p.name)
	}
	if object == nil {
		c.removePod(p)
		return
	}
	if c.terminate(p); quick {
		c.after(killTime, func() { c.removePod(p) })
	}
}
