// Package scaledown makes a Revision give up its idle pods first. Kubernetes would as readily remove
// one that is hours into a request, which then holds its GPU while it drains and may be cut off.
// Where other pods wait for the room, it hands those that go to package release.
package scaledown

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"knative.dev/pkg/logging"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/autoscaler/scaling"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"

	"github.com/headroom/headroom/internal/knative/scrape"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/ledger/nodes"
)

const (
	// noChange is the answer of a Decider without metrics.
	noChange = -1
	// longestDelay bounds the delay of a scale-down, whatever becomes of the scrapes and the writes.
	longestDelay = 3 * time.Second
	// propagation lets the ReplicaSet controller see the costs before it sees the new count.
	propagation = 100 * time.Millisecond
	// choiceLife is how long the marked pods may be taken to be the idlest still.
	choiceLife = 2 * time.Second
	// replacementLife is how long a quota may charge for the pod that a ReplicaSet has made in place of a released one.
	replacementLife = time.Second
)

// Revisions is what this package needs to know of the cluster.
type Revisions interface {
	// Buffered returns the replica count and bounds of a Revision, and whether it has a buffer of pods.
	Buffered(types.NamespacedName) (replicas, minScale, maxScale int32, ok bool)
	Pods(types.NamespacedName) []*corev1.Pod
	// Vacancy says on which nodes other Revisions wait for the room of a Revision's pods.
	Vacancy(types.NamespacedName) nodes.Vacancy
	Release(types.NamespacedName) decide.Release
	KnowsQuotas() bool
	Autoscaler(types.NamespacedName) *autoscalingv1alpha1.PodAutoscaler
	// Mends reports whether a Revision's idle pods go first even without a buffer.
	Mends(types.NamespacedName) bool
}

// Deciders delays a lower answer until the pods that should go are marked.
type Deciders struct {
	kparesources.Deciders
	ctx       context.Context
	clients   kube.Clients
	revisions Revisions
	scrape    scrape.Load
	inform    func(types.NamespacedName)

	// choices maps a Revision to its current choice.
	choices *cache.Expiring
	// mu lets only one choice begin.
	mu sync.Mutex
	// replacing counts each namespace's released pods for their replacementLife.
	replacing map[string]int32
}

// choice is the marking of pods for one scale-down.
type choice struct {
	keep int32
	done bool
}

// NewDeciders wraps the Deciders of Knative's reconciler. Its work ends with the context.
func NewDeciders(ctx context.Context, inner kparesources.Deciders, clients kube.Clients, revisions Revisions) *Deciders {
	return &Deciders{Deciders: inner, ctx: ctx, clients: clients, revisions: revisions, scrape: scrape.LoadFrom(ctx), choices: cache.NewExpiring(), replacing: map[string]int32{}}
}

// Watch implements the KPA reconciler's Deciders.
func (d *Deciders) Watch(inform func(types.NamespacedName)) {
	d.inform = inform
	d.Deciders.Watch(inform)
}

// Get implements the KPA reconciler's Deciders.
func (d *Deciders) Get(ctx context.Context, namespace, name string) (*scaling.Decider, error) {
	decider, err := d.Deciders.Get(ctx, namespace, name)
	if err != nil {
		return decider, err
	}
	key := types.NamespacedName{Namespace: namespace, Name: name}
	replicas, least, most, buffered := d.revisions.Buffered(key)
	keep, how := min(max(decider.Status.DesiredScale, least), cmp.Or(most, math.MaxInt32)), d.revisions.Release(key)
	if decider.Status.DesiredScale < 0 || !buffered && !d.revisions.Mends(key) {
		return decider, nil
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	entry, _ := d.choices.Get(key)
	c, begun := entry.(choice)
	if keep == 0 && begun && c.keep == 0 {
		decider.Status.DesiredScale = noChange // Knative's caches may still show the Revision as it was.
		return decider, nil
	}
	if keep >= replicas || keep == 0 && !how.Last {
		return decider, nil
	}
	pods := slices.DeleteFunc(d.revisions.Pods(key), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning || how.Quickly == 0 && kube.Ready(pod) == nil
	})
	if keep > 0 && len(pods) <= int(keep) {
		return decider, nil // Kubernetes takes the others first.
	}
	if !begun {
		// The room for replacements is the whole namespace's. Pods that do not fit into it are gone sooner by a later release than by a drain now.
		turn := how.Quickly - d.replacing[namespace]
		if how.Quickly > 0 {
			keep = max(keep, int32(len(pods))-turn)
		}
		if turn <= 0 && d.replacing[namespace] > 0 {
			time.AfterFunc(replacementLife/2, func() { d.inform(key) })
		} else {
			d.choices.Set(key, choice{keep: keep}, longestDelay+choiceLife)
			released := min(int32(len(pods))-keep, how.Quickly)
			d.countReplacing(namespace, released)
			go d.choose(key, keep, pods, released)
		}
	}
	// If the answer has fallen further since the choice, too few pods are marked for it. The rest get a choice of their own.
	switch {
	case c.done:
		decider.Status.DesiredScale = max(decider.Status.DesiredScale, min(c.keep, replicas))
	case how.Last && decider.Status.DesiredScale == 0:
		decider.Status.DesiredScale = noChange
	default:
		decider.Status.DesiredScale = replicas
	}
	return decider, nil
}

// countReplacing needs the lock.
func (d *Deciders) countReplacing(namespace string, more int32) {
	if d.replacing[namespace] += more; d.replacing[namespace] == 0 {
		delete(d.replacing, namespace)
	}
}

func (d *Deciders) choose(key types.NamespacedName, keep int32, pods []*corev1.Pod, released int32) {
	ctx, cancel := context.WithTimeout(d.ctx, longestDelay-propagation)
	defer cancel()
	var err error
	var setCosts bool
	mark := func() { setCosts, err = d.mark(ctx, pods, len(pods)-int(keep), released > 0, d.revisions.Vacancy(key)) }
	if keep > 0 {
		mark()
	} else {
		removal := d.removeLast(ctx, key, mark)
		err = errors.Join(removal, err)
	}
	if err != nil {
		logging.FromContext(ctx).Warnf("%s may lose a busy pod, or give its room up late: %v", key, err)
	}
	if setCosts || released == 0 { // A released pod's replacement must go before it can start.
		time.Sleep(propagation)
	}
	d.choices.Set(key, choice{keep: keep, done: true}, choiceLife)
	d.inform(key)
	time.Sleep(replacementLife)
	d.mu.Lock()
	d.countReplacing(key.Namespace, -released)
	d.mu.Unlock()
	time.Sleep(choiceLife - replacementLife)
	if replicas, _, _, _ := d.revisions.Buffered(key); keep == 0 && replicas == 0 {
		ctx, cancel := context.WithTimeout(d.ctx, longestDelay)
		defer cancel()
		_ = d.markInactive(ctx, key) // A reconciliation of Knative's may have overwritten that. At worst it does so itself, at its deadline.
	}
	d.inform(key) // The choice has expired, so a further step down can begin.
}
