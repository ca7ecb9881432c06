package gateway_test

import (
	"net/http"
	"testing"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// FuzzPool wants requests served from a home that works, whatever numbers the pool's spec has.
func FuzzPool(f *testing.F) {
	f.Add(true, int32(0), int32(0), int32(1000), int32(1), int32(1), int64(300), int64(60))
	f.Add(false, int32(1), int32(0), int32(1000), int32(1), int32(1), int64(1<<63-1), int64(1<<63-1))
	f.Add(true, int32(1<<31-1), int32(1<<31-1), int32(-1<<31), int32(-1), int32(1<<31-1), int64(-1), int64(-1))
	f.Fuzz(func(t *testing.T, reuse bool, perFiber, spare, limit, gateways, homes int32, idleTimeout, timeout int64) {
		r := newRig(t, v1alpha1.FiberModeFresh)
		r.addHome(2)
		r.update(func(pool *v1alpha1.FiberPool) {
			s := &pool.Spec
			s.RequestsPerFiber, s.SpareFibers, s.MinFibers, s.MaxFibers, s.Gateways, s.Homes = perFiber, spare, spare, limit, gateways, homes
			if s.IdleTimeoutSeconds, s.TimeoutSeconds = idleTimeout, timeout; reuse {
				s.Mode = v1alpha1.FiberModeReuse
			}
		})
		// One more than the home has slots, in case a request loses one.
		for range 3 {
			r.want(http.StatusOK, "/")
		}
	})
}
