package admin

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/fasthttp/router"
	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/counters/statedir"
	"seawall/l7"
	"seawall/l7/policy"
	"seawall/netedge"
)

const (
	// Past these, a request gets a 431 or a 413. Browsers send all of localhost's cookies, whatever the port.
	maxHead = 32 << 10
	maxBody = 4 << 10

	readTimeout  = 5 * time.Second
	writeTimeout = 10 * time.Second
	idleTimeout  = 30 * time.Second
	closeTimeout = 2 * time.Second
)

// Options are the parts of the proxy that a [Server] reads and changes.
type Options struct {
	Table *counters.Table
	Edge  *netedge.Edge
	Proxy *l7.Proxy
	// Sync is nil without Redis.
	Sync    *cluster.Sync
	Changes *cluster.Changes
	// Files, if set, says what is wrong with the state folder.
	Files *statedir.Warnings
	// State returns what a reload or a change may replace. It is called for every request, and must not block.
	State func() *State
	// Reload reads the policy file again. An error that wraps [ErrBusy] says nothing about the file.
	Reload  func() error
	Version string
	Log     *slog.Logger
}

// ErrBusy says that a process cannot reload at present.
var ErrBusy = errors.New("the proxy is starting, upgrading or stopping; try again")

// State is the settings of one moment. Nobody modifies it.
type State struct {
	// Configured is the policy of the flags and the file, and InForce is that with the live changes.
	Configured, InForce *policy.Policy
	// Trusted holds each listener's trusted proxies.
	Trusted []*netedge.AddrSet
	// Credits is nil until a policy needs it.
	Credits *cluster.Credits
	// Token must not be empty.
	Token []byte
	// Hosts are the names by which the port may be called, beside localhost.
	Hosts    []string
	Warnings []string
	// Draining is set once the proxy has been told to stop.
	Draining bool
	// Certificates are those of the sites and the listeners.
	Certificates []Certificate
}

// Server is an admin port.
type Server struct {
	options    Options
	listener   net.Listener
	onLoopback bool
	started    time.Time
	router     *router.Router
	dashboard  dashboard
	http       fasthttp.Server
	callers    callers
	history    history
	stopped    chan struct{}
}

// Serve answers on a TCP listener, which it then owns, until [Server.Close].
func Serve(listener net.Listener, options Options) *Server {
	s := &Server{options: options, listener: listener, started: time.Now(), stopped: make(chan struct{})}
	if addr, isTCP := listener.Addr().(*net.TCPAddr); isTCP {
		s.onLoopback = addr.IP.IsLoopback()
	}
	s.router, s.dashboard = s.newRouter(), newDashboard()
	s.http = fasthttp.Server{
		Handler: s.handle, ErrorHandler: answerUnreadable,
		ConnState: s.callers.follow, ReadBufferSize: maxHead, MaxRequestBodySize: maxBody,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		NoDefaultServerHeader: true, DisablePreParseMultipartForm: true, CloseOnShutdown: true, Logger: silence{},
	}
	go func() {
		defer close(s.stopped)
		_ = s.http.Serve(patientListener{listener}) // it ends only when the listener closes
	}()
	go s.keepHistory()
	return s
}

// Close stops accepting, and gives the calls in progress a moment to finish.
func (s *Server) Close() {
	s.listener.Close()
	<-s.stopped
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = s.http.ShutdownWithContext(ctx) // what is left ends at its deadline
}

// silence drops fasthttp's messages, which quote requests and so could quote the token.
type silence struct{}

func (silence) Printf(string, ...any) {}

// patientListener outlasts a shortage of descriptors, at which fasthttp would stop serving for good.
type patientListener struct{ net.Listener }

func (l patientListener) Accept() (net.Conn, error) {
	const pause = 50 * time.Millisecond
	for ; ; time.Sleep(pause) {
		if conn, err := l.Listener.Accept(); err == nil || errors.Is(err, net.ErrClosed) {
			return conn, err
		}
	}
}
