package autoscaler

import (
	"context"
	"testing"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/reconciler"
)

type elected struct{ reconciler.LeaderAwareFuncs }

func (*elected) Reconcile(context.Context, string) error { return nil }

func TestControllersShareOneElection(t *testing.T) {
	key, first, second := types.NamespacedName{Name: "app"}, &reconciler.LeaderAwareFuncs{}, &elected{}
	second.PromoteFunc = func(b reconciler.Bucket, enqueue enqueueFunc) error {
		if !first.IsLeaderFor(key) {
			t.Error("a controller was promoted before the Deciders")
		}
		enqueue(b, key)
		return nil
	}
	impl := controller.NewContext(t.Context(), second, controller.ControllerOptions{Logger: zap.NewNop().Sugar()})
	team := NewTeam(first, []*controller.Impl{impl})
	if _, electsItself := impl.Reconciler.(reconciler.LeaderAware); electsItself {
		t.Error("the controller would run an election of its own")
	}
	if err := team.Promote(reconciler.UniversalBucket(), nil); err != nil || !second.IsLeaderFor(key) {
		t.Errorf("promotion failed: %v", err)
	}
	if queued, _ := impl.WorkQueue().Get(); queued != key {
		t.Errorf("queued %v", queued)
	}
	if team.Demote(reconciler.UniversalBucket()); first.IsLeaderFor(key) || second.IsLeaderFor(key) {
		t.Error("a member kept the bucket")
	}
}
