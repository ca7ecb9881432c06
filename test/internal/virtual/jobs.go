package virtual

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/test/internal/scenario"
)

// jobPod is a pod that is not Knative's. Its controller tries again every second while a quota refuses it.
type jobPod struct {
	scenario.Job
	name string
	// object is nil until the quota has admitted it, and once it has ended.
	object *corev1.Pod
	ended  bool
	// wantedAt is when its Job was made, and placedAt is Never until it has a node.
	wantedAt, placedAt time.Duration
}

func (c *cluster) startJob(job scenario.Job) {
	for range job.Pods {
		p := &jobPod{Job: job, name: fmt.Sprint("job-", len(c.jobs)), wantedAt: c.now, placedAt: scenario.Never}
		c.jobs = append(c.jobs, p)
		c.admitJobPod(p)
	}
}

func (c *cluster) admitJobPod(p *jobPod) {
	switch {
	case p.ended:
	case c.quotaIsFull(p.Namespace):
		c.after(time.Second, func() { c.admitJobPod(p) })
	default:
		c.putJobPod(p, "", corev1.PodStatus{Phase: corev1.PodPending})
		c.unscheduled = append(c.unscheduled, func() bool { return p.ended || c.scheduleJobPod(p) })
	}
}

func (c *cluster) scheduleJobPod(p *jobPod) bool {
	wanted := needs{pool: sharedPool, gpus: p.GPUs}
	n := c.takeNode(wanted)
	if n == nil {
		if len(p.object.Status.Conditions) == 0 {
			c.putJobPod(p, "", corev1.PodStatus{Phase: corev1.PodPending, Conditions: unschedulable(c.verdict(wanted))})
		}
		return false
	}
	p.placedAt = c.now
	c.putJobPod(p, n.name, corev1.PodStatus{Phase: corev1.PodRunning})
	c.after(p.For, func() {
		n.free(p.GPUs)
		c.endJobPod(p)
	})
	return true
}

func (c *cluster) putJobPod(p *jobPod, node string, status corev1.PodStatus) {
	gpus := corev1.ResourceList{scenario.GPU: quantity(p.GPUs)}
	p.object = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.name}, Status: status,
		Spec: corev1.PodSpec{
			NodeName: node, NodeSelector: map[string]string{poolLabel: sharedPool},
			Containers: []corev1.Container{{Name: "job", Resources: corev1.ResourceRequirements{Requests: gpus, Limits: gpus}}},
		},
	}
	c.api.Put(p.object)
}

func (c *cluster) endJobPod(p *jobPod) {
	if p.object != nil {
		c.api.Remove(p.object)
	}
	p.object, p.ended = nil, true
}

// deleteJobs ends the Jobs with the run, and records their waits.
func (c *cluster) deleteJobs() {
	for _, p := range c.jobs {
		c.outcome.JobWaits = append(c.outcome.JobWaits, max(min(p.placedAt, c.Length)-p.wantedAt, 0))
		c.endJobPod(p)
	}
}
