package configs

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/url"
	"strings"
)

const letsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"

// Certificates are those of the sites. A listener has them if its SiteTLS is set.
type Certificates struct {
	// Given go by the hosts of their sites, in lower case.
	Given map[string][]tls.Certificate
	// Ordered are the names for which the authority is asked.
	Ordered []string
	// Directory is the authority's URL, and Authorities, in PEM, vouch for it in place of the system's.
	Directory, Email string
	Authorities      []byte
}

func (c *Certificates) any() bool { return len(c.Given)+len(c.Ordered) > 0 }

// decodeSiteTLS reads acme, certificates or off.
func (b *builder) decodeSiteTLS(hosts []string, e entry) (isSecure bool, err error) {
	switch {
	case strings.EqualFold(e.scalar, "acme"):
		return true, b.orderCertificates(hosts, e)
	case isOff(e.scalar):
		return false, nil
	case len(e.children) == 0:
		return false, e.errorf("want acme, or certificates as in [{cert: site.pem, key: site.key}], or off")
	}
	var own listenerSpec
	if err := own.decodeKeyPairs(e); err != nil {
		return false, err
	}
	certificates, err := b.certificates(&own)
	if err != nil {
		return false, err
	}
	c := &b.result.Certificates
	if c.Given == nil {
		c.Given = map[string][]tls.Certificate{}
	}
	for _, host := range hosts {
		c.Given[plainHost(host)] = certificates
	}
	return true, nil
}

func plainHost(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

func (b *builder) orderCertificates(hosts []string, e entry) error {
	for _, host := range hosts {
		if strings.ContainsAny(host, "*[") || strings.Trim(host, "0123456789.") == "" {
			return e.errorf("Seawall orders certificates only for whole names, and %q is none; name each host, or give a certificate of your own", host)
		}
		b.result.Certificates.Ordered = append(b.result.Certificates.Ordered, plainHost(host))
	}
	return nil
}

// finishACME comes once the listeners are known.
func (b *builder) finishACME() error {
	c := &b.result.Certificates
	c.Directory = cmp.Or(c.Directory, letsEncrypt)
	if b.acmeCAFile.value != "" {
		if err := b.authorities(&c.Authorities)([]text{b.acmeCAFile}); err != nil {
			return err
		}
	}
	if len(c.Ordered) > 0 && b.result.Redis.URL != "" && len(b.policy.Secret) == 0 {
		b.warn("without --secret-file no private key goes into Redis, so each node orders certificates of its own; give all nodes the same one")
	}
	return nil
}

func parseDirectory(s string) (string, error) {
	if u, err := url.Parse(s); err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return "", errors.New("want the https URL of an ACME directory, such as " + letsEncrypt)
	}
	return s, nil
}

func parseEmail(s string) (string, error) {
	if name, domain, _ := strings.Cut(s, "@"); name == "" || !hostName.MatchString(domain) || strings.ContainsAny(name, " :<,") {
		return "", errors.New("want an address such as admin@example.com")
	}
	return s, nil
}

func parseSiteHost(s string) (string, error) {
	if !hostName.MatchString(strings.TrimPrefix(s, "*.")) {
		return "", errors.New("want a name such as git.example.com, with no scheme or port, and in its xn-- form if it has one")
	}
	return plainHost(s), nil
}
