// Package standin imitates fiberd and its controller's token endpoint, which
// cannot run in the tests. It follows their documented contract, awkward parts
// included, but a fiber is only a listener in the home's process.
package standin

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// Files is a certificate, its key and its CA, under the names that cert-manager gives them.
type Files map[string][]byte

// NewKey returns a key of the kind that Lampyr uses.
func NewKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// NewCA returns a certificate authority. Its key signs tokens too.
func NewCA() Files {
	key := NewKey()
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "fiberd-ca"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	ca := sign(template, template, key, key)
	ca["ca.crt"] = ca["tls.crt"]
	return ca
}

// Issue makes a CA sign a server's certificate for the given names, or a caller's if there are none.
func (f Files) Issue(key *ecdsa.PrivateKey, names ...string) Files {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "caller"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, name := range names {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	issued := sign(template, f.Pair().Leaf, key, f.key())
	issued["ca.crt"] = f["ca.crt"]
	return issued
}

func sign(template, parent *x509.Certificate, key, signer *ecdsa.PrivateKey) Files {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der := must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer))
	return Files{"tls.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), "tls.key": must(keyutil.MarshalPrivateKeyToPEM(key))}
}

// Pair returns the certificate with its key.
func (f Files) Pair() tls.Certificate { return must(tls.X509KeyPair(f["tls.crt"], f["tls.key"])) }

func (f Files) key() *ecdsa.PrivateKey { return f.Pair().PrivateKey.(*ecdsa.PrivateKey) }

func (f Files) roots() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(f["ca.crt"])
	return pool
}

// ServerTLS returns the configuration of a server with this certificate.
func (f Files) ServerTLS(clients tls.ClientAuthType) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{f.Pair()}, ClientCAs: f.roots(), ClientAuth: clients, MinVersion: tls.VersionTLS13}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
