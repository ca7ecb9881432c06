package gateway_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/test/internal/standin"
)

var (
	errFull      = standin.Deferred("ledger: grant at fibers.max, no capacity for a new fiber")
	errRate      = standin.Shed("rate limit: clone rate over f(W), retry later")
	errOldRate   = standin.Shed("budget: clone rate over f(W), retry later")
	errRestores  = standin.Deferred("restores-busy: 40 queued")
	errPressure  = standin.Shed("pressure: grant is shedding new clones")
	errCutOff    = standin.Shed("ledger: grant at fibers.max, no capacity for a new fiber")
	errTransport = status.Error(codes.Unavailable, "connection refused")
)

func TestRefusalGoesToAnotherHomeFirst(t *testing.T) {
	for _, err := range []error{errFull, errRate, errOldRate, errRestores, errPressure, errCutOff, errTransport} {
		// Less than the shortest wait, so that only another home can serve in time.
		r := newRig(t, fresh, func(r *rig) { r.options.AcquireTimeout = 240 * time.Millisecond })
		refusing, willing := r.addHome(1000), r.addHome(2)
		refusing.failClones(1000, err)
		// With one request on it, the willing home is the fuller one, and so the second choice.
		_, leave := r.start("/?sleep=1h")
		r.awaitRunning(willing, 1)
		if body := r.want(http.StatusOK, "/"); !strings.HasPrefix(body, willing.name) {
			t.Errorf("%v: fiber %s served", err, body)
		}
		leave()
	}
}

func TestPassingRefusalIsWaitedOut(t *testing.T) {
	for least, err := range map[time.Duration]error{500 * time.Millisecond: errRate, 250 * time.Millisecond: errRestores} {
		r := newRig(t, fresh, func(r *rig) { r.pool.Spec.MaxFibers = 10 })
		h := r.addHome(10)
		h.failClones(1, err)
		start := time.Now()
		if r.want(http.StatusOK, "/"); time.Since(start) < least {
			t.Errorf("%v: tried again after only %v", err, time.Since(start))
		}
	}
}

func TestLastingRefusalGives503(t *testing.T) {
	r := newRig(t, fresh, impatient)
	r.addHome(10).failClones(1000, errRate)
	r.want(http.StatusServiceUnavailable, "/")
	r.awaitLog("Answering 503: no fiber within 300ms: home home0: rpc error: code = ResourceExhausted desc = rate limit")
}

func TestKeepsToTheCloneRate(t *testing.T) {
	r := newRig(t, fresh, func(r *rig) { r.options.AcquireTimeout = patience })
	h := r.addHome(20)
	if statuses := r.flood(r.url, 400, 50); statuses[http.StatusOK] != 400 || r.logs.FilterMessageSnippet("rate limit").Len() > 0 {
		t.Errorf("Statuses %v. Log: %v", statuses, r.logs.All())
	}
	r.awaitRunning(h, 0)
}

func TestAtTheLimitRefusesWithoutWaiting(t *testing.T) {
	r := newRig(t, fresh, func(r *rig) { r.pool.Spec.MaxFibers, r.options.AcquireTimeout = 1, time.Hour })
	h := r.addHome(1)
	_, leave := r.start("/?sleep=1h")
	r.awaitRunning(h, 1)
	r.want(http.StatusServiceUnavailable, "/")
	r.awaitLog("at max-fibers")
	leave()
	r.awaitRunning(h, 0)

	// The same when another replica has the slot.
	h.failClones(1000, errCutOff)
	r.want(http.StatusServiceUnavailable, "/")
}

func TestWaitsForAHomeInABoundedQueue(t *testing.T) {
	r := newRig(t, fresh, impatient, func(r *rig) { r.options.QueueLimit, r.pool.Spec.MaxFibers = 3, 1 })
	results := make(chan answer, 4)
	for range 4 {
		go func() { results <- r.send(t.Context(), http.MethodGet, r.url+"/?sleep=400ms", nil) }()
	}
	if got := <-results; got.status != http.StatusServiceUnavailable {
		t.Fatalf("The request beyond the queue got %+v", got)
	}
	time.Sleep(3 * r.options.AcquireTimeout)
	r.listHome(1)
	for range 3 {
		if got := <-results; got.status != http.StatusOK {
			t.Errorf("A waiting request got %+v. Log: %v", got, r.logs.All())
		}
	}
}

func TestDoesNotWaitForHomesThatCannotStart(t *testing.T) {
	r := newRig(t, fresh, impatient)
	r.update(func(pool *v1alpha1.FiberPool) {
		pool.Spec.Homes = 1
		pool.Status.Conditions[0].Status, pool.Status.Conditions[0].Message = metav1.ConditionFalse, "Insufficient memory"
	})
	r.want(http.StatusServiceUnavailable, "/")
	r.awaitLog("no more can start: Insufficient memory")
}

func TestKilledHomeFailsOnlyItsRequests(t *testing.T) {
	r := newRig(t, fresh)
	arrived := make(chan struct{})
	doomed := r.addHome(100, serving(func(_ http.ResponseWriter, request *http.Request) { close(arrived); <-request.Context().Done() }))
	result, _ := r.start("/")
	<-arrived
	r.addHome(100)
	doomed.kill()
	if got, others := <-result, r.flood(r.url, 50, 5); got.status != http.StatusBadGateway || others[http.StatusOK] != 50 {
		t.Errorf("The request on the home got %+v, and the others %v", got, others)
	}
}

func TestFaultsGiveABoundedWaitAndACause(t *testing.T) {
	reply := func(r *rig, status int, body string) {
		handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "30")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
		r.tokens.Store(&handler)
		r.listHome(1)
	}
	for cause, arrange := range map[string]func(*rig){
		"malformed reply from caller-grants":     func(r *rig) { reply(r, http.StatusOK, `{"serverName": "x", "grants": [{"tok`) },
		"caller-grants answered 429 RateLimited": func(r *rig) { reply(r, http.StatusTooManyRequests, `{"error": "RateLimited"}`) },
		"caller-grants answered 401 Unauthenticated": func(r *rig) {
			foreign := standin.NewCA().Issue(r.key)
			foreign["ca.crt"] = r.ca["ca.crt"]
			r.writeCertificate(foreign)
			r.listHome(1)
		},
		"caller-grants answered 403 Forbidden": func(r *rig) {
			r.writeCertificate(r.ca.Issue(standin.NewKey()))
			r.listHome(1)
		},
		"certificate is valid for someone.else": func(r *rig) {
			r.listHome(1, func(o *standin.HomeOptions) { o.Certificate = r.ca.Issue(standin.NewKey(), "someone.else") })
		},
		"DeadlineExceeded": func(r *rig) {
			r.addHome(1).intercept(func(ctx context.Context, _ func() (any, error)) (any, error) {
				<-ctx.Done()
				return nil, status.FromContextError(ctx.Err()).Err()
			})
		},
		"authentication handshake failed": func(r *rig) {
			silent, err := net.Listen("tcp", "127.0.0.1:0")
			r.check(err)
			r.Cleanup(func() { _ = silent.Close() })
			r.list("silent", 1, silent.Addr().String())
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, fresh, impatient)
			arrange(r)
			r.want(http.StatusServiceUnavailable, "/")
			r.awaitLog(cause)
			if most := int32(3); r.tokenCalls.Load() > most || strings.Contains(cause, "429") && r.tokenCalls.Load() > 1 {
				t.Errorf("caller-grants was called %d times", r.tokenCalls.Load())
			}
		})
	}
}

func TestRenewsTokenAndCertificate(t *testing.T) {
	r := newRig(t, fresh, func(r *rig) { r.issuer.Lease = 2 * time.Second })
	r.addHome(5)
	renewed := r.ca.Issue(r.key)
	presented := make(chan bool, 10)
	handler := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		presented <- request.TLS.PeerCertificates[0].Equal(renewed.Pair().Leaf)
		w.WriteHeader(http.StatusInternalServerError)
	})
	r.writeCertificate(renewed)
	r.tokens.Store(&handler)
	if !<-presented {
		t.Error("The renewal used the old certificate")
	}
	r.awaitLog("caller-grants answered 500")
	r.want(http.StatusOK, "/")
}

func TestRefusedTokenIsReplaced(t *testing.T) {
	r := newRig(t, fresh)
	r.addHome(5).failClones(1, status.Error(codes.Unauthenticated, "grant: bad signature"))
	if r.want(http.StatusOK, "/"); r.tokenCalls.Load() != 2 {
		t.Errorf("caller-grants was called %d times", r.tokenCalls.Load())
	}
}
