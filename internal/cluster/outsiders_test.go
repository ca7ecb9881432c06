package cluster_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/headroom/headroom/internal/cluster"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/test/clustertest"
	"github.com/headroom/headroom/test/kubetest"
)

const rejected = `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/1 nodes are available: 1 Insufficient a.b/gpu."}]`

func outsider(name, labels, node, status string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: %s, labels: {%s}},
		spec: {nodeName: "%s", containers: [{resources: {requests: {a.b/gpu: "1"}}}]}, status: {%s}}`, name, labels, node, status)
}

func home(grant, node, status string) string {
	return outsider(grant, "app.kubernetes.io/managed-by: fiberd-k8s-controller, fiberd.io/grant: "+grant, node, status)
}

const poolOfTwo = `{apiVersion: headroom.dev/v1alpha1, kind: FiberPool, metadata: {namespace: shop, name: app-2}, status: {homes: [{name: first}, {name: second}]}}`

func withHomes(claim ledger.Claim) clustertest.Scalers {
	return clustertest.Scalers{"app-1": nil, "app-2": {Fibers: &decide.Fibers{}, HomeClaim: claim}}
}

func TestWhomABufferGivesWayTo(t *testing.T) {
	twoHomes := []string{poolOfTwo, home("first", "a", "phase: Running"), home("second", "", rejected)}
	for name, c := range map[string]struct {
		others []string
		homes  ledger.Claim
		to     string
	}{
		"a bare pod":      {others: []string{outsider("train", "", "", rejected)}, to: "Pod train"},
		"a nominated pod": {others: []string{outsider("train", "", "", rejected+", nominatedNodeName: a")}},
		"a gated pod":     {others: []string{outsider("train", "", "", `conditions: [{type: PodScheduled, status: "False", reason: SchedulingGated}]`)}},
		"a needed home":   {twoHomes, ledger.Claim{Needed: 2}, "app-2/homes"},
		"a spare home":    {others: twoHomes, homes: ledger.Claim{Needed: 1, Spare: 1}},
	} {
		ctx, view := clustertest.New(t, kubetest.New(t, c.others...), withHomes(c.homes), slices.Concat(revision(1, "True", 2, buffered), gpuPods(1, 1, "a", "a"))...)
		buffer, claim, now := view.World(key("app-1")), ledger.Claim{Spare: 2}, time.Now()
		buffer.Claim(claim, now)
		kubetest.Await(t, view.KnowsOutsiders)
		view.AnswerNodes(ctx, now)
		if got := buffer.Claim(claim, now).Yield; got.To != c.to || got.Pods != int32(min(len(c.to), 1)) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestASpareHomeGivesWay(t *testing.T) {
	client := kubetest.New(t, poolOfTwo, home("first", "a", "phase: Running"), home("second", "a", "phase: Running"), outsider("train", "", "", rejected))
	const fibers = `autoscaling.knative.dev/fiber-template: "a.b/c@sha256:0000000000000000000000000000000000000000000000000000000000000000"`
	ctx, view := clustertest.New(t, client, withHomes(ledger.Claim{Needed: 1, Spare: 1}), revision(2, "True", 1, fibers)...)
	world, now := view.World(key("app-2")), time.Now()
	world.Claim(ledger.Claim{Needed: 1}, now)
	kubetest.Await(t, view.KnowsOutsiders)
	view.AnswerNodes(ctx, now)
	if got := world.Look(now).HomeYield; got.Ceiling != 1 || got.To != "Pod train" {
		t.Errorf("got %+v", got)
	}
}

func TestAQuotaKeepsRoomForAPodThatItHasRefused(t *testing.T) {
	event := func(kind, name string, pods int, age time.Duration) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {namespace: shop, name: %s}, involvedObject: {kind: %s, name: %[1]s}, reason: FailedCreate,
			lastTimestamp: "%[3]s", message: "exceeded quota: limit, requested: pods=%d, used: pods=0, limited: pods=6"}`, name, kind, time.Now().Add(-age).Format(time.RFC3339), pods)
	}
	for name, c := range map[string]struct {
		events []string
		want   int32
	}{
		"two Jobs":                   {[]string{event("Job", "a", 1, 0), event("Job", "b", 2, time.Second)}, 3},
		"one that may have been met": {[]string{event("Job", "a", 1, 0), event("Job", "b", 2, 30*time.Second)}, 5},
		"long ago":                   {[]string{event("Job", "a", 1, 2*time.Minute)}, 6},
		"larger than the quota":      {[]string{event("Job", "a", 7, 0)}, 6},
		"a Revision's own":           {[]string{event("ReplicaSet", "app-1-5f6b7", 1, 0)}, 6},
	} {
		_, view := clustertest.New(t, kubetest.New(t, append(c.events, quotaOf(6, 0))...), clustertest.Scalers{"app-1": nil}, revision(1, "True", 0, buffered)...)
		kubetest.Await(t, view.KnowsOutsiders)
		claim := ledger.Claim{Spare: 9}
		if got := view.World(key("app-1")).Claim(claim, time.Now()).Pods(claim); got != c.want {
			t.Errorf("%s: %d spare pods, want %d", name, got, c.want)
		}
	}
}

func TestARefusedDeploymentIsNudgedOnceThereIsRoom(t *testing.T) {
	const overQuota = "exceeded quota: limit, requested: pods=1, used: pods=6, limited: pods=6"
	for name, c := range map[string]struct {
		used                    int
		refusal, settings, seen string
		want                    bool
	}{
		"room":               {used: 5, refusal: overQuota, want: true},
		"no room":            {used: 6, refusal: overQuota},
		"already nudged":     {used: 5, refusal: overQuota, seen: "7"},
		"another refusal":    {used: 5, refusal: "the webhook says no"},
		"all of ours is off": {used: 5, refusal: overQuota, settings: `autoscaling.knative.dev/scaler-mode: stock`},
	} {
		objects := revision(1, "True", 1, c.settings)
		objects[2] = clustertest.Annotated(objects[2][:len(objects[2])-1], fmt.Sprintf("%s: %q", cluster.NudgeKey, c.seen)) +
			fmt.Sprintf(`, status: {conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate, message: %q}]}}`, c.refusal)
		quota := fmt.Sprintf(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: shop, name: limit, resourceVersion: "7"}, status: {hard: {pods: "6"}, used: {pods: "%d"}}}`, c.used)
		_, view := clustertest.New(t, kubetest.New(t, quota), clustertest.Scalers{"app-1": nil}, objects...)
		if got := view.Nudge(key("app-1")); (got != "") != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

// A buffer for the whole cluster means nothing to such a Revision.
func TestABufferGivesWayToAnotherAutoscalersRevision(t *testing.T) {
	objects := slices.Concat(revision(1, "True", 2, buffered), gpuPods(1, 1, "a", "a"),
		revision(2, "True", 1, buffered+", autoscaling.knative.dev/class: hpa.autoscaling.knative.dev"), gpuPods(2, 1, ""))
	ctx, view := clustertest.New(t, kubetest.New(t), clustertest.Scalers{"app-1": nil, "app-2": nil}, objects...)
	buffer, claim, now := view.World(key("app-1")), ledger.Claim{Spare: 2}, time.Now()
	buffer.Claim(claim, now)
	view.AnswerNodes(ctx, now)
	if got := buffer.Claim(claim, now).Pods(claim); got != 1 {
		t.Errorf("The buffer keeps %d pods", got)
	}
}
