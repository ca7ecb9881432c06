package shift

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
)

// targets is a Service's traffic.
type targets []servingv1.TrafficTarget

// target follows the latest Revision if it is given no name.
func target(revision string, percent int64) servingv1.TrafficTarget {
	return servingv1.TrafficTarget{RevisionName: revision, LatestRevision: ptr.To(revision == ""), Percent: &percent}
}

func percentOf(t servingv1.TrafficTarget) int64 { return ptr.Deref(t.Percent, 0) }

func followsLatest(t servingv1.TrafficTarget) bool { return t.RevisionName == "" }

// feedsLatest reports whether a new deploy would get traffic.
func (ts targets) feedsLatest() bool {
	return slices.ContainsFunc(ts, func(t servingv1.TrafficTarget) bool { return followsLatest(t) && percentOf(t) > 0 })
}

// shares has the percentage of each Revision that gets traffic.
type shares map[string]int64

func (ts targets) shares(latest string) shares {
	s := shares{}
	for _, t := range ts {
		if percentOf(t) > 0 {
			s[cmp.Or(t.RevisionName, latest)] += percentOf(t)
		}
	}
	return s
}

func (s shares) revisions() []string { return slices.Sorted(maps.Keys(s)) }

func (s shares) String() string {
	var parts []string
	for _, revision := range s.revisions() {
		parts = append(parts, fmt.Sprintf("%s %d%%", revision, s[revision]))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// rolledOut is the percentage that Knative rolls out gradually. It joins the targets of one Revision, and takes them all for what the first is.
func (ts targets) rolledOut(latest string) int64 {
	first := slices.IndexFunc(ts, func(t servingv1.TrafficTarget) bool { return cmp.Or(t.RevisionName, latest) == latest })
	if first < 0 || !followsLatest(ts[first]) {
		return 0
	}
	return ts.shares(latest)[latest]
}

// giving returns the traffic in which a Revision has the percentage through one target, which follows the latest Revision
// or names it. The other Revisions share the rest in their present proportions.
func (ts targets) giving(revision string, percent int64, follow bool, latest string) (targets, error) {
	ts = slices.Clone(ts)
	weights, receiver := make([]int64, len(ts)), -1
	for i, t := range ts {
		if cmp.Or(t.RevisionName, latest) != revision {
			weights[i] = percentOf(t)
		} else if followsLatest(t) == follow && (receiver < 0 || percentOf(t) > percentOf(ts[receiver])) {
			receiver = i
		}
	}
	if receiver < 0 {
		added := target(revision, 0)
		if follow {
			added = target("", 0)
		}
		ts, weights, receiver = append(ts, added), append(weights, 0), len(ts)
	}
	if percent < 100 && slices.Max(weights) == 0 {
		return nil, fmt.Errorf("no other Revision has traffic, so none takes the other %d%%: name the one that should with --to", 100-percent)
	}
	percents := apportion(100-percent, weights)
	percents[receiver] = percent

	var kept, idleLatest targets
	for i, t := range ts {
		emptied := percents[i] == 0 && (percentOf(t) > 0 || i == receiver)
		switch t.Percent = &percents[i]; {
		case emptied && t.Tag == "": // At 0% it would still keep its Revision's min-scale.
		case percents[i] == 0 && followsLatest(t): // Before a target that names its Revision, it would have that one rolled out.
			idleLatest = append(idleLatest, t)
		default:
			kept = append(kept, t)
		}
	}
	return append(kept, idleLatest...), nil
}

// apportion divides a total by weights. What rounding leaves over goes to the largest remainders.
func apportion(total int64, weights []int64) []int64 {
	var sum int64
	for _, weight := range weights {
		sum += weight
	}
	parts, remainders, left := make([]int64, len(weights)), make([]int64, len(weights)), total
	for i, weight := range weights {
		if weight > 0 {
			parts[i], remainders[i] = total*weight/sum, total*weight%sum
			left -= parts[i]
		}
	}
	for range left {
		i := slices.Index(remainders, slices.Max(remainders))
		parts[i], remainders[i] = parts[i]+1, -1
	}
	return parts
}
