package standin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/emptypb"
	"k8s.io/client-go/util/cert"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/fiber/fiberd/grantv1"
	"github.com/headroom/headroom/test/internal/standin/program"
)

const firstPort, lastPort = 30000, 32767

// takenPorts is shared, because the homes of one process share an address. It spares a search most of its system calls.
var takenPorts [lastPort + 1]atomic.Bool

// HomeOptions describe a home.
type HomeOptions struct {
	PodName, PodUID, IP string
	Certificate         Files
	Thumbprint          string
	Fibers              int
	// Start is how long the zygote takes to warm, and Restore how long a fiber takes to clone.
	Start, Restore time.Duration
	// Restores is how many clones run at once; the rest queue. 0 is no bound.
	Restores int
	// WorkingSet is how many bytes each fiber dirties, which slows the clone rate.
	WorkingSet int
	// Program is what a fiber serves. The default is program.Sleeper.
	Program func(fiberID string) http.Handler `json:"-"`
}

// Home is a stand-in fiberd.
type Home struct {
	grantv1.UnimplementedFibersServer
	options  HomeOptions
	warmAt   time.Time
	clones   *rate.Limiter
	verified sync.Map

	mu       sync.Mutex
	fibers   map[string]*fiber
	sessions map[string]*fiber
	// parked holds the port of each parked session.
	parked  map[string]int
	seq     uint64
	yielded bool
	// restoreDone holds when each restore worker is free again.
	restoreDone []time.Time
	changed     chan struct{}
}

type fiber struct {
	response *grantv1.CloneResponse
	session  string
	restored time.Time
	port     int
	close    func()
}

// NewHome returns a home whose zygote begins to warm.
func NewHome(o HomeOptions) *Home {
	if o.Program == nil {
		o.Program = program.Sleeper
	}
	return &Home{
		options: o, warmAt: time.Now().Add(o.Start), clones: rate.NewLimiter(200/(1+rate.Limit(o.WorkingSet)/(256<<20)), 200),
		fibers: map[string]*fiber{}, sessions: map[string]*fiber{}, parked: map[string]int{},
		restoreDone: make([]time.Time, o.Restores), changed: make(chan struct{}),
	}
}

// Server returns the home's gRPC server, with mutual TLS.
func (h *Home) Server(options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options, grpc.Creds(credentials.NewTLS(h.options.Certificate.ServerTLS(tls.RequireAndVerifyClientCert))))...)
	grantv1.RegisterFibersServer(server, h)
	return server
}

// Warm reports whether the zygote is ready.
func (h *Home) Warm() bool { return !time.Now().Before(h.warmAt) }

// Counts returns how many fibers run, and how many there have been.
func (h *Home) Counts() (running, cloned int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.fibers), int(h.seq)
}

// KillFibers ends every fiber, as a restart would.
func (h *Home) KillFibers() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.fibers {
		h.end(f)
	}
}

// Parked returns how many sessions are parked.
func (h *Home) Parked() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.parked)
}

// Fibers returns the IDs of those that run.
func (h *Home) Fibers() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.fibers))
}

// Kill ends one fiber, if it runs.
func (h *Home) Kill(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := h.fibers[id]; f != nil {
		h.end(f)
	}
}

// ParkFibers parks every named fiber, as memory pressure does one by one.
func (h *Home) ParkFibers() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.sessions {
		h.park(f)
	}
}

// Yield gives the grant up for good, as when its lease has lapsed. The Pod stays ready.
func (h *Home) Yield() {
	h.mu.Lock()
	h.yielded = true
	h.mu.Unlock()
	h.KillFibers()
}

// Deferred returns fiberd's error for a Clone that should go elsewhere.
func Deferred(text string) error {
	return detailed(codes.Unavailable, text, &grantv1.Miss{Code: grantv1.MissCode_DEFERRED_FALLBACK})
}

// Shed returns fiberd's error for a Clone that should come again later.
func Shed(text string) error {
	return detailed(codes.ResourceExhausted, text, &grantv1.Miss{RetryAfterS: 1})
}

func detailed(code codes.Code, text string, detail protoadapt.MessageV1) error {
	return must(status.New(code, text).WithDetails(detail)).Err()
}

// Clone makes its checks in fiberd's order, so a refusal as full has spent rate.
func (h *Home) Clone(ctx context.Context, request *grantv1.CloneRequest) (*grantv1.CloneResponse, error) {
	deadline := time.Now().Add(50 * time.Millisecond)
	if request.GetDeadline() != nil {
		deadline = request.GetDeadline().AsTime()
	}
	switch {
	case len(request.ProtoReflect().GetUnknown()) > 0:
		return nil, status.Error(codes.InvalidArgument, "unknown request field")
	case len(request.GetPayload()) > 4096:
		return nil, status.Error(codes.InvalidArgument, "payload too large")
	case time.Now().After(deadline):
		return nil, status.Error(codes.InvalidArgument, "rpc: deadline already passed")
	}
	if err := h.checkToken(ctx, request.GetGrantJwt()); err != nil {
		return nil, err
	}
	if !h.Warm() {
		return nil, Deferred("fiberd: template not ready on this home")
	}
	if !h.clones.Allow() {
		return nil, Shed("rate limit: clone rate over f(W), retry later")
	}
	f, kind, err := h.admit(request.GetSession(), deadline)
	if err != nil {
		return nil, err
	}
	// The restore goes on if the caller leaves, which is how a fiber leaks.
	if time.Sleep(time.Until(earliest(f.restored, deadline))); f.restored.After(deadline) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.end(f)
		return nil, Deferred("fiberd: clone missed deadline")
	}
	return &grantv1.CloneResponse{FiberId: f.response.GetFiberId(), Endpoint: f.response.GetEndpoint(), Fence: f.response.GetFence(), Kind: kind}, nil
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// checkToken ignores the expiry, as fiberd appears to.
func (h *Home) checkToken(ctx context.Context, token string) error {
	cached, ok := h.verified.Load(token)
	if !ok {
		var c claims
		parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.ES256})
		if err != nil || parsed.Claims(must(cert.ParseCertsPEM(h.options.Certificate["ca.crt"]))[0].PublicKey, &c) != nil {
			return status.Error(codes.Unauthenticated, "grant: bad signature")
		}
		cached = c
		h.verified.Store(token, c)
	}
	if c := cached.(claims); !c.Audience.Contains(h.options.PodName) {
		return detailed(codes.Unauthenticated, "fiberd: grant audience is not this home", &grantv1.WrongHome{Home: h.options.PodName})
	} else if c.Confirmation.Thumbprint != h.options.Thumbprint || !h.isCaller(ctx) {
		return status.Error(codes.Unauthenticated, "grant: caller key does not match")
	}
	return nil
}

func (h *Home) isCaller(ctx context.Context) bool {
	p, _ := peer.FromContext(ctx)
	thumbprint, err := fiberd.Thumbprint(p.AuthInfo.(credentials.TLSInfo).State.PeerCertificates[0])
	return err == nil && thumbprint == h.options.Thumbprint
}

func (h *Home) admit(session string, deadline time.Time) (*fiber, grantv1.CloneKind, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.yielded {
		return nil, 0, Deferred("ledger: grant not held by this home")
	}
	if f := h.sessions[session]; f != nil {
		return f, grantv1.CloneKind_ATTACH, nil
	}
	if len(h.fibers) >= h.options.Fibers {
		return nil, 0, Deferred("ledger: grant at fibers.max, no capacity for a new fiber")
	}
	restored := time.Now().Add(h.options.Restore)
	if len(h.restoreDone) > 0 {
		// Workers take turns, and every restore takes as long, so the first is free first.
		if queued := h.restoreDone[0].Add(h.options.Restore); queued.After(restored) {
			if restored = queued; restored.After(deadline) {
				return nil, 0, Deferred("restores-busy: the queue is longer than the deadline")
			}
		}
		h.restoreDone = append(h.restoreDone[1:], restored)
	}
	listener, port, err := h.listen(h.parked[session])
	if err != nil {
		return nil, 0, Deferred(err.Error())
	}
	h.seq++
	id := fmt.Sprintf("%s/1/%d", h.options.PodUID, h.seq)
	f := &fiber{session: session, restored: restored, port: port, close: serve(listener, h.options.Program(id)), response: &grantv1.CloneResponse{
		FiberId: id, Endpoint: "tcp://" + listener.Addr().String(), Fence: &grantv1.Fence{GrantUid: h.options.PodUID, Epoch: 1, Seq: h.seq},
	}}
	if h.fibers[id] = f; session != "" {
		h.sessions[session] = f
	}
	h.notify()
	if h.parked[session] > 0 {
		delete(h.parked, session)
		return f, grantv1.CloneKind_RESUME, nil
	}
	return f, grantv1.CloneKind_CREATE, nil
}

// listen takes the lowest free port, or else the one that a parked session has kept.
func (h *Home) listen(kept int) (net.Listener, int, error) {
	for port := max(kept, firstPort); port <= lastPort; port++ {
		if port != kept && !takenPorts[port].CompareAndSwap(false, true) {
			continue
		}
		if listener, err := net.Listen("tcp", net.JoinHostPort(h.options.IP, strconv.Itoa(port))); err == nil {
			return listener, port, nil
		}
		takenPorts[port].Store(false)
	}
	return nil, 0, errors.New("no free fiber port")
}

func (h *Home) park(f *fiber) {
	h.parked[f.session], f.port = f.port, 0
	h.end(f)
}

func (h *Home) end(f *fiber) {
	if h.fibers[f.response.GetFiberId()] == nil {
		return
	}
	f.close()
	takenPorts[f.port].Store(false)
	delete(h.fibers, f.response.GetFiberId())
	delete(h.sessions, f.session)
	h.notify()
}

func (h *Home) notify() {
	close(h.changed)
	h.changed = make(chan struct{})
}

// Release ends a fiber at once, whatever it is doing.
func (h *Home) Release(ctx context.Context, request *grantv1.ReleaseRequest) (*emptypb.Empty, error) {
	return h.remove(ctx, request.GetFiberId(), false)
}

// Park ends a named fiber and remembers its session.
func (h *Home) Park(ctx context.Context, request *grantv1.ParkRequest) (*emptypb.Empty, error) {
	return h.remove(ctx, request.GetFiberId(), true)
}

func (h *Home) remove(ctx context.Context, id string, park bool) (*emptypb.Empty, error) {
	isCaller := h.isCaller(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.fibers[id]
	switch {
	case f == nil || !isCaller:
		return nil, status.Error(codes.NotFound, "ledger: fiber unknown in this epoch")
	case park && f.session == "":
		return nil, status.Error(codes.InvalidArgument, "an anonymous fiber cannot be parked")
	case park:
		h.park(f)
	default:
		h.end(f)
	}
	return &emptypb.Empty{}, nil
}

// Discard forgets a parked session, and frees its port.
func (h *Home) Discard(ctx context.Context, request *grantv1.DiscardRequest) (*emptypb.Empty, error) {
	if err := h.checkToken(ctx, request.GetGrantJwt()); err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	port := h.parked[request.GetSession()]
	switch {
	case h.sessions[request.GetSession()] != nil:
		return nil, status.Error(codes.InvalidArgument, "the session is running")
	case port == 0:
		return nil, status.Error(codes.NotFound, "the session is not parked")
	}
	delete(h.parked, request.GetSession())
	takenPorts[port].Store(false)
	h.notify()
	return &emptypb.Empty{}, nil
}

// Watch sends nothing to another caller, nor about a grant that has been yielded.
func (h *Home) Watch(_ *emptypb.Empty, stream grpc.ServerStreamingServer[grantv1.Status]) error {
	for isCaller := h.isCaller(stream.Context()); ; time.Sleep(20 * time.Millisecond) { // Changes that come together go as one.
		h.mu.Lock()
		yielded, changed, s := h.yielded, h.changed, &grantv1.Status{
			GrantUid: h.options.PodUID, Running: uint32(len(h.fibers)), Parked: uint32(len(h.parked)), WUsedBytes: uint64(len(h.fibers) * h.options.WorkingSet),
			Latest: &grantv1.Fence{GrantUid: h.options.PodUID, Epoch: 1, Seq: h.seq},
		}
		h.mu.Unlock()
		if isCaller && !yielded {
			if err := stream.Send(s); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-time.After(time.Second):
		case <-stream.Context().Done():
			return nil
		}
	}
}

// serve runs a fiber that speaks HTTP/1.1 and h2c, and returns how to kill it.
func serve(listener net.Listener, handler http.Handler) (kill func()) {
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols), ReadHeaderTimeout: time.Minute}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	return func() { _, _ = listener.Close(), server.Close() }
}
