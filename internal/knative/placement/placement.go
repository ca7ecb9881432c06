// Package placement reads from pods and nodes what the scheduler goes by.
package placement

import (
	"cmp"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/headroom/headroom/pkg/autoscaler/ledger/nodes"
)

// Amounts leaves out the resources of which there is none.
func Amounts(list corev1.ResourceList) nodes.Amounts {
	amounts := make(nodes.Amounts, len(list))
	for name, quantity := range list {
		if quantity.Sign() > 0 {
			amounts[string(name)] = quantity.AsApproximateFloat64()
		}
	}
	return amounts
}

// Requests returns what a pod takes of a node, which includes one of its pods.
func Requests(pod *corev1.Pod) nodes.Amounts {
	requests := Amounts(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
	requests[string(corev1.ResourcePods)] = 1
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimTemplateName != nil { // A claim that is given by name outlives the pod.
			requests[nodes.Claims]++
		}
	}
	return requests
}

// ShapeOf returns what the book of nodes knows of a pod. See Of for the other arguments.
func ShapeOf(pod *corev1.Pod, proven bool, node func(name string) *corev1.Node) nodes.Shape {
	requests, constraints, priority := Requests(pod), Of(pod, proven, node), ptr.Deref(pod.Spec.Priority, 0)
	kind, _ := json.Marshal([]any{constraints.demands, requests, priority}) // Quantities that the API took are finite.
	s := nodes.Shape{Requests: requests, Constraints: constraints, Kind: string(kind), Priority: priority, Preempts: priority}
	if ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever {
		s.Preempts = math.MinInt32
	}
	return s
}

// shortage is in the words of the scheduler's NodeResourcesFit and DynamicResources, which look only at the nodes that a pod selects and tolerates.
var shortage = regexp.MustCompile(`\d (?:Insufficient ([\w./-]*\w)|Too many (pods)|cannot allocate all claims)`)

// Lacks returns the resources of which the scheduler's message about a pod says that there is too little.
func Lacks(message string) (resources []string) {
	const longestMessage = 8 << 10
	// What follows is about nodes without the pods that the scheduler could evict.
	message, _, _ = strings.Cut(message[:min(len(message), longestMessage)], "preemption:")
	for _, match := range shortage.FindAllStringSubmatch(message, -1) {
		resources = append(resources, cmp.Or(match[1]+match[2], nodes.Claims))
	}
	slices.Sort(resources)
	return slices.Compact(resources)
}

// TrimNode keeps what Constraints and the ledger read.
func TrimNode(node *corev1.Node) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints},
		Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable},
	}
}

// TrimPod keeps what ShapeOf reads, where the pod is or is to be, and what the scheduler says of it.
func TrimPod(pod *corev1.Pod) *corev1.Pod {
	kept := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion, CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec:   pod.Spec,
		Status: corev1.PodStatus{Phase: pod.Status.Phase, Conditions: pod.Status.Conditions, NominatedNodeName: pod.Status.NominatedNodeName},
	}
	trim := func(containers []corev1.Container) (trimmed []corev1.Container) {
		for _, c := range containers {
			trimmed = append(trimmed, corev1.Container{Resources: c.Resources, RestartPolicy: c.RestartPolicy, Ports: c.Ports})
		}
		return trimmed
	}
	spec := &kept.Spec
	spec.Containers, spec.InitContainers, spec.Volumes = trim(spec.Containers), trim(spec.InitContainers), slices.DeleteFunc(slices.Clone(spec.Volumes), func(v corev1.Volume) bool { return !isClaimed(v) })
	return kept
}

// Constraints implement nodes.Constraints.
type Constraints struct {
	demands
	affinity nodeaffinity.RequiredNodeAffinity
	node     func(name string) *corev1.Node
}

type demands struct {
	Selector    map[string]string
	Affinity    *corev1.NodeSelector
	Tolerations []corev1.Toleration
	// Best is the Fit on a node that meets these. It is Maybe if the pod has further demands, which are not checked here.
	Best nodes.Fit
}

// Of returns a pod's Constraints. Proven means that a pod like it has been placed, so its volumes and
// scheduler are known to work. The function node returns nil for a node that is not known.
func Of(pod *corev1.Pod, proven bool, node func(name string) *corev1.Node) *Constraints {
	c := &Constraints{demands{pod.Spec.NodeSelector, nil, pod.Spec.Tolerations, nodes.Surely}, nodeaffinity.GetRequiredNodeAffinity(pod), node}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		c.Affinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if dependsOnOtherPods(&pod.Spec) || !proven && dependsOnOtherObjects(&pod.Spec) {
		c.Best = nodes.Maybe
	}
	return c
}

func dependsOnOtherPods(spec *corev1.PodSpec) bool {
	if a := spec.Affinity; a != nil && (a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0) {
		return true
	}
	return slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }) ||
		slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool {
			return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
		})
}

func dependsOnOtherObjects(spec *corev1.PodSpec) bool {
	return len(spec.ResourceClaims) > 0 || spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName ||
		slices.ContainsFunc(spec.Volumes, isClaimed)
}

func isClaimed(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }

// On implements nodes.Constraints.
func (c *Constraints) On(name string) (nodes.Fit, bool) {
	node := c.node(name)
	if node == nil {
		return nodes.Maybe, false
	}
	_, tainted := schedulinghelper.FindMatchingUntoleratedTaint(node.Spec.Taints, c.Tolerations, keepsPodsOff)
	if selected, _ := c.affinity.Match(node); !selected || tainted || node.Spec.Unschedulable {
		return nodes.Never, true
	}
	return c.Best, true
}

func keepsPodsOff(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule
}

// Beside implements nodes.Constraints. A node that takes a pod with the same demands, or stricter ones, takes this one too.
func (c *Constraints) Beside(neighbour nodes.Constraints) nodes.Fit {
	other, fit := neighbour.(*Constraints), c.Best
	for label, value := range c.Selector {
		if theirs, selected := other.Selector[label]; !selected {
			fit = nodes.Maybe
		} else if theirs != value {
			return nodes.Never
		}
	}
	if c.Affinity != nil && !equality.Semantic.DeepEqual(c.Affinity, other.Affinity) {
		return nodes.Maybe
	}
	for _, theirs := range other.Tolerations {
		if !slices.ContainsFunc(c.Tolerations, func(ours corev1.Toleration) bool { return ours.MatchToleration(&theirs) }) {
			return nodes.Maybe
		}
	}
	return fit
}
