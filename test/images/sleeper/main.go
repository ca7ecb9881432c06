// Command sleeper is the workload of the tests: it starts slowly, and answers
// each request with its Revision and Pod after the time in the "sleep" query parameter.
package main

import (
	"context"
	"flag"
	"log"
	"math"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/headroom/headroom/test/internal/standin/program"
)

func main() {
	startup := flag.Duration("startup", 0, "how long to wait before listening")
	shutdown := flag.Duration("shutdown", 0, "how long to take to exit after SIGTERM")
	broken := flag.Bool("broken", false, "exit with an error in place of listening")
	brokenAfter := flag.Int64("broken-after", math.MaxInt64, "be broken if started after this Unix time")
	brokenUntil := flag.Int64("broken-until", 0, "be broken if started before this Unix time")
	engine := flag.Int("engine", 0, "run so many requests at once, and export vLLM's gauges")
	busyUnready := flag.Bool("busy-unready", false, "fail the probe of /ready while a request runs")
	stickUnready := flag.Bool("stick-unready", false, "fail the probe of /ready for good after a request that sleeps")
	hang := flag.Bool("hang", false, "answer no request")
	fail := flag.Bool("fail", false, "answer every request at once with an error")
	crash := flag.Bool("crash-neighbour", false, "as a debug container, make the Go program that is process 1 die without cleaning up")
	get := flag.String("get", "", "print the answer from this URL, and exit")
	flag.Parse()
	if *get != "" {
		response, err := (&http.Client{Timeout: 10 * time.Second}).Get(*get)
		if err != nil {
			log.Fatal(err)
		}
		defer response.Body.Close()
		_ = response.Write(os.Stdout)
		return
	}
	if *crash {
		log.Fatal(syscall.Kill(1, syscall.SIGQUIT))
	}
	badTime := time.Now().Unix() > *brokenAfter || time.Now().Unix() < *brokenUntil
	time.Sleep(*startup)
	if *broken || badTime {
		log.Fatal("broken on purpose")
	}
	handler := program.Sleeper(os.Getenv("K_REVISION") + "/" + os.Getenv("HOSTNAME"))
	if *hang {
		handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	}
	if *fail {
		handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	}
	if *engine > 0 {
		handler = program.Engine(*engine, handler)
	}
	if *busyUnready || *stickUnready {
		handler = withProbe(handler, *stickUnready)
	}
	server := &http.Server{Addr: ":" + os.Getenv("PORT"), Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { log.Print(server.ListenAndServe()) }()
	// Knative signals after 30 s of draining, whether or not a request still runs.
	stop, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	<-stop.Done()
	_ = server.Shutdown(context.Background())
	time.Sleep(*shutdown)
}

// withProbe answers /ready with 503 while a request sleeps, or from then on.
func withProbe(serve http.Handler, forGood bool) http.Handler {
	var busy atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/ready" {
			if busy.Load() > 0 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return
		}
		if sleep, _ := time.ParseDuration(r.URL.Query().Get("sleep")); sleep > 0 {
			if busy.Add(1); !forGood {
				defer busy.Add(-1)
			}
		}
		serve.ServeHTTP(w, r)
	})
}
