// Package scaledown makes a Revision give up its idle pods first. Kubernetes would as readily remove
// one that is hours into a request, which then holds its GPU while it drains and may be cut off.
package scaledown

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
	"knative.dev/pkg/logging"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/autoscaler/scaling"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"

	"github.com/headroom/headroom/internal/knative/scrape"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/ledger/nodes"
)

const (
	// firstToGo is the deletion cost of a chosen pod. Any other value is a user's, and stays.
	firstToGo = "-1000001"
	// longestDelay bounds the delay of a scale-down, whatever becomes of the scrapes and the writes.
	longestDelay = 3 * time.Second
	// propagation lets the ReplicaSet controller see the costs before it sees the new count.
	propagation = 100 * time.Millisecond
	// choiceLife is how long the marked pods may be taken to be the idlest still.
	choiceLife  = 2 * time.Second
	parallelism = 32
)

// Revisions is what this package needs to know of the cluster.
type Revisions interface {
	// Buffered returns the replica count and bounds of a Revision, and whether it has a buffer of pods.
	Buffered(types.NamespacedName) (replicas, minScale, maxScale int32, ok bool)
	Pods(types.NamespacedName) []*corev1.Pod
	// Vacancy says on which nodes other Revisions wait for the room of a Revision's pods.
	Vacancy(types.NamespacedName) nodes.Vacancy
	// Mends reports whether a Revision's idle pods go first even without a buffer.
	Mends(types.NamespacedName) bool
}

// Deciders delays a lower answer until the pods that should go are marked.
type Deciders struct {
	kparesources.Deciders
	ctx       context.Context
	client    kubernetes.Interface
	revisions Revisions
	scrape    func(context.Context, *corev1.Pod) (asmetrics.Stat, error)
	inform    func(types.NamespacedName)

	// choices maps a Revision to its current choice.
	choices *cache.Expiring
	// mu lets only one choice begin.
	mu sync.Mutex
}

// choice is the marking of pods for one scale-down.
type choice struct {
	keep int32
	done bool
}

// NewDeciders wraps the Deciders of Knative's reconciler. Its work ends with the context.
func NewDeciders(ctx context.Context, inner kparesources.Deciders, client kubernetes.Interface, revisions Revisions) *Deciders {
	d := &Deciders{
		Deciders: inner, ctx: ctx, client: client, revisions: revisions, scrape: scrapeQueueProxy,
		choices: cache.NewExpiring(),
	}
	if injected := scrape.From(ctx); injected != nil {
		d.scrape = injected.Scrape
	}
	return d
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
	keep := min(max(decider.Status.DesiredScale, least), cmp.Or(most, math.MaxInt32))
	if decider.Status.DesiredScale < 0 || keep == 0 || keep >= replicas || !buffered && !d.revisions.Mends(key) {
		return decider, nil
	}
	// Kubernetes takes the pods that are not ready first, whatever their cost.
	ready := kube.OnlyReady(d.revisions.Pods(key))
	if len(ready) <= int(keep) {
		return decider, nil
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	entry, _ := d.choices.Get(key)
	c, begun := entry.(choice)
	if !begun {
		d.choices.Set(key, choice{keep: keep}, longestDelay+choiceLife)
		go d.choose(key, keep, ready)
	}
	// If the answer has fallen further since the choice, too few pods are marked for it. The rest get a choice of their own.
	if c.done {
		decider.Status.DesiredScale = max(decider.Status.DesiredScale, min(c.keep, replicas))
	} else {
		decider.Status.DesiredScale = replicas
	}
	return decider, nil
}

func (d *Deciders) choose(key types.NamespacedName, keep int32, ready []*corev1.Pod) {
	ctx, cancel := context.WithTimeout(d.ctx, longestDelay-propagation)
	defer cancel()
	if err := d.mark(ctx, ready, len(ready)-int(keep), d.revisions.Vacancy(key)); err != nil {
		logging.FromContext(ctx).Warnf("%s may lose a busy pod: %v", key, err)
	}
	time.Sleep(propagation)
	d.choices.Set(key, choice{keep: keep, done: true}, choiceLife)
	d.inform(key)
	time.Sleep(choiceLife)
	d.inform(key) // The choice has expired, so a further step down can begin.
}

// mark gives the lowest cost to the least loaded pods whose room is wanted, and takes it from those that an earlier choice gave it to.
func (d *Deciders) mark(ctx context.Context, pods []*corev1.Pod, count int, vacancy nodes.Vacancy) error {
	stats := d.scrapeAll(ctx, pods)
	load := func(pod *corev1.Pod) float64 {
		if stat, answered := stats[pod.UID]; answered {
			return stat.AverageConcurrentRequests
		}
		return math.MaxFloat64
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(load(a), load(b)), b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	pods = nodes.First(vacancy, pods, func(pod *corev1.Pod) string { return pod.Spec.NodeName })
	var writes errgroup.Group
	writes.SetLimit(parallelism)
	for i, pod := range pods {
		have, want := pod.Annotations[corev1.PodDeletionCost], ""
		if _, answered := stats[pod.UID]; i < count && (answered || vacancy.Any != nil) {
			want = firstToGo
		}
		if have == want || have != "" && have != firstToGo {
			continue
		}
		writes.Go(func() error {
			return kube.IgnoreNotFound(kube.Annotate(ctx, d.client.CoreV1().Pods(pod.Namespace), pod.Name, "", map[string]string{corev1.PodDeletionCost: want}))
		})
	}
	return writes.Wait()
}
