package gateway_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/headroom/headroom/internal/fiber/usage"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/test/internal/standin"
)

func TestFreshClonesForEveryRequest(t *testing.T) {
	r := newRig(t, fresh, func(r *rig) { r.pool.Spec.MaxFibers = 1 })
	h := r.addHome(1)
	// At the limit too, a slot that is being released is waited for.
	seen := map[string]bool{}
	for range 50 {
		seen[r.want(http.StatusOK, "/")] = true
	}
	if r.awaitRunning(h, 0); len(seen) != 50 {
		t.Errorf("50 requests had %d fibers", len(seen))
	}
}

func TestHomesOutliveTheirPool(t *testing.T) {
	r := newRig(t, fresh, impatient)
	r.addHome(5)
	r.SetPool(nil)
	r.want(http.StatusOK, "/")

	successor := r.pool.DeepCopy()
	successor.UID, successor.Spec.Homes, successor.Status = "another", 1, v1alpha1.FiberPoolStatus{}
	r.SetPool(successor)
	r.want(http.StatusOK, "/")

	successor = successor.DeepCopy()
	successor.Status.ObservedGeneration = 1
	r.SetPool(successor)
	r.want(http.StatusServiceUnavailable, "/")
}

func TestReuseSharesAndExpiresFibers(t *testing.T) {
	r := newRig(t, reuse, func(r *rig) { r.pool.Spec.RequestsPerFiber = 4 })
	arrived, finish := make(chan struct{}), make(chan struct{})
	h := r.addHome(10, serving(func(http.ResponseWriter, *http.Request) { arrived <- struct{}{}; <-finish }))
	for range 9 {
		r.start("/")
	}
	for range 9 {
		<-arrived
	}
	r.awaitRunning(h, 3)
	close(finish)
	r.update(func(pool *v1alpha1.FiberPool) { pool.Spec.IdleTimeoutSeconds, pool.Spec.SpareFibers = 1, 1 })
	r.awaitRunning(h, 1)
	if _, cloned := h.Counts(); cloned > 4 {
		t.Errorf("There were %d clones", cloned)
	}
}

func TestSpareFibersAreClonedAhead(t *testing.T) {
	r := newRig(t, reuse, func(r *rig) { r.pool.Spec.SpareFibers, r.pool.Spec.Gateways = 6, 2 })
	h := r.addHome(10)
	r.awaitRunning(h, 3)
	_, leave := r.start("/?sleep=1h")
	defer leave()
	r.awaitRunning(h, 4)
	r.update(func(pool *v1alpha1.FiberPool) { pool.Spec.MinFibers = 16 })
	r.awaitRunning(h, 8)
}

func TestIdleFiberThatDiedCostsNoRequest(t *testing.T) {
	r := newRig(t, reuse, func(r *rig) { r.pool.Spec.SpareFibers = 3 })
	h := r.addHome(10, serving(func(w http.ResponseWriter, request *http.Request) { _, _ = io.Copy(w, request.Body) }))
	r.awaitRunning(h, 3)
	h.KillFibers()
	if got := r.send(t.Context(), http.MethodPost, r.url, strings.NewReader("order")); got.body != "order" {
		t.Errorf("Got %+v", got)
	}
}

func TestClientThatLeavesReleases(t *testing.T) {
	r := newRig(t, fresh)
	h := r.addHome(2, func(o *standin.HomeOptions) { o.Restore = 200 * time.Millisecond })
	_, leaveInClone := r.start("/")
	r.awaitRunning(h, 1)
	leaveInClone()
	r.awaitRunning(h, 0)

	_, leaveInRequest := r.start("/?sleep=1h")
	r.awaitRunning(h, 1)
	time.Sleep(400 * time.Millisecond)
	leaveInRequest()
	r.awaitRunning(h, 0)
}

func TestLostReplyLeaksNothing(t *testing.T) {
	r := newRig(t, fresh)
	h := r.addHome(5)
	h.intercept(func(_ context.Context, call func() (any, error)) (any, error) {
		h.onClone.Store(nil)
		_, _ = call()
		return nil, status.Error(codes.Unavailable, "connection reset")
	})
	r.want(http.StatusOK, "/")
	r.awaitRunning(h, 0)
}

func TestDraining(t *testing.T) {
	r := newRig(t, reuse, func(r *rig) { r.pool.Spec.SpareFibers = 2 })
	finish := make(chan struct{})
	old := r.addHome(10, serving(func(http.ResponseWriter, *http.Request) { <-finish }))
	result, _ := r.start("/")
	r.awaitRunning(old, 3)
	replacement := r.addHome(10)
	r.update(func(pool *v1alpha1.FiberPool) { pool.Status.Homes[0].Phase = v1alpha1.HomeDraining })
	r.awaitRunning(old, 1)
	if body := r.want(http.StatusOK, "/"); !strings.HasPrefix(body, replacement.name) || (usage.Reports{r.Usage()}).Unused(old.name) {
		t.Errorf("Fiber %s served; usage %+v", body, r.Usage())
	}
	close(finish)
	if got := <-result; got.status != http.StatusOK {
		t.Errorf("The request on the draining home got %+v", got)
	}
	r.eventually("the home to be unused", func() bool { return usage.Reports{r.Usage()}.Unused(old.name) })
}

func TestReplicasShareHomes(t *testing.T) {
	for _, mode := range []v1alpha1.FiberMode{fresh, reuse} {
		r := newRig(t, mode, func(r *rig) { r.pool.Spec.Gateways = 2 })
		homes := []*home{r.addHome(3), r.addHome(3)}
		other, otherURL := r.replica()
		// In reuse mode the first takes every slot, and has to give some back.
		statuses := make(chan map[int]int, 2)
		r.flood(r.url+"/?sleep=20ms", 30, 8)
		for _, url := range []string{r.url, otherURL} {
			go func() { statuses <- r.flood(url+"/?sleep=5ms", 100, 8) }()
		}
		if a, b := <-statuses, <-statuses; a[http.StatusOK] != 100 || b[http.StatusOK] != 100 {
			t.Errorf("%s: statuses %v and %v. Log: %v", mode, a, b, r.logs.All())
		}
		if leaked := (usage.Reports{r.Usage(), other.Usage()}).Leaked(homes[0].name); leaked > 0 {
			t.Errorf("%s: %d fibers look leaked", mode, leaked)
		}
		other.Close(t.Context())
		r.Close(t.Context())
		for _, h := range homes {
			r.awaitRunning(h, 0)
		}
	}
}

func TestAnotherGatewaysFibersLookLeakedWithoutIt(t *testing.T) {
	r := newRig(t, reuse)
	h := r.addHome(10)
	r.pool.Spec.SpareFibers = 4
	r.replica()
	r.eventually("a leak of 4", func() bool { return usage.Reports{r.Usage()}.Leaked(h.name) == 4 })
}
