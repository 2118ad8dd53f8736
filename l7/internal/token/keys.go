package token

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/MicahParks/jwkset"

	"seawall/l7/policy"
)

var errNoKeys = errors.New("it holds no key that can verify a signature (RSA, EC P-256 to P-521, or Ed25519)")

// Algorithms returns the names of those that some key accepts.
func Algorithms() []string {
	return []string{"HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}
}

type key struct {
	id         string
	algorithms []string
	material   any
}

// keySet is immutable, so its address tells whether the keys have changed.
type keySet struct {
	keys []key
	// document is what a fetched set was read from.
	document []byte
}

func (s *keySet) add(id, algorithm string, material any) {
	k := key{id: id, material: material}
	switch material := material.(type) {
	case []byte:
		k.algorithms = []string{"HS256", "HS384", "HS512"}
	case *rsa.PublicKey:
		k.algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	case *ecdsa.PublicKey:
		k.algorithms = map[int][]string{256: {"ES256"}, 384: {"ES384"}, 521: {"ES512"}}[material.Params().BitSize]
	case ed25519.PublicKey:
		k.algorithms = []string{"EdDSA"}
	}
	if algorithm != "" {
		k.algorithms = slices.DeleteFunc(k.algorithms, func(name string) bool { return name != algorithm })
	}
	if len(k.algorithms) > 0 {
		s.keys = append(s.keys, k)
	}
}

// CheckKeys reports what is wrong with the keys that the settings hold.
func CheckKeys(settings *policy.JWT) error {
	_, err := readKeys(settings)
	return err
}

// readKeys returns an empty set for keys that are to be fetched.
func readKeys(settings *policy.JWT) (set *keySet, err error) {
	set = new(keySet)
	switch {
	case settings.JWKSURL != "":
		return set, nil
	case bytes.Contains(settings.Secret, []byte("-----BEGIN ")):
		return nil, errors.New("it holds a PEM key, which anyone who has it could sign with as a secret; use public_key_file")
	case len(settings.Secret) > 0:
		set.add("", "", settings.Secret)
	case len(settings.PublicKey) > 0:
		set, err = readPEM(settings.PublicKey)
	default:
		set, err = readJWKS(settings.JWKS, true)
	}
	if err != nil {
		return nil, err
	}
	if len(set.keys) == 0 {
		return nil, errNoKeys
	}
	for _, k := range set.keys {
		if len(settings.Algorithms) == 0 || slices.ContainsFunc(settings.Algorithms, k.accepts) {
			return set, nil
		}
	}
	return nil, fmt.Errorf("it holds no key for the algorithms %v", settings.Algorithms)
}

func (k key) accepts(algorithm string) bool { return slices.Contains(k.algorithms, algorithm) }

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")) }

func readPEM(text []byte) (*keySet, error) {
	block, rest := pem.Decode(withoutBOM(text))
	if block == nil {
		return nil, errors.New("it is not PEM; a key begins with -----BEGIN PUBLIC KEY-----")
	}
	set := new(keySet)
	for ; block != nil; block, rest = pem.Decode(rest) {
		material, err := readBlock(block)
		if err != nil {
			return nil, err
		}
		set.add("", "", material)
	}
	return set, nil
}

func readBlock(block *pem.Block) (any, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("it holds a block of type %q; give a public key or a certificate", block.Type)
}

// readJWKS passes over the keys that it cannot use (RFC 7517 §5).
func readJWKS(document []byte, withSecrets bool) (*keySet, error) {
	var list struct{ Keys []json.RawMessage }
	if json.Unmarshal(withoutBOM(document), &list) != nil || list.Keys == nil {
		return nil, errors.New(`it is not a JWKS, which is JSON of the form {"keys": [...]}`)
	}
	set := &keySet{document: document}
	for _, text := range list.Keys {
		var m jwkset.JWKMarshal
		if json.Unmarshal(text, &m) != nil || m.USE != "" && m.USE != jwkset.UseSig {
			continue
		}
		public := jwkset.JWKMarshal{KTY: m.KTY, CRV: m.CRV, X: m.X, Y: m.Y, N: m.N, E: m.E, K: m.K}
		jwk, err := jwkset.NewJWKFromMarshal(public, jwkset.JWKMarshalOptions{Private: withSecrets}, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil {
			set.add(m.KID, string(m.ALG), jwk.Key())
		}
	}
	if len(set.keys) == 0 && len(list.Keys) > 0 {
		return nil, errNoKeys
	}
	return set, nil
}
