package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
	resourcehelper "k8s.io/component-helpers/resource"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
)

const unfinished = "status.phase!=Succeeded,status.phase!=Failed"

// GPUs is the cluster's account of one resource. Two are never added up, since a slice is not a card.
type GPUs struct {
	Resource string `json:"resource"`
	GPUUse
	// Free is what no pod holds on the nodes that are ready and not cordoned.
	Free       int64           `json:"free"`
	Namespaces []NamespaceGPUs `json:"namespaces"`
}

// NamespaceGPUs is one namespace's part of the account.
type NamespaceGPUs struct {
	Namespace string `json:"namespace"`
	GPUUse
}

// GPUUse counts GPUs by what their pods are.
type GPUUse struct {
	// Needed are held by pods that do not give way.
	Needed int64 `json:"needed"`
	// Spare are held by pods that do.
	Spare int64 `json:"spare"`
	// Leaving are held by pods that are shutting down.
	Leaving int64 `json:"leaving"`
	// WaitedFor are lacked by needed pods.
	WaitedFor int64 `json:"waitedFor"`
}

func (u *GPUUse) add(each GPUUse, times int64) {
	u.Needed, u.Spare = u.Needed+each.Needed*times, u.Spare+each.Spare*times
	u.Leaving, u.WaitedFor = u.Leaving+each.Leaving*times, u.WaitedFor+each.WaitedFor*times
}

// gpuCounts has an amount for each resource.
type gpuCounts map[string]int64

// gpusIn picks the extended resources that their vendors call GPUs, and NVIDIA's slices of one.
func gpusIn(resources corev1.ResourceList) gpuCounts {
	gpus := gpuCounts{}
	for name, quantity := range resources {
		vendor, kind, _ := strings.Cut(string(name), "/")
		if quantity.Sign() > 0 && (kind == "gpu" || kind == "gpu.shared" || strings.HasPrefix(kind, "mig-") || vendor == "gpu.intel.com" && (kind == "i915" || kind == "xe")) {
			gpus[string(name)] = quantity.Value()
		}
	}
	return gpus
}

// gpusOf returns those of one of a Revision's pods. A template need not repeat its limits as requests.
func gpusOf(revision *servingv1.Revision) gpuCounts {
	return gpusIn(resourcehelper.PodLimits(&corev1.Pod{Spec: revision.Spec.PodSpec}, resourcehelper.PodResourcesOptions{}))
}

// revisionID has the namespace, so that a label on a pod elsewhere cannot pass it off as the Revision's.
type revisionID struct {
	namespace string
	uid       types.UID
}

// rankedPods are those of a Revision that has a Decision.
type rankedPods struct {
	decide.Ranks
	placed   int32
	rejected []gpuCounts
}

// isSpare takes a pod's place in the order in which they get nodes. One beyond the Ranks, as for initial-scale, does not give way.
func (r *rankedPods) isSpare(place int32) bool { return place >= r.Firm && place < r.Firm+r.Spare }

// gpuCensus keeps sums and no objects, since a cluster may have very many pods.
type gpuCensus struct {
	// use is by resource, and then by namespace.
	use map[string]map[string]GPUUse
	// free is by node, for those that take pods.
	free      map[string]gpuCounts
	revisions map[revisionID]*rankedPods
}

// addGPUs completes an Overview of all namespaces. A missing right is no error, since the Services' table is of use without it.
func (g Gatherer) addGPUs(ctx context.Context, o *Overview, revisions []*servingv1.Revision, decisions map[types.UID]*explanation.Decision) error {
	failed := func(kind string, err error) error {
		if apierrors.IsForbidden(err) {
			o.NoGPUs = "you lack the right to list " + kind + " in the whole cluster"
			return nil
		}
		return fmt.Errorf("listing the %s to count GPUs: %w", kind, err)
	}
	c := gpuCensus{map[string]map[string]GPUUse{}, map[string]gpuCounts{}, map[revisionID]*rankedPods{}}
	if err := eachInPages(ctx, g.Kube.CoreV1().Nodes(), "", c.addNode); err != nil {
		return failed("nodes", err)
	}
	if len(c.use) == 0 {
		return nil
	}
	for _, revision := range revisions {
		if d := decisions[revision.UID]; d != nil {
			c.revisions[revisionID{revision.Namespace, revision.UID}] = &rankedPods{Ranks: d.Ranks}
			if d.Ranks.Unasked > 0 {
				c.count(revision.Namespace, gpusOf(revision), GPUUse{WaitedFor: int64(d.Ranks.Unasked)})
			}
		}
	}
	if err := eachInPages(ctx, g.Kube.CoreV1().Pods(metav1.NamespaceAll), unfinished, c.addPod); err != nil {
		return failed("pods", err)
	}
	c.countRejected()
	o.GPUs = c.accounts()
	return nil
}

func eachInPages[T, L runtime.Object](ctx context.Context, source kube.Source[L], fields string, visit func(T)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return source.List(ctx, options)
	})
	pages.PageBufferSize = 0
	return pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fields}, func(object runtime.Object) error {
		visit(object.(T))
		return nil
	})
}

func (c gpuCensus) addNode(node *corev1.Node) {
	gpus := gpusIn(node.Status.Allocatable)
	for resource := range gpus {
		c.use[resource] = map[string]GPUUse{}
	}
	if !node.Spec.Unschedulable && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	}) {
		c.free[node.Name] = gpus
	}
}

func (c gpuCensus) addPod(pod *corev1.Pod) {
	gpus := gpusIn(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
	if len(gpus) == 0 {
		return
	}
	uid := pod.Labels[serving.RevisionUID]
	leaving, ranked := pod.DeletionTimestamp != nil || kube.Released(pod), c.revisions[revisionID{pod.Namespace, types.UID(uid)}]
	if pod.Spec.NodeName == "" {
		switch {
		case leaving || !unschedulable(pod):
		case ranked != nil:
			ranked.rejected = append(ranked.rejected, gpus)
		default:
			c.count(pod.Namespace, gpus, GPUUse{WaitedFor: 1})
		}
		return
	}
	if free, takesPods := c.free[pod.Spec.NodeName]; takesPods {
		for resource, amount := range gpus {
			free[resource] = max(free[resource]-amount, 0) // A card that fails leaves a node with fewer than its pods hold.
		}
	}
	use := GPUUse{Needed: 1}
	if leaving {
		use = GPUUse{Leaving: 1}
	} else if ranked != nil {
		if ranked.isSpare(ranked.placed) {
			use = GPUUse{Spare: 1}
		}
		ranked.placed++
	}
	c.count(pod.Namespace, gpus, use)
}

func unschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	})
}

// countRejected comes after all pods, since the rank of one without a node depends on how many have one.
func (c gpuCensus) countRejected() {
	for id, ranked := range c.revisions {
		for i, gpus := range ranked.rejected {
			if !ranked.isSpare(ranked.placed + int32(i)) {
				c.count(id.namespace, gpus, GPUUse{WaitedFor: 1})
			}
		}
	}
}

// count adds pods, each of which has the GPUs.
func (c gpuCensus) count(namespace string, gpus gpuCounts, pods GPUUse) {
	for resource, amount := range gpus {
		if c.use[resource] == nil {
			c.use[resource] = map[string]GPUUse{}
		}
		use := c.use[resource][namespace]
		use.add(pods, amount)
		c.use[resource][namespace] = use
	}
}

func (c gpuCensus) accounts() (accounts []GPUs) {
	for _, resource := range slices.Sorted(maps.Keys(c.use)) {
		account := GPUs{Resource: resource, Namespaces: []NamespaceGPUs{}}
		for namespace, use := range c.use[resource] {
			account.add(use, 1)
			account.Namespaces = append(account.Namespaces, NamespaceGPUs{namespace, use})
		}
		slices.SortFunc(account.Namespaces, func(a, b NamespaceGPUs) int { return cmp.Compare(a.Namespace, b.Namespace) })
		for _, free := range c.free {
			account.Free += free[resource]
		}
		accounts = append(accounts, account)
	}
	return accounts
}

// gpuTable is empty for a cluster without GPUs.
func (o *Overview) gpuTable() string {
	if o.NoGPUs != "" {
		return "\nGPUs are not shown: " + o.NoGPUs + ".\n"
	} else if len(o.GPUs) == 0 {
		return ""
	}
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "GPUS\tNAMESPACE\tNEEDED\tSPARE\tLEAVING\tFREE\tWAITED FOR")
	for _, account := range o.GPUs {
		row := func(namespace string, u GPUUse, free any) {
			_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%v\t%d\n", Printable(account.Resource), Printable(namespace), u.Needed, u.Spare, u.Leaving, free, u.WaitedFor)
		}
		for _, part := range account.Namespaces {
			row(part.Namespace, part.GPUUse, "-")
		}
		row("(all)", account.GPUUse, account.Free)
	}
	_ = table.Flush() // A strings.Builder does not fail.
	return "\n" + b.String() + "\nHere, spare GPUs are those whose pods give way to needed ones, busy or not.\n"
}
