package proxy

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"
	"time"
)

//go:embed *.conf
var configFiles embed.FS

var configs = template.Must(template.New("").Funcs(template.FuncMap{
	"seconds": seconds,
	"add":     func(a, b int) int { return a + b },
	"half":    func(n int) int { return max(1, n/2) },
	// As nginx spells a field in the name of a variable.
	"variable": func(field string) string { return strings.ToLower(strings.ReplaceAll(field, "-", "_")) },
}).ParseFS(configFiles, "*.conf"))

// Debian builds nginx's TCP relay as a module of its own.
const nginxStreamModule = "/usr/lib/nginx/modules/ngx_stream_module.so"

// Settings is what all contenders are told alike.
type Settings struct {
	TCP        bool // relay bytes instead of HTTP
	Rate       int  // requests from one address in each Per
	Per        Unit
	Burst      int
	ConnRate   int // new connections a second from one address
	ConnsPerIP int
	MaxConns   int
	MaxBody    int // 0 is no cap

	HeaderTimeout, StallTimeout, IdleTimeout time.Duration

	// Buffer, if set, sizes the peers' buffers for bodies of so many bytes, and
	// has HAProxy too wait for a request's body.
	Buffer int
	// Splice lets HAProxy move large replies inside the kernel.
	Splice bool
	// Cache has replies kept for as long as the origin says that they are fresh.
	Cache bool
	// Queue, if set, guards an origin that has few workers.
	Queue *Queue
	// Site, if set, tunes the peers against a fleet, and leaves Seawall's limits at their defaults. Only MaxConns, for the peers, still applies.
	Site *Site
	// TLS, if set, is served with a new certificate, and with HTTP/2.
	TLS Key
	// GRPC speaks HTTP/2 to the origin, without TLS.
	GRPC bool
	// Forwarded takes the client's address from X-Forwarded-For.
	Forwarded bool
	// Cores, if over one, gives the peers a worker or a thread for each.
	Cores int

	// The rest is for Seawall alone. Files are put beside the Policy, which is a policy file's text.
	Flags  []string
	Policy string
	Files  map[string][]byte
}

// Queue is what the peers are told of an origin, so that they can share it out.
// Seawall finds its own way, given --upstream-concurrency.
type Queue struct {
	Workers     int
	CheapPath   string // all others are dear
	TenantField string
}

// Unit is a period, as all three contenders spell it.
type Unit string

// The periods that nginx can count over.
const (
	Second Unit = "s"
	Minute Unit = "m"
)

// Place is where one instance listens, forwards and keeps its files.
type Place struct {
	Listen, Origin netip.AddrPort
	Admin          netip.AddrPort // Seawall's; unless it is set, the kernel picks one
	AdminToken     string         // unless it is set, Seawall makes one
	Dir            string
}

// Contender is a proxy under test.
type Contender struct {
	Name    string
	Program string
	Peer    bool // not a build of Seawall
	flags   []string
	args    func(Place, Settings) ([]string, error)
	version string // the argument that prints it
}

// Seawall is a build of Seawall, with flags to add to every run.
func Seawall(name, path string, flags []string) (Contender, error) {
	program, err := filepath.Abs(path)
	if err != nil {
		return Contender{}, err
	}
	if _, err := exec.LookPath(program); err != nil {
		return Contender{}, fmt.Errorf("%w: `make build` makes bin/seawall", err)
	}
	return Contender{Name: name, Program: program, flags: flags, args: seawallArgs, version: "version"}, nil
}

// Nginx is the installed nginx.
func Nginx() (Contender, error) { return peer("nginx", nginxArgs("nginx.conf")) }

// NginxAt is another build of nginx.
func NginxAt(path string) (Contender, error) {
	program, err := exec.LookPath(path)
	return Contender{Name: "nginx", Program: program, Peer: true, args: nginxArgs("nginx.conf"), version: "-v"}, err
}

// HAProxy is the installed HAProxy.
func HAProxy() (Contender, error) { return peer("haproxy", haproxyArgs) }

// Caddy is the installed Caddy. It only compresses: it has no limits to set.
func Caddy() (Contender, error) {
	return peer("caddy", func(at Place, s Settings) ([]string, error) {
		path, err := writeConfig("caddy.conf", at, s)
		return []string{"run", "--adapter", "caddyfile", "--config", path}, err
	})
}

// Origin is nginx as the cheapest origin there is. It answers /large and /page with the
// files of those names in its folder, and all else with SmallReply. That of /fresh may
// be cached, and has a FetchField that differs each time.
func Origin() (Contender, error) { return peer("nginx", nginxArgs("origin.conf")) }

// FetchField tells one fetch from the Origin from another.
const FetchField = "X-Fetch"

// SmallReply is 65 bytes long.
const SmallReply = "The quick brown fox jumps over the lazy dog, and then over again."

func peer(name string, args func(Place, Settings) ([]string, error)) (Contender, error) {
	program, err := exec.LookPath(name)
	if err != nil {
		// Only root has this folder on its PATH.
		if program, err = exec.LookPath("/usr/sbin/" + name); err != nil {
			return Contender{}, fmt.Errorf("%s is not installed: `make bench` installs it", name)
		}
	}
	return Contender{Name: name, Program: program, Peer: true, args: args, version: "-v"}, nil
}

// Command writes the contender's configuration, and returns what runs it in the foreground.
func (c Contender) Command(at Place, s Settings) (*exec.Cmd, error) {
	args, err := c.args(at, s)
	if err := errors.Join(err, s.TLS.writeCertificate(at.Dir)); err != nil {
		return nil, fmt.Errorf("configure %s: %w", c.Name, err)
	}
	cmd := exec.Command(c.Program, append(args, c.flags...)...)
	cmd.Dir = at.Dir
	cmd.Env = append(os.Environ(), "TMPDIR="+at.Dir, "XDG_STATE_HOME="+at.Dir)
	return cmd, nil
}

// Version is the first line of what the program says of itself.
func (c Contender) Version() string {
	out, err := exec.Command(c.Program, c.version).CombinedOutput()
	if err != nil {
		return "unknown version"
	}
	line, _, _ := strings.Cut(string(out), "\n")
	line, _, _ = strings.Cut(line, " - ") // HAProxy adds its home page
	return line
}

func seawallArgs(at Place, s Settings) ([]string, error) {
	var err error
	write := func(name string, content []byte) (path string) {
		path = filepath.Join(at.Dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
		return path
	}
	upstream := at.Origin.String()
	if s.GRPC {
		upstream = "h2c://" + upstream
	}
	args := []string{
		"--upstream", upstream, "--shm", filepath.Join(at.Dir, "counters"),
		"--state-dir", filepath.Join(at.Dir, "state"),
		// With an admin port, metrics and top lists are kept.
		"--admin", cmp.Or(at.Admin, netip.MustParseAddrPort("127.0.0.1:0")).String(),
	}
	if at.AdminToken != "" {
		args = append(args, "--admin-token-file", write("token", []byte(at.AdminToken)))
	}
	if at.Listen.IsValid() { // or else the policy has listeners
		args = append(args, "--listen", at.Listen.String())
	}
	if s.TLS != 0 && at.Listen.IsValid() {
		both := filepath.Join(at.Dir, CertificateFile)
		args = append(args, "--tls-cert", both, "--tls-key", both)
	}
	if s.Forwarded {
		args = append(args, "--trusted-proxy", "127.0.0.1")
	}
	if s.Cache {
		args = append(args, "--cache-size", "64MiB")
	}
	if s.Policy != "" {
		args = append(args, "--config", write("policy.yaml", []byte(s.Policy)))
	}
	for name, content := range s.Files {
		write(name, content)
	}
	if s.Site == nil {
		args = append(args, s.limitArgs()...)
	}
	return append(args, s.Flags...), err
}

func (s Settings) limitArgs() []string {
	args := []string{"--max-conns", strconv.Itoa(s.MaxConns), "--conns-per-ip", strconv.Itoa(s.ConnsPerIP), "--conn-rate", fmt.Sprintf("%d/s", s.ConnRate)}
	if s.TCP {
		return append(args, "--mode", "tcp")
	}
	maxBody := "off"
	if s.MaxBody > 0 {
		maxBody = strconv.Itoa(s.MaxBody)
	}
	return append(args, "--rate", fmt.Sprintf("%d/%s", s.Rate, s.Per), "--burst", strconv.Itoa(s.Burst), "--max-body", maxBody,
		"--header-timeout", seconds(s.HeaderTimeout), "--min-rate-grace", seconds(s.StallTimeout), "--idle-timeout", seconds(s.IdleTimeout))
}

func nginxArgs(config string) func(Place, Settings) ([]string, error) {
	return func(at Place, s Settings) ([]string, error) {
		path, err := writeConfig(config, at, s)
		return []string{"-p", at.Dir, "-e", "stderr", "-c", path}, err
	}
}

func haproxyArgs(at Place, s Settings) ([]string, error) {
	path, err := writeConfig("haproxy.conf", at, s)
	return []string{"-db", "-f", path}, err
}

func writeConfig(name string, at Place, s Settings) (string, error) {
	if s.Site != nil {
		name = "fleet-" + name
	}
	s.Cores = max(1, s.Cores)
	values := struct {
		Place
		Settings
		Root                            bool
		StreamModule, Reply, FetchField string
		Certificate                     string
	}{Certificate: filepath.Join(at.Dir, CertificateFile), Place: at, Settings: s, Root: os.Geteuid() == 0, Reply: SmallReply, FetchField: FetchField}
	if _, err := os.Stat(nginxStreamModule); err == nil && s.TCP {
		values.StreamModule = nginxStreamModule
	}
	var text strings.Builder
	if err := configs.ExecuteTemplate(&text, name, values); err != nil {
		return "", err
	}
	path := filepath.Join(at.Dir, name)
	return path, os.WriteFile(path, []byte(text.String()), 0o600)
}

func seconds(d time.Duration) string { return fmt.Sprintf("%ds", d/time.Second) }
