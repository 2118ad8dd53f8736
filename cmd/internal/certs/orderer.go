package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"
)

const (
	// renewEvery is the time between looks at what is due. certmagic also renews whatever has less than five of these left.
	renewEvery = 2 * time.Second
	// adviceEvery is how often the authority is asked when to renew (RFC 9773). While it is down, certmagic would ask at every look.
	adviceEvery = time.Hour
)

// Ports are where an authority's calls arrive. One that is missing rules its kind of validation out.
type Ports struct{ HTTP, TLS netip.AddrPort }

// account is all that an orderer is made from.
type account struct {
	directory, email string
	authorities      []byte
	ports            Ports
}

// orderer runs certmagic for one account.
type orderer struct {
	keeper  *Keeper
	account account
	cache   *certmagic.Cache
	config  *certmagic.Config
	ctx     context.Context
	stop    context.CancelFunc

	mu sync.Mutex
	// names holds what ends the work for each.
	names     map[string]context.CancelFunc
	advisedAt map[string]time.Time
}

func newOrderer(k *Keeper, a account) *orderer {
	o := &orderer{keeper: k, account: a, names: map[string]context.CancelFunc{}, advisedAt: map[string]time.Time{}}
	o.ctx, o.stop = context.WithCancel(context.Background())
	o.mu.Lock() // the cache's goroutine starts before there is a config
	defer o.mu.Unlock()
	o.cache = certmagic.NewCache(certmagic.CacheOptions{GetConfigForCert: o.configFor, RenewCheckInterval: renewEvery, Logger: zap.NewNop()})
	o.config = certmagic.New(o.cache, certmagic.Config{
		Storage: k.storage, DisableStorageCheck: true, OCSP: certmagic.OCSPConfig{DisableStapling: true}, OnEvent: o.onEvent, Logger: zap.NewNop(),
	})
	o.config.Issuers = []certmagic.Issuer{certmagic.NewACMEIssuer(o.config, a.issuer())}
	go o.follow()
	return o
}

// issuer names our own ports. certmagic finds them taken, and leaves the answers to us.
func (a *account) issuer() certmagic.ACMEIssuer {
	issuer := certmagic.ACMEIssuer{
		CA: a.directory, Email: a.email, Agreed: true, Logger: zap.NewNop(),
		DisableHTTPChallenge: !a.ports.HTTP.IsValid(), AltHTTPPort: int(a.ports.HTTP.Port()),
		DisableTLSALPNChallenge: !a.ports.TLS.IsValid(), AltTLSALPNPort: int(a.ports.TLS.Port()),
	}
	if host := a.ports.TLS.Addr(); host.IsValid() && !host.IsUnspecified() && (host == a.ports.HTTP.Addr() || !a.ports.HTTP.IsValid()) {
		issuer.ListenHost = host.String()
	}
	if len(a.authorities) > 0 {
		issuer.TrustedRoots = x509.NewCertPool()
		issuer.TrustedRoots.AppendCertsFromPEM(a.authorities)
	}
	return issuer
}

func (o *orderer) configFor(certificate certmagic.Certificate) (*certmagic.Config, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	config, name := *o.config, certificate.Leaf.DNSNames[0]
	config.DisableARI = time.Since(o.advisedAt[name]) < adviceEvery
	if !config.DisableARI {
		o.advisedAt[name] = time.Now()
	}
	return &config, nil
}

func (o *orderer) onEvent(ctx context.Context, event string, data map[string]any) error {
	name, _ := data["identifier"].(string)
	if cause, _ := data["error"].(error); event == "cert_failed" && cause != nil && ctx.Err() == nil {
		o.keeper.fail(name, cause)
	}
	return nil
}

func (o *orderer) setNames(names []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, stop := range o.names {
		if !slices.Contains(names, name) {
			stop()
			delete(o.names, name)
			delete(o.advisedAt, name)
		}
	}
	for _, name := range names {
		if o.names[name] == nil {
			ctx, stop := context.WithCancel(o.ctx)
			o.names[name] = stop
			go o.manage(ctx, name)
		}
	}
}

// manage first clears away a stored certificate that cannot be used, which certmagic would never replace.
func (o *orderer) manage(ctx context.Context, name string) {
	store, directory := o.keeper.storage, o.account.directory
	isDamaged := func() bool {
		_, err := store.certificate(ctx, directory, name)
		return err != nil && !errors.Is(err, fs.ErrNotExist)
	}
	// A key and its certificate are stored one after the other, so another process may be halfway.
	if isDamaged() && sleep(ctx, time.Second) && isDamaged() {
		store.setAside(ctx, directory, name)
	}
	// certmagic tries again by itself, but gives up on some errors, and after a month.
	for o.config.ObtainCertAsync(ctx, name) != nil && sleep(ctx, time.Hour) {
	}
	if ctx.Err() == nil {
		_ = o.config.ManageAsync(ctx, []string{name}) // it only starts a goroutine
	}
	<-ctx.Done()
	o.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: name}})
}

// follow copies certmagic's certificates, since its own lock is held across I/O and so is not for handshakes.
func (o *orderer) follow() {
	for sleep(o.ctx, pollEvery) {
		o.keeper.validations.poll()
		o.mu.Lock()
		names := slices.Collect(maps.Keys(o.names))
		o.mu.Unlock()
		newest := map[string]*tls.Certificate{}
		for _, name := range names {
			for _, found := range o.cache.AllMatchingCertificates(name) {
				if newest[name] == nil || found.Leaf.NotAfter.After(newest[name].Leaf.NotAfter) {
					newest[name] = &found.Certificate
				}
			}
		}
		o.keeper.take(newest)
	}
}

func (o *orderer) close() {
	o.stop()
	o.keeper.storage.unlockAll()
	o.keeper.validations.forgetOthers()
	go o.cache.Stop() // it waits for a look that may be waiting for the authority
}

// sleep reports false if the context ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
