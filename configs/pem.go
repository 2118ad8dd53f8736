package configs

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	certificateType  = "CERTIFICATE"
	encryptedKeyType = "ENCRYPTED PRIVATE KEY"
)

var (
	pemComment = regexp.MustCompile(`(?m)^[ \t]*#.*`)
	pemBegin   = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----`)
)

// pemBlock is a block, and the line on which it begins.
type pemBlock struct {
	pem.Block
	line int
	// distrusted marks a certificate whose trust settings rule out TLS servers.
	distrusted bool
}

func (b *pemBlock) errorf(format string, args ...any) error {
	return lineError{b.line, fmt.Errorf(format, args...)}
}

// readPEM also takes blocks that are indented, on one line, or joined without a line end. It does not use pem.Decode,
// which passes over those, and over damaged ones, without a word.
func readPEM(content []byte) (blocks []pemBlock, err error) {
	text, err := decodeText(content)
	if err != nil {
		return nil, errors.New("want PEM, which is text; openssl converts DER and PKCS #12")
	}
	pieces := strings.Split(pemComment.ReplaceAllString(text, ""), "-----BEGIN")
	line := 1
	for i, piece := range pieces[1:] {
		line += strings.Count(pieces[i], "\n")
		block := pemBlock{line: line}
		err := block.decode("-----BEGIN" + piece)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}

func (b *pemBlock) decode(text string) (err error) {
	const damaged = "a PEM block is damaged or cut off"
	begin := pemBegin.FindStringSubmatch(text)
	if begin == nil {
		return b.errorf(damaged)
	}
	b.Type = begin[1]
	body, _, isWhole := strings.Cut(text[len(begin[0]):], "-----END "+b.Type+"-----")
	if strings.HasPrefix(b.Type, "ENCRYPTED") || strings.Contains(body, "DEK-Info:") {
		b.Type = encryptedKeyType
		return nil
	}
	// A variable or a JSON string holds its line ends as \n.
	b.Bytes, err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(strings.ReplaceAll(body, `\n`, "")), ""))
	if err != nil || !isWhole {
		return b.errorf(damaged)
	}
	switch b.Type {
	case "X509 CERTIFICATE":
		b.Type = certificateType
	case "TRUSTED CERTIFICATE":
		b.Type = certificateType
		return b.cutTrustSettings()
	}
	return nil
}

// cutTrustSettings takes off what OpenSSL puts after a trusted certificate: the uses for which it is trusted, and is not.
func (b *pemBlock) cutTrustSettings() error {
	var certificate asn1.RawValue
	var settings struct {
		Trusted  []asn1.ObjectIdentifier `asn1:"optional"`
		Rejected []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
	}
	rest, err := asn1.Unmarshal(b.Bytes, &certificate)
	if err == nil && len(rest) > 0 {
		_, err = asn1.Unmarshal(rest, &settings)
	}
	if err != nil {
		return b.errorf("the trusted certificate is damaged")
	}
	coversServers := func(use asn1.ObjectIdentifier) bool {
		const serverAuth, anyUse = "1.3.6.1.5.5.7.3.1", "2.5.29.37.0"
		return use.String() == serverAuth || use.String() == anyUse
	}
	b.Bytes = certificate.FullBytes
	b.distrusted = slices.ContainsFunc(settings.Rejected, coversServers) ||
		len(settings.Trusted) > 0 && !slices.ContainsFunc(settings.Trusted, coversServers)
	return nil
}

// readBlocks returns the blocks whose type ends in kind, of which there is at least one.
func readBlocks(content []byte, kind string) ([]pemBlock, error) {
	all, err := readPEM(content)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("want %ss in PEM, which start with -----BEGIN %s-----", strings.ToLower(kind), kind)
	}
	first := all[0]
	wanted := slices.DeleteFunc(all, func(b pemBlock) bool { return !strings.HasSuffix(b.Type, kind) })
	if len(wanted) > 0 {
		return wanted, nil
	}
	advice := "are the files swapped?"
	switch {
	case strings.HasSuffix(first.Type, "REQUEST"):
		advice = "that is what an authority is sent, not what it issues"
	case first.Type == "PKCS7":
		advice = "convert it with: openssl pkcs7 -print_certs -in FILE"
	}
	return nil, first.errorf("want %ss, but this block is of type %s; %s", strings.ToLower(kind), first.Type, advice)
}

func encodePEM(blocks []pemBlock) (text []byte) {
	for i := range blocks {
		text = append(text, pem.EncodeToMemory(&blocks[i].Block)...)
	}
	return text
}

// parseChain reads a site's certificate and those of its issuers.
func parseChain(content []byte) ([]byte, error) {
	chain, err := readBlocks(content, certificateType)
	if err != nil {
		return nil, err
	}
	_, err = x509.ParseCertificate(chain[0].Bytes)
	if err != nil {
		return nil, chain[0].errorf("the certificate cannot be read: %w", err)
	}
	return encodePEM(chain), nil
}

func parsePrivateKey(content []byte) ([]byte, error) {
	keys, err := readBlocks(content, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	key := &keys[0]
	if key.Type == encryptedKeyType {
		return nil, key.errorf("the key is encrypted; take off its passphrase with: openssl pkey -in FILE -out NEW")
	}
	_, notPKCS8 := x509.ParsePKCS8PrivateKey(key.Bytes)
	_, notEC := x509.ParseECPrivateKey(key.Bytes)
	_, notRSA := x509.ParsePKCS1PrivateKey(key.Bytes)
	if notPKCS8 != nil && notEC != nil && notRSA != nil {
		return nil, key.errorf("the %s cannot be read; want a whole RSA, ECDSA (P-256 to P-521) or Ed25519 key, as openssl writes it", key.Type)
	}
	return encodePEM(keys[:1]), nil
}

// parseAuthorities leaves out the certificates that a system's bundle lists only to distrust them.
func parseAuthorities(content []byte) ([]byte, error) {
	blocks, err := readBlocks(content, certificateType)
	if err != nil {
		return nil, err
	}
	first := blocks[0]
	text := encodePEM(slices.DeleteFunc(blocks, func(b pemBlock) bool { return b.distrusted }))
	if len(text) == 0 {
		return nil, first.errorf("the certificate's trust settings rule out TLS servers")
	}
	if !x509.NewCertPool().AppendCertsFromPEM(text) {
		return nil, first.errorf("the certificate cannot be read")
	}
	return text, nil
}

// parsePublicKeys reads the keys and certificates that verify tokens.
func parsePublicKeys(content []byte) ([]byte, error) {
	blocks, err := readPEM(content)
	if err != nil {
		return nil, err
	}
	if len(blocks) == 0 {
		return nil, errors.New("it is not PEM; a key begins with -----BEGIN PUBLIC KEY-----")
	}
	return encodePEM(blocks), nil
}
