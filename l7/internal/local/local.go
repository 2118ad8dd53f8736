// Package local is the step that answers what needs neither the screen nor an upstream: the ready path,
// ACME's files and the redirect to HTTPS. It comes before all limits, since a balancer's check and a
// certificate's renewal must work in an attack. [SiteHTTPS] and [MaxForwards] are steps of their own, after the limits.
package local

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge/offload"
)

const (
	acmePrefix    = "/.well-known/acme-challenge/"
	maxACMEAnswer = 4 << 10
	httpsPort     = 443
)

// disk reads ACME's files. When its queue is full, requests wait for a place.
var disk = &offload.Pool{Workers: 2, Queue: 64}

// Step has no state of its own. readyPath may be empty.
func Step(readyPath string, unready *atomic.Bool) pipeline.Step {
	return func(r *pipeline.Request, _ pipeline.Steps) error {
		isReadyPath := readyPath != "" && string(r.Path()) == readyPath
		switch {
		case isReadyPath && unready.Load():
			return r.Answer(plainHead(r, fasthttp.StatusServiceUnavailable), []byte("draining\n"))
		case isReadyPath:
			return r.Answer(plainHead(r, fasthttp.StatusOK), []byte("ready\n"))
		case r.Listener == nil:
			return nil
		}
		if bytes.HasPrefix(r.Target, []byte(acmePrefix)) && r.Replayable() {
			if err := answerACME(r); err != nil {
				return err
			}
		}
		if r.Listener.RedirectPort != 0 && !r.OverHTTPS() {
			return redirect(r, r.Listener.RedirectPort)
		}
		return nil
	}
}

// SiteHTTPS returns the step that redirects plain requests for the sites that have HTTPS, or nil if none has.
// It needs the route, so it comes after the limits.
func SiteHTTPS(sites []policy.Site) pipeline.Step {
	var secure []bool
	for _, site := range sites {
		secure = append(secure, site.HTTPS)
	}
	if !slices.Contains(secure, true) {
		return nil
	}
	return func(r *pipeline.Request, _ pipeline.Steps) error {
		if r.Listener == nil || r.Listener.SecurePort == 0 || !secure[r.Route.Site-1] || r.OverHTTPS() {
			return nil
		}
		return redirect(r, r.Listener.SecurePort)
	}
}

func plainHead(r *pipeline.Request, status int) *pipeline.Head {
	head := r.OwnHead(status)
	head.Add("Content-Type", "text/plain")
	return head
}

// answerACME passes on a token that is not Seawall's own, unless there is a webroot: it may be the upstream's.
func answerACME(r *pipeline.Request) error {
	token := r.Path()[len(acmePrefix):]
	if own := r.Listener.Validations; own != nil {
		if answer := own.Answer(token); answer != nil {
			return r.Answer(plainHead(r, fasthttp.StatusOK), answer)
		}
	}
	if r.Listener.ACMEWebroot == "" {
		return nil
	}
	var answer []byte
	var found bool
	err := r.Conn.Offload(disk, func() { answer, found = readACMEAnswer(r.Listener.ACMEWebroot, token) })
	if err != nil {
		return err
	}
	if !found {
		return r.Answer(plainHead(r, fasthttp.StatusNotFound), nil)
	}
	return r.Answer(plainHead(r, fasthttp.StatusOK), answer)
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

func redirect(r *pipeline.Request, port int) error {
	host := wire.WithoutPort(r.Host)
	if len(host) == 0 {
		return r.Answer(plainHead(r, fasthttp.StatusBadRequest), []byte("This site needs HTTPS, and the request names no host.\n"))
	}
	// After a 301 clients turn a POST into a GET.
	status := fasthttp.StatusPermanentRedirect
	if r.Replayable() {
		status = fasthttp.StatusMovedPermanently
	}
	head := plainHead(r, status)
	line := append(append(head.Added, "Location: https://"...), host...)
	if port != httpsPort {
		line = strconv.AppendInt(append(line, ':'), int64(port), 10)
	}
	if !bytes.HasPrefix(r.Target, []byte{'/'}) {
		line = append(line, '/')
	}
	head.Added = append(append(line, r.Target...), "\r\n"...)
	return r.Answer(head, nil)
}
