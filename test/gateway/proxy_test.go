package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

const fresh, reuse = v1alpha1.FiberModeFresh, v1alpha1.FiberModeReuse

func TestRequestArrivesUnchanged(t *testing.T) {
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		r := newRig(t, fresh)
		h := r.addHome(1, serving(func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			w.Header().Set("Trailer", "Grpc-Status")
			_, _ = fmt.Fprint(w, request.Proto, " ", request.Host, request.RequestURI, " ", request.Header["X-Forwarded-For"], " ", string(body))
			w.Header().Set("Grpc-Status", "0")
		}))
		transport := &http.Transport{Protocols: new(http.Protocols)}
		transport.Protocols.SetUnencryptedHTTP2(protocol == "HTTP/2.0")
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+"/a%2Fb?x=1;y=%zz", strings.NewReader("body"))
		request.Host = "checkout.shop"
		request.Header.Set("X-Forwarded-For", "192.0.2.1")
		response, err := transport.RoundTrip(request)
		r.check(err)
		body, _ := io.ReadAll(response.Body)
		r.check(response.Body.Close())
		if want := protocol + " checkout.shop/a%2Fb?x=1;y=%zz [192.0.2.1] body"; string(body) != want || response.Trailer.Get("Grpc-Status") != "0" {
			t.Errorf("The fiber saw %q, want %q; trailer %v", body, want, response.Trailer)
		}
		r.awaitRunning(h, 0)
	}
}

func TestStreamsBothWays(t *testing.T) {
	r := newRig(t, fresh)
	h := r.addHome(1, serving(func(w http.ResponseWriter, request *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for lines := bufio.NewScanner(request.Body); lines.Scan(); {
			_, _ = fmt.Fprintln(w, "echo", lines.Text())
			_ = control.Flush()
		}
	}))
	body, send := io.Pipe()
	go func() { _, _ = fmt.Fprintln(send, 0) }()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url, body)
	response, err := r.client.Do(request)
	r.check(err)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for i := range 3 {
		if lines.Scan(); lines.Text() != fmt.Sprint("echo ", i) {
			t.Fatalf("Line %d is %q", i, lines.Text())
		}
		_, _ = fmt.Fprintln(send, i+1)
	}
	r.awaitRunning(h, 1)
	r.check(send.Close())
	r.awaitRunning(h, 0)
}

func TestWebSocketHoldsItsFiber(t *testing.T) {
	r := newRig(t, fresh)
	h := r.addHome(1, serving(func(w http.ResponseWriter, request *http.Request) {
		conn, err := new(websocket.Upgrader).Upgrade(w, request, nil)
		if err != nil {
			return
		}
		defer conn.Close()
		for kind, message, err := conn.ReadMessage(); err == nil; kind, message, err = conn.ReadMessage() {
			_ = conn.WriteMessage(kind, append(message, '!'))
		}
	}))
	conn, response, err := new(websocket.Dialer).DialContext(t.Context(), "ws"+strings.TrimPrefix(r.url, "http"), nil)
	r.check(err)
	defer response.Body.Close()
	r.check(conn.WriteMessage(websocket.TextMessage, []byte("hello")))
	if _, message, err := conn.ReadMessage(); string(message) != "hello!" {
		t.Errorf("Got %q, %v", message, err)
	}
	r.awaitRunning(h, 1)
	r.check(conn.Close())
	r.awaitRunning(h, 0)
}

// net/http would repeat this GET, because it broke on a connection that had been used before.
func TestNeverSendsARequestTwice(t *testing.T) {
	r := newRig(t, reuse)
	var received atomic.Int32
	h := r.addHome(5, serving(func(_ http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/crash" {
			received.Add(1)
			panic(http.ErrAbortHandler)
		}
	}))
	r.want(http.StatusOK, "/")
	r.want(http.StatusBadGateway, "/crash")
	if received.Load() != 1 {
		t.Errorf("The request was sent %d times", received.Load())
	}
	r.awaitRunning(h, 0)
}

func TestResponseThatBreaksOffReleases(t *testing.T) {
	r := newRig(t, reuse)
	h := r.addHome(1, serving(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}))
	r.want(http.StatusOK, "/")
	r.awaitRunning(h, 0)
}

func TestRevisionTimeout(t *testing.T) {
	r := newRig(t, reuse, func(r *rig) { r.pool.Spec.TimeoutSeconds = 1 })
	r.want(http.StatusServiceUnavailable, "/")
	h := r.addHome(1)
	r.want(http.StatusGatewayTimeout, "/?sleep=1h")
	r.awaitRunning(h, 0)
}
