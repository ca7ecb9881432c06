package autoscaler

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection/sharedmain"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/reconciler"
	"knative.dev/serving/pkg/autoscaler/bucket"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/autoscaler/statforwarder"

	"github.com/headroom/headroom/internal/knative/release"
)

type enqueueFunc = func(reconciler.Bucket, types.NamespacedName)

// elect sets up one election for all controllers, since a Revision's stats,
// metrics and decisions must meet in one replica. A StatefulSet's ordinal
// decides it where there is one, and Leases otherwise.
func elect(ctx context.Context, p *Parts, knative release.Release) (leaderelection.Elector, *statforwarder.Forwarder, error) {
	election, err := sharedmain.GetLeaderElectionConfig(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the leader election configuration: %w", err)
	}
	config := election.GetComponentConfig(component)
	config.LeaseName = func(i uint32) string { return bucket.AutoscalerBucketName(i, config.Buckets) }
	if config.Identity, err = bucket.Identity(); err != nil {
		return nil, nil, fmt.Errorf("naming this replica: %w", err)
	}

	accept := func(message asmetrics.StatMessage) { p.Accept(ctx, message) }
	var forwarder *statforwarder.Forwarder
	var electorCtx context.Context
	if own, all, notStatefulSet := leaderelection.NewStatefulSetBucketAndSet(int(config.Buckets)); notStatefulSet == nil {
		electorCtx, forwarder = leaderelection.WithStatefulSetElectorBuilder(ctx, config, own), statforwarder.New(ctx, all)
		err = statforwarder.StatefulSetBasedProcessor(ctx, forwarder, accept)
	} else {
		electorCtx = leaderelection.WithStandardLeaderElectorBuilder(ctx, kubeclient.Get(ctx), config)
		forwarder = statforwarder.New(ctx, bucket.AutoscalerBucketSet(config.Buckets))
		err = statforwarder.LeaseBasedProcessor(withBucketAddresses(ctx, knative), forwarder, accept)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("setting up stat forwarding: %w", err)
	}

	elector, err := leaderelection.BuildElector(electorCtx, p.Team, "", nil)
	if err != nil {
		return nil, nil, fmt.Errorf("building the elector: %w", err)
	}
	// A bucket that needs no election must be owned before the first key is reconciled.
	if fixed, ok := elector.(leaderelection.ElectorWithInitialBuckets); ok {
		for _, b := range fixed.InitialBuckets() {
			if err := p.Team.Promote(b, nil); err != nil {
				return nil, nil, err
			}
		}
	}
	return elector, forwarder, nil
}

// team gains and loses buckets together.
type team []member

type member struct {
	reconciler.LeaderAware
	enqueue enqueueFunc
}

// NewTeam takes the controllers' elections over. The first member is promoted first and demoted last.
func NewTeam(first reconciler.LeaderAware, controllers []*controller.Impl) reconciler.LeaderAware {
	members := team{{LeaderAware: first}}
	for _, impl := range controllers {
		if aware, ok := impl.Reconciler.(reconciler.LeaderAware); ok {
			members = append(members, member{aware, impl.MaybeEnqueueBucketKey})
			// Without its LeaderAware methods in sight, the controller starts no elector of its own.
			impl.Reconciler = struct{ controller.Reconciler }{impl.Reconciler}
		}
	}
	return members
}

func (t team) Promote(b reconciler.Bucket, _ enqueueFunc) error {
	var errs []error
	for _, m := range t {
		errs = append(errs, m.Promote(b, m.enqueue))
	}
	return errors.Join(errs...)
}

func (t team) Demote(b reconciler.Bucket) {
	for i := len(t) - 1; i >= 0; i-- {
		t[i].Demote(b)
	}
}
