package gateway_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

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
	b.Run("reuse", func(b *testing.B) {
		r := newRig(b, reuse)
		r.addHome(100)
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
