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
	"syscall"
	"time"

	"github.com/headroom/headroom/test/internal/standin/program"
)

func main() {
	startup := flag.Duration("startup", 0, "how long to wait before listening")
	broken := flag.Bool("broken", false, "exit with an error in place of listening")
	brokenAfter := flag.Int64("broken-after", math.MaxInt64, "be broken if started after this Unix time")
	hang := flag.Bool("hang", false, "answer no request")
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
	late := time.Now().Unix() > *brokenAfter
	time.Sleep(*startup)
	if *broken || late {
		log.Fatal("broken on purpose")
	}
	handler := program.Sleeper(os.Getenv("K_REVISION") + "/" + os.Getenv("HOSTNAME"))
	if *hang {
		handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	}
	server := &http.Server{Addr: ":" + os.Getenv("PORT"), Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { log.Print(server.ListenAndServe()) }()
	// Knative signals after 30 s of draining, whether or not a request still runs.
	stop, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	<-stop.Done()
	_ = server.Shutdown(context.Background())
}
