package cluster

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/internal/knative/quota"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// NudgeKey is an annotation on a Deployment. Any change of it ends the backoff of a ReplicaSet whose pods have been refused.
const NudgeKey = "headroom.dev/quota-seen"

// together is how close in time refusals count as those of pods that all wait. An older one may have been met.
const together = 5 * time.Second

// mostRefusals bounds the Events that are read for one Census, since a tenant can write any number.
const mostRefusals = 64

// watchRefusals follows the pods that quotas refuse. Of one that is not Knative's, an Event is the only trace.
func (v *View) watchRefusals(core corev1client.CoreV1Interface) {
	v.refusals = kube.NewCache[corev1.Event]("events", core.Events(""), metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
	v.refusals.Trim = func(e *corev1.Event) *corev1.Event {
		const longestMessage = 2 << 10
		owner, message := e.InvolvedObject, e.Message[:min(len(e.Message), longestMessage)]
		kept := &corev1.Event{ObjectMeta: trimMeta(&e.ObjectMeta, nil), InvolvedObject: corev1.ObjectReference{Kind: owner.Kind, Name: owner.Name}}
		deployment := types.NamespacedName{Namespace: e.Namespace, Name: owner.Name[:max(strings.LastIndex(owner.Name, "-"), 0)]}
		// Any other is left without a time, and so counts as long past.
		if quota.Exceeded(message) && (owner.Kind != "ReplicaSet" || get[appsv1.Deployment](v.deployments, deployment) == nil) {
			kept.Message, kept.LastTimestamp.Time = strings.Clone(message), plausible.NotAfter(e.LastTimestamp.Time, time.Now())
		}
		return kept
	}
	v.refusals.OnUpdate(func(previous, e *corev1.Event) {
		if time.Since(e.LastTimestamp.Time) < together && v.HasQuota(e.Namespace) && (previous == nil || !previous.LastTimestamp.Equal(&e.LastTimestamp)) {
			v.announceIn(e.Namespace, func(d *appsv1.Deployment) bool { return v.lastClaim(revisionOf(d)).Spare > 0 })
		}
	})
	v.quotas.OnChange(func(q *corev1.ResourceQuota) {
		v.announceIn(q.Namespace, func(d *appsv1.Deployment) bool { return kube.Refusal(d) != "" && v.Nudge(revisionOf(d)) != "" })
	})
}

func (v *View) announceIn(namespace string, concerned func(*appsv1.Deployment) bool) {
	for _, deployment := range v.deploymentsIn(namespace) {
		if concerned(deployment) {
			v.announce(namespace, revisionOf(deployment).Name)
		}
	}
}

// withRefusals returns a namespace's Lines with what they have last refused to pods that are not Knative's.
func (v *View) withRefusals(namespace string, lines quota.Lines, now time.Time) []ledger.Line {
	all := lines.Ledger()
	events := slices.DeleteFunc(v.refusals.List(namespace), func(e *corev1.Event) bool { return now.Sub(e.LastTimestamp.Time) > ledger.RetryTime })
	slices.SortFunc(events, func(a, b *corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	counted := map[corev1.ObjectReference]bool{}
	for _, e := range events[:min(len(events), mostRefusals)] {
		if counted[e.InvolvedObject] {
			continue
		}
		counted[e.InvolvedObject] = true
		for i, amount := range lines.Refused(e.Message) {
			if l := &all[i]; amount > 0 && l.Refused == 0 {
				l.Refused, l.RefusedAt = amount, e.LastTimestamp.Time
			} else if l.RefusedAt.Sub(e.LastTimestamp.Time) < together {
				l.Refused += amount
			}
		}
	}
	return all
}

// Nudge returns a new value for the NudgeKey if the quotas now have room for a pod that they have refused to a Revision, or else "".
// Its ReplicaSet would wait for minutes. A neighbour's spare pods may be the cause, so its own settings do not matter.
func (v *View) Nudge(key types.NamespacedName) string {
	deployment, quotas := v.Deployment(key), v.quotasIn(key.Namespace)
	if !quota.Exceeded(kube.Refusal(deployment)) || len(quotas) == 0 ||
		!slices.ContainsFunc(v.deploymentsIn(key.Namespace), func(d *appsv1.Deployment) bool { return v.Mends(revisionOf(d)) }) {
		return ""
	}
	lines, pod := quota.LinesOf(quotas), countPods(v.Pods(key), time.Now()).sample
	if pod == nil {
		pod = v.admitted(deployment, corev1.PodSpec{})
	}
	if seen := lines.Version(); lines.Admit(pod) && deployment.Annotations[NudgeKey] != seen {
		return seen
	}
	return ""
}

// HasQuota reports whether a namespace is known to have one.
func (v *View) HasQuota(namespace string) bool { return len(v.quotasIn(namespace)) > 0 }

// QuotaIsPressed reports whether a pod that is not spare waits for room that a namespace's terminating pods are still charged for.
func (v *View) QuotaIsPressed(namespace string) bool {
	b := v.book(namespace)
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Pressed(time.Now())
}
