// Command home stands in for fiberd in a CapacityGrant's Pod.
package main

import (
	"encoding/json"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/headroom/headroom/test/internal/standin"
)

func main() {
	var o standin.HomeOptions
	if err := json.Unmarshal([]byte(os.Getenv("STANDIN_OPTIONS")), &o); err != nil {
		log.Fatal("STANDIN_OPTIONS: ", err)
	}
	o.PodName, o.PodUID, o.IP = os.Getenv("POD_NAME"), os.Getenv("POD_UID"), os.Getenv("POD_IP")
	home := standin.NewHome(o)
	listener, err := net.Listen("tcp", ":8484")
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(home.Server().Serve(listener)) }()

	// The kubelet reads the status, in place of fiberd's readiness gate, and the tests read the counts or make it yield.
	log.Fatal((&http.Server{Addr: ":8485", ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/yield" {
			home.Yield()
		}
		if !home.Warm() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		running, cloned := home.Counts()
		_ = json.NewEncoder(w).Encode(map[string]int{"running": running, "cloned": cloned})
	})}).ListenAndServe())
}
