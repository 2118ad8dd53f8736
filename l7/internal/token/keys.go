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
	return []string{"HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519"}
}

// usualName knows RFC 9864's name for the only EdDSA that there are keys for.
func usualName(algorithm string) string {
	if algorithm == "Ed25519" {
		return "EdDSA"
	}
	return algorithm
}

type key struct {
	id         string
	algorithms []string
	material   any
	// issuer is set if the key counts for no other.
	issuer string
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
		k.algorithms = slices.DeleteFunc(k.algorithms, func(name string) bool { return name != usualName(algorithm) })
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
	case len(settings.OtherJWKSURLs) > 0 && len(settings.OtherJWKSURLs) != len(settings.OtherIssuers):
		return nil, errors.New("several URLs need as many issuers, in the same order")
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

func (k key) accepts(algorithm string) bool {
	return slices.Contains(k.algorithms, usualName(algorithm))
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")) }

func readPEM(text []byte) (*keySet, error) {
	block, rest := pem.Decode(withoutBOM(text))
	if block == nil {
		return nil, errors.New("it is not PEM; a key begins with -----BEGIN PUBLIC KEY-----")
	}
	set := new(keySet)
	for number := 1; block != nil; number++ {
		material, err := readBlock(block)
		if err != nil {
			return nil, fmt.Errorf("block %d: %w", number, err)
		}
		set.add("", "", material)
		block, rest = pem.Decode(rest)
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
	return nil, fmt.Errorf("it is of type %q; give a public key or a certificate", block.Type)
}

// readJWKS passes over the keys that it cannot use (RFC 7517 §5).
func readJWKS(document []byte, withSecrets bool) (*keySet, error) {
	var list struct {
		Keys []json.RawMessage
		KTY  string
	}
	text := withoutBOM(document)
	err := json.Unmarshal(text, &list)
	if fault, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("it is not a JWKS, as its JSON is damaged in line %d", lineAt(text, int(fault.Offset)-1))
	}
	if list.Keys == nil && list.KTY != "" {
		list.Keys = []json.RawMessage{text} // one key by itself
	}
	if err != nil || list.Keys == nil {
		return nil, errors.New(`it is not a JWKS, which is JSON of the form {"keys": [...]}`)
	}
	set := &keySet{document: document}
	var firstFault error
	for _, key := range list.Keys {
		err := set.addJWK(key, withSecrets)
		if err != nil && firstFault == nil {
			firstFault = fmt.Errorf("%w; the one in line %d %w", errNoKeys, lineAt(text, bytes.Index(text, key)), err)
		}
	}
	if len(set.keys) == 0 && firstFault != nil {
		return nil, firstFault
	}
	return set, nil
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:max(0, offset)], []byte{'\n'}) }

// addJWK quotes no part of the key in its errors, as it may be a secret.
func (s *keySet) addJWK(text []byte, withSecrets bool) error {
	var m jwkset.JWKMarshal
	if json.Unmarshal(text, &m) != nil {
		return errors.New("has a member of the wrong type")
	}
	if m.USE != "" && m.USE != jwkset.UseSig {
		return fmt.Errorf("has the use %.20q", m.USE)
	}
	public := jwkset.JWKMarshal{KTY: m.KTY, CRV: m.CRV, X: m.X, Y: m.Y, N: m.N, E: m.E, K: m.K}
	jwk, err := jwkset.NewJWKFromMarshal(public, jwkset.JWKMarshalOptions{Private: withSecrets}, jwkset.JWKValidateOptions{SkipAll: true})
	if err != nil {
		return fmt.Errorf("is damaged, or of an unknown kind (kty %.20q, crv %.20q)", m.KTY, m.CRV)
	}
	before := len(s.keys)
	s.add(m.KID, string(m.ALG), jwk.Key())
	if len(s.keys) == before {
		return fmt.Errorf("cannot sign with the alg %.20q", m.ALG)
	}
	return nil
}
