package fiberd

import (
	"crypto"
	"crypto/x509"
	"encoding/base64"

	"github.com/go-jose/go-jose/v4"
)

// Thumbprint identifies a caller: RFC 7638 over its certificate's key, so that it survives a renewal.
func Thumbprint(certificate *x509.Certificate) (string, error) {
	sum, err := (&jose.JSONWebKey{Key: certificate.PublicKey}).Thumbprint(crypto.SHA256)
	return base64.RawURLEncoding.EncodeToString(sum), err
}
