package gateway_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/headroom/headroom/test/internal/standin/program"
)

const clients = 32

func (r *rig) measure(b *testing.B, url string) {
	b.Helper()
	// Long enough to spend the homes' bursts, so that what is measured can be sustained.
	r.flood(url, 400*max(len(r.pool.Status.Homes), 1), clients)
	b.ReportAllocs()
	b.ResetTimer()
	if statuses := r.flood(url, b.N, clients); statuses[http.StatusOK] != b.N {
		b.Fatalf("Statuses %v. Log: %v", statuses, r.logs.All())
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "requests/s")
}

// Client, proxy and fibers share the process, for the bare proxy as for the gateway.
func BenchmarkThroughput(b *testing.B) {
	b.Run("bare proxy", func(b *testing.B) {
		backend := httptest.NewServer(program.Sleeper("home0/1/1"))
		defer backend.Close()
		target, _ := url.Parse(backend.URL)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport = &http.Transport{MaxIdleConnsPerHost: clients}
		front := httptest.NewServer(proxy)
		defer front.Close()
		newRig(b, reuse).measure(b, front.URL)
	})
	for _, requests := range []int32{8, 1} {
		b.Run(fmt.Sprint("reuse, requests per fiber ", requests), func(b *testing.B) {
			r := newRig(b, reuse, func(r *rig) { r.pool.Spec.RequestsPerFiber = requests })
			h := r.addHome(100)
			r.measure(b, r.url)
			b.ReportMetric(float64(r.Usage().Homes[h.name].Attaches), "attaches")
		})
	}
	b.Run("reuse, closing every connection", func(b *testing.B) {
		r := newRig(b, reuse)
		r.addHome(100, serving(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") }))
		r.measure(b, r.url)
	})
	for _, homes := range []int{1, 4} {
		b.Run(fmt.Sprint("fresh, homes ", homes), func(b *testing.B) {
			r := newRig(b, fresh)
			for range homes {
				r.addHome(100)
			}
			r.measure(b, r.url)
		})
	}
}

// BenchmarkAttach sets a request on a new connection against one on a kept one. Both are slow enough to stay below the clone rate.
func BenchmarkAttach(b *testing.B) {
	for _, connection := range []string{"keep-alive", "close"} {
		b.Run(connection, func(b *testing.B) {
			r := newRig(b, reuse)
			r.addHome(1, serving(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", connection) }))
			var took time.Duration
			for b.Loop() {
				time.Sleep(6 * time.Millisecond)
				start := time.Now()
				r.want(http.StatusOK, "/")
				took += time.Since(start)
			}
			b.ReportMetric(float64(took.Nanoseconds())/float64(b.N), "ns/op")
		})
	}
}
