package virtual

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/test/internal/fakeapi"
	"github.com/headroom/headroom/test/internal/scenario"
)

const (
	// The ReplicaSet controller retries after 5 ms, and doubles that. The first five tries fall within a step.
	firstRetry, longestRetry = 160 * time.Millisecond, 1000 * time.Second

	// mostPods keeps a Revision that runs away from taking minutes to play. It is more than the nodes hold.
	mostPods = 1000

	progressing, complete, timedOut = "ReplicaSetUpdated", "NewReplicaSetAvailable", "ProgressDeadlineExceeded"
)

// replicaSet models the Deployment controller and the ReplicaSet controller for one Deployment, whose template never changes.
type replicaSet struct {
	deployment *appsv1.Deployment
	asked      int32
	// pods are in order of creation, terminating ones included. made counts all that there have been.
	pods []*pod
	made int
	// podsChanged makes the controller try again at once, as any event of its own pods does.
	podsChanged bool
	// behind means that it has yet to see a change of the count that came just after one of its pods. The real one acts within milliseconds.
	behind bool

	// refusal is the message of the replica failure, and refusedAsked the replica count at the last one recorded.
	refusal          string
	refusedAsked     int32
	backoff, retryAt time.Duration

	// progress is the reason of the Progressing condition, and progressAt when the deadline began.
	progress   string
	progressAt time.Duration
	status     deploymentStatus
}

type deploymentStatus struct {
	generation        int64
	pods, ready       int32
	progress, refusal string
}

func (r *replicaSet) livePods() []*pod {
	return slices.DeleteFunc(slices.Clone(r.pods), (*pod).leaving)
}

func (c *cluster) syncReplicaSet(r *revision) {
	var asked int32
	before := r.deployment
	if r.deployment = fakeapi.Get[*appsv1.Deployment](c.api, r.key.Namespace, r.key.Name+"-deployment"); r.deployment != nil {
		asked = *r.deployment.Spec.Replicas
	}
	if r.behind && r.deployment != nil {
		asked, r.behind = r.asked, false
		c.after(step, func() { r.dirty = true })
	}
	// The Deployment's annotations are copied to the ReplicaSet, and any change of that makes it try again.
	retry := r.refusal != "" && (c.now >= r.retryAt || before != nil && r.deployment != nil && !maps.Equal(before.Annotations, r.deployment.Annotations))
	if asked == r.asked && !r.podsChanged && !retry {
		return
	}
	r.asked, r.podsChanged, r.refusal = asked, false, ""
	live := r.livePods()
	if surplus := len(live) - int(asked); surplus > 0 {
		c.firstToGo(live)
		c.noteBusyRemoval(r, live[:surplus], live[surplus:])
		for _, p := range live[:surplus] {
			c.terminate(p)
		}
	}
	for n := len(live); n < min(int(asked), mostPods) && r.refusal == ""; n++ {
		if c.quotaIsFull(r.key.Namespace) {
			r.refusal = c.refusalIn(r.key.Namespace)
		} else {
			c.createPod(r)
		}
	}
	if r.refusal == "" {
		r.backoff, r.refusedAsked = 0, 0
		return
	}
	// A retry that is already waiting keeps its time.
	if r.backoff = min(max(2*r.backoff, firstRetry), longestRetry); r.retryAt <= c.now || c.now+r.backoff < r.retryAt {
		r.retryAt = c.now + r.backoff
		c.at(r.retryAt, func() { r.dirty = true })
	}
}

// firstToGo sorts pods as Kubernetes does for a scale-down.
func (c *cluster) firstToGo(pods []*pod) {
	rank := func(p *pod) []int64 {
		var cost int64
		if object := c.podObject(p); object != nil {
			cost, _ = strconv.ParseInt(object.Annotations[corev1.PodDeletionCost], 10, 32)
		}
		return []int64{oneIf(p.node != nil), oneIf(p.running), oneIf(p.ready), cost, -oneIf(p.ready) * int64(p.readyAt), -oneIf(p.crashed), -int64(p.ordinal)}
	}
	ranks := map[*pod][]int64{}
	for _, p := range pods {
		ranks[p] = rank(p)
	}
	slices.SortFunc(pods, func(a, b *pod) int { return slices.Compare(ranks[a], ranks[b]) })
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// putDeploymentStatus goes by the pods that the API showed a step ago. The
// real status comes through two controllers, so an autoscaler that watches pods is faster.
func (c *cluster) putDeploymentStatus(r *revision) {
	if r.deployment == nil {
		return
	}
	status := deploymentStatus{generation: r.deployment.Generation, refusal: r.refusal}
	for _, p := range r.livePods() {
		status.pods, status.ready = status.pods+1, status.ready+int32(oneIf(p.shownReady))
	}
	deadline := time.Duration(*r.deployment.Spec.ProgressDeadlineSeconds) * time.Second
	switch {
	case r.progress == complete: // A Deployment that has once been complete has no deadline.
	case status.pods == r.asked && status.ready == r.asked:
		r.progress = complete
	case r.progress == "" || status.pods > r.status.pods || status.ready > r.status.ready:
		r.progress, r.progressAt = progressing, c.now
		c.after(deadline, func() { r.dirty = true })
	case c.now >= r.progressAt+deadline:
		r.progress = timedOut
	}
	if status.progress = r.progress; status == r.status {
		return
	}
	r.status = status

	object := *r.deployment
	object.Status = appsv1.DeploymentStatus{
		ObservedGeneration: status.generation, Replicas: status.pods, UpdatedReplicas: status.pods, ReadyReplicas: status.ready, AvailableReplicas: status.ready,
		Conditions: []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Status: conditionStatus(r.progress != timedOut), Reason: r.progress}},
	}
	if r.refusal != "" {
		object.Status.Conditions = append(object.Status.Conditions, appsv1.DeploymentCondition{
			Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: r.refusal,
		})
	}
	c.api.Put(&object)
}

func conditionStatus(holds bool) corev1.ConditionStatus {
	if holds {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

func (c *cluster) refusalIn(namespace string) string {
	return fmt.Sprintf("pods is forbidden: exceeded quota: limit, requested: pods=1, used: pods=%d, limited: pods=%d", c.podsIn(namespace), c.quotas[namespace])
}

func (c *cluster) quotaIsFull(namespace string) bool {
	limit, limited := c.quotas[namespace]
	return limited && c.podsIn(namespace) >= limit
}

// podsIn counts as a quota does, terminating pods included.
func (c *cluster) podsIn(namespace string) (pods int) {
	for _, r := range c.revisions {
		if r.key.Namespace == namespace {
			for _, p := range r.pods {
				pods += int(oneIf(!p.uncharged))
			}
		}
	}
	for _, p := range c.jobs {
		pods += int(oneIf(p.object != nil && p.Namespace == namespace))
	}
	return pods
}

func (c *cluster) putQuotas() {
	if len(c.quotas) == 0 || c.api.Version() == c.seenVersion {
		return
	}
	pods := func(n int) corev1.ResourceList { return corev1.ResourceList{corev1.ResourcePods: quantity(n)} }
	for _, namespace := range slices.Sorted(maps.Keys(c.quotas)) {
		hard := pods(c.quotas[namespace])
		c.api.Put(&corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "limit"},
			Spec:       corev1.ResourceQuotaSpec{Hard: hard}, Status: corev1.ResourceQuotaStatus{Hard: hard, Used: pods(c.podsIn(namespace))},
		})
	}
}

// recordRefusal follows the recording of the Revision's State.
func (r *revision) recordRefusal(now time.Duration) {
	if r.refusal != "" && r.refusedAsked != r.asked {
		r.refusedAsked, r.timeline.Refusals = r.asked, append(r.timeline.Refusals, scenario.Moment{At: now, State: r.state})
	}
}
