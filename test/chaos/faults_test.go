//go:build e2e

package chaos

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

// fault is something that goes wrong, and is put right again before inject returns.
type fault struct {
	name   string
	inject func(*run)
	// inDrain makes it come while a home drains. Stock means that the stock autoscaler sizes the rollout.
	inDrain, stock bool
}

// In every run, the old and the next Revision begin on different replicas.
var faults = []fault{
	{name: "swap to stock and back", inject: swap, stock: true},
	{name: "crash a leader", inject: func(r *run) { r.pods.Crash(kit.System, r.someLeader(), "autoscaler") }},
	{name: "crash the sidecar", inject: crashSidecar, inDrain: true},
	{name: "stop the API server", inject: stopAPIServer},
	{name: "garbage in both ConfigMaps", inject: garbage},
	{name: "remove the CRD and the rights", inject: removeManifests},
	{name: "delete a leader", inject: func(r *run) {
		r.pods.Check(r.pods.Kube.CoreV1().Pods(kit.System).Delete(r.Context(), r.someLeader(), *metav1.NewDeleteOptions(0)))
	}},
}

// someLeader is the replica that scales the next Revision or, less often, the old one.
func (r *run) someLeader() string {
	revision := []string{r.next, r.next, r.old}[r.random.IntN(3)]
	r.Logf("The victim leads %s", revision)
	return r.pods.Leader(revision, buckets)
}

func stopAPIServer(r *run) {
	r.pods.StopAPIServer(30 * time.Second)
	r.pods.Record()
	r.homes.watch()
}

func crashSidecar(r *run) {
	lease := kit.Must(r.pods.Kube.CoordinationV1().Leases(kit.System).Get(r.Context(), "headroom-grant-sidecar", metav1.GetOptions{}))
	pod, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	r.pods.Crash(kit.System, pod, "grant-sidecar")
}

// garbage has only Headroom's keys, since Knative's webhook refuses garbage in its own.
func garbage(r *run) {
	junk := func() any {
		return []string{"", "-1", "ten", "1e999", "{[", "\x01\u202e", strings.Repeat("9", 5000)}[r.random.IntN(7)]
	}
	autoscaler, fibers := map[string]any{}, map[string]any{}
	for _, key := range []string{"scale-buffer", "scale-bufer", "inherit-scale", "inherit-scale-timeout", "max-fibers", "fibers-per-home", "fiber-mode"} {
		autoscaler[key] = junk()
	}
	for _, key := range []string{"image", "runtime", "pod-template", "memory-overhead", "retry-backoff", "no-such-key"} {
		fibers[key] = junk()
	}
	r.pods.Configure("config-autoscaler", autoscaler)
	r.pods.Configure("config-fibers", fibers)
	r.pods.AwaitServing(r.next)
	r.fibers.Eventually(patience, func() error {
		return kit.Contains("the pool's condition", r.fibers.PoolCondition(r.fiberRevision), "config-fibers")
	})
	time.Sleep(10 * time.Second)
	for name, values := range map[string]map[string]any{"config-autoscaler": autoscaler, "config-fibers": fibers} {
		for key := range values {
			values[key] = nil
		}
		r.pods.Configure(name, values)
	}
	r.pods.ApplyManifests()
}

func removeManifests(r *run) {
	r.pods.RemoveManifests()
	r.pods.AwaitServing(r.next)
	r.fibers.AwaitEvent("FibersUnavailable", "fiberpools")
	time.Sleep(10 * time.Second)
	r.pods.ApplyManifests()
}

func swap(r *run) {
	r.pods.SetImage(kit.Stock)
	r.pods.AwaitServing(r.next)
	time.Sleep(10 * time.Second)
	for line := range strings.Lines(r.pods.AutoscalerLog("autoscaler")) {
		var entry struct{ Severity, Message, Error string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Message == "Reconcile error" && !strings.Contains(entry.Error, "the object has been modified") {
			r.Errorf("Stock could not reconcile what Headroom left: %s", line)
		}
	}
	r.pods.SetImage(kit.Headroom)
}

// spreadBuckets makes both replicas lead. After a fault, one often has every bucket.
func spreadBuckets(c *kit.Cluster) {
	c.Eventually(patience, func() error {
		c.AwaitAutoscaler()
		leaders := slices.Compact(slices.Sorted(maps.Values(c.Leaders())))
		if len(leaders) == 1 {
			// It makes way for a third, and the two that remain compete for each bucket.
			c.Kubectl("-n", kit.System, "scale", "deployment/autoscaler", "--replicas=3")
			c.AwaitAutoscaler()
			c.Kubectl("-n", kit.System, "annotate", "pod", leaders[0], "--overwrite", "controller.kubernetes.io/pod-deletion-cost=-1")
			c.Kubectl("-n", kit.System, "scale", "deployment/autoscaler", "--replicas=2")
			c.Kubectl("-n", kit.System, "wait", "--for=delete", "pod/"+leaders[0], "--timeout=2m")
		}
		return kit.Equal("the number of replicas that lead", len(leaders), 2)
	})
}
