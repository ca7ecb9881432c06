// Package program is what the tests' pods and fibers serve.
package program

import (
	"io"
	"net/http"
	"time"
)

// Sleeper answers with its name, after the time in the "sleep" query parameter.
func Sleeper(name string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sleep, err := time.ParseDuration(r.URL.Query().Get("sleep")); err == nil {
			select {
			case <-time.After(sleep):
			case <-r.Context().Done():
			}
		}
		_, _ = io.WriteString(w, name)
	})
}
