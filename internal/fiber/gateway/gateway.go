// Package gateway serves each HTTP request from a fiber on one of its Revision's homes.
package gateway

import (
	"container/list"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/internal/fiber/fiberd/caller"
	"github.com/headroom/headroom/internal/fiber/usage"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// tendPeriod is how often tend runs, to release idle fibers, clone spare ones and age the peaks.
const tendPeriod = 100 * time.Millisecond

// Options configure a Gateway.
type Options struct {
	Namespace string
	Issuer    caller.Issuer
	// AcquireTimeout is the time to find a home, and again to clone there.
	AcquireTimeout time.Duration
	// QueueLimit is the most requests that may wait.
	QueueLimit int
	Logger     *zap.SugaredLogger
}

// Gateway is an http.Handler. SetPool tells it of its homes.
type Gateway struct {
	options Options
	proxy   httputil.ReverseProxy
	// instance makes session names unique, so that no two gateways attach to one fiber.
	instance string
	// ctx outlives the requests: a fiber must be released after its client has left.
	ctx      context.Context
	stop     context.CancelFunc
	workers  sync.WaitGroup
	refusals rate.Sometimes

	mu sync.Mutex
	// pool is nil while there is none.
	pool  *v1alpha1.FiberPool
	homes map[string]*home
	// open holds the fibers that can take another request, the last used on top.
	open []*fiber
	// waiting holds a *waiter for each request without a fiber, the oldest first.
	waiting list.List
	wake    *time.Timer
	// patientUntil is one acquire timeout after a new home was last expected. No waiter times out before it.
	patientUntil time.Time
	// promisedUntil is one acquire timeout after the pool was last at max-fibers. No promised waiter times out before it.
	promisedUntil time.Time
	sessions      uint64
	// held counts the fibers on all homes, those that have left the pool included.
	held    int
	closing bool
	cost    cloneCost
}

// New starts a Gateway. Close ends it.
func New(o Options) *Gateway {
	g := &Gateway{
		options: o, instance: rand.Text()[:12], homes: map[string]*home{},
		refusals: rate.Sometimes{Interval: time.Second},
	}
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.proxy = g.newProxy()
	g.wake = time.AfterFunc(time.Hour, func() { g.locked(func(time.Time) {}) })
	g.workers.Go(func() {
		for g.sleep(g.ctx, tendPeriod) {
			g.locked(g.tend)
		}
	})
	return g
}

// locked changes the state, and then serves the waiting requests that the change helps.
func (g *Gateway) locked(change func(now time.Time)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	change(now)
	g.dispatch(now)
}

func (g *Gateway) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// SetPool follows the Revision's FiberPool. Where there is none, pass nil.
func (g *Gateway) SetPool(pool *v1alpha1.FiberPool) {
	if pool != nil {
		pool = pool.DeepCopy()
		pool.Spec = pool.Spec.Bounded()
	}
	g.locked(func(now time.Time) {
		// Homes outlive a FiberPool that is deleted. They stay in use until the sidecar has looked at its successor.
		if g.pool != nil && (pool == nil || pool.UID != g.pool.UID && pool.Status.ObservedGeneration == 0) {
			return
		}
		g.pool = pool
		listed := map[string]*home{}
		for _, status := range g.status().Homes {
			h := g.homes[status.Name]
			if status.Phase == v1alpha1.HomeReady && (h == nil || h.podUID != status.PodUID) {
				h = g.connect(status, h)
			}
			if h != nil {
				h.phase, listed[status.Name] = status.Phase, h
			}
		}
		for name, h := range g.homes {
			if listed[name] != h {
				h.leave()
			}
		}
		g.homes = listed
		g.tend(now)
	})
}

func (g *Gateway) status() v1alpha1.FiberPoolStatus {
	if g.pool == nil {
		return v1alpha1.FiberPoolStatus{}
	}
	return g.pool.Status
}

// canGrow reports whether a sidecar is at work and its homes do start.
func (g *Gateway) canGrow() bool {
	ready := meta.FindStatusCondition(g.status().Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.Status != metav1.ConditionFalse
}

// Usage returns what the sidecar needs to end a drain early, to find worn homes, and to tell what a home can serve.
func (g *Gateway) Usage() usage.Report {
	g.mu.Lock()
	defer g.mu.Unlock()
	report := usage.Report{Instance: g.instance, Homes: map[string]usage.Home{}}
	if cost := g.cost; cost.requests > 0 {
		report.ClonesPerRequest = &cost.mean
	}
	for name, h := range g.homes {
		report.Homes[name] = h.usage(time.Now())
	}
	return report
}

// ServeUsage serves Usage as JSON.
func (g *Gateway) ServeUsage(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(g.Usage()) // The sidecar asks again.
}

// Close releases every fiber as its requests end, and waits for that until the context does.
func (g *Gateway) Close(ctx context.Context) {
	for done := false; !done; done = done || !g.sleep(ctx, 10*time.Millisecond) {
		g.locked(func(now time.Time) {
			g.closing = true
			g.tend(now)
			done = g.held == 0
		})
	}
	g.stop()
	g.workers.Wait()
	g.wake.Stop()
}
