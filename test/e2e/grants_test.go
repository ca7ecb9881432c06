//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/utils/ptr"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/test/internal/kit"
)

// withoutGateway is a fiber Revision whose container reports no use of its homes, so that they drain by the clock.
func withoutGateway(set kit.Settings) servingv1.RevisionTemplateSpec {
	template := kit.Sleeper(0, kit.Settings{"fiber-template": kit.Template("start-1s"), "fibers-per-home": "10", "min-scale": "1"}.With(set))
	template.Spec.ContainerConcurrency, template.Spec.TimeoutSeconds = ptr.To[int64](0), ptr.To[int64](15)
	return template
}

func grantIDs(grants []*fiberd.CapacityGrant) (ids []string) {
	for _, grant := range grants {
		ids = append(ids, fmt.Sprint(grant.Name, " ", grant.UID, " generation ", grant.Generation))
	}
	return ids
}

func TestGrantsFollowThePool(t *testing.T) {
	s := together(t).AllowFibers()
	revision := s.Deploy(withoutGateway(kit.Settings{"scale-buffer": "4", "max-fibers": "25"}))
	s.AwaitServing(revision)
	s.Eventually(patience, s.HasHomes(revision, 1))

	// 13 at once is 19 fibers, and 23 with the buffer.
	load := s.Load(kit.Name, 6.5, 2*time.Second)
	s.Eventually(patience, s.HasHomes(revision, 3))
	s.Check(errors.Join(kit.Equal("the ready fibers", s.Pool(revision).Status.ReadyFibers, 25), s.Has(revision, 1)()))
	three := grantIDs(s.Grants(revision))

	draining := func(want int) func() error {
		return func() error {
			grants := slices.DeleteFunc(s.Grants(revision), func(g *fiberd.CapacityGrant) bool { return g.Annotations["headroom.dev/draining-since"] == "" })
			return kit.Equal("the number of draining grants", len(grants), want)
		}
	}
	s.Set(revision, kit.Settings{"max-fibers": "20"})
	s.Eventually(patience, draining(1))
	s.Set(revision, kit.Settings{"max-fibers": "25"})
	s.Eventually(patience, func() error { return errors.Join(draining(0)(), s.HasHomes(revision, 3)()) })
	if now := grantIDs(s.Grants(revision)); !slices.Equal(now, three) {
		t.Errorf("The grants are %v, want the draining one reused and none edited: %v", now, three)
	}

	s.Set(revision, kit.Settings{"max-fibers": "20"})
	s.Eventually(patience, draining(1))
	s.Consistently(12*time.Second, draining(1))
	s.Eventually(patience, s.HasHomes(revision, 2))

	next := s.Deploy(withoutGateway(kit.Settings{"fiber-template": kit.Template("start-6s"), "scale-buffer": "4"}))
	s.AwaitServing(next)
	s.Check(s.HasHomes(next, 3)())
	wantAnswered(t, load.Stop())

	s.Run("delete", "ksvc", kit.Name)
	s.Eventually(patience, func() error {
		return kit.Equal("what is left", s.Run("get", "fiberpools,capacitygrants", "-o", "name")+
			s.Run("get", "deployments,services,pods", "-l", fiberd.WorkloadSelector, "-o", "name"), "")
	})
}

func TestFailedGrantsAreWithdrawn(t *testing.T) {
	s := together(t).AllowFibers()
	revision := s.Deploy(withoutGateway(kit.Settings{"min-fibers": "10"}))
	s.Eventually(patience, s.HasHomes(revision, 1))
	serving := grantIDs(s.Grants(revision))
	fails := func(cause string) {
		t.Helper()
		s.Eventually(patience, func() error { return kit.Contains("the pool's condition", s.PoolCondition(revision), cause) })
		s.Eventually(patience, func() error {
			return kit.Equal("the grants", fmt.Sprint(grantIDs(s.Grants(revision))), fmt.Sprint(serving))
		})
		s.Check(kit.Equal("the ready fibers", s.Pool(revision).Status.ReadyFibers, 10))
	}

	s.Set(revision, kit.Settings{"fiber-template": kit.Template("unschedulable")})
	fails("False Unschedulable: CapacityGrant")
	s.Set(revision, kit.Settings{"fiber-template": kit.Template("start-1h/deadline-4s")})
	fails("False ProgressDeadlineExceeded")
	s.Run("delete", "serviceaccount", "fiberd-grant")
	s.Set(revision, kit.Settings{"fiber-template": kit.Template("start-1s"), "min-fibers": "20"})
	fails("False Forbidden")

	s.Run("create", "serviceaccount", "fiberd-grant")
	s.Eventually(patience, s.HasHomes(revision, 2))
	s.Check(kit.Contains("the grants", fmt.Sprint(grantIDs(s.Grants(revision))), serving[0]))
	s.Check(kit.Contains("the pool's condition", s.PoolCondition(revision), "True"))
}

// The Deployment of its own has only the rights that config/ gives it.
func TestSidecarByItself(t *testing.T) {
	s := alone(t).AllowFibers()
	s.RemoveSidecar()
	standalone := kit.Manifests("config/standalone/*.yaml")
	s.Pipe(standalone, "apply", "-f", "-")
	t.Cleanup(func() { s.Pipe(standalone, "delete", "-f", "-") })
	s.Kubectl("-n", kit.System, "scale", "deployment/grant-sidecar", "--replicas=2")
	s.Configure("config-fibers", map[string]any{"runtime": "java"})
	s.AwaitAutoscaler()

	revision := s.Deploy(withoutGateway(kit.Settings{"min-fibers": "20"}))
	s.Eventually(patience, func() error {
		return kit.Contains("the pool's condition", s.PoolCondition(revision), "False InvalidConfig: config-fibers: runtime must be")
	})
	s.AwaitServing(revision)
	s.Configure("config-fibers", map[string]any{"runtime": nil})
	s.Eventually(patience, s.HasHomes(revision, 2))
}
