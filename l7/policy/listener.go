package policy

// Listener is what one HTTP listener answers by itself.
type Listener struct {
	// RedirectPort, if set, sends plain requests to HTTPS on that port.
	RedirectPort int
	// ACMEWebroot is the folder below which certbot writes .well-known/acme-challenge.
	ACMEWebroot string
	// SecurePort, if set, is RedirectPort for the sites that have HTTPS.
	SecurePort int
	// Validations, if set, answers for the certificates that Seawall orders itself.
	Validations Validations
}

// Validations are the HTTP-01 challenges that are under way (RFC 8555 §8.3).
type Validations interface {
	// Answer returns the key authorization for a token, or nil. It must not block.
	Answer(token []byte) []byte
}
