package virtual

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	netstats "knative.dev/networking/pkg/http/stats"

	"github.com/headroom/headroom/test/internal/fakeapi"
	"github.com/headroom/headroom/test/internal/scenario"
)

const (
	// The kubelet begins its probe period anew whenever it syncs a pod, which it last does lastSync after the containers run.
	lastSync = time.Second
	// drainTime is how long a queue-proxy stays after its pod was told to stop, at the least.
	drainTime = 30 * time.Second
	// flapTime is how long a flapping pod stays ready, and unready.
	flapTime = 3 * time.Second
)

// pod is a Pod, its containers and its queue-proxy.
type pod struct {
	revision *revision
	// ordinal counts the Revision's pods from 0.
	ordinal  int
	name, ip string
	node     *node
	// started is how far the node has got with starting its containers, up to 1.
	started float64

	// unschedulable is the scheduler's verdict while no node takes it.
	unschedulable string
	// healthy is what the queue-proxy answers to probes, and ready what the kubelet has made of that.
	running, healthy, ready, crashed, terminating, drained, gone bool
	// wasReady means that it has ever been, and startedUp that its start-up has come to an end, good or bad.
	wasReady, startedUp bool
	// readyAt is when ready last changed.
	placedAt, runningAt, readyAt time.Duration
	// dirty means that the API has yet to show a change. shownReady is what it shows.
	dirty, shownReady bool

	queueProxy
	intervention
}

func (p *pod) changed() { p.dirty, p.revision.dirty, p.revision.podsChanged = true, true, true }

func (p *pod) leaving() bool { return p.terminating || p.disowned }

func (c *cluster) createPod(r *revision) {
	p := &pod{revision: r, ordinal: r.made, ip: fmt.Sprintf("10.1.%d.%d", r.made/250, r.made%250+2)}
	// Knative judges a Revision without ready pods by the one whose name comes first, and names are random.
	p.name = fmt.Sprintf("%s-deployment-%05x-%d", r.key.Name, int(scenario.Chance(c.Seed, "name", r.key, p.ordinal)*(1<<20)), p.ordinal)
	r.made, r.pods, c.unscheduled = r.made+1, append(r.pods, p), append(c.unscheduled, func() bool { return c.schedule(p) })
	p.changed()
}

func (r *revision) podStarts() bool {
	return slices.ContainsFunc(r.pods, func(p *pod) bool { return p.node != nil && !p.startedUp && !p.leaving() })
}

// later schedules a change of a pod, unless it has begun to terminate by then.
func (c *cluster) later(p *pod, d time.Duration, change func()) {
	c.after(d, func() {
		if !p.terminating {
			change()
		}
	})
}

// run follows the start of a pod's containers.
func (c *cluster) run(p *pod) {
	r := p.revision
	p.running, p.runningAt, p.readyAt = true, c.now, p.placedAt
	p.stats, p.idleSince = netstats.NewRequestStats(c.clock()), c.now
	p.changed()
	c.later(p, r.Startup+time.Duration(float64(r.Spread)*scenario.Chance(c.Seed, "start-up", r.key, p.ordinal)), func() { c.finishStartup(p) })
}

func (c *cluster) finishStartup(p *pod) {
	p.startedUp = true
	switch flaw, first := p.revision.Flaw, p.ordinal == 0; {
	case flaw == scenario.NeverStarts:
	case flaw == scenario.Crashes, flaw == scenario.LaterPodsCrash && !first:
		p.crashed = true
		p.changed()
	case flaw == scenario.FirstPodFlaps && first:
		c.flap(p)
	default:
		c.setHealthy(p, true)
	}
}

func (c *cluster) flap(p *pod) {
	c.setHealthy(p, !p.healthy)
	c.later(p, flapTime, func() { c.flap(p) })
}

// setHealthy takes effect in the activators at once, since they probe for themselves, and in the API at the kubelet's next probe.
func (c *cluster) setHealthy(p *pod, healthy bool) {
	p.healthy, p.revision.dirty = healthy && !p.node.lost && !p.exited, true
	period := p.revision.ProbePeriod()
	sinceProbe := (c.now - p.runningAt + period - lastSync%period) % period
	c.later(p, (period-sinceProbe)%period, func() {
		if p.ready != p.healthy {
			p.ready, p.readyAt, p.wasReady = p.healthy, c.now, true
			p.changed()
		}
	})
}

// terminate lets a pod drain, for no longer than the Revision's timeout, which Knative makes its grace period.
func (c *cluster) terminate(p *pod) {
	if !p.running {
		c.removePod(p)
		return
	}
	p.terminating = true
	p.changed()
	c.after(drainTime, func() {
		p.drained = true
		c.exitIfIdle(p)
	})
	c.after(p.revision.timeout, func() { c.removePod(p) })
}

func (c *cluster) exitIfIdle(p *pod) {
	if p.drained && len(p.requests) == 0 {
		c.removePod(p)
	}
}

func (c *cluster) removePod(p *pod) {
	if p.gone {
		return
	}
	r := p.revision
	p.gone, p.terminating = true, true
	r.pods = slices.DeleteFunc(r.pods, func(other *pod) bool { return other == p })
	p.changed()
	if p.node != nil {
		p.node.free(r.GPUs)
		p.node.starting = slices.DeleteFunc(p.node.starting, func(other *pod) bool { return other == p })
	}
	if object := c.podObject(p); object != nil {
		c.api.Remove(object)
	}
	c.divide(r)
	c.endRequests(p)
}

func (c *cluster) endRequests(p *pod) {
	for _, request := range slices.Clone(p.requests) {
		c.finish(request, false)
	}
}

func (c *cluster) podObject(p *pod) *corev1.Pod {
	return fakeapi.Get[*corev1.Pod](c.api, p.revision.key.Namespace, p.name)
}

func (c *cluster) putPods(r *revision) {
	for _, p := range r.pods {
		if !p.dirty || p.written {
			continue
		}
		var object corev1.Pod
		if old := c.podObject(p); old != nil {
			object = *old
		} else if r.deployment == nil {
			continue // The Revision was deleted in the step that made the pod.
		} else {
			object = newPodObject(p)
		}
		if p.terminating && object.DeletionTimestamp == nil {
			object.DeletionTimestamp, object.DeletionGracePeriodSeconds = ptr.To(c.apiTime(c.now+r.timeout)), object.Spec.TerminationGracePeriodSeconds
		}
		if p.node != nil {
			object.Spec.NodeName = p.node.name
		}
		object.Status = c.podStatus(p)
		object.Status.ObservedGeneration = object.Generation
		c.api.Put(&object)
		p.dirty, p.shownReady, r.dirty = false, p.ready, true
	}
}

// newPodObject keeps only what the scheduler reads of the spec, since copying the rest would take most of a run's time.
func newPodObject(p *pod) corev1.Pod {
	template := p.revision.deployment.Spec.Template
	object := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: p.revision.key.Namespace, Name: p.name, Labels: template.Labels, Annotations: template.Annotations,
	}}
	object.Spec.TerminationGracePeriodSeconds = template.Spec.TerminationGracePeriodSeconds
	object.Spec.NodeSelector = map[string]string{poolLabel: p.revision.pool()}
	if p.revision.Flaw == scenario.MissingVolume {
		object.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "model"}}}}
	}
	for _, container := range template.Spec.Containers {
		resources := *container.Resources.DeepCopy()
		if gpus, ok := resources.Limits[scenario.GPU]; ok {
			resources.Requests[scenario.GPU] = gpus
		}
		object.Spec.Containers = append(object.Spec.Containers, corev1.Container{Name: container.Name, Image: container.Image, Resources: resources})
	}
	return object
}

func (c *cluster) podStatus(p *pod) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodPending}
	status.Conditions = unschedulable(p.unschedulable)
	if !p.running {
		return status
	}
	status.Phase, status.PodIP, status.StartTime = corev1.PodRunning, p.ip, ptr.To(c.apiTime(p.placedAt))
	status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: conditionStatus(p.ready), LastTransitionTime: c.apiTime(p.readyAt)}}
	status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "user-container", Ready: p.ready, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: c.apiTime(p.runningAt)}},
	}}
	if p.exitShown {
		status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "InvalidImageName"}}
	} else if p.crashed {
		status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "user-container", RestartCount: 1, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}},
		}}
	}
	return status
}

func (c *cluster) apiTime(t time.Duration) metav1.Time {
	return metav1.NewTime(c.origin.Add(t).Truncate(time.Second))
}
