package configs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
)

// serviceStateDir is the state folder of the packaged service.
const serviceStateDir = "/var/lib/seawall"

// Admin says where the admin port is, and who may use it.
type Admin struct {
	// Addr is empty for none.
	Addr string
	// IsDefault says that nobody asked for this address, so the proxy may go without it.
	IsDefault bool
	// Token is nil if the one in the state folder counts.
	Token []byte
	// Hosts are the names by which it may be called.
	Hosts []string
}

// Remote is what a command needs to call the admin port of a proxy with the same settings.
type Remote struct {
	Admin
	// StateDirs are where the token may be, if Admin has none.
	StateDirs []string
}

// parseAdmin keeps a bare port on loopback.
func parseAdmin(s string) (string, error) {
	s = strings.TrimSuffix(strings.TrimPrefix(s, "http://"), "/")
	if !strings.Contains(s, ":") {
		s = "127.0.0.1:" + s
	}
	addr, err := parseListen(s)
	if err != nil {
		return "", errors.New("want an address such as 127.0.0.1:9901")
	}
	return addr, nil
}

// parseToken makes sure that the token fits in a header.
func parseToken(content []byte) ([]byte, error) {
	decoded, err := decodeText(content)
	token := bytes.TrimSpace([]byte(decoded))
	if err != nil || len(token) == 0 || bytes.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("want one word of ASCII, as from: openssl rand -hex 32")
	}
	return token, nil
}

func (b *builder) addAdmin() (err error) {
	const shortestToken = 16
	a := &b.result.Admin
	_, isAsked := b.texts["admin"]
	a.IsDefault = !isAsked
	host, _, _ := splitEndpoint(a.Addr)
	if _, err := netip.ParseAddr(host); err != nil && host != "" {
		a.Hosts = append(a.Hosts, host)
	}
	if b.adminTokenFile.value == "" || a.Addr == "" {
		return nil
	}
	a.Token, err = watchFile(b.files, "token", b.adminTokenFile, parseToken)
	if err == nil && len(a.Token) < shortestToken {
		b.warn("%s: a token of under %d characters is easily guessed; make one with: openssl rand -hex 32", b.adminTokenFile.where, shortestToken)
	}
	return err
}

// addStateDirs keeps apart the proxies of one user, who share the usual folder: a ban or an override
// that is meant for one site must not reach another.
func (b *builder) addStateDirs() {
	c := &b.result
	c.StateDir = cmp.Or(b.stateDir, b.host.usualStateDir())
	c.ChangesDir, c.CreditsDir = c.StateDir, c.StateDir
	if b.stateDir != "" || b.host.variable("STATE_DIRECTORY") != "" || c.StateDir == "" {
		return
	}
	_, port, _ := splitEndpoint(c.Listeners[0].Addr)
	c.CreditsDir = filepath.Join(c.StateDir, fmt.Sprint("port-", port))
	c.ChangesDir = c.CreditsDir
	if port == 0 {
		c.ChangesDir = ""
	}
}

// Remote reads the settings, but none of the files that they name except the token's.
func (l *Loader) Remote() (Remote, error) {
	from, err := l.read(reader{host: l.host, lenient: true})
	if err != nil {
		return Remote{}, err
	}
	from.files = watchlist{}
	b, err := l.newBuilder(from)
	if err != nil {
		return Remote{}, err
	}
	if b.result.Admin.Addr == "" {
		return Remote{}, fmt.Errorf("%s: the admin port is off, so there is nothing to call", b.whereSet("admin"))
	}
	err = b.addAdmin()
	remote := Remote{Admin: b.result.Admin, StateDirs: []string{cmp.Or(b.stateDir, b.host.usualStateDir())}}
	// The service's token goes only to this host.
	if host, _, _ := splitEndpoint(remote.Addr); b.stateDir == "" && slices.Contains([]string{"", "0.0.0.0", "127.0.0.1", "::1", "localhost"}, host) {
		remote.StateDirs = append(remote.StateDirs, serviceStateDir)
	}
	return remote, err
}
