package virtual

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/headroom/headroom/test/internal/scenario"
)

// jobPod is a pod that is not Knative's. While a quota refuses it, its controller says so in an Event,
// and tries again after a second, doubling up to a minute. Any change of a sibling makes it try at once.
type jobPod struct {
	scenario.Job
	name string
	// object is nil until the quota has admitted it, and once it has ended.
	object *corev1.Pod
	ended  bool
	// owner is the name of its Job, and siblings are that Job's pods.
	owner    string
	siblings []*jobPod
	backoff  time.Duration
	// wantedAt is when its Job was made, and placedAt is Never until it has a node.
	wantedAt, placedAt time.Duration
}

func (c *cluster) startJob(job scenario.Job) {
	owner, pods := fmt.Sprint("job-", len(c.jobs)), make([]*jobPod, job.Pods)
	for i := range pods {
		pods[i] = &jobPod{Job: job, name: fmt.Sprint(owner, "-", i), owner: owner, siblings: pods, wantedAt: c.now, placedAt: scenario.Never}
	}
	c.jobs = append(c.jobs, pods...)
	for _, p := range pods {
		c.keepTrying(p)
	}
}

func (c *cluster) keepTrying(p *jobPod) {
	if c.admitJobPod(p); p.object == nil && !p.ended {
		p.backoff = min(max(2*p.backoff, time.Second), time.Minute)
		c.after(p.backoff, func() { c.keepTrying(p) })
	}
}

func (c *cluster) admitJobPod(p *jobPod) {
	switch {
	case p.ended || p.object != nil:
	case c.quotaIsFull(p.Namespace):
		c.api.Put(&corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.owner}, InvolvedObject: corev1.ObjectReference{Kind: "Job", Name: p.owner},
			Reason: "FailedCreate", Message: "Error creating: " + c.refusalIn(p.Namespace), LastTimestamp: c.apiTime(c.now),
		})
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
		c.wakeSiblings(p)
	})
	return true
}

func (c *cluster) putJobPod(p *jobPod, node string, status corev1.PodStatus) {
	gpus := corev1.ResourceList{scenario.GPU: quantity(p.GPUs)}
	p.object = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.name, OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: p.owner, Controller: ptr.To(true)}}},
		Status:     status,
		Spec: corev1.PodSpec{
			NodeName: node, NodeSelector: map[string]string{poolLabel: sharedPool},
			Containers: []corev1.Container{{Name: "job", Resources: corev1.ResourceRequirements{Requests: gpus, Limits: gpus}}},
		},
	}
	c.api.Put(p.object)
	c.wakeSiblings(p)
}

// wakeSiblings waits for the second in which the Job's controller gathers its pods' changes.
func (c *cluster) wakeSiblings(p *jobPod) {
	c.after(time.Second, func() {
		for _, sibling := range p.siblings {
			c.admitJobPod(sibling)
		}
	})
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
