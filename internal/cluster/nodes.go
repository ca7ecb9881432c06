package cluster

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/ptr"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/logging"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/internal/knative/placement"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/ledger/nodes"
)

const (
	// unschedulable is an index of pods, with itself as its only key.
	unschedulable = "unschedulable"

	nodesPeriod = 500 * time.Millisecond
	// newsLife is how long the book's answers stand, and a Revision's Claim, if they are not renewed.
	newsLife = 10 * time.Second
	// A survey lists the pods of one node that are not Knative's. It stands for surveyLife, and there are up to mostSurveys in a period.
	surveyLife, surveyTimeout, mostSurveys = time.Minute, 2 * time.Second, 4
	// overstay is how long after the end of its grace period a pod is still expected to go. One that has been discharged from a quota has a drain left.
	overstay = decide.DrainTime + 15*time.Second
)

// nodeBook is the ledger of nodes. All namespaces share it, so it has a goroutine of its own, and decisions only read its answers.
type nodeBook struct {
	nodes.Book
	cache *kube.Cache[corev1.Node]
	// outsiders has the pods without a node that are not Knative's, and homes all of fiberd's.
	outsiders, homes *kube.Cache[corev1.Pod]
	surveys          *utilcache.Expiring
	// departed has outsiders that lacked room, and are pending no more.
	departed chan *corev1.Pod
	// shapes has those of the last Census, by Revision.
	shapes  map[types.NamespacedName]shape
	answers atomic.Pointer[datedAnswers]
}

type datedAnswers struct {
	nodes.Answers
	at time.Time
}

func (b *nodeBook) latest() datedAnswers { return ptr.Deref(b.answers.Load(), datedAnswers{}) }

// shape is a Shape with what it was made from.
type shape struct {
	nodes.Shape
	// version changes whenever the pods may have another Shape.
	version string
	// proven means that one of its pods has been placed.
	proven bool
}

func indexUnschedulable(object any) ([]string, error) {
	if kube.Unschedulable(object.(*corev1.Pod)) != nil {
		return []string{unschedulable}, nil
	}
	return nil, nil
}

// nodeAnswer is empty unless pods wait for room that concerns the Revision.
func (v *View) nodeAnswer(key types.NamespacedName, now time.Time) nodes.Answer {
	if answers := v.nodes.latest(); now.Sub(answers.at) < newsLife {
		return answers.For[key]
	}
	return nodes.Answer{}
}

// Vacancy says on which nodes a Revision's spare pods are to give way.
func (v *View) Vacancy(key types.NamespacedName) nodes.Vacancy {
	return v.nodeAnswer(key, time.Now()).Vacancy
}

// KeepNodeBook answers for the nodes until the context ends.
func (v *View) KeepNodeBook(ctx context.Context) {
	ticker := time.NewTicker(nodesPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			v.answerNodes(ctx, time.Now())
		}
	}
}

func (v *View) answerNodes(ctx context.Context, now time.Time) {
	defer func() {
		if fault := recover(); fault != nil {
			v.nodes.Book = nodes.Book{}
			logging.FromContext(ctx).Errorw("Headroom failed; spare pods do not give way on full nodes", "fault", fault, zap.StackSkip("stack", 2))
		}
	}()
	before, arrivals := v.nodes.latest(), v.arrivals(ctx)
	if len(before.For)+len(arrivals) == 0 && !v.anyWaits(now) {
		v.nodes.shapes = nil
		return
	}
	census := v.nodeCensus(now)
	census.Arrivals = arrivals
	answers := v.nodes.Answer(census, now)
	v.nodes.answers.Store(&datedAnswers{answers, now})
	for _, concerned := range []nodes.Answers{before.Answers, answers} {
		for _, key := range slices.SortedFunc(maps.Keys(concerned.For), nodes.CompareKeys) {
			if !reflect.DeepEqual(before.For[key], answers.For[key]) {
				v.announce(key.Namespace, strings.TrimSuffix(key.Name, homesSuffix))
			}
		}
	}
	for _, node := range answers.Survey[:min(len(answers.Survey), mostSurveys)] {
		v.survey(ctx, node)
	}
}

// anyWaits reports whether a Census is worth its cost. It is not while only spare pods are unschedulable, which they
// may be for good, unless a warm pod could make room for them.
func (v *View) anyWaits(now time.Time) bool {
	seen := map[types.NamespacedName]bool{}
	isWarm := func(_ types.NamespacedName, c ledger.Claim) bool { return c.Warm() }
	return v.anyOutsiderWaits() || slices.ContainsFunc(kube.ByIndex[corev1.Pod](v.pods.GetIndexer(), unschedulable, unschedulable), func(pod *corev1.Pod) bool {
		key := revisionOf(pod)
		if seen[key] {
			return false
		}
		seen[key] = true
		o := v.occupant(key, v.Pods(key), now)
		return o.Waiting() > 0 || o.Stranded()
	}) || len(seen) > 0 && v.anyClaim(isWarm)
}

func (v *View) nodeCensus(now time.Time) nodes.Census {
	pods := map[types.NamespacedName][]*corev1.Pod{}
	for _, object := range v.pods.GetStore().List() {
		pod := object.(*corev1.Pod)
		pods[revisionOf(pod)] = append(pods[revisionOf(pod)], pod)
	}
	v.addOutsiders(pods, now)
	census, shapes := nodes.Census{Node: v.describeNode}, make(map[types.NamespacedName]shape, len(pods))
	census.Claim = func(key types.NamespacedName) ledger.Claim {
		claim, isOutsider := v.outsiderClaim(key, 0)
		if !isOutsider {
			claim, _ = v.claimOf(key, !v.scalers.Owns(key), now)
		}
		return claim
	}
	for _, key := range slices.SortedFunc(maps.Keys(pods), nodes.CompareKeys) {
		o := v.occupant(key, pods[key], now)
		shapes[key] = v.shape(key, pods[key][0], len(o.Placed) > 0)
		o.Shape = shapes[key].Shape
		o.Lacks = slices.DeleteFunc(o.Lacks, func(resource string) bool { return o.Requests[resource] == 0 })
		if len(o.Lacks) == 0 {
			o.Unplaced = 0
		}
		census.Occupants = append(census.Occupants, o)
	}
	v.nodes.shapes = shapes
	return census
}

// occupant returns where a Revision's pods are. It leaves out the Shape, which costs more.
func (v *View) occupant(key types.NamespacedName, pods []*corev1.Pod, now time.Time) nodes.Occupant {
	o := nodes.Occupant{Key: key}
	var oldest *corev1.Pod
	for _, pod := range pods {
		switch node := pod.Spec.NodeName; {
		case kube.Finished(pod):
		case node != "" && pod.DeletionTimestamp == nil:
			if o.Placed = append(o.Placed, node); kube.Ready(pod) != nil {
				o.Ready++
			}
		case node != "" && now.Sub(pod.DeletionTimestamp.Time) < overstay:
			o.Leaving = append(o.Leaving, node)
		case kube.Unschedulable(pod) != nil && pod.Status.NominatedNodeName != "":
			o.Nominated = append(o.Nominated, pod.Status.NominatedNodeName)
		case kube.Unschedulable(pod) != nil:
			if o.Unplaced++; oldest == nil || cmp.Or(pod.CreationTimestamp.Compare(oldest.CreationTimestamp.Time), cmp.Compare(pod.Name, oldest.Name)) < 0 {
				oldest = pod
			}
		}
	}
	if oldest != nil {
		o.Lacks, o.UnplacedSince = placement.Lacks(kube.Unschedulable(oldest).Message), oldest.CreationTimestamp.Time
	}
	if len(o.Lacks) == 0 {
		o.Unplaced = 0
	}
	var isOutsider bool
	if o.Claim, isOutsider = v.outsiderClaim(key, len(pods)-len(o.Leaving)); !isOutsider {
		o.Remote = !v.scalers.Owns(key)
		o.Claim, o.Unranked = v.claimOf(key, o.Remote, now)
	} else if strings.HasPrefix(key.Name, outsiderPrefix) {
		o.Outsider = pods[0].Labels[ownerLabel]
	}
	return o
}

// claimOf returns the best that is known of a Revision's Claim. Without one, all pods count as needed, unless the Revision
// has a buffer. It is then unranked, since nothing tells which of its pods are spare.
func (v *View) claimOf(key types.NamespacedName, remote bool, now time.Time) (claim ledger.Claim, unranked bool) {
	if last := v.lastClaim(key); !remote && now.Sub(last.at) < newsLife {
		return last.Claim, false
	}
	pa := v.Autoscaler(key)
	if pa == nil {
		return claim, false
	}
	if published := v.publishedClaim(pa); remote && published != nil {
		return *published, false
	}
	if decide.BuffersPods(v.parse(pa).settings) {
		return claim, true
	}
	return ledger.Claim{Needed: v.replicas(pa)}, false
}

func (v *View) shape(key types.NamespacedName, pod *corev1.Pod, proven bool) shape {
	version := pod.Labels[serving.RevisionUID] + pod.Labels[shapeLabel]
	if s, known := v.nodes.shapes[key]; known && s.version == version && s.proven == proven {
		return s
	}
	return shape{placement.ShapeOf(pod, proven, v.node), version, proven}
}

// node returns nil without the right to read nodes.
func (v *View) node(name string) *corev1.Node {
	if v.nodes.cache.Err() != nil {
		return nil
	}
	return v.nodes.cache.Get("", name)
}

func (v *View) describeNode(name string) (described nodes.Node) {
	if node := v.node(name); node != nil {
		others, _ := v.nodes.surveys.Get(name)
		described.Others, _ = others.(nodes.Amounts)
		described.Allocatable = placement.Amounts(node.Status.Allocatable)
	}
	return described
}

// survey adds up a node's pods that are neither Knative's nor homes. A cache of all of them would be many times the autoscaler's size.
func (v *View) survey(ctx context.Context, node string) {
	if _, tried := v.nodes.surveys.Get(node); tried {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	pods, err := kubeclient.Get(ctx).CoreV1().Pods("").List(ctx, metav1.ListOptions{
		FieldSelector: "spec.nodeName=" + node, LabelSelector: "!" + serving.RevisionUID, ResourceVersion: "0",
	})
	if err != nil {
		logging.FromContext(ctx).Warnf("Cannot list the pods of node %s: %v", node, err)
		v.nodes.surveys.Set(node, nil, surveyLife)
		return
	}
	others := nodes.Amounts{}
	for i := range pods.Items {
		if pod := &pods.Items[i]; !kube.Finished(pod) && grantOf(pod) == "" {
			others.Add(placement.Requests(pod), 1)
		}
	}
	v.nodes.surveys.Set(node, others, surveyLife)
}
