// Command sleeper is the workload of the tests: it starts slowly, and answers
// each request after the time in its "sleep" query parameter.
package main

import (
	"flag"
	"io"
	"log"
	"net/http"
	"os"
	"time"
)

func main() {
	startup := flag.Duration("startup", 0, "how long to wait before listening")
	broken := flag.Bool("broken", false, "exit with an error in place of listening")
	flag.Parse()
	time.Sleep(*startup)
	if *broken {
		log.Fatal("broken on purpose")
	}
	server := &http.Server{Addr: ":" + os.Getenv("PORT"), Handler: http.HandlerFunc(serve), ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}

func serve(w http.ResponseWriter, r *http.Request) {
	sleep, _ := time.ParseDuration(r.URL.Query().Get("sleep")) // No parameter, no sleep.
	select {
	case <-time.After(sleep):
		_, _ = io.WriteString(w, os.Getenv("K_REVISION"))
	case <-r.Context().Done():
	}
}
