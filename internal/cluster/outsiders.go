package cluster

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/knative/placement"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/ledger/nodes"
)

// Outsiders are the pods that are not Knative's. Only those without a node are watched, so their cost does not grow with the cluster.
// Homes are watched on their nodes too, since spare ones give way.

// These labels are only in the cache. Pods with the same owner and shape wait as one Occupant.
const ownerLabel, shapeLabel, lacksLabel = "owner", "shape", "lacks"

// mostArrivals bounds the calls to the API for one Census.
const mostArrivals = 64

// These make the keys of Occupants that are no Revisions. No object has a slash in its name.
const outsiderPrefix, homesSuffix = "/", "/homes"

func homesOf(revision types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Namespace: revision.Namespace, Name: revision.Name + homesSuffix}
}

func (b *nodeBook) watchOutsiders(core corev1client.CoreV1Interface) {
	b.outsiders = kube.NewCache[corev1.Pod]("pods", core.Pods(""), metav1.ListOptions{
		FieldSelector: "spec.nodeName=,status.phase=Pending", LabelSelector: "!" + serving.RevisionUID,
	})
	b.homes = kube.NewCache[corev1.Pod]("pods", core.Pods(""), metav1.ListOptions{LabelSelector: fiberd.WorkloadSelector})
	b.outsiders.Trim, b.homes.Trim = trimOutsider, trimOutsider
	b.departed = make(chan *corev1.Pod, mostArrivals)
	b.outsiders.OnUpdate(func(previous, pod *corev1.Pod) {
		if previous == nil && lacksRoom(pod) && b.outsiders.Get(pod.Namespace, pod.Name) == nil {
			select {
			case b.departed <- pod:
			default: // Nobody is asking.
			}
		}
	})
}

// arrivals asks where the rejected pods are that have left the watch. Its event does not even tell a placed one from a deleted one.
func (v *View) arrivals(ctx context.Context) (arrivals []nodes.Arrival) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	for range len(v.nodes.departed) {
		was := <-v.nodes.departed
		if _, awaited := v.nodes.shapes[outsiderKey(was)]; !awaited {
			continue
		}
		if pod, err := kubeclient.Get(ctx).CoreV1().Pods(was.Namespace).Get(ctx, was.Name, metav1.GetOptions{}); err == nil && pod.Spec.NodeName != "" {
			v.nodes.surveys.Delete(pod.Spec.NodeName)
			arrivals = append(arrivals, nodes.Arrival{Key: outsiderKey(was), Node: pod.Spec.NodeName, Requests: placement.Requests(pod)})
		}
	}
	return arrivals
}

func outsiderKey(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: outsiderPrefix + pod.Labels[ownerLabel] + "/" + pod.Labels[shapeLabel]}
}

// lacksRoom is for a pod from the cache of outsiders.
func lacksRoom(pod *corev1.Pod) bool { return pod.Labels[lacksLabel] != "" }

func trimOutsider(pod *corev1.Pod) *corev1.Pod {
	kept, owner, shape := placement.TrimPod(pod), "Pod "+pod.Name, fnv.New64a()
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		owner = fmt.Sprintf("%.63s %.253s", controller.Kind, controller.Name)
	}
	shape.Write([]byte(placement.ShapeOf(pod, false, nil).Kind))
	kept.Labels = map[string]string{ownerLabel: owner, shapeLabel: fmt.Sprintf("%x", shape.Sum64()), fiberd.GrantLabel: grantOf(pod)}
	if verdict := kube.Unschedulable(pod); verdict != nil {
		kept.Labels[lacksLabel] = strings.Join(placement.Lacks(verdict.Message), ",")
	}
	return kept
}

// grantOf is empty unless the pod is a home.
func grantOf(pod *corev1.Pod) string {
	if pod.Labels[fiberd.ManagedByLabel] != fiberd.ControllerName {
		return ""
	}
	return pod.Labels[fiberd.GrantLabel]
}

// addOutsiders adds the homes, and the other pods that the scheduler has rejected, by the key of their Occupant.
func (v *View) addOutsiders(groups map[types.NamespacedName][]*corev1.Pod, now time.Time) {
	pools, draining := map[types.NamespacedName]string{}, map[types.NamespacedName]bool{}
	for _, pool := range v.Pools.List("") {
		for _, home := range pool.Status.Homes {
			grant := types.NamespacedName{Namespace: pool.Namespace, Name: home.Name}
			pools[grant], draining[grant] = pool.Name, home.Phase == v1alpha1.HomeDraining
		}
	}
	for _, pod := range v.nodes.homes.List("") {
		grant := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Labels[fiberd.GrantLabel]}
		if draining[grant] && pod.DeletionTimestamp == nil {
			leaving := *pod
			leaving.DeletionTimestamp, pod = &metav1.Time{Time: now}, &leaving
		}
		key := homesOf(types.NamespacedName{Namespace: pod.Namespace, Name: cmp.Or(pools[grant], grant.Name)})
		groups[key] = append(groups[key], pod)
	}
	for _, pod := range v.nodes.outsiders.List("") {
		if lacksRoom(pod) && pod.Labels[fiberd.GrantLabel] == "" {
			groups[outsiderKey(pod)] = append(groups[outsiderKey(pod)], pod)
		}
	}
}

// outsiderClaim returns that of an Occupant which is no Revision. All its pods are needed, but for the spare homes of this replica's Revisions.
func (v *View) outsiderClaim(key types.NamespacedName, pods int) (claim ledger.Claim, isOutsider bool) {
	name, areHomes := strings.CutSuffix(key.Name, homesSuffix)
	if areHomes {
		if report := v.scalers.Report(types.NamespacedName{Namespace: key.Namespace, Name: name}); report != nil && report.Fibers != nil {
			return report.HomeClaim, true
		}
	}
	return ledger.Claim{Needed: int32(pods)}, areHomes || strings.HasPrefix(key.Name, outsiderPrefix)
}

// anyOutsiderWaits reports whether one has been rejected while this replica has pods that could give way.
func (v *View) anyOutsiderWaits() bool {
	return slices.ContainsFunc(v.nodes.outsiders.List(""), lacksRoom) && v.anyClaim(func(key types.NamespacedName, c ledger.Claim) bool {
		homes, _ := v.outsiderClaim(homesOf(key), 0)
		return c.Firm() < c.Total() || homes.Spare > 0
	})
}
