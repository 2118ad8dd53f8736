package policy

// Listener is what one HTTP listener answers by itself.
type Listener struct {
	// RedirectPort, if set, sends plain requests to HTTPS on that port.
	RedirectPort int
	// ACMEWebroot is the folder below which certbot writes .well-known/acme-challenge.
	ACMEWebroot string
}
