package proxy

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"time"
)

// Key is the kind of key behind a certificate. The zero value is no TLS.
type Key int

// A handshake costs the server several times more with RSA.
const (
	ECDSA Key = iota + 1 // P-256
	RSA                  // 2,048 bits
)

// CertificateFile holds the key too, which all three contenders accept.
const CertificateFile = "site.pem"

func (k Key) writeCertificate(dir string) (err error) {
	var key crypto.Signer
	switch k {
	case ECDSA:
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case RSA:
		key, err = rsa.GenerateKey(rand.Reader, 2048)
	}
	if key == nil || err != nil {
		return err
	}
	site := &x509.Certificate{DNSNames: []string{"site.example"}, NotAfter: time.Now().AddDate(0, 3, 0)}
	certificate, err := x509.CreateCertificate(rand.Reader, site, site, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	return os.WriteFile(filepath.Join(dir, CertificateFile), text, 0o600)
}
