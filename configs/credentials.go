package configs

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"seawall/l7/policy"
)

func (b *builder) decodeJWT(e entry) error {
	jwt := &policy.JWT{}
	b.policy.JWT = jwt
	var issuers, urls []string
	err := fields{
		"secret_file":     single(b.secret(&jwt.Secret)),
		"public_key_file": single(b.content(&jwt.PublicKey, "public keys", parsePublicKeys)),
		"jwks_file":       single(b.content(&jwt.JWKS, "text", parseTextFile)),
		"jwks_url":        words(&urls),
		"algorithms":      words(&jwt.Algorithms),
		"issuer":          words(&issuers),
		"audience":        words(&jwt.Audiences),
		"cookie":          scalar(&jwt.Cookie, parseText),
		"forward":         byName(&jwt.Forward, func(header *string) decoder { return scalar(header, parseHeaderName) }),
		"verified_header": scalar(&jwt.VerifiedHeader, parseHeaderName),
	}.decode(e)
	jwt.Issuer, jwt.OtherIssuers = firstAndOthers(issuers)
	jwt.JWKSURL, jwt.OtherJWKSURLs = firstAndOthers(urls)
	return err
}

func firstAndOthers(all []string) (first string, others []string) {
	if len(all) == 0 {
		return "", nil
	}
	return all[0], append(others, all[1:]...)
}

func (b *builder) signature(field **policy.Signature) decoder {
	return func(e entry) error {
		s := &policy.Signature{}
		*field = s
		return fields{
			"scheme":      scalar(&s.Scheme, oneOf("stripe", "github", "hmac-sha256")),
			"secret_file": single(b.secret(&s.Secret)),
			"header":      scalar(&s.Header, parseHeaderName),
			"prefix":      single(func(texts []text) error { s.Prefix = texts[0].value; return nil }),
			"encoding":    scalar(&s.Encoding, oneOf("hex", "base64")),
		}.require(e, "scheme", "secret_file")
	}
}

// content reads and follows a file.
func (b *builder) content(field *[]byte, kind string, parse func([]byte) ([]byte, error)) store {
	return func(texts []text) (err error) {
		*field, err = watchFile(b.files, kind, texts[0], parse)
		return err
	}
}

func parseTextFile(content []byte) ([]byte, error) {
	decoded, err := decodeText(content)
	if err == nil && strings.TrimSpace(decoded) == "" {
		err = errEmptyFile
	}
	return []byte(decoded), err
}

var errEmptyFile = errors.New("the file is empty")

// placeholder starts the secrets that come with the sample policies.
const placeholder = "replace-me"

func (b *builder) secret(field *[]byte) store {
	return func(texts []text) (err error) {
		*field, err = watchFile(b.files, "secret", texts[0], parseSecret)
		if bytes.HasPrefix(*field, []byte(placeholder)) {
			b.warn("%s: %s holds a placeholder that anyone can read; put the real secret there", texts[0].where, texts[0].path())
		}
		return err
	}
}

// parseSecret takes off what an editor adds to a line of text. Binary secrets stay as they are.
func parseSecret(content []byte) ([]byte, error) {
	if len(content) > 1 && (content[0] == 0) != (content[1] == 0) && utf8.Valid(content) {
		return nil, errNotText // UTF-16 without its mark would pass for a binary secret, and sign differently
	}
	decoded, err := decodeText(content)
	isWide := err == nil && !utf8.Valid(content) && !strings.ContainsFunc(decoded, func(r rune) bool { return r >= utf8.RuneSelf })
	if err == nil && (utf8.Valid(content) || isWide) {
		content = []byte(strings.TrimSpace(decoded))
	}
	if len(content) == 0 {
		return nil, errEmptyFile
	}
	if len(bytes.Trim(content, "\x00")) == 0 {
		return nil, errors.New("the file is damaged: it holds only zero bytes")
	}
	return content, nil
}

var taggedDigest = regexp.MustCompile(`^(?:SHA256|SHA2-256)? ?\(.*\) ?= (\S+)`)

// parseDigests reads the first word of each line, so that the output of sha256sum will do. That of openssl dgst will too.
func parseDigests(content []byte) ([][sha256.Size]byte, error) {
	decoded, err := decodeText(content)
	if err != nil {
		return nil, err
	}
	var digests [][sha256.Size]byte
	number := 0
	for line := range strings.Lines(decoded) {
		number++
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		if tagged := taggedDigest.FindStringSubmatch(line); tagged != nil {
			line = tagged[1]
		}
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		digest, err := hex.DecodeString(words[0])
		if err != nil || len(digest) != sha256.Size {
			// The line is not quoted: it may well be a key itself.
			return nil, lineError{number, fmt.Errorf("want a SHA-256 in %d hex digits, as from: printf %%s KEY | sha256sum", 2*sha256.Size)}
		}
		digests = append(digests, [sha256.Size]byte(digest))
	}
	return digests, nil
}
