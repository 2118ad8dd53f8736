package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
	"strings"

	"github.com/valyala/fasthttp"
)

// call is one request that has passed the guard.
type call struct {
	*State
	// subject is the rest of the path, still escaped.
	subject string
	query   *fasthttp.Args
	body    []byte
}

// route answers one method on a path, or on all below a path that ends in a slash.
type route struct {
	method, path string
	answer       func(call) (any, error)
}

func (s *Server) routeTable() []route {
	return []route{
		{http.MethodGet, "/healthz", s.health},
		{http.MethodGet, "/metrics", s.metrics},
		{http.MethodGet, "/api/status", s.status},
		{http.MethodGet, "/api/traffic", s.traffic},
		{http.MethodGet, "/api/top", s.top},
		{http.MethodGet, "/api/clients/", s.client},
		{http.MethodGet, "/api/limits", s.listLimits},
		{http.MethodPut, "/api/limits/", s.override},
		{http.MethodDelete, "/api/limits/", s.removeOverride},
		{http.MethodGet, "/api/bans", s.listBans},
		{http.MethodPost, "/api/bans", s.ban},
		{http.MethodDelete, "/api/bans/", s.unban},
		{http.MethodGet, "/api/allows", s.listAllows},
		{http.MethodPost, "/api/allows", s.allow},
		{http.MethodDelete, "/api/allows/", s.removeAllow},
		{http.MethodGet, "/api/credits/", s.balance},
		{http.MethodPost, "/api/credits/", s.addCredits},
		{http.MethodPut, "/api/dry-run", s.setDryRun},
		{http.MethodDelete, "/api/dry-run", s.removeDryRun},
		{http.MethodPut, "/api/shield", s.setShield},
		{http.MethodDelete, "/api/shield", s.removeShield},
		{http.MethodPost, "/api/reload", s.reload},
	}
}

func (r *route) match(path string) (subject string, ok bool) {
	if !strings.HasSuffix(r.path, "/") {
		return "", strings.TrimSuffix(path, "/") == r.path
	}
	subject, ok = strings.CutPrefix(path, r.path)
	return subject, ok && subject != ""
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
	if wantsDashboard(ctx) {
		s.showDashboard(ctx)
	} else if reply, err := s.dispatch(ctx); err != nil {
		writeError(ctx, err)
	} else if text, isDocument := reply.(document); isDocument {
		text.write(ctx)
	} else {
		writeJSON(ctx, http.StatusOK, reply)
	}
}

func (s *Server) dispatch(ctx *fasthttp.RequestCtx) (any, error) {
	state, method := s.options.State(), string(ctx.Method())
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if err := s.guard(&ctx.Request, state, method != http.MethodGet); err != nil {
		return nil, err
	}
	// As sent: normalising would change a key that holds slashes or dots.
	path := string(ctx.URI().PathOriginal())
	var methods []string
	for _, r := range s.routes {
		if subject, ok := r.match(path); ok && r.method == method {
			return r.answer(call{state, subject, ctx.QueryArgs(), ctx.PostBody()})
		} else if ok {
			methods = append(methods, r.method)
		}
	}
	if methods == nil {
		return nil, problemf(http.StatusNotFound, "there is no such route; try /api/status")
	}
	ctx.Response.Header.Set("Allow", strings.Join(methods, ", "))
	return nil, problemf(http.StatusMethodNotAllowed, "this route takes %s", strings.Join(methods, " or "))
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
	if errors.As(err, &p); p.status == http.StatusUnauthorized {
		ctx.Response.Header.Set("WWW-Authenticate", `Bearer realm="seawall"`)
	}
	writeJSON(ctx, p.status, Failure{Error: err.Error()})
}

func writeJSON(ctx *fasthttp.RequestCtx, status int, reply any) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(reply); err != nil {
		writeError(ctx, err)
		return
	}
	ctx.SetStatusCode(status)
	ctx.SetContentType("application/json")
	ctx.Response.Header.Set("Cache-Control", "no-store")
	ctx.Response.Header.Set("X-Content-Type-Options", "nosniff")
	ctx.SetBody(body.Bytes())
}
