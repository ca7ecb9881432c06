package main

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gorilla/websocket"
	"github.com/prometheus/procfs"
	netheader "knative.dev/networking/pkg/http/header"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/test/internal/kit"
)

// busyLoad is the requests in flight on a busy Revision. One pod serves them.
const busyLoad = 30

// serveQueueProxies answers every scrape for a pod whose requests all came through the activator.
func serveQueueProxies(c *kit.Cluster) {
	body := kit.Must((&asmetrics.Stat{
		PodName: "pod", AverageConcurrentRequests: busyLoad, AverageProxiedConcurrentRequests: busyLoad,
		RequestCount: busyLoad, ProxiedRequestCount: busyLoad,
	}).Marshal())
	c.Check((&http.Server{Addr: ":9090", ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", netheader.ProtobufMIMEType)
		_, _ = w.Write(body)
	})}).ListenAndServe())
}

// process is a running autoscaler, with this program as its activator.
type process struct {
	*fleet
	command *exec.Cmd
	proc    procfs.Proc
	hush    context.CancelFunc

	mu     sync.Mutex
	socket *websocket.Conn
}

func (f *fleet) start(binary string) *process {
	p := &process{fleet: f, command: exec.Command(filepath.Join(kit.Root(), binary))}
	p.command.Env = append(os.Environ(), "POD_NAME=autoscaler", "POD_IP=10.244.0.1")
	log := kit.Must(os.Create(filepath.Join(kit.Root(), "bin", "scale.log")))
	defer log.Close()
	p.command.Stdout, p.command.Stderr = log, log
	f.Check(p.command.Start())
	p.proc = kit.Must(procfs.NewProc(p.command.Process.Pid))
	f.Eventually(kit.Patience, func() (err error) {
		p.socket, _, err = websocket.DefaultDialer.Dial("ws://127.0.0.1:8080", nil) //nolint:bodyclose // The dialer says that it needs no closing.
		return err
	})

	ctx, hush := context.WithCancel(f.Context())
	p.hush = hush
	loaded := f.where(busy)
	go func() {
		for range time.Tick(time.Second) {
			if ctx.Err() != nil {
				return
			}
			p.report(busyLoad, loaded...)
		}
	}()
	return p
}

// report sends the stat that an activator sends for requests in flight, and at once for a first one.
func (p *process) report(requests float64, revisions ...int) {
	var messages []asmetrics.StatMessage
	for _, i := range revisions {
		messages = append(messages, asmetrics.StatMessage{Key: p.key(i), Stat: asmetrics.Stat{
			PodName: "activator", AverageConcurrentRequests: requests, RequestCount: requests,
		}})
	}
	wire := asmetrics.ToWireStatMessages(messages)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.socket != nil {
		p.Check(p.socket.WriteMessage(websocket.BinaryMessage, kit.Must(wire.Marshal())))
	}
}

func (p *process) stop() {
	p.hush()
	p.mu.Lock()
	_ = p.socket.Close()
	p.socket = nil
	p.mu.Unlock()
	p.Check(p.command.Process.Signal(syscall.SIGTERM))
	p.Check(p.command.Wait())
}

// writes returns how many writes the API server has had, other than to Leases.
func (f *fleet) writes() (total int) {
	text := kit.Must(f.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(f.Context()))
	for _, series := range kit.Series(text)["apiserver_request_total"] {
		if series.Labels["resource"] != "leases" && slices.Contains([]string{"POST", "PUT", "PATCH", "APPLY", "DELETE"}, series.Labels["verb"]) {
			total += int(series.Value)
		}
	}
	return total
}

// awaitQuiet returns when nothing has been written for a while.
func (f *fleet) awaitQuiet(quiet time.Duration) {
	f.Eventually(15*time.Minute, func() error {
		before := f.writes()
		time.Sleep(quiet)
		return kit.Equal("the number of new writes", f.writes()-before, 0)
	})
}
