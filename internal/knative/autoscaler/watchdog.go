package autoscaler

import (
	"context"
	"os"
	"runtime/pprof"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
)

// stallLimit is how long deciding may stand still as a whole. The Pod's probes would never notice: they ask only the stats server.
const stallLimit = time.Minute

// probe takes a stat and a decision through every lock that Revisions share, for a name that none can have.
// It calls no API, because a restart is no cure for an outage of that.
func (p *Parts) probe(ctx context.Context) {
	key := types.NamespacedName{Namespace: "headroom probe", Name: "none"}
	p.forwarding.Lock()
	p.deciders.Accept(ctx, asmetrics.StatMessage{Key: key})
	p.forwarding.Unlock()
	_, _ = p.deciders.Get(ctx, key.Namespace, key.Name)
	p.deciders.Owns(key)
	p.view.Probe(key)
}

// watch calls probe again and again until the context ends, and stalled if one call takes longer than the limit.
func watch(ctx context.Context, limit time.Duration, probe, stalled func()) {
	// The time is counted in steps, so that a pause of the whole process uses up only one.
	const steps = 6
	ticker := time.NewTicker(limit / steps)
	defer ticker.Stop()
	returned := make(chan struct{}, 1)
	returned <- struct{}{}
	for waited := 0; waited < steps; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		select {
		case <-returned:
			waited = 0
			go func() {
				probe()
				returned <- struct{}{}
			}()
		default:
			waited++
		}
	}
	stalled()
}

// exitStalled ends the process at once, since an orderly shutdown would wait for what is stuck.
func exitStalled(logger *zap.SugaredLogger) {
	_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
	logger.Fatalf("Deciding has stalled for %v; exiting, so that Kubernetes restarts the autoscaler", stallLimit)
}
