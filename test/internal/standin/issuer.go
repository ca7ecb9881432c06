package standin

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"math"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/time/rate"

	"github.com/headroom/headroom/internal/fiber/fiberd"
)

// Grant is what the issuer knows of a CapacityGrant.
type Grant struct {
	Thumbprint string
	Deleting   bool
	// Pods lists each that runs, ready or not, the newest first.
	Pods []Pod
}

// Pod is one Pod of a grant.
type Pod struct{ Name, UID, Address string }

type claims struct {
	jwt.Claims
	Confirmation struct {
		Thumbprint string `json:"jkt"`
	} `json:"cnf"`
}

// Issuer serves caller-grants. Its server must ask for a client certificate, and leave the check to it.
type Issuer struct {
	CA    Files
	Lease time.Duration
	// Find returns nil for a grant that does not exist.
	Find func(namespace, name string) *Grant

	limiters sync.Map
}

// ServerName returns the name in the certificate of a grant's homes.
func ServerName(namespace, grant string) string {
	return fiberd.WorkloadPrefix + grant + "." + namespace + ".svc"
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, reason string) {
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": reason})
	}
	if r.Method != http.MethodPost {
		refuse(http.StatusMethodNotAllowed, "MethodNotAllowed")
		return
	}
	thumbprint, ok := i.authenticate(r)
	if !ok {
		refuse(http.StatusUnauthorized, "Unauthenticated")
		return
	}
	var request struct{ Namespace, Name, Audience string }
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 16<<10)).Decode(&request); errors.As(err, new(*http.MaxBytesError)) {
		refuse(http.StatusRequestEntityTooLarge, "BodyTooLarge")
		return
	} else if err != nil || request.Namespace == "" || request.Name == "" {
		refuse(http.StatusBadRequest, "BadRequest")
		return
	}
	ip, _, _ := net.SplitHostPort(r.RemoteAddr)
	if wait := max(i.spend("", 100, 100), i.spend(ip, 50, 50), i.spend(ip+thumbprint+request.Namespace+"/"+request.Name, 0.1, 3)); wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
		refuse(http.StatusTooManyRequests, "RateLimited")
		return
	}
	switch grant := i.Find(request.Namespace, request.Name); {
	case grant == nil || grant.Thumbprint != thumbprint:
		refuse(http.StatusForbidden, "Forbidden")
	case grant.Deleting:
		refuse(http.StatusConflict, "GrantDeleting")
	default:
		tokens := []map[string]any{}
		for _, pod := range grant.Pods[:min(len(grant.Pods), 8)] {
			if request.Audience == "" || request.Audience == pod.Name {
				tokens = append(tokens, i.mint(pod, thumbprint))
			}
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"serverName": ServerName(request.Namespace, request.Name), "grants": tokens})
	}
}

func (i *Issuer) authenticate(r *http.Request) (string, bool) {
	if len(r.TLS.PeerCertificates) == 0 {
		return "", false
	}
	leaf := r.TLS.PeerCertificates[0]
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: i.CA.roots(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
		return "", false
	}
	thumbprint, err := fiberd.Thumbprint(leaf)
	return thumbprint, err == nil
}

// spend takes one call from a budget, or returns how long until it could.
func (i *Issuer) spend(key string, perSecond rate.Limit, burst int) time.Duration {
	limiter, _ := i.limiters.LoadOrStore(key, rate.NewLimiter(perSecond, burst))
	now := time.Now()
	reservation := limiter.(*rate.Limiter).ReserveN(now, 1)
	wait := reservation.DelayFrom(now)
	if wait > 0 {
		reservation.CancelAt(now)
	}
	return wait
}

func (i *Issuer) mint(pod Pod, thumbprint string) map[string]any {
	now := time.Now().UTC().Truncate(time.Second)
	c := claims{Claims: jwt.Claims{Issuer: "standin", Audience: jwt.Audience{pod.Name}, ID: pod.UID, Expiry: jwt.NewNumericDate(now.Add(i.Lease))}}
	c.Confirmation.Thumbprint = thumbprint
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.CA.key()}, (&jose.SignerOptions{}).WithHeader("kid", "standin")))
	return map[string]any{
		"token": must(jwt.Signed(signer).Claims(c).Serialize()), "uid": pod.UID, "audience": pod.Name,
		"issuedAt": now, "expiresAt": now.Add(i.Lease), "address": pod.Address,
	}
}
