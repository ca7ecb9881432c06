// Command home stands in for fiberd in a CapacityGrant's Pod.
package main

import (
	"log"
	"net/http"
	"os"
	"time"
)

func main() {
	startup, _ := time.ParseDuration(os.Getenv("FIBERD_TENANT_STARTUP")) // Unset, it starts at once.
	time.Sleep(startup)
	server := &http.Server{Addr: ":8484", ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
