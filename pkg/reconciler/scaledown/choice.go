package scaledown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/internal/knative/scrape"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/ledger/nodes"
	"github.com/headroom/headroom/pkg/reconciler/release"
)

const (
	// firstToGo is the deletion cost of a chosen pod. Any other value is a user's, and stays.
	firstToGo   = "-1000001"
	parallelism = 32
)

// mark chooses the least loaded pods whose room is wanted. It releases them or gives them the lowest
// cost, and takes that from those which an earlier choice gave it to.
func (d *Deciders) mark(ctx context.Context, pods []*corev1.Pod, count int, quickly bool, vacancy nodes.Vacancy) (setCosts bool, _ error) {
	loads := d.loadsOf(ctx, pods)
	load := func(pod *corev1.Pod) float64 {
		if load, answered := loads[pod.UID]; answered {
			return load
		}
		return math.MaxFloat64
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(load(a), load(b)), b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	// Kubernetes takes the pods that are not ready first, whatever their cost.
	unready := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return kube.Ready(pod) != nil })
	pods = append(unready, nodes.First(vacancy, kube.OnlyReady(pods), func(pod *corev1.Pod) string { return pod.Spec.NodeName })...)
	var writes errgroup.Group
	writes.SetLimit(parallelism)
	for i, pod := range pods {
		client, have, want := d.clients.Kube.CoreV1().Pods(pod.Namespace), pod.Annotations[corev1.PodDeletionCost], ""
		_, answered := loads[pod.UID]
		if i < count && (answered || vacancy.Any != nil) {
			want = firstToGo
		}
		usersOwn := have != "" && have != firstToGo
		releases := quickly && i < count && answered && !usersOwn
		setCosts = setCosts || i < count && !releases
		writes.Go(func() (err error) {
			if releases && !d.revisions.KnowsQuotas() {
				err = release.CanReplace(ctx, client, pod)
			}
			if releases && err == nil {
				err = release.Begin(ctx, client, pod)
			}
			if releases && err == nil || have == want || usersOwn || i < len(unready) {
				return err
			}
			return errors.Join(err, kube.IgnoreNotFound(kube.Annotate(ctx, client, pod.Name, "", map[string]string{corev1.PodDeletionCost: want})))
		})
	}
	err := writes.Wait()
	return setCosts || err != nil, err
}

// loadsOf leaves out the pods that give no answer in time.
func (d *Deciders) loadsOf(ctx context.Context, pods []*corev1.Pod) map[types.UID]float64 {
	ctx, cancel := context.WithTimeout(ctx, scrape.Timeout)
	defer cancel()
	loads := map[types.UID]float64{}
	var mu sync.Mutex
	var scrapes errgroup.Group
	scrapes.SetLimit(parallelism)
	for _, pod := range pods {
		scrapes.Go(func() error {
			if stat, err := d.scrape(ctx, pod); err == nil {
				mu.Lock()
				defer mu.Unlock()
				loads[pod.UID] = stat.AverageConcurrentRequests
			}
			return nil
		})
	}
	_ = scrapes.Wait()
	return loads
}

// removeLast takes a Revision to zero at once, where Knative would take up to a stable window and a grace period.
// The status comes first: it puts the activator in the path, and Knative would give an active Revision a pod again.
func (d *Deciders) removeLast(ctx context.Context, key types.NamespacedName, mark func()) error {
	pa := d.revisions.Autoscaler(key)
	if err := d.markInactive(ctx, key); pa == nil || err != nil {
		return err
	}
	mark()
	_, err := d.clients.Kube.AppsV1().Deployments(key.Namespace).Patch(ctx, pa.Spec.ScaleTargetRef.Name, types.MergePatchType, []byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{})
	return kube.IgnoreNotFound(err)
}

func (d *Deciders) markInactive(ctx context.Context, key types.NamespacedName) error {
	pa := d.revisions.Autoscaler(key).DeepCopy()
	if pa == nil || pa.Status.IsInactive() {
		return nil
	}
	pa.Status.MarkInactive("NoTraffic", "The target is not receiving traffic.")
	if _, err := d.clients.Serving.AutoscalingV1alpha1().PodAutoscalers(key.Namespace).UpdateStatus(ctx, pa, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("marking it inactive: %w", err)
	}
	return nil
}
