//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/headroom/headroom/internal/knative/release"
	"github.com/headroom/headroom/test/internal/kit"
)

func TestAnOlderKnativeKeepsItsAutoscaler(t *testing.T) {
	s, revision := withoutHeadroom(t)
	label := func(version string) {
		s.Kubectl("-n", kit.System, "label", "--overwrite", "deployment/controller", "configmap/config-autoscaler", release.Label+"="+version)
	}
	actual := s.Kubectl("-n", kit.System, "get", "deployment/controller", "-o", `jsonpath={.metadata.labels.app\.kubernetes\.io/version}`)
	t.Cleanup(func() { label(actual) })
	label("1.20.0")

	s.Kubectl("-n", kit.System, "set", "image", "deployment/autoscaler", "autoscaler="+kit.Image(kit.Headroom))
	s.Eventually(patience, func() error {
		return kit.Contains("the log", s.AutoscalerLog("autoscaler"), "this cluster runs Knative Serving 1.20, and Headroom needs 1.21")
	})
	diagnoses(s, false, `problem +versions +Knative Serving 1.20 is too old.*is not ready`)
	s.Set(revision, kit.Settings{"min-scale": "2"})
	s.Eventually(patience, s.Has(revision, 2))
	s.SetImage(kit.Stock)
}

// Stats reach a Revision's replica through the other one too, and each swap of the image leaves no dead address behind.
// Either replica explains the other's Revisions.
func TestTwoAutoscalerReplicas(t *testing.T) {
	long(t)
	const buckets = 4
	c := kit.Connect(t).Install()
	c.Replicate(2, buckets)
	defer c.Replicate(1, 1)
	onlyLeaders := func() error {
		var errs []error
		for bucket, leader := range c.Leaders() {
			address, _ := kit.TryKubectl("", "-n", kit.System, "get", "pod", leader, "-o", "jsonpath={.status.podIP}")
			behind := c.Kubectl("-n", kit.System, "get", "endpointslices", "--selector", "kubernetes.io/service-name="+bucket, "-o", "jsonpath={..addresses[*]}")
			errs = append(errs, kit.Equal("what is behind the Service "+bucket, behind, address))
		}
		return errors.Join(errs...)
	}
	for _, image := range []string{kit.Stock, kit.Headroom} {
		c.Eventually(30*time.Second, onlyLeaders)
		c.SetImage(image)
	}
	c.Eventually(30*time.Second, onlyLeaders)

	// With this burst capacity no pod is scraped, so only the activators' stats can size a Revision.
	loads := map[*kit.Space]*kit.Load{}
	first := fmt.Sprint(kit.Name, "-00001")
	for range buckets {
		s := c.Space()
		s.AwaitServing(s.Deploy(steady(0, kit.Settings{"scale-buffer": "1", "target-burst-capacity": "-1"})))
		loads[s] = s.Load(kit.Name, 1.8, time.Second)
	}
	for s, load := range loads {
		s.Eventually(patience, s.Has(first, 3+1))
		wantAnswered(t, load.Stop())
	}

	// A holder of the Role cannot choose the replica, so each is asked directly too. One of them does not scale the Revision.
	var replicas []string
	c.Eventually(patience, func() error {
		replicas = strings.Fields(c.Kubectl("-n", kit.System, "get", "endpointslices", "--selector", "kubernetes.io/service-name=headroom-explain", "-o", "jsonpath={..targetRef.name}"))
		return kit.Equal("the number of replicas behind headroom-explain", len(replicas), 2)
	})
	for s := range loads {
		s.Run("create", "rolebinding", "view", "--clusterrole=view", "--user="+s.Namespace)
		grantExplain(s)
		decider := `"autoscaler": ?"` + s.Leader(first, buckets) + `"`
		s.Eventually(patience, func() error { return explains(s, decider, "-o", "json", "--as", s.Namespace) })
		query := map[string]string{"uids": s.Run("get", "revision", first, "-o", "jsonpath={.metadata.uid}")}
		for _, replica := range replicas {
			body := kit.Must(c.Kube.CoreV1().Pods(kit.System).ProxyGet("http", replica, "8010", "/headroom/v1/decisions", query).DoRaw(c.Context()))
			if !regexp.MustCompile(decider).Match(body) {
				t.Errorf("%s answers %s, want %s", replica, body, decider)
			}
		}
	}
}
