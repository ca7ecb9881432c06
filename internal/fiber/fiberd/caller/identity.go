// Package caller is a client of fiberd: it holds the caller's certificate, gets
// tokens from the controller, and clones and releases fibers on a home.
package caller

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"path/filepath"

	"google.golang.org/grpc/credentials"
	"k8s.io/client-go/util/cert"
)

// Identity is a folder with tls.crt, tls.key and ca.crt, as cert-manager's Secret has them.
type Identity string

// TLSConfig reads the files anew, so every connection uses the latest renewal.
func (i Identity) TLSConfig(serverName string) (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(string(i), "tls.crt"), filepath.Join(string(i), "tls.key"))
	if err != nil {
		return nil, fmt.Errorf("reading the caller's certificate: %w", err)
	}
	roots, err := cert.NewPool(filepath.Join(string(i), "ca.crt"))
	if err != nil {
		return nil, fmt.Errorf("reading fiberd's CA certificate: %w", err)
	}
	return &tls.Config{
		RootCAs: roots, ServerName: serverName, MinVersion: tls.VersionTLS13,
		// Sent even if the server names other CAs, so that its refusal names the real cause.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
	}, nil
}

// reloading is gRPC's TLS, configured at each handshake.
type reloading struct {
	credentials.TransportCredentials
	identity Identity
}

func (r reloading) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config, err := r.identity.TLSConfig("") // gRPC verifies the authority.
	if err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(config).ClientHandshake(ctx, authority, conn)
}

func (r reloading) Clone() credentials.TransportCredentials { return r }
