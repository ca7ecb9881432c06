// Package sidecar keeps a controller alive and elected, whatever goes wrong. A
// container that exits makes its Pod unready, and the autoscaler's Pod must not be.
package sidecar

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"knative.dev/pkg/logging"
)

// Persist calls f again whenever it returns or panics, until the context ends. It logs each new cause once.
func Persist(ctx context.Context, pause time.Duration, f func(context.Context) error) {
	last := ""
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := recovering(ctx, f); err != nil && err.Error() != last {
			last = err.Error()
			logging.FromContext(ctx).Errorf("Waiting: %v", err)
		}
	}, pause)
}

func recovering(ctx context.Context, f func(context.Context) error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal fault: %v", fault)
		}
	}()
	return f(ctx)
}

// Lead waits for a Lease and runs f while it holds it. It returns when f has.
func Lead(ctx context.Context, cfg *rest.Config, namespace, lease string, f func(context.Context) error) error {
	leases, err := coordinationv1.NewForConfig(cfg)
	if err != nil {
		return err
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	// The election outlives ctx, so that the Lease is given up only after f has stopped writing.
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	terms := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: namespace, Name: lease}, Client: leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
		},
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { terms <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	running.Go(func() { elector.Run(election) })
	defer func() { resign(); running.Wait() }()

	select {
	case <-ctx.Done():
		return nil
	case term := <-terms:
		work, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(term, stop)()
		return f(work)
	}
}

// Logger returns a context with a logger in the format of Knative's components.
func Logger(ctx context.Context, component string) context.Context {
	logger, _ := logging.NewLogger("", os.Getenv("LOG_LEVEL"))
	return logging.WithLogger(ctx, logger.Named(component))
}
