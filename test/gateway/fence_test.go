package gateway_test

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/headroom/headroom/internal/fiber/usage"
	"github.com/headroom/headroom/test/internal/standin"
)

var requests = flag.Int("requests", 4000, "how many requests TestKilledFibersMisrouteNothing sends")

func TestADeadFibersPortIsNotItsFiber(t *testing.T) {
	r := newRig(t, reuse)
	h := r.addHome(10)
	_, otherURL := r.replica()
	dead := r.want(http.StatusOK, "/")
	h.Kill(dead)
	time.Sleep(100 * time.Millisecond) // Its connection is seen to close.
	foreign := r.send(t.Context(), http.MethodGet, otherURL, nil).body
	if got := r.want(http.StatusOK, "/"); got == foreign || got == dead {
		t.Errorf("The request reached %s. The other gateway has %s.", got, foreign)
	}
	r.eventually("one fiber for each gateway", func() bool { running, _ := h.Counts(); return running == 2 })
}

// A fiber is one gateway's, and has one request at a time. So one that was given to another request shows in either of two ways.
func TestKilledFibersMisrouteNothing(t *testing.T) {
	const gateways, clientsEach, requestsPerKill = 3, 4, 40
	var strays, kills, arrivals atomic.Int32
	r := newRig(t, reuse, func(r *rig) {
		r.pool.Spec.Gateways, r.pool.Spec.SpareFibers, r.options.AcquireTimeout = gateways, 9, patience
	})
	doom := make(chan struct{}, *requests)
	h := r.addHome(100, func(o *standin.HomeOptions) {
		o.Program = func(id string) http.Handler {
			var owner atomic.Value
			var busy atomic.Int32
			return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				owner.CompareAndSwap(nil, request.URL.RawQuery)
				if busy.Add(1) > 1 || owner.Load() != request.URL.RawQuery {
					strays.Add(1)
				}
				if arrivals.Add(1)%requestsPerKill == 0 {
					doom <- struct{}{}
				}
				time.Sleep(50 * time.Microsecond)
				busy.Add(-1)
				_, _ = io.WriteString(w, id)
			})
		}
	})
	go func() {
		for random := rand.New(rand.NewPCG(1, 0)); ; {
			select {
			case <-t.Context().Done():
				return
			case <-doom:
			}
			if running := h.Fibers(); len(running) > 0 {
				kills.Add(1)
				h.Kill(running[random.IntN(len(running))])
			}
		}
	}()
	var served atomic.Int64
	var all sync.WaitGroup
	for i := range gateways {
		url := r.url
		if i > 0 {
			_, url = r.replica()
		}
		all.Go(func() {
			served.Add(int64(r.flood(fmt.Sprint(url, "/?", i), *requests/gateways+1, clientsEach)[http.StatusOK]))
		})
	}
	all.Wait()
	t.Logf("%d of %d requests were served, and %d fibers killed", served.Load(), *requests, kills.Load())
	if strays.Load() > 0 {
		t.Errorf("%d requests reached another fiber than their own", strays.Load())
	}
	if kills.Load() == 0 || served.Load()+int64(kills.Load()) < int64(*requests) {
		t.Error("Want kills, each of which fails at most the one request that its fiber has")
	}
}

func TestOnlyANewConnectionCostsAnAttach(t *testing.T) {
	for connection, want := range map[string]int64{"keep-alive": 1, "close": 20} {
		r := newRig(t, reuse)
		h := r.addHome(5, serving(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", connection) }))
		for range 20 {
			r.want(http.StatusOK, "/")
			r.eventually("the request's end", func() bool { return r.Usage().ClonesPerRequest != nil })
			time.Sleep(5 * time.Millisecond)
		}
		report := r.Usage()
		if rate := (usage.Reports{report}).RequestsPerSecond(); report.Homes[h.name].Attaches != want || (rate == 200) != (connection == "close") {
			t.Errorf("%s: %d attaches, and a home can serve %v requests a second", connection, report.Homes[h.name].Attaches, rate)
		}
	}
}

func TestARefusedAttachIsWaitedOut(t *testing.T) {
	r := newRig(t, reuse, func(r *rig) { r.pool.Spec.MinFibers = 1 })
	h := r.addHome(5)
	r.awaitRunning(h, 1)
	h.failClones(1, errRate)
	if body := r.want(http.StatusOK, "/"); !strings.HasSuffix(body, "/1/1") {
		t.Errorf("The fiber %s served, not the one that ran", body)
	}
}

func TestParkedSessionsAreDiscarded(t *testing.T) {
	r := newRig(t, reuse)
	h := r.addHome(10)
	r.flood(r.url+"/?sleep=100ms", 4, 4)
	h.ParkFibers()
	time.Sleep(100 * time.Millisecond)
	r.want(http.StatusOK, "/")
	r.Close(t.Context())
	if r.awaitRunning(h, 0); h.Parked() > 0 {
		t.Errorf("%d sessions stay parked", h.Parked())
	}
}

func TestParkedSessionsOfAnotherGatewayLookLeaked(t *testing.T) {
	r := newRig(t, reuse)
	h := r.addHome(10)
	r.pool.Spec.SpareFibers = 2
	r.replica()
	r.eventually("2 fibers", func() bool { running, _ := h.Counts(); return running == 2 })
	h.ParkFibers()
	r.eventually("a leak of 2", func() bool {
		report := r.Usage()
		return report.Homes[h.name].Parked == 2 && usage.Reports{report}.Leaked(h.name) == 2
	})
}

func TestRequestsWaitForAYieldedHomesReplacement(t *testing.T) {
	t.Parallel()
	r := newRig(t, fresh, impatient, func(r *rig) { r.pool.Spec.Homes = 1 })
	h := r.addHome(10)
	h.Yield()
	r.eventually("silence", func() bool { return usage.Reports{r.Usage()}.Silence(h.name) > 0 })
	result, _ := r.start("/")
	time.Sleep(3 * r.options.AcquireTimeout)
	if r.listHome(10); (<-result).status != http.StatusOK {
		t.Errorf("The request failed. Log: %v", r.logs.All())
	}
}

func TestKeepsToTheCloneRateOfLargeFibers(t *testing.T) {
	t.Parallel()
	r := newRig(t, fresh, func(r *rig) { r.options.AcquireTimeout = patience })
	h := r.addHome(50, func(o *standin.HomeOptions) { o.WorkingSet = 256 << 20 })
	r.start("/?sleep=1h")
	r.eventually("a working set", func() bool { return r.Usage().Homes[h.name].WorkingSet > 0 })
	statuses := r.flood(r.url, 350, 40)
	if rate := (usage.Reports{r.Usage()}).RequestsPerSecond(); statuses[http.StatusOK] != 350 || rate != 100 || r.logs.FilterMessageSnippet("rate limit").Len() > 0 {
		t.Errorf("Statuses %v, and a rate of %v. Log: %v", statuses, rate, r.logs.All())
	}
}
