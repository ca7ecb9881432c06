package kit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"knative.dev/serving/pkg/autoscaler/bucket"

	"github.com/headroom/headroom/internal/kube"
)

// AwaitAutoscaler waits until every bucket is led by a current, ready Pod.
func (c *Cluster) AwaitAutoscaler() {
	c.Helper()
	c.Kubectl("-n", System, "rollout", "status", "deployment/autoscaler", "--timeout=3m")
	c.Eventually(2*time.Minute, func() error {
		leaders := c.Leaders()
		for _, leader := range leaders {
			if pod, err := c.Kube.CoreV1().Pods(System).Get(c.Context(), leader, metav1.GetOptions{}); err != nil || kube.Ready(pod) == nil {
				return fmt.Errorf("the leader %q is no ready Pod", leader)
			}
		}
		return Equal("having a leader", len(leaders) > 0, true)
	})
}

// Replicate runs so many autoscalers with so many buckets, and waits until each bucket has a leader.
func (c *Cluster) Replicate(replicas, buckets int) {
	c.Helper()
	// Replicas that disagree on the number of buckets would both lead, so there is a moment with none.
	c.Kubectl("-n", System, "scale", "deployment/autoscaler", "--replicas=0")
	c.Kubectl("-n", System, "wait", "--for=delete", "pod", "--selector", "app=autoscaler", "--timeout=2m")
	for lease := range c.Leaders() {
		c.Kubectl("-n", System, "delete", "lease", lease)
	}
	c.Configure("config-leader-election", map[string]any{"buckets": fmt.Sprint(buckets)})
	c.Kubectl("-n", System, "scale", "deployment/autoscaler", fmt.Sprint("--replicas=", replicas))
	c.Eventually(Patience, func() error { return Equal("the number of Leases", len(c.Leaders()), buckets) })
	c.AwaitAutoscaler()
}

// Leaders returns the Pod that holds each of the autoscaler's Leases, by the Lease's name.
func (c *Cluster) Leaders() map[string]string {
	leaders := map[string]string{}
	leases, err := c.Kube.CoordinationV1().Leases(System).List(c.Context(), metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for _, lease := range slices.DeleteFunc(leases.Items, func(l coordinationv1.Lease) bool { return !strings.HasPrefix(l.Name, "autoscaler-bucket-") }) {
		leaders[lease.Name], _, _ = strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	}
	return leaders
}

// Leader returns the Pod that scales a Revision, or would.
func (s *Space) Leader(revision string, buckets uint32) string {
	return s.Leaders()[bucket.AutoscalerBucketSet(buckets).Owner(s.Namespace+"/"+revision)]
}
