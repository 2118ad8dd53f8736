package admin

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"

	"github.com/fasthttp/router"
	"github.com/valyala/fasthttp"
)

// call is one request that has passed the guard.
type call struct {
	*State
	// subject is the rest of the path. parts is the same, cut at the slashes that were not escaped.
	subject  string
	parts    []string
	query    *fasthttp.Args
	body     []byte
	hasToken bool
}

func (s *Server) newRouter() *router.Router {
	r := router.New()
	r.GET("/healthz", s.answer(s.health))
	r.GET("/metrics", s.answer(s.metrics))
	r.GET("/api/status", s.answer(s.status))
	r.GET("/api/traffic", s.answer(s.traffic))
	r.GET("/api/history", s.answer(s.listHistory))
	r.GET("/api/sites", s.answer(s.listSites))
	r.GET("/api/top", s.answer(s.top))
	r.GET("/api/tail", s.answer(s.tail))
	r.GET("/api/refusals/{subject:*}", s.answer(s.explainRefusal))
	r.GET("/api/rules", s.answer(s.listRules))
	r.POST("/api/rules", s.answer(s.makeRule))
	r.POST("/api/rules/preview", s.answer(s.previewRule))
	r.DELETE("/api/rules/{subject:*}", s.answer(s.removeRule))
	r.POST("/api/token", s.answer(s.health)) // the guard has checked it
	r.GET("/api/clients/{subject:*}", s.answer(s.client))
	r.GET("/api/limits", s.answer(s.listLimits))
	r.PUT("/api/limits/{subject:*}", s.answer(s.override))
	r.DELETE("/api/limits/{subject:*}", s.answer(s.removeOverride))
	r.GET("/api/bans", s.answer(s.listBans))
	r.POST("/api/bans", s.answer(s.ban))
	r.DELETE("/api/bans/{subject:*}", s.answer(s.unban))
	r.GET("/api/allows", s.answer(s.listAllows))
	r.POST("/api/allows", s.answer(s.allow))
	r.DELETE("/api/allows/{subject:*}", s.answer(s.removeAllow))
	r.GET("/api/credits/{subject:*}", s.answer(s.balance))
	r.POST("/api/credits/{subject:*}", s.answer(s.addCredits))
	r.PUT("/api/dry-run", s.answer(s.setDryRun))
	r.DELETE("/api/dry-run", s.answer(s.removeDryRun))
	r.PUT("/api/shield", s.answer(s.setShield))
	r.DELETE("/api/shield", s.answer(s.removeShield))
	r.POST("/api/reload", s.answer(s.reload))
	return r
}

// problem is an error with the status that it is answered with. Any other error is a 500.
type problem struct {
	status int
	text   string
}

func (p problem) Error() string { return p.text }

func problemf(status int, format string, args ...any) error {
	return problem{status, fmt.Sprintf(format, args...)}
}

func badRequest(err error) error { return problem{http.StatusBadRequest, err.Error()} }

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	defer func() {
		// fasthttp recovers nothing, and a fault here must not take the site down.
		if fault := recover(); fault != nil {
			s.options.Log.Error("an admin call failed", "panic", fault, "stack", string(debug.Stack()))
			writeError(ctx, errors.New("the call failed; see the proxy's log"))
		}
	}()
	s.callers.note(ctx.Conn(), checkToken(&ctx.Request, s.options.State()) == nil)
	if wantsDashboard(ctx) {
		s.showDashboard(ctx)
		return
	}
	if err := s.dispatch(ctx); err != nil {
		writeError(ctx, err)
	}
}

// dispatch only looks routes up. The router's own handler would redirect a trailing slash, and offer OPTIONS.
func (s *Server) dispatch(ctx *fasthttp.RequestCtx) error {
	method := string(ctx.Method())
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if err := s.guard(&ctx.Request, s.options.State(), method != http.MethodGet); err != nil {
		return err
	}
	// As sent: normalising would change a key that holds slashes or dots.
	path := strings.TrimSuffix(string(ctx.URI().PathOriginal()), "/")
	if handler, _ := s.router.Lookup(method, path, ctx); handler != nil {
		handler(ctx)
		return nil
	}
	var methods []string
	for _, other := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if handler, _ := s.router.Lookup(other, path, nil); handler != nil {
			methods = append(methods, other)
		}
	}
	if methods == nil {
		return problemf(http.StatusNotFound, "there is no such route; try /api/status")
	}
	ctx.Response.Header.Set("Allow", strings.Join(methods, ", "))
	return problemf(http.StatusMethodNotAllowed, "this route takes %s", strings.Join(methods, " or "))
}

// answer makes a handler of a function that returns a document, a stream, or a value to send as JSON.
func (s *Server) answer(route func(call) (any, error)) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		escaped, _ := ctx.UserValue("subject").(string)
		if bytes.HasSuffix(ctx.URI().PathOriginal(), []byte("/")) {
			escaped += "/" // dispatch took it off, but the last part of a credit key may be empty
		}
		subject, err := url.PathUnescape(escaped)
		if err != nil {
			writeError(ctx, problemf(http.StatusBadRequest, "the path has a broken escape; write %% as %%25"))
			return
		}
		parts := strings.Split(escaped, "/")
		for i, part := range parts {
			parts[i], _ = url.PathUnescape(part) // the whole has no broken escape
		}
		state := s.options.State()
		reply, err := route(call{state, subject, parts, ctx.QueryArgs(), ctx.PostBody(), checkToken(&ctx.Request, state) == nil})
		if err != nil {
			writeError(ctx, err)
			return
		}
		if write, isStream := reply.(stream); isStream {
			conn := ctx.Conn()
			document{contentType: "application/x-ndjson"}.write(ctx)
			ctx.SetConnectionClose()
			ctx.SetBodyStreamWriter(func(out *bufio.Writer) { write(out, conn) })
			return
		}
		writeReply(ctx, http.StatusOK, reply)
	}
}

// answerUnreadable never quotes fasthttp's error, which quotes the request.
func answerUnreadable(ctx *fasthttp.RequestCtx, err error) {
	var network net.Error
	switch {
	case errors.As(err, new(*fasthttp.ErrSmallBuffer)):
		err = problemf(http.StatusRequestHeaderFieldsTooLarge, "the head is larger than %d KiB", maxHead>>10)
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		err = problemf(http.StatusRequestEntityTooLarge, "the body is larger than %d KiB", maxBody>>10)
	case errors.As(err, &network) && network.Timeout():
		err = problemf(http.StatusRequestTimeout, "the request took longer than %v", readTimeout)
	default:
		err = problemf(http.StatusBadRequest, "the request is not valid HTTP/1")
	}
	writeError(ctx, err)
}

func writeError(ctx *fasthttp.RequestCtx, err error) {
	p := problem{status: http.StatusInternalServerError}
	if errors.As(err, &p) && p.status == http.StatusUnauthorized {
		ctx.Response.Header.Set("WWW-Authenticate", `Bearer realm="seawall"`)
	}
	writeReply(ctx, p.status, Failure{Error: err.Error()})
}

func writeReply(ctx *fasthttp.RequestCtx, status int, reply any) {
	d, isDocument := reply.(document)
	if !isDocument {
		body, err := json.MarshalIndent(reply, "", "  ")
		if err != nil {
			writeError(ctx, err)
			return
		}
		d = document{"application/json", append(body, '\n')}
	}
	ctx.SetStatusCode(status)
	d.write(ctx)
}
