package l7

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

const (
	acmePrefix    = "/.well-known/acme-challenge/"
	maxACMEAnswer = 4 << 10
	httpsPort     = 443
)

// listener is the proxy with what one listener answers by itself.
type listener struct {
	*Proxy
	options policy.Listener
}

// Listener returns the protocol for a listener that has options of its own.
func (p *Proxy) Listener(options policy.Listener) netedge.Protocol { return &listener{p, options} }

func (l *listener) Serve(c *netedge.Conn) netedge.Next { return l.serve(c, &l.options) }

// SetReady sets the answer to the policy's ready path. A new proxy is ready.
func (p *Proxy) SetReady(ready bool) { p.unready.Store(!ready) }

// localReply is a reply that needs neither the screen nor an upstream.
type localReply struct {
	status int
	fields []byte
	body   []byte
}

func (x *exchange) findLocalReply(options *policy.Listener) (reply localReply, found bool) {
	path, _, _ := bytes.Cut(x.request.Target, []byte{'?'})
	if x.snapshot.readyPath != "" && string(path) == x.snapshot.readyPath {
		if x.proxy.unready.Load() {
			return localReply{status: fasthttp.StatusServiceUnavailable, body: []byte("draining\n")}, true
		}
		return localReply{status: fasthttp.StatusOK, body: []byte("ready\n")}, true
	}
	if options == nil {
		return reply, false
	}
	if token, isACME := bytes.CutPrefix(path, []byte(acmePrefix)); isACME && options.ACMEWebroot != "" && x.request.Replayable() {
		if answer, ok := readACMEAnswer(options.ACMEWebroot, token); ok {
			return localReply{status: fasthttp.StatusOK, body: answer}, true
		}
		return localReply{status: fasthttp.StatusNotFound}, true
	}
	if options.RedirectPort != 0 && !x.conn.Secure() {
		return redirect(&x.request, options.RedirectPort), true
	}
	return reply, false
}

// readACMEAnswer takes only tokens in base64url (RFC 8555 §8.3), which cannot leave the folder.
func readACMEAnswer(webroot string, token []byte) ([]byte, bool) {
	const maxToken = 128
	isForeign := func(r rune) bool {
		return (r|0x20 < 'a' || r|0x20 > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
	}
	if len(token) == 0 || len(token) > maxToken || bytes.ContainsFunc(token, isForeign) {
		return nil, false
	}
	file, err := os.OpenFile(filepath.Join(webroot, acmePrefix, string(token)), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	answer, err := io.ReadAll(io.LimitReader(file, maxACMEAnswer))
	return answer, err == nil
}

func redirect(r *wire.Request, port int) localReply {
	host := r.Host
	if colon := bytes.LastIndexByte(host, ':'); colon > bytes.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	if len(host) == 0 {
		return localReply{status: fasthttp.StatusBadRequest, body: []byte("This site needs HTTPS, and the request names no host.\n")}
	}
	location := append([]byte("Location: https://"), host...)
	if port != httpsPort {
		location = strconv.AppendInt(append(location, ':'), int64(port), 10)
	}
	if !bytes.HasPrefix(r.Target, []byte{'/'}) {
		location = append(location, '/')
	}
	// After a 301 clients turn a POST into a GET.
	status := fasthttp.StatusPermanentRedirect
	if r.Replayable() {
		status = fasthttp.StatusMovedPermanently
	}
	return localReply{status: status, fields: append(append(location, r.Target...), "\r\n"...)}
}

// answerLocally comes before all limits: a balancer's check and a certificate's renewal must work in an attack.
func (x *exchange) answerLocally(options *policy.Listener) error {
	if options == nil && x.snapshot.readyPath == "" {
		return nil
	}
	reply, found := x.findLocalReply(options)
	if !found {
		return nil
	}
	head := append(append(x.beginOwnHead(reply.status), "Content-Type: text/plain\r\n"...), reply.fields...)
	if head = appendLength(head, int64(len(reply.body))); x.request.IsHead() {
		reply.body = nil
	}
	return x.sendOwn(head, reply.body)
}
