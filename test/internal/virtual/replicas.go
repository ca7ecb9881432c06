package virtual

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/reconciler"
	"knative.dev/serving/pkg/autoscaler/bucket"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/internal/knative/scrape"
	"github.com/headroom/headroom/test/internal/fakeapi"
	"github.com/headroom/headroom/test/internal/scenario"
)

// bootTime is the least time from an autoscaler's start to its first bucket. Its caches fill meanwhile.
const bootTime = 500 * time.Millisecond

// replica is one autoscaler process.
type replica struct {
	wired
	kill context.CancelFunc
	// inbox is what the process is to do next: take a stat, or a bucket.
	inbox chan func(context.Context)
}

// lease is a bucket of Revisions, and who leads it.
type lease struct {
	reconciler.Bucket
	leader *replica
	// deafUntil is when the activators' stats reach the leader.
	deafUntil time.Duration
}

// startAutoscalers gives each replica one bucket.
func (c *cluster) startAutoscalers() {
	for i, b := range bucket.AutoscalerBucketSet(uint32(max(c.Cluster.Autoscalers, 1))).Buckets() {
		l := &lease{Bucket: b, deafUntil: c.now}
		c.replicas, c.leases = append(c.replicas, c.startAutoscaler(i)), append(c.leases, l)
		c.after(bootTime, func() { c.promote(c.replicas[i], l) })
	}
}

func (c *cluster) startAutoscaler(ordinal int) *replica {
	ctx, kill := context.WithCancel(scrape.With(c.ctx, queueProxies{c}))
	r := &replica{kill: kill, inbox: make(chan func(context.Context), 1000)}
	var forbidden []string
	if c.Cluster.HiddenNodes {
		forbidden = []string{"nodes"}
	}
	p := c.newProcess(ctx, fakeapi.Client{
		Name: fmt.Sprint("autoscaler-", ordinal), OnWrite: c.noteWrite, Forbidden: forbidden,
		WatchLag: func(resource string) time.Duration {
			// Whole steps, so that the reaction is over before the next one.
			return time.Duration(float64(c.Cluster.WatchLag) * scenario.Chance(c.Seed, "lag", ordinal, resource)).Round(step)
		},
	})
	// Assembling reads from the API, which takes time, and the models are locked.
	go func() {
		parts, err := c.wire.assemble(p, p.watcher)
		if err != nil {
			if ctx.Err() == nil {
				c.t.Errorf("Assembling an autoscaler: %v", err)
			}
			return
		}
		c.mu.Lock()
		r.wired = parts
		c.mu.Unlock()
		if p.startInformers() {
			r.start(p.Context)
		}
		p.run(r.controllers, func(fault any) { c.t.Errorf("An autoscaler panics: %v\n%s", fault, debug.Stack()) })
		for {
			select {
			case <-ctx.Done():
				return
			case do := <-r.inbox:
				if ctx.Err() == nil {
					do(p.Context)
				}
			}
		}
	}()
	return r
}

// post takes something to a replica, in a time that keeps it from racing with ticks and with other posts.
func (c *cluster) post(r *replica, what any, do func(context.Context)) {
	c.posts++
	time.AfterFunc(fakeapi.Latency(what, c.now)+time.Duration(c.posts), func() {
		select {
		case r.inbox <- do:
		default:
			c.t.Error("An autoscaler has stopped taking stats")
		}
	})
}

func (c *cluster) promote(r *replica, l *lease) {
	l.leader = r
	c.post(r, l.Name(), func(context.Context) {
		if err := r.team.Promote(l.Bucket, nil); err != nil {
			c.t.Errorf("Promoting an autoscaler: %v", err)
		}
	})
}

// restart kills a replica. When its Leases have run out, the next replica takes them, which is its successor if it was alone.
func (c *cluster) restart(action scenario.Restart) {
	ordinal := action.Replica % len(c.replicas)
	victim := c.replicas[ordinal]
	victim.kill()
	c.replicas[ordinal] = c.startAutoscaler(ordinal)
	down := max(action.Down, bootTime)
	if ordinal == 0 && c.hasFibers() {
		c.startSidecar(down)
	}
	for _, l := range c.leases {
		if l.leader == victim {
			l.leader, l.deafUntil = nil, c.now+down+action.Deaf
			c.after(down, func() { c.promote(c.replicas[(ordinal+1)%len(c.replicas)], l) })
		}
	}
}

func (c *cluster) loseLease(action scenario.LoseLease) {
	ordinal := action.Replica % len(c.replicas)
	for _, l := range c.leases {
		if l.leader == c.replicas[ordinal] {
			c.handOver(l, (ordinal+1)%len(c.replicas))
			c.after(action.For, func() { c.handOver(l, ordinal) })
		}
	}
}

// handOver demotes a Lease's leader, and soon promotes a replica. One without a leader is left to the restart that caused that.
func (c *cluster) handOver(l *lease, ordinal int) {
	if old := l.leader; old != nil {
		l.leader = nil
		c.post(old, l.Name(), func(context.Context) { old.team.Demote(l.Bucket) })
		c.after(bootTime, func() { c.promote(c.replicas[ordinal], l) })
	}
}

func (c *cluster) leaseOf(key types.NamespacedName) *lease {
	return c.leases[slices.IndexFunc(c.leases, func(l *lease) bool { return l.Has(key) })]
}

// sendStat takes an activator's stat to the Revision's leader, if it can be reached.
func (c *cluster) sendStat(key types.NamespacedName, stat asmetrics.Stat) {
	if c.now >= c.metricsLostUntil && (stat.PodName != activatorIPs[0] || c.now >= c.silentUntil) {
		c.forward(key, stat, c.now)
	}
}

// forward tries again if another replica has taken the stat in. Knative's forwarder does so, with the time at which it came.
func (c *cluster) forward(key types.NamespacedName, stat asmetrics.Stat, sent time.Duration) {
	const retry, longest = 500 * time.Millisecond, time.Minute
	if l, late := c.leaseOf(key), c.now-sent; l.leader != nil && c.now >= l.deafUntil {
		leader := l.leader
		c.post(leader, key.String()+stat.PodName, func(ctx context.Context) {
			stat.Timestamp = time.Now().Add(-late).Unix()
			leader.accept(ctx, asmetrics.StatMessage{Key: key, Stat: stat})
		})
	} else if len(c.replicas) > 1 && late < longest {
		c.after(retry, func() { c.forward(key, stat, sent) })
	}
}
