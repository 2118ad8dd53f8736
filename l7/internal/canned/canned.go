// Package canned is the step that answers a route's redirect or reply in place of an upstream. The answers
// pass the filters, so they get response_headers and are compressed like an upstream's.
package canned

import (
	"bytes"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// Used reports whether any route has an answer of its own.
func Used(routes []*screen.Route) bool {
	return slices.ContainsFunc(routes, func(route *screen.Route) bool { return route.Redirect != nil || route.Reply != nil })
}

// Step returns nil unless it is used.
func Step(used bool) pipeline.Step {
	if !used {
		return nil
	}
	// The field is written as if it had been parsed, so that response_headers can replace it.
	var field []byte
	return func(r *pipeline.Request, _ pipeline.Steps) error {
		switch redirect, reply := r.Route.Redirect, r.Route.Reply; {
		case redirect != nil:
			head := r.Loop.NewHead(statusOf(redirect, r.Request))
			r.Loop.Text = appendLocation(r.Loop.Text[:0], redirect.To, r.Request)
			field = head.Fields.Add(field[:0], "Location", r.Loop.Text)
			return send(r, head, nil)
		case reply != nil:
			head := r.Loop.NewHead(reply.Status)
			if reply.ContentType != "" {
				field = head.Fields.Add(field[:0], "Content-Type", append(r.Loop.Text[:0], reply.ContentType...))
			}
			return send(r, head, reply.Body)
		}
		return nil
	}
}

func send(r *pipeline.Request, head *pipeline.Head, body []byte) error {
	head.Added = append(head.Added, r.Loop.DateLine(r.Conn.Now())...)
	if !head.Bodyless() {
		head.Added = wire.AppendLength(head.Added, int64(len(body)))
	}
	if r.IsHead() {
		body = nil
	}
	head.BodySize = int64(len(body))
	return r.WriteHead(head, wire.Piece{Data: body, Last: true, Lent: true})
}

func statusOf(redirect *policy.Redirect, r *wire.Request) int {
	switch {
	case redirect.Status != 0:
		return redirect.Status
	case r.Replayable():
		return fasthttp.StatusFound
	}
	return fasthttp.StatusTemporaryRedirect
}

// appendLocation fills in the placeholders, which package vet has checked.
func appendLocation(dst []byte, to string, r *wire.Request) []byte {
	namesHost := strings.HasPrefix(to, "//")
	for to != "" {
		literal, rest, _ := strings.Cut(to, "{")
		name, rest, _ := strings.Cut(rest, "}")
		dst, to = append(dst, literal...), rest
		switch path, query, _ := bytes.Cut(r.Target, []byte{'?'}); name {
		case "host":
			dst = append(dst, wire.WithoutPort(r.Host)...)
		case "uri":
			dst = append(appendPath(dst, path), r.Target[len(path):]...)
		case "path":
			dst = appendPath(dst, path)
		case "query":
			dst = append(dst, query...)
		}
	}
	// After two slashes a browser would read on to another host.
	if rest := bytes.TrimLeft(dst, `/\`); len(rest) < len(dst) && !namesHost {
		return append(append(dst[:0], '/'), rest...)
	}
	return dst
}

// appendPath writes one slash where two meet.
func appendPath(dst, path []byte) []byte {
	return append(append(bytes.TrimSuffix(dst, []byte{'/'}), '/'), bytes.TrimPrefix(path, []byte{'/'})...)
}
