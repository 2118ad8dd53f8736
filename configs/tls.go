package configs

import (
	"crypto/tls"
	"fmt"
	"os"
	"slices"

	"seawall/l7/policy"
)

// keyPair names the files of one certificate. They may be the same file.
type keyPair struct{ cert, key text }

// decodeKeyPairs reads a listener's own certificates, or off.
func (spec *listenerSpec) decodeKeyPairs(e entry) error {
	spec.pairs = optional[[]keyPair]{isSet: true}
	if isOff(e.scalar) {
		return nil
	} else if len(e.children) == 0 {
		return e.errorf("want certificates, as in [{cert: site.pem, key: site.key}], or off")
	}
	return e.eachItem(func(e entry) error {
		var pair keyPair
		err := fields{"cert": single(fileName(&pair.cert)), "key": single(fileName(&pair.key))}.require(e, "cert", "key")
		spec.pairs.value = append(spec.pairs.value, pair)
		return err
	})
}

// keyPairs gives a listener the top level's certificate, unless it has its own or another job.
func (b *builder) keyPairs(spec *listenerSpec) ([]keyPair, error) {
	switch {
	case b.tlsCert.value != "" && b.tlsKey.value == "":
		return nil, fmt.Errorf("%s: it needs --tls-key", b.tlsCert.where)
	case b.tlsCert.value == "" && b.tlsKey.value != "":
		return nil, fmt.Errorf("%s: it needs --tls-cert", b.tlsKey.where)
	case b.tlsCert.value == "" || spec.redirects || spec.mode == "tcp" && spec.where != "" || b.hasSecureSite() && b.staysPlain(spec):
		return spec.pairs.value, nil
	}
	return spec.pairs.or([]keyPair{{b.tlsCert, b.tlsKey}}), nil
}

func (b *builder) hasSecureSite() bool {
	return slices.ContainsFunc(b.policy.Sites, func(site policy.Site) bool { return site.HTTPS })
}

// staysPlain finds the listeners that do not take the sites' certificates.
func (b *builder) staysPlain(spec *listenerSpec) bool {
	if spec.pairs.isSet {
		return len(spec.pairs.value) == 0
	}
	_, port, _ := splitEndpoint(spec.addr)
	return spec.mode == "tcp" || spec.redirects || port == 80 || port == 8080
}

func (b *builder) certificates(spec *listenerSpec) (certificates []tls.Certificate, err error) {
	pairs, err := b.keyPairs(spec)
	if err != nil {
		return nil, err
	}
	for _, pair := range pairs {
		if spec.mode == "tcp" {
			return nil, fmt.Errorf("%s: a relay passes TLS on as it comes, so mode tcp takes no certificate", pair.cert.where)
		}
		// Both files are followed as one, so that a pair of which only one is renewed keeps the old.
		certificate, err := watch(b.files, "certificate", []text{pair.cert, pair.key}, parseKeyPair)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, certificate)
	}
	return certificates, nil
}

func parseKeyPair(files []content) (certificate tls.Certificate, err error) {
	chain, err := parseFile(files[0], parseChain)
	if err != nil {
		return certificate, err
	}
	key, err := parseFile(files[1], parsePrivateKey)
	if err != nil {
		return certificate, err
	}
	if certificate, err = tls.X509KeyPair(chain, key); err != nil {
		err = fmt.Errorf("%s: %s and %s are not a pair, with the site's own certificate first: %w", files[0].where, files[0].path(), files[1].path(), err)
	}
	return certificate, err
}

// finishOwnAnswers points the redirects at the first port that has TLS.
func (b *builder) finishOwnAnswers() error {
	securePort, hasTLS := uint64(443), slices.ContainsFunc(b.result.Listeners, Listener.isSecure)
	if b.hasSecureSite() && !hasTLS {
		b.warn("%s: a site has a certificate, but every listener is plain, as ports 80 and 8080 always are; add one such as :443", b.whereSet("listen"))
	}
	for _, l := range b.result.Listeners {
		if _, port, _ := splitEndpoint(l.Addr); l.isSecure() && port != 0 {
			securePort = port
			break
		}
	}
	for i, spec := range b.listeners {
		l := &b.result.Listeners[i]
		switch {
		case l.Relay != nil && (spec.redirects || spec.acmeWebroot != ""):
			return fmt.Errorf("%s: a relay has no requests, so mode tcp takes no redirect and no acme_webroot", spec.where)
		case spec.redirects && len(l.Rules.Certificates) > 0:
			return fmt.Errorf("%s: it has TLS already; put the redirect on the plain listener", spec.where)
		case spec.redirects:
			l.Answers.RedirectPort = int(securePort)
		case hasTLS && b.hasSecureSite() && !l.isSecure() && l.Relay == nil && !spec.pairs.isSet:
			l.Answers.SecurePort = int(securePort)
		}
		l.Answers.ACMEWebroot = spec.acmeWebroot
		if info, err := os.Stat(spec.acmeWebroot); spec.acmeWebroot != "" && (err != nil || !info.IsDir()) {
			b.warn("%s: the acme_webroot %s is not a folder that Seawall can see", spec.where, spec.acmeWebroot)
		}
	}
	return nil
}
