//go:build e2e

package chaos

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/test/internal/kit"
)

// census counts a Revision's grants from a time on. Those that are being deleted are left out.
type census struct {
	at                     time.Time
	all, inService, wanted int
}

// homeHistory is fed by a watch, so that it misses no short-lived grant.
type homeHistory struct {
	space    *kit.Space
	revision string
	stop     context.CancelFunc

	mu       sync.Mutex
	censuses []census
}

func watchHomes(s *kit.Space, revision string) *homeHistory {
	h := &homeHistory{space: s, revision: revision, stop: func() {}}
	h.watch()
	return h
}

// watch starts the watches anew.
func (h *homeHistory) watch() {
	h.stop()
	s, revision := h.space, h.revision
	ctx, stop := context.WithCancel(s.Context())
	h.stop = stop
	grants, pools := kube.Grants.In(s.Dynamic, s.Namespace).Cache(metav1.ListOptions{}), kube.FiberPools.In(s.Dynamic, s.Namespace)
	count := func() {
		if grants.Err() != nil {
			return // Not all are listed yet.
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		c := census{at: time.Now()}
		for _, grant := range grants.List(s.Namespace) {
			if grant.DeletionTimestamp != nil {
				continue
			}
			if c.all++; grant.Annotations["headroom.dev/draining-since"] == "" {
				c.inService++
			}
		}
		// Read after the grants, and from no cache: it is then at least as new as what the sidecar acted on.
		if pool, err := pools.Get(ctx, revision); err == nil {
			c.wanted = int(pool.Spec.Homes)
		}
		h.censuses = append(h.censuses, c)
	}
	changes := pools.Cache(metav1.ListOptions{})
	changes.OnChange(func(*v1alpha1.FiberPool) { count() })
	grants.OnChange(func(*fiberd.CapacityGrant) { count() })
	go grants.Run(ctx)
	go changes.Run(ctx)
}

// since returns the censuses from a time on, beginning with the one in force then.
func (h *homeHistory) since(start time.Time) []census {
	h.mu.Lock()
	defer h.mu.Unlock()
	later, _ := slices.BinarySearchFunc(h.censuses, start, func(c census, t time.Time) int { return c.at.Compare(t) })
	return slices.Clone(h.censuses[max(later-1, 0):])
}
