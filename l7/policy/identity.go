package policy

// JWT says which tokens are believed. Exactly one of Secret, PublicKey, JWKS and JWKSURL is set.
type JWT struct {
	Secret []byte
	// PublicKey is PEM: one or more public keys or certificates.
	PublicKey []byte
	JWKS      []byte
	JWKSURL   string
	// Algorithms narrows those that the keys allow.
	Algorithms []string
	// Issuer and Audiences are checked if they are set. A token needs one of the audiences.
	Issuer    string
	Audiences []string
	// OtherIssuers are believed beside Issuer. They share its keys, unless OtherJWKSURLs has a URL for each:
	// then every URL's keys count only for its own issuer.
	OtherIssuers, OtherJWKSURLs []string
	// Cookie is where to look for a token when Authorization has none.
	Cookie string
	// Forward names, by claim, the field in which the upstream gets it.
	Forward map[string]string
	// VerifiedHeader is a field that is set to true for a request with a verified token.
	VerifiedHeader string
}

// Signature says how a webhook's sender signs the body.
type Signature struct {
	// Scheme is stripe, github or hmac-sha256.
	Scheme string
	Secret []byte
	// Header, Prefix and Encoding (hex if empty, or base64) belong to hmac-sha256.
	Header, Prefix, Encoding string
}
