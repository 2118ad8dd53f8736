package configs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"seawall/counters"
	"seawall/counters/statedir"
	"seawall/l7/policy"
)

const defaultUpstream = "default"

// Config is everything that a running proxy needs to be told, with every default filled in.
type Config struct {
	// File is the policy file, if there is one. Watch asks for a reload when it changes.
	File      string
	Watch     bool
	Listeners []Listener
	Policy    *policy.Policy
	// Certificates are the sites'.
	Certificates Certificates
	MaxConns     int
	// DrainTimeout is how long open requests get at shutdown. Zero cuts them at once.
	DrainTimeout time.Duration
	// DrainDelay is how long the ready check fails before that.
	DrainDelay time.Duration
	Admin      Admin
	Table      Table
	Redis      Redis
	// AccessLog is a file, - for standard output, or empty for none.
	AccessLog string
	// NFTables mirrors the bans into the kernel.
	NFTables bool
	// StateDir may not exist yet. It is empty for a user without a home.
	StateDir string
	// ChangesDir and CreditsDir are that, or a folder in it. Without a ChangesDir, live changes are kept in memory.
	ChangesDir, CreditsDir string
	// Warnings are about settings that are valid but probably not meant.
	Warnings []string

	settings []inForce
	// variables holds pairs: a variable's value, and how the file wrote it.
	variables []string
}

// Table says where the counts are kept.
type Table struct {
	// Path is empty for private memory.
	Path string
	// IsDefault says that nobody asked for this path, so private memory may stand in for it.
	IsDefault bool
	MaxKeys   int
}

// Redis says how a node joins its cluster. Without a URL there is none.
type Redis struct {
	URL, Prefix  string
	SyncInterval time.Duration
}

// builder makes one Config.
type builder struct {
	values
	host  Host
	file  policyFile
	files watchlist
	// texts are the settings in force, defaults aside.
	texts     given
	upstreams map[string]upstreamSpec
	listeners []listenerSpec
	// origins holds where each site, route and limit was written, by its section and its index or name.
	origins map[[2]string]entry
}

func (b *builder) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(b.result.Warnings, warning) {
		b.result.Warnings = append(b.result.Warnings, warning)
	}
}

// parseSettings takes each setting from the last source that has it.
func (b *builder) parseSettings(sources ...given) error {
	b.texts = given{}
	for _, s := range b.table().all() {
		for _, source := range sources {
			if texts, found := source[s.name]; found {
				b.texts[s.name] = texts
			}
		}
		texts, found := b.texts[s.name]
		if !found && s.initial == "" {
			continue
		} else if !found {
			texts = []text{{value: s.initial, where: s.flag()}}
		}
		if err := s.store(texts); err != nil {
			return err
		}
	}
	return nil
}

// whereSet names the flag, variable or line that gave a setting.
func (b *builder) whereSet(name string) string {
	if texts := b.texts[name]; len(texts) > 0 {
		return texts[0].where
	}
	return "--" + name
}

var errNoUpstream = errors.New("no upstream: name the server to protect, as in --upstream 127.0.0.1:3000, " +
	"or give the policy file an upstream named default, or routes that name theirs")

func (b *builder) build() (*Config, error) {
	b.result.MaxConns = b.connectionCap()
	for _, step := range []func() error{b.startPolicy, b.checkSpoolDir, b.checkAccessLog, b.readSecret, b.readGeo, b.addAdmin, b.addUpstreams, b.decodeSections, b.addSites, b.addListeners, b.finishACME} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	b.policy.ClientIPHeader = b.clientIPHeader.or(b.usualClientIPHeader())
	if err := b.validate(); err != nil {
		return nil, err
	}
	b.warnOfDoubts()
	b.warnOfDeniedProxies()
	c := &b.result
	c.File, c.Policy = b.config.value, &b.policy
	c.Table.Path, c.Table.IsDefault = b.shm.or(b.usualTablePath()), !b.shm.isSet
	b.addStateDirs()
	c.settings = b.settingsInForce()
	for _, name := range []string{"sites", "routes", "rules"} {
		if section, found := b.file.sections[name]; found {
			c.variables = section.appendAsTyped(c.variables, b.host)
		}
	}
	return c, nil
}

// startPolicy fills in what derives from the settings alone.
func (b *builder) startPolicy() (err error) {
	p := &b.policy
	b.route.Upstream, b.rateIsGiven = defaultUpstream, len(b.texts["rate"]) > 0
	p.IPv6Prefix, p.NoShieldCookie = int(b.ipv6Prefix), !b.shieldCookie
	if p.Allow, err = b.addressSet(b.allow); err != nil {
		return err
	}
	p.Deny, err = b.addressSet(b.deny)
	return err
}

func (b *builder) checkSpoolDir() error {
	if b.policy.SpoolDir == "" {
		b.policy.SpoolDir = cmp.Or(b.host.variable("TMPDIR"), "/tmp")
		return nil
	}
	// A disk that has become read-only is no mistake in the settings. The proxy warns of it.
	if err := unix.Access(b.policy.SpoolDir+"/", unix.W_OK); err != nil && !statedir.IsDiskFault(err) {
		return b.texts["spool-dir"][0].wrong(fmt.Errorf("%w; want a folder that Seawall may write to", err))
	}
	return nil
}

// checkAccessLog opens nothing, since check must not make the file.
func (b *builder) checkAccessLog() error {
	name := b.result.AccessLog
	if name == "" || name == "-" {
		return nil
	}
	if err := unix.Access(filepath.Dir(name)+"/", unix.F_OK); err != nil {
		return b.texts["access-log"][0].wrong(fmt.Errorf("its folder: %w", err))
	} else if unix.Access(name+"/", unix.F_OK) == nil {
		return b.texts["access-log"][0].wrong(errors.New("that is a folder; want a file, - for standard output, or off"))
	}
	return nil
}

func (b *builder) readSecret() error {
	const shortest = 16
	if b.secretFile.value == "" {
		return nil
	}
	err := b.secret(&b.policy.Secret)([]text{b.secretFile})
	if err == nil && len(b.policy.Secret) < shortest {
		return b.secretFile.wrong(fmt.Errorf("want a secret of at least %d bytes, as from: openssl rand -hex 32", shortest))
	}
	return err
}

func burstFor(rate counters.Rate, given int64) int64 {
	switch {
	case rate.Off():
		return 0
	case given > 0:
		return given
	case rate.Per == time.Second:
		return 2 * rate.Count
	}
	return rate.Count
}

func (b *builder) usualClientIPHeader() string {
	if slices.ContainsFunc(b.result.Listeners, func(l Listener) bool { return l.Relay == nil && !l.Rules.ProxyProtocol }) {
		return "X-Forwarded-For"
	}
	return ""
}

// connectionCap leaves each client a descriptor for its upstream, and a few for all else.
func (b *builder) connectionCap() int {
	const reserve = 64
	files := int64(min(b.host.OpenFiles, math.MaxInt32))
	fits := max(1, (files-min(reserve, files/2))/2)
	if b.maxConns.value > fits {
		b.warn("--max-conns %d may not fit: the open-file limit of %d holds %d clients with their upstream connections; raise it (ulimit -n, LimitNOFILE=)",
			b.maxConns.value, files, fits)
	}
	return int(b.maxConns.or(fits))
}

// perAddress grows a cap by up to four times for an office, as long as that is an eighth of the slots at most.
func (b *builder) perAddress(least int) int {
	if b.result.MaxConns == 0 {
		return 4 * least
	}
	return min(max(b.result.MaxConns/8, least), 4*least)
}

// usualTablePath is empty if the kernel picks the port, since a restart would not get it again.
func (b *builder) usualTablePath() string {
	if _, port, _ := splitEndpoint(b.result.Listeners[0].Addr); port != 0 {
		return fmt.Sprintf("/dev/shm/seawall-%d-%d", b.host.UserID, port)
	}
	return ""
}
